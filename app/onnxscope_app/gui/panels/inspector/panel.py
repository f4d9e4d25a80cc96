"""The inspector: the selected node's name over four tabs, of which only the one on show is kept up to date."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QAction, QTextDocument
from PySide6.QtWidgets import QStackedWidget, QVBoxLayout, QWidget

from onnxscope.analysis.evidence import explain
from onnxscope.analysis.findings import Finding
from onnxscope.debugger import StepRecord
from onnxscope.errors import InputError
from onnxscope_app.gui.panels.inspector.details import Reading, describe, overview, standing
from onnxscope_app.gui.panels.inspector.element import ElementView
from onnxscope_app.gui.panels.inspector.markup import Page
from onnxscope_app.gui.panels.inspector.shader import ShaderView
from onnxscope_app.gui.panels.inspector.specification import specification
from onnxscope_app.gui.session.requests import Engine, Read
from onnxscope_app.gui.session.selection import Selection
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.session.state import Element
from onnxscope_app.gui.widgets import Chip, ChipBar, ElidedLabel, current_theme, row

_MARKDOWN = QTextDocument.MarkdownFeature.MarkdownDialectGitHub | QTextDocument.MarkdownFeature.MarkdownNoHTML


class Inspector(QWidget):
    def __init__(self, run: Session, selection: Selection, actions: Iterable[Sequence[QAction]]) -> None:
        super().__init__()
        self._run = run
        self._selection = selection
        self._tensor = ""
        self._reading = Reading()
        self._finding: Finding | None = None
        self._element: Element | None = None
        self.title = ElidedLabel(tone="title")
        self.subtitle = ElidedLabel(tone="muted", mode=Qt.TextElideMode.ElideMiddle)
        self.tabs = ChipBar(["Details", "Spec", "Shader", "Element"])
        self.details, self.specification, self.shader, self.element = Page(), Page(), ShaderView(run), ElementView(run)
        self._pages = QStackedWidget()
        self._pages.setMinimumHeight(60)  # the pages scroll, and must not set the window's least height
        for page in (self.details, self.specification, self.shader, self.element):
            self._pages.addWidget(page)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(12, 4, 6, 8)
        layout.setSpacing(5)
        layout.addWidget(self.title)
        layout.addWidget(self.subtitle)
        layout.addLayout(row(self.tabs, None))
        layout.addWidget(self._pages, 1)
        for line in actions:
            layout.addLayout(row(*map(Chip, line), None))
        self.tabs.chosen.connect(self._pages.setCurrentIndex)
        self.tabs.chosen.connect(self.draw)
        self.tabs.chosen.connect(self._explain)
        run.recomputed.connect(self._explain)
        # One step sends several of these signals, and is described once, after its heatmaps have been drawn.
        self._due = QTimer(self, singleShot=True, interval=25)
        self._due.timeout.connect(self._refresh)
        for signal in (
            selection.changed,
            run.started,
            run.loaded,
            run.stopped,
            run.recomputed,
            run.concluded,
        ):
            signal.connect(self._outdate)

    @property
    def busy(self) -> bool:
        return self._due.isActive()

    def show_tensor(self, name: str) -> None:
        """The statistics follow the tensor that is on show."""
        if name != self._tensor:
            self._tensor = name
            self._outdate()

    def commands(self) -> list[QAction]:
        return [self.shader.run_action, self.shader.revert_action]

    def show_element(self, element: Element | None) -> None:
        self._element = element
        self._explain()

    def reveal_element(self) -> None:
        self.tabs.choose(self._pages.indexOf(self.element))

    def _explain(self) -> None:
        self.element.show_element(self._element if self._pages.currentWidget() is self.element else None)

    def draw(self) -> None:
        node, record, position = self._selection.node, self._selection.record, self._run.position
        model = self._run.model
        self.title.setText(node.kind if node else model.name if model else "No model")
        frame = f" · frame {record.frame}" if record and self._run.frames > 1 else ""
        self.subtitle.setText(
            f"{node.name} · #{node.id} · opset {node.opset}{frame}" if node else "No node is selected"
        )
        page = self._pages.currentWidget()
        self.shader.show_step(record, page is self.shader)
        if page is self.specification:
            markdown = specification(node) if node else "Select a node to read its operator's specification."
            self.specification.document().setMarkdown(markdown, _MARKDOWN)
        elif page is self.details and node:
            setup, failure = self._run.setup, position.halt if node is position.upcoming else ""
            remarks, change = standing(node, setup, self._run.report), setup.changes.get(node) if setup else None
            about = self._reading, self._finding, failure, remarks, position.overrides_of(node), change
            self.details.write(describe(node, record, *about, current_theme()))
        elif page is self.details:
            self.details.write(overview(model, current_theme()) if model else "")

    def _outdate(self) -> None:
        self._run.worker.forget(ReadSummaries, Explain)
        self._reading, self._finding = Reading(), None
        if not self.busy:  # or a held key would put it off for good
            self._due.start()

    def _refresh(self) -> None:
        """Shows at once what the record holds, and asks the worker for the rest."""
        node, record, run = self._selection.node, self._selection.record, self._run
        if node and run.setup:
            name = self._tensor if self._tensor in (*node.reads, *node.outputs) else next(iter(node.outputs), "")
            if record and name and name in node.outputs:
                self._reading = Reading.of_output(record, node.outputs.index(name))
            elif name in node.reads:
                run.worker.ask(ReadSummaries(name, self._selection.step), self._answer)
        if record:
            self._finding = run.finding_at(record)
            if record.suspect and not self._finding:
                run.worker.ask(Explain(record), self._answer)
        self.draw()

    def _answer(self, answer: Reading | Finding) -> None:
        if isinstance(answer, Reading):
            self._reading = answer
        else:
            self._finding = answer
        self.draw()


@dataclass(frozen=True)
class ReadSummaries(Read[Reading]):
    name: str
    step: int | None

    def perform(self, engine: Engine) -> Reading:
        summaries = {}
        for lane in engine.run.lanes:
            with suppress(InputError):
                summaries[lane] = engine.run.summary(self.name, lane, self.step)
        gap = engine.run.difference(self.name, self.step) if len(summaries) == 2 else None
        return Reading(self.name, summaries, gap)


@dataclass(frozen=True)
class Explain(Read[Finding]):
    record: StepRecord

    def perform(self, engine: Engine) -> Finding:
        return Finding.plain(self.record) if engine.run.model.recorded else explain(engine.stepper, self.record)
