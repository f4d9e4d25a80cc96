"""Seeded arrays that hold a type's awkward values as well as its ordinary ones."""

import ml_dtypes
import numpy as np

from tests.support.graphs import assert_same

SPECIALS = (0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 2.5, -2.5, 3.0, 1000.0, -1000.0, np.inf, -np.inf, np.nan)


def floats(dtype, count=997, seed=0):
    """The specials, the extremes, everyday sizes and all sizes. No denormals, which some drivers flush."""
    generator, limits = np.random.default_rng(seed), ml_dtypes.finfo(dtype)
    everyday = generator.normal(size=count) * 10 ** generator.uniform(-2, 2, count)
    any_size = generator.choice([-1, 1], count) * 2 ** generator.uniform(limits.minexp, limits.maxexp - 1, count)
    return np.concatenate([SPECIALS, [float(limits.max), float(limits.min)], everyday, any_size]).astype(dtype)


def integers(dtype, count=499, seed=0):
    """The extremes, the values around zero, and values of every length."""
    generator, limits = np.random.default_rng(seed), ml_dtypes.iinfo(dtype)
    edges = [int(limits.min), int(limits.max), *(n for n in (0, 1, -1, 2, -2, 3, -7) if limits.min <= n <= limits.max)]
    wide = np.int64 if limits.min else np.uint64
    drawn = generator.integers(limits.min, limits.max, count, wide, endpoint=True)
    drawn >>= generator.integers(0, limits.bits, count, wide)
    return np.concatenate([np.array(edges, wide), drawn]).astype(dtype)


def values(dtype, seed=0):
    if np.dtype(dtype) == bool:
        return np.random.default_rng(seed).random(101) < 0.5
    return (floats if "float" in np.dtype(dtype).name else integers)(dtype, seed=seed)


def pairs(dtype, other=None):
    """Every pair of awkward values, then pairs at random."""
    a, b = values(dtype), values(other or dtype, seed=1)
    count, corner = min(a.size, b.size), len(SPECIALS) + 2
    b_shuffled = np.random.default_rng(2).permutation(b)
    return (
        np.concatenate([np.repeat(a[:corner], corner), a[:count]]),
        np.concatenate([np.tile(b[:corner], corner), b_shuffled[:count]]),
    )


def assert_within(actual, exact, dtype, ulps):
    """Within `ulps` epsilons of the exact result rounded to dtype.

    Some drivers flush denormals, so a value that came near the least normal number of its storage may be 0.
    """
    limits = ml_dtypes.finfo(dtype)
    flushed = 4 * float(np.finfo(np.float64 if limits.bits == 64 else np.float32).smallest_normal)
    with np.errstate(all="ignore"):
        expected = np.asarray(exact).astype(dtype)
    assert_same(actual, expected, ulps * float(limits.eps), flushed + ulps * float(limits.smallest_subnormal))
