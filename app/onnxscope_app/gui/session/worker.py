"""The one thread that owns the engine and its GL context, and the one place where a stale answer is dropped."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, TypeVar

from PySide6.QtCore import Qt, QThread, QTimer, Signal

from onnxscope import waiting
from onnxscope.errors import InputError, OnnxscopeError
from onnxscope_app.gui import opengl
from onnxscope_app.gui.session.requests import Cancelled, Command, Engine, Query, Read, Rebuild, Request

T = TypeVar("T")
R = TypeVar("R", bound=Request[Any])

_log = logging.getLogger(__name__)

_TURN = 0.005
"""Seconds of delivering, after which the user's input comes first."""


@dataclass(frozen=True, eq=False)
class _Ticket:
    request: Request[Any]
    generation: int
    done: Callable[[Any], object] | None
    failed: Callable[[Exception], object] | None


class Worker(QThread):
    """Each request takes the next generation number. `forget` makes stale all of a class that were made so far.

    A stale request is not begun, ends at its next checkpoint, and delivers nothing.
    The thread starts when it is made, and `stop` must be called before it is dropped.
    """

    sent = Signal(object)
    """A batch of steps, or what the engine is doing or waiting for."""
    ended = Signal(object)
    """A command is over, whichever way. Its answer follows."""
    _posted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.engine = Engine(self._checkpoint, lambda news: self._post(self._current[0], self.sent.emit, news))
        self._changed = threading.Condition()
        self._commands: deque[_Ticket] = deque()
        self._queries: dict[type, _Ticket] = {}
        self._current: list[_Ticket] = []
        """A command, or a query, or a query in the middle of a command."""
        self._open: list[_Ticket] = []
        self._generation = self._interrupted = 0
        self._stale: dict[type, int] = {}
        self._stopping = False
        self._surface = opengl.offscreen_surface()
        self._arrived: deque[Callable[[], None]] = deque()
        # Straight from the signal, answers and their paintings would follow one another with no input between.
        self._turn = QTimer(self, singleShot=True, interval=0)
        self._turn.timeout.connect(self._call)
        self._posted.connect(self._turn.start, Qt.ConnectionType.QueuedConnection)
        self.start()

    # On the GUI thread

    @property
    def busy(self) -> bool:
        return bool(self._open)

    def waiting(self, kind: type[R]) -> list[R]:
        """The requests of a class whose answers are still to come, oldest first."""
        return [each.request for each in self._open if isinstance(each.request, kind) and self._wanted(each)]

    def ask(
        self,
        request: Request[T],
        done: Callable[[T], object] | None = None,
        failed: Callable[[Exception], object] | None = None,
    ) -> None:
        """`done` or `failed` runs on the GUI thread; neither does for a command that is cancelled."""
        if isinstance(request, Read) and self.waiting(Rebuild):
            return
        if isinstance(request, Rebuild):
            self.forget(Read)
        elif isinstance(request, Query) and not request.progressive:
            self.forget(type(request))
        self._generation += 1
        self._open.append(ticket := _Ticket(request, self._generation, done, failed))
        with self._changed:
            if isinstance(request, Command):
                self._commands.append(ticket)
            else:
                if replaced := self._queries.get(type(request)):
                    self._open.remove(replaced)
                self._queries[type(request)] = ticket
            self._changed.notify()

    def forget(self, *kinds: type) -> None:
        self._stale.update(dict.fromkeys(kinds, self._generation))

    def interrupt(self) -> None:
        """Cancels the commands so far, and any wait for a runtime. What they have done is still delivered."""
        self._interrupted = self._generation

    def stop(self) -> None:
        """Ends the thread after the node that is running. Nothing more is delivered."""
        self.forget(Request)
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self.wait()
        for held in (self._commands, self._queries, self._open, self._arrived):
            held.clear()
        if self._surface:
            self._surface.destroy()

    def _wanted(self, ticket: _Ticket) -> bool:
        return all(ticket.generation > self._stale.get(kind, 0) for kind in type(ticket.request).__mro__)

    def _call(self) -> None:
        end = perf_counter() + _TURN
        while self._arrived and perf_counter() < end:
            self._turn.start()  # for the rest, whatever this one does
            self._arrived.popleft()()

    def _deliver(self, ticket: _Ticket, receiver: Callable[[Any], object] | None, value: object) -> None:
        if receiver and self._wanted(ticket):
            receiver(value)

    def _close(self, ticket: _Ticket, receiver: Callable[[Any], object] | None, value: object) -> None:
        self._open.remove(ticket)
        if isinstance(ticket.request, Command):
            self._deliver(ticket, self.ended.emit, ticket.request)
        self._deliver(ticket, receiver, value)

    # On the worker thread

    def run(self) -> None:
        with opengl.engine_context(self._surface):
            while self._wait_for_work():
                self._serve_queries()
                if self._commands:
                    self._perform(self._commands.popleft())
            self.engine.adopt(None)

    def _wait_for_work(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._stopping or self._commands or self._queries)
            return not self._stopping

    def _post(self, ticket: _Ticket, receiver: Callable[[Any], object], value: object) -> None:
        self._send(partial(self._deliver, ticket, receiver, value))

    def _send(self, call: Callable[[], None]) -> None:
        self._arrived.append(call)
        self._posted.emit()

    def _checkpoint(self) -> None:
        self._serve_queries()
        self._check()

    def _check(self) -> None:
        if self._current[-1].generation <= self._interrupted or not self._wanted(self._current[-1]):
            raise Cancelled

    def _serve_queries(self) -> None:
        """Only those waiting now, so that a stream of them cannot starve a command."""
        for _ in range(len(self._queries)):
            with self._changed:
                ticket = self._queries.pop(next(iter(self._queries)))
            self._perform(ticket)

    def _perform(self, ticket: _Ticket) -> None:
        answer: tuple[Callable[[Any], object] | None, object] = None, None
        waited = False

        def watch(doing: str) -> None:
            """Serves no queries, which might talk to the very process that is being waited for."""
            nonlocal waited
            waited = True
            self._post(ticket, self.sent.emit, doing)
            self._check()

        self._current.append(ticket)
        try:
            with waiting.watching(watch):
                if self._wanted(ticket):
                    answer = ticket.done, ticket.request.perform(self.engine)
        except Cancelled:
            if isinstance(ticket.request, Query):
                answer = ticket.failed, InputError("Cancelled.")
        except Exception as error:
            answer = ticket.failed, error
            if not isinstance(error, OnnxscopeError | MemoryError):
                _log.exception("The engine failed.")
        self._current.pop()
        if waited:
            self._send(partial(self.sent.emit, ""))
        self._send(partial(self._close, ticket, *answer))


def describe(error: Exception) -> str:
    if isinstance(error, OnnxscopeError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory. Try smaller inputs, or a lower budget under Debug › Limits."
    return f"Internal error: {type(error).__name__}: {error}"
