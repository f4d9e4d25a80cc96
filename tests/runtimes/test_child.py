"""The child process: what it carries, and how it ends."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import onnxscope
from onnxscope import waiting
from onnxscope.runtimes import wire
from tests.support.runtimes import engine, parsed

MODEL = "(float[4] x) => (float[4] y) { a = Neg(x) b = Erf(a) y = Exp(b) }"
X = {"x": np.float32([1, -2, 3, 0.5])}


def alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def script(tmp_path, run, before=""):
    text = f"import os, sys, numpy as np\n{before}\nclass Engine:\n    def prepare(model): return Engine\n"
    (tmp_path / "mine.py").write_text(f"{text}    def run(inputs):\n        {run}\n")
    return f"py:{tmp_path / 'mine.py'}"


def test_every_kind_of_value_crosses_the_arena(tmp_path):
    random, types = np.random.default_rng(0), [bool, np.int8, np.uint64, np.float16, ">f4", ml_dtypes.bfloat16, complex]
    with (tmp_path / "shared").open("w+b") as file:
        writer, reader = wire.Arena(file.fileno()), wire.Arena(file.fileno())
        arrays = [random.uniform(0, 9, random.integers(0, 30, rank)).astype(t).T for t in types for rank in range(4)]
        arrays.append(np.array([["é", ""], ["\n", "\0"]], object))
        *back, mapping, nothing = reader.get(writer.put([*arrays, {3: np.float32(0.5)}, None]), copy=True)
    assert (mapping, nothing) == ({3: 0.5}, None)
    for array, other in zip(arrays, back, strict=True):
        np.testing.assert_array_equal(other, array, strict=True)


def test_results_that_are_views_of_the_inputs_stay_apart():
    model = parsed("(float[64] a, float[64] b) => (float[64] y, float[64] z) { y = Identity(b) z = Identity(a) }")
    feeds = {"a": np.zeros(64, "f4"), "b": np.ones(64, "f4")}
    for lane in ("ort-fused", "openvino-fused:CPU,precision=f32"):
        assert [array.sum() for array in onnxscope.run(model, feeds, on=lane).values()] == [64, 0]


def test_an_engine_may_print_read_and_write_to_its_inputs(tmp_path):
    lane = script(tmp_path, "print(sys.stdin.read()); inputs[0] *= -1; return inputs", before="print('hello')")
    model = parsed("(float[4] x) => (float[4] y) { a = Neg(x) b = Neg(a) y = Neg(b) }")
    np.testing.assert_array_equal(onnxscope.run(model, X, on=lane, strict=True)["y"], -X["x"])


def test_a_python_without_memfd_create_runs_a_runtime(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    model = parsed("(float[2] x) => (float[2] y) { y = Neg(x) }")
    assert onnxscope.run(model, {"x": np.float32([1, -2])}, on="ort:CPU")["y"].tolist() == [-1, 2]


def test_no_runtime_has_its_telemetry_on(tmp_path, monkeypatch):
    for name in ("ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT"):
        monkeypatch.setenv(name, "0")
    lane = script(tmp_path, "return [np.float32([v for k, v in os.environ.items() if 'TELEMETRY' in k][:2] * 2)]")
    assert onnxscope.run(parsed(MODEL), X, on=lane)["y"].tolist() == [1] * 4


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        ("return inputs[0]", "must return a list"),
        ("return []", "0 results for 1"),
        ("return [object()]", "not a tensor"),
    ],
)
def test_an_engine_that_breaks_the_interface_is_told_how(tmp_path, run, reason):
    with pytest.raises(onnxscope.FallbackError, match=reason):
        onnxscope.run(parsed(MODEL), X, on=script(tmp_path, run), strict=True)


@pytest.mark.parametrize(
    "reply", ["{", "[1]", '["done", 5]', '["done", [[{"at": 99999999, "type": "<f4", "shape": [4]}], 0, 0]]']
)
def test_a_damaged_reply_is_a_crash(tmp_path, reply):
    before = "from onnxscope.runtimes import wire"
    lane = script(tmp_path, f"wire.json = type('J', (), dict(dumps=lambda _: {reply!r})); return inputs", before)
    with pytest.raises(onnxscope.DeviceError, match=r"On a \(Neg\), .* reply cannot be read"):
        onnxscope.run(parsed(MODEL), X, on=lane)


@pytest.mark.parametrize(
    ("lane", "message"),
    [
        ("py:nowhere.py", "no such Python file"),
        ("py:no_such_package.engine", "needs the module no_such_package"),
        ("py:json", "needs a function prepare"),
        ("py", "Name the engine"),
        ("ort:CPU,python=/nowhere/python", "Cannot start python=/nowhere/python"),
        ("ort:CPU,python=/bin/false", "Python 3.10 or newer"),
        ("ort:CPU,use_tf32=0", "no option use_tf32"),
        ("ort:CPU,optimisation=most", "one of off, basic"),
        ("openvino:TPU", "Those installed are: CPU"),
        ("openvino:CPU,NO_SUCH=1", "NO_SUCH"),
    ],
)
def test_a_lane_that_cannot_start_says_why(lane, message):
    with pytest.raises(onnxscope.InputError, match=message):
        onnxscope.compare(parsed(MODEL), X, b=lane)


def test_a_hang_can_be_cancelled_and_the_history_survives(tmp_path):
    def cancel(doing):
        if "run b" in doing:
            raise TimeoutError

    with onnxscope.Debugger(parsed(MODEL), X, b=engine(hang="Erf", log=tmp_path / "log")) as debugger:
        with waiting.watching(cancel), pytest.raises(TimeoutError):
            debugger.run()
        assert not alive((tmp_path / "log").read_text().split()[0])
        assert debugger.cursor == 1 and debugger.tensor("a", "b").tolist() == (-X["x"]).tolist()


def test_closing_ends_the_child(tmp_path):
    onnxscope.compare(parsed(MODEL), X, b=engine(log=tmp_path / "log"))
    assert not alive((tmp_path / "log").read_text().split()[0])


@pytest.mark.parametrize("fault", ["hang", "spin"])
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_no_child_outlives_its_parent(tmp_path, fault, ending):
    onnx.save(parsed(MODEL), tmp_path / "model.onnx")
    log = tmp_path / "log"
    line = ["-m", "onnxscope_app", "compare", tmp_path / "model.onnx", "-b", engine(log=log, **{fault: "Neg"})]
    with subprocess.Popen([sys.executable, *line], stderr=subprocess.PIPE, text=True) as parent:
        wait_for(lambda: log.exists() and log.read_text())
        child = log.read_text().split()[0]
        time.sleep(0.6)
        assert alive(child)
        os.kill(parent.pid, ending)
        said = parent.stderr.read()
    wait_for(lambda: not alive(child))
    assert ending != signal.SIGINT or (parent.returncode == 130 and "to run a. If that hangs" in said)


def test_a_debugger_outlives_the_thread_that_opened_it():
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        debugger = pool.submit(onnxscope.Debugger, parsed(MODEL), X, b=engine()).result()
    with debugger:
        report = debugger.report()
    assert report.verdict == "match" and not any("failed once" in note for note in report.notes)
