"""Pack and Unpack: small codes, several to a word."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import around, axis_of, scalar, with_dim
from onnxscope.backends.gpu.ops.conversion.cast import element_type
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array, DType


@dataclass(frozen=True)
class _Format:
    radix: int
    group_size: int
    word_bits: int

    @property
    def width(self) -> int:
        """The bits that a group takes."""
        return int(self.radix**self.group_size - 1).bit_length()

    def words(self, codes: int) -> int:
        groups = -(-codes // self.group_size)
        return -(-groups * self.width // self.word_bits)


def _format(bits: int, radix: int, group_size: int, word: DType) -> _Format:
    if word not in (np.uint8, np.uint32):
        raise Invalid(f"its words must be uint8 or uint32, not {word.name}")
    if 1 <= bits <= 8 and not radix and not group_size:
        return _Format(1 << bits, 1, 8 * word.itemsize)
    if bits or not (2 <= radix <= 256 and 1 <= group_size < 63 and radix**group_size < 1 << 63):
        raise Invalid("it needs either `bits` from 1 to 8, or a `radix` from 2 to 256 whose groups fit 63 bits")
    return _Format(radix, group_size, 8 * word.itemsize)


@op("Pack")
def pack(
    gpu: Device,
    x: GpuTensor,
    *,
    axis: int = -1,
    bits: int = 0,
    radix: int = 0,
    group_size: int = 0,
    output_type: int = TensorProto.UINT8,
) -> GpuTensor:
    if x.dtype != np.uint8:
        raise Invalid(f"its codes must be uint8, not {x.dtype.name}")
    axis, word = axis_of(axis, x.rank), element_type(output_type)
    layout = _format(bits, radix, group_size, word)
    return _convert(gpu, x, axis, layout, x.shape[axis], word, packing=True)


@op("Unpack", host=("count",))
def unpack(
    gpu: Device, x: GpuTensor, count: Array, *, axis: int = -1, bits: int = 0, radix: int = 0, group_size: int = 0
) -> GpuTensor:
    axis, codes = axis_of(axis, x.rank), int(scalar(count, "count"))
    layout = _format(bits, radix, group_size, x.dtype)
    if codes < 0 or layout.words(codes) != x.shape[axis]:
        raise Invalid(f"{codes} codes do not take the {x.shape[axis]} words that it has")
    return _convert(gpu, x, axis, layout, codes, np.dtype(np.uint8), packing=False)


def _convert(
    gpu: Device, x: GpuTensor, axis: int, layout: _Format, codes: int, dtype: DType, *, packing: bool
) -> GpuTensor:
    words = layout.words(codes)
    y = gpu.empty(with_dim(x.shape, axis, words if packing else codes), dtype)
    gpu.launch(
        "ops/conversion/packing.glsl",
        reads={"x": x},
        writes={"y": y, "fault": gpu.fault_flag(f"it has a code outside 0 to {layout.radix - 1}")},
        threads=y.size,
        defines={"PACK": packing},
        uniforms={
            "inner": around(x.shape, axis)[2],
            "codes": codes,
            "words": words,
            "width": layout.width,
            **vars(layout),
        },
    )
    return y
