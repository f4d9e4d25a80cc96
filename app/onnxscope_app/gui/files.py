"""Which model is open: choosing one, the recent ones, dropped files, and reloading one that has changed."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QFileSystemWatcher, QMimeData, QObject, QTimer
from PySide6.QtWidgets import QMenu, QWidget

from onnxscope_app.gui.dialogs.common import choose_file
from onnxscope_app.gui.session import Session
from onnxscope_app.gui.settings import Settings
from onnxscope_app.gui.widgets import caption
from onnxscope_app.job import DEMO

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
        self._watcher.fileChanged.connect(self._touched)
        self._watcher.directoryChanged.connect(self._touched)
        self._settled.timeout.connect(self._reload_if_changed)
        session.loaded.connect(self._watch)

    def choose(self) -> None:
        folder = str(Path(self._settings.recent[0]).parent) if self._settings.recent else ""
        choose_file(self._window, "Open a model", "ONNX models (*.onnx);;All files (*)", self.open, folder)

    def open(self, model: str = DEMO) -> None:
        """With the same lanes and limits. The last model's inputs would not fit."""
        self._session.open(replace(self._session.job, model=model, model_b=None, inputs_file=None, inputs={}, dims={}))

    def reload(self) -> None:
        self._session.open(self._session.job)

    def drop(self, path: Path) -> None:
        """Arrays become the inputs of the model that is open, and anything else is taken for a model."""
        if self._session.model and path.suffix.lower() in (".npy", ".npz"):
            self._session.restart(replace(self._session.job, inputs_file=path, inputs={}, dims={}))
        else:
            self.open(str(path))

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
