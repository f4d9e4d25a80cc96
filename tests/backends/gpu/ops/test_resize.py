import math
from fractions import Fraction

import numpy as np
import pytest

from tests.support.graphs import assert_same, check_node, on_onnxruntime, on_reference, one_node, ramp, run_node
from tests.support.movement import assert_identical, assert_refused, floats, ints
from tests.support.seeded import FLOATS, INTEGERS, TYPES, awkward, some, some_axes, some_shape

CROP = "tf_crop_and_resize"
TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", CROP]
HALF = Fraction(1, 2)
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda at: math.ceil(at - HALF),
    "round_prefer_ceil": lambda at: math.floor(at + HALF),
}
# The specification's formulas for output x of m, from an input of n, in exact arithmetic.
POSITIONS = {
    "half_pixel": lambda x, n, m: (x + HALF) * n / m - HALF,
    "half_pixel_symmetric": lambda x, n, m: (x + HALF) * n / m - HALF,
    "pytorch_half_pixel": lambda x, n, m: (x + HALF) * n / m - HALF if m > 1 else 0,
    "align_corners": lambda x, n, m: Fraction(x * (n - 1), m - 1) if m > 1 else 0,
    "asymmetric": lambda x, n, m: Fraction(x * n, m),
    "tf_half_pixel_for_nn": lambda x, n, m: (x + HALF) * n / m,
}
# Each is a little above its decimal in float32, so every runtime finds the same output size.
SCALES = [1 / 3, 0.4, 0.5, 0.6, 0.75, 0.8, 1.5, 5 / 4, 2, 2.5, 3]


def some_filter(rng, mode, opset):
    settings = {"mode": mode, "cubic_coeff_a": some(rng, [-0.75, -0.5]), "exclude_outside": int(rng.integers(2))}
    return {**settings, "antialias": int(rng.integers(2))} if opset >= 18 else settings


def some_roi(rng, count):
    return np.concatenate([rng.uniform(-0.3, 0.6, count), rng.uniform(0.4, 1.3, count)]).astype(np.float32)


def test_a_tie_at_a_scale_that_floats_cannot_hold():
    y = run_node("Resize", ramp(1, 1, 1, 20), None, None, ints(1, 1, 1, 6), opset=13, nearest_mode="round_prefer_ceil")
    assert y.ravel().tolist() == [1, 5, 8, 11, 15, 18]


def test_positions_follow_the_given_scale_and_not_the_rounded_size():
    y = run_node("Resize", ramp(1, 1, 3, 3), floats(), floats(1, 1, 2.5, 2.5), opset=13, mode="linear")
    assert y.shape == (1, 1, 7, 7)
    assert_same(y[0, 0, 0], floats(0, 0.1, 0.5, 0.9, 1.3, 1.7, 2))


def test_an_empty_input_is_an_omitted_one():
    y = run_node("Resize", ramp(1, 1, 1, 4), floats(), floats(), ints(1, 1, 1, 2), opset=11, mode="linear")
    assert y.ravel().tolist() == [0.5, 2.5]


def old_node(op, opset, x, scales, **settings):
    if opset < 9:
        return (op, x), {"scales": [float(scale) for scale in scales], "opset": opset, **settings}
    return (op, x, floats(*scales)), {"opset": opset, **settings}


OLD = pytest.mark.parametrize(("op", "opset"), [("Upsample", 7), ("Upsample", 9), ("Resize", 10)])


@OLD
def test_old_opsets_are_asymmetric_and_nearest_by_default(op, opset):
    inputs, settings = old_node(op, opset, ramp(1, 1, 2, 2) + 1, [1, 1, 2, 2])
    assert run_node(*inputs, **settings, mode="linear")[0, 0, :2].tolist() == [[1, 1.5, 2, 2], [2, 2.5, 3, 3]]
    assert run_node(*inputs, **settings)[0, 0, 1:3].tolist() == [[1, 1, 2, 2], [3, 3, 4, 4]]


@OLD
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_opsets_agree_with_onnxruntime(op, opset, mode):
    rng = np.random.default_rng(opset)
    options = [scale for scale in SCALES if scale > 1 or op == "Resize"]
    for _ in range(15):
        spatial = some(rng, [2, 3])
        x = rng.normal(size=(2, 2, *some_shape(rng, spatial, 4, 11))).astype(np.float32)
        inputs, settings = old_node(op, opset, x, [1, 1, *rng.choice(options, spatial)], mode=mode)
        check_node(*inputs, **settings, atol=1e-5)


@pytest.mark.parametrize(("antialias", "first"), [(1, 3.30859), (0, 2.84375)])
def test_antialias_widens_the_filter(antialias, first):
    y = run_node("Resize", ramp(1, 1, 6, 6), None, floats(1, 1, 0.5, 0.5), mode="cubic", antialias=antialias)
    assert y.flat[0] == pytest.approx(first, abs=1e-5)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("transform", POSITIONS)
def test_nearest_by_sizes_is_exact(transform, rounding):
    """In float32 or float64, dividing by a rounded scale misses a tie in each of the first pairs."""
    rng = np.random.default_rng(0)
    pairs = [(14, 2), (14, 18), (7, 17), (36, 21), (30, 9), (7, 1), (9, 39), (1, 4)]
    for n, m in pairs + [(3 * n, 3 * m) for n, m in rng.integers(1, 40, (4, 2)).tolist() if n != m]:
        settings = {"coordinate_transformation_mode": transform, "nearest_mode": rounding}
        opset = 11 if transform == "tf_half_pixel_for_nn" else 19
        y = run_node("Resize", ramp(n), floats(), floats(), ints(m), opset=opset, **settings)
        expected = [ROUNDINGS[rounding](POSITIONS[transform](x, n, m)) for x in range(m)]
        assert y.tolist() == np.clip(expected, 0, n - 1).tolist(), (n, m)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("transform", [*TRANSFORMS[:-1], "tf_half_pixel_for_nn"])
def test_nearest_by_scales_agrees_with_onnxruntime(transform, rounding):
    settings = {"coordinate_transformation_mode": transform, "nearest_mode": rounding}
    opset = 11 if transform == "tf_half_pixel_for_nn" else 19
    for scale in SCALES:
        check_node("Resize", ramp(2, 30, 17), floats(), floats(1, scale, scale), opset=opset, **settings)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("transform", [*TRANSFORMS, "tf_half_pixel_for_nn"])
def test_images_agree_with_onnxruntime(transform, mode):
    rng = np.random.default_rng(1)
    for _ in range(12):
        opset = {"tf_half_pixel_for_nn": 11, "half_pixel_symmetric": 19}.get(transform) or some(rng, [11, 13, 18, 19])
        x = rng.normal(size=(2, 3, *some_shape(rng, 2, 4, 13))).astype(np.float32)
        scales = floats(1, 1, *rng.choice(SCALES, 2))
        target = (
            (scales,) if rng.integers(2) else (floats() if opset == 11 else None, (scales * x.shape).astype(np.int64))
        )
        roi = np.insert(some_roi(rng, 2), [0, 0, 2, 2], [0, 0, 1, 1])
        settings = some_filter(rng, mode, opset)
        settings["exclude_outside"] *= mode == "cubic" or settings.get("antialias", 0)
        settings.update(coordinate_transformation_mode=transform, extrapolation_value=7.5)
        check_node("Resize", x, roi, *target, opset=opset, atol=2e-5, **settings)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_any_rank_axes_and_policy_agree_with_the_reference(transform, mode):
    rng = np.random.default_rng(2)
    for rank in [1, 2, 3, 4, 5, 8] * 2:
        dtype = some(rng, [np.float32, np.float64])
        x = rng.normal(size=some_shape(rng, rank, 2, 3 if rank > 4 else 7)).astype(dtype)
        axes = some_axes(rng, rank)[:3]
        settings = {**some_filter(rng, mode, 19), "coordinate_transformation_mode": transform, "axes": axes}
        if rng.integers(2):
            target = (floats(*rng.choice(SCALES[2:], len(axes))),)
        else:
            target = None, rng.integers(2, 9, len(axes))
            settings["keep_aspect_ratio_policy"] = some(rng, ["stretch", "not_larger", "not_smaller"])
        roi = some_roi(rng, len(axes)) if transform == CROP else None
        check_node("Resize", x, roi, *target, opset=19, oracle=on_reference, atol=2e-5, **settings)


@pytest.mark.parametrize("dtype", TYPES)
def test_nearest_moves_every_type_untouched(dtype):
    x = awkward(np.random.default_rng(3), (2, 3, 2), dtype)
    assert_identical(run_node("Resize", x, None, floats(2, 1, 3)), x.repeat(2, 0).repeat(3, 2))


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_nearest_crops_and_extrapolates(rounding):
    rng = np.random.default_rng(4)
    settings = {"coordinate_transformation_mode": CROP, "nearest_mode": rounding, "extrapolation_value": -3.0}
    for dtype in (np.float32, np.int32, np.float32):
        x = ramp(5, 2, 7).astype(dtype)
        inputs = x, some_roi(rng, 2), None, rng.integers(1, 9, 2)
        check_node("Resize", *inputs, oracle=on_reference, axes=[2, 0], **settings)


def test_a_crop_to_the_same_size_still_crops():
    y = run_node("Resize", ramp(5), floats(0.25, 0.75), floats(1), mode="linear", coordinate_transformation_mode=CROP)
    assert y.tolist() == [1, 1.5, 2, 2.5, 3]


def test_a_region_that_ends_on_the_edge_is_not_extrapolated():
    settings = {"mode": "linear", "coordinate_transformation_mode": CROP, "extrapolation_value": np.nan}
    for size in range(2, 30):
        assert run_node("Resize", ramp(8), floats(0.1, 1), None, ints(size), **settings)[-1] == 7


def test_an_infinite_extrapolation_value_is_not_blended():
    settings = {"mode": "cubic", "coordinate_transformation_mode": CROP, "extrapolation_value": -np.inf}
    y = run_node("Resize", np.ones((4, 4), np.float32), floats(-1, 0.1, 1, 0.9), None, ints(3, 5), **settings)
    assert_same(y, floats(-np.inf, 1, 1)[:, None].repeat(5, 1))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_sample_with_no_weight_spreads_nothing(bad):
    x, settings = floats(0, 1, bad, 3, 4), {"coordinate_transformation_mode": "asymmetric"}
    linear = run_node("Resize", x, None, floats(2), mode="linear", **settings)
    assert_same(linear, floats(0, 0.5, 1, bad, bad, bad, 3, 3.5, 4, 4))
    assert_same(run_node("Resize", x, None, floats(2), mode="cubic", **settings)[::2], x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_are_rounded_once(dtype):
    x = np.random.default_rng(5).normal(size=(5, 6)).astype(dtype)
    (exact,) = on_reference(*one_node("Resize", x.astype(np.float64), None, None, ints(9, 11), mode="linear"))
    y = run_node("Resize", x, None, None, ints(9, 11), mode="linear")
    rtol, atol = {2: (2**-8 if dtype is not np.float16 else 2**-11, 1e-5), 4: (0, 1e-5), 8: (0, 1e-13)}[x.itemsize]
    assert y.dtype == dtype
    assert_same(y.astype(np.float64), exact, rtol, atol)


def test_cubic_doubles_keep_their_precision():
    """The reference's cubic weights are float32. But with a = -0.5 the filter reproduces a parabola exactly."""
    settings = {"mode": "cubic", "cubic_coeff_a": -0.5, "coordinate_transformation_mode": "asymmetric"}
    y = run_node("Resize", np.arange(9.0) ** 2, None, None, ints(21), **settings)
    assert_same(y[3:16], (np.arange(3, 16) * 9 / 21) ** 2, rtol=1e-14, atol=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32])
def test_linear_integers_truncate_as_in_onnxruntime(dtype):
    x = np.random.default_rng(6).integers(-100, 100, (1, 2, 5, 6)).astype(dtype)
    check_node("Resize", x, None, floats(1, 1, 2, 4), mode="linear")


@pytest.mark.parametrize("dtype", INTEGERS)
def test_cubic_integers_round_and_saturate(dtype):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, limits.min, limits.max, limits.max, 3, 90], dtype)
    (exact,) = on_reference(*one_node("Resize", x.astype(np.float64), None, floats(2), mode="cubic"))
    y = run_node("Resize", x, None, floats(2), mode="cubic")
    assert y.dtype == dtype
    assert_same(y.astype(np.float64), np.rint(exact).clip(limits.min, limits.max), rtol=1e-15, atol=0)


def test_a_flat_integer_image_stays_flat():
    assert (run_node("Resize", np.full((3, 3), 255, np.uint8), None, None, ints(7, 13), mode="linear") == 255).all()


@pytest.mark.parametrize(("dim", "scale", "size"), [(5, 0.6, 3), (9, 1 / 3, 3), (10, 0.7, 7), (3, 0.1, 0), (0, 2, 0)])
def test_the_size_is_the_float32_product_rounded_down(dim, scale, size):
    assert run_node("Resize", ramp(2, dim), None, floats(1, scale), mode="linear").shape == (2, size)


def test_a_kept_aspect_ratio_rounds_halves_up():
    y = run_node("Resize", ramp(6, 9), None, None, ints(5, 100), keep_aspect_ratio_policy="not_larger")
    assert y.shape == (5, 8)


def test_a_million_samples_are_filtered_into_two():
    x = np.random.default_rng(7).normal(1, 1, 1_000_000).astype(np.float32)
    y = run_node("Resize", x, None, None, ints(2), mode="linear", antialias=1, exclude_outside=1)
    weights = [np.maximum(1 - np.abs(np.arange(x.size) - at) / 500_000, 0) for at in (249_999.5, 749_999.5)]
    assert_same(y, floats(*(np.average(x, weights=row) for row in weights)))


def test_a_long_axis_agrees_with_onnxruntime():
    x = np.random.default_rng(8).normal(size=(1, 2, 3000)).astype(np.float32)
    model = one_node("Resize", x, None, floats(1, 1, 300), mode="linear")
    assert_same(run_node("Resize", x, None, floats(1, 1, 300), mode="linear"), on_onnxruntime(*model)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("reason", "inputs", "settings"),
    [
        ("both `scales` and `sizes`", (None, floats(1, 2), ints(2, 6)), {}),
        ("neither", (None, floats()), {}),
        ("`scales` has 1 value", (None, floats(2)), {}),
        ("`sizes` has 2 values", (None, None, ints(2, 2)), {"axes": [0]}),
        ("`roi` has 2 values", (floats(0, 1), floats(1, 2)), {"coordinate_transformation_mode": CROP}),
        ("`roi` is not finite", (floats(0, 0, 1, np.nan), floats(1, 2)), {"coordinate_transformation_mode": CROP}),
        ("above 0", (None, floats(1, 0)), {}),
        ("above 0", (None, floats(1, np.nan)), {}),
        ("cannot be resized", (None, None, ints(2, -1)), {}),
        ("one axis twice", (None, floats(2, 2)), {"axes": [1, -1]}),
        ("out of range", (None, floats(2)), {"axes": [2]}),
        ("`antialias` needs", (None, floats(1, 2)), {"antialias": 1}),
        ("needs `sizes`", (None, floats(1, 2)), {"keep_aspect_ratio_policy": "not_larger"}),
        ("`mode` is 'area'", (None, floats(1, 2)), {"mode": "area"}),
        ("`nearest_mode` is 'up'", (None, floats(1, 2)), {"nearest_mode": "up"}),
        ("not one of half_pixel", (None, floats(1, 2)), {"coordinate_transformation_mode": "corner"}),
        ("`mode` is 'cubic'", (floats(1, 2),), {"mode": "cubic", "opset": 10}),
    ],
)
def test_invalid_nodes_are_refused_with_the_reason(reason, inputs, settings):
    assert_refused(reason, "Resize", ramp(2, 3), *inputs, **settings)


def test_upsample_cannot_shrink():
    assert_refused("at least 1", "Upsample", ramp(2, 4), floats(1, 0.5), opset=9)


@pytest.mark.parametrize("seed", range(12))
def test_bilinear_images_with_channels_first_or_last_agree_with_the_reference(seed):
    rng = np.random.default_rng(seed)
    planes, inner = rng.integers(1, 4), some(rng, [1, 1, 2, 3, 4])
    x = rng.standard_normal((planes, *rng.integers(2, 30, 2), inner), np.float32)
    sizes = ints(planes, rng.integers(31, 50) if seed % 3 else 1, rng.integers(2, 12) * some(rng, [1, 4]), inner)
    check_node("Resize", x, None, None, sizes, mode="linear", oracle=on_reference, atol=2e-5)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_in_an_image_too_a_sample_with_no_weight_spreads_nothing(bad):
    x, expected = np.zeros((1, 1, 4, 4), np.float32), np.zeros((1, 1, 8, 8), np.float32)
    x[0, 0, 2, 1] = expected[0, 0, 3:6, 1:4] = bad
    settings = {"mode": "linear", "coordinate_transformation_mode": "asymmetric"}
    assert_same(run_node("Resize", x, None, floats(1, 1, 2, 2), **settings), expected)
