"""What the window's benchmark and its screenshots share: jobs on real models, and waiting on a real window."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from PySide6.QtCore import QEventLoop, QTimer

from onnxscope.lanes.spec import LaneSpec
from onnxscope_app.gui.launch import opened
from onnxscope_app.gui.shell.settings import Settings
from onnxscope_app.gui.shell.window import Window
from onnxscope_app.job import Job


def job_for(folder: Path, name: str, model: Path | onnx.ModelProto, feeds: Mapping[str, Any], b: str = "gpu") -> Job:
    """Puts the model and its inputs in `folder`, under `name`."""
    path, inputs = folder / f"{name}.onnx", folder / f"{name}.npz"
    if isinstance(model, Path):
        path.symlink_to(model)
    else:
        onnx.save(model, path)
    np.savez(inputs, **feeds)
    return Job(str(path), b=b and LaneSpec.parse(b), inputs_file=inputs)


@contextmanager
def window_on(job: Job, folder: Path) -> Iterator[Window]:
    """With the default layout and theme, whatever the user's are."""
    settings = folder / "settings.ini"
    settings.unlink(missing_ok=True)
    with opened(job, Settings(settings)) as window:
        failures: list[Exception] = []
        window.session.failed.connect(lambda _, error: failures.append(error))
        yield window
    window.deleteLater()
    if failures:
        raise failures[0]


def wait(condition: Callable[[], object], once: Callable[[], object] = lambda: True) -> float:
    """Runs the event loop until `condition` holds. Returns its longest stall in seconds, of those that end `once`."""
    loop, timer, turns = QEventLoop(), QTimer(interval=2), [time.perf_counter()]

    def look() -> None:
        if not once():
            turns.clear()
        turns.append(time.perf_counter())
        if condition():
            loop.quit()

    timer.timeout.connect(look)
    timer.start()
    loop.exec()
    timer.stop()
    return float(np.diff(turns).max(initial=0))


def settle(window: Window, once: Callable[[], object] = lambda: True) -> float:
    """Until the window has been idle for a moment. Returns the longest stall."""
    last_busy = time.perf_counter()

    def quiet() -> bool:
        nonlocal last_busy
        last_busy = time.perf_counter() if window.busy else last_busy
        return time.perf_counter() - last_busy > 0.15

    return wait(quiet, once)


def command(window: Window, name: str) -> float:
    window.commands[name].trigger()
    return settle(window)
