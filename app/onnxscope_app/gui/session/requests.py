"""What the GUI thread may ask of the worker, and what a request is given to work with there."""

import time
from collections.abc import Callable
from typing import ClassVar, Generic, TypeVar

from onnxscope.debugger import Breakpoint, Run, Stepper
from onnxscope.errors import InputError
from onnxscope_app.gui.session.step_log import Batch, Tabulator

T = TypeVar("T")


class Cancelled(Exception):
    """Unwinds a request that the user has interrupted, or that nobody wants any more."""


class Engine:
    """Lives on the worker thread."""

    def __init__(self, checkpoint: Callable[[], None], send: Callable[[Batch | str], None]) -> None:
        self.checkpoint = checkpoint
        """For a command to call between nodes: serves the queries, and raises Cancelled if it should end."""
        self.breakpoints: tuple[Breakpoint, ...] = ()
        """The one thing that the GUI thread sets."""
        self._send = send
        self._run: Run | None = None
        self._tabulator = Tabulator()
        self._told = 0.0

    @property
    def run(self) -> Run:
        if self._run is None:
            raise InputError("No model is ready to run.")
        return self._run

    @property
    def stepper(self) -> Stepper:
        if not isinstance(run := self.run, Stepper):
            raise InputError("A recording cannot be edited, profiled or run again. Open the model itself for that.")
        return run

    def adopt(self, run: Run | None) -> None:
        """Closes the run that it had."""
        previous, self._run, self._tabulator = self._run, run, Tabulator()
        if previous:
            previous.close()

    def send_steps(self, halt: str = "") -> None:
        self._send(self._tabulator.batch(self.run, halt))

    def progress(self, doing: str) -> None:
        """Is a checkpoint too."""
        if time.monotonic() - self._told > 0.1:
            self._told = time.monotonic()
            self._send(doing)
        self.checkpoint()


class Request(Generic[T]):
    """Subclasses are frozen dataclasses."""

    def perform(self, engine: Engine) -> T:
        raise NotImplementedError


class Command(Request[T]):
    """Commands run in order, and the status bar names the first."""

    caption: ClassVar[str]
    failure: ClassVar[str]
    """The title of its error message."""


class RunCommand(Command[T]):
    """Is dropped by a restart."""


class Rebuild(RunCommand[T]):
    """Makes the step indices that the views know meaningless."""


class Query(Request[T]):
    """Short work, done ahead of the commands and between their nodes. It supersedes the last of its class."""

    progressive: ClassVar[bool] = False
    """The answer to one that was already under way is still wanted, so that a dragged slider shows its way."""


class Read(Query[T]):
    """A query about the run's steps. It is dropped around a Rebuild, after which the views ask again."""
