"""Opens the window, and does in it what the command line asked for."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QApplication

from onnxscope import text
from onnxscope.debugger import Run
from onnxscope.errors import InputError
from onnxscope.formats import files
from onnxscope_app.gui import opengl
from onnxscope_app.gui.pictures import save_picture
from onnxscope_app.gui.session.commands import RunOn
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.session.worker import describe
from onnxscope_app.gui.shell import recovery
from onnxscope_app.gui.shell.actions import CONTROLS
from onnxscope_app.gui.shell.garbage import Collector
from onnxscope_app.gui.shell.settings import Settings
from onnxscope_app.gui.shell.window import Window
from onnxscope_app.job import Job

_SIGNAL_MS = 250
_POLL_MS = 40
_QUIET_POLLS = 5
"""Panels wait a moment before they ask for more, so one idle instant does not mean that all is drawn."""


def launch(job: Job, *, run: bool = False, select: str | None = None, screenshot: Path | None = None) -> int:
    """Returns the exit status."""
    application = create_application()
    files.tidy_up_on(signal.SIGINT)
    # Python handles a signal only at its next callback, and an idle window has none.
    heartbeat = QTimer(interval=_SIGNAL_MS)
    heartbeat.timeout.connect(lambda: None)
    heartbeat.start()
    with (
        _settings(private=screenshot is not None) as settings,
        recovery.keeping(settings) as folder,
        opened(job, settings) as window,
    ):
        if folder:
            recovery.follow(window, folder)
        recovery.offer(window)
        script = _Script(window, run, select, screenshot)
        application.exec()
    return script.status


@contextmanager
def _settings(*, private: bool) -> Iterator[Settings]:
    """A screenshot looks the same for everyone, and leaves no trace."""
    if not private:
        yield Settings()
        return
    with TemporaryDirectory() as folder:
        settings = Settings(Path(folder) / "window.ini")
        yield settings
        settings.flush()  # or Qt would make the folder anew, to write to it as the program ends


@contextmanager
def opened(job: Job, settings: Settings) -> Iterator[Window]:
    """The window is made before the model is read. At once, the two would take longer, as they fight for the GIL."""
    text.CONTROLS.update(CONTROLS)
    session = Session(job)
    try:
        Collector(session)
        window = Window(session, settings)
        window.show()
        session.open(settings.with_inputs(job))
        yield window
        if window.isVisible():
            window.close()
    finally:
        session.worker.stop()


def create_application() -> QApplication:
    opengl.prepare()
    # With the default of 5 ms, a busy worker makes each of a frame's many callbacks wait that long for the GIL.
    sys.setswitchinterval(0.0005)
    application = QApplication(["onnxscope"])
    application.setApplicationName("onnxscope")
    return application


class _Script(QObject):
    """With a screenshot to take there is no one to answer a dialog, so the first error ends the program."""

    def __init__(self, window: Window, run: bool, select: str | None, screenshot: Path | None) -> None:
        super().__init__(window)
        self.status = 0
        self._window = window
        self._run = run
        self._select = select
        self._screenshot = screenshot
        self._quiet = 0
        self._poll = QTimer(self, interval=_POLL_MS)
        self._poll.timeout.connect(self._shoot_when_idle)
        session = window.session
        session.failed.connect(self._fail)
        session.loaded.connect(self._find)
        session.started.connect(self._start)
        if screenshot:
            self._poll.start()

    def _find(self) -> None:
        model, reference, self._select = self._window.session.model, self._select, None
        if model and reference is not None:
            try:
                self._window.selection.hold(model.find(reference), through_next_stop=self._run)
            except InputError as error:
                self._fail("Cannot select the node", error)

    def _start(self) -> None:
        session = self._window.session
        try:
            files.check(self._screenshot)
        except InputError as error:
            self._fail("", error)
        if session.setup and self._run and not session.recorded:
            self._run = False
            session.move(RunOn(Run.run))

    def _fail(self, title: str, error: Exception) -> None:
        self._run, self._select = False, None
        if not self._screenshot:
            self._window.report(title, error)
        elif not self.status:
            print(f"onnxscope: {text.visible(describe(error))}", file=sys.stderr)
            self.status = 2 if isinstance(error, InputError) else 3

    def _shoot_when_idle(self) -> None:
        window = self._window
        self._quiet = 0 if window.busy or not window.windowHandle().isExposed() else self._quiet + 1
        if not self.status:
            if self._quiet < _QUIET_POLLS:
                return
            assert self._screenshot
            try:
                save_picture(window.grab().toImage(), self._screenshot)
            except InputError as error:
                self._fail("", error)
            if window.session.position.halt:
                self._fail("", InputError(window.session.position.halt))
        self._poll.stop()
        window.close()
