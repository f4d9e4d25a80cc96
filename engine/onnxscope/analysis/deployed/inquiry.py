"""The findings on a runtime that is wrong: which few nodes show it, and which switch cures it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from onnx import helper

from onnxscope import text
from onnxscope.analysis import operands, referee
from onnxscope.analysis.deployed import noise, switches
from onnxscope.analysis.deployed.narrowing import Narrowing, Nodes, Part, candidates
from onnxscope.analysis.deployed.symptoms import Symptom
from onnxscope.analysis.deployed.whole import Whole
from onnxscope.analysis.extract import Case, of_finding
from onnxscope.analysis.findings import Finding
from onnxscope.analysis.verdict.judge import judged
from onnxscope.backends.cpu import single
from onnxscope.errors import InputError, NodeError
from onnxscope.inputs import Feeds
from onnxscope.lanes.history import Slot
from onnxscope.lanes.lane import Edit
from onnxscope.lanes.spec import spelled
from onnxscope.lanes.twin.backend import TwinBackend
from onnxscope.model import Node, load
from onnxscope.runtimes.child import Failure
from onnxscope.runtimes.interface import Options
from onnxscope.tensors import Difference, Precision
from onnxscope.tensors.difference import NOT_REACHED

_ROUNDS = 8
"""How many parts are cut out, each in a search of its own."""
_MOST_NODES = 24
"""A larger part is error that builds up, and no fault of its nodes."""


class Inquiry:
    def __init__(self, whole: Whole) -> None:
        self._whole, self._stepper, self._progress = whole, whole.stepper, whole.progress
        self._deployment, self._model, self._who = whole.deployment, whole.model, whole.who

    def crashes(self) -> list[Finding]:
        causes = {node: f"{node}: {self._who} {failure} on this node." for node, failure in self._whole.fatal.items()}
        return [self.cured(self._finding((node,), cause)) for node, cause in causes.items()]

    def search(self, known: Sequence[Node], hints: Sequence[Nodes]) -> tuple[list[Finding], Finding | None, bool]:
        """The faults other than at `known`, where rounding is amplified, and whether all the rest is right."""
        if self._whole.unchecked:
            return [], None, False
        in_fp32 = bool(self._whole.exact) and not self._whole.right(self._whole.exact)
        options = self._whole.exact if in_fp32 else {}
        narrowing, fault = self._whole.narrowing(options), self._whole.run(options)
        tolerance = narrowing.tolerance
        if fault.right(tolerance):
            return [], None, False
        if fault.failure and (finding := self._header(fault.failure)):
            return [finding], None, False
        hints = [*hints, *((node,) for node, why in self._deployment.failures.items() if why.kind == "refused")]
        findings, amplified, excluded = (
            list[Finding](),
            list[Finding](),
            {theirs for node in known for theirs in self._theirs(node)},
        )
        for _ in range(_ROUNDS):
            nodes = candidates(self._model.graph.nodes, excluded, bool(self._whole.draws and not fault.failure))
            if excluded:
                rest = narrowing.attempt(nodes) if nodes else None
                if not rest or rest.symptom.right(tolerance) or rest.symptom.failure:
                    return findings, next(iter(amplified), None), not (rest and rest.symptom.failure)
                fault = rest.symptom
            usable = [hint for hint in hints if set(hint) <= set(nodes)][:3]
            outer = narrowing.narrow(nodes, fault, usable) if nodes else None
            if not outer or not outer.minimal or len(outer.case.nodes) > _MOST_NODES or amplified[1:]:
                break
            part = narrowing.descend(outer)
            # A runtime's integer kernels take in the conversions around them, so the next fault may need those too.
            own = [node for node in outer.case.nodes if node.op not in ("QuantizeLinear", "DequantizeLinear")]
            excluded.update(own or outer.case.nodes)
            effect = None if fault.failure else self._effect(outer, narrowing)
            if effect and effect.within(tolerance):
                continue
            finding = replace(self._describe(part, narrowing), effect=effect, case=part.case)
            if self._amplifies(part, in_fp32, tolerance):
                amplified.append(self._amplified(part, tolerance))
                continue
            findings.append(self._with_cure(finding, part.case, narrowing))
            if fault.failure:
                break
        return findings, next(iter(amplified), None), False

    def unexplained(self) -> Finding | None:
        """For a whole run that is wrong, where no few nodes could be found that are."""
        whole = self._whole
        if whole.unchecked or whole.right():
            return None
        what = f"fails ({failure})" if (failure := whole.run().failure) else f"is off by {whole.gap()}"
        cure = next(switches.cures(self._deployment, whole.right), None)
        remedy = f"Right with {' and '.join(spelled(cure))}." if cure else ""
        finding = self._finding((), f"Run whole, {self._who} {what}, but no small part of the model shows it.", remedy)
        return replace(finding, switch=(whole.name, cure) if cure else None)

    def cured(self, finding: Finding) -> Finding:
        """A finding on nodes that are wrong when run one by one, with a reproducer and a cure if they show it."""
        with suppress(InputError):
            if finding.nodes and not finding.case and self._model is self._stepper.model:
                case = of_finding(self._stepper, finding.nodes, finding.step, self._progress, self._whole.reference)
                narrowing = self._whole.narrowing({})
                if finding.nodes[0] in self._whole.fatal or not self._right(case, {}, narrowing):
                    return self._with_cure(replace(finding, case=case), case, narrowing)
        return finding

    def _right(self, case: Case, options: Options, narrowing: Narrowing) -> bool:
        self._progress("Trying the runtime's switches")
        outcome = self._deployment.attempt(
            case.proto, case.inputs, "a part of the model", {**narrowing.options, **options}
        )
        return Symptom.of(outcome, case.outputs, narrowing.tolerance, narrowing.precision).right(narrowing.fine)

    def _effect(self, part: Part, narrowing: Narrowing) -> Difference:
        """The outputs' error if only this part is wrong."""
        whole, tolerance = self._whole, narrowing.tolerance
        try:
            outputs = whole.edited([Edit("", name, (), Slot(value), "") for name, value in part.symptom.values.items()])
        except NodeError:
            return NOT_REACHED
        if whole.reference in self._stepper.lanes.values():
            return whole.judged(outputs, narrowing.options).gap(tolerance)
        return Symptom.of(outputs, whole.edited(()), tolerance, narrowing.precision).gap(tolerance)

    def _amplifies(self, part: Part, in_fp32: bool, tolerance: float) -> bool:
        case, precision = part.case, Precision.FP32 if in_fp32 else self._deployment.precision
        precision = precision.lower(self._whole.reference.backend.precision)
        feeds = Feeds(case.inputs)
        return noise.explains(load(case.proto), feeds, case.outputs, part.symptom, precision, tolerance, self._progress)

    def _header(self, failure: Failure) -> Finding | None:
        """If it refuses even a model with no nodes, the fault is in what the model says of itself."""
        x, skeleton = np.zeros(1, np.float32), self._model.skeleton
        graph = helper.make_graph([], "empty", [single.declare("x", x)], [single.declare("x", x)])
        empty = helper.make_model(graph, opset_imports=skeleton.opset_import, ir_version=skeleton.ir_version)
        if failure.fatal or str(self._deployment.attempt(empty, {"x": x}, "an empty model")) != str(failure):
            return None
        cause = f"{self._who} refuses the model whatever its nodes: {failure}."
        return self._finding((), cause, "Export it with an opset and an IR version that this runtime supports.")

    def _describe(self, part: Part, narrowing: Narrowing) -> Finding:
        nodes, symptom = part.case.nodes, part.symptom
        subject = f"{text.some((node.name for node in nodes), 5)} ({text.some((node.op for node in nodes), 5)})"
        if failure := symptom.failure:
            these = "these nodes together" if nodes[1:] else "this node"
            what = f"{failure} on {these}" if failure.fatal else f"refuses {these}: {failure}"
            return self._finding(nodes, f"{subject}: {self._who} {what}.")
        how = (
            f"are wrong together on {self._who}, and right with any one left out"
            if nodes[1:]
            else f"is wrong on {self._who}"
        )
        name = symptom.tensor(tolerance := narrowing.tolerance)
        lanes = [part.case.outputs[name], symptom.values[name]][:: 1 if self._whole.name == "b" else -1]
        wrong, sentence = referee.decide(
            referee.outputs(load(part.case.proto), part.case.inputs).get(name),
            lanes[0],
            lanes[1],
            lambda x, y: not judged(x, y, tolerance, narrowing.precision).within(narrowing.fine),
        )
        if wrong and wrong != self._whole.name:
            how = f"{'differ' if nodes[1:] else 'differs'} on {self._who}"
        cause = f"{subject} {how}: on the right inputs, {_evidence(part, tolerance)}.{sentence}"
        return replace(self._finding(nodes, cause), wrong=wrong)

    def _amplified(self, part: Part, tolerance: float) -> Finding:
        last, before = part.case.nodes[-1], text.some(node.name for node in part.case.nodes[:-1]) or "its inputs"
        cause = f"{last.name} amplifies the rounding of {before}: on {self._who}, {_evidence(part, tolerance)}."
        return self._finding((last,), cause, "Noise of the size of rounding does the same on the CPU. Try real inputs.")

    def _with_cure(self, finding: Finding, case: Case, narrowing: Narrowing) -> Finding:
        partial = ""
        for cure in switches.cures(self._deployment, lambda options: self._right(case, options, narrowing)):
            options, words = {**narrowing.options, **cure}, " and ".join(spelled(cure))
            if self._whole.right(options):
                outputs = self._whole.gap(options).closeness
                remedy = f"Right with {words}: the outputs are then {outputs}."
                return replace(finding, remedy=remedy, switch=(self._whole.name, cure))
            partial = partial or f"Right with {words}, though the whole model is then still wrong."
        tried = " None of the runtime's switches cures it." * bool(self._deployment.facts.switches)
        return replace(finding, remedy=partial or f"{finding.remedy}{tried}".strip())

    def _theirs(self, node: Node) -> Sequence[Node]:
        """What stands for a node of model A in the model that is run."""
        if self._model is self._stepper.model:
            return [node]
        if isinstance(twin := self._stepper.lanes["b"].backend, TwinBackend):
            return [each for each in stretch.nodes if not each.static] if (stretch := twin.stretch(node)) else []
        return [*filter(None, map(self._model.graph.producers.get, node.outputs))]

    def _finding(self, nodes: Sequence[Node], cause: str, remedy: str = "") -> Finding:
        """Everything is shown in model A's nodes."""
        if self._model is not self._stepper.model:
            names, graph = {name for node in nodes for name in node.outputs}, self._stepper.model.graph
            made = ((mine, (name for each in self._theirs(mine) for name in each.outputs)) for mine in graph.nodes)
            nodes = [mine for mine, outputs in made if not (mine.is_constant or names.isdisjoint(outputs))]
        records = self._stepper.records
        step = next((step.index for step in records if nodes and step.node is nodes[-1]), len(records) - 1)
        return Finding(tuple(nodes), step, cause, remedy)


def _evidence(part: Part, tolerance: float) -> str:
    name = part.symptom.tensor(tolerance)
    gap, expected, actual = part.symptom.gaps[name], part.case.outputs[name], part.symptom.values[name]
    inside, name = name.endswith("/result"), name.removesuffix("/result")
    if gap.incomparable or not isinstance(expected, np.ndarray):
        return f"{name} differs: {gap}"
    index = operands.locate(expected, gap.worst_at)
    a, b = (operands.element(array, index) for array in (expected, actual))
    how = f"in {name}, {gap.part.words}" if gap.part else f"{name} is off by {gap}"
    return f"{how}, with {b} for {a}{operands.place(index)}{', but only inside a body' * inside}"
