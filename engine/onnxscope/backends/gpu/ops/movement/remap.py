"""Fills a tensor from another through a map of each axis: all that Pad and a nearest Resize do."""

import math
from collections.abc import Sequence
from typing import Any

from onnxscope.backends.gpu.device import Bindings, Device, View, bits
from onnxscope.backends.gpu.ops.common.digits import divisor
from onnxscope.backends.gpu.ops.common.layout import strides_of
from onnxscope.backends.gpu.tensor import GpuTensor


def remap(
    gpu: Device, shader: str, x: GpuTensor, y: GpuTensor, groups: Sequence[slice], reads: Bindings, **uniforms: Any
) -> GpuTensor:
    """`shader` defines `source_of` and then includes remap.glsl. Each of `groups` is one of its axes."""
    width, element = (4, "uvec4") if x.storage.bits == "uint" else (1, x.storage.bits)
    strides = strides_of(x.shape)
    gpu.launch(
        shader,
        reads={"x": bits(x), **reads},
        writes={"y": View(y, element)},
        threads=-(-y.size // width),
        local_size=256,
        defines={"RANK": len(groups), "WIDTH": width},
        uniforms={
            "dims": [divisor(math.prod(y.shape[group])) for group in groups],
            "strides": [strides[group.stop - 1] for group in groups],
            **uniforms,
        },
    )
    return y
