"""The GLSL that a step ran, which can be edited and run again."""

from functools import partial
from typing import NamedTuple

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QComboBox, QVBoxLayout, QWidget

from onnxscope.debugger import LaneName, StepRecord, overrides
from onnxscope.errors import ShaderError
from onnxscope.model import Node
from onnxscope_app.gui.panels.inspector.editor import Editor
from onnxscope_app.gui.session.commands import Change
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.session.worker import describe
from onnxscope_app.gui.widgets import Chip, Label, row, set_tone

_LISTED = 4


class _Program(NamedTuple):
    node: Node
    lane: LaneName
    source: str


class ShaderView(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._record: StepRecord | None = None
        self._programs: list[_Program] = []
        self._shown: _Program | None = None
        self._drafts: dict[_Program, str] = {}
        """What was typed and not run, which a look at another node must not lose."""
        self.choice, self.editor, self.message = QComboBox(), Editor(), Label(wrap=True)
        self.run_action, self.revert_action = (
            QAction("Run the edited s&hader", self),
            QAction("Re&vert the shader", self),
        )
        self.run_action.setShortcuts([QKeySequence("Ctrl+Return"), QKeySequence("Ctrl+Enter")])
        self.revert_action.setShortcut("F4")
        for action, words, command in (
            (self.run_action, "Run (Ctrl+Enter)", self._run),
            (self.revert_action, "Revert (F4)", self._revert),
        ):
            action.setIconText(words)
            action.triggered.connect(command)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.choice)
        layout.addWidget(self.editor, 1)
        layout.addWidget(self.message)
        layout.addLayout(row(Chip(self.run_action), Chip(self.revert_action), None))
        self.choice.activated.connect(self._present)
        self.editor.textChanged.connect(self._typed)
        session.loaded.connect(self._drafts.clear)
        session.changed.connect(self._enable)

    def show_step(self, record: StepRecord | None, visible: bool) -> None:
        """It stays on the same program while that node is run again."""
        same = record and self._record and record.node is self._record.node
        self._record, self._programs, chosen = record, [], self.choice.currentIndex() if same else 0
        self.choice.clear()
        for name, lane in reversed(record.lanes.items()) if record and visible else ():
            for number, source in enumerate(shaders := lane.execution.shaders, 1):
                assert record
                self._programs.append(_Program(record.node, name, source))
                self.choice.addItem(f"Lane {name.upper()}, program {number} of {len(shaders)}")
        self.choice.setCurrentIndex(max(min(chosen, len(self._programs) - 1), 0))
        self.choice.setVisible(len(self._programs) > 1)
        if visible or self._shown:
            self._present()
        self._enable()

    @property
    def _edited(self) -> bool:
        node = self._record.node if self._record else None
        return any(each.shaders for each in self._session.position.overrides_of(node))

    def _present(self) -> None:
        before, self._shown = self._shown, None
        program = self._programs[self.choice.currentIndex()] if self._programs else None
        if before and program and self._drafts.get(before) == program.source:  # It has been run.
            del self._drafts[before]
        source = self._drafts.get(program, program.source) if program else ""
        if program and before and program[:2] == before[:2]:
            self.editor.replace_all(source)
        else:
            self.editor.setPlainText(source)
            self.editor.go_to(source.partition("void kernel(")[0].count("\n") + 1)
        self._shown = program
        self.editor.setReadOnly(not program or self._session.recorded)
        if program != before or not self.editor.wrong_lines:
            self.editor.mark({})
            self._say(self._standing(), "warning" if self._edited else "muted")
        self._enable()

    def _standing(self) -> str:
        if not self._record:
            return "The GLSL is shown here once the node has run on the GPU."
        if not self._programs:
            return "No shader ran: this step was on the CPU, or only gave a buffer a new shape."
        if self._session.recorded:
            return "A recording's shaders are only shown, and are never run."
        return "This node runs an edited shader." if self._edited else "An edit changes this node alone."

    def _typed(self) -> None:
        if self._shown:
            self._drafts[self._shown] = self.editor.toPlainText()
            if self._drafts[self._shown] == self._shown.source:
                del self._drafts[self._shown]
            self._enable()

    def _enable(self) -> None:
        live, typed = self._session.can_compute, any(program in self._drafts for program in self._programs)
        self.run_action.setEnabled(live and self._shown in self._drafts)
        self.revert_action.setEnabled(live and (typed or self._edited))

    def _run(self) -> None:
        if not ((shown := self._shown) and self._record):
            return
        sent = {each: self._drafts[each] for each in self._programs if each in self._drafts and each.lane == shown.lane}
        sources = {program.source: draft for program, draft in sent.items()}
        change = partial(overrides.with_shaders, step=self._record.index, lane=shown.lane, sources=sources)
        self.editor.mark({})
        self._session.move(Change(change), self._refused)

    def _refused(self, error: Exception) -> None:
        drafts = [self._drafts.get(program) for program in self._programs]
        if isinstance(error, ShaderError) and error.source in drafts:
            self.choice.setCurrentIndex(drafts.index(error.source))
            self._present()
            self.editor.mark(error.messages)
            lines = [f"Line {line}: {message}" for line, message in sorted(error.messages.items())]
            self._say("\n".join(lines[:_LISTED]), "bad")
        else:
            self._say(describe(error), "bad")

    def _revert(self) -> None:
        if record := self._record:
            for program in [program for program in self._drafts if program.node is record.node]:
                del self._drafts[program]
            self.editor.mark({})
            self._present()
            if self._edited:
                self._session.move(Change(partial(overrides.revert_shaders, node=record.node)))

    def _say(self, words: str, tone: str) -> None:
        self.message.setText(words)
        set_tone(self.message, tone)
