"""The time of one node on the GPU, with compiling and copying kept apart from its kernels."""

from __future__ import annotations

import ctypes
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from time import perf_counter

from onnxscope.backends.gpu import gl
from onnxscope.backends.protocol import Timing

_MOST_AHEAD = 128
"""How many nodes the host may queue before it waits for the first of them."""

_FLUSH_EVERY = 16
"""A driver holds commands back until it is told to send them, and telling it costs as much as a node."""
_EARLY_FLUSHES = 1, 8
"""Nodes into a run, so that an idle GPU does not wait for a full batch."""

_NO_TIME = Timing()
_FREE = nullcontext()


class LateTiming(Timing):
    """Of kernels that may still be running. Asking for their time waits for them, on the device's thread."""

    __slots__ = ("_timer", "seconds", "stamps")
    __setattr__ = object.__setattr__
    compile = transfer = 0.0

    def __init__(self, timer: Timer, stamps: list[int]) -> None:
        self._timer = timer
        self.stamps = stamps
        self.seconds: float | None = None

    @property
    def kernel(self) -> float:
        if self.seconds is None:
            self._timer.settle()
        return self.seconds or 0.0

    def settled(self) -> Timing:
        return Timing(self.kernel)


class Timer:
    """Puts pairs of timestamps around dispatches. GL_TIME_ELAPSED would read 1 ns for any work on llvmpipe."""

    def __init__(self, functions: gl.Functions, activate: Callable[[], None], *, software: bool) -> None:
        self.running = False
        """A node is being timed, and this is not work set `apart`."""
        self._timing = False
        self._gl = functions
        self._activate = activate
        self._software = software
        self._spare: list[int] = []
        self._stamps: list[int] = []
        self._late: deque[LateTiming] = deque()
        self._unflushed = 0
        self._apart: dict[str, float] = {}
        self._value = ctypes.c_uint64()
        self._address = ctypes.byref(self._value)

    def start(self) -> None:
        self._apart, self.running, self._timing = {}, True, True

    def stamp(self) -> None:
        if self.running:
            query = self._spare.pop() if self._spare else gl.generate(self._gl.gen_queries)
            self._gl.query_counter(query, gl.TIMESTAMP)
            self._stamps.append(query)
            if self._software:
                # In a context that has a framebuffer, as the window's does, llvmpipe takes a timestamp only when it
                # next draws: both of a pair would be taken together, after the dispatch.
                self._gl.finish()

    def apart(self, account: str) -> AbstractContextManager[None]:
        """Charges the enclosed work, dispatches included, to the `compile` or `transfer` of the node that is timed."""
        return self._charging(account) if self._timing else _FREE

    @contextmanager
    def _charging(self, account: str) -> Iterator[None]:
        running, self.running = self.running, False
        if running and (self._stamps or self._late):
            self._gl.finish()  # or the wait for earlier kernels would be charged too
        start, charged = perf_counter(), sum(self._apart.values())
        try:
            yield
        finally:
            self.running = running
            spent = perf_counter() - start - (sum(self._apart.values()) - charged)
            self._apart[account] = self._apart.get(account, 0.0) + spent

    def stop(self) -> Timing:
        """Does not wait for the node's kernels, unless it has had to wait for something else."""
        stamps, self._stamps, self.running, self._timing = self._stamps, [], False, False
        if self._apart:
            return Timing(self._read(stamps), **self._apart)
        if not stamps:
            return _NO_TIME
        self._late.append(timing := LateTiming(self, stamps))
        self._unflushed += 1
        if self._unflushed == _FLUSH_EVERY or len(self._late) in _EARLY_FLUSHES:
            self._flush()
            self._collect(_MOST_AHEAD)
        return timing

    def settle(self) -> None:
        """Waits for every node that has been timed."""
        self._activate()
        if self._unflushed:  # so that the last nodes run while the times of the first are read
            self._flush()
        self._collect(0)

    def _flush(self) -> None:
        self._unflushed = 0
        self._gl.flush()

    def _collect(self, leave: int) -> None:
        while len(self._late) > leave:
            timing = self._late.popleft()
            timing.seconds = self._read(timing.stamps)

    def _read(self, stamps: list[int]) -> float:
        nanoseconds = 0
        for query in stamps:
            self._gl.get_query(query, gl.QUERY_RESULT, self._address)
            nanoseconds = self._value.value - nanoseconds  # which adds each end and subtracts each start
        self._spare += stamps
        return nanoseconds * 1e-9
