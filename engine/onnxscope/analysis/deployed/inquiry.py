"""One lane's runtime, run whole: what it gives, and the findings on that."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from onnx import helper

from onnxscope import text
from onnxscope.analysis import operands
from onnxscope.analysis.deployed import noise, switches
from onnxscope.analysis.deployed.narrowing import Narrowing, Nodes, Part, candidates
from onnxscope.analysis.deployed.symptoms import NOT_REACHED, Symptom
from onnxscope.analysis.extract import Case, of_finding
from onnxscope.analysis.findings import Finding
from onnxscope.backends.cpu import single
from onnxscope.debugger import LaneName, Stepper
from onnxscope.errors import InputError, NodeError
from onnxscope.inputs import Feeds
from onnxscope.lanes.history import Slot
from onnxscope.lanes.lane import Edit, Lane
from onnxscope.lanes.opening import open_lane
from onnxscope.lanes.spec import CPU, spelled
from onnxscope.model import Node, load
from onnxscope.runtimes.child import Failure
from onnxscope.runtimes.interface import OWN, Options
from onnxscope.tensors import Difference, Precision, to_host

_ROUNDS = 8
"""How many parts are cut out, each in a search of its own."""
_MOST_NODES = 24
"""A larger part is error that builds up, and no fault of its nodes."""


class Inquiry:
    def __init__(self, stepper: Stepper, name: LaneName, progress: Callable[[str], None]) -> None:
        self._stepper, self._progress = stepper, progress
        self._lane, self._other = stepper.lanes[name], stepper.lanes["a" if name == "b" else "b"]
        assert self._lane.deployment
        self._deployment = self._lane.deployment
        self._model, self._who = self._deployment.model, self._deployment.child.name
        if self._other.deployment:
            self._who = f"lane {name.upper()}'s {self._who}"
        self._tolerance = stepper.tolerance
        self._wholes: dict[str, Symptom] = {}

    # What the whole run gives

    def whole(self, options: Options = OWN) -> Symptom:
        """Against the other lane's outputs. `options` replace the lane's own."""
        key = repr(options)
        if key not in self._wholes:
            self._progress(f"Running the whole model on {self._who}")
            if self._model.random_nodes and self._lane.can.reruns:
                part = (
                    self._narrowing(options).attempt(nodes) if (nodes := candidates(self._model.graph.nodes)) else None
                )
                symptom = part.symptom if part else Symptom({}, {})
                gaps = {name: gap for name, gap in symptom.gaps.items() if name in self._expected}
                self._wholes[key] = replace(symptom, gaps=gaps)
            else:
                outcome = self._deployment.run((), options) if options else self._deployment.untouched
                self._wholes[key] = Symptom.of(outcome, self._expected)
        return self._wholes[key]

    def outputs(self) -> Mapping[str, Difference]:
        """What the whole run adds to the verdict."""
        if self._fatal:
            return dict.fromkeys(self._stepper.lanes["a"].outputs, NOT_REACHED)
        if not self._lane.can.reruns:  # The stepper has compared its outputs already, if it has any.
            failed = isinstance(self._deployment.untouched, Failure)
            return dict.fromkeys(self._stepper.lanes["a"].outputs if failed else (), NOT_REACHED)
        return {} if self.unchecked else self.whole().gaps

    @cached_property
    def unchecked(self) -> str:
        """Why the whole model was not compared."""
        if self._stepper.edits:
            return "edits cannot be put into it"
        failure = None if self._fatal else self.whole().failure
        return str(failure) if failure and failure.kind == "declined" else ""

    def notes(self) -> Iterator[str]:
        yield from self._deployment.facts.notes
        for name, what in self._deployment.setbacks.items():
            yield f"At {name}, {self._who} failed once, but not in a fresh process: {what}."
        if self._lane.can.reruns and self.unchecked:
            yield f"The whole model was not run on {self._who}: {self.unchecked}."
        elif self._lane.can.reruns and not self._fatal and not self.whole().failure:
            gap = self.whole().gap(self._tolerance)
            how = gap.closeness if gap.within(self._tolerance) else f"off by {gap}"
            yield f"When {self._who} runs the whole model, as deployed, the outputs are {how}."

    # Reduced precision

    @cached_property
    def strict(self) -> float:
        """The outputs' tolerance, were it not for this runtime's precision."""
        records = self._stepper.records
        dtypes = {each.dtype for step in records for lane in step.lanes.values() for each in lane.outputs if each}
        stretches = [lane.matching.precisions.values() for lane in self._stepper.lanes.values() if lane.matching]
        found = [*(Precision.of(dtype) for dtype in dtypes if dtype), *(each for part in stretches for each in part)]
        found += [Precision.COARSE for step in records if step.node.is_quantised]
        lowest = reduce(Precision.lower, found, self._other.backend.precision)
        return lowest.tolerance if self._stepper.chosen_tolerance is None else self._stepper.chosen_tolerance

    @cached_property
    def exact(self) -> Symptom | None:
        """The whole run in fp32, where the runtime computes in less and has a switch for that."""
        if not self._deployment.facts.exact or self._fatal or self.unchecked or self.whole().failure:
            return None
        symptom = self.whole(self._deployment.facts.exact)
        return None if symptom.failure else symptom

    def rounding(self, error: Difference) -> Finding | None:
        """If the runtime's reduced precision accounts for all of the outputs' error."""
        if not (self.exact and self.exact.right(self.strict)):
            return None
        deployment, title = self._deployment, self._deployment.precision.title
        how = "by default" if deployment.facts.by_default else "as it was asked to"
        cause = f"{self._who} computes in {title} {how}, which puts the outputs off by {error}."
        remedy = (
            f"With {' and '.join(spelled(deployment.facts.exact))} they are {self.exact.gap(self.strict).closeness}."
        )
        steps = (step for step in self._stepper.records if step.local)
        step = max(steps, key=lambda step: (step.local or Difference()).severity, default=self._stepper.records[-1])
        return Finding((), step.index, cause, remedy)

    def only_rounds(self) -> bool:
        """The whole run is right, or no worse than noise of the size of the runtime's rounding makes the model."""
        arguments = self._model, self._deployment.feeds, self._expected, self.whole(), self._deployment.precision
        return self.whole().right(self._tolerance) or noise.explains(*arguments, self._tolerance, self._progress)

    def hidden(self) -> bool:
        """The run in fp32 is wrong, and by an amount that the reduced precision's tolerance would let through."""
        if not self.exact or self.exact.right(self.strict):
            return False
        return self.whole().gap(self.strict).error * 2 >= self.exact.gap(self.strict).error

    # Findings

    def crashes(self) -> list[Finding]:
        causes = {node: f"{node}: {self._who} {failure} on this node." for node, failure in self._fatal.items()}
        return [self.cured(self._finding((node,), cause)) for node, cause in causes.items()]

    def search(self, known: Sequence[Node], hints: Sequence[Nodes]) -> tuple[list[Finding], Finding | None, bool]:
        """The faults other than at `known`, where rounding is amplified, and whether all the rest is right."""
        in_fp32 = self.exact is not None and not self.exact.right(self.strict)
        options, tolerance = (self._deployment.facts.exact, self.strict) if in_fp32 else ({}, self._tolerance)
        narrowing, fault = self._narrowing(options, tolerance), self.whole(options)
        if self.unchecked or fault.right(tolerance):
            return [], None, False
        if fault.failure and (finding := self._header(fault.failure)):
            return [finding], None, False
        hints = [*hints, *((node,) for node, why in self._deployment.failures.items() if why.kind == "refused")]
        findings, amplified, excluded = list[Finding](), list[Finding](), set(known)
        for _ in range(_ROUNDS):
            nodes = candidates(self._model.graph.nodes, excluded)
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
            excluded.update(outer.case.nodes)
            effect = None if fault.failure else self._effect(outer, tolerance)
            if effect and effect.within(tolerance):
                continue
            finding = replace(self._describe(part, tolerance), effect=effect, case=part.case)
            if self._amplifies(part, in_fp32, tolerance):
                amplified.append(self._amplified(part, tolerance))
                continue
            findings.append(self._with_cure(finding, part.case, options, narrowing.fine, tolerance))
            if fault.failure:
                break
        return findings, next(iter(amplified), None), False

    def unexplained(self) -> Finding | None:
        """For a whole run that is wrong, where no few nodes could be found that are."""
        symptom = self.whole()
        if self.unchecked or symptom.right(self._tolerance):
            return None
        what = f"fails ({symptom.failure})" if symptom.failure else f"is off by {symptom.gap(self._tolerance)}"
        cure = next(switches.cures(self._deployment, lambda options: self.whole(options).right(self._tolerance)), None)
        remedy = f"Right with {' and '.join(spelled(cure))}." if cure else ""
        return self._finding((), f"Run whole, {self._who} {what}, but no small part of the model shows it.", remedy)

    def cured(self, finding: Finding) -> Finding:
        """A finding on nodes that are wrong when run one by one, with a reproducer and a cure if they show it."""
        with suppress(InputError):
            if finding.nodes and not finding.case and self._model is self._stepper.model:
                case = of_finding(self._stepper, finding.nodes, finding.step, self._progress, self._reference)
                fine = self._narrowing({}).fine
                if finding.nodes[0] in self._fatal or not self._run(case, {}).right(fine):
                    return self._with_cure(replace(finding, case=case), case, {}, fine, self._tolerance)
        return finding

    @property
    def _fatal(self) -> Mapping[Node, Failure]:
        return {node: failure for node, failure in self._deployment.failures.items() if failure.fatal}

    @cached_property
    def _reference(self) -> Lane:
        """It gives the tensors that a part is fed and is held to."""
        usable = self._other.can.reruns and not self._other.matching and self._model is self._stepper.model
        return self._other if usable else open_lane(self._model, self._deployment.feeds, CPU)

    @cached_property
    def _expected(self) -> Mapping[str, Any]:
        """Outputs that only a second model has are held to its own, on the CPU."""
        other, names = self._other, [output.name for output in self._model.graph.outputs]
        found = {name: to_host(other.history.value(other.outputs[name])) for name in names if name in other.outputs}
        return found if len(found) == len(set(names)) else self._outputs(()) | found

    def _outputs(self, edits: Sequence[Edit]) -> dict[str, Any]:
        lane = self._reference.fork((), self._reference)
        lane.edits = list(edits)
        return {name: to_host(value) for name, value in lane.results(lambda *_: self._progress("Running")).items()}

    def _narrowing(self, options: Options, tolerance: float | None = None) -> Narrowing:
        tolerance = self._tolerance if tolerance is None else tolerance
        fine = min(tolerance, Precision.FP32.node_tolerance) if tolerance == Precision.FP32.tolerance else tolerance
        return Narrowing(self._deployment, self._reference, options, tolerance, fine, self._progress)

    def _run(self, case: Case, options: Options) -> Symptom:
        self._progress("Trying the runtime's switches")
        return Symptom.of(
            self._deployment.attempt(case.proto, case.inputs, "a part of the model", options), case.outputs
        )

    def _effect(self, part: Part, tolerance: float) -> Difference:
        """The outputs' error if only this part is wrong."""
        edits = [Edit("", name, (), Slot(value), "") for name, value in part.symptom.values.items()]
        try:
            return Symptom.of(self._outputs(edits), self._outputs(())).gap(tolerance)
        except NodeError:
            return NOT_REACHED

    def _amplifies(self, part: Part, in_fp32: bool, tolerance: float) -> bool:
        case, precision = part.case, Precision.FP32 if in_fp32 else self._deployment.precision
        precision = precision.lower(self._reference.backend.precision)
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

    def _describe(self, part: Part, tolerance: float) -> Finding:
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
        return self._finding(nodes, f"{subject} {how}: on the right inputs, {_evidence(part, tolerance)}.")

    def _amplified(self, part: Part, tolerance: float) -> Finding:
        last, before = part.case.nodes[-1], text.some(node.name for node in part.case.nodes[:-1]) or "its inputs"
        cause = f"{last.name} amplifies the rounding of {before}: on {self._who}, {_evidence(part, tolerance)}."
        return self._finding((last,), cause, "Noise of the size of rounding does the same on the CPU. Try real inputs.")

    def _with_cure(self, finding: Finding, case: Case, base: Options, fine: float, tolerance: float) -> Finding:
        partial = ""
        for cure in switches.cures(self._deployment, lambda options: self._run(case, {**base, **options}).right(fine)):
            whole, words = self.whole({**base, **cure}), " and ".join(spelled(cure))
            if whole.right(tolerance):
                return replace(
                    finding, remedy=f"Right with {words}: the outputs are then {whole.gap(tolerance).closeness}."
                )
            partial = partial or f"Right with {words}, though the whole model is then still wrong."
        tried = " None of the runtime's switches cures it." * bool(self._deployment.facts.switches)
        return replace(finding, remedy=partial or f"{finding.remedy}{tried}".strip())

    def _finding(self, nodes: Sequence[Node], cause: str, remedy: str = "") -> Finding:
        """Everything is shown in model A's nodes."""
        if self._model is not self._stepper.model:
            producers = self._stepper.model.graph.producers
            nodes = [*dict.fromkeys(producers[name] for node in nodes for name in node.outputs if name in producers)]
        records = self._stepper.records
        step = next((step.index for step in records if nodes and step.node is nodes[-1]), len(records) - 1)
        return Finding(tuple(nodes), step, cause, remedy)


def _evidence(part: Part, tolerance: float) -> str:
    name = part.symptom.tensor(tolerance)
    gap, expected, actual = part.symptom.gaps[name], part.case.outputs[name], part.symptom.values[name]
    if gap.incomparable or not isinstance(expected, np.ndarray):
        return f"{name} differs: {gap}"
    index = operands.locate(expected, gap.worst_at)
    a, b = (operands.element(array, index) for array in (expected, actual))
    return f"{name} is off by {gap}, with {b} for {a}{operands.place(index)}"
