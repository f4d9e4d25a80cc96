"""Which model is open: choosing one, the recent ones, dropped files, and reloading one that has changed."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QFileSystemWatcher, QMimeData, QObject, QTimer
from PySide6.QtWidgets import QMenu, QWidget

from onnxscope.errors import InputError
from onnxscope.formats.recording.container import SUFFIX
from onnxscope.inputs.files import SUFFIXES
from onnxscope_app.gui.dialogs.common import choose_file, file_kinds
from onnxscope_app.gui.dialogs.source import succeeding
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.shell.settings import Settings
from onnxscope_app.gui.widgets import caption
from onnxscope_app.job import DEMO, Job

_SETTLE_MS = 500
"""An exporter writes a file in many pieces. It is reloaded once it has been left alone this long."""


class Files(QObject):
    def __init__(self, window: QWidget, session: Session, settings: Settings) -> None:
        super().__init__(window)
        self._window = window
        self._session = session
        self._settings = settings
        self.recent_menu = QMenu("Open &recent", window)
        self.recent_menu.aboutToShow.connect(self._list_recent)
        self._watcher = QFileSystemWatcher(self)
        self._settled = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._stamp: tuple[int, int] | None = None
        self._trying: Job | None = None
        self._watcher.fileChanged.connect(self._touched)
        self._watcher.directoryChanged.connect(self._touched)
        self._settled.timeout.connect(self._reload_if_changed)
        session.loaded.connect(self._watch)
        session.started.connect(self._remember_inputs)

    def choose(self) -> None:
        folder = str(Path(self._settings.recent[0]).parent) if self._settings.recent else ""
        kinds = file_kinds("Models and recordings", (".onnx", SUFFIX))
        choose_file(self._window, "Open a model or a recording", kinds, self.open, folder)

    def open(self, model: str = DEMO) -> None:
        """With the same lanes and limits. The last model's inputs, twin or dump would not fit."""
        last, fresh = self._session.job, Job()
        lanes = fresh if last.model_b or not all(lane.can.any_inputs for lane in (last.a, last.b) if lane) else last
        job = Job(model, lanes.a, lanes.b, memory=last.memory, tolerance=last.tolerance)
        self._session.open(self._settings.with_inputs(replace(job, node_tolerance=last.node_tolerance)))

    def feed(self, job: Job) -> None:
        """Restarts with other inputs, and remembers them for this model once they prove to fit."""
        self._session.restart(job)
        self._trying = self._session.job

    def reload(self) -> None:
        self._session.open(self._session.job)

    def drop(self, path: Path) -> None:
        """A folder or an input file feeds the open model, and anything else is taken for a model or a recording."""
        model, job = self._session.model, self._session.job
        if not (model and (path.is_dir() or path.suffix.lower() in SUFFIXES)):
            self.open(str(path))
        elif model.recorded:
            problem = InputError("A recording keeps the inputs that it was made with. Open the model itself.")
            self._session.failed.emit("Cannot change the inputs", problem)
        elif (
            len(names := {each.name for each in model.graph.inputs} - model.graph.weights.keys()) > 1
            and path.stem in names
            and path.is_file()
        ):
            words = succeeding(job.inputs.get(path.stem, ""), path)
            self.feed(replace(job, inputs={**job.inputs, path.stem: words}, dims={}))
        else:
            words = succeeding(str(job.inputs_file or next(iter(job.inputs.values()), "")), path)
            self.feed(replace(job, inputs_file=Path(words), inputs={}, dims={}, sample=0))

    def _remember_inputs(self) -> None:
        if self._session.setup and self._session.job is self._trying:
            self._settings.remember_inputs(self._session.job)

    @property
    def _path(self) -> Path | None:
        return self._session.model.path if self._session.model else None

    def _list_recent(self) -> None:
        menu = self.recent_menu
        menu.clear()
        for path in self._settings.recent:
            menu.addAction(caption(path), partial(self.open, path))
        menu.addSeparator()
        menu.addAction("Clear the list", self._settings.forget_recent).setEnabled(bool(self._settings.recent))

    def _watch(self) -> None:
        """The folder too, since a file that is deleted and written anew ends its own watch."""
        if watched := self._watcher.files() + self._watcher.directories():
            self._watcher.removePaths(watched)
        self._stamp = _stamp(self._path)
        self._window.setWindowFilePath(str(self._path.absolute()) if self._path else "")
        if self._path:
            self._watcher.addPaths([str(self._path), str(self._path.absolute().parent)])
            self._settings.remember(self._path)

    def _touched(self) -> None:
        if _stamp(self._path) not in (None, self._stamp):
            self._watcher.addPath(str(self._path))
            self._settled.start()

    def _reload_if_changed(self) -> None:
        if (stamp := _stamp(self._path)) not in (None, self._stamp):
            self._stamp = stamp
            self.reload()


def dropped_path(data: QMimeData) -> Path | None:
    return next((Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()), None)


def _stamp(path: Path | None) -> tuple[int, int] | None:
    try:
        return ((status := path.stat()).st_mtime_ns, status.st_size) if path else None
    except OSError:
        return None
