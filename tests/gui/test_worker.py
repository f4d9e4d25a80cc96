import threading

import pytest

from onnxscope.errors import InputError
from onnxscope_app.job import Job


@pytest.fixture
def opened(worker):
    job = Job()
    worker.submit(lambda: worker.adopt(job.stepper(job.load())))
    return worker


def drain(qtbot, worker):
    qtbot.waitUntil(lambda: not worker.busy, timeout=60_000)


def endless(worker, started):
    started.set()
    while True:
        worker.checkpoint()


def test_commands_run_in_order_off_the_gui_thread_and_answer_on_it(qtbot, worker):
    answers = []
    for i in range(5):
        worker.submit(lambda i=i: (i, threading.get_ident()), lambda x: answers.append((*x, threading.get_ident())))
    drain(qtbot, worker)
    assert [i for i, _, _ in answers] == list(range(5))
    assert all(ran != answered == threading.get_ident() for _, ran, answered in answers)


def test_a_newer_view_request_replaces_a_waiting_one_of_the_same_key(qtbot, opened):
    started, gate, answers = threading.Event(), threading.Event(), []
    opened.submit(lambda: (started.set(), gate.wait()))
    started.wait()
    for key, value in (("x", 1), ("y", 2), ("x", 3)):
        opened.view(key, lambda stepper, value=value: value, answers.append)
    gate.set()
    drain(qtbot, opened)
    assert sorted(answers) == [2, 3]


def test_views_are_served_during_a_long_command_until_it_is_interrupted(qtbot, opened):
    started, answers = threading.Event(), []
    opened.submit(lambda: endless(opened, started), answers.append, answers.append)
    started.wait()
    opened.view("device", lambda stepper: stepper.lanes["b"].name, answers.append)
    qtbot.waitUntil(lambda: answers == ["gpu"])
    opened.interrupt()
    opened.submit(lambda: opened.checkpoint() or "later", answers.append)
    drain(qtbot, opened)
    assert answers == ["gpu", "later"]


def test_an_error_comes_back_as_its_message(qtbot, worker):
    def fail():
        raise InputError("No good.")

    messages = []
    worker.submit(fail, failed=lambda error: messages.append(str(error)))
    drain(qtbot, worker)
    worker.view("x", lambda stepper: 1, messages.append, messages.append)
    drain(qtbot, worker)
    assert messages == ["No good.", "No model is ready to run."]


def test_it_stops_in_the_middle_of_a_command(opened):
    started = threading.Event()
    opened.submit(lambda: endless(opened, started))
    started.wait()
    opened.stop()
    assert opened.isFinished()
    assert opened.stepper is None
