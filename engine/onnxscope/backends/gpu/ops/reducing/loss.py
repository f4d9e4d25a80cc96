"""The classification losses."""

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import around, axis_of, choice, with_dim
from onnxscope.backends.gpu.ops.reducing.fold import SUM, reduce
from onnxscope.backends.gpu.ops.reducing.softmax import log_softmax
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor


@op("NegativeLogLikelihoodLoss", since=12)
def negative_log_likelihood(
    gpu: Device,
    x: GpuTensor,
    target: GpuTensor,
    weight: GpuTensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> GpuTensor:
    finish = choice({"none": None, "sum": "a", "mean": "a / b"}, "reduction", reduction)
    _, classes, inner = around(x.shape, axis_of(1, x.rank))
    if target.shape != with_dim(x.shape, 1) or (weight and weight.shape != (classes,)):
        raise Invalid(f"its targets or weights do not fit scores of {text.shape(x.shape)}")
    reads = {"x": x, "target": target} | ({"class_weights": weight} if weight else {})
    if ignore_index is not None:
        reads["ignored"] = gpu.tensor(np.array(ignore_index, np.int64))
    losses, weights = (gpu.empty(target.shape, x.dtype) for _ in range(2))
    fault = gpu.fault_flag(f"a target is not one of its {classes} classes")
    gpu.launch(
        "ops/reducing/loss.glsl",
        reads=reads,
        writes={"losses": losses, "weights": weights, "fault": fault},
        threads=target.size,
        defines={"WEIGHTED": bool(weight), "IGNORING": ignore_index is not None},
        uniforms={"classes": classes, "inner": inner},
    )
    if finish is None:
        return losses
    axes = range(target.rank)
    return reduce(gpu, losses, axes, SUM, finish=finish, given=[reduce(gpu, weights, axes, SUM)]).reshape()


@op("SoftmaxCrossEntropyLoss", since=12)
def softmax_cross_entropy(
    gpu: Device,
    scores: GpuTensor,
    labels: GpuTensor,
    weights: GpuTensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> list[GpuTensor]:
    logs = log_softmax(gpu, scores, axis_of(1, scores.rank))
    return [negative_log_likelihood(gpu, logs, labels, weights, ignore_index=ignore_index, reduction=reduction), logs]
