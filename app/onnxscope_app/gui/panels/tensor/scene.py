"""Reduces a subject, on the worker, to what the views draw."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from onnxscope import text
from onnxscope.debugger.records import LaneName
from onnxscope.model import Node
from onnxscope.tensors import Array
from onnxscope.tensors.colours import Scale, robust
from onnxscope.tensors.planes import ALL, HostPlanes, Planes, Survey, as_real, block_for, gap, planes_of
from onnxscope.tensors.slicing import Slicing
from onnxscope_app.gui.panels.tensor.picture import Picture
from onnxscope_app.gui.panels.tensor.subject import Subject, read_subject
from onnxscope_app.gui.session.requests import Engine, Read

Series = LaneName | Literal["gap"]
Across = Literal["", "mean", "max", "error"]
"""One plane that stands for all channels. `error` takes, at each place, the channel where the lanes differ most."""
_SAMPLED = 96
"""Rows and columns, to find the bulk of a plane's values from."""
BINS = 96
TILE_CELLS = 128


@dataclass(frozen=True, eq=False)
class ShownPlane:
    """The plane on show, or its three planes as RGB."""

    subject: Subject
    slicing: Slicing
    """Of the lane under test."""
    planes: dict[Series, Planes]
    pictures: dict[Series, Picture]
    """Empty for text."""
    surveys: dict[Series, Survey]
    relative: bool
    across: Across = ""
    levels: tuple[float, float] = (0.0, 1.0)
    """The lanes' extremes, less outliers."""

    @property
    def extent(self) -> tuple[int, int]:
        """Rows and columns enough for both lanes."""
        rows, columns = (max(planes.shape[axis] for planes in self.planes.values()) for axis in (1, 2))
        return rows, columns

    @property
    def row(self) -> int:
        """The one that a line plot shows."""
        return 0 if self.slicing.rows is None else self.slicing.index[self.slicing.rows]

    @property
    def rgb(self) -> bool:
        return all(planes.shape[0] == 3 for planes in self.planes.values())

    def extremes(self, *series: Series) -> tuple[float, float]:
        """Of the finite values."""
        surveys = [self.surveys[each] for each in series]
        return min(float(each.minimum.min()) for each in surveys), max(float(each.maximum.max()) for each in surveys)

    def remark(self, series: Series) -> str:
        """For a plane of one flat colour, which could be taken for one that failed to draw."""
        low, high = self.extremes(series)
        if low > high:
            statistics = None if series == "gap" else self.subject.sides[series].statistics
            return "all NaN" if statistics and not statistics.infs else "nothing finite"
        if low < high or self.surveys[series].nonfinite.any():
            return ""
        return "no difference" if series == "gap" and not high else f"all {text.number(low)}"

    def slicing_of(self, series: Series) -> Slicing:
        return self.slicing if series == "gap" else _slicing_of(self.subject, series, self.slicing)


@dataclass(frozen=True)
class Channels:
    """All channels of the lane under test, small."""

    picture: Picture
    survey: Survey
    order: list[int]
    ranked: bool
    subject: Subject
    extent: tuple[int, ...]


@dataclass(frozen=True)
class Histogram:
    subject: Subject
    scale: Scale
    counts: dict[LaneName, Array]


@dataclass(frozen=True)
class Cut:
    """What is made of a tensor's planes."""

    relative: bool = False
    rgb: bool | None = None
    """None shows a picture that is an input of the model as one."""
    across: Across = ""
    ranked: bool = True
    """The channels are listed worst first."""


@dataclass(frozen=True)
class OpenTensor(Read[tuple[Subject, ShownPlane | None]]):
    progressive = True
    node: Node
    step: int | None
    name: str | None
    item: int
    at: int | None
    previous: Slicing | None
    stay: bool
    """On the previous slicing, whatever is at fault."""
    cut: Cut

    def perform(self, engine: Engine) -> tuple[Subject, ShownPlane | None]:
        subject = replace(read_subject(engine.run, self.node, self.step, self.name, self.item), wanted_at=self.at)
        if not subject.sides:
            return subject, None
        kept = self.previous if self.stay and self.previous and self.previous.shape == subject.shape else None
        return subject, ReadPlane(subject, kept or _opening_slicing(subject, self.previous), self.cut).perform(engine)


def _opening_slicing(subject: Subject, previous: Slicing | None) -> Slicing:
    """On the worst channel; but while nothing is at fault and the shape stays, one channel can be followed."""
    shape = subject.shape
    slicing = Slicing.default(shape, subject.channels_first)
    if previous and previous.shape == shape:
        slicing = previous
    elif subject.difference and subject.difference.worst_at is not None:
        slicing = slicing.moved(slicing.channels, slicing.at(subject.difference.worst_at).channel)
    if subject.fault_at is None:
        return slicing
    slicing = slicing.at(subject.fault_at)
    if subject.wanted_at is None and slicing.lengths[0] > 1 and any(each.nonfinite for each in subject.statistics):
        return slicing.moved(slicing.channels, _worst_first(subject, _stacks(subject, slicing))[0])
    return slicing


@dataclass(frozen=True)
class ReadPlane(Read[ShownPlane]):
    progressive = True
    subject: Subject
    slicing: Slicing
    cut: Cut

    def perform(self, engine: Engine) -> ShownPlane:
        subject, slicing, relative = self.subject, self.slicing, self.cut.relative
        stacks = _stacks(subject, slicing)
        across = self.cut.across if subject.statistics and slicing.lengths[0] > 1 else ""
        across = "" if across == "error" and not subject.difference else across
        rgb = subject.fed and slicing.is_picture if self.cut.rgb is None else self.cut.rgb
        rgb = rgb and all(stack.shape[0] in (3, 4) for stack in stacks.values())
        planes: dict[Series, Planes] = {}
        for lane, stack in (_reduced(stacks, across, relative) if across else stacks).items():
            channel = _slicing_of(subject, lane, slicing).channel
            planes[lane] = stack if across else stack.cut(slice(3) if rgb else slice(channel, channel + 1))
        if not subject.statistics:
            return ShownPlane(subject, slicing, planes, {}, {}, relative)
        if subject.difference:
            planes["gap"] = gap(planes["a"], planes["b"], relative=relative)
        surveys = {series: each.survey() for series, each in planes.items()}
        centre = centre_of(subject)
        pictures = {series: Picture.of(each, 0.0 if series == "gap" else centre) for series, each in planes.items()}
        shown = ShownPlane(subject, slicing, planes, pictures, surveys, relative, across)
        reference = next(iter(planes.values()))
        steps = (slice(None, None, length // _SAMPLED | 1) for length in reference.shape[1:])
        sample = as_real(reference.cut(ALL, *steps).numpy())
        return replace(shown, levels=robust(sample, *shown.extremes(*subject.sides)))


def _reduced(stacks: dict[LaneName, Planes], across: Across, relative: bool) -> dict[LaneName, Planes]:
    arrays = {lane: as_real(stack.numpy()) for lane, stack in stacks.items()}
    if across == "error":
        worst = gap(*map(HostPlanes, arrays.values()), relative=relative).numpy().argmax(0)[None]
        return {lane: HostPlanes(np.take_along_axis(array, worst, 0)) for lane, array in arrays.items()}
    with np.errstate(all="ignore"):
        return {lane: HostPlanes(getattr(array, across)(0, keepdims=True)) for lane, array in arrays.items()}


@dataclass(frozen=True)
class ReadChannels(Read[Channels | None]):
    subject: Subject
    slicing: Slicing
    ranked: bool = True

    def perform(self, engine: Engine) -> Channels | None:
        if self.slicing.lengths[0] == 1:
            return None
        subject, stacks = self.subject, _stacks(self.subject, self.slicing)
        tested, centre = stacks.get("b") or stacks["a"], centre_of(subject)
        block = [block_for(length, TILE_CELLS) for length in tested.shape[1:]]
        picture = Picture.of(tested.shrink(block[0], block[1], centre) if max(block) > 1 else tested, centre)
        differ = subject.fault_at is not None or bool(subject.difference and not subject.difference.identical)
        ranked = self.ranked and differ
        order = _worst_first(subject, stacks) if ranked else list(range(tested.shape[0]))
        return Channels(picture, tested.survey(), order, ranked, subject, tested.shape[1:])


@dataclass(frozen=True)
class ReadHistogram(Read[Histogram]):
    """Of the whole tensor."""

    subject: Subject
    log: bool

    def perform(self, engine: Engine) -> Histogram:
        finite = [each for each in self.subject.statistics if each.nonfinite < each.count]
        low, high = min((each.minimum for each in finite), default=0), max((each.maximum for each in finite), default=0)
        scale, counts = Scale.spanning(low, high, self.log), {}
        for lane, side in self.subject.sides.items():
            flat = Slicing((side.tensor.size,), (0,), columns=0)
            counts[lane] = planes_of(side.tensor, flat).histogram(scale, BINS)
        return Histogram(self.subject, scale, counts)


def centre_of(subject: Subject) -> float:
    """What a zoomed-out view measures outliers from: lane A's mean, so that both lanes pick alike."""
    reference = subject.statistics[-1]
    return reference.mean if reference.nonfinite < reference.count else 0.0


def _slicing_of(subject: Subject, lane: LaneName, slicing: Slicing) -> Slicing:
    return slicing.fitted(subject.sides[lane].tensor.shape)


def _stacks(subject: Subject, slicing: Slicing) -> dict[LaneName, Planes]:
    return {lane: planes_of(side.tensor, _slicing_of(subject, lane, slicing)) for lane, side in subject.sides.items()}


def _worst_first(subject: Subject, stacks: dict[LaneName, Planes]) -> list[int]:
    """By how the lanes differ; where they agree, by the NaN and inf that they share."""
    if subject.difference and (subject.differs or subject.fault_at is None):
        return gap(stacks["a"], stacks["b"]).survey().worst_first(by_maximum=True)
    return (stacks.get("b") or stacks["a"]).survey().worst_first(by_maximum=False)
