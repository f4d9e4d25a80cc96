"""The one thread that owns the engine and its GL context."""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from PySide6.QtCore import Qt, QThread, Signal

from onnxscope import waiting
from onnxscope.errors import InputError, OnnxscopeError
from onnxscope_app.gui import opengl

if TYPE_CHECKING:
    from onnxscope.debugger import Stepper

T = TypeVar("T")

_log = logging.getLogger(__name__)


class Cancelled(Exception):
    """Unwinds a command that the user has interrupted."""


@dataclass(frozen=True)
class _Request:
    work: Callable[[], Any]
    done: Callable[[Any], None] | None
    failed: Callable[[Exception], object] | None
    epoch: int = 0
    view: bool = False


class Worker(QThread):
    """Commands run in order. View requests are served before them, and between the nodes of a long one.

    It starts when it is made, and `stop` must be called before it is dropped.
    """

    waits = Signal(str)
    """What the engine has been waiting for, or nothing once that request is over."""
    _posted = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("engine")
        self.stepper: Stepper | None = None
        """For commands only: no other thread may touch it."""
        self._changed = threading.Condition()
        self._commands: deque[_Request] = deque()
        self._views: dict[str, _Request] = {}
        self._epoch = 0
        """Counts the interruptions. A command from an earlier epoch is cancelled at its next checkpoint."""
        self._running_epoch = 0
        self._run = self._shown_run = 0
        self._unanswered = 0
        self._stopping = False
        self._surface = opengl.offscreen_surface()
        self._posted.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        self.start()

    # On the GUI thread

    @property
    def busy(self) -> bool:
        """A command or a view request has not been answered yet."""
        return self._unanswered > 0

    def submit(
        self,
        command: Callable[[], T],
        done: Callable[[T], None] | None = None,
        failed: Callable[[Exception], None] | None = None,
    ) -> None:
        """Queues a command. `done` or `failed` runs on the GUI thread; neither does if it is cancelled."""
        with self._changed:
            self._unanswered += 1
            self._commands.append(_Request(command, done, failed, self._epoch))
            self._changed.notify()

    def view(
        self,
        key: str,
        read: Callable[[Stepper], T],
        done: Callable[[T], None],
        failed: Callable[[str], object] | None = None,
    ) -> None:
        """Asks the stepper for something to show. It fails if the run that the views know has been replaced."""
        run = self._shown_run

        def work() -> T:
            if run != self._run:
                raise InputError("Recomputing…")
            return read(self.require())

        self.ask(key, work, done, failed)

    def ask(
        self, key: str, work: Callable[[], T], done: Callable[[T], None], failed: Callable[[str], object] | None = None
    ) -> None:
        """Short work, done ahead of the commands and in place of any with the same key that is still waiting."""
        with self._changed:
            self._unanswered += key not in self._views
            self._views[key] = _Request(work, done, failed and (lambda error: failed(describe(error))), view=True)
            self._changed.notify()

    def interrupt(self) -> None:
        """Cancels the running command, and those queued so far, each at its next checkpoint."""
        self._epoch += 1

    def stop(self) -> None:
        """Ends the thread after the node that is running. Nothing more is delivered."""
        with self._changed:
            self._stopping = True
            self.interrupt()
            self._changed.notify()
        self.wait()
        self._commands.clear()
        self._views.clear()
        self._unanswered = 0
        if self._surface:
            self._surface.destroy()

    def _deliver(self, call: Callable[[], None]) -> None:
        if not self._stopping:
            call()

    def _answered(self, answer: Callable[[], object] | None) -> None:
        self._unanswered -= 1
        if answer:
            answer()

    # On the worker thread

    def require(self) -> Stepper:
        if self.stepper is None:
            raise InputError("No model is ready to run.")
        return self.stepper

    def adopt(self, stepper: Stepper | None) -> None:
        """Closes the stepper that it had."""
        previous, self.stepper = self.stepper, stepper
        if previous:
            previous.close()

    @contextmanager
    def replacing_run(self) -> Iterator[None]:
        """Around work that makes old step indices meaningless. Views are refused until the GUI has seen its end."""
        self._run += 1
        try:
            yield
        finally:
            self.post(setattr, self, "_shown_run", self._run)

    def post(self, function: Callable[..., None], *arguments: Any) -> None:
        """Calls a function on the GUI thread, in order with the answers."""
        self._posted.emit(partial(function, *arguments))

    def checkpoint(self) -> None:
        """For a long command to call between nodes: serves the views, and raises Cancelled if it should end."""
        self._serve_views()
        if self._running_epoch != self._epoch:
            raise Cancelled

    def run(self) -> None:
        with opengl.engine_context(self._surface):
            while self._wait_for_work():
                self._serve_views()
                if self._commands and not self._stopping:
                    self._running_epoch = self._commands[0].epoch
                    self._perform(self._commands.popleft())
            self.adopt(None)

    def _wait_for_work(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._stopping or self._commands or self._views)
            return not self._stopping

    def _serve_views(self) -> None:
        """Only those waiting now, so that a stream of requests cannot starve a command."""
        for _ in range(len(self._views)):
            with self._changed:
                if self._stopping:
                    return
                request = self._views.pop(next(iter(self._views)))
            self._perform(request)

    def _perform(self, request: _Request) -> None:
        answer: Callable[[], object] | None = None
        epoch, waited = self._epoch if request.view else request.epoch, False

        def watch(doing: str) -> None:
            """Serves no views, which might talk to the very process that is being waited for."""
            nonlocal waited
            waited = True
            self.post(self.waits.emit, doing)
            if epoch != self._epoch:
                raise Cancelled

        try:
            with waiting.watching(watch):
                result = request.work()
            answer = partial(request.done, result) if request.done else None
        except Cancelled:
            answer = partial(request.failed, InputError("Cancelled.")) if request.view and request.failed else None
        except Exception as error:
            answer = partial(request.failed, error) if request.failed else None
            if not isinstance(error, OnnxscopeError | MemoryError):
                _log.exception("The engine failed.")
        if waited:
            self.post(self.waits.emit, "")
        self.post(self._answered, answer)


def describe(error: Exception) -> str:
    if isinstance(error, OnnxscopeError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory. Try smaller inputs, or a lower --memory."
    return f"Internal error: {type(error).__name__}: {error}"
