"""MatMulNBits and GatherBlockQuantized. Their weights are read packed, and no dequantised copy is ever made."""

import math

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu import device
from onnxscope.backends.gpu.device import Device, View
from onnxscope.backends.gpu.errors import Invalid, Unsupported
from onnxscope.backends.gpu.ops.common.layout import around, axis_of, check_shapes, with_dim
from onnxscope.backends.gpu.ops.contrib.forms import decline
from onnxscope.backends.gpu.ops.elementwise.formula import Formula, same_type
from onnxscope.backends.gpu.ops.indexing.locate import index_bits
from onnxscope.backends.gpu.ops.product.operands import Matrices
from onnxscope.backends.gpu.ops.product.tiling import LONGEST_SLICE
from onnxscope.backends.gpu.ops.reducing.fold import SUM, reduce
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.shader import TEXELS
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import is_float

_WIDTHS = {"uint8": 8, "uint4": 4, "int4": 4}
_SLICE = 4 * LONGEST_SLICE


@op("com.microsoft.MatMulNBits")
def matmul_nbits(
    gpu: Device,
    a: GpuTensor,
    b: GpuTensor,
    scales: GpuTensor,
    zeros: GpuTensor | None = None,
    g_idx: GpuTensor | None = None,
    bias: GpuTensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> GpuTensor:
    """`accuracy_level` is the least that a runtime may keep of A. This keeps all of it."""
    decline(g_idx=g_idx, weight_prepacked=weight_prepacked, block_size=block_size > _SLICE)
    _check_format(bits, block_size)
    if not b.size:
        raise Unsupported("its kernel lacks the form with empty weights")
    same_type(a, scales, bias)
    blocks, per_byte = -(-K // block_size), 8 // bits
    float_zeros = bool(zeros and is_float(zeros.dtype))
    zeros_in_row = blocks if float_zeros else -(-blocks // per_byte)
    check_shapes(A=(a, (*a.shape[:-1], K)), B=(b, (N, blocks, block_size // per_byte)), bias=(bias, (N,)))
    for name, tensor, count in (("scales", scales, blocks), ("zero_points", zeros, zeros_in_row)):
        if tensor and tensor.size != N * count:
            raise Invalid(f"its {name} are {text.shape(tensor.shape)}, not {text.shape((N, count))}")
    rows, slice_blocks = a.size // K, _SLICE // block_size
    slices = -(-blocks // slice_blocks)
    y = gpu.empty((slices, rows, N), a.dtype)
    gpu.launch(
        "ops/contrib/product.glsl",
        reads={"a": View(Matrices(a, 1, rows, K).widened(gpu).tensor, TEXELS), **_weights(gpu, b, scales, zeros)},
        writes={"y": y},
        threads=slices * -(-rows // 4) * -(-N // 4),
        steps=2 * min(K, _SLICE),
        local_size=32,
        defines={"BITS": bits, "SIGNED": False, "FLOAT_ZEROS": float_zeros},
        uniforms={
            "extent": (rows, N, K),
            "blocks": (blocks, slice_blocks),
            "block_size": block_size,
            "default_zero": 1 << (bits - 1),
            "row_lengths": (blocks, zeros_in_row * per_byte),
        },
    )
    y = (y if slices == 1 else reduce(gpu, y, [0], SUM)).reshape(*a.shape[:-1], N)
    return Formula("a + b")(gpu, y, bias) if bias else y


@op("com.microsoft.GatherBlockQuantized")
def gather_block_quantized(
    gpu: Device,
    data: GpuTensor,
    indices: GpuTensor,
    scales: GpuTensor,
    zeros: GpuTensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> GpuTensor:
    """Bytes hold several codes each, along the last axis. An index that is out of range gives zeros."""
    in_bytes = _width(data) == 8
    _check_format(bits, block_size)
    same_type(data, zeros)
    gathered, quantized = axis_of(gather_axis, data.rank), axis_of(quantize_axis, data.rank)
    decline(
        bits=not in_bytes and bits != 4,
        gather_axis=in_bytes and (gathered != 0 or gathered == quantized),
        quantize_axis=in_bytes and quantized != data.rank - 1,
    )
    per_element = _width(data) // bits
    shape = (*data.shape[:-1], data.shape[-1] * per_element)
    if math.prod(shape) >> 31:
        raise Unsupported(f"a table of {text.shape(shape)} is past the reach of 32-bit indices")
    _, length, stride = around(shape, quantized)
    blocked = with_dim(shape, quantized, -(-length // block_size))
    zeros_in_row = -(-blocked[-1] // per_element)
    check_shapes(scales=(scales, blocked), zero_points=(zeros, (*blocked[:-1], zeros_in_row)))
    _, dim, inner = around(shape, gathered)
    y = gpu.empty(with_dim(shape, gathered, *indices.shape), scales.dtype)
    gpu.launch(
        "ops/contrib/embedding.glsl",
        reads={"indices": index_bits(indices), **_weights(gpu, data, scales, zeros)},
        writes={"y": y},
        threads=y.size,
        defines={"BITS": bits, "SIGNED": data.dtype.name == "int4", "FLOAT_ZEROS": False},
        uniforms={
            "dim": dim,
            "count": indices.size,
            "inner": inner,
            "quantized": (length, stride, block_size, blocked[quantized]),
            "default_zero": 1 << (bits - 1) if in_bytes else 0,
            "row_lengths": (blocked[-1], zeros_in_row * per_element),
        },
    )
    return y


def _check_format(bits: int, block_size: int) -> None:
    decline(bits=bits not in (2, 4, 8))
    if block_size < 16 or block_size.bit_count() != 1:
        raise Invalid(f"its block size is {block_size}, not a power of two from 16")


def _width(x: GpuTensor) -> int:
    if x.dtype.name not in _WIDTHS:
        raise Unsupported(f"its kernel lacks the form with {x.dtype} weights")
    return _WIDTHS[x.dtype.name]


def _weights(gpu: Device, codes: GpuTensor, scales: GpuTensor, zeros: GpuTensor | None) -> dict[str, GpuTensor]:
    """The bindings of codes.glsl."""
    bound = {"codes": _words(gpu, codes), "scales": scales}
    return bound | {"zeros": zeros if is_float(zeros.dtype) else _words(gpu, zeros)} if zeros else bound


def _words(gpu: Device, x: GpuTensor) -> GpuTensor:
    """x's elements side by side in words. A weight goes to the device only in this form, once for all its shapes."""
    width = _width(x)

    def pack() -> GpuTensor:
        if x.memory.constant and (known := x.known()) is not None:
            octets = np.pad(known.reshape(-1).view(np.uint8), (0, -x.size % (32 // width)))
            return gpu.tensor((octets if width == 8 else (octets[::2] & 15) | (octets[1::2] << 4)).view(np.uint32))
        y = gpu.empty([-(-x.size * width // 32)], np.uint32)
        gpu.launch(
            "ops/contrib/words.glsl",
            reads={"x": device.bits(x)},
            writes={"y": y},
            threads=y.size,
            uniforms={"width": width, "count": x.size},
        )
        return y

    return gpu.derive(x.reshape(x.size), "words", pack)
