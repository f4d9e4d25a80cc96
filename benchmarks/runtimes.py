"""What a runtime's lane costs, and whether its times are true. Prints a markdown table.

python benchmarks/runtimes.py           the child process, and MiniLM on OpenVINO
python benchmarks/runtimes.py --cuda    ResNet-50 on CUDA; needs onnxruntime-gpu, and no download

Needs the development install.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
from onnx import helper
from peers import header, judged, row, seconds

import onnxscope
from onnxscope.analysis.profile import profile
from onnxscope.inputs import prepare
from onnxscope.lanes.opening import open_lane
from onnxscope.model import load
from onnxscope.runtimes.ort import library

sys.path.append(str(Path(__file__).parents[1]))
from tests.support import real_models
from tests.support.graphs import model_of

NODES = 60


def overhead(elements: int) -> None:
    """A pass through the child, less its kernels and less what a pass in this process spends around its own."""
    x = np.ones(elements, np.float32)
    nodes = [helper.make_node("Neg", [f"t{i}"], [f"t{i + 1}"]) for i in range(NODES)]
    model, around = load(model_of(nodes, {"t0": x}, [f"t{NODES}"])), {}
    for spec in ("cpu", "ort:CPU"):
        lane = open_lane(model, prepare(model, {"t0": x}), spec)
        with closing(lane.backend):
            timed = profile(lane, 3, 15)
        kernels = np.sum([node.samples for node in timed.nodes], 0)
        around[spec] = float(np.median(timed.walls - kernels)) / NODES
    added, copy = around["ort:CPU"] - around["cpu"], statistics.median(seconds(x.copy) for _ in range(31))
    allowed = 0.3e-3 + 2 * copy
    work = f"added to a node with an input and a result of {x.nbytes / 1024:,.0f} kB each"
    verdict = judged(f"{added / allowed:.0%} of the target", "0.3 ms and a copy", added <= allowed)
    row(work, f"{added * 1e3:.3f} ms", f"a copy of both {2e3 * copy:.3f} ms", *verdict)


def openvino() -> None:
    path, feeds = real_models.minilm()
    with tempfile.TemporaryDirectory() as folder:
        np.savez(inputs := Path(folder) / "inputs.npz", **feeds)
        line = [sys.executable, "-m", "onnxscope_app", "compare", path, "--inputs", inputs, "-b", "openvino:CPU"]
        spent = statistics.median(seconds(partial(subprocess.check_output, line)) for _ in range(3))
    row("`compare -b openvino:CPU` of MiniLM", f"{spent:.1f} s", "", *judged("", "15 s", spent < 15))


def cuda() -> None:
    model, feeds = real_models.classic()
    library().preload_dlls()
    with tempfile.TemporaryDirectory() as folder:
        options = library().SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, str(Path(folder) / "profile")
        session = library().InferenceSession(model.SerializeToString(), options, providers=["CUDAExecutionProvider"])
        for _ in range(11):
            session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_bytes())
    runs = [event for event in events if event["name"] == "model_run"][1:]
    nodes = [event for event in events if event["name"].endswith("_kernel_time")]
    theirs = statistics.median(
        sum(node["dur"] for node in nodes if 0 <= node["ts"] - run["ts"] <= run["dur"]) / 1e6 for run in runs
    )
    for lane in ("ort:CUDA", "ort-fused:CUDA"):
        start, report = perf_counter(), onnxscope.compare(model, feeds, b=lane)
        ours, spent = report.total("b").kernel, perf_counter() - start
        work = f"node times of ResNet-50 in `compare -b {lane}`, which takes {spent:.0f} s"
        verdict = judged(f"{ours / theirs:.2f}×", "within 3×", 1 / 3 <= ours / theirs <= 3)
        row(work, f"{ours * 1e3:.2f} ms", f"its own profile {theirs * 1e3:.2f} ms", *verdict)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuda", action="store_true")
    on_cuda = parser.parse_args().cuda
    header("work", "onnxscope", "peer", "ratio", "target")
    if on_cuda:
        cuda()
    else:
        for size in (1 << 8, 1 << 18, 1 << 22):
            overhead(size)
        openvino()
