"""The details of a node as rich text."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.analysis.findings import Finding
from onnxscope.analysis.report import Report
from onnxscope.backends import Execution, Placement
from onnxscope.debugger import LaneName, StepRecord
from onnxscope.lanes.overrides import Override
from onnxscope.lanes.twin.changes import Change
from onnxscope.model import Model, Node
from onnxscope.model.origins import origin
from onnxscope.tensors import Difference, Statistics, Summary
from onnxscope_app.gui.panels.inspector.markup import Cell, heading, paragraphs, ruled, table
from onnxscope_app.gui.session.state import Setup
from onnxscope_resources.theme import Theme

_LISTED_VALUES = 12
_LISTED_ROWS = 60


@dataclass(frozen=True)
class Reading:
    """One tensor in each lane that has it."""

    name: str = ""
    summaries: Mapping[LaneName, Summary] = field(default_factory=dict)
    difference: Difference | None = None

    @staticmethod
    def of_output(record: StepRecord, position: int) -> "Reading":
        summaries = {name: summary for name, lane in record.lanes.items() if (summary := lane.outputs[position])}
        difference = record.differences[position] if record.differences else None
        return Reading(record.node.outputs[position], summaries, difference)


def standing(node: Node, setup: Setup | None, report: Report | None) -> Iterator[Cell]:
    """How a node fares where lane B is another model or another runtime."""
    if setup and setup.lacks(node):
        yield "Not matched: lane B has no result for this node, so it is judged with the next that is.", "warning"
    if report and node in report.ranking:
        place = (
            f"number {list(report.ranking).index(node) + 1:,} of {text.count(len(report.ranking), 'quantised node')}"
        )
        yield f"Alone it puts the outputs off by {report.ranking[node]}: {place}.", "text"
    if report and not report.confirmed and any(node in finding.nodes for finding in report.findings):
        yield "Unconfirmed: a lane cannot run again with this node repaired.", "muted"


def describe(
    node: Node,
    record: StepRecord | None,
    reading: Reading,
    finding: Finding | None,
    failure: str,
    others: Iterable[Cell],
    overrides: Sequence[Override],
    change: Change | None,
    theme: Theme,
) -> str:
    remarks: list[Cell] = [(failure, "bad"), *((str(each), "warning") for each in overrides if not finding)]
    if finding:
        remarks += [(finding.cause, "bad" if finding.effect or finding.case else "warning"), (finding.remedy, "text")]
    remarks += others
    if record:
        remarks += [(record.note, "warning"), ("It is edited." if record.edited and not overrides else "", "warning")]
        remarks += _reasons(record)
    elif not failure:
        remarks.append(("This node has not run. Ctrl+F10 runs to it.", "muted"))
    sections = [
        paragraphs(remarks, theme),
        table(_source(node), theme),
        table(_stretch(change), theme),
        table([*_runs(record)], theme) if record else "",
        table([[(reading.name, "text")], *_values(reading, record)], theme) if reading.summaries else "",
        table([*_errors(record, reading)], theme),
        table([[(name, "muted"), (_attribute(value), "text")] for name, value in node.attributes.items()], theme),
        table([*_operands(node)], theme),
    ]
    return ruled(sections, theme)


def overview(model: Model, theme: Theme) -> str:
    """For when no node is selected."""
    graph = model.graph
    operators = Counter(node.kind for node in model.nodes.values())
    sizes = {
        "nodes": f"{len(model.nodes):,}",
        "weights": text.size(sum(array.nbytes for each in model.graphs for array in each.constants.values())),
        "opset": ", ".join(f"{each.domain} {each.version}".strip() for each in model.skeleton.opset_import),
    }
    inputs = [signature for signature in graph.inputs if signature.name not in graph.weights]
    sections = [table([[(title, "muted"), (value, "text")] for title, value in sizes.items()], theme)]
    for word, signatures in (("input", inputs), ("output", graph.outputs)):
        rows: list[list[Cell]] = []
        for each in signatures[:_LISTED_ROWS]:
            rows += [(word, "muted"), (each.name, "text")], [(str(each), "muted")]
        sections.append(table(rows, theme))
    counts = [[(f"{n:,} ×", "muted"), (op, "text")] for op, n in operators.most_common(_LISTED_ROWS)]
    return ruled([*sections, table(counts, theme)], theme)


def _source(node: Node) -> Iterator[Sequence[Cell]]:
    if source := origin(node):
        rows = {"module": source.module, "class": source.kind, "file": source.file, "line": source.line}
        yield from ([(title, "muted"), (str(value), "text")] for title, value in rows.items() if value)
        yield from [[(source.code, "text")]] * bool(source.code)


def _stretch(change: Change | None) -> Iterator[Sequence[Cell]]:
    """A second model's own nodes for this one."""
    if change and change.mark != "same":
        yield [(change.words, "warning")]
    nodes = [node for node in change.stretch.nodes if not node.static] if change and change.stretch else []
    for place, node in enumerate(nodes[:_LISTED_ROWS]):
        yield [("" if place else "model B runs", "muted"), (str(node), "text")]
        if change and change.mark != "same" and node.attributes:
            settings = "; ".join(f"{name} {_attribute(value)}" for name, value in node.attributes.items())
            yield [("", "muted"), (settings, "muted")]


def _reasons(record: StepRecord) -> Iterator[Cell]:
    for name, lane in record.lanes.items():
        if lane.execution.placement is Placement.FALLBACK:
            yield f"{name.upper()} fell back to the CPU: {lane.execution.reason}.", "warning"
        elif lane.execution.placement is Placement.HOST and lane.execution.timed:
            yield f"{name.upper()} ran on the host, as small constants and shape arithmetic do.", "muted"
        elif lane.execution.placement is Placement.SUPPLIED:
            yield f"{name.upper()} was computed elsewhere, so it has no time.", "muted"
        elif lane.execution.reason:
            yield f"{name.upper()}: {lane.execution.reason}.", "muted"


def _time(part: str) -> Callable[[Execution], Cell]:
    return lambda run: (text.duration(seconds), "text") if (seconds := getattr(run.timing, part)) else ("–", "muted")


_RUN_ROWS: dict[str, Callable[[Execution], Cell]] = {
    "ran on": lambda run: (run.placement, "warning" if run.placement is Placement.FALLBACK else "text"),
    **{part: _time(part) for part in ("kernel", "compile", "transfer")},
}


def _runs(record: StepRecord) -> Iterator[Sequence[Cell]]:
    yield heading(record.lanes)
    for title, cell in _RUN_ROWS.items():
        yield [(title, "muted"), *(cell(lane.execution) for lane in record.lanes.values())]


def _finite(value: float) -> Cell:
    return ("–", "muted") if np.isnan(value) else (text.number(value), "text")


def _count(n: int) -> Cell:
    return f"{n:,}", "bad" if n else "text"


_VALUE_ROWS: dict[str, Callable[[Statistics], Cell]] = {
    "min": lambda of: ("-inf", "bad") if of.negative_infs else _finite(of.minimum),
    "max": lambda of: ("+inf", "bad") if of.positive_infs else _finite(of.maximum),
    "mean": lambda of: _finite(of.mean),
    "deviation": lambda of: _finite(of.deviation),
    "inf": lambda of: _count(of.infs),
    "NaN": lambda of: _count(of.nans),
    "zeros": lambda of: (f"{of.zeros / of.count:.1%}" if 1000 * of.zeros > of.count else f"{of.zeros:,}", "text"),
}


def _values(reading: Reading, record: StepRecord | None) -> Iterator[Sequence[Cell]]:
    summaries = reading.summaries.values()
    kinds = list(dict.fromkeys(summary.description for summary in summaries))
    yield from ([(kind, "bad" if kinds[1:] else "muted")] for kind in kinds)
    if statistics := [summary.statistics for summary in summaries if summary.statistics]:
        if not record or record.lanes.keys() != reading.summaries.keys():
            yield heading(reading.summaries)
        for title, cell in _VALUE_ROWS.items():
            yield [(title, "muted"), *map(cell, statistics)]


def _errors(record: StepRecord | None, reading: Reading) -> Iterator[Sequence[Cell]]:
    gap = reading.difference
    rows: list[tuple[str, Cell]] = []
    if record and record.local:
        rows.append(("local error", (str(record.local), "bad" if record.suspect else "good")))
        rows.append(("tolerance", (text.error(record.tolerance), "text")))
    if record and record.incoming:
        rows.append(("inputs' error", (str(record.incoming), "text")))
    if gap:
        rows.append(("accumulated", (str(gap), "bad" if gap.nonfinite or gap.incomparable else "text")))
    if gap and gap.error and not gap.incomparable:
        part = ", finite part" if gap.nonfinite else ""
        rows.append(("max |B − A|", (text.number(gap.max_abs) + part, "text")))
        rows.append(("cosine", (f"{gap.cosine:.6f}{part}", "text")))
        rows.append(("SNR", (f"{gap.snr:.1f} dB{part}", "text")))
    return ([(title, "muted"), cell] for title, cell in rows)


def _operands(node: Node) -> Iterator[Sequence[Cell]]:
    for word, names in (("input", node.inputs), ("output", node.outputs)):
        for position, name in enumerate(names[:_LISTED_ROWS]):
            yield [(f"{word} {position}", "muted"), (name, "text") if name else ("omitted", "muted")]
        if more := len(names[_LISTED_ROWS:]):
            yield [(f"and {more:,} more", "muted")]


def _attribute(value: Any) -> str:
    if isinstance(value, np.ndarray):
        values = f": {_attribute(tuple(value.ravel().tolist()))}" if 0 < value.size <= _LISTED_VALUES else ""
        return f"{value.dtype} {text.shape(value.shape)}{values}"
    if isinstance(value, tuple):
        more = f" and {len(value) - _LISTED_VALUES:,} more" if len(value) > _LISTED_VALUES else ""
        return ", ".join(map(_attribute, value[:_LISTED_VALUES])) + more
    return f"{value:.7g}" if isinstance(value, float) else str(value)[:300]
