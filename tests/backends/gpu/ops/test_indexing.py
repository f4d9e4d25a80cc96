import numpy as np
import pytest

from tests.support.graphs import assert_same, check_node, on_reference, ramp, run_node
from tests.support.movement import assert_identical, assert_refused, floats, ints
from tests.support.seeded import FLOATS, INTEGERS, TYPES, awkward, some, some_shape

UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def element_indices(rng, shape, axis):
    own = [rng.integers(1, 8) if i == axis % len(shape) else rng.integers(1, dim + 1) for i, dim in enumerate(shape)]
    return rng.integers(-shape[axis], shape[axis], own).astype(some(rng, [np.int32, np.int64]))


def coordinates(indices, axis):
    grids = list(np.indices(indices.shape))
    grids[axis] = indices
    return tuple(grids)


def tuple_indices(rng, leading, dims):
    return rng.integers(np.negative(dims), dims, (*leading, len(dims)))


def scattered(x, where, updates, reduction):
    y = x.copy()
    if reduction == "none":
        y[where] = updates
    else:
        with np.errstate(all="ignore"):
            UFUNCS[reduction].at(y, where, updates)
    return y


@pytest.mark.parametrize("dtype", TYPES)
def test_gathers_and_plain_scatters_agree_with_numpy_bit_for_bit(dtype):
    rng = np.random.default_rng(TYPES.index(dtype))
    for rank in (1, 2, 3, 8 if dtype is np.float32 else 2):
        x, axis = awkward(rng, some_shape(rng, rank, 1, 3 if rank == 8 else 5), dtype), int(rng.integers(-rank, rank))
        indices = rng.integers(-x.shape[axis], x.shape[axis], some_shape(rng, rng.integers(3), 0, 3))
        assert_identical(run_node("Gather", x, indices, axis=axis), np.take(x, indices, axis))

        indices = element_indices(rng, x.shape, axis)
        where, updates = coordinates(indices, axis), awkward(rng, indices.shape, dtype)
        assert_identical(run_node("GatherElements", x, indices, axis=axis), x[where])
        for op, opset in (("Scatter", 9), ("ScatterElements", 13)):
            y = run_node(op, x, indices, updates, axis=axis, opset=opset)
            assert_identical(y, scattered(x, where, updates, "none"))

        indices = tuple_indices(rng, some_shape(rng, rng.integers(3), 0, 3), x.shape[: rng.integers(1, rank + 1)])
        where = tuple(np.moveaxis(indices, -1, 0))
        updates = awkward(rng, x[where].shape, dtype)
        assert_identical(run_node("GatherND", x, indices), x[where])
        assert_identical(run_node("ScatterND", x, indices, updates), scattered(x, where, updates, "none"))


@pytest.mark.parametrize("batch_dims", [1, 2])
def test_gather_nd_in_batches(batch_dims):
    rng, x = np.random.default_rng(0), ramp(2, 3, 4, 5)
    for depth in (1, 2):
        indices = tuple_indices(rng, (*x.shape[:batch_dims], 3), x.shape[batch_dims:][:depth])
        check_node("GatherND", x, indices, batch_dims=batch_dims)


@pytest.mark.parametrize("reduction", UFUNCS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.uint32, np.int64, np.bool_])
def test_duplicates_reduce_as_in_numpy(dtype, reduction):
    rng = np.random.default_rng(1)
    for rank in (1, 2, 3):
        x, axis = awkward(rng, some_shape(rng, rank), dtype), int(rng.integers(rank))
        indices = element_indices(rng, x.shape, axis)
        updates = awkward(rng, indices.shape, dtype)
        cases = [("ScatterElements", indices, coordinates(indices, axis), updates, {"axis": axis})]
        indices = tuple_indices(rng, (7,), x.shape[:1])
        cases.append(("ScatterND", indices, indices[:, 0], awkward(rng, (7, *x.shape[1:]), dtype), {}))
        for op, indices, where, updates, settings in cases:
            if dtype is np.float32:  # A GPU may flush a denormal, and inf times it is then NaN.
                x, updates = (np.where(np.abs(a) < 1e-38, dtype(0), a) for a in (x, updates))
            y = run_node(op, x, indices, updates, reduction=reduction, **settings)
            assert_same(y, scattered(x, where, updates, reduction))


def test_duplicates_are_added_in_their_own_order():
    rng = np.random.default_rng(2)
    x, indices, updates = ramp(70_000), rng.integers(0, 70, 5000) * 997, rng.normal(size=5000).astype(np.float32)
    y = run_node("ScatterElements", x, indices, updates, reduction="add")
    assert_identical(y, scattered(x, indices, updates, "add"))


@pytest.mark.parametrize("rows", [2, 300_000])
@pytest.mark.parametrize("reduction", ["none", "add"])
def test_a_million_updates(rows, reduction):
    rng = np.random.default_rng(3)
    x, (indices, updates) = np.arange(rows), rng.integers(0, rows, (2, 1_000_000))
    y = run_node("ScatterElements", x, indices, updates, reduction=reduction)
    assert_identical(y, scattered(x, indices, updates, reduction))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64, np.uint64])
def test_an_integer_mean_rounds_down_and_never_overflows(dtype):
    rng = np.random.default_rng(4)
    x, updates = awkward(rng, (9, 2), dtype), awkward(rng, (3000, 2), dtype)
    rows = np.concatenate([rng.integers(1, 8, 20), np.zeros(2980, np.int64)])
    groups = [np.concatenate([x[row : row + 1], updates[rows == row]]).astype(object) for row in range(9)]
    y = run_node("ScatterND", x, rows[:, None], updates, reduction="mean", opset=29)
    assert_identical(y, np.array([group.sum(0) // len(group) for group in groups]).astype(dtype))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_float_mean_is_infinite_only_if_a_value_is(dtype):
    top = np.finfo(dtype).max
    x, updates = np.array([top, np.inf, np.inf, 1, 5], dtype), np.array([top, 1, -np.inf, 2, 6], dtype)
    y = run_node("ScatterElements", x, ints(0, 1, 2, 3, 3), updates, reduction="mean", opset=29)
    assert_same(y, np.array([top, np.inf, np.nan, 3, 5], dtype))


def test_an_empty_tuple_addresses_the_whole_tensor():
    y = run_node("ScatterND", floats(1, 2), np.zeros((3, 0), np.int64), ramp(3, 2), reduction="add", opset=29)
    assert y.tolist() == [7, 11]


@pytest.mark.parametrize("index", [3, -4, 2**32, -(2**32) + 1, 2**63 - 1])
def test_an_index_out_of_range_is_an_error(index):
    x, indices = ramp(3), ints(0, index)
    assert_refused("out of range", "Gather", x, indices)
    assert_refused("out of range", "GatherElements", x, indices)
    assert_refused("out of range", "GatherND", x, indices[:, None])
    assert_refused("out of range", "ScatterElements", x, indices, ramp(2))
    assert_refused("out of range", "ScatterND", x, indices[:, None], ramp(2), reduction="add")


@pytest.mark.parametrize("mode", ["linear", "circular"])
@pytest.mark.parametrize("axis", [1, -2, -1])
def test_tensor_scatter_follows_the_specification(axis, mode):
    cache = ramp(3, 5, 5, 5)
    update = -1 - np.take(cache, [0, 1], axis)
    for starts in (None, ints(3, 0, 1) if mode == "linear" else ints(4, -7, 2**40 + 3)):
        expected = cache.copy()
        for sample, start in enumerate([0, 0, 0] if starts is None else starts):
            np.moveaxis(expected, axis, 1)[sample, (start + np.arange(2)) % 5] = np.moveaxis(update, axis, 1)[sample]
        assert_identical(run_node("TensorScatter", cache, update, starts, axis=axis, mode=mode, opset=24), expected)


@pytest.mark.parametrize("dtype", TYPES)
def test_non_zero_and_compress_agree_with_numpy(dtype):
    rng = np.random.default_rng(5)
    for shape in [(7,), (0, 3), (2, 1, 3), (19, 31)]:
        x = np.where(rng.random(shape) < 0.4, np.zeros((), dtype), awkward(rng, shape, dtype))
        assert_identical(run_node("NonZero", x), np.array(np.nonzero(x != 0)))
        condition = rng.random(shape[-1] - 1) < 0.5
        assert_identical(run_node("Compress", x, condition, axis=-1), np.compress(condition, x, -1))
        condition = rng.random(x.size) < 0.5
        assert_identical(run_node("Compress", x, condition), np.compress(condition, x))


def test_non_zero_of_a_scalar_has_no_rows():
    assert [run_node("NonZero", np.float32(value)).shape for value in (0, 2)] == [(0, 0), (0, 1)]


def test_non_zero_of_a_million_elements():
    x = np.random.default_rng(6).random((1000, 1001)) < 0.3
    assert_identical(run_node("NonZero", x), np.array(np.nonzero(x)))


@pytest.mark.parametrize("dtype", [*INTEGERS, FLOATS[0], *FLOATS[2:]])
def test_one_hot_takes_indices_of_any_type(dtype):
    rng = np.random.default_rng(7)
    for axis in (0, 1, -1):
        indices = rng.uniform(0 if np.dtype(dtype).kind == "u" else -6, 6, (3, 5)).astype(dtype)
        values, whole = awkward(rng, (2,), some(rng, [np.float32, np.int64])), indices.astype(np.int64)[..., None]
        hot = np.moveaxis((whole == np.arange(4)) | (whole == np.arange(-4, 0)), -1, axis)
        assert_identical(run_node("OneHot", indices, dtype(4), values, axis=axis), values[hot.astype(int)])


@pytest.mark.parametrize(
    ("index", "opset"),
    [(np.int64(2**32 + 1), 11), (np.uint32(2**32 - 1), 11), (np.float32("nan"), 11), (np.int64(-1), 9)],
)
def test_one_hot_is_all_off_outside_its_classes(index, opset):
    assert run_node("OneHot", index, ints(3), floats(0, 1), opset=opset).tolist() == [0, 0, 0]


@pytest.mark.parametrize("time_axis", [0, 1])
def test_reverse_sequence_agrees_with_the_reference(time_axis):
    rng = np.random.default_rng(8)
    for rank in (2, 3, 4):
        x = ramp(*some_shape(rng, rank, 2, 6))
        lengths = rng.integers(0, x.shape[time_axis] + 1, x.shape[1 - time_axis])
        check_node("ReverseSequence", x, lengths, time_axis=time_axis, batch_axis=1 - time_axis, oracle=on_reference)


@pytest.mark.parametrize(
    ("reason", "op", "inputs", "settings"),
    [
        ("not signed integers", "Gather", [ramp(3), floats(1)], {}),
        ("out of range", "Gather", [ramp(0), ints(0)], {}),
        ("do not fit", "GatherElements", [ramp(2, 3), np.zeros((2, 4), np.int64)], {}),
        ("do not fit", "GatherND", [ramp(2), np.zeros((1, 2), np.int64)], {}),
        ("batch axes", "GatherND", [ramp(2, 3), np.zeros((3, 1), np.int64)], {"batch_dims": 1}),
        ("its updates are 3 float32, not 2 float32", "ScatterElements", [ramp(3), ints(0, 1), ramp(3)], {}),
        ("`reduction` is 'sum'", "ScatterElements", [ramp(3), ints(0), ramp(1)], {"reduction": "sum"}),
        ("leaves the cache", "TensorScatter", [ramp(1, 4, 2), ramp(1, 2, 2), ints(3)], {"opset": 24}),
        ("true past", "Compress", [ramp(1), np.array([False, True])], {}),
        ("sequence length", "ReverseSequence", [ramp(2, 1), ints(3)], {}),
        ("off and on", "OneHot", [ints(0), ints(2), floats(1)], {}),
    ],
)
def test_invalid_nodes_are_refused_with_the_reason(reason, op, inputs, settings):
    assert_refused(reason, op, *inputs, **settings)
