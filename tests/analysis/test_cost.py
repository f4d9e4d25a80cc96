import numpy as np
import pytest
from onnx import TensorProto, helper

from onnxscope.analysis.cost import Cost, Costs
from onnxscope.debugger import Stepper
from onnxscope.inputs import prepare
from onnxscope.model import load
from tests.support import real_models
from tests.support.graphs import model_of, on_onnxruntime, one_node


def ones(*shape):
    return np.ones(shape, np.float32)


def costs(proto, feeds, told=None):
    model = load(proto)
    stepper, counter = Stepper(model, prepare(model, feeds), "cpu", None), Costs(model, told)
    found = [counter.of(record) for record in stepper.run()]
    stepper.close()
    return found


@pytest.mark.parametrize(
    ("op", "shapes", "attributes"),
    [
        ("MatMul", [(2, 1, 3, 5), (4, 5, 7)], {}),
        ("MatMul", [(3, 5), (5,)], {}),
        ("Gemm", [(5, 3), (7, 5)], {"transA": 1, "transB": 1}),
        ("Gemm", [(3, 5), (5, 7)], {}),
        ("Conv", [(2, 6, 9, 8), (4, 3, 3, 2)], {"group": 2, "strides": [2, 1]}),
        ("ConvTranspose", [(2, 4, 5), (4, 3, 3)], {"group": 2, "strides": [2]}),
    ],
)
def test_a_product_of_ones_counts_its_own_multiplications(op, shapes, attributes):
    model, feeds = one_node(op, *(ones(*shape) for shape in shapes), **attributes)
    (result,) = on_onnxruntime(model, feeds)
    assert costs(model, feeds) == [Cost(2 * result.sum(), result.nbytes + sum(x.nbytes for x in feeds.values()))]


@pytest.mark.parametrize(
    ("op", "inputs", "expected"),
    [
        ("Add", [ones(4, 1), ones(5)], Cost(20, 4 * (4 + 5 + 20))),
        ("ReduceMean", [ones(4, 5)], Cost(20, 4 * 21)),
        ("Gather", [ones(1000, 3), np.array([1, 2])], Cost(0, 24 + 16 + 24)),
        ("Shape", [ones(1000, 3)], Cost(0, 16)),
        ("Det", [ones(3, 3)], Cost(None, 40)),
    ],
)
def test_other_operators(op, inputs, expected):
    assert costs(*one_node(op, *inputs)) == [expected]


def test_an_open_dimension_is_not_guessed():
    model, feeds = one_node("ReduceSum", ones(4, 5))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    assert costs(model, feeds) == [Cost(None, None)]
    assert costs(model, feeds, told=feeds) == [Cost(20, 84)]


def test_a_body_counts_for_itself_with_what_it_captures():
    result = helper.make_tensor_value_info("r", TensorProto.FLOAT, None)
    branch = helper.make_graph([helper.make_node("ReduceSum", ["x"], ["r"])], "branch", [], [result])
    feeds = {"x": ones(4, 5), "c": np.array(True)}
    choice = helper.make_node("If", ["c"], ["y"], then_branch=branch, else_branch=branch)
    assert costs(model_of([choice], feeds, ["y"]), feeds) == [Cost(20, 84), Cost(0, 0)]


def test_a_function_knows_its_arguments():
    body = [helper.make_node("ReduceSum", ["a"], ["b"])]
    function = helper.make_function("f", "Total", ["a"], ["b"], body, [helper.make_opsetid("", 18)])
    feeds = {"x": ones(4, 5)}
    model = model_of([helper.make_node("Total", ["x"], ["y"], domain="f")], feeds, ["y"], functions=[function])
    assert costs(model, feeds) == [Cost(20, 84), Cost(0, 0)]


def test_resnet50_has_its_known_4_1_billion_multiply_adds():
    assert sum(cost.flops for cost in costs(*real_models.classic())) == pytest.approx(2 * 4.1e9, rel=0.01)
