import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import onnxscope
from onnxscope.backends.gpu.context import current_device
from onnxscope.backends.gpu.ops.linear.matmul import gemm, matmul
from onnxscope.backends.gpu.ops.product import tiling
from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, check_node, model_of, run_node
from tests.support.products import either_kernel, normal, whole  # noqa: F401

both = pytest.mark.usefixtures("either_kernel")


@both
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 8), (8,)),
        ((3, 8), (2, 8, 5)),
        ((2, 1, 3, 5), (4, 5, 2)),
        ((1, 1, 3, 5), (1, 5, 2)),
        ((2, 1, 2, 1, 2, 1, 2, 3), (2, 1, 2, 1, 2, 3, 2)),
        ((0, 4), (4, 3)),
        ((3, 0), (0, 5)),
        ((0, 2, 4), (1, 4, 3)),
        ((2, 3, 4), (2, 4, 0)),
    ],
)
def test_shapes_follow_numpy(left, right):
    rng = np.random.default_rng(0)
    a, b = whole(rng, *left), whole(rng, *right)
    assert_same(run_node("MatMul", a, b), a @ b, 0, 0)


@both
def test_odd_sizes():
    rng = np.random.default_rng(1)
    for _ in range(25):
        stack, (rows, terms, columns) = rng.integers(1, 4), rng.integers(1, 140, 3)
        check_node("MatMul", normal(rng, stack, rows, terms), normal(rng, stack, terms, columns), atol=2e-5)


@pytest.mark.parametrize("tile", tiling.TILES, ids=lambda tile: f"{tile.rows}x{tile.columns}")
def test_every_hardware_tile_with_overhang_and_slices(tile, monkeypatch):
    monkeypatch.setattr(current_device(), "software", False)
    monkeypatch.setattr(tiling, "choose", lambda *_: (tile, 2 * tile.depth))
    rng = np.random.default_rng(2)
    for terms, columns in [(20 * tile.depth, tile.columns + 4), (20 * tile.depth + 3, tile.columns + 5)]:
        a, b = whole(rng, 2, tile.rows + 3, terms), whole(rng, 2, terms, columns)
        assert_same(run_node("MatMul", a, b), a @ b, 0, 0)


@both
@pytest.mark.parametrize("terms", [5, 12])
def test_inf_and_nan_reach_only_their_own_rows_and_columns(terms):
    a, b = np.ones((9, terms), np.float32), np.ones((terms, 11), np.float32)
    a[8, -1], a[3, 0], a[5, 1], b[-1, 10], b[1, 2] = np.inf, np.nan, 0, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * b).sum(1)
    assert np.isposinf(expected[8, 10]) and np.isnan(expected[5, 2])
    assert_same(run_node("MatMul", a, b), expected)


@both
def test_a_million_terms_stay_accurate():
    rng = np.random.default_rng(3)
    a, b = rng.random((2, 1_000_003), np.float32), rng.random((1_000_003, 3), np.float32)
    assert_same(run_node("MatMul", a, b), (a.astype(np.float64) @ b).astype(np.float32), 2e-6)


@both
@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integers_are_exact_and_wrap(dtype):
    rng, limits = np.random.default_rng(4), np.iinfo(dtype)
    a, b = (rng.integers(limits.min, limits.max, shape, dtype) for shape in [(2, 5, 7), (7, 3)])
    a[0], b[0] = 1, 2
    assert_same(run_node("MatMul", a, b), a @ b)


def test_doubles_keep_their_precision():
    rng = np.random.default_rng(5)
    a, b = rng.random((3, 5001)), rng.random((5001, 5))
    assert_same(run_node("MatMul", a, b), a @ b, 1e-13, 0)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_are_rounded_once(dtype):
    rng = np.random.default_rng(6)
    a, b = whole(rng, 4, 5000, bound=9), whole(rng, 5000, 3, bound=9)
    assert_same(run_node("MatMul", a.astype(dtype), b.astype(dtype)), (a @ b).astype(dtype), 0, 0)


@both
@pytest.mark.parametrize("turn_a", [0, 1])
@pytest.mark.parametrize("turn_b", [0, 1])
def test_gemm(turn_a, turn_b):
    rng = np.random.default_rng(7)
    for rows, terms, columns, addend in [(5, 7, 9, (5, 9)), (20, 16, 24, (24,)), (8, 12, 4, (8, 1)), (5, 4203, 9, ())]:
        a, b = whole(rng, *(rows, terms)[:: 1 - 2 * turn_a]), whole(rng, *(terms, columns)[:: 1 - 2 * turn_b])
        check_node("Gemm", a, b, whole(rng, *addend), transA=turn_a, transB=turn_b, alpha=0.5, beta=-2.0, opset=9)


def test_gemm_ignores_c_when_beta_is_zero():
    ones = np.ones((2, 2), np.float32)
    assert_same(run_node("Gemm", ones, ones, ones * np.nan, beta=0.0), 2 * ones)


def test_gemm_of_integers():
    a, c = np.array([[2**40, 3]]), np.array([7])
    assert_same(run_node("Gemm", a, np.array([[5], [1]]), c, alpha=-2.0, beta=3.0), np.array([[15 - 10 * 2**40]]))


@pytest.mark.parametrize("addend", [(2, 1, 4, 1), (3, 1, 6), (1, 1, 1, 6)])
@pytest.mark.parametrize("turned", [0, 1])
def test_gemm_of_a_stack(addend, turned):
    rng, gpu = np.random.default_rng(8), current_device()
    a, b, c = whole(rng, 2, 3, 4, 5), whole(rng, 5, 6), whole(rng, *addend)
    operands = map(gpu.tensor, (a.swapaxes(-1, -2) if turned else a, b, c))
    assert_same(gemm(gpu, *operands, transA=turned, opset=29).numpy(), a @ b + c, 0, 0)


@pytest.mark.parametrize(
    ("op", "shapes", "reason"),
    [
        ("MatMul", [(2, 3), (4, 2)], "cannot be multiplied"),
        ("MatMul", [(), (1,)], "cannot be multiplied"),
        ("MatMul", [(2, 2, 3), (3, 3, 2)], "do not broadcast"),
        ("Gemm", [(2, 2, 3), (3, 2)], "cannot be multiplied"),
        ("Gemm", [(1, 3), (3, 2), (4, 2)], "does not broadcast"),
    ],
)
def test_shapes_that_do_not_fit(op, shapes, reason):
    with pytest.raises(NodeError, match=reason):
        run_node(op, *(np.ones(shape, np.float32) for shape in shapes))


@both
def test_a_linear_layer_reads_its_weights_where_they_lie():
    gpu, rng = current_device(), np.random.default_rng(9)
    a, w = whole(rng, 1, 64), whole(rng, 50, 64)
    weights = gpu.tensor(w, constant=True)
    assert_same(gemm(gpu, gpu.tensor(a), weights, transB=1, opset=13).numpy(), a @ w.T, 0, 0)
    assert not weights.memory.derived


def test_software_runs_every_shape_on_the_same_programs(monkeypatch):
    gpu, rng = current_device(), np.random.default_rng(10)
    monkeypatch.setattr(gpu, "software", True)
    gpu.launched.clear()
    for rows, terms, columns in rng.integers(1, 90, (12, 3)):
        matmul(gpu, gpu.tensor(whole(rng, rows, terms)), gpu.tensor(whole(rng, terms, columns)))
    assert len(gpu.launched) == 2


@pytest.mark.full
@pytest.mark.parametrize(("shape", "turned"), [((4096, 25088), 1), ((768, 50257), 0)])
def test_weights_of_hundreds_of_megabytes(shape, turned):
    rng = np.random.default_rng(11)
    w, feeds = rng.integers(-4, 5, shape, np.int8).astype(np.float32), {"x": whole(rng, 2, shape[turned])}
    model = model_of([helper.make_node("Gemm", ["x", "w"], ["y"], transB=turned)], feeds, ["y"], {"w": w})
    assert_same(onnxscope.run(model, feeds, strict=True)["y"], feeds["x"] @ (w.T if turned else w), 0, 0)
