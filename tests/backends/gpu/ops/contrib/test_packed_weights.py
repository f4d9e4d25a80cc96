import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import onnxscope
from onnxscope.backends.gpu.device import Device
from tests.support.contrib import FLOATS, check, contrib, falls_back, on_gpu, perhaps, spoiled
from tests.support.graphs import assert_same, model_of, on_onnxruntime
from tests.support.products import normal


def octets(rng, *shape):
    return rng.integers(0, 256, shape, np.uint8)


def product(rng, rows, terms, columns, bits=4, block=32, dtype=np.float32):
    blocks = -(-terms // block)
    a, scales = normal(rng, *rows, terms, dtype=dtype), normal(rng, columns, blocks, dtype=dtype) / 16
    attributes = {"K": terms, "N": columns, "bits": bits, "block_size": block}
    return [a, octets(rng, columns, blocks, block * bits // 8), scales], attributes


@FLOATS
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_matmul_nbits(bits, dtype):
    for seed in range(18):
        rng = np.random.default_rng(seed)
        terms, columns, block = int(rng.integers(1, 300)), int(rng.integers(1, 23)), 16 << seed % 4
        inputs, attributes = product(rng, rng.integers(1, 6, seed % 3), terms, columns, bits, block, dtype)
        blocks = inputs[1].shape[1]
        zeros = [None, octets(rng, columns, -(-blocks * bits // 8)), normal(rng, columns, blocks, dtype=dtype) + 2]
        inputs += [zeros[seed // 6 if bits == 4 else seed % 2], None, perhaps(rng, normal(rng, columns, dtype=dtype))]
        check("MatMulNBits", *inputs, constants=perhaps(rng, [1, 2, 3, 5]) or (), **attributes)


@pytest.mark.parametrize(("rows", "terms", "columns"), [((2,), 300_001, 3), ((1,), 16, 70_001), ((0, 3), 32, 5)])
def test_extreme_products(rows, terms, columns):
    inputs, attributes = product(np.random.default_rng(0), rows, terms, columns)
    check("MatMulNBits", *inputs, **attributes)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("where", [0, 2])
def test_nan_and_inf_reach_only_their_row_or_column(where, value):
    inputs, attributes = product(np.random.default_rng(1), (3,), 37, 5)
    inputs[where] = spoiled(inputs[where], value, 1, -1)
    (y,) = check("MatMulNBits", *inputs, **attributes)
    assert np.isfinite(y).sum() == y.size - y.shape[1 if where == 0 else 0]


def test_activations_keep_their_precision_at_any_accuracy_level():
    inputs, attributes = product(np.random.default_rng(2), (3,), 64, 5)
    (exact,) = check("MatMulNBits", *inputs, **attributes, accuracy_level=1)
    assert_same(*on_gpu(*contrib("MatMulNBits", *inputs, **attributes, accuracy_level=4)), exact, atol=1e-5)


def test_a_product_with_reordered_groups_falls_back():
    inputs, attributes = product(np.random.default_rng(3), (1,), 64, 2)
    falls_back("g_idx", "MatMulNBits", *inputs, None, np.arange(64, dtype=np.int32) % 2, **attributes)


@FLOATS
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gather_from_bytes(bits, dtype):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        *rows, width = map(int, rng.integers(1, [9] * (1 + seed % 2) + [40]))
        blocks = -(-width * 8 // bits // 16)
        indices = rng.integers(
            -rows[0] - 1, rows[0] + 1, rng.integers(1, 4, seed % 3), rng.choice([np.int32, np.int64])
        )
        scales = normal(rng, *rows, blocks, dtype=dtype)
        scales.flat[:2] = np.nan, np.inf
        inputs = octets(rng, *rows, width), indices, scales, perhaps(rng, octets(rng, *rows, -(-blocks * bits // 8)))
        attributes = {"bits": bits, "block_size": 16, "quantize_axis": -1}
        check("GatherBlockQuantized", *inputs, constants=perhaps(rng, [0, 2, 3]) or (), **attributes)


@pytest.mark.parametrize("kind", [ml_dtypes.int4, ml_dtypes.uint4])
def test_gather_from_nibbles(kind):
    for seed in range(18):
        rng = np.random.default_rng(seed)
        shape, gathered, quantized = rng.integers(1, 40, 3), seed % 3, seed // 3 % 3
        blocked = np.where(np.arange(3) == quantized, -(-shape // 16), shape)
        data, zeros = ((octets(rng, *dims) % 16).view(kind) for dims in (shape, blocked))
        inputs = data, rng.integers(0, shape[gathered], (2, 3)), normal(rng, *blocked), perhaps(rng, zeros)
        attributes = {"block_size": 16, "gather_axis": gathered, "quantize_axis": quantized}
        (expected,) = check("GatherBlockQuantized", *inputs, constants=[0, 2, 3], **attributes)
        assert_same(*on_gpu(*contrib("GatherBlockQuantized", *inputs, **attributes)), expected)


def test_a_tied_weight_is_on_the_device_once_and_packed(monkeypatch):
    rng = np.random.default_rng(4)
    (_, codes, scales), attributes = product(rng, (), 512, 1024, block=128)
    ours = {"domain": "com.microsoft"}
    nodes = [
        helper.make_node("Reshape", ["codes", "shape"], ["table"]),
        helper.make_node("GatherBlockQuantized", ["table", "ids", "scales"], ["x"], **ours),
        helper.make_node("MatMulNBits", ["x", "codes", "scales"], ["y"], **ours, **attributes),
    ]
    feeds = {"ids": np.int64([[3, 1000]])}
    model = model_of(nodes, feeds, ["y"], {"codes": codes, "scales": scales, "shape": np.int64([1024, -1])})
    sizes, allocate = [], Device.allocate
    monkeypatch.setattr(Device, "allocate", lambda device, nbytes: sizes.append(nbytes) or allocate(device, nbytes))
    report = onnxscope.compare(model, feeds)
    assert (report.verdict, report.suspects, report.fallbacks) == ("match", [], [])
    assert codes.nbytes in sizes and sum(sizes) < 1.5 * codes.nbytes
    assert_same(*on_gpu(model, feeds), *on_onnxruntime(model, feeds), atol=1e-3)
