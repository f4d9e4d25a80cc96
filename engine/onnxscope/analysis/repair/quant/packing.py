"""The weights of MatMulNBits and GatherBlockQuantized, which have several codes in a byte, the lowest bits first."""

import ml_dtypes
import numpy as np

from onnxscope.analysis.repair.quant.grids import Coded, Grid, middle
from onnxscope.tensors import Array

_TYPES = {2: ml_dtypes.uint2, 4: ml_dtypes.uint4, 8: np.uint8}


def unpack(data: Array, scale: Array, zero: Array | None, shape: tuple[int, int], bits: int, block: int) -> Coded:
    """A matrix whose blocks lie along its rows."""
    dtype, scale = np.dtype(_TYPES[bits]), scale.reshape(shape[0], -1)

    def split(packed: Array, columns: int) -> Array:
        parts = [packed.reshape(shape[0], -1) >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)]
        return np.asarray(np.stack(parts, -1).reshape(shape[0], -1)[:, :columns].view(dtype))

    if zero is None:
        zero = np.full(scale.shape, middle(dtype), dtype)
    else:
        zero = split(zero, scale.shape[1]) if zero.dtype == np.uint8 else zero.reshape(scale.shape)
    return Coded(split(data, shape[1]), Grid(scale, zero, dtype, 1, block))


def pack(coded: Coded) -> tuple[Array, Array | None]:
    """The codes as rows of blocks of bytes, and the zero points unless they are the default."""
    grid = coded.grid
    rows, each = len(coded.codes), 8 // grid.bits

    def join(codes: Array, multiple: int) -> Array:
        padded = np.pad(codes.view(np.uint8), [(0, 0), (0, -codes.shape[1] % multiple)])
        return np.asarray(sum(padded[:, place::each] << place * grid.bits for place in range(each)), np.uint8)

    zero = None if grid.symmetric else join(grid.zero, each) if grid.zero.dtype == grid.dtype else grid.zero
    return join(coded.codes, grid.block).reshape(rows, -1, grid.block // each), zero
