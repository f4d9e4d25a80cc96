"""Walks from a wrong element, through the source that carries most of its error, to where that error was born."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from onnxscope import text
from onnxscope.analysis import operands
from onnxscope.analysis.causes.case import unmatched_before
from onnxscope.analysis.trace import sites
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.debugger import LaneName, Stepper, StepRecord
from onnxscope.errors import InputError, NodeError
from onnxscope.lanes.history import Call, Slot
from onnxscope.operators.reading import Index, Reading, Site
from onnxscope.tensors import Array, Precision, is_float, is_numeric, to_host

_GROUPS, _COSTLY_GROUPS = 48, 3
"""Into how many the candidates are cut at each turn of the search; and where each try runs the whole node."""

Slots = tuple[Slot, ...]
"""One tensor in each lane that is followed. The lane under test comes last."""


@dataclass(frozen=True)
class Hop:
    record: StepRecord
    name: str
    index: Index
    flat: int
    values: Mapping[LaneName, float]
    """In the lanes that have the tensor. What a lane borrows carries the error on, but is not its own."""
    own: float | None = None
    """The share of its error that its own node adds. None for a NaN or an inf, and where that cannot be told."""
    carried: float | None = None
    """The share that comes from the next hop's element."""


@dataclass(frozen=True)
class Path:
    hops: Sequence[Hop]
    """From the element that was asked about, backwards."""
    ending: str
    born: bool
    """The last hop's node made the error. Otherwise it came from outside, or the trail is lost there."""


class _Link(NamedTuple):
    slots: Slots
    flat: int
    own: float | None = None
    carried: float | None = None


class _End(NamedTuple):
    words: str
    born: bool = False
    own: float | None = None


def follow(
    stepper: Stepper,
    name: str,
    index: Sequence[int] | None,
    step: int | None = None,
    tick: Callable[[], None] = lambda: None,
) -> Path:
    """With no index, from the tensor's worst element. A NaN or inf that no other lane disputes is followed too."""
    lanes, index = _start(stepper, name, index, step)
    makers: dict[Slots, list[tuple[StepRecord, int]]] = {}
    for each in stepper.records:
        if (tasks := stepper.tasks(each.index)).keys() >= {*lanes}:
            for position, made in enumerate(zip(*(tasks[lane].outputs for lane in lanes), strict=True)):
                makers.setdefault(tuple(filter(None, made)), []).append((each, position))
    slots = tuple(stepper.slot(name, lane, step) for lane in lanes)
    if slots not in makers:
        raise InputError(f"No node makes {name!r}, so there is nothing to follow back.")
    hops: list[Hop] = []
    start = stepper.cursor - 1 if step is None else step
    with closing(CpuBackend()) as cpu, np.errstate(all="ignore"):
        while True:
            tick()
            arrays = [to_host(stepper.history.value(slot)) for slot in slots]
            values = [float(array[index]) for array in arrays]
            record, position = _maker(makers.get(slots, ()), hops[-1].record.index if hops else start)
            found = _back(stepper, cpu, slots, record, arrays[0].shape, index, values)
            if record:  # The gathering and stacking of a Scan's values are no steps.
                flat = int(np.ravel_multi_index(index, arrays[0].shape)) if index else 0
                own = {lane: x for lane, x in zip(lanes, values, strict=True) if lane in record.lanes}
                hop = Hop(record, record.node.outputs[position], index, flat, own)
                hops.append(replace(hop, own=found.own, carried=found.carried if isinstance(found, _Link) else None))
            if isinstance(found, _End):
                return Path(hops, _ending(stepper, hops[-1], found), found.born)
            slots = found.slots
            index = sites.unravel(found.flat, stepper.measurer.summary(slots[0]).shape or ())


def _maker(steps: Sequence[tuple[StepRecord, int]], until: int) -> tuple[StepRecord | None, int]:
    """The first node that gave a result, at its last step up to `until`: a skipped step gives the same slot again."""
    own = (each for each in reversed(steps) if each[0].node is steps[0][0].node and each[0].index <= until)
    return next(own, steps[0] if steps else (None, 0))


def _start(stepper: Stepper, name: str, index: Sequence[int] | None, step: int | None) -> tuple[list[LaneName], Index]:
    arrays = {"a": to_host(stepper.value(name, "a", step))}
    with suppress(InputError):  # There is no lane B, or it lacks the tensor.
        arrays["b"] = to_host(stepper.value(name, "b", step))
    lanes, tested = [lane for lane in stepper.lanes if lane in arrays], [*arrays.values()][-1]
    if not all(isinstance(array, np.ndarray) and is_numeric(array.dtype) and array.size for array in arrays.values()):
        raise InputError(f"{name!r} holds no numbers to follow.")
    if tested.shape != arrays["a"].shape:
        raise InputError(f"{name!r} has another shape in each lane. The first suspect is where the shapes part.")
    if index is None:
        worst = stepper.difference(name, step).worst_at if lanes[1:] else None
        index = sites.unravel(int(np.isfinite(tested.astype(float)).argmin()) if worst is None else worst, tested.shape)
    at = sites.checked(name, index, tested.shape)
    if _differs(*(arrays[lane][(*at, ...)] for lane in (lanes[0], lanes[-1]))):
        return lanes, at
    if not math.isfinite(tested[at]):
        return lanes[-1:], at
    why = "the lanes agree on it" if lanes[1:] else "it is finite, and no other lane has it"
    raise InputError(f"There is no error to follow in {name}{operands.place(at)}: {why}.")


def _back(
    stepper: Stepper,
    cpu: CpuBackend,
    slots: Slots,
    record: StepRecord | None,
    shape: tuple[int, ...],
    index: Index,
    values: Sequence[float],
) -> _Link | _End:
    calls = [slot.call for slot in slots if slot.call]
    if len(calls) < len(slots):
        return _End(
            "has a result that you have replaced" if record else "reads it from an input of the model or an edit"
        )
    if len({(call.node.id, call.node.op) for call in calls}) > 1 or calls[0].node.bodies:
        return _past_body(stepper, record) if record else _End("reads it from a body where the lanes part")
    node = calls[0].node
    inputs = [call.inputs[: len(node.inputs)] for call in calls]
    given = [stepper.history.value(slot) for slot in inputs[0]]
    shapes = [getattr(value, "shape", None) for value in given]
    site = sites.site_of(cpu, node, shapes, given.__getitem__, calls[0].outputs.index(slots[0]), shape)
    reading = sites.read(site, index)
    if not slots[1:]:
        return _nonfinite(site, reading, calls[0])
    theirs: dict[int, Array] = {}
    for position, (mine, other) in enumerate(zip(*inputs, strict=True)):
        if mine and other and mine.constant is None and not stepper.measurer.difference(mine, other).identical:
            theirs[position] = array = to_host(stepper.history.value(other))
            if not (isinstance(array, np.ndarray) and array.shape == shapes[position] and is_numeric(array.dtype)):
                return _End(f"reads {node.inputs[position]}, which cannot be compared element by element")
    try:
        found = _Split(site, reading, index, theirs).blame(*values)
    except NodeError:
        return _End("cannot be run on the CPU to tell its own error from that of its inputs")
    if isinstance(found, _End):
        return found
    position, flat, own, carried = found
    return _Link(tuple(slot for each in inputs if (slot := each[position])), flat, own, carried)


class _Split:
    """Parts an element's error, by working it out on lane A's operands with some of B's activations in their place.

    The weights are always A's, so that one which differs counts as the node's own fault.
    """

    def __init__(self, site: Site, reading: Reading, index: Index, theirs: Mapping[int, Array]) -> None:
        self._site, self._reading, self._index = site, reading, index
        self._mine = {p: sites.gather(site.value(p), reading.sources.get(p)) for p in {*reading.sources, *theirs}}
        self._theirs = {p: sites.gather(array, reading.sources.get(p)) for p, array in theirs.items()}
        differing = {p: np.flatnonzero(_differs(self._mine[p], values)) for p, values in self._theirs.items()}
        self._differing = {position: where for position, where in differing.items() if where.size}
        # An index or a size decides which elements are read, which only the node itself can follow.
        steers = any(p not in reading.sources or not is_float(self._mine[p].dtype) for p in self._differing)
        self._quick = not steers and bool(self._differing) and bool(sites.worked(reading, self._mine))

    def blame(self, a: float, b: float) -> tuple[int, int, float | None, float | None] | _End:
        """The input, the flat index in it, and the shares of the node itself and of that element."""
        error = _change(a, b)
        if not self._differing:
            return _End("", True, _share(error, error))
        self._base = self._result({})
        inherited = self._effect(self._differing)
        if math.isfinite(inherited) and abs(error - inherited) >= abs(inherited):
            return _End("", True, _share(error - inherited, error))
        self._sign = math.copysign(1, inherited)
        position = max(self._differing, key=lambda position: self._weight(position, self._differing[position]))
        where = self._largest(position)
        flat = self._reading.sources[position][where] if position in self._reading.sources else where
        carried = self._effect({position: np.array([where])})
        return position, int(flat), _share(error - inherited, error), _share(carried, error)

    def _largest(self, position: int) -> int:
        where = self._differing[position]
        if self._quick and position in self._reading.factors:
            changed = self._reading.terms({**self._mine, position: self._theirs[position]})
            gains = (changed - self._reading.terms(self._mine))[where]
            return int(where[np.where(np.isfinite(gains), self._sign * gains, np.inf).argmax()])
        while where.size > 1:
            groups = np.array_split(where, min(_GROUPS if self._quick else _COSTLY_GROUPS, where.size))
            where = max(groups, key=lambda group: self._weight(position, group))
        return int(where[0])

    def _weight(self, position: int, where: Array) -> tuple[float, float]:
        """Where no part moves the element by itself, as under a maximum, the one that differs most."""
        effect = self._effect({position: where})
        gaps = abs(self._theirs[position][where].astype(float) - self._mine[position][where].astype(float))
        return effect if math.isinf(effect) else self._sign * effect, float(np.nan_to_num(gaps, nan=np.inf).max())

    def _effect(self, taken: Mapping[int, Array]) -> float:
        return _change(self._base, self._result(taken))

    def _result(self, taken: Mapping[int, Array]) -> float:
        site, values = self._site, dict(self._mine)
        for position, where in taken.items():
            values[position] = values[position].copy()
            values[position][where] = self._theirs[position][where]
        if self._quick:
            return sites.worked(self._reading, values).get("result", math.nan)
        inputs = [site.value(position) for position in range(len(site.shapes))]
        for position in taken:
            inputs[position] = inputs[position].copy()
            inputs[position].flat[self._reading.sources.get(position, slice(None))] = values[position]
        result = site.run(inputs)
        return float(result[self._index]) if result.shape == site.shape else math.nan


def _nonfinite(site: Site, reading: Reading, call: Call) -> _Link | _End:
    """In one lane: on to a source that is NaN, or else to one that is inf."""
    for test in (np.isnan, np.isinf):
        for position, slot in enumerate(call.inputs[: len(site.shapes)]):
            if slot and site.has(position) and is_float(site.value(position).dtype):
                flat = reading.sources.get(position)
                if (where := np.flatnonzero(test(sites.gather(site.value(position), flat)))).size:
                    if slot.constant is not None:
                        return _End(f"reads it from the constant {site.node.inputs[position]}", True)
                    return _Link((slot,), int(where[0] if flat is None else flat[where[0]]))
    return _End("", True)


def _past_body(stepper: Stepper, record: StepRecord) -> _Link | _End:
    """The lanes took different paths through a body, or one has no steps in it. Only its inputs can be compared."""
    tasks = stepper.tasks(record.index)
    pairs = [(x, y) for x, y in zip(*(tasks[lane].inputs for lane in ("a", max(tasks))), strict=True) if x and y]
    gaps = {pair: stepper.measurer.difference(*pair) for pair in pairs if pair[0].constant is None}
    wrong = {pair: gap for pair, gap in gaps.items() if gap.worst_at is not None and not gap.within(record.tolerance)}
    if record.suspect or not wrong:
        return _End("has it from its body, where the lanes cannot be followed together", record.suspect)
    pair = max(wrong, key=lambda pair: wrong[pair].severity)
    return _Link(pair, wrong[pair].worst_at or 0)


def _ending(stepper: Stepper, hop: Hop, end: _End) -> str:
    node, values = hop.record.node, hop.values
    kind = next(
        (word for word, test in (("NaN", math.isnan), ("inf", math.isinf)) if any(map(test, values.values()))), ""
    )
    if end.words:
        return f"The {kind or 'error'} is followed as far as {node}, which {end.words}."
    digits = None if len({*map(text.number, values.values())}) == len(values) else 9
    each = " and ".join(
        f"{operands.element(np.asarray(x), (), digits)} in {lane.upper()}" for lane, x in values.items()
    )
    local = hop.record.local
    whole = "It is quantised" if hop.record.precision is Precision.COARSE else "As a whole it is within tolerance"
    mild = f" {whole}, with a local error of {local}." if local and not (kind or hop.record.suspect) else ""
    result = f"its result{operands.place(hop.index)} is {each}.{mild}"
    if before := text.some(each.name for each in unmatched_before(stepper, node)):
        return f"The {kind or 'error'} is born at {node}, or before it in {before}, which a lane lacks: {result}"
    return f"The {kind or 'error'} is born at {node}: {result}"


def _differs(a: Array, b: Array) -> Array:
    return np.asarray((a != b) & ((a == a) | (b == b)))


def _change(old: float, new: float) -> float:
    """Infinite between values of different kinds."""
    if math.isfinite(old) and math.isfinite(new):
        return new - old
    return 0.0 if old == new or (math.isnan(old) and math.isnan(new)) else math.inf


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole and math.isfinite(part) and math.isfinite(whole) else None
