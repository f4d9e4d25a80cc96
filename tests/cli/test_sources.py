"""No command writes over a file that its run reads."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from onnxscope.backends.cpu.backend import CpuBackend
from tests.support.control import node
from tests.support.graphs import model_of, ramp


@pytest.fixture(autouse=True)
def sources(cli):
    for name in ("m", "twin"):
        model = model_of([node("Add", ["x", "w"], ["y"])], {"x": ramp(3)}, ["y"], {"w": ramp(3)})
        onnx.save(model, f"{name}.onnx", save_as_external_data=True, location=f"{name}.data", size_threshold=0)
    for name in ("x.npy", "one/x.npy", "many/1.npy", "many/2.npy", "dump/y.npy", "elsewhere/x.npy"):
        Path(name).parent.mkdir(exist_ok=True)
        np.save(name, ramp(3))
    for name in ("engine.py", "helper.py", "own/engine.py"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("# the user's")
    np.savez("in.npz", x=ramp(3))
    np.savez("dump.npz", y=ramp(3))
    ramp(3).tofile("x.bin")
    Path("soft").symlink_to("m.onnx")
    Path("hard").hardlink_to("m.onnx")
    Path("sets").mkdir()
    Path("sets/test_data_set_0").symlink_to("../elsewhere")
    assert cli("compare m.onnx -b numpy --record run.onnxscope")[0] == 0


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        *(f"compare m.onnx -b numpy --{option} m.onnx" for option in ("json", "html", "trace", "record")),
        *(f"profile m.onnx --on cpu --{option} m.onnx" for option in ("json", "trace")),
        *(f"run m.onnx --on cpu --save {name}" for name in ("m.onnx", "m.data", "soft", "hard", "one/../m.onnx")),
        "run soft --on cpu --save m.onnx",
        "compare m.onnx twin.onnx --json twin.onnx",
        "compare m.onnx twin.onnx --json twin.data",
        "compare run.onnxscope --json run.onnxscope",
        "run m.onnx --on cpu --inputs in.npz --save in.npz",
        "run m.onnx --on cpu --input x=x.npy --save x.npy",
        "run m.onnx --on cpu --input x=x.bin,shape=3 --save x.bin",
        "run m.onnx --on cpu --inputs one --save one/x.npy",
        "run m.onnx --on cpu --inputs sets --save elsewhere/x.npy",
        "compare m.onnx -b numpy --inputs many --json many/2.npy",
        "compare m.onnx -b file:dump.npz --json dump.npz",
        "compare m.onnx -b file:dump --json dump/y.npy",
        "compare m.onnx -b py:engine --json engine.py",
        "compare m.onnx -b py:engine.py --json helper.py",
        "compare m.onnx -b py-fused:own.engine --json own/engine.py",
        "fix-fp16 m.onnx --inputs in.npz -o in.npz",
    ],
)
def test_a_source_is_refused_before_any_node_runs(line, cli, monkeypatch):
    before = contents()
    monkeypatch.setattr(CpuBackend, "run", lambda *_: pytest.fail("A node ran."))
    status, out, err = cli(line)
    assert (status, out, err.count("\n")) == (2, "", 1) and "which this run reads" in err
    assert contents() == before


@pytest.mark.parametrize(
    "line",
    [
        "run m.onnx --on cpu --input x=[1,2,3] --save in.npz",
        "compare m.onnx -b numpy --inputs many --html many/report.html",
        "compare demo -b numpy --json demo",
    ],
)
def test_any_other_file_is_replaced(line, cli):
    target = Path(line.split()[-1])
    target.write_text("old")
    assert cli(line)[0] == 0 and target.read_bytes() != b"old"


def test_two_results_do_not_share_a_file(cli):
    status, _, err = cli("compare m.onnx -b numpy --json out --html one/../out")
    assert status == 2 and "Two results" in err and not Path("out").exists()
