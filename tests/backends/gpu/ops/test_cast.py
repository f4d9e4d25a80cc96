from bisect import bisect_left
from fractions import Fraction

import ml_dtypes as ml
import numpy as np
import pytest
from onnx import TensorProto, helper

import onnxscope
from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, model_of, run_node
from tests.support.samples import assert_within, floats, integers, values

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOAT8 = [ml.float8_e4m3fn, ml.float8_e4m3fnuz, ml.float8_e5m2, ml.float8_e5m2fnuz]
TINY = [ml.float6_e2m3fn, ml.float6_e3m2fn, ml.float4_e2m1fn]
INTEGERS = [ml.int2, ml.uint4, np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def cast(x, dtype, opset=28, **attributes):
    """Widens a narrow float again on the GPU, since reading it back would round it and hide a fault."""
    nodes = [helper.make_node("Cast", ["x"], ["y"], to=code(dtype), **attributes)]
    wide = np.float64 if "float" in np.dtype(dtype).name else np.int64
    nodes.append(helper.make_node("Cast", ["y"], ["wide"], to=code(wide)))
    results = onnxscope.run(model_of(nodes, {"x": x}, ["y", "wide"], opset=opset), {"x": x}, on="gpu", strict=True)
    assert_same(results["wide"], results["y"].astype(wide), 0, 2.0**-126)
    return results["y"]


def every(dtype):
    """Each bit pattern of a type of up to 16 bits."""
    width = (ml.finfo if "float" in np.dtype(dtype).name else ml.iinfo)(dtype).bits
    return np.arange(2**width).astype(f"u{np.dtype(dtype).itemsize}").view(dtype)


def ladder(dtype):
    """The finite values from zero up. Their positions are their bit patterns."""
    wide = every(dtype).astype(np.float64)
    return np.unique(wide[np.isfinite(wide) & (wide >= 0)])


@pytest.mark.parametrize("target", [*INTEGERS, bool])
@pytest.mark.parametrize("source", [bool, np.int8, np.uint32, np.int64, np.uint64])
def test_integers_keep_their_low_bits(source, target):
    x = values(source)
    assert_same(cast(x, target), x.astype(np.int64).astype(target))


@pytest.mark.parametrize("target", INTEGERS[2:])
@pytest.mark.parametrize("source", [np.float32, np.float64])
def test_floats_are_truncated(source, target):
    x, limits = floats(source), np.iinfo(target)
    x = np.concatenate([x, np.array([limits.max * 0.99, limits.min], source)])
    x = x[(x >= limits.min) & (x < limits.max)]
    assert_same(cast(x, target), x.astype(target))


def test_4_bit_integers_take_halves_away_from_zero_as_in_onnxruntime():
    assert cast(np.float32([0.5, 0.7, 1.5, 2.5, -1.5, 9]), ml.int4).tolist() == [1, 1, 2, 3, -2, -7]


@pytest.mark.parametrize("source", [np.float32, np.float64])
def test_all_but_zero_is_true(source):
    x = floats(source)
    assert_same(cast(x, bool), x != 0)


@pytest.mark.parametrize("target", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("source", [bool, np.int32, np.uint32, np.int64, np.uint64, np.float16, np.float32, np.float64])
def test_floats_are_numpys(source, target):
    x = values(source)
    assert_within(cast(x, target), x, target, 0)


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("target", [np.float16, ml.bfloat16, *FLOAT8, *TINY])
def test_every_tie_and_its_neighbours(target, source):
    steps = ladder(target)
    index = np.flatnonzero(steps[:-1] + steps[1:] > 1e-37)
    low, high = steps[index], steps[index + 1]
    ties = ((low + high) / 2).astype(source)
    x = np.concatenate([low, np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)], dtype=source)
    expected = np.concatenate([low, low, np.where(index % 2, high, low), high])
    assert_same(cast(np.stack([x, -x]), target), np.stack([expected, -expected]).astype(target), 0, 0)


@pytest.mark.parametrize(("target", "digits"), [(ml.bfloat16, 8), (np.float32, 24), (np.float64, 53)])
@pytest.mark.parametrize("source", [np.int32, np.int64, np.uint64])
def test_large_integers_are_rounded_once(source, target, digits):
    limits = np.iinfo(source)
    ties = [(2**digits + odd) << shift for shift in range(64) for odd in (1, 3)]
    numbers = [sign * (tie + nudge) for tie in ties for nudge in (-1, 0, 1) for sign in (1, -1)]
    numbers = [n for n in numbers if limits.min <= n <= limits.max]
    units = [2 ** max(n.bit_length() - digits, 0) for n in numbers]
    expected = [float(round(Fraction(n, unit)) * unit) for n, unit in zip(numbers, units, strict=True)]
    assert_same(cast(np.array(numbers, source), target), np.array(expected).astype(target), 0, 0)


@pytest.mark.parametrize("target", FLOAT8)
def test_saturation(target):
    x, largest = floats(np.float32), float(ml.finfo(target).max)
    x = np.concatenate([x, largest * np.linspace(1, 1.25, 57)], dtype=np.float32)
    assert_same(cast(x, target), x.clip(-largest, largest).astype(target), 0, 0)
    assert_same(cast(x, target, saturate=0), x.astype(target), 0, 0)


def test_infinity_saturates_in_fnuz_only_from_opset_24():
    x = np.array([np.inf, 1e300])
    assert_same(cast(x, ml.float8_e4m3fnuz, opset=23), np.array([np.nan, 240], ml.float8_e4m3fnuz))
    assert cast(x, ml.float8_e4m3fnuz, opset=24).tolist() == [240, 240]


@pytest.mark.parametrize("target", TINY)
def test_formats_without_infinity_always_saturate(target):
    x = floats(np.float32)
    assert_same(cast(x, target, saturate=0), x.astype(target), 0, 0)


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_powers_of_two(mode):
    steps = ladder(ml.float8_e8m0fnu).tolist()
    x = np.outer(steps[:-1], [1, 1 + 2**-22, 1.5 - 2**-22, 1.5, 1.75]).astype(np.float32).ravel()

    def rounded(value):
        high = steps[bisect_left(steps, value)]
        return high if value >= high * {"up": 0, "nearest": 0.75, "down": 1}[mode] else high / 2

    assert cast(x, ml.float8_e8m0fnu, round_mode=mode).astype(np.float64).tolist() == list(map(rounded, x.tolist()))


def test_powers_of_two_out_of_range():
    x = np.float32([0, 2.0**-130, 3e38, np.inf, np.nan])
    saturated = np.array([2.0**-127, 2.0**-127, 2.0**127, 2.0**127, np.nan])
    assert_same(cast(x, ml.float8_e8m0fnu).astype(np.float64), saturated, 0, 0)
    assert np.isnan(cast(x, ml.float8_e8m0fnu, saturate=0, round_mode="nearest").astype(np.float64)).all()


def test_cast_like():
    x = integers(np.int64)
    assert_same(run_node("CastLike", x, np.zeros(0, np.float32)), x.astype(np.float32), 0, 0)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (np.int16, np.float16),
        (np.uint16, ml.bfloat16),
        (np.int8, np.uint8),
        (np.uint8, ml.float8_e4m3fn),
        (np.int8, ml.float8_e5m2fnuz),
        (np.uint8, ml.float8_e8m0fnu),
        (ml.int4, ml.float4_e2m1fn),
        (ml.uint2, ml.int2),
        (np.int32, np.float32),
        (np.int64, np.float64),
        (np.uint64, np.complex64),
    ],
)
def test_bit_cast_keeps_every_pattern(source, target):
    x = every(source) if np.dtype(source).itemsize < 4 else integers(source)
    there = helper.make_node("BitCast", ["x"], ["y"], to=code(target))
    back = helper.make_node("BitCast", ["y"], ["again"], to=code(source))
    results = onnxscope.run(model_of([there, back], {"x": x}, ["y", "again"], opset=26), {"x": x}, strict=True)
    assert_same(results["y"], x.view(target), 0, 0)
    assert_same(results["again"], x)


def test_bit_cast_of_booleans():
    assert run_node("BitCast", [True, False], to=TensorProto.INT8, opset=26).tolist() == [1, 0]
    assert run_node("BitCast", np.uint8([1, 0]), to=TensorProto.BOOL, opset=26).tolist() == [True, False]


@pytest.mark.parametrize(
    ("op", "attributes", "reason"),
    [
        ("Cast", {"to": 999}, "not an element type"),
        ("Cast", {"to": TensorProto.COMPLEX64}, "complex"),
        ("Cast", {"to": TensorProto.FLOAT8E8M0, "round_mode": "sideways"}, "round_mode"),
        ("BitCast", {"to": TensorProto.INT16}, "same width"),
    ],
)
def test_refuses_bad_attributes(op, attributes, reason):
    with pytest.raises(NodeError, match=reason):
        run_node(op, np.float32([1]), opset=26, **attributes)


def test_strings_are_left_to_the_cpu():
    with pytest.raises(onnxscope.OnnxscopeError, match="strings cannot be held"):
        run_node("Cast", np.float32([1]), to=TensorProto.STRING)
