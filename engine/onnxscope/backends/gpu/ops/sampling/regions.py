"""Pooling over regions of interest."""

from collections.abc import Mapping, Sequence
from itertools import count

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid, Unsupported
from onnxscope.backends.gpu.ops.common.layout import choice
from onnxscope.backends.gpu.ops.indexing.locate import index_bits
from onnxscope.backends.gpu.ops.movement import strided
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor

_SAMPLES_PER_DISPATCH = 4096
_MOST_SAMPLES = 1 << 26


@op("RoiAlign", since=10)
def roi_align(
    gpu: Device,
    x: GpuTensor,
    rois: GpuTensor,
    batch_indices: GpuTensor,
    *,
    opset: int,
    coordinate_transformation_mode: str | None = None,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> GpuTensor:
    transform = coordinate_transformation_mode or ("half_pixel" if opset >= 16 else "output_half_pixel")
    if rois.shape != (batch_indices.size, 4):
        raise Invalid(f"`rois` has the shape {text.shape(rois.shape)}, not {batch_indices.size}×4")
    if sampling_ratio < 0:
        raise Invalid("`sampling_ratio` is negative")
    uniforms = {
        "scale": spatial_scale,
        "ratio": sampling_ratio,
        "shifted": choice({"half_pixel": 1, "output_half_pixel": 0}, "coordinate_transformation_mode", transform),
        "averages": choice({"avg": 1, "max": 0}, "mode", mode),
    }
    return _pool(gpu, "ops/sampling/roi_align.glsl", x, rois, (output_height, output_width), uniforms, batch_indices)


@op("MaxRoiPool")
def max_roi_pool(
    gpu: Device, x: GpuTensor, rois: GpuTensor, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0
) -> GpuTensor:
    if rois.shape[1:] != (5,):
        raise Invalid(f"`rois` has the shape {text.shape(rois.shape)}, not five values for each region")
    return _pool(gpu, "ops/sampling/roi_pool.glsl", x, rois, pooled_shape, {"scale": spatial_scale})


def _pool(
    gpu: Device,
    shader: str,
    x: GpuTensor,
    rois: GpuTensor,
    bins: Sequence[int],
    uniforms: Mapping[str, float],
    images: GpuTensor | None = None,
) -> GpuTensor:
    """The data decides how many samples a bin has, so the shader reports the most, and is run until they are done."""
    if x.rank != 4 or 0 in x.shape[2:] or len(bins) != 2 or min(bins) < 1:
        raise Invalid(f"a {text.shape(x.shape)} tensor cannot be pooled into {text.shape(bins)} bins")
    y = gpu.empty((rois.shape[0], x.shape[1], *bins), x.dtype)
    most = strided.full(gpu, [1], np.zeros((), np.int32))
    fault = gpu.fault_flag(f"a region is not finite, or names an image outside the batch of {x.shape[0]}")
    for first in count(0, _SAMPLES_PER_DISPATCH):
        end = first + _SAMPLES_PER_DISPATCH
        gpu.launch(
            shader,
            reads={"x": x, "rois": rois, **({"images": index_bits(images)} if images else {})},
            writes={"y": y, "most": most, "fault": fault},
            threads=y.size,
            steps=4 * _SAMPLES_PER_DISPATCH,
            uniforms={**uniforms, "shape": x.shape[::-1], "bins": bins[::-1], "turn": (first, end)},
        )
        needed = int(most.element(0))
        if needed > _MOST_SAMPLES:
            raise Unsupported(f"a region needs more than {_MOST_SAMPLES:,} samples in one bin")
        if needed <= end:
            break
    return y
