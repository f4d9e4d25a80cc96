"""Files of over 4 MB, whose weights are not copied, against onnx's own reading of them."""

import gzip
import os
import threading

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from onnxscope.errors import InputError
from onnxscope.model import inline, load
from tests.support.graphs import model_of

TYPES = [TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT8, TensorProto.INT64, TensorProto.INT4]


def heavy(seed):
    random, tensors = np.random.default_rng(seed), []
    for number, size in enumerate([1 << 22, *random.integers(0, 40_000, 12).tolist()]):
        element = random.choice(TYPES).item() if number else TensorProto.UINT8
        values = random.integers(0, 7, size).astype(helper.tensor_dtype_to_np_dtype(element))
        name = "w" * random.integers(1, 9) + str(number)
        raw = not number or random.random() < 0.8
        tensors.append(
            numpy_helper.from_array(values, name) if raw else helper.make_tensor(name, element, [size], values)
        )
        tensors[-1].doc_string = "after its data" * random.integers(2)
    model = model_of([helper.make_node("Identity", [tensors[1].name], ["y"])], {}, ["y"], opset=25)
    model.graph.initializer.extend(tensors[place] for place in random.permutation(len(tensors)))
    model.doc_string = "long" * 9000
    return model


def assert_weights(model, expected):
    assert list(model.graph.weights) == [tensor.name for tensor in expected.graph.initializer]
    for tensor in expected.graph.initializer:
        found, wanted = model.graph.weights[tensor.name], numpy_helper.to_array(tensor)
        assert found.dtype == wanted.dtype and np.array_equal(found, wanted)
        assert found.flags.aligned and not found.flags.writeable


@pytest.mark.parametrize("seed", range(6))
def test_weights_are_those_that_onnx_reads(seed, tmp_path):
    expected, path = heavy(seed), tmp_path / "model.onnx"
    path.write_bytes((gzip.compress if seed == 0 else bytes)(expected.SerializeToString()))
    model = load(path)
    path.write_bytes(b"")
    assert_weights(model, expected)
    assert_weights(model, model.proto())
    assert (model.data_files, model.skeleton.doc_string) == ((), expected.doc_string)


def test_nodes_of_any_length_are_passed_over_on_the_way_to_the_weights():
    expected = heavy(0)
    for length in (0, *range(110, 140), *range(16_370, 16_400), 1 << 21):
        expected.graph.node.add(name="n" * length)
    buffer = inline.Buffer(expected.ByteSize())
    buffer.file[:] = expected.SerializeToString()
    graph = buffer.parse().graph
    assert list(graph.node) == list(expected.graph.node)
    left_out = [len(tensor.raw_data) >= 1 << 14 for tensor in expected.graph.initializer]
    assert [bool(tensor.external_data) for tensor in graph.initializer] == left_out


def test_a_file_that_is_two_messages_end_to_end_is_merged(tmp_path):
    first, second = heavy(0), onnx.ModelProto()
    second.graph.initializer.append(numpy_helper.from_array(np.arange(9000.0), "late"))
    (path := tmp_path / "model.onnx").write_bytes(first.SerializeToString() + second.SerializeToString())
    assert_weights(load(path), onnx.load(path))


def test_a_cut_file_and_a_weight_of_the_wrong_length_are_refused(tmp_path):
    model, path = heavy(1), tmp_path / "model.onnx"
    data = model.SerializeToString()
    for end in np.random.default_rng(0).integers(1 << 22, len(data) - 9, 8):
        path.write_bytes(data[:end])
        with pytest.raises(InputError, match="truncated"):
            load(path)
    max(model.graph.initializer, key=lambda tensor: tensor.dims[0]).dims[0] -= 1
    onnx.save(model, path)
    with pytest.raises(InputError, match="damaged"):
        load(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_model_comes_through_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[heavy(2).SerializeToString()], daemon=True).start()
    assert_weights(load(pipe), heavy(2))
