"""NonMaxSuppression."""

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device, View
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import scalar
from onnxscope.backends.gpu.ops.common.take import take
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.ops.reducing.cumulative import count_off
from onnxscope.backends.gpu.ops.reducing.fold import MIN, reduce
from onnxscope.backends.gpu.ops.sorting.sort import sort
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array

_DROPPED, _CANDIDATE, _KEPT = range(3)

_ROUNDS_PER_CHECK = 16
"""Finding out whether any candidate is left takes a read-back."""


@op("NonMaxSuppression", since=10, host=["max_output_boxes_per_class", "iou_threshold", "score_threshold"])
def non_max_suppression(
    gpu: Device,
    boxes: GpuTensor,
    scores: GpuTensor,
    max_output_boxes_per_class: Array | None = None,
    iou_threshold: Array | None = None,
    score_threshold: Array | None = None,
    *,
    center_point_box: int = 0,
) -> GpuTensor:
    if scores.rank != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
        raise Invalid(f"its boxes, {text.shape(boxes.shape)}, do not fit its scores, {text.shape(scores.shape)}")
    rounds = 0 if max_output_boxes_per_class is None else int(scalar(max_output_boxes_per_class, "the most boxes"))
    threshold = 0.0 if iou_threshold is None else float(scalar(iou_threshold, "iou_threshold"))
    if not 0 <= threshold <= 1:
        raise Invalid(f"`iou_threshold` is {threshold}, not between 0 and 1")
    if not scores.size:
        return gpu.empty((0, 3), np.int64)
    images, classes, extent = scores.shape
    order = sort(gpu, scores.reshape(images * classes, extent, 1), extent, descending=True)
    floor = [] if score_threshold is None else [float(scalar(score_threshold, "score_threshold"))]
    first_state = f"{'a > p[0]' if floor else 'true'} ? {_CANDIDATE} : {_DROPPED}"
    states = pointwise(gpu, first_state, take(gpu, scores, order), dtype=np.int32, params=floor)
    uniforms = {"extent": extent, "classes": classes, "centred": center_point_box, "threshold": threshold}
    for done in range(min(rounds, extent)):
        best = reduce(gpu, states, [1], MIN, term=f"a == {_CANDIDATE} ? index : extent")
        if (done + 1) % _ROUNDS_PER_CHECK == 0 and reduce(gpu, best, [0], MIN).element(0) == extent:
            break
        gpu.launch(
            "ops/sorting/suppress.glsl",
            reads={"boxes": View(boxes, "vec4"), "order": order, "best": best},
            writes={"states": states},
            threads=states.size,
            defines={"DROPPED": _DROPPED, "CANDIDATE": _CANDIDATE, "KEPT": _KEPT},
            uniforms=uniforms,
        )
    kept = pointwise(gpu, f"a == {_KEPT}", states)
    places, total = count_off(gpu, kept)
    y = gpu.empty((total, 3), np.int64)
    reads = {"kept": kept, "places": places, "order": order}
    gpu.launch("ops/sorting/selected.glsl", reads=reads, writes={"y": y}, threads=kept.size, uniforms=uniforms)
    return y
