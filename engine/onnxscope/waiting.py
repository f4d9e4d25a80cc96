"""Lets a view show and cancel a long wait for another process, from however deep in the engine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_watcher: ContextVar[Callable[[str], None]] = ContextVar("watcher", default=lambda _: None)


@contextmanager
def watching(watcher: Callable[[str], None]) -> Iterator[None]:
    """While this thread waits, `watcher` is told what for, a few times a second. It may raise to cancel."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def tell(doing: str) -> None:
    _watcher.get()(doing)
