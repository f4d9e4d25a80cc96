"""The arithmetic of one element, with each lane's own numbers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from onnxscope import text
from onnxscope.analysis import operands
from onnxscope.analysis.trace import sites
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.debugger import LaneName, Run, Stepper, StepRecord
from onnxscope.errors import InputError
from onnxscope.operators.reading import Index, Reading, Site
from onnxscope.tensors import Array, Shape, is_float, is_numeric, to_host

_TERMS, _LISTED = 4, 4
"""The largest terms of a sum, and the most elements of any other input, that are written out."""


@dataclass(frozen=True)
class Source:
    """The elements of one input that were read."""

    shape: Shape
    flat: Array | None
    """None for all."""
    first: int = 0
    """The one to look at first."""

    @property
    def indices(self) -> Array:
        """A row for each, in order and once."""
        flat = np.arange(math.prod(self.shape)) if self.flat is None else np.unique(self.flat)
        axes = np.unravel_index(flat, self.shape) if self.shape and flat.size else ()
        return np.stack(axes, 1).astype(np.int64) if axes else np.zeros((flat.size, len(self.shape)), np.int64)


@dataclass(frozen=True)
class Line:
    label: str
    values: Mapping[LaneName, str]
    source: tuple[str, int] | None = None
    """The input and the flat index that the values are from."""


@dataclass(frozen=True)
class Explanation:
    name: str
    index: Index
    flat: int
    record: StepRecord | None
    """The step that made it."""
    words: str
    result: Sequence[Line]
    """Each lane's value, and the float64 answer from that lane's inputs."""
    working: Sequence[Sequence[Line]] = ()
    sources: Mapping[str, Source] = field(default_factory=dict)
    exact: bool = True
    finding: str = ""
    """Whether the lanes' difference was made here, or came in."""


def sources(run: Run, name: str, index: Sequence[int]) -> tuple[dict[str, Source], bool]:
    """In the lane under test, or in lane A where that lacks a tensor; and whether they are exact."""
    run.summary(name, "a")
    if not (record := sites.maker(run, name, None)):
        raise InputError(f"No node makes {name!r}: it is an input or a weight.")
    with closing(CpuBackend()) as cpu:
        side = _tested(_sides(run, record, name, index, cpu))
        return side.sources, side.reading.exact


def explain(run: Run, name: str, index: Sequence[int], step: int | None = None) -> Explanation:
    if not (record := sites.maker(run, name, step)):
        arrays = {lane: array for lane in run.lanes if (array := _array(run, name, lane, step)) is not None}
        shape = run.summary(name, "a", step).shape
        at = sites.checked(name, index, shape)
        result = [Line("value", {lane: _written(x[at]) for lane, x in arrays.items() if x.shape == shape})]
        return Explanation(
            name, at, _flat(at, shape or ()), None, "No node makes it: it is an input or a weight.", result
        )
    with closing(CpuBackend()) as cpu, np.errstate(all="ignore"):
        sides = _sides(run, record, name, index, cpu)
        shown = _tested(sides)
        alike = {lane: side for lane, side in sides.items() if side.reads_like(shown)}
        working = [*_terms(shown, alike), *_operands(shown, alike), *_quantities(sides)]
        result = [Line("result", {lane: _written(side.result, 9) for lane, side in sides.items()})]
        answers = {lane: side.worked["result"] for lane, side in sides.items() if side.worked}
        if answers and is_float(shown.result.dtype):
            result.append(Line("in float64", {lane: _written(answer, 9) for lane, answer in answers.items()}))
        firsts = dict(reversed([line.source for lines in working for line in lines if line.source]))
        found = {key: Source(each.shape, each.flat, firsts.get(key, each.first)) for key, each in shown.sources.items()}
        words, at = shown.reading.words, shown.index
        if apart := [lane.upper() for lane, side in sides.items() if side.complete and lane not in alike]:
            words += f" Lane {apart[0]} read other elements."
        for lane, side in sides.items():
            if side.complete and (lacked := [side.names[p] for p in side.lacking if side.names[p]]):
                words += f" Lane {lane.upper()} has no {text.some(map(text.ending, lacked))}, so the model's stands in."
        flat, finding = _flat(at, shown.site.shape), _finding(sides)
        return Explanation(name, at, flat, record, words, result, working, found, shown.reading.exact, finding)


class _Side:
    """The element in one lane."""

    def __init__(
        self, run: Run, record: StepRecord, lane: LaneName, name: str, index: Sequence[int], cpu: CpuBackend
    ) -> None:
        node = record.node
        self.names = node.reads if node.bodies else node.inputs
        self.arrays = [_array(run, each, lane, record.index) if each else None for each in self.names]
        self.lacking = {position for position, array in enumerate(self.arrays) if array is None}
        """The inputs that the lane has no tensor for. A live lane has borrowed them, which is enough to compute on."""
        if isinstance(run, Stepper) and not node.bodies and (call := run.tasks(record.index)[lane].call):
            node, given = call.node, (to_host(run.history.value(slot)) for slot in call.inputs[: len(self.names)])
            self.arrays = [value if isinstance(value, np.ndarray) else None for value in given]
        self.complete = all(array is not None for each, array in zip(self.names, self.arrays, strict=True) if each)
        made = to_host(run.value(name, lane, record.index))
        self.index = sites.checked(name, index, made.shape if isinstance(made, np.ndarray) else None)
        self.result = made[(*self.index, ...)]
        shapes = [None if array is None else array.shape for array in self.arrays]
        self.site: Site = sites.site_of(
            cpu, node, shapes, self.arrays.__getitem__, node.outputs.index(name), made.shape
        )
        self.reading: Reading = sites.read(self.site, self.index)

    @cached_property
    def values(self) -> dict[int, Array]:
        return {at: sites.gather(self.site.value(at), flat) for at, flat in self.reading.sources.items()}

    @cached_property
    def worked(self) -> Mapping[str, float]:
        return sites.worked(self.reading, self.values)

    @property
    def sources(self) -> dict[str, Source]:
        """By name. A node may read one tensor twice."""
        found: dict[str, Source] = {}
        for position, (name, shape) in enumerate(zip(self.names, self.site.shapes, strict=True)):
            if shape is not None:
                flat = self.reading.sources.get(position)
                if name in found:
                    before = found[name].flat
                    flat = None if flat is None or before is None else np.concatenate([before, flat])
                found[name] = Source(shape, flat, int(flat[0]) if flat is not None and flat.size else 0)
        return found

    def reads_like(self, other: "_Side") -> bool:
        """A lane that lacks an input is taken to read what the other does."""
        if not self.complete:
            return all(x in (None, y) for x, y in zip(self.site.shapes, other.site.shapes, strict=True))
        theirs = other.reading.sources
        same = all(np.array_equal(flat, theirs.get(at, ())) for at, flat in self.reading.sources.items())
        return same and self.site.shapes == other.site.shapes

    def at(self, position: int, flat: Array) -> Array | None:
        return None if (array := self.arrays[position]) is None else sites.gather(array, flat)


Sides = Mapping[LaneName, _Side]


def _sides(run: Run, record: StepRecord, name: str, index: Sequence[int], cpu: CpuBackend) -> Sides:
    found, failure = {}, InputError(f"Neither lane has a result for {name!r}.")
    for lane in reversed(record.lanes):
        try:
            found[lane] = _Side(run, record, lane, name, index, cpu)
        except InputError as error:
            failure = error
    if not found:
        raise failure
    return dict(sorted(found.items()))


def _tested(sides: Sides) -> _Side:
    """Lane B, unless it lacks an input."""
    return sides["b"] if "b" in sides and (sides["b"].complete or "a" not in sides) else sides["a"]


def _array(run: Run, name: str, lane: LaneName, step: int | None) -> Array | None:
    with suppress(InputError):  # not matched, or left out of a recording
        return value if isinstance(value := to_host(run.value(name, lane, step)), np.ndarray) else None
    return None


def _terms(shown: _Side, sides: Sides) -> Iterator[list[Line]]:
    """The largest, and the one in which the lanes differ most."""
    reading = shown.reading
    if not reading.factors or not shown.worked:
        return
    given = {lane: {p: side.at(p, reading.sources[p]) for p in reading.factors} for lane, side in sides.items()}
    terms = {
        lane: reading.terms({p: x for p, x in of.items() if x is not None})
        for lane, of in given.items()
        if all(x is not None for x in of.values())
    }
    for term in _telling(list(terms.values()), _TERMS):
        lines = [
            _line(shown, sides, p, reading.sources[p][term], "× " * bool(n)) for n, p in enumerate(reading.factors)
        ]
        if reading.weights is not None:
            lines.append(Line("× weight", dict.fromkeys(terms, _written(reading.weights[term]))))
        product = Line("=", {lane: _written(each[term]) for lane, each in terms.items()})
        yield [*lines, product] if lines[1:] else lines


def _operands(shown: _Side, sides: Sides) -> Iterator[list[Line]]:
    lines = []
    for position, flat in shown.reading.sources.items():
        if position not in shown.reading.factors or not shown.worked:
            values = [x for side in sides.values() if (x := side.at(position, flat)) is not None]
            own = (
                flat == _flat(shown.index, shown.site.shape) if shown.site.shapes[position] == shown.site.shape else []
            )
            chosen = dict.fromkeys([*np.flatnonzero(own)[:1].tolist(), *_telling(values, _LISTED)])
            lines += [_line(shown, sides, position, flat[each]) for each in chosen]
    formulas = {
        lane: operands.formula(side.site.node, side.arrays, np.broadcast_to(0, side.site.shape), side.index)
        for lane, side in sides.items()
        if side.complete and all(side.names)
    }
    lines += [Line("that is", formulas)] * any(formulas.values())
    yield from [lines] * bool(lines)


def _quantities(sides: Sides) -> Iterator[list[Line]]:
    names = dict.fromkeys(name for side in sides.values() for name in side.worked if name != "result")
    if names:
        yield [Line(n, {lane: _written(s.worked[n]) for lane, s in sides.items() if n in s.worked}) for n in names]


def _telling(lanes: Sequence[Array], most: int) -> list[int]:
    """All of a few values. Of more: that in which the lanes differ most, and the largest, NaN before all."""
    if not lanes or lanes[-1].size <= most or not is_numeric(lanes[-1].dtype):
        return list(range(min(lanes[-1].size, most) if lanes else 0))
    first, last = lanes[0].astype(float), lanes[-1].astype(float)
    gaps = np.nan_to_num(np.where(first == last, 0, abs(last - first)), nan=np.inf)
    largest = np.argsort(-np.nan_to_num(abs(last), nan=np.inf), kind="stable")[:most].tolist()
    return list(dict.fromkeys([*[int(gaps.argmax())] * bool(gaps.any()), *largest]))


def _line(shown: _Side, sides: Sides, position: int, flat: int, prefix: str = "") -> Line:
    name, index = shown.names[position], sites.unravel(flat, shown.site.dims(position))
    values = {lane: _written(s.site.value(position)[index]) for lane, s in sides.items() if position not in s.lacking}
    return Line(f"{prefix}{text.ending(name)}{f' {list(index)}' if index else ''}", values, (name, int(flat)))


def _finding(sides: Sides) -> str:
    """Nothing for integers that float64 cannot tell apart."""
    if len(sides) < 2 or not all(side.worked for side in sides.values()):
        return ""
    (a, b), (due_a, due_b) = ([float(s.result) for s in sides.values()], [s.worked["result"] for s in sides.values()])
    whole = not any(is_float(side.result.dtype) for side in sides.values())
    if not _gap(a, b):
        return "" if whole and len({int(side.result) for side in sides.values()}) > 1 else "The lanes agree."
    off = [_gap(*pair) for pair in ((a, due_a), (b, due_b), (due_a, due_b))]
    off[:2] = [0 if whole and gap < 1 else gap for gap in off[:2]]  # An integer must drop the answer's fraction.
    if off[2] > max(off[:2]):
        return "Most of the difference comes in with the inputs and weights."
    lane: LaneName = "b" if off[1] >= off[0] else "a"
    lacks = any(sides[lane].names[position] for position in sides[lane].lacking)
    return f"Most of the difference is made here, in lane {lane.upper()}{', or in the inputs that it lacks' * lacks}."


def _gap(x: float, y: float) -> float:
    return 0.0 if x == y or (math.isnan(x) and math.isnan(y)) else math.inf if math.isnan(x - y) else abs(x - y)


def _flat(index: Index, shape: Shape) -> int:
    return int(np.ravel_multi_index(index, shape)) if index else 0


def _written(value: object, digits: int = 6) -> str:
    array = np.asarray(value)
    if not is_float(array.dtype):
        return str(array)
    return f"{float(array):.{digits}g}" if math.isfinite(float(array)) else text.number(float(array))
