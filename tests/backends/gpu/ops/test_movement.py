"""Reshapes, strided copies, generated tensors, diagonals and blocks."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from onnxscope.backends.gpu.backend import GpuBackend
from onnxscope.model.reader import make_node
from tests.support.graphs import assert_same, check_node, on_onnxruntime, on_reference, ramp, run_node
from tests.support.movement import assert_identical, assert_refused, floats, ints
from tests.support.seeded import TINY_TYPES, TYPES, awkward, some, some_axes, some_shape

MAX, MIN = 2**63 - 1, -(2**63)


@pytest.mark.parametrize(
    ("op", "parameter", "shape"),
    [
        ("Identity", None, (2, 1, 3)),
        ("Flatten", None, (2, 3)),
        ("Squeeze", None, (2, 3)),
        ("Reshape", ints(0, -1), (2, 3)),
        ("Unsqueeze", ints(-1, 0), (1, 2, 1, 3, 1)),
        ("Expand", ints(1, 1, 1, 1), (1, 2, 1, 3)),
    ],
)
def test_a_new_shape_is_an_alias(op, parameter, shape):
    backend = GpuBackend()
    inputs = [backend.hold(ramp(2, 1, 3)), *([] if parameter is None else [parameter])]
    (y,), execution = backend.run(make_node(op, len(inputs), 18), inputs)
    backend.close()
    assert (y.shape, execution.placement.value) == (shape, "gpu")
    assert y.memory is inputs[0].memory


@pytest.mark.parametrize(
    ("op", "shape", "inputs", "settings"),
    [
        ("Reshape", (1, 1), [ints()], {}),
        ("Reshape", (0, 3), [ints(3, 0)], {"allowzero": 1}),
        ("Reshape", (0, 6), [ints(-1, 2, 3)], {}),
        ("Flatten", (2, 3), [], {"axis": 2}),
        ("Flatten", (2, 0, 3), [], {"axis": -1}),
        ("Flatten", (), [], {"axis": 0}),
        ("Squeeze", (1, 2, 1), [], {"axes": [-1], "opset": 11}),
        ("Squeeze", (1, 2, 1), [ints(0)], {}),
        ("Unsqueeze", (2, 3), [], {"axes": [3, 0], "opset": 7}),
        ("Unsqueeze", (), [ints(0)], {}),
        ("Transpose", (2, 0, 3), [], {}),
        ("Slice", (4, 5), [], {"starts": [1, -3], "ends": [9, -1], "opset": 9}),
        ("Slice", (5,), [ints(-9), ints(-20), ints(0), ints(-1)], {}),
        ("Slice", (0, 2), [ints(0), ints(MIN), ints(0), ints(-1)], {}),
        ("Split", (6, 2), [], {"outputs": 3, "opset": 7}),
        ("Split", (2, 6), [], {"outputs": 2, "split": [2, 4], "axis": -1, "opset": 11}),
        ("Split", (5, 2), [ints(0, 5, 0)], {"outputs": 3, "opset": 13}),
        ("Split", (2, 7), [], {"outputs": 3, "num_outputs": 3, "axis": 1}),
        ("Expand", (), [ints(2, 0)], {}),
        ("Tile", (2, 3), [ints(0, 2)], {}),
    ],
)
def test_edge_cases_agree_with_onnxruntime(op, shape, inputs, settings):
    check_node(op, ramp(*shape), *inputs, **settings)


@pytest.mark.parametrize(
    ("start", "end", "step", "expected"),
    [
        (1, MAX, 1, [1, 2, 3, 4]),
        (-1, MIN, -1, [4, 3, 2, 1, 0]),
        (-1, MAX, -1, []),
        (1, MAX, MAX, [1]),
        (MAX, MIN, MIN, [4]),
    ],
)
def test_slice_takes_the_largest_integers(start, end, step, expected):
    assert run_node("Slice", ramp(5), ints(start), ints(end), ints(0), ints(step), opset=13).tolist() == expected


@pytest.mark.parametrize("dtype", TYPES)
def test_copies_agree_with_numpy_bit_for_bit(dtype):
    rng = np.random.default_rng(TYPES.index(dtype))
    for rank in (1, 2, 3, 8 if dtype is np.float32 else 2):
        x = awkward(rng, some_shape(rng, rank, 1, 3 if rank == 8 else 6), dtype)
        order, axes = rng.permutation(rank).tolist(), some_axes(rng, rank)
        assert_identical(run_node("Transpose", x, perm=order), x.transpose(order))

        cuts = [slice(None)] * rank
        for axis in axes:
            cuts[axis] = slice(rng.integers(-x.shape[axis], 7), rng.integers(-7, 7), some(rng, [-2, -1, 1, 1, 3]))
        starts, ends, steps = np.array([(cuts[axis].start, cuts[axis].stop, cuts[axis].step) for axis in axes]).T
        assert_identical(run_node("Slice", x, starts, ends, ints(*axes), steps), x[tuple(cuts)])

        repeats = rng.integers(1, 3, rank)
        assert_identical(run_node("Tile", x, repeats), np.tile(x, repeats))
        shape = 2, *(3 if dim == 1 else dim for dim in x.shape)
        assert_identical(run_node("Expand", x, ints(*shape)), np.broadcast_to(x, shape))

        parts = np.split(x, np.sort(rng.integers(0, x.shape[axes[0]] + 1, 2)), axes[0])
        assert_identical(run_node("Concat", *parts, axis=axes[0]), x)
        sizes = ints(*(part.shape[axes[0]] for part in parts))
        for actual, part in zip(run_node("Split", x, sizes, axis=axes[0], outputs=3), parts, strict=True):
            assert_identical(actual, part)

        if rank > 1:
            k = rng.integers(-3, 4)
            assert_identical(run_node("Trilu", x, k), np.triu(x, k))
            assert_identical(run_node("Trilu", x, k, upper=0), np.tril(x, k))


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("row", [8, 10, 11])
def test_vector_copies_respect_every_alignment(row, dtype):
    x = ramp(3, row).astype(dtype)
    for start in range(5):
        assert_identical(run_node("Slice", x, ints(start), ints(start + 4), ints(1)), x[:, start : start + 4])
        assert_identical(run_node("Concat", x[:, :start], x, axis=1), np.hstack([x[:, :start], x]))
    assert_identical(run_node("Slice", x, ints(-1), ints(MIN), ints(0), ints(-1)), x[::-1])
    assert_identical(run_node("Gather", x, ints(2, 0)), x[[2, 0]])


def test_concat_takes_more_inputs_than_a_shader_has_bindings():
    parts = [ramp(2, i % 3) + i for i in range(100)]
    assert_identical(run_node("Concat", *parts, axis=1), np.concatenate(parts, 1))


@pytest.mark.parametrize("dtype", TYPES[:-2] + TINY_TYPES)
def test_constant_of_shape_holds_any_value_in_any_shape(dtype):
    value = awkward(np.random.default_rng(0), (1,), dtype)
    for shape in [(), (0,), (3, 0, 2), (7,), (41, 50), (2,) * 8]:
        y = run_node("ConstantOfShape", ints(*shape), value=numpy_helper.from_array(value), opset=23)
        assert_identical(y, np.full(shape, value[0], dtype))


@pytest.mark.parametrize("opset", [9, 20, 21, 25])
def test_constant_of_shape_keeps_64_bits_and_defaults_to_float_zero(opset):
    y = run_node("ConstantOfShape", ints(2), value=numpy_helper.from_array(ints(7 << 45)), opset=opset)
    assert_identical(y, ints(7 << 45, 7 << 45))
    assert_identical(run_node("ConstantOfShape", ints(2, 3), opset=opset), np.zeros((2, 3), np.float32))
    assert_identical(run_node("ConstantOfShape", ints(), opset=opset), np.float32(0))


@pytest.mark.parametrize(
    ("dtype", "bounds"),
    [
        (np.int64, (2**60 + 1, 2**60 + 12, 5)),
        (np.int32, (10, -4, -3)),
        (np.int32, (3, 3, 1)),
        (np.int16, (-30000, 30000, 7000)),
        (np.float32, (0, 1, 0.1)),
        (np.float32, (5, 1, 2)),
        (np.float64, (1, -1, -0.3)),
    ],
)
def test_range_agrees_with_onnxruntime(dtype, bounds):
    check_node("Range", *map(dtype, bounds), rtol=1e-14 if dtype is np.float64 else 1e-6, atol=0)


def test_range_does_not_accumulate_rounding():
    y = run_node("Range", np.float32(0), np.float32(1e5), np.float32(0.1))
    assert_same(y, np.arange(1_000_000, dtype=np.float32) * np.float32(0.1), rtol=0, atol=0)


@pytest.mark.parametrize("k", [MIN, -3, -1, 0, 2, 4, MAX])
def test_diagonals_at_any_offset(k):
    x, near = ramp(3, 4) + 1, np.clip(k, -9, 9)
    assert_identical(run_node("EyeLike", x, k=k), np.eye(3, 4, near, np.float32))
    assert_identical(run_node("EyeLike", x, k=k, dtype=TensorProto.INT64), np.eye(3, 4, near, np.int64))
    assert_identical(run_node("Trilu", x, np.int64(k)), np.triu(x, near))


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
@pytest.mark.parametrize("size", [1, 2, 3])
def test_blocks_move_to_space_and_back(size, mode):
    x = ramp(2, 2 * size * size, 3, 5)
    check_node("DepthToSpace", x, blocksize=size, mode=mode, opset=13)
    image = run_node("DepthToSpace", x, blocksize=size, mode=mode)
    assert_identical(run_node("SpaceToDepth", image, blocksize=size, mode=mode, opset=28), x)
    check_node("SpaceToDepth", image, blocksize=size, opset=7)


@pytest.mark.parametrize(("rank", "oracle"), [(2, on_onnxruntime), (3, on_reference), (4, on_reference)])
def test_col2im_in_any_rank(rank, oracle):
    """Except with two axes, onnxruntime misplaces dilated blocks."""
    rng = np.random.default_rng(rank)
    for _ in range(8):
        block, dilations, strides = rng.integers(1, 4, (3, rank))
        pads = rng.integers(0, 3, 2 * rank)
        image = dilations * (block - 1) + rng.integers(1, 4, rank)
        counts = (image + pads[:rank] + pads[rank:] - dilations * (block - 1) - 1) // strides + 1
        x = rng.normal(size=(2, 2 * block.prod(), counts.prod())).astype(np.float32)
        settings = {"dilations": dilations.tolist(), "strides": strides.tolist(), "pads": pads.tolist()}
        check_node("Col2Im", x, image, block, oracle=oracle, atol=1e-5, **settings)


def test_col2im_with_a_block_longer_than_a_loop_may_run():
    y = run_node("Col2Im", np.ones((1, 100_000, 2), np.int64), ints(1, 100_001), ints(1, 100_000))
    assert_identical(y.ravel(), np.pad(np.full(99_999, 2), 1, constant_values=1))


def test_col2im_passes_on_nan_and_inf():
    check_node("Col2Im", floats(1, np.inf, 2, np.nan).reshape(1, 2, 2), ints(1, 3), ints(1, 2), oracle=on_reference)


@pytest.mark.parametrize(
    ("reason", "op", "inputs", "settings"),
    [
        ("cannot take the shape", "Reshape", [ramp(2, 3), ints(4, -1)], {}),
        ("cannot take the shape", "Reshape", [ramp(2, 3), ints(-1, -1)], {}),
        ("cannot take the shape", "Reshape", [ramp(0, 3), ints(0, -1)], {"allowzero": 1}),
        ("not all of size 1", "Squeeze", [ramp(2, 1), ints(0)], {}),
        ("one axis twice", "Unsqueeze", [ramp(2), ints(0, 0)], {}),
        ("no order of 2 axes", "Transpose", [ramp(2, 3)], {"perm": [0, 0]}),
        ("a step is 0", "Slice", [ramp(3), ints(0), ints(2), ints(0), ints(0)], {}),
        ("differ in length", "Slice", [ramp(3, 3), ints(0), ints(2, 2)], {}),
        ("cannot join 2×3 and 3×3", "Concat", [ramp(2, 3), ramp(3, 3)], {"axis": 1}),
        ("cannot join float32 and int64", "Concat", [ramp(2), ints(1)], {"axis": 0}),
        ("does not split", "Split", [ramp(5)], {"outputs": 2, "opset": 13}),
        ("does not split", "Split", [ramp(5), ints(6, -1)], {"outputs": 2}),
        ("do not broadcast", "Expand", [ramp(3), ints(2)], {}),
        ("`repeats`", "Tile", [ramp(2, 3), ints(2)], {}),
        ("would have the shape", "ConstantOfShape", [ints(2, -1)], {}),
        ("must be one value", "ConstantOfShape", [ints(2)], {"value": numpy_helper.from_array(floats(1, 2))}),
        ("no range", "Range", [np.int64(0), np.int64(3), np.int64(0)], {}),
        ("no matrix", "Trilu", [ramp(3)], {}),
        ("do not make blocks", "DepthToSpace", [ramp(1, 3, 2, 2)], {"blocksize": 2}),
        ("does not divide", "SpaceToDepth", [ramp(1, 1, 3, 2)], {"blocksize": 2}),
        ("is not 2×2 blocks", "Col2Im", [ramp(1, 4, 5), ints(3, 3), ints(2, 2)], {}),
    ],
)
def test_invalid_nodes_are_refused_with_the_reason(reason, op, inputs, settings):
    assert_refused(reason, op, *inputs, **settings)
