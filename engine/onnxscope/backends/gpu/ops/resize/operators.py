"""Resize and Upsample at each opset."""

from collections.abc import Sequence

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid, Unsupported
from onnxscope.backends.gpu.ops.common.interpolation import from_real, to_real
from onnxscope.backends.gpu.ops.common.layout import choice
from onnxscope.backends.gpu.ops.resize.apply import bilinear, blend, pick
from onnxscope.backends.gpu.ops.resize.geometry import CROP, TRANSFORMS, Axis, Real, Transform, plan, positions
from onnxscope.backends.gpu.ops.resize.taps import ROUNDINGS, Filter, Rounding
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array, DType


@op("Upsample", since=7)
def upsample_7(gpu: Device, x: GpuTensor, *, scales: Sequence[float], mode: str = "nearest") -> GpuTensor:
    return upsample(gpu, x, np.array(scales, np.float32), mode=mode)


@op("Upsample", since=9, host=["scales"])
def upsample(gpu: Device, x: GpuTensor, scales: Array, *, mode: str = "nearest") -> GpuTensor:
    if (scales < 1).any():
        raise Invalid(f"`scales` must be at least 1, not {text.number(float(scales.min()))}")
    return resize_10(gpu, x, scales, mode=mode)


@op("Resize", since=10, host=["scales"])
def resize_10(gpu: Device, x: GpuTensor, scales: Array, *, mode: str = "nearest") -> GpuTensor:
    """The specification does not say how nearest rounds. onnxruntime goes up on axes that shrink, and else down."""
    kernel = choice({"nearest": None, "linear": Filter(cubic=False)}, "mode", mode)
    axes = plan(x.shape, None, scales, None, None, "stretch")
    roundings = [ROUNDINGS["ceil" if axis.scale < 1 else "floor"] for axis in axes]
    return _resize(gpu, x, axes, TRANSFORMS["asymmetric"], kernel or roundings)


@op("Resize", since=11, host=["roi", "scales", "sizes"])
def resize(
    gpu: Device,
    x: GpuTensor,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> GpuTensor:
    transform = choice(TRANSFORMS, "coordinate_transformation_mode", coordinate_transformation_mode)
    cubic = choice({"nearest": None, "linear": False, "cubic": True}, "mode", mode)
    crops = coordinate_transformation_mode == CROP
    # Opset 11 has no way to omit an input but to leave it empty.
    roi, scales, sizes = (None if given is None or not given.size else given for given in (roi, scales, sizes))
    planned = plan(x.shape, roi if crops else None, scales, sizes, axes, keep_aspect_ratio_policy)
    outside = extrapolation_value if crops else None
    if cubic is not None:
        kernel = Filter(cubic, cubic_coeff_a, bool(antialias), bool(exclude_outside))
        return _resize(gpu, x, planned, transform, kernel, outside)
    if antialias:
        raise Invalid("`antialias` needs the linear or cubic mode")
    roundings = [choice(ROUNDINGS, "nearest_mode", nearest_mode)] * x.rank
    return _resize(gpu, x, planned, transform, roundings, outside, exact=sizes is not None and not crops)


def _resize(
    gpu: Device,
    x: GpuTensor,
    axes: Sequence[Axis],
    transform: Transform,
    method: Filter | Sequence[Rounding],
    outside: float | None = None,
    *,
    exact: bool = False,
) -> GpuTensor:
    """Samples beyond the input take the value `outside`, if there is one.

    Positions are worked out in float32, the type of `scales`, in which 3 / 0.6 is 5 and not just under it. They are
    `exact` where whole sizes alone decide a nearest sample, and where the blend is in float64.
    """
    shape = [axis.target for axis in axes]
    if 0 in shape:
        return gpu.empty(shape, x.dtype)
    _ = gpu.empty(shape, x.dtype).buffer  # A result too large to hold is refused before its tables are made.
    blends = isinstance(method, Filter)
    real: Real = np.float64 if exact or (blends and x.storage.glsl != "float") else np.float32
    at = {i: positions(axis, transform, real) for i, axis in enumerate(axes) if not axis.untouched}
    if not at:
        return x
    beyond = {i: (outside is not None) & ((at[i] < 0) | (at[i] > axes[i].source - 1)) for i in at}
    if isinstance(method, Filter):
        x = _interpolate(gpu, x, axes, {i: np.where(beyond[i], 0, at[i]) for i in at}, method)
        picks = {i: np.arange(axes[i].target) for i in at if beyond[i].any()}
    else:
        picks = {i: method[i](at[i]).clip(0, axes[i].source - 1) for i in at}
    marked = {i: np.where(beyond[i], -1, indices) for i, indices in picks.items()}
    return pick(gpu, x, marked, _as_element(outside or 0.0, x.dtype)) if marked else x


def _interpolate(gpu: Device, x: GpuTensor, axes: Sequence[Axis], at: dict[int, Array], kernel: Filter) -> GpuTensor:
    """An image at once if it is bilinear. Else one axis at a time: the smallest scale first, and then the inner."""
    if x.dtype.kind in "bc":
        raise Unsupported(f"it cannot interpolate {x.dtype}")
    y, taps = to_real(gpu, x), {i: kernel.taps(axes[i], at[i]) for i in at}
    first = min(taps)
    widths = {i: indices.shape[1] for i, (indices, _) in taps.items()}
    if y.storage.glsl == "float" and widths == {first: 2, first + 1: 2}:
        y = bilinear(gpu, y, first, *taps.values())
    else:
        for i in sorted(at, key=lambda i: (axes[i].scale, -i)):
            y = blend(gpu, y, i, *taps[i])
    # The specification does not say how integers round. onnxruntime truncates plain linear results, and rounds others.
    return from_real(gpu, y, x.dtype, truncate=not (kernel.cubic or kernel.antialias))


def _as_element(value: float, dtype: DType) -> Array:
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array(min(max(int(np.nan_to_num(value)), limits.min), limits.max), dtype)
    with np.errstate(over="ignore"):
        return np.array(value).astype(dtype)
