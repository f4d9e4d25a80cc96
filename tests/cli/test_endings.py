"""A crash names its node, and Ctrl-C and Cancel are heard wherever the process is."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxscope
from onnxscope import trail, waiting
from onnxscope.backends.cpu import reference
from tests.support.control import node
from tests.support.graphs import model_of, one_node, ramp
from tests.support.runtimes import parsed

PATIENCE = 30
"""Seconds. What is interrupted here would take many minutes."""


def start(setup, line, folder):
    program = f"import ctypes, os, signal, sys\n{setup}\nfrom onnxscope_app.__main__ import main\nmain()"
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-c", program, *line.split()], cwd=folder, stdout=pipe, stderr=pipe)


def end(process):
    try:
        said = process.communicate(timeout=PATIENCE)[1]
    finally:
        process.kill()
    return process.returncode, said.decode()


@pytest.fixture
def folder(tmp_path):
    nodes = [node("Neg", ["x"], ["t"]), onnx.helper.make_node("Abs", ["t"], ["y"], "culprit\x1b[2J")]
    onnx.save(model_of(nodes, {"x": ramp(3)}, ["y"]), tmp_path / "model.onnx")
    return tmp_path


def test_a_reader_that_leaves_early_changes_neither_the_status_nor_the_files(folder):
    with start("", "compare model.onnx -b cpu --json out.json", folder) as process:
        process.stdout.close()
        assert (process.wait(PATIENCE), process.stderr.read()) == (0, b"") and (folder / "out.json").exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
@pytest.mark.parametrize("buffered", [True, False])
@pytest.mark.parametrize("streams", [[1], [1, 2]])
@pytest.mark.parametrize("line", ["compare model.onnx -b cpu", "--help"])
def test_a_log_on_a_full_disk_gives_one_message_and_no_verdicts_status(line, streams, buffered, folder, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", "" if buffered else "1")
    setup = f"for stream in {streams}: os.dup2(os.open('/dev/full', os.O_WRONLY), stream)"
    said = "" if 2 in streams else "onnxscope: Cannot go on: No space left on device.\n"
    assert end(start(setup, line, folder)) == (2, said)


def test_a_program_that_runs_a_command_keeps_its_own_status_and_exit_hooks(folder):
    program = """import atexit, contextlib, runpy, sys
atexit.register(print, "tidied")
with contextlib.suppress(SystemExit):
    runpy.run_module("onnxscope_app", run_name="__main__")
sys.exit(7)"""
    line = [sys.executable, "-c", program, "compare", "model.onnx", "-b", "cpu"]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert (done.returncode, done.stdout.split()[-1]) == (7, "tidied")


@pytest.mark.parametrize(
    ("lane", "backend", "crash", "ending"),
    [
        ("cpu", "cpu.backend import CpuBackend", "ctypes.string_at(0)", signal.SIGSEGV),
        ("cpu", "cpu.backend import CpuBackend", "os.kill(os.getpid(), 9)", signal.SIGKILL),
        ("gpu", "gpu.backend import GpuBackend", "os.abort()", signal.SIGABRT),
    ],
)
def test_a_crash_names_the_node_and_leaves_no_file(lane, backend, crash, ending, folder):
    setup = f"from onnxscope.backends.{backend} as B; run = B._perform\n"
    setup += f"B._perform = lambda self, node, x: {crash} if node.op == 'Abs' else run(self, node, x)"
    status, said = end(start(setup, f"run model.onnx --on {lane} --save out.npz", folder))
    assert status == -ending and said.startswith(f"onnxscope: died while running culprit\\x1b[2J (Abs) on {lane}.")
    assert [path.name for path in folder.iterdir()] == ["model.onnx"]


def test_a_crash_between_nodes_accuses_none(folder):
    setup = "from onnxscope.lanes.lane import Lane; Lane.advance = lambda _: os.abort()"
    assert end(start(setup, "run model.onnx --on cpu", folder)) == (-signal.SIGABRT, "")


def test_a_trail_has_the_node_only_while_it_runs(tmp_path, monkeypatch):
    path, seen, run = tmp_path / "trail", [], reference.run
    monkeypatch.setattr(reference, "run", lambda *given: seen.append(trail.left_in(path)) or run(*given))
    with path.open("w+b") as file, trail.keeping(file):
        onnxscope.run(*one_node("Neg", ramp(3)), on="numpy")
    assert (seen, trail.left_in(path)) == (["Neg#0 (Neg) on numpy"], "")


@pytest.mark.parametrize("module", ["click", "numpy._core._multiarray_umath", "onnxruntime.capi._pybind_state"])
def test_ctrl_c_during_start_up_prints_no_traceback(module, folder):
    setup = f"sys.addaudithook(lambda event, x: event == 'import' and x[0] == {module!r} and signal.raise_signal(2))"
    assert end(start(setup, "run model.onnx --on cpu", folder)) == (130, "onnxscope: interrupted.\n")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_native_code_that_never_returns(ending, folder):
    setup = "import hashlib; from onnxscope.backends.cpu.backend import CpuBackend\n"
    setup += "CpuBackend._perform = lambda *_: print(flush=True) or hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)"
    process = start(setup, "run model.onnx --on cpu --save out.npz", folder)
    process.stdout.readline()
    threading.Timer(0.2, process.send_signal, [ending]).start()
    status, said = end(process)
    assert status in (128 + ending, -ending) and said == "onnxscope: interrupted.\n" * (ending == signal.SIGINT)
    assert [path.name for path in folder.iterdir()] == ["model.onnx"]


def test_ctrl_c_is_heard_inside_onnxruntime(tmp_path):
    corners = np.arange(1_000_000, dtype=np.float32).reshape(1, -1, 1) * 2 + np.float32([0, 0, 1, 1])
    model, feeds = one_node("NonMaxSuppression", corners, corners[:, None, :, 0], np.int64([2**40]), np.float32([0.5]))
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", **feeds)
    setup = "from onnxscope import waiting; tell = waiting.tell; waiting.tell = lambda x: tell(x) or print(flush=True)"
    process = start(setup, "run model.onnx --on cpu --inputs in.npz", tmp_path)
    process.stdout.readline()
    os.kill(process.pid, signal.SIGINT)
    status, said = end(process)
    assert status == 130 and said.endswith("interrupted.\n") and "running NonMaxSuppression#0" in said


def test_ctrl_c_ends_an_endless_loop_in_a_whole_model(tmp_path):
    body = "b (int64 i, bool c, float v) => (bool d, float w) { d = Equal(v, v) w = Neg(v) }"
    loop = f'(float x) => (float y) {{ y = Loop<body = {body}>("", go, x) }}'
    onnx.save(parsed(loop, go=True), tmp_path / "model.onnx")
    setup = "from onnxscope import waiting; tell = waiting.tell\n"
    setup += "waiting.tell = lambda x: tell(x) or 'to run' in x and print(flush=True)"
    process = start(setup, "run model.onnx --on ort-fused", tmp_path)
    process.stdout.readline()
    os.kill(process.pid, signal.SIGINT)
    status, said = end(process)
    assert status == 130 and "waiting for ort-fused to run the whole model" in said


def test_cancel_ends_a_long_node_and_the_run_can_go_on(monkeypatch):
    class Cancelled(Exception):
        pass

    def cancel(doing):
        threads.extend(thread for thread in threading.enumerate() if thread.name == doing)
        raise Cancelled

    def endless(*_):
        while True:
            pass

    threads, x = [], ramp(300, 300)
    with onnxscope.Debugger(*one_node("Neg", x), a="numpy", b=None) as debugger:
        with monkeypatch.context() as patch, waiting.watching(cancel), pytest.raises(Cancelled):
            patch.setattr(reference, "run", endless)
            debugger.step()
        threads[0].join(PATIENCE)
        assert not threads[0].is_alive()
        debugger.step()
        assert (debugger.tensor("y0") == -x).all()
