"""Long work that needs no engine, and must not wait behind it."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from PySide6.QtCore import QObject, QTimer

T = TypeVar("T")


class Background(QObject):
    """Answers are polled for, so that a thread which outlives its owner never touches Qt."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._running: dict[Future[Any], Callable[[Future[Any]], object]] = {}
        self._polling = QTimer(self, interval=10)
        self._polling.timeout.connect(self._collect)

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def start(self, work: Callable[[], T], done: Callable[[Future[T]], object]) -> None:
        """On a thread that ends with the work."""
        pool = ThreadPoolExecutor(1)
        self._running[pool.submit(work)] = done
        pool.shutdown(wait=False)
        self._polling.start()

    def forget(self) -> None:
        self._running.clear()

    def _collect(self) -> None:
        while future := next(filter(Future.done, self._running), None):
            self._running.pop(future)(future)
        if not self._running:
            self._polling.stop()
