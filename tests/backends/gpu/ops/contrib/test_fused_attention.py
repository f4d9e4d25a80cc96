import numpy as np
import pytest

from onnxscope.errors import NodeError
from tests.support.contrib import FLOATS, check, contrib, falls_back, on_gpu, perhaps, spoiled
from tests.support.products import either_kernel, normal  # noqa: F401

GQA = "GroupQueryAttention"


def grouped(rng, dtype):
    """A first prompt, perhaps padded; a token for each of some ragged sequences; or a later chunk."""
    batch, tokens, groups, each, past = map(int, rng.integers(1, [4, 8, 4, 4, 12]))
    heads, size, step = groups * each, int(rng.choice([16, 48])), rng.choice(["prompt", "token", "chunk"])
    batch, tokens, past = {"prompt": (batch, tokens, 0), "token": (batch, 1, past), "chunk": (1, tokens, past)}[step]
    total = past + tokens
    lengths = np.int32([total, *rng.integers(1, total + 1, batch - 1)])
    qkv = [normal(rng, batch, tokens, count * size, dtype=dtype) for count in (heads, groups, groups)]
    cache = normal(rng, 2, batch, groups, rng.choice([past, total + 3]), size, dtype=dtype)
    rotary, causal = int(rng.random() < 0.7), int(rng.random() < 0.8)
    angles = normal(rng, 32, rng.choice([8, size // 2]))
    inputs = [
        *(perhaps(rng, qkv) or [np.concatenate(qkv, axis=2), None, None]),
        *(cache if past or rng.random() < 0.5 else [None, None]),
        lengths - 1,
        np.int32(total),
        *([np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)] if rotary else [None, None]),
        perhaps(rng, rng.integers(0, 20, (batch, tokens))),
        perhaps(rng, normal(rng, rng.choice([1, batch]), rng.choice([1, heads]), tokens, total, dtype=dtype)),
        perhaps(rng, normal(rng, heads, dtype=dtype)),
    ]
    windowed = causal and (step != "prompt" or batch == 1)
    return inputs, {
        "outputs": "ykv",
        "num_heads": heads,
        "kv_num_heads": groups,
        "do_rotary": rotary,
        "causal": causal,
        "rotary_interleaved": perhaps(rng, 1),
        "scale": perhaps(rng, 0.11),
        "softcap": perhaps(rng, 1.5),
        "smooth_softmax": perhaps(rng, 1),
        "local_window_size": perhaps(rng, int(rng.integers(1, 6))) if windowed else None,
    }


@FLOATS
def test_group_query_attention(dtype):
    for seed in range(60):
        inputs, settings = grouped(np.random.default_rng(seed), dtype)
        check(GQA, *inputs, **settings)


@pytest.mark.usefixtures("either_kernel")
@pytest.mark.parametrize(("tokens", "past"), [(1, 4500), (67, 0), (19, 130)])
def test_long_sequences(tokens, past):
    rng = np.random.default_rng(0)
    qkv, cache = normal(rng, 1, tokens, 10 * 8), normal(rng, 2, 1, 2, past, 8)
    lengths = np.int32([past + tokens - 1]), np.int32(past + tokens)
    check(GQA, qkv, None, None, *cache, *lengths, num_heads=6, kv_num_heads=2, outputs="ykv")


def step(**changes):
    """The inputs of two tokens after three, in a cache with room for seven. In float32 onnxruntime hides NaN."""
    rng = np.random.default_rng(1)
    inputs = dict(zip("qkv", normal(rng, 3, 1, 2, 16, dtype=np.float16), strict=True))
    inputs |= dict(zip(["keys", "values"], normal(rng, 2, 1, 2, 7, 8, dtype=np.float16), strict=True))
    inputs |= {"last": np.int32([4]), "total": np.int32(5)}
    return [changes.get(name, lambda x: x)(x) for name, x in inputs.items()]


HEADS = {"num_heads": 2, "kv_num_heads": 2, "outputs": "ykv"}


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("where", ["q", "k", "v", "keys", "values"])
def test_nan_and_inf_reach_only_their_own_head(where, value):
    index = (0, 1, 3) if len(where) == 1 else (0, 0, 1, 3)
    y, *present = check(GQA, *step(**{where: lambda x: spoiled(x, value, *index)}), **HEADS)
    assert np.isfinite(y[..., 8:]).all() and not all(np.isfinite(x).all() for x in (y, *present))


@FLOATS
def test_a_query_from_which_the_bias_hides_every_key(dtype):
    """As it does from the padding on the left of a prompt."""
    for seed in range(24):
        inputs, settings = grouped(np.random.default_rng(seed), dtype)
        inputs[10] = np.zeros((1, 1, inputs[0].shape[1], inputs[6]), dtype)
        inputs[10][:, :, 0] = -np.inf if seed % 2 else np.finfo(np.float32).min if dtype == np.float32 else -8
        check(GQA, *inputs, **settings)


def test_the_unused_end_of_a_cache_is_not_read():
    def unwritten(x):
        return spoiled(x, np.nan, 0, slice(None), slice(3, None))

    assert np.isfinite(check(GQA, *step(keys=unwritten, values=unwritten), **HEADS)[0]).all()


@pytest.mark.parametrize(("last", "total"), [(5, 5), (-1, 5), (0, 5), (11, 12)])
def test_lengths_that_the_cache_does_not_have(last, total):
    inputs = step(last=lambda _: np.int32([last]), total=lambda _: np.int32(total))
    with pytest.raises(NodeError, match="cannot be made of 2 new tokens and a cache of 7"):
        on_gpu(*contrib(GQA, *inputs, **HEADS))


def test_forms_that_fall_back():
    falls_back("sliding_window_cache", GQA, *step(), **HEADS, sliding_window_cache=1, local_window_size=4)
    falls_back("qk_output", GQA, *step(), **HEADS | {"outputs": "ykvs"}, qk_output=1)
    falls_back("query_seqlens", GQA, *step(), *[None] * 9, np.int32([1]), **HEADS)
    x = np.ones((1, 2, 8), np.float32)
    falls_back("unidirectional", "MultiHeadAttention", x, *np.ones((2, 1, 3, 8), "f"), num_heads=2, unidirectional=1)
    padded = x, x, x, None, None, np.int32([0]), np.int32(2)
    falls_back("padding", GQA, *padded, num_heads=1, kv_num_heads=1, local_window_size=1, outputs="ykv")
    falls_back("mask of 5", "MultiHeadAttention", x, x, x, None, np.int32([2, 0, 2, 0, 2]), num_heads=2)


def options(rng, batch, heads, queries, keys, dtype, spans=False):
    """A mask, which may hide every key; a bias of the scores; and attributes."""
    masks = [None, rng.integers(0, keys + 1, batch), rng.integers(0, 2, (batch, keys))]
    masks += [rng.integers(0, 2, (batch, queries, keys))]
    masks += [np.r_[rng.integers(keys // 2, keys + 1, batch), rng.integers(0, keys // 2 + 1, batch)]] * spans
    mask = masks[rng.integers(len(masks))]
    bias = perhaps(rng, normal(rng, rng.choice([1, batch]), rng.choice([1, heads]), queries, keys, dtype=dtype))
    # A fully masked row under the usual -10,000 keeps too few of its scores' digits to compare.
    attributes = {"scale": perhaps(rng, 0.3), "unidirectional": perhaps(rng, 1), "mask_filter_value": -4.0}
    return None if mask is None else mask.astype(np.int32), bias, {"num_heads": heads, **attributes}


@FLOATS
def test_multi_head_attention(dtype):
    for seed in range(48):
        rng = np.random.default_rng(seed)
        batch, heads, queries, keys, size, wide, past = map(int, rng.integers(1, [4, 4, 7, 9, 12, 12, 6]))
        cached, ready = seed % 3 == 1, seed % 3 == 2
        keys, wide, past = (queries, size, past) if cached else (keys, size if ready else wide, 0)
        q, k, v = (
            normal(rng, batch, *dims, dtype=dtype)
            for dims in (
                (queries, heads * size),
                *((heads, keys, width) if ready else (keys, heads * width) for width in (size, wide)),
            )
        )
        bias = perhaps(rng, normal(rng, heads * (2 * size + wide), dtype=dtype))
        mask, added, attributes = options(rng, batch, heads, queries, past + keys, dtype)
        attributes |= {} if queries in (1, keys) else {"unidirectional": 0}
        cache = normal(rng, 2, batch, heads, past, size, dtype=dtype) if cached else []
        outputs = "ykv" if cached or (seed % 2 and not ready) else "y"
        check("MultiHeadAttention", q, k, v, bias, mask, added, *cache, outputs=outputs, **attributes)


@FLOATS
def test_attention(dtype):
    for seed in range(48):
        rng = np.random.default_rng(seed)
        batch, heads, tokens, hidden, size, wide, past = map(int, rng.integers(1, [4, 4, 7, 20, 12, 12, 6]))
        wide, past = (size, past * (seed % 3 - 1)) if seed % 3 else (wide, 0)
        widths = [heads * size, heads * size, heads * wide]
        x, weights = normal(rng, batch, tokens, hidden, dtype=dtype), normal(rng, hidden, sum(widths), dtype=dtype) / 4
        mask, added, attributes = options(rng, batch, heads, tokens, past + tokens, dtype, spans=True)
        cache = normal(rng, 2, batch, heads, past, size, dtype=dtype) if past else None
        attributes |= {"outputs": "yp"} if seed % 3 else {"qkv_hidden_sizes": widths}
        inputs = x, weights, normal(rng, sum(widths), dtype=dtype), mask, cache, None if past else added
        check("Attention", *inputs, constants=[1, 2] * (seed % 2), **attributes)


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("where", range(3))
def test_a_padding_mask_hides_no_nan(where, value, causal):
    qkv = spoiled(normal(np.random.default_rng(2), 3, 2, 3, 8), value, where, 0, 2, 1)
    mask = np.int32([[1, 1, 0], [0, 1, 1]])
    (y,) = check("MultiHeadAttention", *qkv, None, mask, num_heads=2, unidirectional=causal)
    assert np.isfinite(y[1]).all()
