"""Fills in the page. The template escapes every value, so a model's names stay text."""

import base64
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import jinja2

import onnxscope
from onnxscope import text
from onnxscope.analysis.findings import Finding
from onnxscope.analysis.frames import outcome
from onnxscope.analysis.report import Report
from onnxscope.debugger import Run, StepRecord
from onnxscope.formats.files import writing
from onnxscope.formats.html import charts, heatmaps
from onnxscope.model.origins import origin
from onnxscope.tensors import Difference

_DRAWN_FINDINGS = 12
_DRAWN_OUTPUTS = 4


@dataclass(frozen=True)
class _Card:
    kind: str
    """blame, amplified or harmless."""
    finding: Finding
    record: StepRecord
    tensor: heatmaps.Key | None


def write_html(stepper: Run, report: Report, path: Path, progress: Callable[[str], None] = lambda _: None) -> None:
    """For a stepper that has run to the end, and its report. `progress` may raise to cancel, which leaves no file."""
    kinds = {"blame": report.findings, "amplified": filter(None, [report.amplified]), "harmless": report.harmless}
    cards: list[_Card] = []
    for kind, findings in kinds.items():
        for finding in findings:
            record = stepper.records[finding.step]
            drawn = finding.nodes and len(cards) < _DRAWN_FINDINGS
            cards.append(_Card(kind, finding, record, _worst_output(record) if drawn else None))
    names = sorted(report.outputs, key=lambda name: _badness(report.outputs[name], report.tolerance), reverse=True)
    judged = report.first_bad_frame
    end = max((record.index for record in stepper.records if judged in (None, record.frame)), default=-1)
    outputs = {name: (name, end) for name in names[:_DRAWN_OUTPUTS]}
    keys = [*filter(None, (card.tensor for card in cards)), *outputs.values()]
    spots = {name: gap.part.worst_at for name, gap in report.outputs.items() if gap.part}
    figures = heatmaps.figures(stepper, keys, spots, progress)

    folder = resources.files(__package__)
    style, script, template = ((folder / f"page.{end}").read_text("utf-8") for end in ("css", "js", "html"))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.lstrip_blocks = True
    environment.filters |= {"percent": lambda share: f"{share * 100:.1f}%", "rank": _rank}
    page = environment.from_string(template).render(
        report=report,
        cards=cards,
        outputs={name: figures.get(outputs.get(name, ("", 0))) for name in names},
        figures=figures,
        blamed={node.id for node in report.blamed},
        totals={lane: report.total(lane) for lane in report.backends},
        places={lane: report.placements(lane) for lane in report.backends},
        timeline=charts.timeline(report),
        course=outcome.summary(report.frames) if report.frames else "",
        operators=charts.operators(report),
        text=text,
        origin=origin,
        colours={"nan": heatmaps.NAN, "inf": heatmaps.INF},
        version=onnxscope.__version__,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with writing(path) as file:
        file.write(text.visible(page, keep="\n\t").encode(errors="replace"))


def _worst_output(record: StepRecord) -> heatmaps.Key | None:
    gaps = dict(zip(record.node.outputs, record.differences, strict=False))
    names = filter(None, record.node.outputs)
    name = max(names, key=lambda name: _badness(gaps.get(name) or Difference(), record.tolerance), default="")
    return (name, record.index) if name else None


def _badness(gap: Difference, tolerance: float) -> tuple[bool, tuple[bool, bool, float]]:
    return not gap.within(tolerance), gap.severity


def _rank(gap: Difference | None) -> str:
    """A number that sorts the table's errors as `severity` does."""
    if gap is None:
        return "-1"
    return f"{1e30 * gap.nonfinite or 1e29 * bool(gap.incomparable) or min(gap.severity[2], 1e28):.6g}"
