"""Launches a product: on shared tiles for a hardware GPU, and on registers alone for a software one."""

import math
from dataclasses import dataclass
from typing import Any

from onnxscope.backends.gpu.device import Device, View
from onnxscope.backends.gpu.errors import Unsupported
from onnxscope.backends.gpu.ops.common.digits import divisor, radix
from onnxscope.backends.gpu.ops.common.layout import strides_of
from onnxscope.backends.gpu.ops.product import tiling
from onnxscope.backends.gpu.ops.product.operands import Matrices, Patches, pack
from onnxscope.backends.gpu.ops.product.window import Window, xyz
from onnxscope.backends.gpu.shader import LOOP_BUDGET, TEXELS
from onnxscope.backends.gpu.tensor import GpuTensor

_QUADS = {
    "float": "vec4",
    "int": "ivec4",
    "uint": "uvec4",
    "double": "dvec4",
    "int64_t": "i64vec4",
    "uint64_t": "u64vec4",
}
_FROM_TEXEL = {"float": "", "int": "floatBitsToInt", "uint": "floatBitsToUint"}


@dataclass(frozen=True)
class Addend:
    """Added to the product, `scale` times."""

    tensor: GpuTensor
    strides: tuple[int, int, int]
    """Of a matrix, a row and a column."""
    scale: float = 1.0


@dataclass(frozen=True)
class _Schedule:
    shader: str
    tile: tuple[int, int]
    slice_quads: int
    reads: dict[str, View]
    stored: str
    """The type of one store to the result."""
    defines: dict[str, object]
    uniforms: dict[str, Any]
    invocations: int = 0
    """For each tile, if it takes a whole work group."""


def multiply(
    gpu: Device, y: GpuTensor, a: Matrices, b: Matrices | Patches, c: Addend | None = None, scale: float = 1.0
) -> GpuTensor:
    """Fills y with scale · a bᵀ + c, as matrices × rows × columns; for Patches, images × groups × rows × places."""
    if not y.size:
        return y
    count = max(a.count, b.count)
    # Barriers are slow in software, and shared tiles of 64-bit elements would not fit.
    schedule = _on_registers(gpu, a, b) if gpu.software or y.storage.dtype.itemsize > 4 else _on_shared_tiles(a, b, c)
    slices = max(-(-a.quads // schedule.slice_quads), 1)
    if slices > LOOP_BUDGET:
        raise Unsupported(f"a sum of {a.terms:,} terms is too long")
    quad, size = _QUADS[y.storage.glsl], -(-y.size // 4)  # Buffers are padded, so the last quad may overhang.
    partial = y if slices == 1 else gpu.empty((slices, size, 4), y.dtype)
    grid = (-(-b.rows // schedule.tile[1]), -(-a.rows // schedule.tile[0]), count)
    tiles = math.prod(grid) * slices
    gpu.launch(
        schedule.shader,
        reads={**schedule.reads, "c": c.tensor if c else a.tensor},
        writes={"y": View(partial, schedule.stored)},
        threads=None if schedule.invocations else tiles,
        groups=tiles,
        local_size=schedule.invocations or 32,
        steps=math.prod(schedule.tile) * schedule.slice_quads // (2 * (schedule.invocations or 1)),
        defines={"T": y.storage.glsl, "QUAD": quad, **schedule.defines},
        uniforms={
            "extent": (a.rows, b.rows, a.quads, schedule.slice_quads),
            "tiles": radix(*grid),
            "places": divisor(b.places),
            "y_strides": (a.rows * b.places, count * a.rows * b.places, 4 * size),
            "c_strides": (*c.strides, 1) if c else (0, 0, 0, 0),
            "scales": (scale, c.scale if c else 0),
            **schedule.uniforms,
        },
    )
    if slices > 1:
        gpu.launch(
            "ops/product/slices.glsl",
            reads={"x": View(partial, quad)},
            writes={"y": View(y, quad)},
            threads=size,
            steps=slices,
            uniforms={"slices": slices, "size": size},
        )
    return y


def _on_registers(gpu: Device, a: Matrices, b: Matrices | Patches) -> _Schedule:
    """Every shape and layout runs on one program for each type, as each takes a software renderer long to compile."""
    a = a.widened(gpu)
    if isinstance(b, Patches):
        window, packed = b.window, _padded(gpu, b)
    else:
        b = b.widened(gpu)
        window, packed = Window.pointwise((b.rows,)), b.tensor.reshape(b.count, b.rows, b.terms)
    image, *axes = (stride // 4 for stride in strides_of(packed.shape)[:-1])
    moves = [
        axis * (step if taps > 1 else 1) for axis, step, taps in zip(axes, window.strides, window.kernel, strict=True)
    ]
    glsl = a.tensor.storage.glsl
    texels = glsl in _FROM_TEXEL
    element, side = (TEXELS, 8) if texels else (_QUADS[glsl], 2)
    return _Schedule(
        "ops/product/registers.glsl",
        (side, side),
        tiling.slice_length(a.quads),
        {"a": View(a.tensor, element), "b": View(packed, element)},
        glsl,
        {"SIDE": side, "FETCH(x, i)": f"{_FROM_TEXEL[glsl]}(texelFetch(x, i))" if texels else "x[i]"},
        {
            **_radices(window, packed.shape[-1]),
            "column_strides": (*xyz(moves), image * b.count),
            "quad_strides": (1, *xyz([axis * gap for axis, gap in zip(axes, window.dilations, strict=True)])),
            "matrix_strides": (a.layout[0] // 4, 0 if b.count == 1 else image),
        },
    )


def _padded(gpu: Device, b: Patches) -> GpuTensor:
    """The part of the padded images that the window reaches. Along an axis of one tap, only the points it lands on."""
    window = b.window
    steps = tuple(stride if taps == 1 else 1 for stride, taps in zip(window.strides, window.kernel, strict=True))
    axes = zip(window.output, window.strides, steps, window.kernel, window.dilations, strict=True)
    extent = tuple((places - 1) * stride // step + (taps - 1) * gap + 1 for places, stride, step, taps, gap in axes)
    group, _, plane, channels = b.layout
    images = b.tensor.shape[0] * b.count
    return pack(gpu, b.tensor, images, (group, 1, plane, channels), window.size, (extent, steps, window.pads))


def _on_shared_tiles(a: Matrices, b: Matrices | Patches, c: Addend | None) -> _Schedule:
    """Reads the operands where they lie, whatever their layout."""
    tile, slice_quads = tiling.choose(max(a.count, b.count), a.rows, b.rows, a.quads)
    glsl = a.tensor.storage.glsl
    defines: dict[str, object] = {name.upper(): value for name, value in tile._asdict().items()}
    defines |= {
        "A_LOAD": a.load,
        "B_LOAD": b.load,
        "C_BY_COLUMN": bool(c and c.strides[2]),
        "Y_WIDTH": 1 if b.places % 4 else 4,
        "RAGGED": b.layout[3] % (4 * tile.depth) != 0,
    }
    uniforms: dict[str, Any] = {"a_layout": a.layout, "b_layout": b.layout}
    if isinstance(b, Patches) and b.load == "PATCHES":
        defines["FLAT"] = len(b.window.size) < 3
        uniforms |= {**_radices(b.window, b.channels), "window": b.window.uniform()}
    reads = {
        name: View(x.tensor, _QUADS[glsl] if x.load in ("FOUR_ROWS", "FOUR_TERMS") else glsl)
        for name, x in (("a", a), ("b", b))
    }
    shape, stored = (tile.rows, tile.columns), glsl if b.places % 4 else _QUADS[glsl]
    return _Schedule("ops/product/shared.glsl", shape, slice_quads, reads, stored, defines, uniforms, tile.invocations)


def _radices(window: Window, channels: int) -> dict[str, Any]:
    return {
        "column_radix": radix(*xyz(window.output)),
        "quad_radix": radix(-(-channels // 4), *xyz(window.kernel)[:2]),
    }
