"""A node's second run replays its first run's dispatches, and must not be told apart from a fresh one."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from onnxscope.backends import Placement
from onnxscope.backends.gpu.backend import GpuBackend
from onnxscope.errors import NodeError
from onnxscope.model import make_node
from onnxscope.tensors import to_host


@pytest.fixture(params=[False, True], ids=["gpu", "gpu-fp16"])
def backend(request):
    with closing(GpuBackend(half=request.param)) as made:
        yield made


def node_of(op, inputs, **attributes):
    return replace(make_node(op, inputs, 18, **attributes), id=0)


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def on_device(backend, array):
    """As an earlier node leaves it: with no copy on the host."""
    (tensor,), _ = backend.run(make_node("Concat", 2, 18, axis=0), [backend.hold(array), backend.hold(array[:0])])
    _, tensor.memory.host = tensor.buffer, None
    tensor.memory.fixed = False
    return tensor


def assert_as_fresh(backend, node, inputs):
    (again,), execution = backend.run(node, inputs)
    (fresh,), expected = backend.run(replace(node, id=-1), inputs)
    assert (execution.placement, execution.shaders) == (expected.placement, expected.shaders)
    assert (again.dtype, again.shape, to_host(again).tobytes()) == (fresh.dtype, fresh.shape, to_host(fresh).tobytes())
    return again, execution


@pytest.mark.parametrize(
    ("op", "fixed", "attributes"),
    [
        ("Conv", [noise(1, 4, 3, 3, 3)], {"pads": [1] * 4}),
        ("Softmax", [], {}),
        ("Mish", [], {}),
        ("Reshape", [np.int64([-1, 8])], {}),
        ("Pad", [np.int64([0, 0, 1, 2] * 2)], {}),
        ("Resize", [np.float32([]), np.float32([1, 1, 2, 1.5])], {"mode": "linear"}),
    ],
)
def test_new_values_of_one_shape_are_replayed_into_new_buffers(backend, monkeypatch, op, fixed, attributes):
    node, weights = node_of(op, 1 + len(fixed), **attributes), [backend.hold(w, constant=True) for w in fixed]
    first, second = (backend.hold(noise(seed, 2, 3, 16, 16)) for seed in (2, 3))
    (kept,), _ = backend.run(node, [first, *weights])
    before = to_host(kept).copy()
    with monkeypatch.context() as patch:
        patch.setattr(backend, "_compute", None)
        _, execution = backend.run(node, [second, *weights])
    assert execution.placement is Placement.GPU and (execution.timing.kernel > 1e-7) == bool(execution.shaders)
    assert_as_fresh(backend, node, [second, *weights])
    assert np.array_equal(to_host(kept), before)


def test_whatever_a_kernel_can_see_makes_it_plan_again(backend):
    x = backend.hold(np.abs(noise(0, 40, 50)))
    power, product, reshape = node_of("Pow", 2), node_of("MatMul", 2), node_of("Reshape", 2)
    for seed, (exponent, shape) in enumerate([(2, [20, 100]), (3, [100, 20]), (0.5, [10, 200])]):
        assert_as_fresh(backend, power, [x, backend.hold(np.float32([exponent]))])
        assert_as_fresh(backend, product, [x, backend.hold(noise(seed, 50, 30), constant=True)])
        for held in (np.int64(shape), on_device(backend, np.int64(shape))):
            assert assert_as_fresh(backend, reshape, [x, held])[0].shape == tuple(shape)
    for shape in ([20, 100], [100, 20]):
        assert backend.run(reshape, [x, on_device(backend, np.int64(shape))])[0][0].shape == tuple(shape)
    for array in (noise(0, 2000), noise(0, 3000), np.arange(3000)):
        assert_as_fresh(backend, power, [backend.hold(array), backend.hold(array)])


@pytest.mark.parametrize(
    ("op", "other"),
    [("Add", noise(1, 50)), ("Mul", noise(1, 40, 50)), ("Reshape", np.int64([-1, 8])), ("Pow", np.float32([2]))],
)
def test_a_like_node_is_not_planned_again(backend, monkeypatch, op, other):
    first, second = (backend.hold(noise(seed, 40, 50)) for seed in (2, 3))
    backend.run(node_of(op, 2), [first, backend.hold(other, constant=True)])
    inputs = [second, backend.hold(other + 1 if op in ("Add", "Mul") else other.copy(), constant=True)]
    with monkeypatch.context() as patch:
        patch.setattr(backend, "_compute", None)
        backend.run(node := node_of(op, 2), inputs)
    assert_as_fresh(backend, node, inputs)


@pytest.mark.parametrize("seed", range(5))
def test_no_node_gets_the_plan_of_one_that_saw_other_values(backend, seed):
    random = np.random.default_rng(seed)
    forms = [
        ("Pow", {}, lambda: [noise(0, 2000), random.choice(np.float32([2, 3, 0.5]), 1)]),
        ("Reshape", {}, lambda: [noise(1, 2000), random.permutation([20, 100])]),
        ("Softmax", {"axis": 0}, lambda: [noise(2, 40, 40)]),
        ("Softmax", {"axis": 1}, lambda: [noise(2, 40, 40)]),
        ("MatMul", {}, lambda: [noise(3, 9, 50), noise(random.integers(3), 50, random.choice([3, 30]))]),
        ("Conv", {}, lambda: [noise(4, 1, 16, 9, 9), noise(random.integers(3), random.choice([2, 8]), 16, 3, 3)]),
        ("Gather", {}, lambda: [noise(5, 2000), random.integers(0, 2, 1)]),
        (
            "MatMulInteger",
            {},
            lambda: [*[np.full((40, 40), 7, np.uint8)] * 2, *random.integers(0, 2, (2, 1), np.uint8)],
        ),
    ]
    nodes, held = {}, {}
    for _ in range(150):
        op, attributes, make = forms[form := random.integers(len(forms))]
        inputs = []
        for array in make():
            ways = [array, backend.hold(array), backend.hold(array, constant=True)]
            inputs.append(held.setdefault((way := random.integers(3), array.shape, array.tobytes()), ways[way]))
        node = nodes.setdefault((form, random.integers(3)), node_of(op, len(inputs), **attributes))
        again, fresh = (to_host(backend.run(each, inputs)[0][0]) for each in (node, replace(node, id=-1)))
        assert (again.shape, again.tobytes()) == (fresh.shape, fresh.tobytes())


def test_an_index_that_was_good_for_one_node_is_checked_for_the_next(backend):
    x = backend.hold(noise(0, 2000))
    backend.run(node_of("Gather", 2), [x, backend.hold(np.int64([7]))])
    with pytest.raises(NodeError, match="out of range"):
        backend.run(node_of("Gather", 2), [x, backend.hold(np.int64([2000]))])


def test_operands_that_were_one_buffer_may_be_two(backend):
    node, (a, b) = node_of("Sub", 2), (backend.hold(noise(seed, 2000)) for seed in (0, 1))
    backend.run(node, [a, a])
    assert to_host(assert_as_fresh(backend, node, [a, b])[0]).any()
    assert not to_host(assert_as_fresh(backend, node, [b, b])[0]).any()


def test_a_replay_finds_a_bad_index_and_the_next_run_is_not_blamed_for_it(backend):
    node, x = node_of("Gather", 2), backend.hold(noise(0, 2000))
    good, bad = (backend.hold(np.full(2000, index)) for index in (7, 2000))
    backend.run(node, [x, good])
    with pytest.raises(NodeError, match="out of range"):
        backend.run(node, [x, bad])
    assert_as_fresh(backend, node, [x, good])


def test_each_node_keeps_its_own_time_however_late_it_is_read(backend):
    small, large = (backend.hold(noise(0, size)) for size in (2000, 1 << 23))
    nodes = {x: node_of("Neg", 1) for x in (small, large)}
    runs = [backend.run(nodes[x], [x])[1] for x in [large, small] * 3 + [small] * 300]
    times = [execution.timing.kernel for execution in runs]
    assert min(times) > 0 and min(times[0:6:2]) > np.median(times)


def test_indices_that_the_host_has_seen_are_checked_once(backend, monkeypatch):
    node, good, bad = node_of("Gather", 2), backend.hold(np.int64([7])), backend.hold(np.int64([2000]))
    backend.run(node, [backend.hold(noise(0, 2000)), good])
    with monkeypatch.context() as patch:
        patch.setattr(backend.device, "read", None)
        (y,), _ = backend.run(node, [backend.hold(np.arange(2000, dtype=np.float32)), good])
    assert to_host(y).tolist() == [7]
    for _ in range(2):
        with pytest.raises(NodeError, match="out of range"):
            backend.run(node, [backend.hold(noise(0, 2000)), bad])
