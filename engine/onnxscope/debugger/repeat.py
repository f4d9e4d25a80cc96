"""Makes the calls of a finished run again, without walking the graph."""

from collections.abc import Iterator

from onnxscope.backends import Execution
from onnxscope.debugger.history import Call, Slot
from onnxscope.debugger.lane import Lane
from onnxscope.tensors import Value


class Repeat:
    """Backends are deterministic, so a lane would take the same branches and make the same calls every time."""

    def __init__(self, lane: Lane, *, keep: bool = False) -> None:
        """With `keep`, a run holds all its tensors, and not only those that a later call reads."""
        calls = lane.calls
        made = {slot for call in calls for slot in call.outputs}
        last = {slot: call for call in calls for slot in (*call.inputs, *call.outputs) if slot and slot in made}
        self._given = {slot: lane.history.value(slot) for call in calls for slot in call.inputs if slot not in last}
        self._expiring: dict[Call, list[Slot]] = {call: [] for call in calls}
        for slot, call in () if keep else last.items():
            self._expiring[call].append(slot)
        self.values: dict[Slot | None, Value] = {}

    def run(self) -> Iterator[tuple[Call, Execution]]:
        values = self.values = self._given.copy()
        for call, expiring in self._expiring.items():
            outputs, execution = call.run([values[slot] for slot in call.inputs])
            for slot, value in zip(call.outputs, outputs, strict=True):
                if slot:
                    values[slot] = value
            for slot in expiring:
                del values[slot]
            yield call, execution
