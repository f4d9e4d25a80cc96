"""The whole answer in one place: the outputs, the culprits with their causes and remedies, and the coverage."""

import html
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from PySide6.QtCore import QUrl
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QHBoxLayout, QTextBrowser, QVBoxLayout, QWidget

from onnxscope import text
from onnxscope.analysis.findings import Finding
from onnxscope.analysis.frames import outcome
from onnxscope.analysis.report import Report
from onnxscope.lanes.spec import spelled
from onnxscope.tensors import Precision
from onnxscope_app.gui.session.selection import Selection
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.widgets import Chip, caption, copy, current_theme

TONES = {"match": "good", "mismatch": "bad", "inconclusive": "warning"}
_MOST = 50
"""Of each kind of line. The Suspects tab has them all."""


@dataclass(frozen=True)
class Line:
    label: str
    tone: str
    words: str
    step: int | None = None
    """Where a click on its label leads."""


def fails_in_half(session: Session) -> bool:
    steps = (session.records[finding.step] for finding in session.culprits)
    return not session.recorded and any(step.precision is Precision.FP16 for step in steps)


class VerdictPanel(QWidget):
    def __init__(self, session: Session, selection: Selection, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._session, self._selection = session, selection
        self.page = QTextBrowser(openLinks=False)
        self.setMinimumHeight(60)
        self.page.anchorClicked.connect(self._go)
        self.switch = Chip("", self._switch)
        self.fix, self.mend, self.inputs = (Chip(actions[name]) for name in ("fix", "mend", "inputs"))
        self.case = Chip("Reproducer…", self._go_to_blame)
        self.case.clicked.connect(actions["case"].trigger)
        self.deployed = Chip("Show as deployed", self._deploy)
        self.copy = Chip("Copy", lambda: copy(self.text))
        buttons, layout = QVBoxLayout(), QHBoxLayout(self)
        buttons.setSpacing(4)
        for button in (self.switch, self.deployed, self.fix, self.mend, self.inputs, self.case, self.copy):
            buttons.addWidget(button)
        buttons.addStretch()
        layout.setContentsMargins(8, 0, 10, 0)
        layout.addWidget(self.page, 1)
        layout.addLayout(buttons)
        self.setFocusProxy(self.page)
        self._shown: object = ()
        session.changed.connect(self.draw)

    @property
    def text(self) -> str:
        return "\n".join(f"{line.label}: {line.words}" for line in self._lines())

    def draw(self) -> None:
        session, theme = self._session, current_theme()
        if self._shown == (now := (id(session.report), theme, session.compares)):
            return
        self._shown, report, rows = now, session.report, []
        for line in self._lines():
            label = f"<b style='color:{getattr(theme, line.tone)}'>{html.escape(line.label)}</b>"
            label = label if line.step is None else f"<a href='{line.step}'>{label}</a>"
            words = f"<span style='white-space:pre-wrap'>{html.escape(line.words)}</span>"
            rows.append(f"<tr><td style='white-space:nowrap; padding-right:12px'>{label}</td><td>{words}</td></tr>")
        waiting = "The verdict comes when a run (F5) ends." if session.compares else "Choose a lane B for a verdict."
        self.page.setHtml(
            f"<table>{''.join(rows)}</table>" if rows else f"<p style='color:{theme.muted}'>{waiting}</p>"
        )
        self._cured = next((finding.switch for finding in session.findings if finding.switch), None)
        self.switch.setText(caption(f"Use {' and '.join(spelled(self._cured[1]))}") if self._cured else "")
        offered = {
            self.switch: self._cured,
            self.deployed: self._only_whole,
            self.fix: fails_in_half(session),
            self.mend: report and report.verdict == "mismatch" and report.ranking and not session.recorded,
            self.inputs: report and report.verdict == "inconclusive" and not session.recorded,
            self.case: report and report.blamed and not session.recorded,
            self.copy: report,
        }
        for button, condition in offered.items():
            button.setVisible(bool(condition))

    @property
    def _only_whole(self) -> bool:
        session, lane = self._session, self._session.job.b
        quiet = (each.case and not session.records[each.step].suspect for each in session.culprits)
        return bool(lane and lane.runtime and lane.can.reruns and session.frames == 1 and any(quiet))

    def _deploy(self) -> None:
        if lane := (job := self._session.job).b:
            self._session.change(replace(job, b=replace(lane, name=f"{lane.name}-fused")))

    def _lines(self) -> Iterator[Line]:
        if not (report := self._session.report):
            return
        yield Line(report.verdict.capitalize(), TONES[report.verdict], report.summary)
        yield from _found("Culprit" if report.confirmed else "Unconfirmed", "bad", report.findings)
        yield from _found("Amplified", "bad", [report.amplified] if report.amplified else [])
        yield from [Line("Cause", "bad", report.outside_cause)] * bool(report.outside_cause)
        if self._only_whole:
            yield Line("Note", "muted", "The heatmaps are of each node run alone, where this fault does not show.")
        if report.frames:
            yield Line("Frames", "muted", outcome.summary(report.frames))
        yield from (Line(f"{lane.upper()} writes", lane, written) for lane, written in report.texts.items())
        yield from self._outputs(report)
        gaps = report.coverage.gaps * (report.verdict == "mismatch")
        yield Line("Coverage", "muted", " ".join([report.coverage.summary, *gaps]))
        yield from _found("Harmless", "warning", report.harmless)
        yield from (Line("Note", "muted", note) for note in report.notes)

    def _outputs(self, report: Report) -> Iterator[Line]:
        model = self._session.model
        worst_first = sorted(report.outputs, key=lambda name: report.outputs[name].within(report.tolerance))
        for name in worst_first[:_MOST]:
            gap, node = report.outputs[name], model.graph.producers.get(name) if model else None
            bound = text.error(report.tolerance if gap.tolerance is None else gap.tolerance)
            words = f"{name}: {gap} (tolerance {bound}){f', {gap.part.words}' if gap.part else ''}."
            tone = "good" if gap.within(report.tolerance) else "bad"
            step = self._session.nearest_step(node, report.first_bad_frame) if node else None
            yield Line("Output", tone, f"{words} {report.meanings.get(name, '')}".strip(), step)

    def _go(self, link: QUrl) -> None:
        self._selection.choose_step(int(link.toString()))

    def _go_to_blame(self) -> None:
        self._selection.choose_step(self._session.culprits[0].step)

    def _switch(self) -> None:
        assert self._cured
        job, (lane, options) = self._session.job, self._cured
        spec = getattr(job, lane)
        self._session.change(
            replace(job, **{lane: replace(spec, options=(*{**dict(spec.options), **options}.items(),))})
        )


def _found(label: str, tone: str, findings: Sequence[Finding]) -> Iterator[Line]:
    for finding in findings[:_MOST]:
        alone = f" By itself: {finding.effect} at the outputs." if finding.effect else ""
        yield Line(label, tone, finding.cause + alone, finding.step if finding.nodes else None)
        yield from [Line("Remedy", "a", finding.remedy)] * bool(finding.remedy)
