"""The child process: serves its parent's requests with one runtime, and ends when its parent does."""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from dataclasses import asdict
from time import perf_counter, sleep
from typing import Any, NoReturn

import numpy as np

from onnxscope.runtimes import wire
from onnxscope.runtimes.interface import Compiled, Declined, NoDevice, Options, Runtime, Source, Unusable

_PR_SET_PDEATHSIG = 1


class Host:
    """Each public method is a request."""

    def __init__(self, arena: wire.Arena) -> None:
        self._arena = arena
        self._compiled: dict[int, Compiled] = {}

    def installed(self, module: str) -> Any:
        return _runtime(module).installed()

    def open(self, module: str, target: str, options: Options, sample: Any, operand: Any, product: Any) -> Any:
        x, expected = (self._arena.get(entry, copy=True) for entry in (operand, product))

        def probe(compiled: Compiled) -> float:
            return float(np.linalg.norm(compiled({"x": x})[0][0] - expected) / np.linalg.norm(expected))

        self._runtime = _runtime(module)(target, options, probe, self._source(sample))
        return asdict(self._runtime.facts)

    def compile(self, number: int, model: Any, options: Options, op: str) -> float:
        source, start = self._source(model), perf_counter()
        self._compiled[number] = self._runtime.compile(source, options, op)
        return perf_counter() - start

    def forget(self, number: int) -> None:
        del self._compiled[number]

    def run(self, number: int, feeds: dict[str, Any]) -> Any:
        results, seconds = self._compiled[number](self._feeds(feeds))
        self._arena.end = 0
        if len(results) > 1 or (results and isinstance(results[0], list)):
            results = [_detached(result) for result in results]
        return [self._arena.put(result) for result in results], self._arena.end, seconds

    def profile(self, model: Any, options: Options, feeds: dict[str, Any], runs: int) -> Any:
        kernels = self._runtime.profile(self._source(model), options, self._feeds(feeds), runs)
        return [asdict(kernel) for kernel in kernels]

    def _source(self, model: Any) -> Source:
        return model if isinstance(model, str) else bytes(self._arena.get(model, copy=False))

    def _feeds(self, feeds: dict[str, Any]) -> dict[str, Any]:
        return {name: self._arena.get(entry, copy=False) for name, entry in feeds.items()}


def _detached(value: Any) -> Any:
    """A result may be a view of an input, which writing an earlier result would overwrite."""
    if isinstance(value, list):
        return [_detached(item) for item in value]
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.owndata else value


def _runtime(module: str) -> type[Runtime]:
    found: type[Runtime] = importlib.import_module(f"onnxscope.runtimes.{module}").RUNTIME
    return found


def serve(shared: str) -> None:
    if sys.platform == "linux":  # A runtime that hangs while it holds the GIL would keep `_watch` from running.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # Whatever the runtime prints goes to the log, and whatever it reads is empty.
    incoming, outgoing = wire.Inbox(os.dup(0)), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    host = Host(wire.Arena(os.open(shared, os.O_RDWR | getattr(os, "O_TEMPORARY", 0))))
    threading.Thread(target=_watch, args=(outgoing.fileno(),), daemon=True).start()
    while True:
        try:
            if (request := incoming.poll()) is None:
                continue
        except EOFError:
            _end()
        verb, arguments = json.loads(request)
        try:
            reply = "done", getattr(host, verb)(**arguments)
        except ModuleNotFoundError as error:
            reply = "missing", error.name
        except (Declined, NoDevice, Unusable) as error:
            reply = type(error).__name__, str(error)
        except Exception as error:
            reply = "failed", str(error) if type(error) is RuntimeError else f"{type(error).__name__}: {error}"
        wire.send(outgoing, reply)


def _watch(pipe: int) -> None:
    """Notices in the middle of a request that the parent has gone."""
    with suppress(OSError):
        while True:
            sleep(0.5)
            os.write(pipe, wire.TICK)
    _end()


def _end() -> NoReturn:
    if sys.platform != "win32" and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)  # with whatever the runtime has started
    os._exit(0)
