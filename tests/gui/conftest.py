"""These tests need a display, and a process of their own: `xvfb-run pytest tests/gui`."""

import gc
import logging

import pytest

from onnxscope.lanes.spec import LaneSpec
from onnxscope_app.gui import opengl
from onnxscope_app.gui.session.requests import Read
from onnxscope_app.gui.session.worker import Worker
from onnxscope_app.gui.widgets import apply_theme
from onnxscope_resources.theme import DARK
from tests.support.views import Staged

opengl.prepare()


@pytest.fixture(autouse=True)
def poisoned_buffers():
    """The engine's own tests poison buffers; here that would only slow every step."""


@pytest.fixture(autouse=True)
def garbage_collected_between_tests(qapp):
    """Or this test's worker might collect an earlier test's window, whose Qt objects must die on the GUI thread."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(autouse=True)
def themed(qapp, caplog):
    """Also fails a test in which the worker met an error that was not meant for the user."""
    apply_theme(DARK)
    yield
    assert not [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]


@pytest.fixture
def worker(qapp):
    worker = Worker()
    yield worker
    worker.stop()


@pytest.fixture
def run(worker, monkeypatch):
    """A made-up run. What the views ask about its steps is in `asked`, unanswered."""
    run = Staged(worker)
    run.asked, ask = [], worker.ask

    def hold_reads(request, done):
        if isinstance(request, Read):
            run.asked.append((request, done))
        else:
            ask(request, done)

    monkeypatch.setattr(worker, "ask", hold_reads)
    return run


@pytest.fixture
def open_window(qtbot, tmp_path):
    """Opens a model built in code, or a job's own. The settings are this test's, and never the user's."""
    from onnxscope_app.gui.shell.settings import Settings
    from onnxscope_app.job import Job
    from tests.gui.driver import Driver, save

    drivers = []

    def open_window(source=None, **job):
        if source is not None:
            job["model"] = save(tmp_path, source)
        job |= {lane: LaneSpec.parse(job[lane]) for lane in "ab" if job.get(lane)}
        drivers.append(Driver(qtbot, Job(**job), Settings(tmp_path / "settings.ini")))
        qtbot.addWidget(drivers[-1].window)
        return drivers[-1]

    yield open_window
    for driver in drivers:
        driver.session.worker.stop()
