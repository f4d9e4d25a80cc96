import numpy as np
import pytest

from tests.support.graphs import assert_same, check_node, on_onnxruntime, on_reference, one_node, ramp, run_node
from tests.support.movement import assert_identical, assert_refused, floats, ints
from tests.support.seeded import TYPES, awkward, some, some_shape

PADDINGS = ["zeros", "border", "reflection"]


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("corners", [0, 1])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_images_are_sampled_as_in_onnxruntime(mode, padding, corners):
    rng = np.random.default_rng(0)
    for spread in (0.5, 1, 4):
        x, grid = normal(rng, 2, 3, *some_shape(rng, 2, 2, 7)), normal(rng, 2, 5, 7, 2) * np.float32(spread)
        settings = {"mode": mode, "padding_mode": padding, "align_corners": corners}
        check_node("GridSample", x, grid, opset=16, atol=3e-5, **settings)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("rank", [1, 3, 4])
def test_any_rank_is_sampled_as_in_the_reference(rank, mode):
    rng = np.random.default_rng(rank)
    for padding in PADDINGS:
        x = normal(rng, 2, 2, *some_shape(rng, rank, 2, 4))
        grid = rng.uniform(-1, 1, (2, 3, *[1] * (rank - 1), rank)).astype(np.float32)
        settings = {"mode": mode, "padding_mode": padding, "align_corners": some(rng, [0, 1])}
        check_node("GridSample", x, grid, opset=22, oracle=on_reference, atol=1e-5, **settings)


def line(*values, dtype=np.float32):
    return np.array(values, dtype).reshape(1, 1, -1)


def sample(x, *positions, **settings):
    return run_node("GridSample", x, np.array(positions).reshape(1, -1, 1), opset=22, **settings).ravel()


@pytest.mark.parametrize("dtype", TYPES)
def test_nearest_moves_any_type_and_rounds_ties_to_even(dtype):
    x = awkward(np.random.default_rng(1), (1, 1, 5), dtype)
    y = sample(x, *floats(-0.75, -0.25, 0.25, 0.75), mode="nearest", align_corners=1)
    assert_identical(y, x[0, 0, [0, 2, 2, 4]])


def test_doubles_keep_their_precision_and_integers_truncate():
    assert_same(sample(line(0, 1, dtype=np.float64), 0.1, align_corners=1), np.array([0.55]), rtol=1e-15, atol=0)
    assert_identical(sample(line(0, -7, dtype=np.int16), *floats(0, 1), align_corners=1), np.array([-3, -7], np.int16))


@pytest.mark.parametrize(
    ("padding", "expected"),
    [("zeros", [np.nan, 0, 0, 0]), ("border", [np.nan, 3, 1, 3]), ("reflection", [np.nan, np.nan, np.nan, 2])],
)
def test_wild_positions_read_nothing_out_of_range(padding, expected):
    y = sample(line(1, 2, 3), *floats(np.nan, np.inf, -np.inf, 4000), padding_mode=padding)
    assert_same(y, floats(*expected))


def test_one_pixel_reflects_onto_itself():
    assert sample(line(5), *floats(-3, 0.2, 9), padding_mode="reflection", align_corners=1).tolist() == [5, 5, 5]


@pytest.mark.parametrize("corners", [0, 1])
@pytest.mark.parametrize("size", [(2, 3, 5, 4), (2, 1, 3, 2, 7)])
def test_affine_grids_agree_with_onnxruntime(size, corners):
    theta = normal(np.random.default_rng(2), 2, len(size) - 2, len(size) - 1)
    check_node("AffineGrid", theta, ints(*size), align_corners=corners, opset=20, atol=1e-5)


def some_regions(rng, count, extent):
    corners = rng.uniform(-0.2 * extent, 1.2 * extent, (count, 2, 2))
    return np.sort(corners, axis=1).reshape(count, 4).astype(np.float32)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize(
    "settings", [{"opset": 16}, {"opset": 16, "coordinate_transformation_mode": "output_half_pixel"}, {"opset": 10}]
)
def test_roi_align_agrees_with_onnxruntime(settings, ratio, mode):
    rng = np.random.default_rng(3)
    rois = np.concatenate([some_regions(rng, 9, 24), [floats(0, 0, 12, 18), floats(4, 4, 4, 4)]])
    inputs = normal(rng, 2, 3, 11, 13), rois, rng.integers(0, 2, len(rois))
    sizes = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5}
    check_node("RoiAlign", *inputs, mode=mode, sampling_ratio=ratio, atol=1e-5, **sizes, **settings)


def test_max_roi_pool_agrees_with_onnxruntime():
    rng = np.random.default_rng(4)
    rois = np.column_stack([rng.integers(0, 2, 20), some_regions(rng, 20, 24).round()]).astype(np.float32)
    check_node("MaxRoiPool", normal(rng, 2, 3, 11, 13), rois, pooled_shape=[2, 4], spatial_scale=0.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_bin_may_have_more_samples_than_a_loop_may_run(dtype):
    x = np.random.default_rng(5).random((1, 1, 300, 300)).astype(dtype)
    x[..., -1, -1] = 2
    y = run_node("RoiAlign", x, np.array([[0, 0, 300, 300], [0, 0, 2, 2]], dtype), ints(0, 0))
    assert_same(
        y.ravel(), np.array([x.mean(), x[..., :2, :2].mean()]), rtol=1e-5 if dtype is np.float32 else 1e-12, atol=0
    )
    assert run_node("MaxRoiPool", x, np.array([[0, 0, 0, 299, 299]], dtype), pooled_shape=[1, 1]).item() == 2


def test_regions_pass_on_nan():
    x = ramp(1, 1, 4, 4)
    x[0, 0, 1, 1] = np.nan
    assert np.isnan(run_node("MaxRoiPool", x, floats(0, 0, 0, 3, 3)[None], pooled_shape=[1, 1])).all()
    assert np.isnan(run_node("RoiAlign", x, floats(0, 0, 4, 4)[None], ints(0), mode="max")).all()


def test_no_regions_give_an_empty_result():
    inputs = ramp(1, 2, 4, 4), ramp(0, 4), ints()
    assert_identical(run_node("RoiAlign", *inputs), on_onnxruntime(*one_node("RoiAlign", *inputs))[0])


@pytest.mark.parametrize(
    ("reason", "op", "inputs", "settings"),
    [
        ("does not fit", "GridSample", [ramp(1, 2, 2, 3)], {}),
        ("`mode` is 'bilinear'", "GridSample", [ramp(1, 2, 2, 2)], {"mode": "bilinear", "opset": 20}),
        ("outside the batch", "RoiAlign", [ramp(1, 4), ints(1)], {}),
        ("not finite", "RoiAlign", [floats(0, 0, np.inf, 1)[None], ints(0)], {}),
        ("`rois` has the shape", "RoiAlign", [ramp(2, 4), ints(0)], {}),
        ("outside the batch", "MaxRoiPool", [floats(-1, 0, 0, 1, 1)[None]], {"pooled_shape": [1, 1]}),
    ],
)
def test_invalid_nodes_are_refused_with_the_reason(reason, op, inputs, settings):
    assert_refused(reason, op, ramp(1, 1, 4, 4), *inputs, **settings)
