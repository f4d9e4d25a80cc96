"""The inputs dialog, dropped inputs, and what is remembered of them."""

import numpy as np
import pytest
from onnx import helper
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from onnxscope_app.gui.dialogs.source import SourceField
from onnxscope_resources.theme import LIGHT
from tests.gui.driver import X, fill, save, squares
from tests.support.graphs import model_of


def seeing():
    return model_of([helper.make_node("Relu", ["x"], ["y"])], {"x": np.zeros((1, 3, 6, 6), np.float32)}, ["y"])


def picture(path, colour):
    Image.new("RGB", (9, 7), colour).save(path)
    return path


def choose(box, words):
    box.setCurrentText(words)
    box.activated.emit(box.currentIndex())


def test_a_picture_gets_controls_for_its_options_which_are_remembered(open_window, tmp_path):
    user = open_window(seeing(), b=None)
    user.press("Ctrl+I")
    dialog, path = user.dialog(), picture(tmp_path / "a cat, asleep.PNG", (10, 20, 30))
    row = dialog.rows["x"]
    assert not row.field.options
    fill(row.field.line, f"{path},bytes")
    assert row.field.options["preset"].currentText() == "bytes"
    choose(row.field.options["order"], "bgr")
    fill(row.field.options["mean"], "1,2,3")
    assert row.field.text() == f"{path},bytes,bgr,mean=1,2,3"
    user.until(lambda: row.description.text() == "given: 1×3×6×6, 7 to 29")
    user.click(dialog.confirm)
    assert user.value("x", "a")[0, :, 0, 0].tolist() == [29, 18, 7]

    other = picture(tmp_path / "dog.png", (50, 60, 70))
    user.drop(other)
    assert user.window.commands["inputs"].iconText() == "Inputs: dog.png"
    model = user.session.job.model
    user.drop(save(tmp_path, squares(), "other.onnx"))
    assert user.window.commands["inputs"].iconText() == "Inputs: generated"
    user.drop(model)
    assert user.value("x", "a")[0, :, 0, 0].tolist() == [69, 58, 47]
    other.unlink()
    user.drop(model)
    assert user.window.commands["inputs"].iconText() == "Inputs: generated"


def test_a_sample_is_chosen_from_a_folder(open_window, tmp_path):
    (folder := tmp_path / "samples").mkdir()
    for number in (1, 2, 10):
        np.save(folder / f"{number}.npy", X * number)
    user = open_window(squares(), b=None)
    user.drop(folder)
    np.testing.assert_array_equal(user.value("x", "a"), X)
    user.press("Ctrl+I")
    choose(user.dialog().sample, "10.npy")
    user.until(lambda: "number 3 of 3" in user.dialog().notes.text())
    user.click(user.dialog().confirm)
    np.testing.assert_array_equal(user.value("x", "a"), X * 10)


@pytest.mark.parametrize(
    ("name", "content"), [("x.csv", b"1,-2,3\n4,5,-300"), ("x.JSON", str(X.tolist()).encode()), ("x.bin", X.tobytes())]
)
def test_a_dropped_file_feeds_the_input_that_it_is_named_after(open_window, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    model = model_of([helper.make_node("Add", ["w", "x"], ["y"])], {"w": X, "x": X}, ["y"])
    user = open_window(model, b=None)
    user.drop(tmp_path / name)
    np.testing.assert_array_equal(user.value("x", "a"), X)


def test_inputs_that_do_not_fit_are_not_remembered(open_window, tmp_path):
    user = open_window(squares(), b=None)
    np.save(tmp_path / "wrong.npy", np.zeros(5))
    user.drop(tmp_path / "wrong.npy")
    assert "must have the shape" in user.dismiss()
    user.drop(user.session.job.model)
    assert user.banner.startswith("Ready")


def test_settings_without_inputs_still_load(open_window, tmp_path):
    (tmp_path / "settings.ini").write_text("[General]\ntheme=light\nrecent=/models/a.onnx, /models/b.onnx\n")
    user = open_window(squares(), b=None)
    user.drop(user.session.job.model)
    assert user.window.settings.theme is LIGHT and user.window.settings.recent[1:] == [
        "/models/a.onnx",
        "/models/b.onnx",
    ]
    assert user.banner.startswith("Ready")


def test_the_inputs_dialog_takes_typing_at_once_and_its_list_gives_way(open_window):
    feeds = {f"x{number}": X for number in range(6)}
    user = open_window(model_of([helper.make_node("Sum", list(feeds), ["y"])], feeds, ["y"]), b=None)
    user.press("Ctrl+I")
    dialog = user.dialog()
    assert dialog.focusWidget() is dialog.rows["x0"].field.line
    user.until(dialog.rows["x0"].description.text)
    height = dialog.height()
    dialog.problem.setText("\n".join("A complaint of several lines." for _ in range(6)))
    QApplication.processEvents()
    assert dialog.height() == height
    assert dialog.confirm.mapTo(dialog, dialog.confirm.rect().bottomLeft()).y() < height


def test_a_folder_is_not_looked_into_until_its_path_has_been_typed(qtbot, tmp_path):
    picture(tmp_path / "cat.png", (1, 2, 3))
    qtbot.addWidget(field := SourceField("", "", folders=True))
    fill(field.line, str(tmp_path))
    assert not field.options
    qtbot.keyClick(field.line, Qt.Key.Key_Return)
    assert "preset" in field.options
