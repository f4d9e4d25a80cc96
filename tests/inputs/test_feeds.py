import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxscope
from onnxscope.inputs import prepare, read_inputs
from tests.support.feeding import taking
from tests.support.graphs import assert_same, model_of, ramp

IMAGE = taking(x=(TensorProto.FLOAT, ["batch", 2, 3]))
TEXT = taking(
    [helper.make_node("Flatten", ["ids"], ["flat"]), helper.make_node("Gather", ["table", "flat"], ["rows"])],
    {"table": ramp(7, 2)},
    ids=(TensorProto.INT64, ["batch_size", "tokens"]),
    attention_mask=(TensorProto.INT64, ["batch_size", "tokens"]),
    lengths=(TensorProto.INT64, ["batch_size"]),
    features=(TensorProto.FLOAT16, ["batch_size", "tokens", 8]),
)


def test_generated_values_suit_their_use():
    feeds = prepare(TEXT, dims={"tokens": 200})
    values = feeds.values
    assert set(values["ids"].flat) == set(range(7))
    assert_same(values["attention_mask"], np.ones((1, 200), np.int64))
    assert values["lengths"].tolist() == [200]
    assert values["features"].dtype == np.float16 and values["features"].min() < -1 < 1 < values["features"].max()
    assert feeds.assumed == {"batch_size": 1}
    assert "batch_size=1" in feeds.notes[1]


def test_the_seed_decides_generated_values():
    first, again, other = (prepare(TEXT, seed=seed).values["features"] for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_given_input_sizes_the_generated_ones():
    assert prepare(TEXT, {"ids": np.zeros((3, 5), np.int32)}).values["features"].shape == (3, 5, 8)


def test_unnamed_and_negative_dimensions_get_image_sizes_and_names():
    model = taking(x=(TensorProto.FLOAT, [-1, 3, None, 0]))
    assert prepare(model).values["x"].shape == (1, 3, 224, 224)
    assert prepare(model, dims={"x:2": 8}).values["x"].shape == (1, 3, 8, 224)


def test_a_weight_listed_as_an_input_is_a_default():
    model = model_of([helper.make_node("Neg", ["w"], ["y"])], {"w": ramp(2)}, ["y"])
    model.graph.initializer.append(numpy_helper.from_array(ramp(2), "w"))
    assert onnxscope.run(model, on="cpu")["y"].tolist() == [0, -1]
    assert onnxscope.run(model, {"w": [5, 6]}, on="cpu")["y"].tolist() == [-5, -6]


@pytest.mark.parametrize(
    ("model", "given", "dims", "message"),
    [
        (IMAGE, {"x": ramp(1, 3, 2)}, {}, "must have the shape batch×2×3, but has 1×3×2"),
        (IMAGE, {"x": ramp(3)}, {}, "must have the shape"),
        (IMAGE, {"image": ramp(1, 2, 3)}, {}, "no input 'image'. Its inputs are: x"),
        (IMAGE, {}, {"n": 2}, "no dimension 'n'. It has: batch"),
        (IMAGE, {"x": ramp(1, 2, 3)}, {"batch": 2}, "batch=1, but --dim says 2"),
        (IMAGE, {"x": np.full((1, 2, 3), 1e300)}, {}, "cannot hold its value 1e"),
        (IMAGE, {"x": np.full((1, 2, 3), "a")}, {}, "must hold float32 numbers"),
        (IMAGE, {"x": [[1], [1, 2]]}, {}, "not a rectangular"),
        (IMAGE, {}, {"batch": 10**12}, "past the limit"),
        (TEXT, {"ids": [[1.5]]}, {}, "cannot hold its value 1.5"),
        (taking(x=(TensorProto.UINT8, [1])), {"x": [300]}, {}, "cannot hold its value 300"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(model, given, dims, message):
    with pytest.raises(onnxscope.InputError, match=message):
        prepare(model, given, dims)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("x.npy", np.save),
        ("my imagé.NPY", lambda file, x: np.save(file, np.asfortranarray(x.astype(">f8")))),
        ("named.npz", lambda file, x: np.savez(file, x=x)),
        ("positional.npz", np.savez_compressed),
    ],
)
def test_files_as_people_save_them(name, save, tmp_path):
    with (tmp_path / name).open("wb") as file:
        save(file, ramp(2, 2, 3))
    for given in (read_inputs(IMAGE, tmp_path / name), read_inputs(IMAGE, None, {"x": str(tmp_path / name)})):
        assert_same(prepare(IMAGE, given).values["x"], ramp(2, 2, 3))


def test_literals():
    given = read_inputs(TEXT, None, {"ids": "[[1, 2]]", "lengths": "[2]"})
    assert_same(prepare(TEXT, given).values["ids"], np.int64([[1, 2]]))
    with pytest.raises(onnxscope.InputError, match="must be a literal such as"):
        read_inputs(TEXT, None, {"ids": "photo.heic"})


def test_unreadable_files_are_named(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.array([{}], object), allow_pickle=True)
    with pytest.raises(onnxscope.InputError, match="never unpickled"):
        read_inputs(IMAGE, path)
    np.save(path, ramp(1, 2, 3))
    with pytest.raises(onnxscope.InputError, match="one unnamed array"):
        read_inputs(TEXT, path)
    whole = path.read_bytes()
    for length in (0, 3, 40, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(onnxscope.InputError, match="not a complete"):
            read_inputs(IMAGE, path)
