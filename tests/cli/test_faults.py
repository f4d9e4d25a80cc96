"""When the machine fails, a run ends in a message or a visible fallback, and leaves no half-written file."""

import gc
import signal
import subprocess
import sys

import moderngl
import numpy as np
import onnx
import pytest

from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.backends.gpu.context import current_device
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.pool import Pool
from onnxscope.backends.gpu.shader import Variant
from tests.support.control import node
from tests.support.graphs import model_of, ramp

RUN = "run model.onnx --input x=[0,1,2] --save out.npz"


@pytest.fixture(autouse=True)
def model(tmp_path):
    nodes = [node("Neg", ["x"], ["t"]), node("Abs", ["t"], ["y"])]
    onnx.save(model_of(nodes, {"x": ramp(3)}, ["y"]), tmp_path / "model.onnx")


def files(folder):
    return {path.name for path in folder.iterdir()} - {"model.onnx"}


def driver_fails(monkeypatch, error, after):
    """From the first call of the method `after`, the driver reports `error`."""
    method = getattr(*after)

    def failing(*arguments, **keywords):
        monkeypatch.setattr(moderngl.Context, "error", error)
        return method(*arguments, **keywords)

    monkeypatch.setattr(*after, failing)


def test_a_gpu_without_memory_falls_back(cli, monkeypatch):
    gc.collect()
    gc.collect()  # or an earlier test could yet hand its buffers back
    current_device().pool.trim()
    driver_fails(monkeypatch, "GL_OUT_OF_MEMORY", (Pool, "take"))
    status, out, _ = cli(RUN)
    assert status == 0 and "2 steps fell back to the CPU" in out and "the GPU has no memory" in out
    assert np.load("out.npz")["y"].tolist() == [0, 1, 2]


def test_a_shader_that_will_not_compile_falls_back_or_fails_a_strict_run(cli, monkeypatch):
    source = Variant.source
    monkeypatch.setattr(Variant, "source", lambda variant: source(variant) + "\nnot GLSL")
    monkeypatch.setattr(current_device(), "programs", {})
    status, out, _ = cli(RUN)
    assert status == 0 and "did not compile" in out and np.load("out.npz")["y"].tolist() == [0, 1, 2]
    status, _, err = cli(f"{RUN} --strict")
    assert status == 3 and "did not compile" in err and len(err.splitlines()) == 1


@pytest.mark.parametrize(
    ("error", "remedy"), [("GL_UNKNOWN_ERROR", "context may have been lost"), ("GL_OUT_OF_MEMORY", "memory budget")]
)
def test_a_driver_that_fails_mid_run_ends_it_with_a_remedy(error, remedy, cli, monkeypatch, tmp_path):
    driver_fails(monkeypatch, error, (Device, "submit"))
    status, out, err = cli(RUN)
    assert (status, out, len(err.splitlines()), files(tmp_path)) == (3, "", 1, set()) and remedy in err


def test_running_out_of_host_memory(cli, monkeypatch):
    monkeypatch.setattr(CpuBackend, "hold", lambda *_, **__: np.empty(1 << 60, np.uint8))
    status, _, err = cli(f"{RUN} --on cpu")
    assert status == 3 and err.startswith("onnxscope: Out of memory.")


def test_ctrl_c_leaves_the_old_file(cli, monkeypatch, tmp_path):
    (tmp_path / "out.npz").write_text("old")
    monkeypatch.setattr(CpuBackend, "run", lambda *_: signal.raise_signal(signal.SIGINT))
    assert cli(f"{RUN} --on cpu") == (130, "", "onnxscope: interrupted.\n")
    assert files(tmp_path) == {"out.npz"} and (tmp_path / "out.npz").read_text() == "old"


@pytest.mark.parametrize(
    "line",
    [
        "run model.onnx --on cpu --save out",
        "profile model.onnx --on cpu --json out",
        *(f"compare model.onnx -b numpy --{option} out" for option in ("json", "html", "record")),
    ],
)
def test_a_full_disk_leaves_the_old_file(line, tmp_path):
    (tmp_path / "out").write_text("old")
    ended = command("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))", line, tmp_path)
    assert (ended.returncode, ended.stderr) == (2, "onnxscope: Cannot write out: File too large.\n")
    assert files(tmp_path) == {"out"} and (tmp_path / "out").read_text() == "old"


@pytest.mark.parametrize("folder", ["case", "empty"])
def test_extract_on_a_full_disk_leaves_nothing_in_the_way_of_another_try(folder, cli, tmp_path):
    (tmp_path / "empty").mkdir()
    line = f"extract model.onnx --node #0 --to #1 -o {folder}"
    ended = command("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))", line, tmp_path)
    assert (ended.returncode, ended.stderr) == (2, f"onnxscope: Cannot write {folder}/model.onnx: File too large.\n")
    assert files(tmp_path) == {"empty"} and not any((tmp_path / "empty").iterdir())
    assert cli(line)[0] == 0


@pytest.mark.parametrize("line", ["run model.onnx --on cpu --save out", "extract model.onnx --node #0 -o case"])
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_old_file_and_no_other(line, ending, tmp_path):
    (tmp_path / "out").write_text("old")
    setup = f"import pathlib, signal; pathlib.Path.replace = lambda *_: signal.raise_signal({ending:d})"
    assert command(setup, line, tmp_path).returncode == -ending
    assert files(tmp_path) == {"out"} and (tmp_path / "out").read_text() == "old"


def test_python_opens_no_socket_and_unpickles_nothing(tmp_path):
    watch = "sys.addaudithook(lambda event, _: event.startswith(('socket.', 'pickle.')) and print('!', event))"
    ended = command(watch, "compare model.onnx --html out.html --record out.scope", tmp_path)
    assert ended.returncode == 0 and "! " not in ended.stdout


def command(setup, line, folder):
    program = f"import sys; from onnxscope_app.__main__ import main; {setup}; main()"
    return subprocess.run(
        [sys.executable, "-B", "-c", program, *line.split()], cwd=folder, capture_output=True, text=True, check=False
    )
