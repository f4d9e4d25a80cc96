"""One small case for each way in which a runtime departs from the specification, with the answer worked out here."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

import onnxscope
from onnxscope.backends.cpu import reference
from onnxscope.backends.cpu.errata import ERRATA, OLDER
from tests.support.graphs import assert_same, one_node, ramp, run_node
from tests.support.movement import floats, ints

NAN, INF, TOP = np.nan, np.inf, np.finfo(np.float32).max
HOLED = floats(1, NAN, 3, 2).reshape(1, 1, 4)
FAR = floats(4095, 4097).reshape(1, 1, 2)
SEVENTHS = (np.arange(14) * 5 - 1).clip(0, 63) / 7
ONE, UNIT = np.ones((1, 1, 1, 1), "f4"), (np.float32(1), np.uint8(0))
CODES = [ramp(1, 1, 1, 8).astype("u1"), *UNIT, ONE.astype("u1"), *UNIT, *UNIT]
E8M0 = {"to": TensorProto.FLOAT8E8M0, "opset": 24}


def by(transform, **settings):
    return {"coordinate_transformation_mode": transform, **settings}


def same(kernel, **settings):
    return {"kernel_shape": [1, kernel], "auto_pad": "SAME_UPPER", "opset": 19, **settings}


# Each is an operator, its inputs, its settings and its flattened result.
ONNXRUNTIME_IS_WRONG = {
    "missed tie": ("Resize", [ramp(14), None, None, ints(2)], by("asymmetric", nearest_mode="floor"), [0, 7]),
    "same size": ("Resize", [ramp(3), None, floats(1.25)], by("asymmetric", mode="linear"), [0, 0.8, 1.6]),
    "same size crop": ("Resize", [ramp(3), floats(0, 0.5), floats(1)], by("tf_crop_and_resize"), [0, 0, 1]),
    "no weight": ("Resize", [floats(1, INF), None, floats(2)], by("asymmetric", mode="linear"), [1, INF, INF, INF]),
    "int8": ("Resize", [np.int8([[-9] * 4]), None, floats(1, 0.5)], {"mode": "linear", "antialias": 1}, [-9, -9]),
    "dilated SAME": ("MaxPool", [ramp(1, 1, 1, 4)], same(2, dilations=[1, 2]), [1, 2, 3, 2]),
    "negative SAME": ("AveragePool", [ramp(1, 1, 1, 6)], same(1, strides=[1, 3]), [0, 3]),
    "negative SAME Conv": ("Conv", [ramp(1, 1, 1, 8), ONE], same(1, strides=[1, 4]), [0, 4]),
    "negative SAME ConvInteger": ("ConvInteger", [CODES[0], CODES[3]], same(1, strides=[1, 4]), [0, 4]),
    "negative SAME QLinearConv": ("QLinearConv", CODES, same(1, strides=[1, 4]), [0, 4]),
    "pooled NaN": ("MaxPool", [HOLED], {"kernel_shape": [2], "strides": [2]}, [NAN, 3]),
    "pooled -inf": ("GlobalMaxPool", [floats(-INF, -INF).reshape(1, 1, 2)], {}, [-INF]),
    "largest NaN": ("ReduceMax", [HOLED], {}, [NAN]),
    "place of NaN": ("ArgMin", [HOLED], {"axis": 2}, [1]),
    "dilated block": ("Col2Im", [floats(1, 2).reshape(1, 2, 1), ints(3), ints(2)], {"dilations": [2]}, [1, 0, 2]),
    "negative class": ("OneHot", [ints(-1, 1), 2, floats(0, 1)], {"opset": 9}, [0, 0, 0, 1]),
    "lowest by -1": ("Div", [ints(-(2**63), 7), ints(-1, 2)], {}, [-(2**63), 3]),
    "lowest int32 by -1": ("Div", [np.int32([-(2**31), -7]), np.int32(-1)], {}, [-(2**31), 7]),
    "rest of lowest by -1": ("Mod", [ints(-(2**63), 7), ints(-1, 2)], {}, [0, 1]),
    "long sum": ("ReduceSum", [ints(2**53, 1)], {}, [2**53 + 1]),
    "wrapped sum": ("ReduceSum", [np.int32([2**31 - 1, 1])], {}, [-(2**31)]),
    "long power": ("Pow", [ints(3, -1, 2), ints(39, -3, -1)], {}, [3**39, -1, 0]),
    "far group": ("GroupNormalization", [FAR, floats(1), floats(0)], {"num_groups": 1, "opset": 21}, [-1, 1]),
}
ONNXRUNTIME_IS_RIGHT = {
    "7 tenths": ("Resize", [ramp(10), None, floats(0.7)], {}, [0, 2, 3, 4, 6, 7, 9]),
    "by sizes": ("Resize", [ramp(1, 4), None, None, ints(1, 8)], {}, [0, 0, 1, 1, 2, 2, 3, 3]),
    "on a sample": ("Resize", [ramp(1, 10), None, None, ints(1, 14)], {"mode": "linear"}, SEVENTHS),
    "moved inf": ("Resize", [floats(INF), None, floats(2)], {}, [INF, INF]),
    "plain pool": ("MaxPool", [ramp(1, 1, 1, 4)], same(2, strides=[1, 2]), [1, 3]),
    "strided shortcut": ("Conv", [ramp(1, 1, 1, 4), ONE], same(1, strides=[1, 2]), [0, 2]),
    "masked maximum": ("ReduceMax", [floats(-INF, 2)], {}, [2]),
    "short sum": ("ReduceSum", [ints(2**40, 1)], {}, [2**40 + 1]),
    "long sign": ("Sign", [ints(*[2**31 + 5] * 8)], {}, [1] * 8),
    "long maximum": ("ReduceMax", [ints(*[1] * 16, *[2**31 + 5] * 4, *[5] * 12)], {}, [2**31 + 5]),
    "long norm": ("ReduceL2", [np.int32([300_000, 400_000])], {}, [500_000]),
    "near group": ("GroupNormalization", [FAR - 4095, floats(1), floats(0)], {"num_groups": 1, "opset": 21}, [-1, 1]),
    "far mean": ("MeanVarianceNormalization", [FAR[None]], {}, [-1, 1]),
    "saturation": ("QuantizeLinear", [floats(INF, 3e9, -3e9), floats(1), np.int8([0])], {}, [127, 127, -128]),
    "open bound": ("Clip", [floats(INF, -INF), np.float32(0)], {}, [TOP, 0]),
}
ONNXRUNTIME_CANNOT_SAY = {
    "int4": ("Cast", [floats(2.5, -2.7, 0.4)], {"to": TensorProto.INT4, "opset": 21}, [3, -3, 0]),
    "e8m0": ("Cast", [floats(INF, 0)], E8M0, [2.0**127, float(ml_dtypes.finfo("float8_e8m0fnu").min)]),
    "e8m0 unsaturated": ("Cast", [floats(INF, 0, 2)], {**E8M0, "saturate": 0}, [NAN, NAN, 2]),
}
CASES = ONNXRUNTIME_IS_WRONG | ONNXRUNTIME_IS_RIGHT | ONNXRUNTIME_CANNOT_SAY


@pytest.mark.parametrize("on", ["cpu", "numpy", "gpu"])
@pytest.mark.parametrize("name", CASES)
def test_every_backend_gives_the_specified_answer(name, on):
    op, inputs, settings, expected = CASES[name]
    y = run_node(op, *inputs, on=on, **settings).ravel()
    assert_same(y, np.array(expected).astype(y.dtype))


@pytest.mark.parametrize("name", ONNXRUNTIME_IS_WRONG | ONNXRUNTIME_IS_RIGHT)
def test_cpu_leaves_onnxruntime_only_where_it_is_wrong_and_says_so(name):
    op, inputs, settings, _ = CASES[name]
    (step,) = onnxscope.compare(*one_node(op, *inputs, **settings), b="numpy").nodes[0].steps
    left = "ran on onnx.reference" in (reason := step.a.execution.reason) and "older releases" not in reason
    assert left == (name in ONNXRUNTIME_IS_WRONG)


@pytest.mark.parametrize("on", ["cpu", "numpy"])
def test_a_region_that_ends_on_the_edge_keeps_its_last_sample(on):
    settings = by("tf_crop_and_resize", mode="linear", extrapolation_value=NAN)
    for size in range(2, 30):
        y = run_node("Resize", ramp(1, 8), floats(0, 0.1, 1, 1), None, ints(1, size), on=on, **settings)
        assert y[0, -1] == pytest.approx(7)


@pytest.mark.parametrize("on", ["cpu", "numpy"])
@pytest.mark.parametrize(
    ("op", "inputs", "settings"),
    [
        ("Resize", [ramp(2, 3), None, floats(2)], {}),
        ("Resize", [ramp(2, 3), None, floats(1, 0)], {}),
        ("Resize", [ramp(2, 3)], {}),
        ("Resize", [ramp(2, 3), None, floats(1, 2)], {"mode": "area"}),
        ("MaxPool", [HOLED], {"kernel_shape": [2, 2]}),
        ("MaxPool", [HOLED], {"kernel_shape": [2], "strides": [0]}),
        ("GroupNormalization", [ramp(1, 3, 1), floats(1), floats(0)], {"num_groups": 2}),
    ],
)
def test_a_malformed_node_is_still_an_error(op, inputs, settings, on):
    with pytest.raises(onnxscope.NodeError, match="cannot run on"):
        run_node(op, *inputs, on=on, **settings)


def test_the_docs_name_every_operator_that_is_corrected():
    page = (Path(__file__).parents[3] / "docs/backends-errata.md").read_text(encoding="utf-8")
    corrected = {op for erratum in ERRATA + OLDER for op in erratum.ops} | reference.CORRECTIONS.keys()
    assert corrected <= set(re.findall(r"\w+", page))
