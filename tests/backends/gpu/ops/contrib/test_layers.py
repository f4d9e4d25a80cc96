"""The Gelu variants, the normalisations and the rotary embedding."""

import numpy as np
import pytest

from onnxscope.errors import NodeError
from tests.support.contrib import FLOATS, check, contrib, falls_back, on_gpu, perhaps, spoiled
from tests.support.products import normal

SPECIAL = [np.nan, np.inf, -np.inf]


@FLOATS
@pytest.mark.parametrize(
    ("op", "biased", "attributes"),
    [
        ("Gelu", False, {}),
        ("BiasGelu", True, {}),
        ("FastGelu", False, {}),
        ("FastGelu", True, {}),
        ("QuickGelu", False, {}),
        ("QuickGelu", False, {"alpha": 0.7}),
    ],
)
def test_gelu(op, biased, attributes, dtype):
    rng = np.random.default_rng(0)
    x = 3 * normal(rng, 2, 5, 37, dtype=dtype)
    x[0, 0, :2] = np.nan, np.inf
    check(op, x, *[normal(rng, 37, dtype=dtype)] * biased, **attributes)


@FLOATS
@pytest.mark.parametrize(("shape", "axis"), [((3, 5, 37), -1), ((3, 5, 7), 1), ((1,), 0), ((2, 4099), -1)])
def test_simplified_normalization(shape, axis, dtype):
    rng = np.random.default_rng(1)
    x, scale = 300 * normal(rng, *shape, dtype=dtype), normal(rng, *shape[axis:], dtype=dtype)
    check("SimplifiedLayerNormalization", x, scale, axis=axis, epsilon=0.5)


@FLOATS
@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_skip_normalization(op, dtype):
    for seed in range(16):
        rng = np.random.default_rng(seed)
        shape = (*map(int, rng.integers(1, 6, 2)), int(rng.choice([7, 33, 576])))
        skip = [shape, shape, (1, *shape[1:]), shape[1:]][seed % 4]
        x = normal(rng, *(shape[1:] if seed % 8 == 7 else shape), dtype=dtype)
        gamma, *optional = (normal(rng, shape[2], dtype=dtype) for _ in range(2 if "Simplified" in op else 3))
        inputs = x, normal(rng, *skip, dtype=dtype), gamma, *(perhaps(rng, each) for each in optional)
        check(op, *inputs, outputs=rng.choice(["y", "y--s"]), epsilon=perhaps(rng, 0.25))


@pytest.mark.parametrize("value", SPECIAL)
@pytest.mark.parametrize(
    "op", ["SimplifiedLayerNormalization", "SkipLayerNormalization", "SkipSimplifiedLayerNormalization"]
)
def test_a_normalization_keeps_nan_and_inf_to_their_row(op, value):
    rng = np.random.default_rng(2)
    x = normal(rng, 1, 3, 9)
    (y,) = check(op, spoiled(x, value, 0, 1, 4), *[x] * op.startswith("Skip"), normal(rng, 9))
    assert np.isnan(y).any(axis=2).tolist() == [[False, True, False]]


def test_the_statistics_of_training_fall_back():
    x = np.ones((1, 2, 4), np.float32)
    falls_back("mean", "SkipLayerNormalization", x, x, x[0, 0], outputs="ym")
    falls_back("inv_std_var", "SimplifiedLayerNormalization", x, x[0, 0], outputs="yv")


@FLOATS
def test_rotary_embedding(dtype):
    for seed in range(32):
        rng = np.random.default_rng(seed)
        batch, tokens, heads, pairs, rest = map(int, rng.integers(1, 6, 5))
        partial = seed % 2
        size = 2 * (pairs + rest * partial)
        x = normal(rng, *((batch, heads, tokens, size) if seed & 2 else (batch, tokens, heads * size)), dtype=dtype)
        x.flat[rng.integers(x.size)] = SPECIAL[seed % 3]
        positions = rng.integers(0, 11, (1,) if seed & 4 else (batch, tokens))
        attributes = {"num_heads": heads, "rotary_embedding_dim": 2 * pairs} if partial else {}
        tables = normal(rng, 2, 16, pairs, dtype=dtype)
        check("RotaryEmbedding", x, positions, *tables, interleaved=seed >> 3 & 1, **attributes)


@pytest.mark.parametrize("positions", [[3], [-1], [[0, 4]], [[0, 1 << 32]]])
def test_a_position_outside_the_tables(positions):
    table = np.ones((4, 2), np.float32)
    with pytest.raises(NodeError, match="outside the 4 rows"):
        on_gpu(*contrib("RotaryEmbedding", np.ones((1, 2, 4), np.float32), np.int64(positions), table, table))
