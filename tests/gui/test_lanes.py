"""Lane B as a second model, a dump, or one of onnxruntime's providers."""

import numpy as np
import pytest
from onnx import helper
from PySide6.QtWidgets import QMenu

from onnxscope.lanes import deployment
from tests.gui.driver import X, cells, save, squares
from tests.support import real_models
from tests.support.graphs import model_of

GIVEN = {"x": str(X.tolist())}


def twin(offset):
    """`squares` with its first two nodes as one."""
    nodes = [helper.make_node("Abs", ["x"], ["size"]), helper.make_node("Add", ["size", "one"], ["y"])]
    return model_of(nodes, {"x": X}, ["y"], {"one": np.float32(offset)})


def test_a_second_model_is_named_blamed_and_shows_what_it_lacks(open_window, tmp_path):
    user = open_window(squares(), inputs=GIVEN)
    user.pick("b", "A second model")
    user.choose_path(save(tmp_path, twin(3), "twin.onnx"))
    assert user.window.windowTitle() == "model.onnx against twin.onnx – onnxscope"
    assert user.window.toolbar.lanes[1].text() == "B  CPU · twin"
    user.press("F5")
    assert user.banner.startswith("Mismatch: add") and not user.window.banner.fix.isVisible()
    user.find("square")
    assert "Not matched" in user.details
    subject = user.window.tensor.state.subject
    assert list(subject.sides) == ["a"] and subject.absent["b"].startswith("Not matched")
    user.click(user.window.banner.details)
    assert "Not matched: 1 of 3 nodes" in user.window.verdict.page.toPlainText()

    user.pick("b", "GPU:")
    user.press("F5")
    assert user.window.toolbar.lanes[1].text() == "B  GPU · twin"
    np.testing.assert_allclose(user.value("y", "b"), abs(X) + 3)
    user.pick("b", "The same model")
    user.press("F5")
    assert user.banner.startswith("Match") and user.window.windowTitle() == "model.onnx – onnxscope"


@pytest.mark.parametrize("kind", ["file", "folder"])
def test_a_dump_is_blamed_without_confirmation_and_has_no_times(open_window, tmp_path, kind):
    tensors, dump = {"size": abs(X) * 2, "y": abs(X) * 2 + 1}, tmp_path / ("dump.npz" if kind == "file" else "dump")
    np.savez(tmp_path / "dump.npz", **tensors)
    (tmp_path / "dump").mkdir()
    for name, array in tensors.items():
        np.save(tmp_path / "dump" / name, array)
    user = open_window(squares(), inputs=GIVEN)
    user.pick("b", f"A dump in a {kind}")
    user.choose_path(dump)
    user.press("F5")
    assert user.window.toolbar.lanes[1].text() == f"B  {dump.name}"
    assert user.selected == "root" and "Unconfirmed" in user.details and "has no time" in user.details
    assert np.isnan(user.session.log.columns["b"]).all()
    user.open_tab("Suspects")
    assert cells(user.window.suspects.table)[0][0] == "Unconfirmed"
    user.press("Ctrl+E")
    assert user.dialog().lane.count() == 1
    user.dialog().reject()

    user.drop(save(tmp_path, twin(1), "other.onnx"))
    assert user.window.toolbar.lanes[1].text() == "B  GPU"


def test_a_file_that_is_no_model_is_refused_and_the_picker_recovers(open_window, tmp_path):
    (tmp_path / "empty.onnx").touch()
    user = open_window(squares())
    user.pick("b", "A second model")
    user.choose_path(tmp_path / "empty.onnx")
    assert "empty.onnx" in user.dismiss()
    user.pick("b", "none")
    user.press("F5")
    assert user.banner.startswith("Finished")


def test_each_installed_provider_is_offered(open_window):
    user = open_window(squares())
    user.pick("a", "onnxruntime, node by node", "CPU")
    user.pick("b", "onnxruntime, as deployed", "CPU")
    offered = user.window.toolbar.lanes[0].choices.findChild(QMenu)
    assert [each.text() for each in offered.actions()] == deployment.installed("ort")[1]
    user.press("F5")
    assert dict(user.session.report.backends) == {"a": "ort:CPU", "b": "ort-fused:CPU"}


def test_minilm_in_int8_lists_its_quantised_nodes_and_shows_the_outliers(open_window, tmp_path):
    path, feeds = real_models.minilm()
    np.savez(tmp_path / "sentence.npz", **feeds)
    twin = str(real_models.minilm_int8()[0])
    user = open_window(model=str(path), model_b=twin, b="cpu", inputs_file=tmp_path / "sentence.npz")
    user.press("F5")
    user.open_tab("Suspects")
    ranking = user.session.report.ranking
    rows = [row for row in cells(user.window.suspects.table) if row[0] in ("Blame", "Quantised")]
    assert [row[3].split()[0] for row in rows] == [node.name for node in ranking]
    worst = next(iter(ranking))
    assert user.selected == worst.name and "number 1 of" in user.details
    user.click(user.window.banner.outliers)
    values, tensor = user.value(worst.inputs[0], "a"), user.window.tensor
    assert tensor.tensor_name == worst.inputs[0]
    assert abs(values[tensor.state.marked]) == abs(values).max()
    assert f" {tensor.state.marked[-1]} (" in user.session.findings[0].cause
