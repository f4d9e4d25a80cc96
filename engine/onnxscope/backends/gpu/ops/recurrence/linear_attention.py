"""LinearAttention. Attention and its other kin run as their function bodies, but this one's is a Scan over tokens."""

import numpy as np

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid, Unsupported
from onnxscope.backends.gpu.ops.common.layout import check_shapes
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.ops.movement.strided import full
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.shader import LOOP_BUDGET
from onnxscope.backends.gpu.tensor import GpuTensor

# Whether each takes decay, and beta.
_RULES = {"linear": (False, False), "gated": (True, False), "delta": (False, True), "gated_delta": (True, True)}


@op("LinearAttention")
def linear_attention(
    gpu: Device,
    q: GpuTensor,
    k: GpuTensor,
    v: GpuTensor,
    past_state: GpuTensor | None = None,
    decay: GpuTensor | None = None,
    beta: GpuTensor | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    chunk_size: int = 64,
    scale: float = 0.0,
    update_rule: str = "gated_delta",
    outputs: tuple[bool, ...],
) -> list[GpuTensor]:
    if _RULES.get(update_rule) != (decay is not None, beta is not None):
        raise Invalid(f"the update rule {update_rule!r} is unknown, or does not go with the decay and beta given")
    heads, y_heads = v_num_heads or kv_num_heads, v_num_heads or q_num_heads
    if (
        min(q_num_heads, kv_num_heads, heads) < 1
        or y_heads % kv_num_heads
        or (v_num_heads and q_num_heads != kv_num_heads)
    ):
        raise Invalid(f"{q_num_heads} query, {kv_num_heads} key and {heads} value heads do not go together")
    if q.rank != 3 or v.rank != 3 or q.shape[2] < q_num_heads or v.shape[2] < heads:
        raise Invalid("query and value must have rank 3, and at least one element for each head")
    batch, tokens, keys, values = q.shape[0], q.shape[1], q.shape[2] // q_num_heads, v.shape[2] // heads
    shape = (batch, heads, keys, values)
    decays = 0 if not decay else heads if decay.shape[-1:] == (heads,) else heads * keys
    betas = 0 if not beta else 1 if beta.shape[-1:] == (1,) else heads
    check_shapes(
        query=(q, (batch, tokens, q_num_heads * keys)),
        key=(k, (batch, tokens, kv_num_heads * keys)),
        value=(v, (batch, tokens, heads * values)),
        past_state=(past_state, shape),
        decay=(decay, (batch, tokens, decays)),
        beta=(beta, (batch, tokens, betas)),
    )
    run = LOOP_BUDGET // ((keys + 2) * (y_heads // heads + 2) + 2)
    if not run:
        raise Unsupported(f"heads of {keys:,} keys are too wide")

    state = pointwise(gpu, "a", past_state) if past_state else full(gpu, shape, np.zeros((), q.dtype))
    y = gpu.empty((batch, tokens, y_heads * values), q.dtype)
    recorded = any(outputs[2:])
    snapshots = gpu.empty((batch, tokens if recorded else 0, *shape[1:]), state.dtype)
    for first in range(0, tokens, run):
        gpu.launch(
            "ops/recurrence/linear_attention.glsl",
            reads={"q": q, "k": k, "v": v, "decay": decay or q, "beta": beta or q},
            writes={"y": y, "state": state, "snapshots": snapshots},
            threads=batch * heads * values,
            steps=LOOP_BUDGET * min(run, tokens) // run,
            local_size=32,
            uniforms={
                "heads": (q_num_heads, kv_num_heads, heads, y_heads),
                "dims": (tokens, keys, values),
                "tokens": (first, min(first + run, tokens)),
                "widths": (decays, betas, heads * keys * values if recorded else 0),
                "scale": scale or keys**-0.5,
            },
        )
    return [y, state, snapshots]
