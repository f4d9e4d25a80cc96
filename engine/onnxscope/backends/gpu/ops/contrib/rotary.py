"""Rotary position embedding."""

import math

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import check_shapes
from onnxscope.backends.gpu.ops.contrib.forms import decline
from onnxscope.backends.gpu.ops.elementwise.formula import same_type
from onnxscope.backends.gpu.ops.indexing.locate import index_bits
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor


@op("com.microsoft.RotaryEmbedding")
def rotary_embedding(
    gpu: Device,
    x: GpuTensor,
    positions: GpuTensor,
    cosines: GpuTensor,
    sines: GpuTensor,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> GpuTensor:
    """x is batch × tokens × hidden, or batch × heads × tokens × head size."""
    decline(is_packed_batching=is_packed_batching, scale=scale != 1)
    same_type(x, cosines, sines)
    if x.rank not in (3, 4) or cosines.rank != 2:
        raise Invalid(f"it cannot turn {text.shape(x.shape)} by tables of {text.shape(cosines.shape)}")
    turned = rotary_embedding_dim or 2 * cosines.shape[1]
    head_size = x.shape[3] if x.rank == 4 else x.shape[2] // num_heads if rotary_embedding_dim and num_heads else turned
    if not 0 < turned <= min(head_size, 2 * cosines.shape[1]) or turned % 2 or x.shape[-1] % head_size:
        raise Invalid(f"tables of {text.shape(cosines.shape)} do not fit the heads of {text.shape(x.shape)}")
    decline(cos_cache=turned != 2 * cosines.shape[1] or (not rotary_embedding_dim and turned != head_size))
    return rotate(gpu, x, head_size, positions, cosines, sines, interleaved)


def rotate(
    gpu: Device,
    x: GpuTensor,
    head_size: int,
    positions: GpuTensor,
    cosines: GpuTensor,
    sines: GpuTensor,
    interleaved: int,
) -> GpuTensor:
    """Tokens lie along x's last axis but one. `positions` is batch × tokens, or just the first token's."""
    consecutive = positions.size == 1 and positions.rank < 2
    check_shapes(
        position_ids=(None if consecutive else positions, (x.shape[0], x.shape[-2])), sin_cache=(sines, cosines.shape)
    )
    rows, pairs = cosines.shape
    y = gpu.empty(x.shape, x.dtype)
    gpu.launch(
        "ops/contrib/rotary.glsl",
        reads={"x": x, "positions": index_bits(positions), "cosines": cosines, "sines": sines},
        writes={"y": y, "fault": gpu.fault_flag(f"a position is outside the {rows:,} rows of its tables", positions)},
        threads=y.size,
        uniforms={
            "head_size": head_size,
            "pairs": pairs,
            "interleaved": interleaved == 1,
            "tokens": x.shape[-2:],
            "batch_stride": math.prod(x.shape[1:]),
            "consecutive": consecutive,
            "rows": rows,
        },
    )
    return y
