"""`compare` beside Polygraphy and onnxruntime, ranking, a warm pass and growth, with no GPU. Prints a markdown table.

python benchmarks/laptop.py --polygraphy PATH

Needs the development install. PATH is the `polygraphy` command, in an environment with onnx and onnxruntime.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper
from peers import Passes, header, in_turn, judged, require_agreement, row, seconds
from repair import sentences

from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.backends.cpu.runtime import library
from onnxscope.model import load
from onnxscope.tensors import difference, summarise

sys.path.append(str(Path(__file__).parents[1]))
from tests.support import quantised, real_models

ONNXSCOPE = Path(sys.executable).with_name("onnxscope")

# A process starts with its parent's peak memory as its own, so a small one goes in between.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[2:], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
sys.exit(done.stdout[-2000:] if done.returncode != int(sys.argv[1]) else 0)
"""
_PLAIN = """
import sys, numpy, onnxruntime
onnxruntime.InferenceSession(sys.argv[1]).run(None, dict(numpy.load(sys.argv[2])))
"""
_LOADER = "import numpy\ndef load_data():\n    yield dict(numpy.load({!r}))\n"


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def process(*command: object, runs: int = 5, status: int = 0) -> Cost:
    """The quickest of some runs. Each must exit with `status`: by 0 both tools say that the tensors match."""
    launch = [sys.executable, "-c", _LAUNCHER, *map(str, (status, *command))]
    return min(Cost(*map(float, subprocess.check_output(launch).split())) for _ in range(runs))


def quiet_piper(folder: Path) -> tuple[Path, Mapping[str, Any]]:
    """With seeds, so that Polygraphy's two runs draw the same numbers, and no noise, since ours are others."""
    path, feeds = real_models.piper(noise=False)
    model = onnx.load(path)
    for node in model.graph.node:
        if node.op_type.startswith("Random"):
            node.attribute.append(helper.make_attribute("seed", 1.0))
    onnx.save(model, folder / "piper.onnx")
    return folder / "piper.onnx", feeds


def comparisons(name: str, model: Path, feeds: Mapping[str, Any], least: int, polygraphy: str, folder: Path) -> None:
    inputs, loader, saved = folder / "inputs.npz", folder / "loader.py", folder / "saved.json"
    np.savez(inputs, **feeds)
    loader.write_text(_LOADER.format(str(inputs)))
    peer = [polygraphy, "run", model, "--onnxrt", "--onnx-outputs", "mark", "all", "--data-loader-script", loader]
    process(*peer, "--save-outputs", saved, runs=1)
    theirs = process(*peer, "--load-outputs", saved)
    row(f"one run in onnxruntime, {name}", "", str(process(sys.executable, "-c", _PLAIN, model, inputs)), "", "")
    for lane, target in (("cpu", f"{least}×, in less memory"), ("gpu", "faster")):
        ours = process(ONNXSCOPE, "compare", model, "--inputs", inputs, "-b", lane)
        lead = theirs.seconds / ours.seconds
        met = lead > 1 if lane == "gpu" else lead >= least and ours.megabytes < theirs.megabytes
        row(
            f"`compare -b {lane}`, {name}",
            str(ours),
            f"Polygraphy {theirs}",
            *judged(f"{lead:.1f}× faster", target, met),
        )


def rankings(folder: Path) -> None:
    """The whole command, which ends in a mismatch."""
    model, feeds = real_models.minilm()
    np.savez(inputs := folder / "inputs.npz", **feeds)
    onnx.save(quantised.quantised(model, sentences()[::2], "QDQ"), static := folder / "static.onnx")
    for name, twin, target in (("dynamic", real_models.minilm_int8()[0], 2), ("static", static, 10)):
        ours = process(ONNXSCOPE, "compare", model, twin, "--inputs", inputs, status=1)
        row(f"ranking int8 MiniLM's nodes, {name}", str(ours), "", *judged("", f"{target} s", ours.seconds <= target))


def warm_pass(name: str, model: Path, feeds: Mapping[str, Any], target: float) -> None:
    runtime = library()
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    whole = partial(runtime.InferenceSession(model, options).run, None, feeds)
    ours = Passes(model, feeds, "cpu")
    mine, peer = in_turn(11, ours.again, partial(seconds, whole))
    require_agreement(name, ours.output, whole()[0])
    row(
        f"warm `cpu` pass, {name}",
        f"{mine * 1e3:.1f} ms (kernels {ours.kernel * 1e3:.1f})",
        f"onnxruntime {peer * 1e3:.1f} ms",
        *judged(f"{mine / peer:.2f}×", f"{target}×", mine <= target * peer),
    )


def chain(folder: Path, nodes: int, elements: int, lane: str = "gpu") -> Cost:
    steps = [helper.make_node("Add", [f"t{i}", "t0"], [f"t{i + 1}"]) for i in range(nodes)]
    ends = [[helper.make_tensor_value_info(f"t{i}", onnx.TensorProto.FLOAT, [elements])] for i in (0, nodes)]
    model = helper.make_model(helper.make_graph(steps, "chain", *ends), opset_imports=[helper.make_opsetid("", 18)])
    onnx.save(model, folder / "chain.onnx")
    return process(ONNXSCOPE, "compare", folder / "chain.onnx", "-b", lane, runs=3 if lane == "gpu" else 5)


def long_chain(folder: Path) -> None:
    ours = chain(folder, 10_000, 4096, "cpu")
    np.savez(inputs := folder / "inputs.npz", t0=np.ones(4096, np.float32))
    theirs = process(sys.executable, "-c", _PLAIN, folder / "chain.onnx", inputs)
    ratio = ours.seconds / theirs.seconds
    verdict = judged(f"{ratio:.1f}×", "2.5×", ratio <= 2.5)
    row("`compare -b cpu`, a chain of 10,000 Adds", str(ours), f"one run in onnxruntime {theirs}", *verdict)

    def bare() -> None:
        backend, t0 = CpuBackend(), np.random.default_rng(0).standard_normal(4096, np.float32)
        a = b = t0
        for node in load(folder / "chain.onnx").graph.nodes:
            (a,), (b,) = backend.run(node, [a, t0])[0], backend.run(node, [b, t0])[0]
            _ = difference(a, b), summarise(a)

    work, start = min(seconds(bare) for _ in range(5)), chain(folder, 1, 4096, "cpu").seconds
    parts, share = f"{start:.2f} s + {work:.2f} s", f"{(start + work) / theirs.seconds:.1f}×"
    row("limit of that chain: one Add, and loading, running and measuring with no history", parts, "", share, "")


def growth(work: str, cost_at: Callable[[int], Cost], floor: Cost) -> None:
    """Beyond the cost of the smallest model, which would flatter the ratio."""
    small, large = (Cost(*np.subtract(cost_at(scale), floor)) for scale in (1, 10))
    time, memory = np.divide(large, small)
    verdict = judged(f"{time:.1f}× time, {memory:.1f}× memory", "12×", 0 < time <= 12 and 0 < memory <= 12)
    row(work, str(large), f"itself, {small}", *verdict)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--polygraphy", metavar="PATH", help="without it, the rows of `compare` are left out")
    polygraphy = parser.parse_args().polygraphy
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or an editable install would be compiled in every process
    header("work", "onnxscope", "peer", "ratio", "target")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        models = {
            "MiniLM": (*real_models.minilm(), 2.5),
            "ResNet-50": (*real_models.exported("resnet50"), 1.3),
            "piper": (*quiet_piper(folder), 2.5),
        }
        for (name, (path, feeds, _)), lead in zip(models.items(), (8, 10, 20), strict=True) if polygraphy else ():
            comparisons(name, path, feeds, lead, polygraphy, folder)
        long_chain(folder)
        rankings(folder)
        for name, case in models.items():
            warm_pass(name, *case)
        path, feeds, target = models["MiniLM"]
        warm_pass("MiniLM, 128 tokens", path, {name: np.tile(ids, 8) for name, ids in feeds.items()}, target)
        floor = chain(folder, 1, 4096)
        growth("`compare`, 10,000 nodes against 1,000", lambda scale: chain(folder, 1000 * scale, 4096), floor)
        growth("`compare`, 80 MB tensors against 8", lambda scale: chain(folder, 60, scale << 21), floor)
    start = process(ONNXSCOPE, "--help").seconds
    row("`onnxscope --help`", f"{start:.2f} s", "", *judged("", "0.5 s", start <= 0.5))


if __name__ == "__main__":
    main()
