"""The time of one node on the GPU, with compiling and copying kept apart from its kernels."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from onnxscope.backends.gpu import gl
from onnxscope.backends.protocol import Timing


class Timer:
    """Puts a pair of timestamps around each dispatch. GL_TIME_ELAPSED would read 1 ns for any work on llvmpipe."""

    def __init__(self, functions: gl.Functions, *, software: bool) -> None:
        self._gl = functions
        self._software = software
        self._queries: list[int] = []
        self._used = 0
        self._apart = {"compile": 0.0, "transfer": 0.0}
        self._running = False

    def start(self) -> None:
        self._used, self._apart, self._running = 0, dict.fromkeys(self._apart, 0.0), True

    def stamp(self) -> None:
        if self._running:
            if self._used == len(self._queries):
                self._queries.append(gl.generate(self._gl.gen_queries))
            self._gl.query_counter(self._queries[self._used], gl.TIMESTAMP)
            if self._software:
                # In a context that has a framebuffer, as the window's does, llvmpipe takes a timestamp only when it
                # next draws: both of a pair would be taken together, after the dispatch.
                self._gl.finish()
            self._used += 1

    @contextmanager
    def apart(self, account: str) -> Iterator[None]:
        """Charges the enclosed work, dispatches included, to `compile` or `transfer`."""
        running, self._running = self._running, False
        if running and self._used:
            self._gl.finish()  # or the wait for this node's earlier kernels would be charged too
        start, charged = perf_counter(), sum(self._apart.values())
        try:
            yield
        finally:
            self._running = running
            self._apart[account] += perf_counter() - start - (sum(self._apart.values()) - charged)

    def stop(self) -> Timing:
        """Waits for the node's kernels."""
        self._running = False
        value, nanoseconds = ctypes.c_uint64(), 0
        for position, query in enumerate(self._queries[: self._used]):
            self._gl.get_query(query, gl.QUERY_RESULT, ctypes.byref(value))
            nanoseconds += value.value if position % 2 else -value.value
        return Timing(nanoseconds * 1e-9, **self._apart)
