import threading
from itertools import count, groupby

import pytest
from PySide6.QtCore import QTimer

from onnxscope.errors import InputError
from onnxscope_app.gui.session.requests import Read, Rebuild
from onnxscope_app.job import Job
from tests.support.views import Do, Look


class Other(Look): ...


class Dragged(Look):
    progressive = True


class AboutTheRun(Look, Read): ...


class Restart(Do, Rebuild): ...


@pytest.fixture
def opened(worker):
    job = Job()
    worker.ask(Do(lambda engine: engine.adopt(job.run(job.load()))))
    return worker


def drain(qtbot, worker):
    qtbot.waitUntil(lambda: not worker.busy, timeout=60_000)


def hold(worker, kind, done=None):
    """Keeps the worker inside a request until the gate that it returns is set."""
    started, gate = threading.Event(), threading.Event()
    worker.ask(kind(lambda _: started.set() or (gate.wait() and "held")), done)
    started.wait()
    return gate


def run_endlessly(worker, *answers):
    def endless(engine):
        started.set()
        while True:
            engine.checkpoint()

    started = threading.Event()
    worker.ask(Do(endless), *answers)
    started.wait()


def test_commands_run_in_order_off_the_gui_thread_and_answer_on_it(qtbot, worker):
    answers = []
    for i in range(5):
        worker.ask(Do(lambda _, i=i: (i, threading.get_ident())), lambda x: answers.append((*x, threading.get_ident())))
    drain(qtbot, worker)
    assert [i for i, _, _ in answers] == list(range(5))
    assert all(ran != answered == threading.get_ident() for _, ran, answered in answers)


@pytest.mark.parametrize(("kind", "expected"), [(Other, [3]), (Dragged, ["held", 3])])
def test_a_query_supersedes_those_of_its_class(qtbot, worker, kind, expected):
    answers, others = [], []
    gate = hold(worker, kind, answers.append)
    for each, value, done in ((kind, 1, answers), (AboutTheRun, 2, others), (kind, 3, answers)):
        worker.ask(each(lambda _, value=value: value), done.append)
    gate.set()
    drain(qtbot, worker)
    assert (answers, others) == (expected, [2])


def test_nothing_is_read_of_a_run_that_is_being_replaced(qtbot, worker):
    answers = []
    gate = hold(worker, AboutTheRun, answers.append)
    worker.ask(Restart(lambda _: None), lambda _: worker.ask(AboutTheRun(lambda _: "after"), answers.append))
    worker.ask(AboutTheRun(lambda _: "during"), answers.append)
    gate.set()
    drain(qtbot, worker)
    assert answers == ["after"]


def test_queries_are_served_during_a_long_command_until_it_is_interrupted(qtbot, opened):
    answers = []
    run_endlessly(opened, answers.append, answers.append)
    opened.ask(Look(lambda engine: engine.run.lanes["b"].name), answers.append)
    qtbot.waitUntil(lambda: answers == ["gpu"])
    opened.interrupt()
    opened.ask(Do(lambda engine: engine.checkpoint() or "later"), answers.append)
    drain(qtbot, opened)
    assert answers == ["gpu", "later"]


def test_an_error_comes_back(qtbot, worker):
    errors = []
    worker.ask(Look(lambda engine: engine.run), failed=errors.append)
    drain(qtbot, worker)
    assert [(type(error), str(error)) for error in errors] == [(InputError, "No model is ready to run.")]


def test_it_stops_in_the_middle_of_a_command(opened):
    run_endlessly(opened)
    opened.stop()
    assert opened.isFinished()


def test_answers_that_have_piled_up_leave_turns_for_other_events(qtbot, worker, monkeypatch):
    clock, order = count(), []
    monkeypatch.setattr("onnxscope_app.gui.session.worker.perf_counter", lambda: next(clock) * 0.003)
    other = QTimer(interval=0, timeout=lambda: order.append("other"))
    for number in range(4):
        worker.ask(Do(lambda _, number=number: number), order.append)
    hold(worker, Do).set()
    other.start()
    drain(qtbot, worker)
    other.stop()
    assert [each for each, _ in groupby(order[order.index(0) : order.index(3) + 1])][1::2] == ["other"] * 3
    assert [each for each in order if each != "other"] == [0, 1, 2, 3]
