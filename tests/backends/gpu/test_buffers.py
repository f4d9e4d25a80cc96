"""The kinds of buffer that only some drivers get."""

from copy import copy

import numpy as np
import pytest

from onnxscope.backends.gpu import pool, staging
from onnxscope.backends.gpu.context import current_device
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from tests.support.graphs import assert_same, ramp, run_node


def test_staging_copies_any_length_at_any_place(monkeypatch):
    device = current_device()
    if not device.staging:
        monkeypatch.setattr(device, "staging", staging.Staging.open(device.context, device.gl))
    monkeypatch.setattr(device.gl, "get_buffer_sub_data", None)
    monkeypatch.setattr(device.gl, "buffer_sub_data", None)
    monkeypatch.setattr("onnxscope.backends.gpu.device._STAGED_FROM", 0)
    words = staging.SIZE // 4
    for size in (0, 1, words - 1, words, 2 * words + 3):
        negated = pointwise(device, "-a", device.tensor(ramp(size)))
        assert_same(negated.numpy(), -ramp(size), 0, 0)
        assert not size or negated.element(size - 1) == 1 - size
        device.write(negated.buffer, ramp(size)[1:], 4)
        assert_same(negated.numpy(), ramp(size), 0, 0)


def test_a_driver_that_will_not_map_a_buffer_goes_without_staging():
    device = current_device()
    functions = copy(device.gl)
    functions.buffer_storage = lambda *_: None
    assert staging.Staging.open(device.context, functions) is None
    device.check()


def test_sparse_buffers_serve_every_use(monkeypatch):
    if not current_device().pool.sparse:
        pytest.skip("this driver gets plain buffers")
    current_device().pool.trim()
    monkeypatch.setattr(pool, "_SPARSE_FROM", 0)
    monkeypatch.setattr(current_device().gl, "buffer_data", None)
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 333, 333)).astype(np.float32)
    assert_same(run_node("MatMul", a, b), a @ b, 0, 0)
    assert pointwise(current_device(), "-a", current_device().tensor(a)).statistics().zeros == (a == 0).sum()


@pytest.mark.parametrize(("free", "tries"), [(1 << 30, 1), (30_000, 0)])
def test_a_sparse_buffer_that_fails_or_would_barely_fit_gives_way_to_a_plain_one(monkeypatch, free, tries):
    device, refused = current_device(), []
    device.pool.trim()
    before = device.pool.allocated
    monkeypatch.setattr(device.pool, "sparse", True)
    monkeypatch.setattr(device.pool, "_free_bytes", lambda: free)
    monkeypatch.setattr(pool, "_SPARSE_FROM", 0)
    monkeypatch.setattr(device.gl, "buffer_storage", lambda *_: None)
    monkeypatch.setattr(device.gl, "commit_pages", lambda *_: refused.append(device.gl.bind_buffer(0, 0)))  # a GL error
    tensor = device.tensor(ramp(5000))
    assert before + tensor.buffer.size >= device.pool.allocated and len(refused) == tries
    assert_same(tensor.numpy(), ramp(5000))
