"""GridSample, and the grids that AffineGrid makes for it."""

import math

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device, bits
from onnxscope.backends.gpu.errors import Invalid, Unsupported
from onnxscope.backends.gpu.ops.common.interpolation import from_real, to_real
from onnxscope.backends.gpu.ops.common.layout import choice, integers
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.shader import LOOP_BUDGET
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array, is_float

_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
_TAPS_BEFORE_20 = {"nearest": 1, "bilinear": 2, "bicubic": 4}
_PADDINGS = {"zeros": 0, "border": 1, "reflection": 2}


@op("GridSample", since=16)
def grid_sample(
    gpu: Device,
    x: GpuTensor,
    grid: GpuTensor,
    *,
    opset: int,
    align_corners: int = 0,
    mode: str | None = None,
    padding_mode: str = "zeros",
) -> GpuTensor:
    taps = _TAPS["linear"] if mode is None else choice(_TAPS if opset >= 20 else _TAPS_BEFORE_20, "mode", mode)
    padding, rank = choice(_PADDINGS, "padding_mode", padding_mode), x.rank - 2
    if rank < 1 or grid.rank != x.rank or (grid.shape[0], grid.shape[-1]) != (x.shape[0], rank):
        raise Invalid(f"a grid of shape {text.shape(grid.shape)} does not fit an input of shape {text.shape(x.shape)}")
    if taps > 1 and x.dtype.kind in "bc":
        raise Unsupported(f"it cannot interpolate {x.dtype}")
    if taps**rank * (rank + 2) > LOOP_BUDGET:
        raise Unsupported(f"{mode} sampling in {rank} dimensions has too many taps")
    source = to_real(gpu, x) if taps > 1 else x
    y = gpu.empty((*x.shape[:2], *grid.shape[1:-1]), source.dtype)
    if y.size and not x.size:
        raise Invalid(f"there is nothing to sample in a {text.shape(x.shape)} input")
    with np.errstate(invalid="ignore"):
        undefined = gpu.tensor(np.array(np.nan if is_float(x.dtype) else 0).astype(y.dtype))
    values = {"x": source, "undefined": undefined}
    gpu.launch(
        "ops/sampling/grid_sample.glsl",
        reads={"grid": grid, **(values if taps > 1 else {name: bits(value) for name, value in values.items()})},
        writes={"y": y if taps > 1 else bits(y)},
        threads=y.size,
        steps=taps**rank * (rank + 2),
        defines={"RANK": rank, "TAPS": taps},
        uniforms={
            "dims": x.shape[2:],
            "plane": math.prod(x.shape[2:]),
            "channels": x.shape[1],
            "points": math.prod(y.shape[2:]),
            "padding": padding,
            "corners": bool(align_corners),
        },
    )
    return from_real(gpu, y, x.dtype, truncate=True) if taps > 1 else y


@op("AffineGrid", since=20, host=["size"])
def affine_grid(gpu: Device, theta: GpuTensor, size: Array, *, align_corners: int = 0) -> GpuTensor:
    shape = integers(size)
    rank = len(shape) - 2
    if rank not in (2, 3) or theta.shape != (shape[0], rank, rank + 1):
        raise Invalid(f"`theta` of shape {text.shape(theta.shape)} does not fit an image of shape {text.shape(shape)}")
    y = gpu.empty((shape[0], *shape[2:], rank), theta.dtype)
    gpu.launch(
        "ops/sampling/affine_grid.glsl",
        reads={"theta": theta},
        writes={"y": y},
        threads=y.size,
        defines={"RANK": rank},
        uniforms={"dims": shape[:1:-1], "corners": bool(align_corners)},
    )
    return y
