"""An engine with ONNX's backend interface, for `py:` lanes. It is onnxruntime, with the faults that its options name.

`pair=A+B` is wrong where a node of operator B reads one of operator A, as a bad fusion would be, and `nested=1` makes
that so only inside a body. `wrong`, `abort`, `segv`, `hang`, `spin` and `refuse` each name an operator, or such a pair.
`later=N` multiplies the results from a model's second run on. `log=FILE` gets a line for each run.
"""

import faulthandler
import os
import re
import time

import numpy as np
import onnx
import onnxruntime


def graphs(graph, depth=0):
    yield graph, depth
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g, depth + 1)


def matches(model, pattern, nested=False):
    """Each node of the pattern's last operator, with its graph."""
    *before, op = pattern.split("+")
    for graph, depth in list(graphs(model.graph)):
        makers = {name: node.op_type for node in graph.node for name in node.output}
        shown = {output.name for output in graph.output}
        for node in list(graph.node):
            fused = not before or any(makers.get(name) == before[0] and name not in shown for name in node.input)
            if node.op_type == op and fused and (depth or not nested):
                yield graph, node


def spoil(graph, node, factor):
    name, place = node.output[0], list(graph.node).index(node)
    node.output[0] = f"{name}/right"
    value = onnx.numpy_helper.from_array(np.float32(factor))
    graph.node.insert(place + 1, onnx.helper.make_node("Constant", [], [f"{name}/factor"], value=value))
    graph.node.insert(place + 2, onnx.helper.make_node("Mul", [f"{name}/right", f"{name}/factor"], [name]))


class Prepared:
    def __init__(self, model, options):
        self.options, self.runs = options, 0
        self.has = {fault for fault, pattern in options.items() if any(matches(model, pattern))}
        if "refuse" in self.has:
            raise NotImplementedError(f"no kernel for {options['refuse']}")
        for graph, node in list(matches(model, options.get("pair") or options.get("wrong", ""), "nested" in options)):
            spoil(graph, node, float(options.get("factor", 1.5)))
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = 1, 4
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
        self.nodes = sum(len(graph.node) for graph, _ in graphs(model.graph))

    def run(self, inputs):
        if "log" in self.options:
            with open(self.options["log"], "a") as log:  # noqa: PTH123
                print(os.getpid(), self.nodes, file=log)
        if "abort" in self.has:
            print("assertion failed: tile fits")
            os.abort()
        if "segv" in self.has:
            faulthandler._read_null()  # On Windows, ctypes would catch it.
        if "hang" in self.has:
            time.sleep(600)
        if "spin" in self.has:
            re.fullmatch("(a+)+b", "a" * 64)  # holds the GIL
        results = self.session.run(None, dict(zip((x.name for x in self.session.get_inputs()), inputs, strict=True)))
        if "noise" in self.options:
            size, random = float(self.options["noise"]), np.random.default_rng()
            results = [(x * (1 + size * random.uniform(-1, 1, x.shape))).astype(x.dtype) for x in results]
        self.runs += 1
        return (
            [x * np.float32(self.options["later"]) for x in results]
            if self.runs > 1 and "later" in self.options
            else results
        )


def prepare(model, **options):
    return Prepared(model, options)
