"""Lets a view show and cancel a long wait, for another process or for native code, from however deep in the engine."""

import ctypes
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_POLL = 0.25
_watcher: ContextVar[Callable[[str], None]] = ContextVar("watcher", default=lambda _: None)
_ctrl_c = threading.local()


@contextmanager
def watching(watcher: Callable[[str], None]) -> Iterator[None]:
    """While this thread waits, `watcher` is told what for, a few times a second. It may raise to cancel."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def uncancelled() -> AbstractContextManager[None]:
    """For work that could not be taken up again, such as what a lane does to find its next task."""
    return watching(lambda _: None)


def tell(doing: str) -> None:
    _watcher.get()(doing)


def heed(*_: object) -> None:
    """Raises the Ctrl-C that `orderly` has held back, if there is one."""
    if vars(_ctrl_c).pop("heard", False):
        raise KeyboardInterrupt


@contextmanager
def orderly() -> Iterator[None]:
    """Holds Ctrl-C back until `heed`, a wait or the end, as one in mid-step would spoil a run. Not a second one."""
    own = signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    if own or threading.current_thread() is not threading.main_thread():
        yield
        return
    outer = _watcher.get()

    def watch(doing: str) -> None:
        heed()
        outer(doing)

    def hear(*_: object) -> None:
        heed()
        _ctrl_c.heard = True

    signal.signal(signal.SIGINT, hear)
    try:
        with watching(watch):
            yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        heed()


def aside(work: Callable[[], T], doing: str) -> T:
    """Does `work` on another thread, so that this one still hears Ctrl-C and its watcher.

    Native code cannot be stopped. If the wait is cancelled, the thread ends as soon as it is back in Python.
    """
    outcome: Future[T] = Future()

    def perform() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=perform, name=doing, daemon=True)
    thread.start()
    try:
        while not wait([outcome], _POLL).done:
            tell(doing)
    except BaseException:
        if not outcome.done():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit))
        raise
    return outcome.result()
