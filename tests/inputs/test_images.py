from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto
from PIL import Image

from onnxscope import InputError
from onnxscope.inputs import pictures
from onnxscope_app.job import Job
from tests.support.feeding import fed, feeds, taking
from tests.support.graphs import assert_same

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
PLANES = np.float32(RGB.transpose(2, 0, 1)[None])
GREY = RGB[..., 0]
ANY = ["batch", 3, "height", "width"]


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(RGB).save(path := tmp_path / "my photo, é.PNG")
    return path


@pytest.mark.parametrize(
    ("options", "shape", "expected"),
    [
        ("", ANY, PLANES / 255),
        ("", [1, 6, 8, 3], RGB[None] / 255),
        ("", [3, 6, 8], PLANES[0] / 255),
        ("", ["h", "w", "channels"], RGB / 255),
        ("", [2, 3, 6, 8], np.repeat(PLANES, 2, 0) / 255),
        ("", None, PLANES / 255),
        (",nhwc", [None] * 4, RGB[None] / 255),
        (",BGR, bytes", ANY, PLANES[:, ::-1]),
        (",signed", ANY, PLANES / 127.5 - 1),
        (",caffe", [1, 6, 8, 3], RGB[None, ..., ::-1] - [103.939, 116.779, 123.68]),
        (",scale=1/2,mean=1,2,3,std=[2, 4, 8]", [1, 6, 8, 3], (RGB[None] / 2 - [1, 2, 3]) / [2, 4, 8]),
        (",mean=0,preset=signed", ANY, PLANES / 127.5),
        (",bytes,crop", [1, 3, 6, 6], PLANES[..., 1:7]),
        (",bytes,nearest,size=12x16", ANY, PLANES.repeat(2, 2).repeat(2, 3)),
        (",yolo", [1, 3, 8, 8], np.pad(PLANES, [(0, 0), (0, 0), (1, 1), (0, 0)], constant_values=114) / 255),
    ],
)
def test_layouts_options_and_presets(photo, options, shape, expected):
    assert_same(fed(f"{photo}{options}", shape), np.float32(expected))


def test_imagenet_resizes_the_short_side_to_256_and_cuts_out_the_centre(photo):
    resized = np.asarray(Image.fromarray(RGB).resize((341, 256), Image.Resampling.BILINEAR))
    expected = (resized[16:240, 58:282] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    result = feeds(f"{photo},imagenet", ANY)
    assert_same(result.values["x"], np.float32(expected.transpose(2, 0, 1)[None]))
    assert "224×224 from 6×8 (crop), RGB" in result.notes[0]


@pytest.mark.parametrize(
    ("name", "image"),
    [
        *((f"{mode}.png", Image.fromarray(GREY).convert(mode)) for mode in ("L", "LA", "P", "RGB", "RGBA")),
        ("cmyk.tif", Image.fromarray(GREY).convert("CMYK")),
        *((f"deep.{kind}", Image.fromarray(GREY.astype(np.uint16) * 257)) for kind in ("png", "tiff", "pgm")),
        ("float.tif", Image.fromarray(np.float32(GREY / 255))),
    ],
)
def test_every_mode_and_depth_gives_the_same_picture(name, image, tmp_path):
    image.save(path := tmp_path / name)
    for shape in ([1, 3, 6, 8], [1, 1, 6, 8], ["batch", 6, 8], [6, 8]):
        assert_same(
            fed(path, shape), np.float32(np.broadcast_to(GREY / 255, [1 if d == "batch" else d for d in shape]))
        )
    assert_same(fed(path, ["batch", 48]), np.float32(GREY.reshape(1, 48) / 255))


def test_integer_inputs_get_the_stored_values(photo, tmp_path):
    assert_same(fed(photo, [1, 6, 8, 3], TensorProto.UINT8), RGB[None])
    Image.fromarray(deep := GREY.astype(np.uint16) * 200).save(tmp_path / "deep.png")
    assert_same(fed(tmp_path / "deep.png", [6, 8], TensorProto.UINT16), deep)
    with pytest.raises(InputError, match="cannot hold"):
        fed(f"{photo},signed", [1, 6, 8, 3], TensorProto.UINT8)


def test_a_photo_taken_sideways_is_turned_upright(tmp_path):
    (exif := Image.Exif())[0x112] = 6
    Image.fromarray(np.rot90(RGB)).save(tmp_path / "turned.png", exif=exif)
    assert_same(fed(f"{tmp_path}/turned.png,bytes", ANY), PLANES)


def test_options_after_a_folder_hold_for_each_picture(photo):
    Image.fromarray(255 - RGB).save(photo.with_name("negative.bmp"))
    model = taking(x=(TensorProto.FLOAT, ANY))
    _, second = Job("model.onnx", inputs_file=Path(f"{photo.parent},bytes")).samples(model)
    assert second.label == "negative.bmp"
    assert_same(second.feeds(model).values["x"], 255 - PLANES)


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ("", [1, 3, 8, 3], "add ,nchw or ,nhwc"),
        ("", [1, 5, 8, 8], "no picture with 1, 3 or 4 channels"),
        (",resnet", ANY, "'resnet' is no option"),
        (",preset=resnet", ANY, "must be one of unit"),
        (",mean=1,2", ANY, "one for each"),
        (",size=big", ANY, "as in size=224x224"),
        (",size=40000", ANY, "past the limit"),
        (",size=4", [1, 3, 8, 8], "must have the shape 1×3×8×8"),
    ],
)
def test_what_cannot_work_says_why(photo, options, shape, message):
    with pytest.raises(InputError, match=message):
        fed(f"{photo}{options}", shape)


def test_a_huge_picture_is_refused_before_it_is_decoded(photo, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PIXELS", 47)
    photo.write_bytes(photo.read_bytes()[:60])
    with pytest.raises(InputError, match="is 6×8, past the limit"):
        fed(photo, ANY)
