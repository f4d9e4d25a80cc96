"""What a window was working on, offered again at the next start if its process dies.

Each window has a folder beside the settings, which it locks while it lives and removes when it ends.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from PySide6.QtCore import QLockFile, QSettings
from PySide6.QtWidgets import QMessageBox

from onnxscope import text, trail
from onnxscope.formats import files
from onnxscope_app.gui.dialogs.common import tell
from onnxscope_app.gui.panels.lists.breakpoints import Listed
from onnxscope_app.gui.shell.settings import Settings
from onnxscope_app.gui.shell.window import Window
from onnxscope_app.job import Job

_PREFIX = "running-"


@contextmanager
def keeping(settings: Settings) -> Iterator[Path | None]:
    """This window's folder, if one can be made. It must be there before the worker starts."""
    with ExitStack() as stack:
        folder = None
        with suppress(OSError):
            settings.folder.mkdir(parents=True, exist_ok=True)
            made = Path(stack.enter_context(TemporaryDirectory("", _PREFIX, settings.folder, True)))
            stack.enter_context(files.unfinished(made))  # Ctrl-C is no crash.
            if lock := _lock(made):
                stack.callback(lock.unlock)
                stack.enter_context(trail.keeping(stack.enter_context((made / "trail").open("w+b"))))
                folder = made
        yield folder


def follow(window: Window, folder: Path) -> None:
    """Keeps the folder up to date. Breakpoints change whenever a model is loaded, and a job before its lanes start."""
    store = QSettings(str(folder / "work.ini"), QSettings.Format.IniFormat, window)

    def save() -> None:
        job = window.session.model and asdict(window.session.job)
        work = json.dumps({"in": os.getcwd(), "job": job, "breakpoints": window.breakpoints.listed}, default=str)  # noqa: PTH109
        if work != store.value("work"):
            store.setValue("work", work)
            store.sync()

    window.session.started.connect(save)
    window.breakpoints.changed.connect(save)


def offer(window: Window) -> None:
    """That of the window which died last. Any other stays for a later start."""
    for stored in sorted(window.settings.folder.glob(f"{_PREFIX}*/work.ini"), key=_age):
        if lock := _lock(stored.parent):
            with suppress(OSError, ValueError, TypeError, KeyError, msgspec.MsgspecError):  # damaged, or no model
                _ask(window, stored, lock)
                return
            _discard(stored.parent, lock)


def _ask(window: Window, stored: Path, lock: QLockFile) -> None:
    work = json.loads(str(QSettings(str(stored), QSettings.Format.IniFormat).value("work")))
    job = msgspec.convert(work["job"], Job, dec_hook=lambda _, words: Path(words))
    points, directory = msgspec.convert(work["breakpoints"], list[Listed]), str(work["in"])
    node = trail.left_in(stored.with_name("trail"))
    cause = f" while running {node}. Native code crashed there, or the system ran out of memory" if node else ""
    lanes = " and ".join(str(lane) for lane in (job.a, job.b) if lane)
    message = (
        f"onnxscope ended unexpectedly{cause}.\n\nOpen {job.model} again on {lanes}, with its inputs and "
        f"{text.count(len(points), 'breakpoint')}? It will wait before its first node."
    )
    box = tell(window, "Pick up where you were", text.visible(message, keep="\n"))
    box.setStandardButtons(QMessageBox.StandardButton.NoButton)
    box.setEscapeButton(box.addButton("No", QMessageBox.ButtonRole.RejectRole))
    box.setDefaultButton(again := box.addButton("Open again", QMessageBox.ButtonRole.AcceptRole))
    again.clicked.connect(partial(_reopen, window, directory, job, points))
    box.finished.connect(lambda: _discard(stored.parent, lock))


def _reopen(window: Window, directory: str, job: Job, points: list[Listed]) -> None:
    with suppress(OSError):  # Its paths are as they were typed there.
        os.chdir(directory)
    window.session.open(job, then=partial(window.breakpoints.restore, points))


def _lock(folder: Path) -> QLockFile | None:
    """Qt takes over the lock of a process that is gone."""
    lock = QLockFile(str(folder / "lock"))
    lock.setStaleLockTime(0)
    return lock if lock.tryLock(0) else None


def _discard(folder: Path, lock: QLockFile) -> None:
    lock.unlock()
    shutil.rmtree(folder, ignore_errors=True)


def _age(path: Path) -> float:
    with suppress(OSError):
        return -path.stat().st_mtime
    return 0
