"""MultiHeadAttention, and Attention, which first projects its input."""

from collections.abc import Sequence

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid, Unsupported
from onnxscope.backends.gpu.ops.common.layout import check_shapes, with_dim
from onnxscope.backends.gpu.ops.common.take import offsets
from onnxscope.backends.gpu.ops.contrib.forms import decline
from onnxscope.backends.gpu.ops.contrib.heads import blend, check_bias, score, split_heads
from onnxscope.backends.gpu.ops.elementwise.formula import Formula, same_type
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.ops.linear.matmul import matmul
from onnxscope.backends.gpu.ops.movement.rearrange import concat, cut
from onnxscope.backends.gpu.ops.reducing.softmax import softmax
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor

_FILTER = -10_000.0
_LOWEST = float(np.finfo(np.float32).min)
_add = Formula("a + b")


@op("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    gpu: Device,
    query: GpuTensor,
    key: GpuTensor | None = None,
    value: GpuTensor | None = None,
    bias: GpuTensor | None = None,
    mask: GpuTensor | None = None,
    attention_bias: GpuTensor | None = None,
    past_key: GpuTensor | None = None,
    past_value: GpuTensor | None = None,
    *later: GpuTensor | None,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = _FILTER,
    outputs: tuple[bool, ...],
) -> list[GpuTensor]:
    """A key and a value of four axes are heads already, as a cached cross-attention's are, and take no bias."""
    if not (key and value):
        raise Unsupported("its kernel lacks the form with a packed query or key")
    ready, presents = key.rank == 4, sum(outputs[1:3])
    decline(
        past_sequence_length=any(later),
        qk=any(outputs[3:]),
        past_key=bool(past_key) != bool(past_value) or (past_key and (ready or not presents)),
        unidirectional=unidirectional and query.shape[1:2] not in ((1,), key.shape[-2:-1]),
        present_key=presents == 1 or (ready and presents),
    )
    same_type(query, key, value, bias, attention_bias, past_key, past_value)
    parts = [query] if ready else [query, key, value]
    if bias and query.rank == 3:
        widths = [query.shape[2], query.shape[2], value.shape[-1] * (num_heads if ready else 1)]
        check_shapes(bias=(bias, (sum(widths),)))
        parts = [_add(gpu, x, own) for x, own in zip(parts, cut(gpu, bias, 0, widths), strict=False)]
    q, k, v = *(split_heads(gpu, x, num_heads) for x in parts), *([key, value] if ready else [])
    if past_key and past_value:
        k, v = concat(gpu, past_key, k, axis=2), concat(gpu, past_value, v, axis=2)
    first = (past_key.shape[2] if past_key else 0) if unidirectional == 1 else None
    return [_attend(gpu, q, k, v, scale, mask, mask_filter_value, first, attention_bias), k, v]


@op("com.microsoft.Attention")
def attention(
    gpu: Device,
    x: GpuTensor,
    weights: GpuTensor,
    bias: GpuTensor | None = None,
    mask: GpuTensor | None = None,
    past: GpuTensor | None = None,
    attention_bias: GpuTensor | None = None,
    past_sequence_length: GpuTensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = _FILTER,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
    outputs: tuple[bool, ...],
) -> list[GpuTensor | None]:
    """The past and the present are the keys stacked on the values."""
    decline(
        do_rotary=do_rotary,
        past_present_share_buffer=past_present_share_buffer or past_sequence_length,
        past=past and not any(outputs[1:]),
    )
    same_type(x, weights, bias, past, attention_bias)
    check_shapes(bias=(bias, weights.shape[1:]))
    if x.rank != 3 or weights.rank != 2 or len(qkv_hidden_sizes) not in (0, 3):
        raise Invalid(f"it cannot project {text.shape(x.shape)} by {text.shape(weights.shape)} into three parts")
    projected = matmul(gpu, x, weights)
    widths = qkv_hidden_sizes or [weights.shape[1] // 3] * 3
    parts = cut(gpu, _add(gpu, projected, bias) if bias else projected, 2, widths)
    q, k, v = (split_heads(gpu, part, num_heads) for part in parts)
    if past:
        past_key, past_value = (half.reshape(*past.shape[1:]) for half in cut(gpu, past, 0, [1, 1]))
        k, v = concat(gpu, past_key, k, axis=2), concat(gpu, past_value, v, axis=2)
    first = k.shape[2] - q.shape[2] if unidirectional == 1 else None
    y = _attend(gpu, q, k, v, scale, mask, mask_filter_value, first, attention_bias)
    return [y, concat(gpu, k.reshape(1, *k.shape), v.reshape(1, *v.shape), axis=0) if any(outputs[1:]) else None]


def _attend(
    gpu: Device,
    q: GpuTensor,
    k: GpuTensor,
    v: GpuTensor,
    scale: float,
    mask: GpuTensor | None,
    filter_value: float,
    first: int | None,
    bias: GpuTensor | None,
) -> GpuTensor:
    """Masks are added, and so hide no NaN. In causal attention, `first` is the first query's place among the keys."""
    check_shapes(key=(k, with_dim(q.shape, 2, k.shape[2])), value=(v, (*k.shape[:3], *v.shape[-1:])))
    scores = score(gpu, q, k, scale)
    check_bias(bias, scores)
    queries, keys = scores.shape[2:]
    addend = _penalty(gpu, mask, scores, filter_value) if mask else None
    if first is not None and queries > 1:
        operands = addend or gpu.tensor(np.zeros((), np.float32)), offsets(gpu, [keys]), offsets(gpu, [queries, 1])
        addend = pointwise(
            gpu, "b - c > d ? p[0] : a", *operands, gpu.tensor(np.array(first, np.int32)), params=[_LOWEST]
        )
    if bias:
        addend = pointwise(gpu, "a + b", addend, bias) if addend else bias
    return blend(gpu, softmax(gpu, pointwise(gpu, "a + b", scores, addend) if addend else scores, 3), v)


def _penalty(gpu: Device, mask: GpuTensor, scores: GpuTensor, value: float) -> GpuTensor:
    """`value` for each key that is masked, in a shape that broadcasts to the scores'."""
    batch, _, queries, keys = scores.shape
    if mask.shape in ((batch, keys), (batch, queries, keys)):
        flags = mask.reshape(batch, 1, queries if mask.rank == 3 else 1, keys)
        return pointwise(gpu, "a > 0 ? 0.0 : p[0]", flags, dtype=np.float32, params=[value])
    if mask.shape not in ((batch,), (2 * batch,)):
        raise Unsupported(f"its kernel lacks the form with a mask of {text.shape(mask.shape)}")
    # Where each sequence ends, and then perhaps where each starts.
    bounds = cut(gpu, mask.reshape(mask.size, 1, 1, 1), 0, [batch] * (1 if mask.size == batch else 2))
    masked = "a >= b" if len(bounds) == 1 else "a >= b || a < c"
    return pointwise(gpu, f"{masked} ? p[0] : 0.0", offsets(gpu, [keys]), *bounds, dtype=np.float32, params=[value])
