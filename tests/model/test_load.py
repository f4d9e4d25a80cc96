import gzip
import io
import os
import sys
import tarfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxscope
from onnxscope.model import load
from onnxscope.runtimes.ort import library
from tests.support.graphs import assert_same, model_of, on_onnxruntime, one_node, ramp

X = {"x": ramp(2, 3)}
TYPES = [number for name, number in TensorProto.DataType.items() if name not in ("UNDEFINED", "STRING")]


def holding(tensor):
    model = model_of([helper.make_node("Identity", ["w"], ["y"])], {}, ["y"], opset=25)
    model.graph.initializer.append(tensor)
    return model


def saved(model, path, **settings):
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, **settings)
    return path


def external(tmp_path, tensor=None):
    model = holding(tensor or numpy_helper.from_array(ramp(40, 50), "w"))
    return saved(model, tmp_path / "m/model.onnx", save_as_external_data=True, location="w.data", size_threshold=0)


@pytest.mark.parametrize("storage", ["fields", "raw", "external"])
@pytest.mark.parametrize("element", TYPES, ids=TensorProto.DataType.Name)
def test_every_type_loads_from_every_storage(element, storage, tmp_path):
    values = np.array([1, 0, 1, 1, 1]).astype(helper.tensor_dtype_to_np_dtype(element))
    if element == TensorProto.FLOAT8E8M0:  # has no zero
        values = np.array([1, 2, 4, 1, 0.5]).astype(values.dtype)
    tensor = (
        helper.make_tensor("w", element, [5], values) if storage == "fields" else numpy_helper.from_array(values, "w")
    )
    source = external(tmp_path, tensor) if storage == "external" else holding(tensor)
    loaded = load(source).graph.weights["w"]
    assert (loaded.dtype, loaded.tolist()) == (values.dtype, values.tolist())


@pytest.mark.parametrize("on", ["cpu", "gpu"])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (
            {"data_type": TensorProto.FLOAT16, "dims": [3], "int32_data": [15360, 49152, 14336]},
            np.float16([1, -2, 0.5]),
        ),
        ({"data_type": TensorProto.FLOAT, "float_data": [2.5]}, np.float32(2.5)),
        ({"data_type": TensorProto.INT64, "dims": [1], "int64_data": [2**62 + 1]}, np.int64([2**62 + 1])),
        ({"data_type": TensorProto.INT64, "raw_data": (2**63 - 1).to_bytes(8, "little")}, np.int64(2**63 - 1)),
        ({"data_type": TensorProto.UINT64, "dims": [1], "uint64_data": [2**64 - 1]}, np.uint64([2**64 - 1])),
        ({"data_type": TensorProto.STRING, "dims": [1], "string_data": ["é".encode()]}, np.array(["é"], object)),
    ],
)
def test_stored_values_arrive_exactly(fields, expected, on):
    assert_same(onnxscope.run(holding(TensorProto(name="w", **fields)), on=on)["y"], expected, rtol=0, atol=0)


@pytest.mark.parametrize("way", ["read", "mapped", "copied"])
@pytest.mark.parametrize("rewritten", [b"", bytes(8000)], ids=["shorter", "as long"])
def test_an_open_model_keeps_its_weights_when_it_is_exported_again(way, rewritten, tmp_path, monkeypatch):
    if way != "read":
        monkeypatch.setattr("onnxscope.model.weights._READ_BYTES", 0)
    if way == "copied":
        monkeypatch.setattr("onnxscope.model.snapshot._leased", lambda _: None)
    path = external(tmp_path)
    with onnxscope.Debugger(path, b=None) as debugger:
        path.with_name("w.data").write_bytes(rewritten)
        path.with_name("w.data").unlink()
        debugger.run()
        assert_same(debugger.tensor("y"), ramp(40, 50))


def test_a_model_in_gzip_opens(tmp_path):
    path = external(tmp_path)
    path.with_suffix(".onnx.gz").write_bytes(packed := gzip.compress(path.read_bytes()))
    assert_same(load(path.with_suffix(".onnx.gz")).graph.weights["w"], ramp(40, 50))
    path.write_bytes(packed[:-9])
    with pytest.raises(onnxscope.InputError, match="truncated"):
        load(path)
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"), io.BytesIO())
    with pytest.raises(onnxscope.InputError, match="Unpack it"):
        load(path)


def test_a_model_in_onnxruntimes_own_format_is_known(tmp_path):
    settings = library().SessionOptions()
    settings.optimized_model_filepath, settings.log_severity_level = str(tmp_path / "model.ort"), 3
    library().InferenceSession(one_node("Neg", ramp(2))[0].SerializeToString(), settings)
    with pytest.raises(onnxscope.InputError, match=r"the \.onnx file that it was converted from"):
        load(tmp_path / "model.ort")


LINKS = pytest.mark.skipif(sys.platform == "win32", reason="making a link needs a privilege there")


@LINKS
def test_links_into_a_cache_of_blobs_open(tmp_path):
    blob = external(tmp_path)
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "w.data"):
        (tmp_path / "snapshot" / name).symlink_to(blob.with_name(name))
    assert_same(load(tmp_path / "snapshot/model.onnx").graph.weights["w"], ramp(40, 50))


@pytest.mark.parametrize("damage", ["missing", "short", pytest.param("linked outside", marks=LINKS), "named outside"])
def test_bad_external_data_is_named(damage, tmp_path):
    path = external(tmp_path)
    data, outside = path.with_name("w.data"), tmp_path / "w.data"
    data.rename(outside)
    if damage == "short":
        data.write_bytes(outside.read_bytes()[:-1])
    elif damage == "linked outside":
        data.symlink_to(outside)
    elif damage == "named outside":
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = "../w.data"
        path.write_bytes(model.SerializeToString())
    with pytest.raises(onnxscope.InputError, match={"missing": "beside the model"}.get(damage, damage.split()[-1])):
        load(path)


def test_sparse_weights_and_every_form_of_constant():
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    flat = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([1, 5])), [2, 3])
    paired = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([[0, 1], [1, 2]])), [2, 3])
    dense = np.float32([[0, 5, 0], [0, 0, 7]])
    forms = {
        "sparse_value": (paired, dense),
        "value_float": (1.5, np.float32(1.5)),
        "value_floats": ([1.0, 2.0], np.float32([1, 2])),
        "value_int": (2**40, np.int64(2**40)),
        "value_ints": ([3], np.int64([3])),
        "value_string": ("a", np.array("a", object)),
        "value_strings": (["a", "b"], np.array(["a", "b"], object)),
    }
    nodes = [helper.make_node("Constant", [], [name], **{name: given}) for name, (given, _) in forms.items()]
    model = model_of(nodes, {}, [*forms, "w"])
    model.graph.sparse_initializer.append(flat)
    outputs = onnxscope.run(model, on="cpu")
    assert_same(outputs["w"], dense)
    for name, (_, expected) in forms.items():
        assert_same(outputs[name], expected)


@pytest.mark.parametrize("seed", range(5))
def test_nodes_out_of_order_unnamed_or_sharing_a_name_run(seed):
    random = np.random.default_rng(seed)
    names, nodes = ["x"], []
    for i in range(20):
        nodes.append(helper.make_node(random.choice(["Add", "Sub"]), random.choice(names, 2), [f"t{i}"]))
        names.append(f"t{i}")
    expected = on_onnxruntime(model_of(nodes, X, names[-3:]), X)
    for node in nodes[::3]:
        node.name = "twin"
    shuffled = model_of([nodes[i] for i in random.permutation(20)], X, names[-3:])
    for actual, wanted in zip(onnxscope.run(shuffled, X).values(), expected, strict=True):
        assert_same(actual, wanted)
    model = load(shuffled)
    assert {id: node.outputs[0] for id, node in model.nodes.items()} == {
        id: node.output[0] for id, node in enumerate(shuffled.graph.node)
    }
    assert model.find("#7").id == 7
    with pytest.raises(onnxscope.InputError, match="7 nodes are named 'twin'"):
        model.find("twin")


@pytest.mark.parametrize(
    ("wiring", "message"),
    [
        ([("y", "z"), ("b", "y"), ("c", "b"), ("b", "c")], r"cycle: Relu#[23]"),
        ([("nowhere", "z")], "reads 'nowhere'"),
        ([("x", "z"), ("x", "z")], "written by both"),
        ([("x", "y")], "output list reads 'z'"),
    ],
)
def test_a_badly_wired_graph_says_where(wiring, message):
    with pytest.raises(onnxscope.InputError, match=message):
        load(model_of([helper.make_node("Relu", [source], [target]) for source, target in wiring], X, ["z"]))


def test_a_function_that_calls_itself_is_refused():
    call = helper.make_node("Again", ["x"], ["y"], domain="local")
    function = helper.make_function("local", "Again", ["x"], ["y"], [call], [helper.make_opsetid("local", 1)])
    with pytest.raises(onnxscope.InputError, match="call itself"):
        load(model_of([call], X, ["y"], functions=[function]))


def test_every_truncation_is_refused(tmp_path):
    data = holding(numpy_helper.from_array(ramp(3), "w")).SerializeToString()
    for length in range(len(data)):
        (tmp_path / "cut.onnx").write_bytes(data[:length])
        with pytest.raises(onnxscope.InputError, match=r"truncated|empty"):
            load(tmp_path / "cut.onnx")


def test_the_callers_model_is_left_as_it_was():
    model = holding(numpy_helper.from_array(ramp(300), "w"))
    before = model.SerializeToString()
    onnxscope.run(model, on="cpu")["y"][:] = 0
    assert model.SerializeToString() == before


@pytest.mark.skipif(sys.platform == "win32", reason="it has no /dev/fd")
def test_a_model_comes_through_a_pipe():
    read, write = os.pipe()
    os.write(write, holding(numpy_helper.from_array(ramp(3), "w")).SerializeToString())
    os.close(write)
    assert_same(load(f"/dev/fd/{read}").graph.weights["w"], ramp(3))
    os.close(read)


def test_a_loaded_model_outlives_its_file_being_written_again(tmp_path):
    path = saved(holding(numpy_helper.from_array(ramp(400, 500), "w")), tmp_path / "model.onnx")
    model = load(path)
    path.write_bytes(b"")
    assert_same(model.graph.weights["w"], ramp(400, 500))
    assert model.proto().graph.node[0].op_type == "Identity"
