"""One line under the toolbar: the verdict's headline, or whatever else the user should know now."""

from collections.abc import Mapping
from dataclasses import dataclass

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QSizePolicy, QToolBar, QWidget

from onnxscope import text
from onnxscope_app.gui import opengl
from onnxscope_app.gui.panels.verdict import TONES, fails_in_half
from onnxscope_app.gui.session.commands import Conclude, Load, RunOn
from onnxscope_app.gui.session.selection import Selection
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.widgets import Chip, ElidedLabel, Label, row, set_tone


@dataclass(frozen=True)
class Message:
    word: str
    sentence: str
    tone: str = "muted"
    step: int | None = None
    """The step that it is about."""


def message(session: Session) -> Message:
    position, report, activity = session.position, session.report, session.activity
    if isinstance(activity, Load):
        return Message("Opening", "Reading the model…")
    if session.model is None:
        return Message("No model", "Open an ONNX model, or drop one on this window.")
    if session.problem:
        return Message("Cannot run", session.problem, "bad")
    if session.setup is None:
        return Message("Preparing", "Reading the inputs and starting the lanes…")
    if position.halt:
        return Message("Failed", position.halt, "bad")
    if position.hit and (current := session.current) and not (position.finished and report):
        return Message("Breakpoint", f"Stopped after {current.node}: {position.hit}.", "warning", current.index)
    if report:
        step = next((finding.step for finding in session.findings if finding.nodes and not report.outside_cause), None)
        error = f", the outputs' error is {report.output_error}" * (report.verdict == "mismatch")
        edits = f"With {text.count(len(position.edits), 'edit')}{error}. " if position.edits else ""
        return Message(report.verdict.capitalize(), edits + report.headline, TONES[report.verdict], step)
    word = "Running" if isinstance(activity, RunOn) else "Finished" if position.finished else "Paused"
    if first := next(iter(session.log.suspects.values()), None):
        so_far = f"{text.count(len(session.log.suspects), 'suspect')}{'' if position.finished else ' so far'}"
        blaming = " Finding the blame…" if isinstance(activity, Conclude) else ""
        return Message(word, f"{so_far}, starting with {first.node}.{blaming}", "warning", first.index)
    if position.cursor or isinstance(activity, RunOn):
        return Message(word, _quiet_progress(session))
    if reason := opengl.unavailable():
        return Message("CPU only", reason, "warning")
    if warnings := session.setup.warnings:
        more = f" {len(warnings) - 1:,} more under Suspects." if warnings[1:] else ""
        return Message("Warning", warnings[0] + more, "warning")
    return Message("Ready", " ".join(["Step with F10, or run to the verdict with F5.", *session.setup.notes]))


def _quiet_progress(session: Session) -> str:
    if not session.compares:
        return opengl.unavailable() or "One lane, so nothing is compared. Choose a lane B for a verdict."
    if session.position.finished:
        return "No node is a suspect."
    return "No suspect so far. The verdict comes at the end of the run."


class Banner(QToolBar):
    def __init__(self, session: Session, selection: Selection, actions: Mapping[str, QAction]) -> None:
        super().__init__("Banner")
        self.setObjectName("banner")
        self.setMovable(False)
        self._session = session
        self._selection = selection
        self.message = Message("", "")
        self.word = Label()
        font = self.word.font()
        font.setBold(True)
        self.word.setFont(font)
        self.word.setContentsMargins(5, 0, 8, 0)
        self.sentence = ElidedLabel()
        self.sentence.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.blame = Chip("Find the verdict", session.conclude)
        self.go_to = Chip("Go to node", self._go)
        self.details, self.fix, self.outliers = (Chip(actions[name]) for name in ("verdict", "fix", "outliers"))
        content = QWidget()
        content.setLayout(
            layout := row(self.word, self.sentence, self.details, self.blame, self.go_to, self.outliers, self.fix)
        )
        layout.setStretch(1, 1)
        content.setMinimumHeight(self.go_to.sizeHint().height())
        content.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.addWidget(content)
        session.changed.connect(self._refresh)
        selection.changed.connect(self._refresh)

    def _refresh(self) -> None:
        session = self._session
        self.message = shown = message(session)
        self.word.setText(shown.word)
        self.sentence.setText(shown.sentence)
        set_tone(self, shown.tone)
        set_tone(self.word, shown.tone)
        self.go_to.setVisible(shown.step is not None)
        self.blame.setVisible(session.verdict_due)
        self.details.setVisible(bool(session.report))
        self.fix.setVisible(fails_in_half(session))
        self.outliers.setVisible(bool(session.report and self._selection.node in session.report.ranking))

    def _go(self) -> None:
        if self.message.step is not None:
            self._selection.choose_step(self.message.step)
