"""No file in a folder of samples is dropped without a word."""

import numpy as np
import pytest
from onnx import TensorProto
from PIL import Image

from onnxscope_app.job import Job
from tests.support.feeding import taking

PIXEL = taking(image=(TensorProto.UINT8, [1, 3, 2, 2]))
PAIR = taking(a=(TensorProto.FLOAT, [1]), b=(TensorProto.FLOAT, [1]))


def fill(folder, *names):
    for grey, name in enumerate(names):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".npy":
            np.save(path, [grey])
        elif path.suffix in (".txt", ".heic", ".eps"):
            path.write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n" * (path.suffix == ".eps") + "words")
        else:
            Image.new("RGB", (8, 8), (40 * grey,) * 3).save(path, None if path.suffix else "PNG")
    return Job("model.onnx", inputs_file=folder)


def test_every_picture_is_a_sample_whatever_its_format_or_class(tmp_path):
    pictures = ["a.jfif", "b.avif", "c.tga", "cats/1.png", "dogs/1.png", "unnamed"]
    job = fill(tmp_path, *pictures, "dogs/2.heic", "figure.eps", "labels.txt", ".cache/3.png", "__MACOSX/4.png")
    samples = job.samples(PIXEL)
    assert [sample.label for sample in samples] == pictures
    greys = [sample.feeds(PIXEL).values["image"].mean() for sample in samples]
    assert greys == pytest.approx(range(0, 240, 40), abs=2)
    for each in (job, samples[3]):
        assert f"Skipped in {tmp_path.name}: dogs/2.heic, figure.eps, labels.txt." in each.feeds(PIXEL).notes


def test_a_subfolder_of_files_named_after_inputs_is_one_sample(tmp_path):
    samples = fill(tmp_path, "1/a.npy", "1/b.npy", "2/a.npy", "2/b.npy", "2/c.npy").samples(PAIR)
    assert {each.label: each.feeds(PAIR).values["b"].item() for each in samples} == {"1": 1, "2": 3}
    assert all("2/c.npy" in each.feeds(PAIR).notes[0] for each in samples)


def test_a_file_named_after_the_input_does_not_hide_the_others_silently(tmp_path):
    notes = fill(tmp_path, "image.png", "image2.png", "more/1.png").feeds(PIXEL).notes
    assert f"Skipped in {tmp_path.name}: image2.png, more." in notes


def test_a_link_that_leads_back_up_is_followed_once(tmp_path):
    job = fill(tmp_path, "1.png", "cats/2.png")
    (tmp_path / "cats/up").symlink_to(tmp_path, target_is_directory=True)
    assert [sample.label for sample in job.samples(PIXEL)] == ["1.png", "cats/2.png"]
