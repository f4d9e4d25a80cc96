"""A runtime in a child process, as its parent sees it. After a crash the next request starts another."""

from __future__ import annotations

import itertools
import json
import math
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from time import monotonic, sleep
from typing import IO, Any, Literal

import msgspec
import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnxscope import text, waiting
from onnxscope.errors import DeviceError, InputError
from onnxscope.model.weights import stored_tensors
from onnxscope.runtimes import wire
from onnxscope.runtimes.interface import OWN, Facts, Feeds, Kernel, Options

_START = """
import importlib.util, os, sys
folder = sys.argv[1]
sys.path[:] = filter(None, sys.path)
spec = importlib.util.spec_from_file_location("onnxscope", os.path.join(folder, "__init__.py"))
sys.modules["onnxscope"] = importlib.util.module_from_spec(spec)
importlib.import_module("onnxscope.runtimes.host").serve(sys.argv[2])
"""
"""Loads this package by its place. Its folder's parent on the path would hide the other environment's runtimes."""
_QUIET = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1", "NNCF_CI": "1"}
_EXTRAS = {"onnxruntime_ep_webgpu": "webgpu", "openvino": "openvino"}
_WINDOWS_ENDINGS = {0xC0000005: "access violation", 0xC00000FD: "stack overflow", 0xC0000409: "SIGABRT"}
_POLL = 0.1
_START_SECONDS = 120
"""The least that `timeout` allows for importing a runtime and finding its device."""
_MOST_COMPILED = 4096
_INLINE_BYTES = 3 << 29
"""A protobuf ends at 2 GB. Weights larger than this in all go through a file."""


class Failure(Exception):
    """Its text goes on from the runtime's name, unless it is `declined` or `refused`: then it is the runtime's own."""

    def __init__(self, kind: Literal["declined", "refused", "crashed", "hung"], words: str) -> None:
        super().__init__(words)
        self.kind = kind

    @property
    def fatal(self) -> bool:
        return self.kind in ("crashed", "hung")


class _Process:
    def __init__(self, python: str) -> None:
        self.compiled: dict[Hashable, int] = {}
        self.used = False
        self.placed: list[tuple[Any, Any]] = []
        """The last results, which still lie at the start of the arena, with their entries."""
        with ExitStack() as stack:
            self.log = stack.enter_context(tempfile.TemporaryFile("a+b"))
            # /dev/shm is 64 MB in a container. conda's Python is built for a glibc that has no memfd_create.
            if sys.platform == "linux" and hasattr(os, "memfd_create"):
                shared: IO[bytes] = stack.enter_context(os.fdopen(os.memfd_create("onnxscope"), "r+b"))
                name, passed = f"/proc/self/fd/{shared.fileno()}", [shared.fileno()]
            else:
                shared = stack.enter_context(tempfile.NamedTemporaryFile(prefix="onnxscope"))
                name, passed = shared.name, []
            self.arena = wire.Arena(shared.fileno())
            command = [python, "-u", "-c", _START, str(Path(__file__).parents[1]), name]
            reading, writing = os.pipe()
            stack.callback(os.close, reading)
            self.replies, outcome = wire.Inbox(reading), queue.SimpleQueue[subprocess.Popen[bytes] | OSError]()
            threading.Thread(target=_attend, args=(command, passed, self.log, writing, outcome), daemon=True).start()
            started = outcome.get()
            if isinstance(started, OSError):
                raise InputError(f"Cannot start python={python}: {started.strerror}. Name a Python interpreter.")
            self.popen: subprocess.Popen[bytes] = started
            stack.callback(_kill, started)
            self.stop = weakref.finalize(self, stack.pop_all().close)


def _attend(command: list[str], passed: list[int], log: IO[bytes], pipe: int, outcome: queue.SimpleQueue[Any]) -> None:
    """Starts the child. Linux kills it when the thread that started it ends, so this one lasts as long.

    Windows cannot read a pipe with a timeout, and a thread that relays the replies doubles a node's overhead. So the
    caller reads them itself, and ticks from here wake it.
    """
    settings: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": pipe, "stderr": log, "env": os.environ | _QUIET}
    try:  # In a session of its own, Ctrl-C does not look like its crash.
        outcome.put(child := subprocess.Popen(command, **settings, pass_fds=passed, start_new_session=True))
        while child.poll() is None:
            os.write(pipe, wire.TICK)
            sleep(_POLL)
    except OSError as error:
        outcome.put(error)
    finally:
        os.close(pipe)


def _kill(child: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        if sys.platform != "win32":
            os.killpg(child.pid, signal.SIGKILL)
    child.kill()
    child.wait()
    with suppress(OSError):
        assert child.stdin
        child.stdin.close()


class Child:
    def __init__(
        self, name: str, module: str, target: str, options: Options, python: str = "", timeout: float = math.inf
    ) -> None:
        """`module` is the runtime's file in this package, and `name` is what messages call it."""
        self.name = name
        self._opening = {"module": module, "target": target, "options": dict(options)}
        self._options = options
        self._python = python
        self._timeout = timeout
        self._process: _Process | None = None
        self._numbers = itertools.count()
        self.facts = Facts(name)
        """Known once it is open."""

    def open(self) -> None:
        x, w = np.random.default_rng(0).standard_normal((2, 256, 256), np.float32)
        ports = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, x.shape)] for name in "xy"]
        node, weight = helper.make_node("MatMul", ["x", "w"], ["y"]), numpy_helper.from_array(w, "w")
        graph = helper.make_graph([node], "sample", ports[0], ports[1], [weight])
        sample = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
        with self._starting() as process, self._source(sample) as source:
            tensors = {"sample": source, "operand": process.arena.put(x), "product": process.arena.put(x @ w)}
            self.facts = self._ask("open", "start", Facts, **self._opening, **tensors)

    def installed(self) -> tuple[str, list[str]]:
        try:
            with self._starting():
                found: tuple[str, list[str]] = self._ask(
                    "installed", "start", tuple[str, list[str]], module=self._opening["module"]
                )
                return found
        finally:
            self.close()

    def close(self) -> None:
        if self._process:
            self._process.stop()
        self._process = None

    @property
    def fresh(self) -> bool:
        """No model has been compiled in its process."""
        return not (self._process and self._process.used)

    def has(self, key: Hashable) -> bool:
        return self._process is not None and key in self._process.compiled

    def compile(self, key: Hashable, model: onnx.ModelProto, what: str, options: Options = OWN, op: str = "") -> float:
        """Keeps it under `key`, and gives the seconds that it took. `options` replace the lane's own."""
        process, number = self._ready(), next(self._numbers)
        process.used = True
        if len(process.compiled) >= _MOST_COMPILED:
            self.forget(next(iter(process.compiled)))
        with self._source(model) as source:
            arguments = {"number": number, "model": source, "options": {**self._options, **options}, "op": op}
            seconds: float = self._ask("compile", f"compile {what}", float, **arguments)
        process.compiled[key] = number
        return seconds

    def forget(self, key: Hashable) -> None:
        if self._process and key in self._process.compiled:
            self._ask("forget", "free a model", None, number=self._process.compiled.pop(key))

    def run(self, key: Hashable, feeds: Feeds, what: str) -> tuple[list[Any], float]:
        process = self._ready()
        arena, placed = process.arena, {id(value): entry for value, entry in process.placed}
        if placed.keys().isdisjoint(map(id, feeds.values())):
            arena.end = 0
        given, process.placed = {name: arena.put(value, placed) for name, value in feeds.items()}, []
        reply = tuple[list[Any], int, float]
        entries, arena.end, seconds = self._ask("run", f"run {what}", reply, number=process.compiled[key], feeds=given)
        with self._trusting():
            # Copied, so that a runtime which scribbles over its memory cannot reach the history.
            results = [arena.get(entry, copy=True) for entry in entries]
        process.placed = list(zip(results, entries, strict=True))
        return results, seconds

    def run_anew(
        self, model: onnx.ModelProto, feeds: Feeds, what: str, options: Options, runs: int
    ) -> list[dict[str, Any]]:
        """The outputs of each run of a model that is compiled for the purpose."""
        names = [output.name for output in model.graph.output]
        self.compile(None, model, what, options)
        try:
            each = [self.run(None, feeds, what)[0] for _ in range(runs)]
        finally:
            self.forget(None)
        if counts := {len(results) for results in each} - {len(names)}:
            raise Failure("refused", f"it gave {counts.pop()} results for {len(names)} outputs")
        return [dict(zip(names, results, strict=True)) for results in each]

    def profile(self, model: onnx.ModelProto, feeds: Feeds, runs: int) -> Sequence[Kernel]:
        arena = self._ready().arena
        with self._source(model) as source:
            given = {name: arena.put(value) for name, value in feeds.items()}
            arguments = {"model": source, "options": dict(self._options), "feeds": given, "runs": runs}
            kernels: list[Kernel] = self._ask("profile", "profile the model", list[Kernel], **arguments)
        return kernels

    def _ready(self) -> _Process:
        if not self._process:
            self.open()
        assert self._process
        return self._process

    @contextmanager
    def _starting(self) -> Iterator[_Process]:
        self._process = _Process(str(Path(self._python).expanduser()) if self._python else sys.executable)
        try:
            yield self._process
        except BaseException as error:
            self.close()
            if isinstance(error, Failure):
                unfit = " It needs Python 3.10 or newer, with numpy." if self._python and error.fatal else ""
                raise InputError(f"{self.name} cannot start: {'it ' * error.fatal}{error}.{unfit}") from error
            raise

    @contextmanager
    def _source(self, model: onnx.ModelProto) -> Iterator[Any]:
        """Puts it at the start of the arena, or in a file if it must."""
        assert self._process
        self._process.arena.end, self._process.placed = 0, []
        if sum(map(_nbytes, stored_tensors(model))) < _INLINE_BYTES:
            yield self._process.arena.put(np.frombuffer(model.SerializeToString(), np.uint8))
            return
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            moved = onnx.ModelProto()
            moved.CopyFrom(model)
            path = str(Path(folder) / "model.onnx")
            onnx.save_model(moved, path, save_as_external_data=True, convert_attribute=True)
            yield path

    @contextmanager
    def _trusting(self) -> Iterator[None]:
        """Around the reading of a reply, which a runtime that corrupts its process may have damaged."""
        try:
            yield
        except (ValueError, TypeError, LookupError, OverflowError, MemoryError, msgspec.MsgspecError) as error:
            self.close()
            raise Failure("crashed", "damaged its own process, whose reply cannot be read") from error

    def _ask(self, verb: str, doing: str, reply: Any, **arguments: Any) -> Any:
        process = self._process
        assert process and process.popen.stdin
        logged = os.fstat(process.log.fileno()).st_size
        try:
            with suppress(OSError):  # It has died, as its reply will show.
                wire.send(process.popen.stdin, (verb, arguments))
            line = self._wait(process, doing)
            if line is None:
                process.log.seek(max(logged, os.fstat(process.log.fileno()).st_size - 2000))
                raise Failure("crashed", _obituary(process.popen.poll(), process.log.read()))
        except BaseException:
            self.close()
            raise
        with self._trusting():
            status, answer = json.loads(line)
            if status == "done":
                return msgspec.convert(answer, reply)
        words = " ".join(str(answer).split()).rstrip(".")[:600]
        if status == "missing" and doing == "start":
            raise InputError(f"{self.name} needs the module {words}. {self._advice(words)}")
        if status in ("Unusable", "NoDevice"):
            raise (InputError if status == "Unusable" else DeviceError)(f"{words}.")
        if status == "Declined":
            raise Failure("declined", words)
        raise Failure("refused", f"it needs the module {words}" if status == "missing" else words)

    def _wait(self, process: _Process, doing: str) -> bytes | None:
        start, limit = monotonic(), max(self._timeout, _START_SECONDS if doing == "start" else 0)
        with suppress(EOFError):
            while process.popen.poll() is None:  # Its own child may hold the pipe open.
                if (line := process.replies.poll()) is not None:
                    return line
                if (waited := monotonic() - start) >= limit:
                    raise Failure("hung", f"gives no answer within timeout={limit:g} seconds")
                if waited > _POLL:
                    waiting.tell(f"waiting for {self.name} to {doing}")
        return None

    def _advice(self, module: str) -> str:
        package = module.partition(".")[0]
        if package not in (*_EXTRAS, "onnx", "onnxruntime"):
            return f"Install it for {self._python or sys.executable}, or name another interpreter with python=PATH."
        line = text.command([self._python or sys.executable, "-m", "pip", "install", package.replace("_", "-")])
        extra = (
            f'`pip install ".[{_EXTRAS[package]}]"` in the clone, or ' * (not self._python)
            if package in _EXTRAS
            else ""
        )
        return f"Install it with {extra}`{line}`."


def _nbytes(tensor: onnx.TensorProto) -> int:
    return math.prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize


def _obituary(status: int | None, log: bytes) -> str:
    names: Mapping[int, str] = {-number: number.name for number in signal.Signals}
    how = names.get(status or 0) or _WINDOWS_ENDINGS.get(status or 0) or f"exit status {status}"
    last = next(filter(None, map(str.strip, reversed(log.decode(errors="replace").splitlines()))), "")
    return f"{'aborts' if how == 'SIGABRT' else 'crashes'} ({how})" + (f", saying “{last[:300]}”" if last else "")
