"""A fused lane: the whole model as it is deployed, optimisations on.

Making a tensor an output stops a runtime from fusing across it, and may hide the very fault that is looked for. The
outputs therefore come from the untouched model, and a tensor is kept only from a run that gave the same outputs.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import reduce
from statistics import median
from typing import Any

from onnxscope import text
from onnxscope.backends import Execution, Placement, Timing
from onnxscope.backends.protocol import Result
from onnxscope.lanes.deployment import Deployment
from onnxscope.lanes.kernels import Cover
from onnxscope.lanes.sources.source import Source
from onnxscope.lanes.twin.checks import twin_gaps
from onnxscope.model import Model, Node
from onnxscope.model.graph import SHAPE_OPS
from onnxscope.runtimes.child import Failure
from onnxscope.tensors import Precision, Value, difference

_MAX_RUNS = 24
_TIMED_RUNS = 3


class WholeRun(Source):
    """If the run fails it has no tensors, and the report looks for the cause."""

    dumped = False

    def __init__(self, model: Model, deployment: Deployment) -> None:
        self._deployment = deployment
        deployed, outputs = deployment.model, deployment.untouched
        tensors, notes = dict[str, Any](), list[str]()
        self._covers: Mapping[Node, Cover] = {}
        precisions, gaps = dict[str, Precision](), tuple[str, ...]()
        if deployed is not model:
            precisions = _precisions(deployed)
            precisions |= {
                mine: precisions.get(theirs, Precision.FP32) for mine, theirs in deployment.output_names.items()
            }
            gaps = twin_gaps(model, deployed, deployment.input_names)
        precision = reduce(Precision.lower, precisions.values(), Precision.FP32)
        if isinstance(outputs, Failure) and outputs.kind == "declined":
            deployment.check()
        if not isinstance(outputs, Failure):
            wanted = [
                name
                for name, node in model.graph.producers.items()
                if not node.static and name in deployed.graph.producers and name not in outputs
            ]
            tolerance = deployment.precision.lower(Precision.FP16 if precision is Precision.FP16 else Precision.FP32)
            tensors, notes = _observe(deployment, outputs, wanted, tolerance.node_tolerance)
            tensors |= outputs | {mine: outputs[theirs] for mine, theirs in deployment.output_names.items()}
            self._covers = deployment.covers(1 + _TIMED_RUNS)
        if left := [node.name for node, cover in self._covers.items() if not cover.on_device]:
            notes.append(f"{deployment.child.name} left {text.count(len(left), 'node')} to the CPU: {text.some(left)}.")
        if precision is Precision.COARSE:
            notes.append("Model B is quantised. With -b cpu, its nodes are ranked by their effect on the outputs.")
        super().__init__(
            f"{deployment.description}, optimised",
            model,
            tensors,
            notes,
            precisions,
            gaps=gaps,
            outputs=deployment.output_names,
        )
        self.precision = deployment.precision

    def execution(self, node: Node) -> Execution:
        if not self._covers:
            return Execution(Placement.SUPPLIED)
        device = self._deployment.placement
        if not (cover := self._covers.get(node)):
            return Execution(device, reason="it has no kernel of its own: the runtime folds it, or fuses it away")
        seconds, main = median(cover.seconds[1:]), cover.nodes[0]
        words = []
        if cover.nodes[1:]:
            others = text.some(other.name for other in cover.nodes if other is not node)
            words.append(f"fused with {others} into one {cover.op} kernel of {text.duration(seconds)}")
            words += [f"that time is counted at {main.name}"] * (node is not main)
        if not cover.on_device:
            words.append("the runtime leaves it to the CPU")
        timing = Timing(seconds, max(cover.seconds[0] - seconds, 0.0)) if node is main else Timing()
        return Execution(device if cover.on_device else Placement.FALLBACK, timing, "; ".join(words))

    def borrow(self, node: Node, inputs: Sequence[Value]) -> Result:
        return super().borrow(node, inputs)[0], self.execution(node)

    def close(self) -> None:
        super().close()
        self._deployment.child.close()


def _precisions(twin: Model) -> dict[str, Precision]:
    """Of what feeds each tensor. Its type need not show that: those that keep their names are often float32."""
    found = {name: Precision.of(each.dtype) for name, each in twin.infer_signatures().items() if each.dtype}
    for node in twin.graph.nodes:
        within = [node, *(inner for body in node.bodies.values() for inner in body.walk())]
        weights = (weight.dtype for body in node.bodies.values() for weight in body.constants.values())
        met = [*(found[name] for name in (*node.reads, *node.outputs) if name in found), *map(Precision.of, weights)]
        met += [Precision.COARSE for each in within if each.is_quantised]
        if node.kind not in SHAPE_OPS:
            found |= dict.fromkeys(node.outputs, reduce(Precision.lower, met, Precision.FP32))
    return found


def _observe(
    deployment: Deployment, outputs: Mapping[str, Any], wanted: Sequence[str], tolerance: float
) -> tuple[dict[str, Any], list[str]]:
    """The tensors that can be watched, and a note on the others."""
    seen: dict[str, Any] = {}
    disturbing: list[str] = []
    waiting = deque([wanted] if wanted else [])
    for _ in range(_MAX_RUNS):
        if not waiting:
            break
        names = waiting.popleft()
        values = deployment.run(names)  # It may fail, on a type that cannot be an output, say.
        if not isinstance(values, Failure) and all(
            difference(outputs[n], values[n]).within(tolerance) for n in outputs
        ):
            seen |= {name: values[name] for name in names}
        elif len(names) == 1:
            disturbing += names
        else:
            waiting += names[: len(names) // 2], names[len(names) // 2 :]
    if not (disturbing or waiting):
        return seen, ["Observing every tensor leaves the result as it is."] * bool(wanted)
    hidden = f"{text.some(disturbing) or 'some tensors'} must stay hidden"
    untried = f" {_MAX_RUNS} runs left {text.count(sum(map(len, waiting)), 'tensor')} untried." * bool(waiting)
    return seen, [f"Observing changes the result, since it stops a fusion: {hidden}.{untried}"]
