"""Seeded choices of shapes, axes and tensors of every type."""

import ml_dtypes
import numpy as np

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
TYPES = [*INTEGERS, *FLOATS, np.bool_, np.complex64, np.complex128]
TINY_TYPES = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn, ml_dtypes.int4, ml_dtypes.uint4]


def some(rng, options):
    return options[rng.integers(len(options))]


def some_shape(rng, rank, least=1, most=5):
    return tuple(rng.integers(least, most + 1, rank).tolist())


def some_axes(rng, rank):
    """At least one, in any order, and some counted from the back."""
    return [int(axis - rank * rng.integers(2)) for axis in rng.permutation(rank)[: rng.integers(1, rank + 1)]]


def awkward(rng, shape, dtype):
    """Values over the type's whole range, with NaN, infinities, -0 and a denormal among the floats."""
    if dtype in INTEGERS:
        return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
    if dtype is np.bool_:
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in TINY_TYPES:
        return np.asarray(rng.integers(0, 5, shape)).astype(dtype)
    special = rng.choice([np.nan, np.inf, -np.inf, -0.0, 1e-40], shape)
    values = np.where(rng.random(shape) < 0.2, special, rng.normal(size=shape)).astype(dtype)
    if values.dtype.kind == "c":
        values.imag = rng.normal(size=shape)
    return values
