"""Clears the suspects of a lane that cannot run again, by putting each one's own error into the lane that can."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from onnxscope.analysis.verdict.judge import Judge
from onnxscope.debugger import Stepper, StepRecord
from onnxscope.errors import NodeError
from onnxscope.lanes.history import Slot
from onnxscope.lanes.lane import Edit
from onnxscope.tensors import Value, is_float, to_host

_MOST = 32
"""Each trial runs the whole model."""


def harmful(
    stepper: Stepper, judge: Judge, steps: Sequence[StepRecord], progress: Callable[[str], None]
) -> Sequence[StepRecord]:
    """The steps less those that leave the outputs right, even all together. If that would clear all, it clears none."""
    a = stepper.lanes["a"]
    if not (a.can.reruns and steps[1:]):
        return steps

    def right(some: Sequence[StepRecord]) -> bool:
        lane = a.fork((), a)
        try:
            lane.edits += [edit for step in some for edit in _deviations(stepper, step)]
            return judge.worst(lane.results(lambda *_: progress("Trying each suspect's error in lane A"))).within(0.0)
        except NodeError:
            return False

    # In a body, only a node's worst step is known.
    cleared = [step for step in steps[:_MOST] if not step.stack and right([step])]
    if len(cleared) == len(steps) or (cleared[1:] and not right(cleared)):
        return steps
    return [step for step in steps if not any(step is other for other in cleared)]


def _deviations(stepper: Stepper, step: StepRecord) -> Iterator[Edit]:
    a, b = (stepper.tasks(step.index)[name] for name in ("a", "b"))
    mine, theirs = ([to_host(stepper.history.value(slot)) for slot in task.outputs] for task in (a, b))
    due = stepper.measurer.expected(a, stepper.measurer.local_inputs(a, b)[0]) if a.call else mine
    for name, *values in zip(step.node.outputs, mine, to_host(list(due)), theirs, strict=True):
        if name:
            yield Edit("a", name, (), Slot(_moved(*values)), "")


def _moved(mine: Value, due: Value, theirs: Value) -> Value:
    """A's result, moved as far as B's is from what it should have been on B's inputs."""
    if not (isinstance(mine, np.ndarray) and isinstance(due, np.ndarray) and isinstance(theirs, np.ndarray)):
        return theirs
    if due.shape != theirs.shape:
        return theirs
    due, theirs = np.resize(due, mine.shape), np.resize(theirs, mine.shape)  # An earlier fault may have changed sizes.
    with np.errstate(all="ignore"):
        moved = np.where(np.isfinite(due), mine + (theirs - due), theirs) if is_float(mine.dtype) else theirs
        return np.where((due == theirs) | ((due != due) & (theirs != theirs)), mine, moved).astype(mine.dtype)
