"""One lane's way through a series, in which one frame's outputs feed the next. A plain run has one frame."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping

from onnxscope.lanes.flow import Machine, Walk, walk
from onnxscope.lanes.history import Call, History, Slot
from onnxscope.lanes.script import Script
from onnxscope.model import Graph
from onnxscope.tensors import Value, to_host

Slots = Mapping[str, Slot]
Hold = Callable[[str, Value], Slot]
"""Makes an input the lane's own."""


class Frames:
    def __init__(self, history: History, values: Mapping[str, Value], hold: Hold) -> None:
        self.script: Script | None = None
        self.leads = False
        """This lane writes the script."""
        self.span = range(1)
        """The frames that it runs."""
        self.current = 0
        self.first: Slots = {name: hold(name, value) for name, value in values.items()}
        """The inputs of the first of them."""
        self.fed: dict[int, Slots] = {}
        """The inputs of each frame that has begun."""
        self.ends: dict[int, Slots] = {}
        """The outputs of each frame that has ended. They are kept until the next one has."""
        self.lasting: set[Call] = set()
        """The calls on weights alone, whose results are kept for the whole series."""
        self._history = history
        self._scripted = {(name, id(value)): (value, self.first[name]) for name, value in values.items()}

    def play(self, script: Script, *, leads: bool) -> None:
        self.script, self.leads, self.span = script, leads, range(script.series.count)

    def lead_from(self, frame: int) -> None:
        """From that frame on, it writes a script of its own."""
        assert self.script
        self.script, self.leads = self.script.until(frame), True

    def fork(self, history: History) -> Frames:
        """The same frames from the same inputs, yet to be run."""
        other = copy.copy(self)
        other.leads, other.current, other.fed, other.ends, other.lasting = False, 0, {}, {}, set()
        other._history = history
        return other

    def during(self, span: range) -> Frames:
        other = copy.copy(self)
        other.span, other.first = span, self.fed.get(span[0], self.first)
        return other

    def lasts(self, inputs: Iterable[Slot | None]) -> bool:
        """Whether these inputs of a static node of the main graph are the same in every frame."""
        return len(self.span) > 1 and all(
            slot.constant is not None or slot.call in self.lasting for slot in inputs if slot
        )

    def keep(self, call: Call) -> Call:
        """What stands for such a call in this frame."""
        if call in self.lasting:
            return call.skipped(call.inputs)
        self.lasting.add(call)
        for slot in filter(None, call.outputs):
            self._history.retain(slot)
        return call

    def walk(self, lane: Machine, graph: Graph, hold: Hold) -> Walk[Slots]:
        """Through the graph once for each frame. The last one's outputs are returned retained."""
        self.fed, self.ends = {}, {}
        held: Slots = {}
        try:
            for frame in self.span:
                self.current = frame
                self.fed[frame] = self._following(held, hold) if held else self.first
                slots = yield from walk(lane, graph, (), self.fed[frame], {})
                outputs: Slots = {output.name: slot for output, slot in zip(graph.outputs, slots, strict=True)}
                self._history.release_all(held.values())
                self.ends[frame] = held = outputs
            outputs, held = held, {}
            return outputs
        finally:
            self._history.release_all([*held.values(), *(slot for call in self.lasting for slot in call.outputs)])
            self.lasting.clear()

    def _following(self, outputs: Slots, hold: Hold) -> Slots:
        """The inputs of the frame that begins, after one that gave these."""
        assert self.script
        series, inputs = self.script.series, dict(self.fed[self.current - 1])
        if self.leads:
            logits = to_host(self._history.value(outputs[series.decoder.logits])) if series.decoder else None
            self.script.write(self.current, logits)
        for name, value in self.script[self.current].items():
            if (name, id(value)) not in self._scripted:
                self._scripted[name, id(value)] = value, hold(name, value)
            if name not in series.carry.values():
                inputs[name] = self._scripted[name, id(value)][1]
        return inputs | {name: outputs[output] for output, name in series.carried(self.current).items()}
