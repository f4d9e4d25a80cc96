import base64
import io
import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from onnxscope import InputError
from onnxscope.inputs import prepare
from onnxscope.inputs.files import read_arrays
from onnxscope_app.job import Job
from tests.support.feeding import fed, safetensors, taking
from tests.support.graphs import assert_same, ramp

X = ramp(1, 2, 3)
ONE = taking(x=(TensorProto.FLOAT, ["batch", 2, 3]))
TWO = taking(**{"x": (TensorProto.FLOAT, ["batch", 2, 3]), "ids:0": (TensorProto.INT64, [2])})


def given(model, path):
    return Job("model.onnx", inputs_file=path).feeds(model)


def polygraphy(array, lazy=None):
    np.save(file := io.BytesIO(), array)
    plain = {"array": base64.b64encode(file.getvalue()).decode(), "polygraphy_class": "ndarray"}
    return {"values": plain, "polygraphy_class": lazy} if lazy else plain


def run_results(**runners):
    runs = [[name, [{"outputs": {"y": y}, "polygraphy_class": "IterationResult"}]] for name, y in runners.items()]
    return json.dumps({"lst": runs, "polygraphy_class": "RunResults"})


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a b, é.PB", numpy_helper.from_array(X, "x").SerializeToString()),
        ("unnamed.pb", numpy_helper.from_array(X[0]).SerializeToString()),
        ("x.safetensors", safetensors('{"x":{"dtype":"F32","shape":[1,2,3],"data_offsets":[0,24]}}', X.tobytes())),
        ("x.bin", X.tobytes()),
        ("lists.json", json.dumps(X.tolist()).encode("utf-8-sig")),
        ("named.json", json.dumps({"x": X[0].tolist()}).encode("utf-16")),
        ("polygraphy.json", json.dumps([{"x": polygraphy(X)}, {"x": polygraphy(-X)}]).encode()),
        ("x.csv", b"0,1,2\n3,4,5\n"),
    ],
)
def test_every_format_gives_the_same_input(name, data, tmp_path):
    (tmp_path / name).write_bytes(data)
    assert_same(given(ONE, tmp_path / name).values["x"], X)
    assert_same(fed(f'"{tmp_path / name}"', ["batch", 2, 3]), X)


def test_safetensors_keep_bfloat16_and_outlive_their_file(tmp_path):
    header = '{"__metadata__":{"a":"b"},"w":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}}'
    (tmp_path / "w.safetensors").write_bytes(safetensors(header, b"\x80\x3f\x20\xc0"))
    array = read_arrays(tmp_path / "w.safetensors")["w"]
    (tmp_path / "w.safetensors").write_bytes(b"")
    assert (array.dtype, array.tolist()) == (ml_dtypes.bfloat16, [1, -2.5])


def test_bfloat16_survives_np_save(tmp_path):
    np.save(tmp_path / "x.npy", X.astype(ml_dtypes.bfloat16))
    assert fed(tmp_path / "x.npy", [1, 2, 3], TensorProto.BFLOAT16).tolist() == X.tolist()
    np.savez(tmp_path / "in.npz", x=X.astype(ml_dtypes.bfloat16))
    assert_same(given(ONE, tmp_path / "in.npz").values["x"], X)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.int4])
def test_a_type_that_np_save_loses_is_refused_with_a_remedy(dtype, tmp_path):
    np.save(tmp_path / "x.npy", X.astype(dtype))
    with pytest.raises(InputError, match="Save it as float32"):
        given(ONE, tmp_path / "x.npy")


@pytest.mark.parametrize("lazy", ["LazyArray", "LazyNumpyArray"])
def test_polygraphy_outputs_are_those_of_the_runner_under_test(lazy, tmp_path):
    path = tmp_path / "outputs.json"
    path.write_text(run_results(onnxrt=polygraphy(X, lazy), trt=polygraphy(-X, lazy)))
    assert_same(read_arrays(path)["y"], -X)
    path.write_text(run_results(trt=polygraphy(X, lazy), other=polygraphy(X, lazy)))
    with pytest.raises(InputError, match="2 runners"):
        read_arrays(path)
    path.write_text(run_results(trt={"values": {"tensor": "", "polygraphy_class": "Tensor"}, "polygraphy_class": lazy}))
    with pytest.raises(InputError, match="never unpickled"):
        read_arrays(path)


def test_a_folder_names_its_tensors(tmp_path):
    (tmp_path / "layer.0").mkdir()
    np.save(tmp_path / "layer.0/conv.out.npy", X)
    onnx.save_tensor(numpy_helper.from_array(X, "/own/name"), tmp_path / "0.pb")
    onnx.save_tensor(numpy_helper.from_array(X), tmp_path / "stem.pb")
    (tmp_path / "._stem.pb").write_bytes(b"\0\5\x16\7")
    assert set(read_arrays(tmp_path)) == {"layer.0/conv.out", "/own/name", "stem"}


def test_test_data_sets_are_samples(tmp_path):
    for number in (10, 2):
        (folder := tmp_path / f"test_data_set_{number}").mkdir()
        for name, array in {"input_0": X + number, "input_1": np.int64([7, 8]), "output_0": -X}.items():
            onnx.save_tensor(numpy_helper.from_array(array), folder / f"{name}.pb")
    jobs = Job("model.onnx", inputs_file=tmp_path).samples(TWO)
    assert [job.label for job in jobs] == ["test_data_set_2", "test_data_set_10"]
    assert jobs[1].samples(TWO) == [jobs[1]]
    assert_same(jobs[1].feeds(TWO).values["x"], X + 10)
    first = given(TWO, tmp_path)
    assert (first.values["x"].min(), first.values["ids:0"].tolist()) == (2, [7, 8])
    assert first.notes == [f"Used test_data_set_2, the first of 2 samples in {tmp_path.name}."]
    with pytest.raises(InputError, match="one too many"):
        given(ONE, tmp_path)


def test_a_folder_of_files_is_samples_unless_they_are_named_after_inputs(tmp_path):
    np.save(tmp_path / "a.npy", X)
    np.savez(tmp_path / "b.npz", x=-X)
    (tmp_path / "labels.txt").write_text("cat")
    job = Job("model.onnx", inputs_file=tmp_path)
    assert [sample.feeds(ONE).values["x"].sum() for sample in job.samples(ONE)] == [15, -15]
    np.save(tmp_path / "x.npy", X + 1)
    (tmp_path / "ids_0.txt").write_text("4 5")
    assert job.samples(TWO) == [job]
    assert {name: value.sum() for name, value in job.feeds(TWO).values.items()} == {"x": 21, "ids:0": 9}


def test_arrays_by_position_and_arrays_to_spare(tmp_path):
    np.savez(path := tmp_path / "in.npz", X, [1, 2])
    assert given(TWO, path).values["ids:0"].tolist() == [1, 2]
    np.savez(path, x=X, label=3)
    assert given(ONE, path).notes == ["in.npz: not used, as the model has no such input: label."]
    with pytest.raises(InputError, match="no input 'label'"):
        given(TWO, path)


@pytest.mark.parametrize(
    ("shape", "declared", "expected"),
    [
        ((2, 3), ["n", 2, 3], (1, 2, 3)),
        ((5,), ["n", "tokens"], (1, 5)),
        ((5,), ["n", 1], (5, 1)),
        ((4, 4), [1, 1, 4, 4], (1, 1, 4, 4)),
        ((4, 4), ["n", 4, 4, 1], (1, 4, 4, 1)),
        ((), ["n"], (1,)),
        ((1,), [], ()),
        ((), ["n", "tokens"], (1, 16)),
        ((3,), [2, 3], None),
        ((2, 3), [3], None),
    ],
)
def test_only_a_batch_axis_and_axes_of_length_one_are_supplied(shape, declared, expected):
    model = taking(x=(TensorProto.FLOAT, declared))
    if expected is None:
        with pytest.raises(InputError, match="must have the shape"):
            prepare(model, {"x": np.ones(shape)})
    else:
        assert prepare(model, {"x": np.ones(shape)}).values["x"].shape == expected


def test_raw_binary(tmp_path):
    ramp(12).astype(">f8").tofile(path := tmp_path / "x.RAW")
    assert_same(fed(f"{path},dtype=>f8", ["n", 2, 3]), ramp(2, 2, 3))
    assert_same(fed(f"{path},dtype=>f8,shape=1x3x4", ["n", "h", "w"]), ramp(1, 3, 4))
    assert_same(fed(f"{path},dtype=>f8", ["n", "h", "w"], h=6), ramp(1, 6, 2))
    with pytest.raises(InputError, match="96 bytes read as float32, has 24 values"):
        fed(path, [1, 12])
    with pytest.raises(InputError, match="State its shape"):
        fed(path, ["n", "h", "w"])


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("x.pb", b"", "not a complete TensorProto"),
        ("x.pb", numpy_helper.from_array(X).SerializeToString()[:-1], "not a complete TensorProto"),
        ("x.safetensors", safetensors('{"x":{"dtype":"F32","shape":[6],"data_offsets":[0,24]}}', b"1"), "complete"),
        ("x.json", b"[1,\n2,,]", "line 2, is not valid JSON"),
        ("x.json", b"[[1], [1, 2]]", "not a rectangular array"),
        ("x.json", b"[" * 100_000, "not a complete JSON"),
        ("x.png", b"<html>", "not a complete image"),
        ("x.bin", b"12345", "ends within a value"),
        ("x.pt", b"PK", r"not a kind of file.*\.npz.*\.png.*\.wav"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named(name, data, message, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        given(taking(x=(TensorProto.FLOAT, None)), tmp_path / name)
