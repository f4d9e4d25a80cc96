from functools import partial

import ml_dtypes as ml
import numpy as np
import pytest
from onnx import TensorProto

from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, check_node, on_reference, ramp, run_node
from tests.support.samples import SPECIALS

check_exactly = partial(check_node, rtol=0, atol=0, opset=21)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_ties_fall_as_in_onnxruntime(dtype):
    generator = np.random.default_rng(0)
    scale = (10 ** generator.uniform(-6, 3, 61)).astype(np.float32)
    ties = ((np.arange(-140, 140)[:, None] + 0.5) * scale).astype(np.float32)
    x = np.concatenate([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)])
    check_exactly("QuantizeLinear", x, scale, generator.integers(0, 127, 61).astype(dtype))


def test_saturates():
    check_exactly("QuantizeLinear", np.float32([*SPECIALS, 3e38, -3e38]), np.float32(0.1), np.int8(3))
    check_exactly("QuantizeLinear", np.float32(SPECIALS), np.float32([0.5]))


@pytest.mark.parametrize(
    ("shape", "scales", "attributes"),
    [
        ((), (), {}),
        ((0, 3), (3,), {}),
        ((3, 5, 7), (1,), {}),
        ((3, 5, 7), (5,), {}),
        ((3, 5, 7), (7,), {"axis": -1}),
        ((5,), (5,), {"axis": 0}),
        ((3, 8, 5), (3, 2, 5), {"block_size": 4}),
        ((3, 7, 5), (3, 3, 5), {"block_size": 3}),
        ((3, 7), (3, 1), {"block_size": 1000}),
        ((7,), (4,), {"axis": 0, "block_size": 2}),
        ((65, 128), (65, 4), {"block_size": 32}),
    ],
)
def test_granularity(shape, scales, attributes):
    generator = np.random.default_rng(0)
    scale = generator.uniform(0.01, 1, scales).astype(np.float32)
    zero_point = generator.integers(-20, 20, scales).astype(np.int8)
    x = generator.normal(0, 20, shape)
    check_exactly("QuantizeLinear", x.astype(np.float32), scale, zero_point, **attributes)
    check_exactly("DequantizeLinear", x.astype(np.int8), scale, zero_point, **attributes)


@pytest.mark.parametrize(
    "dtype", [ml.int4, ml.uint4, ml.int2, ml.uint2, ml.float8_e4m3fn, ml.float8_e5m2fnuz, ml.float4_e2m1fn]
)
def test_small_types(dtype):
    x, scale = np.random.default_rng(0).normal(0, 3, (50, 3)).astype(np.float32), np.float32([0.01, 0.7, 3])
    zero_point = np.array([0, 0, "int" in np.dtype(dtype).name]).astype(dtype)
    check_exactly("QuantizeLinear", x, scale, zero_point, oracle=on_reference, opset=25)
    check_exactly("DequantizeLinear", x.astype(dtype), scale, zero_point, oracle=on_reference, opset=25)


def test_the_precision_of_the_division():
    x, scale, zero_point = np.float16([1000, 333]), np.float16(0.1), np.int16(0)
    in_half, in_single = (x / scale).astype(np.int16), np.rint(np.float32(x) / np.float32(scale)).astype(np.int16)
    assert (in_half != in_single).all()
    quantize = partial(run_node, "QuantizeLinear", x, scale, zero_point)
    assert_same(quantize(opset=21), in_single)
    assert_same(quantize(opset=23), in_half)
    assert_same(quantize(opset=23, precision=TensorProto.FLOAT), in_single)


def test_int32_operands_and_stated_types():
    big = np.int32([2**31 - 1, -(2**31), 2**24 + 1, 7])
    check_exactly("DequantizeLinear", big, np.float32(0.3), opset=10)
    assert run_node("QuantizeLinear", big, np.int32(2**25), np.int8(0), opset=21).tolist() == [64, -64, 1, 0]
    assert_same(run_node("QuantizeLinear", ramp(3), np.float32(1), output_dtype=5, opset=21), np.int16([0, 1, 2]))
    y = run_node("DequantizeLinear", np.uint8([3]), np.array(4, ml.float8_e8m0fnu), output_dtype=10, opset=24)
    assert_same(y, np.float16([12]))


@pytest.mark.parametrize("shape", [(), (0,), (1, 7), (3, 259, 5), (1_000_003,)])
@pytest.mark.parametrize(("centre", "spread"), [(0, 3), (50, 1), (-50, 1), (0, 0)])
def test_dynamic_quantisation(shape, centre, spread):
    x = np.random.default_rng(0).normal(centre, spread, shape).astype(np.float32)
    check_exactly("DynamicQuantizeLinear", x, outputs=3)


@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf])
def test_dynamic_quantisation_shows_a_non_finite_input_in_its_scale(value):
    assert_same(run_node("DynamicQuantizeLinear", np.float32([1, value, -2]), outputs=3)[1], np.float32(value))


@pytest.mark.parametrize(
    ("parameters", "attributes", "reason"),
    [
        ((ramp(4),), {}, "scale must have the shape"),
        ((ramp(3),), {"axis": 2}, "out of range"),
        ((ramp(2, 3),), {"block_size": 2}, "scale must have the shape"),
        ((ramp(3), np.zeros(2, np.uint8)), {}, "one shape"),
        ((ramp(3), np.zeros(3, np.uint8)), {"output_dtype": TensorProto.INT8}, "zero point must be int8"),
        ((np.float64(1),), {}, "scale cannot be float64"),
    ],
)
def test_refuses_bad_parameters(parameters, attributes, reason):
    with pytest.raises(NodeError, match=reason):
        run_node("QuantizeLinear", ramp(2, 3), *parameters, opset=21, **attributes)
