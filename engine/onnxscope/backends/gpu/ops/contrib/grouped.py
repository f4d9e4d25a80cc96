"""GroupQueryAttention: a decoder's attention, with its rotary embedding and its cache."""

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid, Unsupported
from onnxscope.backends.gpu.narrow import narrow
from onnxscope.backends.gpu.ops.common.layout import check_shapes, integers, scalar, strides_of, with_dim
from onnxscope.backends.gpu.ops.common.take import offsets
from onnxscope.backends.gpu.ops.contrib.forms import decline
from onnxscope.backends.gpu.ops.contrib.heads import blend, check_bias, score, split_heads
from onnxscope.backends.gpu.ops.contrib.rotary import rotate
from onnxscope.backends.gpu.ops.elementwise.formula import same_type
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.ops.movement import strided
from onnxscope.backends.gpu.ops.movement.rearrange import concat, cut
from onnxscope.backends.gpu.ops.reducing.softmax import softmax
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array

_ALL_HIDDEN = np.nextafter(np.finfo(np.float32).min, np.float32(0))
"""Where onnxruntime takes its tiled kernel, a query whose bias hides every key gets zeros. This sink does the same."""


@op("com.microsoft.GroupQueryAttention", host=["seqlens_k", "total_sequence_length"])
def group_query_attention(
    gpu: Device,
    query: GpuTensor,
    key: GpuTensor | None,
    value: GpuTensor | None,
    past_key: GpuTensor | None,
    past_value: GpuTensor | None,
    seqlens_k: Array,
    total_sequence_length: Array,
    cosines: GpuTensor | None = None,
    sines: GpuTensor | None = None,
    positions: GpuTensor | None = None,
    bias: GpuTensor | None = None,
    sinks: GpuTensor | None = None,
    *later: GpuTensor | None,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: int = 1,
    local_window_size: int = -1,
    smooth_softmax: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    sliding_window_cache: int = 0,
    qk_output: int = 0,
    qk_norm_epsilon: float = 1e-6,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
    outputs: tuple[bool, ...],
) -> list[GpuTensor]:
    decline(
        k_quant_type=k_quant_type != "NONE",
        v_quant_type=v_quant_type != "NONE",
        k_scale=any(later[:2]),
        q_norm_weight=any(later[2:4]),
        query_seqlens=any(later[4:]),
        sliding_window_cache=sliding_window_cache,
        qk_output=qk_output or any(outputs[3:]),
        local_window_size=local_window_size == 0 or (local_window_size > 0 and not causal),
        kv_sequence_length=key and key.shape[1:2] != query.shape[1:2],
    )
    same_type(query, key, value, past_key, past_value, cosines, sines, bias, sinks)
    q, k, v = _heads(gpu, query, key, value, num_heads, kv_num_heads)
    batch, _, tokens, size = q.shape
    held = past_key.shape[2] if past_key and past_key.rank == 4 else 0
    if bool(past_key) != bool(past_value):
        raise Invalid("it needs both past_key and past_value, or neither")
    cache = batch, kv_num_heads, held, size
    check_shapes(past_key=(past_key, cache), past_value=(past_value, cache), head_sink=(sinks, (num_heads,)))
    total = int(scalar(total_sequence_length, "total_sequence_length"))
    starts, ends = _spans(integers(seqlens_k), total, batch, tokens, held)
    if 0 < local_window_size < tokens == total and ends.min() < tokens:
        raise Unsupported("onnxruntime's kernels disagree on what a prompt's padding sees through a window")
    places = starts[:, None] + np.arange(tokens, dtype=np.int32)

    if do_rotary == 1:
        if not (cosines and sines and cosines.rank == 2 and 0 < 2 * cosines.shape[1] <= size):
            raise Invalid(f"it has no cos_cache and sin_cache that fit heads of size {size}")
        if positions and total == tokens:  # Of a first prompt's positions, only the first is read.
            positions = strided.gather(gpu, positions, [1], [1]) if positions.size else positions
        positions = positions or gpu.tensor(places)
        q, k = (rotate(gpu, x, size, positions, cosines, sines, rotary_interleaved) for x in (q, k))
        narrow(gpu, k, k.dtype)  # This step must see the keys that later ones will find in the cache.
    k, v = (_extended(gpu, past, new, starts, max(total, held)) for past, new in ((past_key, k), (past_value, v)))

    keys = [range(batch), range(kv_num_heads), range(total), range(size)]
    scores = score(gpu, q, strided.select(gpu, k, keys), scale)
    check_bias(bias, scores)
    limits = np.minimum(places + 1 if causal else total, ends[:, None]).astype(np.int32)
    scores = _masked(gpu, scores, limits, local_window_size, softcap, bias)
    if smooth_softmax == 1:
        sinks = sinks or gpu.tensor(np.zeros(num_heads, np.float32))
    if bias and q.dtype == np.float32 and causal and total > 1 and not (sinks or softcap):
        sinks = gpu.tensor(np.full(num_heads, _ALL_HIDDEN))
    return [blend(gpu, _weights(gpu, scores, sinks), strided.select(gpu, v, keys)), k, v]


def _heads(
    gpu: Device, query: GpuTensor, key: GpuTensor | None, value: GpuTensor | None, heads: int, groups: int
) -> list[GpuTensor]:
    """With no key and value, `query` holds all three side by side."""
    if groups < 1 or heads % groups:
        raise Invalid(f"{heads} heads do not divide into {groups} groups")
    if key and value:
        q = split_heads(gpu, query, heads)
        shape = (*query.shape[:2], groups * q.shape[3])
        check_shapes(key=(key, shape), value=(value, shape))
        return [q, split_heads(gpu, key, groups), split_heads(gpu, value, groups)]
    if key or value:
        raise Invalid("it needs both key and value, or neither")
    return cut(gpu, split_heads(gpu, query, heads + 2 * groups), 1, [heads, groups, groups])


def _spans(seqlens_k: list[int], total: int, batch: int, tokens: int, held: int) -> tuple[Array, Array]:
    """For each sequence, where its new tokens start and its real ones end. Only a first prompt may be padded."""
    ends = np.array(seqlens_k, np.int64) + 1
    starts = np.zeros_like(ends) if total == tokens else ends - tokens
    if len(ends) != batch or np.any((ends < 1) | (ends > total) | (starts < 0) | (starts > held)):
        raise Invalid(
            f"sequences of lengths {text.some(map(str, ends))}, at most {total}, cannot be made of "
            f"{text.count(tokens, 'new token')} and a cache of {held} in a batch of {batch}"
        )
    return starts.astype(np.int32), ends.astype(np.int32)


def _extended(gpu: Device, past: GpuTensor | None, new: GpuTensor, starts: Array, length: int) -> GpuTensor:
    """For each sequence, the past up to its start, then the new tokens, then zeros."""
    y = strided.full(gpu, with_dim(new.shape, 2, length), np.zeros((), new.dtype))
    _, heads, tokens, size = new.shape
    whole, *inner = strides_of(y.shape)
    for sequence, start in enumerate(integers(starts)):
        for part, count, at in ((past, start, 0), (new, tokens, start)):
            if part:
                first, *own = strides_of(part.shape)
                strided.copy(
                    gpu, (heads, count, size), part, own, sequence * first, y, inner, sequence * whole + at * size
                )
    return y


def _masked(
    gpu: Device, scores: GpuTensor, limits: Array, window: int, softcap: float, bias: GpuTensor | None
) -> GpuTensor:
    """Each query sees the `window` keys before its limit, or all of them."""
    firsts = limits - window if window > 0 else np.zeros_like(limits)
    bounds = (gpu.tensor(bound[:, None, :, None]) for bound in (firsts, limits))
    seen = ("p[0] * ieee_tanh(a / p[0])" if softcap > 0 else "a") + (" + e" if bias else "")
    operands = scores, offsets(gpu, scores.shape[3:]), *bounds, *filter(None, [bias])
    return pointwise(gpu, f"b >= c && b < d ? {seen} : -INF", *operands, params=[softcap])


def _weights(gpu: Device, scores: GpuTensor, sinks: GpuTensor | None) -> GpuTensor:
    """A head's sink is one more score, whose share goes to no value."""
    if not sinks:
        return softmax(gpu, scores, 3)
    column = pointwise(gpu, "a", sinks.reshape(sinks.size, 1, 1), dtype=scores.dtype)
    scores_and_sinks = concat(gpu, scores, strided.expand(gpu, column, (*scores.shape[:3], 1)), axis=3)
    return strided.select(gpu, softmax(gpu, scores_and_sinks, 3), list(map(range, scores.shape)))
