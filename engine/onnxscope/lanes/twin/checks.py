"""What can be wrong with a second model though all its tensors agree."""

import re
from collections.abc import Mapping

from onnxscope import text
from onnxscope.model import Model
from onnxscope.runtimes.ort import CPU, explain, library

_INVALID = re.compile("Type Error|TypeInferenceError|ShapeInferenceError|invalid model|IR version")
"""Any runtime would object to these. A kernel that the CPU lacks is another matter."""


def twin_gaps(model: Model, twin: Model, taken: Mapping[str, str]) -> tuple[str, ...]:
    """`taken` has model B's name for each input of model A that it declares."""
    graph, gaps = model.graph, []
    needed = (each.name for each in graph.inputs if each.name in graph.consumers and each.name not in graph.weights)
    read = {*twin.graph.consumers, *(output.name for output in twin.graph.outputs)}
    if lost := [name for name in needed if taken.get(name) not in read]:
        gaps.append(
            f"Model B lacks the input {text.some(lost)}, so it agrees only where that has no effect. "
            "Export it with that input."
        )
    if (refusal := _refusal(twin)) and not _refusal(model):
        gaps.append(f"onnxruntime refuses to load model B: {refusal.rstrip('.')}. Convert it again.")
    return tuple(gaps)


def _refusal(model: Model) -> str:
    """The skeleton has all the types and shapes, and none of the large weights."""
    options = library().SessionOptions()
    options.graph_optimization_level = library().GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        library().InferenceSession(model.skeleton.SerializeToString(), options, providers=[CPU], enable_fallback=False)
    except Exception as error:  # onnxruntime's errors share no narrower base
        return explain(error) if _INVALID.search(str(error)) else ""
    return ""
