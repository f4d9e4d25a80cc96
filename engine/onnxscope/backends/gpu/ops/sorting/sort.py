"""A stable merge sort, and TopK."""

import math

import numpy as np

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid, Unsupported
from onnxscope.backends.gpu.ops.common.layout import axis_of, scalar
from onnxscope.backends.gpu.ops.common.take import offsets, take
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.ops.movement.strided import permute
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.shader import LOOP_BUDGET
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array


def sort(gpu: Device, x: GpuTensor, keep: int, *, descending: bool = False) -> GpuTensor:
    """Sorts the slices in each row of x, which is (rows, slices, width), and gives the first `keep` as (rows, keep).

    A slice is given by its int32 number among those of all rows. Runs are cut to `keep` as they grow, so that a few
    of a long row cost linear time.
    """
    rows, extent, width = x.shape
    if (width + 2) * extent.bit_length() > LOOP_BUDGET:
        raise Unsupported(f"slices of {width} elements are too long to sort")
    if not keep:
        return gpu.empty((rows, 0), np.int32)
    order, run = offsets(gpu, (rows, extent)), 1
    while run < extent:
        merged_run = min(2 * run, keep)
        pairs, rest = divmod(extent, 2 * run)
        merged_extent = pairs * merged_run + min(rest, keep)
        merged = gpu.empty((rows, merged_extent), np.int32)
        gpu.launch(
            "ops/sorting/merge.glsl",
            reads={"x": x, "order": order},
            writes={"merged": merged},
            threads=order.size,
            steps=(width + 2) * run.bit_length(),
            uniforms={
                "width": width,
                "extent": extent,
                "run": run,
                "merged_extent": merged_extent,
                "merged_run": merged_run,
                "direction": -1 if descending else 1,
            },
        )
        order, extent, run = merged, merged_extent, merged_run
    return order


@op("TopK", host=["k_input"])
def top_k(
    gpu: Device,
    x: GpuTensor,
    k_input: Array | None = None,
    *,
    k: int = 0,
    axis: int = -1,
    largest: int = 1,
    sorted: int = 1,
) -> list[GpuTensor]:
    """`k` was an attribute before it became an input. NaN is the largest value, and the result is always sorted."""
    axis, k = axis_of(axis, x.rank), k if k_input is None else int(scalar(k_input, "K"))
    if not 0 <= k <= x.shape[axis]:
        raise Invalid(f"it cannot take {k} of {x.shape[axis]} elements")
    swap = list(range(x.rank))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    lanes = permute(gpu, x, swap)
    *rows, length = lanes.shape
    order = sort(gpu, lanes.reshape(math.prod(rows), length, 1), k, descending=bool(largest))
    order = permute(gpu, order.reshape(*rows, k), swap)
    return [
        take(gpu, lanes, order),
        pointwise(gpu, "a % b", order, gpu.tensor(np.array(length, np.int32)), dtype=np.int64),
    ]
