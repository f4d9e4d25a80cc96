"""What `fix-quant` finds, as the terminal and the window show it."""

from dataclasses import dataclass, field

from onnxscope import text
from onnxscope.analysis.repair.quant.changes import Change
from onnxscope.analysis.repair.quant.draft import Draft
from onnxscope.tensors import Difference


@dataclass(frozen=True, eq=False)
class Point:
    """One form of the twin, as measured on the samples that verify."""

    error: Difference
    """Of the worst sample."""
    seen: Difference
    """The same for the samples of the search."""
    size: int
    integers: float | None
    """The share of its multiplications that are of 8-bit integers. None if it has none at all."""
    draft: Draft = field(repr=False)
    changes: tuple[Change, ...] = ()
    """The most harmful nodes first."""
    departures: tuple[str, ...] = ()
    latency: float | None = None
    """Seconds for one sample."""

    def within(self, tolerance: float) -> bool:
        return self.error.within(tolerance) and self.seen.within(tolerance)

    @property
    def excluded(self) -> list[str]:
        """The nodes that another quantiser should leave in float."""
        return list(dict.fromkeys(name for change in self.changes if not change.per_channel for name in change.nodes))


@dataclass(frozen=True)
class QuantFix:
    before: Point
    after: Point
    """The best that was reached, if it is no fix."""
    tolerance: float
    max_size: int | None
    float_size: int
    searched: int
    unseen: int
    """How many samples the search used, and how many it did not."""
    failure: str
    warnings: tuple[str, ...]
    curve: tuple[Point, ...] = ()
    """If asked for: `after` and other points to choose from, with the least changed first."""

    @property
    def headline(self) -> str:
        return self.failure or self.summary(self.after)

    def summary(self, point: Point) -> str:
        limit = f"at most {text.size(self.max_size)}" if self.max_size else f"tolerance {text.error(self.tolerance)}"
        if not point.changes:
            enough = ", and needs no change" * point.within(self.tolerance)
            return f"The twin is {self.before.error} off ({limit}){enough}."
        samples = f" on {text.count(self.unseen, 'unseen sample')}" * bool(self.unseen)
        changes = text.count(len(point.changes), "change")
        return f"With {changes}, the error{samples} goes from {self.before.error} to {point.error} ({limit})."

    def table(self, point: Point) -> list[list[str]]:
        """Rows of a measure, the twin's value and the point's."""
        both = self.before, point
        rows = {f"error, worst of {text.count(self.unseen, 'unseen sample')}": [str(each.error) for each in both]}
        rows = rows if self.unseen else {}
        rows[f"error, worst of the search's {self.searched:,}"] = [str(each.seen) for each in both]
        rows["size"] = [text.size(each.size) for each in both]
        rows["of the original's size"] = [f"{each.size / self.float_size:.3f}" for each in both]
        if point.integers is not None:
            rows["multiplications in integers"] = [f"{each.integers:.0%}" for each in both]
        rows["latency on this CPU"] = [text.duration(each.latency or 0) for each in both]
        return [[title, *values] for title, values in rows.items()]
