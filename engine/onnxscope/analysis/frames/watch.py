"""Judges the frames in their order, running them if they have not run, and keeps the one to look into at hand."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

from onnxscope.analysis.frames import tokens
from onnxscope.analysis.frames.outcome import Frame, first_bad
from onnxscope.analysis.verdict.judge import Judge
from onnxscope.analysis.verdict.scales import keeping
from onnxscope.debugger import LaneName, Stepper, StepRecord
from onnxscope.errors import InputError
from onnxscope.lanes.history import Slot
from onnxscope.lanes.lane import Lane
from onnxscope.runtimes.child import Failure
from onnxscope.tensors import Difference, Value
from onnxscope.tensors.difference import worst


class Watch:
    """Close it to let go of the tensors."""

    def __init__(self, stepper: Stepper, progress: Callable[[str], None]) -> None:
        assert stepper.feeds.series
        self._stepper, self._series, self._progress = stepper, stepper.feeds.series, progress
        self.frames: list[Frame] = []
        self.outputs: dict[str, Difference] = {}
        """The worst of each over all frames."""
        self._held: dict[int, list[Slot]] = {}
        deployed = (name for name, lane in stepper.lanes.items() if lane.deployment and lane.can.reruns)
        self._states: dict[LaneName, dict[str, Any]] = {name: {} for name in deployed if not stepper.edits}
        """Of each runtime that still runs the whole model beside the steps, with a state of its own."""
        self._fed: dict[LaneName, Mapping[str, Any]] = {}

    @property
    def chosen(self) -> int:
        """The frame to look into: the first bad one, or else the last."""
        bad = first_bad(self.frames)
        return len(self.frames) - 1 if bad is None else bad

    @property
    def _parting(self) -> int | None:
        """The first frame in which the lanes choose different tokens."""
        return next((number for number, frame in enumerate(self.frames) if not frame.agrees), None)

    def run(self) -> None:
        for number in range(self._series.count):
            self._hold(number)
            self.frames.append(self._judge(number))
            for old in self._held.keys() - {number, self.chosen, self._parting}:
                self._release(old)
        for name, values in self._fed.items():
            if deployment := self._stepper.lanes[name].deployment:
                deployment.feed(values)

    def texts(self) -> dict[LaneName, str]:
        """What each lane writes when it is left to itself."""
        if not self._series.decoder:
            return {}
        ids = dict.fromkeys(self._stepper.lanes, tokens.chosen(self._stepper.lanes["a"]))
        if (parting := self._parting) is not None:
            own = self.frames[parting].ids.get("b")
            if own is None:  # Its scores are NaN, and choose nothing.
                ids["b"] = ids["a"][:parting]
            elif parting == len(self.frames) - 1:
                ids["b"] = [*ids["a"][:parting], own]
            else:
                ids["b"] = ids["a"][:parting] + tokens.left_alone(self._stepper.lanes["b"], parting, self._progress)
        return {name: tokens.spelled(self._stepper.feeds, each) for name, each in ids.items()}

    def close(self) -> None:
        for number in list(self._held):
            self._release(number)

    def _hold(self, number: int) -> None:
        stepper, doing = self._stepper, f"Comparing frame {number}"
        held = self._held[number] = []
        for _ in keeping(stepper, self._steps(number), held):
            self._progress(doing)
        sides = (
            side.get(number, {}) for lane in stepper.lanes.values() for side in (lane.frames.fed, lane.frames.ends)
        )
        ends = {slot for side in sides for slot in side.values()}
        with closing(stepper.history.sweep(ends)) as sweep:
            for slot in sweep:
                self._progress(doing)
                if slot:
                    stepper.history.retain(slot)
                    held.append(slot)

    def _steps(self, number: int) -> Iterator[StepRecord]:
        for record in self._stepper.finish() if number not in self._stepper.lanes["a"].frames.ends else ():
            yield record
            if number in self._stepper.lanes["a"].frames.ends:
                return

    def _release(self, number: int) -> None:
        self._stepper.history.release_all(self._held.pop(number))

    def _judge(self, number: int) -> Frame:
        view = self._stepper.during(range(number, number + 1))
        judge, actual = Judge.of(view), view.lanes["b"].output_values()
        found = [judge.gaps(actual)]
        shown: dict[LaneName, Mapping[str, Value]] = {"a": judge.expected, "b": actual}
        for name in list(self._states):
            if (whole := self._whole(name, view.lanes[name], number)) is not None:
                other = judge if name == "b" else Judge(view.lanes["b"], judge.precisions, view.chosen_tolerance)
                found.append(other.gaps(whole))
                shown[name] = whole if name == "b" else shown[name]
        gaps = {name: worst((each[name] for each in found if name in each), 0.0) for name in judge.expected}
        self.outputs |= {name: worst([self.outputs.get(name, gap), gap], 0.0) for name, gap in gaps.items()}
        frame = Frame(gap := worst(gaps.values(), 0.0), gap.within(judge.tolerance))
        if not (decoder := self._series.decoder):
            return frame
        rows = {name: tokens.scores(lane, shown[name].get(decoder.logits)) for name, lane in view.lanes.items()}
        return tokens.with_tokens(frame, view.feeds, rows)

    def _whole(self, name: LaneName, lane: Lane, number: int) -> Mapping[str, Value] | None:
        """Empty if the run fails. None where it says nothing: the runtime declines, or draws its own numbers."""
        assert lane.deployment and lane.frames.script
        values = {**lane.frames.script[number], **self._states[name]}
        if first_bad(self.frames) is None:
            self._fed[name] = values
        self._progress(f"Running the whole model in frame {number}")
        outcome: Any = None
        with suppress(InputError):  # Its own state no longer fits its inputs.
            if not (lane.model.random_nodes or any(each.fatal for each in lane.deployment.failures.values())):
                lane.deployment.feed(values)
                outcome = lane.deployment.run_on()
        if not isinstance(outcome, dict):
            del self._states[name]
            return {} if isinstance(outcome, Failure) and outcome.kind != "declined" else None
        self._states[name] |= {
            fed: outcome[out] for out, fed in self._series.carried(number + 1).items() if out in outcome
        }
        return outcome
