"""Small models with control flow."""

import numpy as np
from onnx import TensorProto, helper

from tests.support.graphs import model_of, ramp

node = helper.make_node


def body(nodes, inputs, outputs):
    def declared(names):
        kinds = {"i": TensorProto.INT64, "go": TensorProto.BOOL, "again": TensorProto.BOOL}
        return [
            helper.make_tensor_value_info(name, kinds.get(name, TensorProto.FLOAT), [] if name in kinds else None)
            for name in names
        ]

    return helper.make_graph(nodes, "body", declared(inputs), declared(outputs))


def looping():
    """start; a Loop of three iterations, each with an If and a function call in it; end."""
    scale = node("Constant", [], ["k"], "k")
    scale.attribute.add(name="value_float", ref_attr_name="by", type=1)
    steps = [scale, node("Mul", ["x", "k"], ["y"], "times")]
    function = helper.make_function("local", "Scale", ["x"], ["y"], steps, [helper.make_opsetid("", 18)], ["by"])
    branch = node(
        "If",
        ["first"],
        ["picked"],
        "branch",
        then_branch=body([node("Neg", ["state"], ["negated"], "negate")], [], ["negated"]),
        else_branch=body([node("Add", ["state", "t"], ["added"], "add")], [], ["added"]),
    )
    steps = [
        node("Less", ["i", "one"], ["first"], "test"),
        branch,
        node("Scale", ["picked"], ["next"], "call", domain="local", by=2.0),
        node("Identity", ["go"], ["again"], "keep"),
    ]
    nodes = [
        node("Add", ["x", "w"], ["t"], "start"),
        node(
            "Loop",
            ["three", "yes", "t"],
            ["last", "trail"],
            "loop",
            body=body(steps, ["i", "go", "state"], ["again", "next", "picked"]),
        ),
        node("Mul", ["last", "t"], ["y"], "end"),
    ]
    feeds = {"x": ramp(4)}
    weights = {"w": np.ones(4, np.float32), "one": np.int64(1), "three": np.int64(3), "yes": np.bool_(True)}
    model = model_of(nodes, feeds, ["y", "trail"], weights, functions=[function])
    model.opset_import.append(helper.make_opsetid("local", 1))
    return model, feeds


def deciding(otherwise="Neg"):
    """An If on whether the sum of 2x is over 10, which it is."""
    nodes = [
        node("Add", ["x", "x"], ["t"], "double"),
        node("ReduceSum", ["t"], ["total"], "sum", keepdims=0),
        node("Greater", ["total", "ten"], ["large"], "test"),
        node(
            "If",
            ["large"],
            ["picked"],
            "branch",
            then_branch=body([node("Abs", ["t"], ["u"], "abs"), node("Sqrt", ["u"], ["v"], "root")], [], ["v"]),
            else_branch=body([node(otherwise, ["t"], ["z"], "otherwise")], [], ["z"]),
        ),
        node("MatMul", ["picked", "x"], ["y"], "end"),
    ]
    feeds = {"x": ramp(4)}
    return model_of(nodes, feeds, ["y"], {"ten": np.float32(10)}), feeds
