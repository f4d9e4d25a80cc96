"""Debugs a model with 8 GB of intermediates under a budget of 512 MB, and reports the process's peak memory.

python benchmarks/memory.py [--b BACKEND]
"""

import argparse
import resource
import time

import numpy as np
import onnx
from onnx import helper, numpy_helper

import onnxscope

SHAPE = 1, 64, 256, 256
BLOCKS = 128
BUDGET_MB, ALLOWANCE_MB = 512, 500


def build() -> onnx.ModelProto:
    """Residual blocks of four nodes, each with a result of 16 MB."""
    nodes, x = [], "x"
    for i in range(BLOCKS):
        nodes += [
            helper.make_node("Mul", [x, "gain"], [f"scaled{i}"]),
            helper.make_node("Abs", [f"scaled{i}"], [f"size{i}"]),
            helper.make_node("Sub", ["one", f"size{i}"], [f"step{i}"]),
            helper.make_node("Add", [x, f"step{i}"], [x := f"x{i}"]),
        ]
    weights = {"gain": np.linspace(0.001, 0.02, SHAPE[1], dtype=np.float32).reshape(-1, 1, 1), "one": np.float32(0.1)}
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, SHAPE)] for name in ("x", x)]
    graph = helper.make_graph(nodes, "large", *ends, [numpy_helper.from_array(w, name) for name, w in weights.items()])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--b", default="gpu")
    model, random = build(), np.random.default_rng(0)
    watched = {str(name): None for name in random.choice([node.output[0] for node in model.graph.node], 12)}
    start = time.perf_counter()
    with onnxscope.Debugger(model, b=parser.parse_args().b, memory=f"{BUDGET_MB}MB") as debugger:
        first = {}
        while step := not debugger.finished and debugger.step():
            if (name := model.graph.node[step.id].output[0]) in watched:
                first[name] = [hash(debugger.tensor(name, lane).tobytes()) for lane in "ab"]
        size = len(model.graph.node) * 4 * np.prod(SHAPE) / 2**30
        verdict = debugger.report().verdict
        print(f"{size:.0f} GB of intermediates in each lane: {verdict} in {time.perf_counter() - start:.0f} s")
        waits = []
        for name in watched:
            for lane, expected in zip("ab", first[name], strict=True):
                start = time.perf_counter()
                tensor = debugger.tensor(name, lane)
                waits.append(time.perf_counter() - start)
                assert hash(tensor.tobytes()) == expected, f"{name} is not what it was"
    print(f"{len(waits)} tensors reopened bit for bit: median {np.median(waits):.2f} s, longest {max(waits):.2f} s")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"peak memory {peak:.0f} MB; allowed {BUDGET_MB + ALLOWANCE_MB} MB")


if __name__ == "__main__":
    main()
