"""The status bar: where the run stands, what it runs on, and the progress of long work."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QProgressBar, QStatusBar, QWidget

from onnxscope import text
from onnxscope_app.gui import opengl
from onnxscope_app.gui.session.commands import RunOn
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.widgets import Chip, ElidedLabel, Label, row, set_tone

_PATIENCE_MS = 250
"""Work that ends sooner shows no progress, which would only flicker."""


class StatusBar(QStatusBar):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.setSizeGripEnabled(False)
        self.setContentsMargins(8, 0, 6, 0)
        self._session = session
        self._total = 0
        self.summary = ElidedLabel(tone="muted")
        self.fallbacks = Label(tone="muted")
        self._caption = Label()
        self._bar = QProgressBar(textVisible=False)
        self._bar.setFixedWidth(140)
        self.cancel = Chip("Cancel", session.pause)
        self.cancel.setStyleSheet("padding: 0 4px")
        self._progress = QWidget()
        self._progress.setLayout(row(self._caption, self._bar, self.cancel))
        self.summary.setMinimumHeight(self.cancel.sizeHint().height())
        self.fallbacks.setContentsMargins(8, 0, 8, 0)
        self.addWidget(self.summary, 1)
        self.addPermanentWidget(self._progress)
        self.addPermanentWidget(self.fallbacks)
        self._progress.hide()
        self._patience = QTimer(self, singleShot=True, interval=_PATIENCE_MS)
        self._patience.timeout.connect(self._progress.show)
        session.loaded.connect(self._count_steps)
        session.changed.connect(self._refresh)

    def _count_steps(self) -> None:
        """Unknown until the end, if a node has a body."""
        nodes = self._session.model.graph.nodes if self._session.model else ()
        self._total = 0 if any(node.bodies for node in nodes) else len(nodes)

    def _refresh(self) -> None:
        session, parts = self._session, []
        if setup := session.setup:
            position = session.position
            total = len(session.records) if position.finished else self._total * session.frames
            parts.append(f"Step {position.cursor:,}{f' of {total:,}' if total else ''}")
            if session.frames > 1:
                parts.append(f"frame {session.current.frame if session.current else 0} of 0 to {session.frames - 1:,}")
            if session.recorded:
                parts.append("a recording")
            elif setup.memory:
                parts.append(f"history {text.size(position.history_bytes)} of {text.size(setup.memory)}")
            parts += (f"{lane.upper()}: {device}" for lane, device in setup.devices.items())
        self.summary.setText("  ·  ".join(filter(None, [*parts, opengl.unavailable()])))
        on_gpu = setup and (session.log.fallbacks or any(can.needs_opengl for can in setup.can.values()))
        self.fallbacks.setText(
            f"{text.count(len(session.log.fallbacks), 'node')} fell back to the CPU" if on_gpu else ""
        )
        set_tone(self.fallbacks, "warning" if session.log.fallbacks else "muted")
        self._show_progress()

    def _show_progress(self) -> None:
        activity = self._session.activity
        if not (activity or self._session.progress):
            self._patience.stop()
            self._progress.hide()
            return
        self._caption.setText(": ".join(filter(None, (activity.caption if activity else "", self._session.progress))))
        self._bar.setMaximum(self._total * self._session.frames if isinstance(activity, RunOn) else 0)
        self._bar.setValue(self._session.position.cursor)
        if self._progress.isHidden() and not self._patience.isActive():
            self._patience.start()
