import numpy as np
import pytest

from tests.support.graphs import check_node, on_reference, ramp, run_node
from tests.support.movement import assert_identical, assert_refused, floats, ints
from tests.support.seeded import TINY_TYPES, TYPES, awkward, some, some_axes, some_shape

MODES = ["constant", "reflect", "edge", "wrap"]


def some_widths(rng, dim, mode):
    """Pads for one axis, some negative, that leave enough to make the border from."""
    crops = [0, 0]
    for side in range(2):
        crops[side] = int(rng.integers(dim - sum(crops))) * (rng.random() < 0.3)
    longest = dim - sum(crops) - 1 if mode == "reflect" else 2 * dim + 1
    return [-crop or int(rng.integers(longest + 1)) for crop in crops]


def padded(x, widths, mode, fill=0):
    kept = x[tuple(slice(max(-a, 0), dim + min(b, 0)) for dim, (a, b) in zip(x.shape, widths, strict=True))]
    return np.pad(kept, np.maximum(widths, 0), mode, **({"constant_values": fill} if mode == "constant" else {}))


def test_a_negative_pad_crops():
    assert run_node("Pad", floats(1, 2, 3, 4), ints(-1, 2), opset=13).tolist() == [2, 3, 4, 0, 0]


def test_wrap_goes_round_as_often_as_it_takes():
    assert run_node("Pad", floats(1, 2, 3), ints(4, 5), opset=19, mode="wrap").tolist() == [3, 1, 2] * 4


@pytest.mark.parametrize("mode", MODES)
def test_any_rank_and_axes_agree_with_numpy(mode):
    rng = np.random.default_rng(0)
    for rank in [1, 2, 3, 4, 5, 8] * 6:
        x = awkward(rng, some_shape(rng, rank, 1, 3 if rank > 4 else 6), np.float32)
        axes, widths = some_axes(rng, rank)[:4], np.zeros((rank, 2), np.int64)
        widths[axes] = [some_widths(rng, x.shape[axis], mode) for axis in axes]
        index_type, opset = some(rng, [np.int32, np.int64]), some(rng, [19, 21, 23, 25])
        y = run_node("Pad", x, widths[axes].T.ravel(), floats(2.5), np.array(axes, index_type), mode=mode, opset=opset)
        assert_identical(y, padded(x, widths, mode, 2.5))


@pytest.mark.parametrize("opset", [7, 10, 11, 13, 18])
@pytest.mark.parametrize("mode", MODES[:3])
def test_each_opset_agrees_with_onnxruntime(mode, opset):
    rng = np.random.default_rng(opset)
    for rank in (1, 2, 3, 4):
        x = ramp(*some_shape(rng, rank, 4, 6))
        pads = rng.integers(-1, 2, 2 * rank)
        if opset < 11:
            check_node("Pad", x, pads=pads.tolist(), value=1.5, mode=mode, opset=opset)
        else:
            check_node("Pad", x, pads, np.float32(1.5), mode=mode, opset=opset)


@pytest.mark.parametrize("dtype", TYPES + TINY_TYPES)
def test_every_type_and_its_constant_move_untouched(dtype):
    rng = np.random.default_rng(1)
    x, fill = awkward(rng, (2, 3), dtype), awkward(rng, (), dtype)
    for given in (fill, None):
        expected = np.full((3, 4), np.zeros((), dtype) if given is None else fill)
        expected[1:, :2] = x[:, 1:]
        assert_identical(run_node("Pad", x, ints(1, -1, 0, 2), given, opset=23), expected)


@pytest.mark.parametrize(
    ("shape", "pads", "result"),
    [((0, 2), (1, 0, 1, 1), (2, 3)), ((4,), (-5, 3), (2,)), ((4,), (-(2**40), 2**40), (4,)), ((3,), (-3, 0), (0,))],
)
def test_with_nothing_left_there_is_only_the_constant(shape, pads, result):
    assert_identical(run_node("Pad", ramp(*shape), ints(*pads), floats(7)), np.full(result, 7, np.float32))


def test_scalars_and_empty_batches_pass():
    assert_identical(run_node("Pad", np.float32(3), ints()), np.float32(3))
    assert run_node("Pad", ramp(0, 3), ints(0, 2, 0, 1), mode="reflect").shape == (0, 6)


def test_a_million_elements():
    x = ramp(1_000_001)
    assert_identical(run_node("Pad", x, ints(70_000, 3), mode="reflect"), np.pad(x, (70_000, 3), "reflect"))


@pytest.mark.parametrize(
    ("reason", "inputs", "mode"),
    [
        ("axis 1 has 2 elements to pad from, too few to reflect-pad by 2", (ints(0, 2, 0, 0),), "reflect"),
        ("too few to reflect-pad", (ints(-1, 0, 2, 0),), "reflect"),
        ("too few to edge-pad", (ints(0, -2, 0, 1),), "edge"),
        ("too few to wrap-pad", (ints(0, -2, 0, 1),), "wrap"),
        ("would have the shape", (ints(-2, 0, -2, 0),), "constant"),
        ("`pads` has 2 values", (ints(1, 1),), "constant"),
        ("`constant_value` must be one float32", (ints(1, 1, 1, 1), floats(1, 2)), "constant"),
        ("`constant_value` must be one float32", (ints(1, 1, 1, 1), ints(1)), "constant"),
        ("one axis twice", (ints(1, 1, 1, 1), None, ints(0, -2)), "constant"),
        ("`mode` is 'mirror'", (ints(1, 1, 1, 1),), "mirror"),
    ],
)
def test_invalid_nodes_are_refused_with_the_reason(reason, inputs, mode):
    assert_refused(reason, "Pad", ramp(3, 2), *inputs, mode=mode, opset=19)


def test_center_crop_pad_agrees_with_the_reference():
    rng = np.random.default_rng(2)
    for rank in (1, 2, 3, 4) * 4:
        axes = some_axes(rng, rank)
        x, shape = ramp(*some_shape(rng, rank, 1, 7)) + 1, rng.integers(1, 9, len(axes))
        check_node("CenterCropPad", x, shape, axes=axes, oracle=on_reference)
