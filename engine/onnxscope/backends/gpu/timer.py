"""The time of one node on the GPU, with compiling and copying kept apart from its kernels."""

from __future__ import annotations

import ctypes
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from time import perf_counter
from typing import TYPE_CHECKING

from onnxscope.backends.gpu import gl
from onnxscope.backends.protocol import Timing

if TYPE_CHECKING:
    from onnxscope.backends.gpu.device import Device

_MOST_AHEAD = 128
"""How many nodes the host may queue before it waits for the first of them."""

_FLUSH_EVERY = 16
"""A driver holds commands back until it is told to send them, and telling it costs as much as a node."""
_EARLY_FLUSHES = 1, 8
"""Nodes into a run, so that an idle GPU does not wait for a full batch."""

_FREE, _NOTHING = nullcontext(), Timing()


class LateTiming(Timing, frozen=True, kw_only=True):
    """Of kernels that may still be running. Asking for their time waits for them, on the device's thread."""

    timer: Timer
    stamps: list[int]
    seconds: list[float]
    """Empty until the timer has read them."""

    @property  # type: ignore[misc]
    def kernel(self) -> float:
        if not self.seconds:
            self.timer.settle()
        return self.seconds[0]

    def settled(self) -> Timing:
        return Timing(self.kernel, self.compile, self.transfer)


class Timer:
    """Puts pairs of timestamps around dispatches. GL_TIME_ELAPSED would read 1 ns for any work on llvmpipe."""

    def __init__(self, gpu: Device) -> None:
        self.running = False
        """A node is being timed, and this is not work set `apart`."""
        self._timing = False
        self._gpu, self._gl = gpu, gpu.gl
        self._spare: list[int] = []
        self._stamps: list[int] = []
        self._late: deque[LateTiming] = deque()
        self._unflushed = 0
        self._apart = _NOTHING
        self._value = ctypes.c_uint64()
        self._address = ctypes.byref(self._value)

    def start(self) -> None:
        self._apart, self.running, self._timing = _NOTHING, True, True

    def stamp(self) -> None:
        if self.running:
            query = self._spare.pop() if self._spare else gl.generate(self._gl.gen_queries)
            self._gl.query_counter(query, gl.TIMESTAMP)
            self._stamps.append(query)
            if self._gpu.software:
                # In a context that has a framebuffer, as the window's does, llvmpipe takes a timestamp only when it
                # next draws: both of a pair would be taken together, after the dispatch.
                self._gl.finish()

    def apart(self, account: str) -> AbstractContextManager[None]:
        """Charges the enclosed work, dispatches included, to the `compile` or `transfer` of the node that is timed."""
        return self._charging(account) if self._timing else _FREE

    @contextmanager
    def _charging(self, account: str) -> Iterator[None]:
        running, self.running = self.running, False
        if running:
            self._gpu.wait()  # or the wait for earlier kernels would be charged too
        start, charged = perf_counter(), self._apart.compile + self._apart.transfer
        try:
            yield
        finally:
            self.running = running
            spent = perf_counter() - start - (self._apart.compile + self._apart.transfer - charged)
            self._apart += Timing(**{account: spent})

    def stop(self) -> Timing:
        """Does not wait for the node's kernels."""
        stamps, self._stamps, self.running, self._timing = self._stamps, [], False, False
        if not stamps:
            return self._apart
        timing = LateTiming(0.0, self._apart.compile, self._apart.transfer, timer=self, stamps=stamps, seconds=[])
        self._late.append(timing)
        self._unflushed += 1
        if self._unflushed == _FLUSH_EVERY or len(self._late) in _EARLY_FLUSHES:
            self._flush()
            self._collect(_MOST_AHEAD)
        return timing

    def settle(self) -> None:
        """Waits for every node that has been timed."""
        self._gpu.activate()
        if self._unflushed:  # so that the last nodes run while the times of the first are read
            self._flush()
        self._collect(0)

    def _flush(self) -> None:
        self._unflushed = 0
        self._gl.flush()

    def _collect(self, leave: int) -> None:
        while len(self._late) > leave:
            timing, nanoseconds = self._late[0], 0
            for query in timing.stamps:
                self._gl.get_query(query, gl.QUERY_RESULT, self._address)
                nanoseconds = self._value.value - nanoseconds  # which adds each end and subtracts each start
            timing.seconds.append(nanoseconds * 1e-9)
            self._spare += self._late.popleft().stamps
