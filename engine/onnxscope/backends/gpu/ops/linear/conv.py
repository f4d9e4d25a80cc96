"""Conv, ConvTranspose and DeformConv, in one to three dimensions."""

import math
from collections.abc import Sequence

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid, Unsupported
from onnxscope.backends.gpu.ops.common.digits import divisor, radix
from onnxscope.backends.gpu.ops.common.layout import check_shapes
from onnxscope.backends.gpu.ops.product.multiply import Addend, multiply
from onnxscope.backends.gpu.ops.product.operands import Matrices, Patches, filters
from onnxscope.backends.gpu.ops.product.tiling import LONGEST_SLICE
from onnxscope.backends.gpu.ops.product.window import Window, xyz
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.shader import LOOP_BUDGET
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Shape

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


@op("Conv")
def conv(
    gpu: Device,
    x: GpuTensor,
    w: GpuTensor,
    b: GpuTensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> GpuTensor:
    window = _window(x, w, auto_pad, dilations, kernel_shape, pads, strides)
    _check_channels(x, w, b, group, w.shape[1] * group, w.shape[0])
    y = gpu.empty((x.shape[0], w.shape[0], *window.output), x.dtype)
    per_group = w.shape[0] // group
    if w.shape[1] != 1 or per_group > 4 or window.taps > LONGEST_SLICE:
        bias = Addend(b, (per_group, 1, 0)) if b else None
        return multiply(gpu, y, filters(gpu, w, group), Patches(x, group, window), bias)
    gpu.launch(
        "ops/linear/depthwise.glsl",
        reads={"x": x, "w": w, "b": b or w},
        writes={"y": y},
        threads=y.size,
        steps=window.taps,
        uniforms={
            "places": radix(*xyz(window.output)),
            "channels": radix(w.shape[0], per_group),
            "window": window.uniform(),
            "taps": (*xyz(window.kernel), b is not None),
        },
    )
    return y


@op("ConvTranspose")
def conv_transpose(
    gpu: Device,
    x: GpuTensor,
    w: GpuTensor,
    b: GpuTensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> GpuTensor:
    """Multiplies every input by every tap, then gathers: no work is spent on the zeros between strides."""
    dilations, pads, strides = _geometry(x, w, auto_pad, dilations, kernel_shape, pads, strides)
    _check_channels(x, w, b, group, w.shape[0], w.shape[1] * group)
    size, kernel, rank = x.shape[2:], w.shape[2:], x.rank - 2
    axes = zip(size, strides, kernel, dilations, _per_axis("output_padding", output_padding, rank, 0), strict=True)
    full = [(dim - 1) * stride + (taps - 1) * gap + 1 + extra for dim, stride, taps, gap, extra in axes]
    if output_shape or auto_pad.startswith("SAME"):
        wanted = output_shape[2:] if len(output_shape) == x.rank else output_shape
        output = _per_axis("output_shape", wanted or [n * step for n, step in zip(size, strides, strict=True)], rank, 1)
        before = [_leading(max(whole - dim, 0), auto_pad) for whole, dim in zip(full, output, strict=True)]
    else:
        before = list(pads[:rank])
        output = tuple(whole - pads[axis] - pads[rank + axis] for axis, whole in enumerate(full))
    steps = [stride // math.gcd(stride, gap) for stride, gap in zip(strides, dilations, strict=True)]
    landings = [(min(step, taps), -(-taps // step)) for step, taps in zip(steps, kernel, strict=True)]
    if sum(search for search, _ in landings) + math.prod(count for _, count in landings) > LOOP_BUDGET:
        raise Unsupported(f"a kernel of shape {text.shape(kernel)} is too large")

    y = gpu.empty((x.shape[0], w.shape[1] * group, *output), x.dtype)
    products = gpu.empty((*y.shape[:2], *kernel, *size), x.dtype)
    weights = Matrices(w, group, math.prod(w.shape[1:]), w.shape[0] // group, transposed=True)
    multiply(gpu, products, weights, Patches(x, group, Window.pointwise(size)))
    gpu.launch(
        "ops/movement/col2im.glsl",
        reads={"x": products, "b": b or w},
        writes={"y": y},
        threads=y.size,
        steps=math.prod(count for _, count in landings),
        uniforms={
            "places": radix(*xyz(output)),
            "strides": radix(*xyz(strides)),
            "channels": divisor(y.shape[1]),
            "window": [xyz(size), xyz(steps), xyz(dilations), xyz(before, 0)],
            "taps": (*xyz(kernel), b is not None),
        },
    )
    return y


@op("DeformConv")
def deform_conv(
    gpu: Device,
    x: GpuTensor,
    w: GpuTensor,
    offset: GpuTensor,
    b: GpuTensor | None = None,
    mask: GpuTensor | None = None,
    *,
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    offset_group: int = 1,
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> GpuTensor:
    """Writes out each tap's samples as a channel of their own, which leaves a convolution with one tap."""
    window = _window(x, w, "NOTSET", dilations, kernel_shape, pads, strides)
    _check_channels(x, w, b, group, w.shape[1] * group, w.shape[0])
    (images, channels), axes, places = x.shape[:2], x.rank - 2, math.prod(window.output)
    if offset_group < 1 or channels % offset_group:
        raise Invalid(f"offset_group {offset_group} does not divide {channels} channels")
    check_shapes(
        offset=(offset, (images, offset_group * window.taps * axes, *window.output)),
        mask=(mask, (images, offset_group * window.taps, *window.output)),
    )
    samples = gpu.empty((images, channels * window.taps, *window.output), x.dtype)
    gpu.launch(
        "ops/linear/deform.glsl",
        reads={"x": x, "offsets": offset, "mask": mask or x},
        writes={"y": samples},
        threads=samples.size,
        uniforms={
            "places": radix(*xyz(window.output)),
            "taps": radix(*xyz(window.kernel)),
            "channels": divisor(channels // offset_group),
            "window": window.uniform(),
            "counts": (axes, window.taps, places, mask is not None),
        },
    )
    return conv(gpu, samples, w.reshape(w.shape[0], w.shape[1] * window.taps, *[1] * axes), b, group=group)


def _window(
    x: GpuTensor,
    w: GpuTensor,
    auto_pad: str,
    dilations: Sequence[int],
    kernel_shape: Sequence[int],
    pads: Sequence[int],
    strides: Sequence[int],
) -> Window:
    dilations, pads, strides = _geometry(x, w, auto_pad, dilations, kernel_shape, pads, strides)
    size, kernel, rank = x.shape[2:], w.shape[2:], x.rank - 2
    before, output = [], []
    for axis, (dim, taps, stride, gap) in enumerate(zip(size, kernel, strides, dilations, strict=True)):
        span = (taps - 1) * gap + 1
        if auto_pad.startswith("SAME"):
            output.append(-(-dim // stride))
            before.append(_leading(max((output[-1] - 1) * stride + span - dim, 0), auto_pad))
        elif (padded := dim + pads[axis] + pads[rank + axis]) >= span:
            output.append((padded - span) // stride + 1)
            before.append(pads[axis])
        else:
            raise Invalid(f"its kernel spans {span} along axis {axis + 2}, but the padded input only {padded}")
    return Window(size, kernel, strides, dilations, tuple(before), tuple(output))


def _check_channels(x: GpuTensor, w: GpuTensor, b: GpuTensor | None, group: int, inputs: int, outputs: int) -> None:
    if group < 1 or x.shape[1] != inputs or w.shape[0] % group:
        raise Invalid(f"weights of shape {text.shape(w.shape)} with group {group} do not fit {x.shape[1]} channels")
    check_shapes(B=(b, (outputs,)))


def _geometry(
    x: GpuTensor,
    w: GpuTensor,
    auto_pad: str,
    dilations: Sequence[int],
    kernel_shape: Sequence[int],
    pads: Sequence[int],
    strides: Sequence[int],
) -> tuple[Shape, Shape, Shape]:
    """Dilations, pads and strides, checked and with their defaults."""
    rank = x.rank - 2
    if rank < 1 or w.rank != x.rank or 0 in w.shape[2:]:
        raise Invalid(f"an input of shape {text.shape(x.shape)} cannot take weights of shape {text.shape(w.shape)}")
    if rank > 3:
        raise Unsupported(f"it has {rank} spatial axes, and the kernel at most 3")
    if kernel_shape and tuple(kernel_shape) != w.shape[2:]:
        raise Invalid(f"kernel_shape {list(kernel_shape)} is not that of the weights, {text.shape(w.shape)}")
    if auto_pad not in _AUTO_PADS:
        raise Invalid(f"auto_pad must be one of {', '.join(_AUTO_PADS)}, not {auto_pad!r}")
    pads = _per_axis("pads", pads if auto_pad == "NOTSET" else (), 2 * rank, 0)
    return _per_axis("dilations", dilations, rank, 1), pads, _per_axis("strides", strides, rank, 1)


def _per_axis(name: str, values: Sequence[int], count: int, least: int) -> Shape:
    if values and (len(values) != count or min(values) < least):
        raise Invalid(f"{name} must be {count} numbers of at least {least}, not {list(values)}")
    return tuple(values) or (least,) * count


def _leading(total: int, auto_pad: str) -> int:
    """The part of an axis's padding that goes before it."""
    return total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
