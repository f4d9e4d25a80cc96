"""Makes the calls of a finished run again, without walking the graph."""

from collections.abc import Iterator

from onnxscope.backends import Execution
from onnxscope.lanes.history import Call, Slot
from onnxscope.lanes.lane import Lane
from onnxscope.tensors import Value


class Repeat:
    """Backends are deterministic, so a lane would take the same branches and make the same calls every time.

    A Constant node is left out: its result is at hand, like a weight.
    """

    def __init__(self, lane: Lane, *, keep: bool = False) -> None:
        """With `keep`, a run holds all its tensors, and not only those that a later call reads."""
        calls = [call for call in lane.calls if not call.node.is_constant]
        made = {slot for call in calls for slot in call.outputs}
        last = {slot: call for call in calls for slot in (*call.inputs, *call.outputs) if slot and slot in made}
        self._given = {slot: lane.history.value(slot) for call in calls for slot in call.inputs if slot not in last}
        self._expiring: dict[Call, list[Slot]] = {call: [] for call in calls}
        for slot, call in () if keep else last.items():
            self._expiring[call].append(slot)
        self.values: dict[Slot | None, Value] = {}

    def run(self) -> Iterator[tuple[Call, Execution]]:
        values = self.values = self._given.copy()
        value_of = values.__getitem__
        for call, expiring in self._expiring.items():
            outputs, execution = call.run([*map(value_of, call.inputs)])
            for position, slot in enumerate(call.outputs):
                values[slot] = outputs[position] if slot else None
            for slot in expiring:
                del values[slot]
            yield call, execution
