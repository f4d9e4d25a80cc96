"""What one lane's runtime gives for the whole model, against the other lane."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from onnxscope.analysis.deployed import noise
from onnxscope.analysis.deployed.narrowing import Narrowing, candidates
from onnxscope.analysis.deployed.symptoms import Symptom
from onnxscope.analysis.findings import Finding
from onnxscope.analysis.verdict.judge import Judge, precisions
from onnxscope.debugger import LaneName, Stepper, StepRecord
from onnxscope.lanes.deployment import Outcome
from onnxscope.lanes.flow import STOPPED
from onnxscope.lanes.lane import Edit, Lane
from onnxscope.lanes.opening import open_lane
from onnxscope.lanes.spec import CPU, spelled
from onnxscope.model import Node
from onnxscope.runtimes.child import Failure
from onnxscope.runtimes.interface import OWN, Options
from onnxscope.tensors import Difference, to_host
from onnxscope.tensors.difference import NOT_REACHED


class Whole:
    def __init__(self, stepper: Stepper, name: LaneName, judge: Judge, progress: Callable[[str], None]) -> None:
        self.stepper, self.name, self.progress = stepper, name, progress
        self._lane, self._other = stepper.lanes[name], stepper.lanes["a" if name == "b" else "b"]
        assert self._lane.deployment
        self.deployment = self._lane.deployment
        self.model, self.who = self.deployment.model, self.deployment.child.name
        if self._other.deployment:
            self.who = f"lane {name.upper()}'s {self.who}"
        self._usual = judge if name == "b" else Judge(self._other, judge.precisions, stepper.chosen_tolerance)
        self._runs: dict[str, Symptom] = {}

    def run(self, options: Options = OWN) -> Symptom:
        """`options` replace the lane's own."""
        key = repr(options)
        if key not in self._runs:
            self.progress(f"Running the whole model on {self.who}")
            outcome = self.deployment.run((), options) if options else self.deployment.untouched
            if self.draws and self._lane.can.reruns and not isinstance(outcome, Failure):
                part = self.narrowing(options).attempt(nodes) if (nodes := candidates(self.model.graph.nodes)) else None
                symptom = part.symptom if part else Symptom({}, {})
                gaps = {name: gap for name, gap in symptom.gaps.items() if name in self.expected}
                self._runs[key] = replace(symptom, gaps=gaps)
            else:
                self._runs[key] = self.judged(outcome, options)
        return self._runs[key]

    @cached_property
    def draws(self) -> list[StepRecord]:
        """The steps that drew random numbers."""
        return [step for step in self.stepper.records if step.node.is_random]

    def gaps(self) -> Iterator[str]:
        if self.stepper.edits:
            return
        if self.unchecked:
            yield f"{self.who} did not run the whole model: {self.unchecked}. Choose one that has all its operators."
        elif self._lane.can.reruns and (inner := next((step for step in self.draws if step.stack), None)):
            yield (
                f"{inner.stack[0].node} was compared only node by node, as {inner.node} in it draws random numbers. "
                "Make those an input."
            )

    def judged(self, outcome: Outcome, options: Options) -> Symptom:
        judge = self._judge(options)
        own = {name: value for name, value in self.expected.items() if name not in judge.expected}
        if isinstance(outcome, Failure):
            return Symptom(dict.fromkeys(self.expected, NOT_REACHED), {}, outcome)
        gaps = {name: gap for name, gap in judge.gaps(outcome).items() if name in self.expected}
        return Symptom(gaps | dict(Symptom.of(outcome, own, judge.tolerance, judge.precision).gaps), outcome)

    def tolerance(self, options: Options = OWN) -> float:
        return self._judge(options).tolerance

    def right(self, options: Options = OWN) -> bool:
        return self.run(options).right(self.tolerance(options))

    def gap(self, options: Options = OWN) -> Difference:
        return self.run(options).gap(self.tolerance(options))

    def narrowing(self, options: Options) -> Narrowing:
        judge = self._judge(options)
        usual = judge.tolerance == judge.precision.tolerance
        fine = min(judge.precision.node_tolerance, judge.tolerance) if usual else judge.tolerance
        return Narrowing(
            self.deployment, self.reference, options, judge.precision, judge.tolerance, fine, self.progress
        )

    def outputs(self) -> Mapping[str, Difference]:
        """What the whole run adds to the verdict."""
        if self.fatal:
            return dict.fromkeys(self.stepper.lanes["a"].outputs, NOT_REACHED)
        if not self._lane.can.reruns:  # The stepper has compared its outputs already, if it has any.
            failed = isinstance(self.deployment.untouched, Failure)
            return dict.fromkeys(self.stepper.lanes["a"].outputs if failed else (), NOT_REACHED)
        return {} if self.unchecked else self.run().gaps

    @property
    def compared(self) -> bool:
        """Whether it gave outputs of its own beside the stepped ones."""
        return self._lane.can.reruns and not (self.fatal or self.unchecked or self.run().failure)

    @cached_property
    def unchecked(self) -> str:
        """Why the whole model was not compared."""
        if self.stepper.edits:
            return "edits cannot be put into it"
        if self._lane.can.reruns and self.stepper.failure.endswith(STOPPED):
            return "a Loop in it may never end"
        failure = None if self.fatal else self.run().failure
        return str(failure) if failure and failure.kind == "declined" else ""

    def notes(self) -> Iterator[str]:
        yield from self.deployment.facts.notes
        for name, what in self.deployment.setbacks.items():
            yield f"At {name}, {self.who} failed once, but not in a fresh process: {what}."
        if self._lane.can.reruns and self.unchecked:
            yield f"The whole model was not run on {self.who}: {self.unchecked}."
        elif self.compared:
            how = self.gap().closeness if self.right() else f"off by {self.gap()}"
            yield f"When {self.who} runs the whole model, as deployed, the outputs are {how}."

    # Reduced precision

    @cached_property
    def exact(self) -> Options:
        """The switch for fp32, where the runtime computes in less and runs the model both ways."""
        exact = self.deployment.facts.exact
        usable = exact and not (self.fatal or self.unchecked or self.run().failure or self.run(exact).failure)
        return exact if usable else {}

    def rounding(self, error: Difference) -> Finding | None:
        """If the runtime's reduced precision accounts for all of the outputs' error."""
        if not (self.exact and self.right(self.exact)):
            return None
        how = "by default" if self.deployment.facts.by_default else "as it was asked to"
        cause = (
            f"{self.who} computes in {self.deployment.precision.title} {how}, which puts the outputs off by {error}."
        )
        remedy = f"With {' and '.join(spelled(self.exact))} they are {self.gap(self.exact).closeness}."
        steps = (step for step in self.stepper.records if step.local)
        step = max(steps, key=lambda step: (step.local or Difference()).severity, default=self.stepper.records[-1])
        return Finding((), step.index, cause, remedy, switch=(self.name, self.exact))

    def only_rounds(self) -> bool:
        """The whole run is right, or no worse than noise of the size of the runtime's rounding makes the model."""
        arguments = self.model, self.deployment.feeds, self.expected, self.run(), self.deployment.precision
        return self.right() or noise.explains(*arguments, self.tolerance(), self.progress)

    def hidden(self) -> bool:
        """The run in fp32 is wrong, and by an amount that the reduced precision's tolerance would let through."""
        return bool(self.exact) and not self.right(self.exact) and self.gap().error * 2 >= self.gap(self.exact).error

    # What it is held to

    @property
    def fatal(self) -> Mapping[Node, Failure]:
        return {node: failure for node, failure in self.deployment.failures.items() if failure.fatal}

    @cached_property
    def reference(self) -> Lane:
        """It gives the tensors that a part is fed and is held to."""
        usable = self._other.can.reruns and not self._other.matching and self.model is self.stepper.model
        return self._other if usable else open_lane(self.model, self.deployment.feeds, CPU)

    @cached_property
    def expected(self) -> Mapping[str, Any]:
        """Outputs that only a second model has are held to its own, on the CPU."""
        known, names = self._usual.expected, [output.name for output in self.model.graph.outputs]
        found = {name: known[name] for name in names if name in known}
        return found if len(found) == len(set(names)) else self.edited(()) | found

    def edited(self, edits: Sequence[Edit]) -> dict[str, Any]:
        """The reference's outputs."""
        lane = self.reference.fork((), self.reference)
        lane.edits = list(edits)
        return {name: to_host(value) for name, value in lane.results(lambda *_: self.progress("Running")).items()}

    def _judge(self, options: Options) -> Judge:
        exact = self.deployment.facts.exact
        return self._strict if exact and exact.items() <= options.items() else self._usual

    @cached_property
    def _strict(self) -> Judge:
        """With the tolerances that the outputs would have, were it not for this runtime's precision."""
        return Judge(
            self._other, precisions(self.stepper, self._other.backend.precision), self.stepper.chosen_tolerance
        )
