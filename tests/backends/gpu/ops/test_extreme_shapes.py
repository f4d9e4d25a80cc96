"""Scalars, empty tensors and rank 8, in an operator or two of every family, against both CPU backends."""

import numpy as np
import pytest
from onnx import TensorProto

import onnxscope
from tests.support.graphs import assert_same, one_node
from tests.support.movement import floats, ints

SHAPES = {"scalar": (), "no batch": (0, 2, 3), "empty axis": (2, 2, 0), "rank 8": (2, 2, 1, 3, 1, 2, 2, 3)}


def ones(x, *shape):
    return np.ones(shape, x.dtype)


def window(x):
    return [1] * (x.ndim - 3) + [2]


# Each gives a node's inputs and settings, for an x of any shape.
ANY_RANK = {
    "Tanh": lambda x: ([x], {}),
    "Gelu": lambda x: ([x], {}),
    "Add": lambda x: ([x, x], {}),
    "Less": lambda x: ([x, np.float32(0)], {}),
    "Where": lambda x: ([x > 0, x, np.float32(7)], {}),
    "BitwiseXor": lambda x: ([np.int64(x * 99), np.int64(5)], {}),
    "Cast": lambda x: ([x], {"to": TensorProto.FLOAT16}),
    "QuantizeLinear": lambda x: ([x, np.float32(0.25)], {}),
    "DynamicQuantizeLinear": lambda x: ([x], {"outputs": 3}),
    "ReduceSum": lambda x: ([x], {}),
    "ReduceMax": lambda x: ([x], {"keepdims": 0}),
    "ReduceLogSumExp": lambda x: ([x], {}),
    "Transpose": lambda x: ([x], {}),
    "Expand": lambda x: ([x, ints(*[1] * x.ndim)], {}),
    "Tile": lambda x: ([x, ints(*[2] * x.ndim)], {}),
    "Reshape": lambda x: ([x, ints(-1)], {}),
    "Einsum": lambda x: ([x, x], {"equation": "...,...->..."}),
    "OneHot": lambda x: ([np.int64(x > 0), np.int64(2), floats(0, 1)], {}),
}
WITH_AXES = {
    "Softmax": lambda x: ([x], {}),
    "LogSoftmax": lambda x: ([x], {"axis": 1}),
    "Hardmax": lambda x: ([x], {}),
    "ArgMax": lambda x: ([x], {"axis": 1}),
    "TopK": lambda x: ([x, ints(1)], {"axis": 1, "outputs": 2}),
    "CumSum": lambda x: ([x, np.int64(-1)], {}),
    "Unique": lambda x: ([np.rint(x) + 0], {"outputs": 4}),
    "NonZero": lambda x: ([x > 0], {}),
    "Compress": lambda x: ([x, np.array([False, True])], {"axis": 1}),
    "Gather": lambda x: ([x, ints(1, -2, 1)], {"axis": 1}),
    "GatherElements": lambda x: ([x, np.int64(x > 0)], {"axis": 1}),
    "ScatterElements": lambda x: ([x, np.int64(x > 0), x], {"axis": 1, "reduction": "add"}),
    "Slice": lambda x: ([x, ints(-1), ints(-9), ints(1), ints(-1)], {}),
    "Concat": lambda x: ([x, -x], {"axis": -1}),
    "Split": lambda x: ([x], {"axis": 1, "num_outputs": 2, "outputs": 2}),
    "Pad": lambda x: ([x, ints(1, 2), None, ints(-1)], {}),
    "Trilu": lambda x: ([x], {}),
    "Resize": lambda x: ([x, None, floats(2.5)], {"axes": [-1], "mode": "linear"}),
    "MatMul": lambda x: ([x, ones(x, x.shape[-1], 2)], {}),
    "BatchNormalization": lambda x: ([x, *[floats(1, 2)] * 4], {}),
    "InstanceNormalization": lambda x: ([x, floats(1, 2), floats(3, 4)], {}),
    "GroupNormalization": lambda x: ([x, floats(1, 2), floats(3, 4)], {"num_groups": 1}),
    "LpNormalization": lambda x: ([x], {"axis": 1}),
}
WITH_PIXELS = {
    "LayerNormalization": lambda x: ([x, ones(x, 3)], {}),
    "Conv": lambda x: ([x, ones(x, 3, 2, *window(x))], {}),
    "ConvTranspose": lambda x: ([x, ones(x, 2, 3, *window(x))], {}),
    "MaxPool": lambda x: ([x], {"kernel_shape": window(x), "outputs": 2}),
    "AveragePool": lambda x: ([x], {"kernel_shape": window(x)}),
    "GlobalAveragePool": lambda x: ([x], {}),
    "GlobalMaxPool": lambda x: ([x], {}),
    "DFT": lambda x: ([x[..., :2]], {}),
}
NODES = ANY_RANK | WITH_AXES | WITH_PIXELS
FITTING = {"scalar": ANY_RANK, "no batch": NODES, "empty axis": ANY_RANK | WITH_AXES, "rank 8": NODES}


@pytest.mark.parametrize(("shape", "op"), [(shape, op) for shape, ops in FITTING.items() for op in ops])
def test_every_backend_gives_the_same(shape, op):
    x = np.asarray(np.random.default_rng(0).normal(size=SHAPES[shape]), np.float32)
    inputs, settings = NODES[op](x)
    model, feeds = one_node(op, *inputs, opset=21, **settings)
    falls_back = shape == "rank 8" and op.startswith("Conv")  # Its kernels stop at three spatial axes.
    ours = onnxscope.run(model, feeds, on="gpu", strict=not falls_back).values()
    for on in ("cpu", "numpy"):
        for pair in zip(ours, onnxscope.run(model, feeds, on=on).values(), strict=True):
            assert_same(*pair, atol=1e-5)
