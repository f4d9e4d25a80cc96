"""AveragePool by the specification. onnx.reference miscounts windows that hang over the padding."""

import numpy as np

from onnxscope.model import Node
from onnxscope.tensors import Array


def average_pool(node: Node, x: Array) -> Array:
    """A window is a box, so its mean is taken along one axis after another."""
    get, rank = node.attributes.get, x.ndim - 2
    kernel, pads = node.attributes["kernel_shape"], get("pads") or [0] * 2 * rank
    mode = get("auto_pad", "NOTSET")
    means = x.astype(np.float64)
    for i, (size, width) in enumerate(zip(x.shape[2:], kernel, strict=True)):
        stride, dilation = (get("strides") or [1] * rank)[i], (get("dilations") or [1] * rank)[i]
        span = (width - 1) * dilation + 1
        before, after = (pads[i], pads[rank + i]) if mode == "NOTSET" else (0, 0)
        if mode.startswith("SAME"):
            total = max((-(-size // stride) - 1) * stride + span - size, 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            after = total - before
        count = (size + before + after - span + (stride - 1 if get("ceil_mode") else 0)) // stride + 1
        if get("ceil_mode") and (count - 1) * stride >= size + before:
            count -= 1
        taps = np.arange(count)[:, None] * stride + np.arange(width) * dilation - before
        inside = (taps >= 0) & (taps < size)
        counted = taps < size + after if get("count_include_pad") else inside
        windows = np.moveaxis(means, i + 2, -1)[..., taps.clip(0, size - 1)]
        means = np.moveaxis(np.where(inside, windows, 0).sum(-1) / counted.sum(-1).clip(1), -1, i + 2)
    return means.astype(x.dtype)
