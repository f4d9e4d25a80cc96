"""The suspects as they are met, and at the end the blame, the ranking and the harmless ones."""

from collections.abc import Iterator
from dataclasses import dataclass

from onnxscope import text
from onnxscope.analysis.findings import Finding
from onnxscope.analysis.report import Report
from onnxscope_app.gui.panels.lists.table import Column, LazyPanel, Table, beside
from onnxscope_app.gui.session.mirror import Mirror
from onnxscope_app.gui.session.selection import Selection


@dataclass(frozen=True)
class Entry:
    kind: str
    tone: str
    sentence: str
    step: int | None = None
    local: str = ""
    effect: str = ""


class SuspectsPanel(LazyPanel):
    def __init__(self, run: Mirror, selection: Selection) -> None:
        super().__init__()
        self._run = run
        self._selection = selection
        self.table = Table[Entry](
            [
                Column("", lambda entry: entry.kind, 11, lambda entry: entry.tone),
                Column("Local error", lambda entry: entry.local, 15, numeric=True),
                Column("Output error", lambda entry: entry.effect, 15, numeric=True),
                Column("What happened", lambda entry: entry.sentence),
            ]
        )
        self.setLayout(beside(self.table))
        self.table.chosen.connect(self._go)
        for signal in (run.started, run.moved, run.concluded):
            signal.connect(self.refresh)

    def fill(self) -> None:
        run = self._run
        self.table.empty = (
            "With one lane nothing is compared. Choose a lane B to find suspects."
            if not run.compares
            else "No node is a suspect."
            if run.report
            else "A node is listed here once its own error is past tolerance. Run to the end with F5 for the blame."
        )
        self.table.show_rows(list(self._concluded(run.report) if run.report else self._so_far()))

    def _so_far(self) -> Iterator[Entry]:
        for node, record in self._run.log.suspects.items():
            sentence = f"{node} is past the tolerance of {text.error(record.tolerance)} on equal inputs."
            yield Entry("Suspect", "warning", sentence, record.index, str(record.local))
        if setup := self._run.setup:
            yield from (Entry("Warning", "warning", warning) for warning in setup.warnings)
            yield from (Entry("Note", "muted", note) for note in setup.notes)

    def _concluded(self, report: Report) -> Iterator[Entry]:
        kind = "Blame" if report.confirmed else "Unconfirmed"
        yield from (self._entry(kind, "bad", finding) for finding in report.findings)
        if report.amplified:
            yield self._entry("Amplified", "bad", report.amplified)
        yield from self._ranked(report)
        harmless = (finding for finding in report.harmless if report.ranking.keys().isdisjoint(finding.nodes[:1]))
        yield from (self._entry("Harmless", "warning", finding) for finding in harmless)

    def _ranked(self, report: Report) -> Iterator[Entry]:
        blamed = set(report.blamed)
        for place, (node, effect) in enumerate(report.ranking.items(), 1):
            if node not in blamed and (step := self._run.nearest_step(node)) is not None:
                sentence = f"{node} is number {place:,} of {len(report.ranking):,} by its effect on the outputs."
                local = self._run.records[step].local
                yield Entry("Quantised", "warning", sentence, step, str(local or ""), str(effect))

    def _entry(self, kind: str, tone: str, finding: Finding) -> Entry:
        step = finding.step if finding.nodes else None
        local = None if step is None else self._run.records[step].local
        sentence = f"{finding.cause} {finding.remedy}".strip()
        return Entry(kind, tone, sentence, step, str(local or ""), str(finding.effect or ""))

    def _go(self, row: int) -> None:
        if (step := self.table.rows[row].step) is not None:
            self._selection.choose_step(step)
