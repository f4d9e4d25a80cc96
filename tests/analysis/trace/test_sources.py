"""`sources` against what really changes in onnxruntime when each input element is perturbed."""

import zlib
from dataclasses import dataclass

import numpy as np
import pytest
from onnx import TensorProto

import onnxscope
from onnxscope.analysis.trace.explain import explain
from tests.support import control, faults
from tests.support.graphs import one_node, ramp
from tests.support.seeded import some, some_axes, some_shape

CASES = {}


@dataclass
class Data:
    """An input that is drawn afresh, and perturbed."""

    shape: tuple
    dtype: type = np.float32
    low: float = -1
    high: float = 1

    def draw(self, rng):
        if self.dtype is np.float32:
            return np.asarray(rng.uniform(self.low, self.high, self.shape), np.float32)
        return np.asarray(rng.integers(0, 2 if self.dtype is np.bool_ else 8, self.shape)).astype(self.dtype)

    def others(self, value):
        if self.dtype is np.float32:
            return value + 5, value - 5, np.nan if self.low == -2 else 0.5 * value
        return [not value] if self.dtype is np.bool_ else [int(value) ^ 7, 120, 1]


@dataclass
class Picks:
    """An input that chooses among the elements of another. It is perturbed, and never drawn again."""

    array: np.ndarray
    choices: int = 2

    def draw(self, rng):
        return self.array

    def others(self, value):
        return [(int(value) + step) % self.choices for step in range(1, self.choices)]


def case(*ops):
    return lambda make: CASES.update(dict.fromkeys(ops, make))


def narrowed(rng, shape):
    """A shape that broadcasts to this one."""
    return tuple(1 if rng.random() < 0.3 else length for length in shape[rng.integers(len(shape) + 1) :])


def positive(*shape):
    return Data(shape, low=0.3, high=0.9)


UNARY = (
    "Abs Neg Exp Floor Ceil Round Sign Sin Cos Tan Atan Sinh Cosh Asinh Tanh Erf Relu LeakyRelu Elu Selu Celu Sigmoid"
)


@case(*UNARY.split(), "HardSigmoid", "HardSwish", "Softplus", "Softsign", "Mish", "ThresholdedRelu", "Shrink", "Gelu")
def unary(rng, op):
    return [Data(some_shape(rng, rng.integers(4), most=3))], {"opset": 20}


@case("Sqrt", "Log", "Reciprocal", "Asin", "Acos", "Atanh", "Identity", "Dropout", "Flatten", "Squeeze")
def of_positive(rng, op):
    return [positive(*some_shape(rng, 3, most=3))], {}


@case("IsNaN")
def is_nan(rng, op):
    return [Data((2, 3), low=-2)], {}


@case(
    "Add", "Sub", "Mul", "Div", "Pow", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Min", "Max", "Sum", "Mean"
)
def binary(rng, op):
    shape = some_shape(rng, 3, most=3)
    return [positive(*narrowed(rng, shape)) for _ in range(3 if op in ("Min", "Max", "Sum", "Mean") else 2)], {}


@case("And", "Or", "Xor", "Not", "Equal", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
def logical(rng, op):
    shape, dtype = some_shape(rng, 3, most=3), np.int32 if op.startswith("Bit") else np.bool_
    return [Data(narrowed(rng, shape), dtype) for _ in range(1 if op == "Not" else 2)], {}


@case("PRelu", "Clip", "Cast")
def with_settings(rng, op):
    x = Data(some_shape(rng, 3, most=3))
    more = {"PRelu": [Data(narrowed(rng, x.shape))], "Clip": [Data((), high=0), Data((), low=0)], "Cast": []}[op]
    return [x, *more], {"to": TensorProto.DOUBLE} if op == "Cast" else {}


@case("Where")
def where(rng, op):
    shape = some_shape(rng, 3, most=3)
    return [Picks(np.asarray(rng.random(narrowed(rng, shape)) < 0.5)), Data(shape), Data(narrowed(rng, shape))], {}


@case("QuantizeLinear", "DequantizeLinear")
def quantisation(rng, op):
    block, axis = some(rng, [0, 0, 2]), int(rng.integers(2))
    shape = tuple(2 if each == axis else 4 for each in range(2)) if block else some(rng, [(), (4,)])
    x = Data((4, 4), np.float32 if op == "QuantizeLinear" else np.int8)
    return [x, Data(shape, low=0.05, high=0.1), Data(shape, np.int8)], {"axis": axis, "block_size": block, "opset": 21}


@case("Reshape", "Unsqueeze", "Expand", "Tile", "Transpose", "Trilu")
def rearranged(rng, op):
    x = Data(some_shape(rng, 3, most=3))
    setting = {
        "Reshape": [-1, x.shape[0]],
        "Unsqueeze": [int(rng.integers(-4, 4))],
        "Expand": [2, *(length if length > 1 else 2 for length in x.shape)],
        "Tile": some_shape(rng, 3, most=2),
        "Trilu": rng.integers(-1, 2),
    }
    if op == "Transpose":
        return [x], {"perm": rng.permutation(3).tolist()}
    return [x, np.asarray(setting[op], np.int64)], {"upper": int(rng.integers(2))} if op == "Trilu" else {}


@case("Concat", "Split")
def joined(rng, op):
    axis, lengths = int(rng.integers(-2, 2)), some_shape(rng, 3, most=3)
    shapes = [(length, 2) if axis % 2 == 0 else (2, length) for length in (*lengths, sum(lengths))]
    if op == "Split":
        return [Data(shapes[3]), np.int64(lengths)], {"axis": axis, "outputs": 3}
    return [Data(shape) for shape in shapes[:3]], {"axis": axis}


@case("Slice")
def sliced(rng, op):
    steps = rng.choice([1, 2, -1, -2], 2)
    ends = np.where(steps > 0, 9, -9)
    return [Data((3, 5, 4)), np.int64([1, -2]), ends, rng.permutation(3)[:2], steps], {}


@case("Pad")
def padded(rng, op):
    mode = some(rng, ["constant", "reflect", "edge", "wrap"])
    pads = rng.integers(-1 if mode == "constant" else 0, 3, 4)
    return [Data((2, 3, 4)), pads, Data(()), np.int64([-1, 1])], {"mode": mode, "opset": 19}


@case("Gather", "GatherElements", "GatherND")
def gathered(rng, op):
    axis = int(rng.integers(-3, 3))
    shape = {"Gather": some_shape(rng, rng.integers(3), most=2), "GatherElements": (2, 3, 2), "GatherND": (3, 2, 2)}[op]
    picks = Picks(np.asarray(rng.integers(-3, 3, shape)), 3)
    return [Data((3, 3, 3)), picks], {"batch_dims": int(rng.integers(2))} if op == "GatherND" else {"axis": axis}


@case("ScatterND", "ScatterElements")
def scattered(rng, op):
    if op == "ScatterND":
        return [Data((4, 3)), rng.permutation(4)[:2, None], Data((2, 3))], {}
    return [Data((4, 3)), rng.integers(4, size=(1, 3)), Data((1, 3))], {}


@case("DepthToSpace", "SpaceToDepth", "Compress", "ReverseSequence", "CenterCropPad")
def blocked(rng, op):
    return {
        "DepthToSpace": ([Data((1, 8, 2, 2))], {"blocksize": 2, "mode": some(rng, ["DCR", "CRD"])}),
        "SpaceToDepth": ([Data((1, 2, 4, 2))], {"blocksize": 2}),
        "Compress": ([Data((3, 4)), np.array([True, False, True])], {"axis": int(rng.integers(2))}),
        "ReverseSequence": ([Data((4, 3)), rng.integers(1, 5, 3)], {}),
        "CenterCropPad": ([Data((4, 3)), rng.integers(2, 6, 2)], {}),
    }[op]


@case("Resize")
def resized(rng, op):
    mode = some(rng, ["nearest", "linear", "cubic"])
    transform = some(rng, ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"])
    attributes = {"mode": mode, "coordinate_transformation_mode": transform, "opset": 19}
    if mode == "nearest":
        attributes["nearest_mode"] = some(rng, ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
    elif transform == "half_pixel":
        attributes |= some(rng, [{"antialias": 1}, {"exclude_outside": int(mode == "cubic")}])
    x, scales = Data((1, 2, 4, 6)), np.float32([1, 1, some(rng, [0.5, 2]), some(rng, [0.5, 1.5, 2])])
    if mode != "cubic" and rng.random() < 0.25:
        crop = {"mode": mode, "coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
        return [x, np.float32([0, 0, 0.1, 0.3, 1, 1, 0.8, 1.4]), None, np.int64([1, 2, 3, 5])], crop
    return [x, None, scales] if rng.random() < 0.5 else [x, None, None, np.int64(scales * x.shape)], attributes


@case("Upsample")
def upsampled(rng, op):
    mode, scales = some(rng, ["nearest", "linear"]), [1.0, 1.0, 2.0, some(rng, [1.0, 1.5, 3.0])]
    if rng.random() < 0.5:
        return [Data((1, 2, 3, 2))], {"mode": mode, "scales": scales, "opset": 7}
    return [Data((1, 2, 3, 2)), np.float32(scales)], {"mode": mode, "opset": 9}


def window(rng, rank, dilated=True):
    kernel, strides = some_shape(rng, rank, 2, 3), some_shape(rng, rank, most=2)
    if rng.random() < 0.35:
        return {
            "kernel_shape": kernel,
            "strides": strides,
            "auto_pad": some(rng, ["SAME_UPPER", "SAME_LOWER", "VALID"]),
        }
    dilations = some_shape(rng, rank, most=1 + dilated)
    return {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": some_shape(rng, 2 * rank, 0, 1)}


@case("Conv", "ConvTranspose", "ConvInteger", "QLinearConv")
def convolved(rng, op):
    rank, group = int(rng.integers(1, 3)) if op in ("Conv", "ConvTranspose") else 2, int(rng.integers(1, 3))
    attributes = window(rng, rank) | {"group": group}
    kernel, x = attributes["kernel_shape"], (1, 2, *[5] * rank)
    if op == "ConvTranspose":
        return [Data((2, 2, *[3] * rank)), Data((2, 2, *kernel)), Data((2 * group,))], attributes
    if op == "Conv":
        return [Data(x), Data((4, 2 // group, *kernel)), *[Data((4,))] * rng.integers(2)], attributes
    x, w, zero = Data(x, np.uint8), Data((2, 2 // group, *kernel), np.uint8), Data((), np.uint8)
    if op == "ConvInteger":
        return [x, w, zero, zero], attributes
    scales = Data((2,), low=0.3, high=0.9)
    return [x, positive(), zero, w, scales, np.uint8([3, 3]), positive(), zero], attributes


@case("MaxPool", "AveragePool", "LpPool")
def pooled(rng, op):
    rank = int(rng.integers(1, 3))
    attributes = window(rng, rank, op == "MaxPool") | {"opset": 19}
    attributes |= {"ceil_mode": int(rng.integers(2))} if "pads" in attributes else {}
    attributes |= {"count_include_pad": int(rng.integers(2))} if op == "AveragePool" else {}
    return [Data((1, 2, *[5] * rank))], attributes


@case("MatMul", "MatMulInteger")
def multiplied(rng, op):
    left, right = some(rng, [(3,), (2, 3), (2, 1, 2, 3)]), some(rng, [(3,), (3, 2), (2, 3, 2)])
    if op == "MatMul":
        return [Data(left), Data(right)], {}
    return [Data((2, 2, 3), np.uint8), Data((3, 4), np.uint8), Data((), np.uint8), Data((4,), np.uint8)], {}


@case("Gemm")
def gemm(rng, op):
    a, b = rng.integers(2, size=2).tolist()
    inputs = [Data((2, 3)[:: 1 - 2 * a]), Data((3, 4)[:: 1 - 2 * b]), Data(narrowed(rng, (2, 4)))]
    return inputs, {"transA": a, "transB": b, "alpha": 0.5, "beta": 2.0}


@case("Einsum")
def einsum(rng, op):
    equations = {
        "bij, bjk -> bik": [(2, 2, 3), (2, 3, 2)],
        "...ii->...i": [(2, 3, 3)],
        "ji,kj": [(3, 2), (4, 3)],
        "...j,j,k->k...": [(2, 2, 3), (3,), (2,)],
    }
    equation = some(rng, list(equations))
    return [Data(shape) for shape in equations[equation]], {"equation": equation}


@case(
    *(f"Reduce{how}" for how in ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"])
)
def reduced(rng, op):
    x, axes, kept = positive(*some_shape(rng, 3, most=3)), some_axes(rng, 3), {"keepdims": int(rng.integers(2))}
    if op != "ReduceSum" and rng.random() < 0.4:
        return [x], {"axes": axes, "opset": 13, **kept}
    return [x, np.int64(axes)][: some(rng, [1, 2, 2])], kept


@case("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", "MeanVarianceNormalization", "LRN")
def global_pool(rng, op):
    return [Data((2, 4, 2, 2))], {"size": 3, "alpha": 0.5} if op == "LRN" else {}


@case("ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization", "TopK", "CumSum")
def along_an_axis(rng, op):
    x, axis, flag = Data(some_shape(rng, 3, 2, 3)), int(rng.integers(-3, 3)), int(rng.integers(2))
    if op == "CumSum":
        return [x, np.int64(axis)], {"exclusive": flag, "reverse": int(rng.integers(2))}
    if op == "TopK":
        return [x, np.int64([2])], {"axis": axis, "outputs": 2}
    extra = {"keepdims": flag} if op.startswith("Arg") else {"opset": 11 + 2 * flag} if "Soft" in op else {}
    return [x], {"axis": axis, **extra}


@case("LayerNormalization", "RMSNormalization")
def layer_normalisation(rng, op):
    shape, axis = (2, 3, 4), int(rng.integers(-2, 0))
    return [Data(shape), *[Data(shape[axis:])] * (1 + op.startswith("Layer"))], {"axis": axis, "opset": 23}


@case("InstanceNormalization", "GroupNormalization", "BatchNormalization")
def channel_normalisation(rng, op):
    more = [Data((4,)), positive(4)] if op.startswith("Batch") else []
    groups = {"num_groups": 2} if op.startswith("Group") else {}
    return [Data((2, 4, 3)), Data((4,)), Data((4,)), *more], {"opset": 21, **groups}


def moved_by(session, feeds, specs, watched):
    """For each watched element, the input elements whose perturbation moves it."""
    before, found = session.run(None, feeds), {each: set() for each in watched}
    for name, spec in specs.items():
        for at in np.ndindex(feeds[name].shape):
            for other in spec.others(feeds[name][at]):
                changed = feeds[name].copy()
                changed[at] = other
                after = session.run(None, feeds | {name: changed})
                for output, index in watched:
                    old, new = float(before[output][index]), float(after[output][index])
                    if not abs(new - old) <= 1e-5 * max(abs(old), 1):
                        found[output, index].add((name, at))
    return found


@pytest.mark.parametrize("op", CASES)
def test_sources_are_the_elements_whose_perturbation_matters(op):
    for seed in range(12 if op in ("Resize", "Pad") else 6 if "Conv" in op or "Pool" in op else 3):
        rng = np.random.default_rng([seed, zlib.crc32(op.encode())])
        inputs, attributes = CASES[op](rng, op)
        specs = {f"x{i}": each for i, each in enumerate(inputs) if isinstance(each, Data | Picks)}
        model, feeds = one_node(op, *(x.draw(rng) if isinstance(x, Data | Picks) else x for x in inputs), **attributes)
        session = faults.session(model)
        results = session.run(None, feeds)
        every = [(output, index) for output, result in enumerate(results) for index in np.ndindex(result.shape)]
        watched = {every[0], every[-1], *(some(rng, every) for _ in range(3))}
        with onnxscope.Debugger(model, feeds, b=None) as debugger:
            debugger.run()
            said = {}
            for output, index in watched:
                sources = debugger.sources(f"y{output}", index)
                assert sources.exact and sources.keys() == feeds.keys()
                for name, rows in sources.items():
                    assert rows.dtype.kind == "i" and rows.shape[1:] == (feeds[name].ndim,)
                    assert name in specs or len(rows) == feeds[name].size or op == "QLinearConv"
                said[output, index] = {(name, tuple(row)) for name in specs for row in sources[name].tolist()}
                lines = {
                    line.label: line.values["a"] for line in explain(debugger._stepper, f"y{output}", index).result
                }
                if "in float64" in lines:
                    assert float(lines["in float64"]) == pytest.approx(results[output][index], rel=1e-4, abs=1e-5)
        # A maximum or an And hides some of its operands on any one draw.
        seen = {each: set() for each in watched}
        for _ in range(60):
            for each, moved in moved_by(session, feeds, specs, watched).items():
                seen[each] |= moved
            if all(seen[each] >= said[each] for each in watched):
                break
            feeds |= {name: spec.draw(rng) for name, spec in specs.items()}
        assert said == seen, (seed, attributes)


def test_the_cases_cover_many_operators():
    assert len(CASES) >= 100


def finished(model, feeds, **lanes):
    debugger = onnxscope.Debugger(model, feeds, **{"b": None, **lanes})
    debugger.run()
    return debugger


def test_an_operator_with_no_rule_gives_every_element_and_says_so():
    with finished(*one_node("Det", ramp(2, 2, 2))) as debugger:
        sources = debugger.sources("y0", 1)
        assert not sources.exact and sources["x0"].tolist() == [list(index) for index in np.ndindex(2, 2, 2)]
        assert "may have read" in explain(debugger._stepper, "y0", [1]).words


def test_a_tensor_that_is_read_twice_has_both_readings():
    model, feeds = one_node("MatMul", ramp(2, 2), ramp(2, 2))
    model.graph.node[0].input[1] = "x0"
    with finished(model, feeds, b="gpu") as debugger:
        assert debugger.sources("y0", (0, -1))["x0"].tolist() == [[0, 0], [0, 1], [1, 1]]


def test_a_loop_may_have_read_what_its_body_captures():
    model, feeds = control.looping()
    with finished(model, feeds) as debugger:
        loop = next(node for node in debugger._stepper.model.graph.nodes if node.bodies)
        sources = debugger.sources(loop.outputs[0], (0,) * debugger.tensor(loop.outputs[0]).ndim)
        assert not sources.exact and sources.keys() == set(loop.reads)


@pytest.mark.parametrize(
    ("tensor", "index", "words"),
    [
        ("y0", (2, 0), "is 2×3, and has no element"),
        ("y0", (0,), "is 2×3, and has no element"),
        ("y0", (0.5, 1), "whole numbers"),
        ("x0", (0, 0), "No node makes"),
        ("z", (0, 0), "has no tensor"),
    ],
)
def test_a_bad_request_is_refused_in_words(tensor, index, words):
    with finished(*one_node("Neg", ramp(2, 3))) as debugger, pytest.raises(onnxscope.InputError, match=words):
        debugger.sources(tensor, index)


def test_an_explanation_has_each_lanes_own_numbers_and_the_float64_answer():
    x, w = np.float32([[1e-3, 300.1, -2, 0, 0.5, 7]]), np.float32([[1], [300], [3], [9], [1], [2]])
    with finished(*one_node("MatMul", x, w), b="gpu-fp16") as debugger:
        found = explain(debugger._stepper, "y0", (0, 0))
    result, truth = (line.values for line in found.result)
    assert result["b"] == "+inf" and float(truth["a"]) == pytest.approx((x.astype(float) @ w).item(), rel=1e-8)
    assert float(truth["b"]) == pytest.approx((x.astype(np.float16).astype(float) @ w).item(), rel=1e-8)
    assert [(line.label, line.values["a"], line.values["b"]) for line in found.working[0]] == [
        ("x0 [0, 1]", "300.1", "300"),
        ("× x1 [1, 0]", "300", "300"),
        ("=", "90030", "90000"),
    ]
    assert found.finding == "Most of the difference is made here, in lane B."


@pytest.mark.parametrize(
    ("op", "inputs", "settings", "edit", "finding"),
    [
        ("ReduceMean", [np.int32([1, 2])], {}, np.int32([2, 2]), "comes in"),
        ("Add", [np.int64([2**60]), np.int64([1])], {}, np.int64([2**60 + 5]), None),
        ("Gemm", [ramp(1, 1), ramp(1, 1) + 1, np.float32([np.nan])], {"beta": 0.0}, ramp(1, 1) + 1, "comes in"),
    ],
)
def test_a_difference_that_was_put_into_an_input_is_not_laid_on_the_node(op, inputs, settings, edit, finding):
    with finished(*one_node(op, *inputs, **settings), b="cpu") as debugger:
        debugger.set_tensor("x0", edit, "b")
        found = explain(debugger._stepper, "y0", (0,) * edit.ndim)
    assert finding in found.finding if finding else not found.finding


def test_a_linear_resize_shows_its_four_pixels_and_weights():
    with finished(*one_node("Resize", ramp(1, 1, 2, 2), None, np.float32([1, 1, 2, 2]), mode="linear")) as debugger:
        found = explain(debugger._stepper, "y0", (0, 0, 1, 2))
    assert [lines[1].values["a"] for lines in found.working] == ["0.1875", "0.5625", "0.0625", "0.1875"]
    assert "0.25 on axis 2 and 0.75 on axis 3" in found.words
