"""From a wrong cell to its reason, in the whole window: explain, follow back, try, edit the shader, and the source."""

import numpy as np
import onnx
from onnx import helper
from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMenu

from onnxscope_resources.theme import DARK
from tests.gui.driver import X, cells, fill, pixels_like, save, squares, submenu
from tests.support import faults
from tests.support.graphs import exported_blocks, model_of, ramp

GIVEN = {"x": str(X.tolist())}


def click_cell(user, row, column):
    maps = user.window.tensor.heatmaps
    user.click(maps, maps.cell_area(maps.panes[0], row, column).center().toPoint())


def element(user):
    return " ".join(user.window.inspector.element.toPlainText().split())


def box_of(user, name):
    return user.window.graph.canvas.picture.scene.home[user.session.model.find(name).id]


def choose_in_graph(user, name, *path):
    canvas = user.window.graph.canvas
    at = canvas.rect_of(box_of(user, name)).center().toPoint()
    QApplication.sendEvent(canvas, QContextMenuEvent(QContextMenuEvent.Reason.Mouse, at, at))
    top = menu = next(each for each in user.window.graph.findChildren(QMenu) if each.isVisible())
    for words in path:
        action = next(each for each in menu.actions() if each.text() == words)
        menu = submenu(menu, action)
    top.close()
    action.trigger()
    user.settle()


def blurring():
    nodes = [
        helper.make_node("Neg", ["x"], ["negated"], "negate"),
        helper.make_node("Conv", ["negated", "w"], ["blurred"], "blur"),
        helper.make_node("MaxPool", ["blurred"], ["y"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
    ]
    return model_of(nodes, {"x": ramp(1, 1, 20, 20)}, ["y"], {"w": ramp(1, 1, 3, 3)})


def test_a_click_explains_a_cell_and_lights_what_it_read(open_window):
    user = open_window(blurring(), b="gpu")
    user.press("F10", "F10")
    click_cell(user, 4, 9)
    tensor, view = user.window.tensor, user.window.inspector.element
    assert view.isVisible() and element(user).startswith(
        "blurred [0, 0, 4, 9], from blur (Conv) The sum of 9 products."
    )
    assert f"{user.value('blurred', 'b')[0, 0, 4, 9]:.9g}" in element(user) and "9 of 400 read in negated" in element(
        user
    )
    view.anchorClicked.emit(QUrl("0"))
    user.settle()
    assert (tensor.tensor_name, tensor.heatmaps.lit) == ("negated", ((4, 9), (7, 12)))
    tensor.ports.chosen.emit("blurred")
    user.settle()
    assert tensor.state.marked == (0, 0, 4, 9) and tensor.heatmaps.lit is None and "[0, 0, 4, 9]" in element(user)
    user.press("F10")
    assert element(user).startswith("Click a cell")


def test_an_error_is_followed_back_on_the_graph_in_a_list_and_onto_the_picture(open_window, tmp_path):
    twin = faults.planted(blurring(), 1, "wrong scale", [1, 1, 18, 18], 1, 0)
    user = open_window(blurring(), b="cpu", model_b=save(tmp_path, twin, "twin.onnx"))
    user.press("F5")
    user.find("pool")
    click_cell(user, 2, 3)
    user.press("Ctrl+T")
    path, canvas = user.window.path, user.window.graph.canvas
    assert path.isVisible() and [row[0] for row in cells(path.table)] == ["pool (MaxPool)", "blur (Conv)"]
    assert user.selected == "blur" and path.ending.text().startswith("The error is born at blur")
    assert canvas.picture.trail_links.sum() == 1 and pixels_like(canvas, DARK.b) > 50
    assert user.window.tensor.state.marked == user.session.path.hops[-1].index and "made here" in element(user)
    QTest.keyClick(path.table, Qt.Key.Key_Up)
    user.settle()
    assert user.selected == "pool" and path.caption.text() == "It sees rows 4 to 7 and columns 6 to 9 of x."
    user.find("negate")
    user.press("Ctrl+T")
    assert "the lanes agree" in user.dismiss()
    user.window.commands["as_a"].trigger()
    user.settle()
    assert not path.table.rows and not canvas.picture.trail


def test_a_nan_is_shown_where_it_is_born_though_another_channel_has_more(open_window):
    x = np.ones((1, 2, 2, 2), np.float32)
    x[0, 0, 1, 1] = x[0, 1] = -1
    nodes = [helper.make_node("Sqrt", ["x"], ["size"], "root"), helper.make_node("Neg", ["size"], ["y"], "negate")]
    user = open_window(model_of(nodes, {"x": x}, ["y"]), b="cpu", inputs={"x": str(x.tolist())})
    user.press("F5")
    user.find("negate")
    user.window.tensor.state.turn(0)
    user.settle()
    click_cell(user, 1, 1)
    user.press("Ctrl+T")
    assert user.selected == "root" and user.window.tensor.state.marked_cell == (1, 1)
    assert user.window.tensor.state.slicing.channel == 0


def test_with_one_lane_there_is_no_lane_a_to_hand_a_node_to(open_window):
    user = open_window(squares(), a="gpu-fp16", b=None, inputs={"x": str(X.tolist())})
    user.press("F10")
    assert [user.window.commands[name].isEnabled() for name in ("fp32", "as_a")] == [True, False]


def test_nodes_are_tried_in_fp32_and_written_as_a_model(open_window, tmp_path):
    model = squares()
    for node in model.graph.node[:2]:
        node.name = f"/size/{node.name}"
    user = open_window(model, b="gpu-fp16", inputs=GIVEN)
    user.press("F5")
    user.window.commands["as_a"].trigger()
    user.settle()
    assert user.banner.startswith("Match") and "/size/square runs as in lane A" in user.details
    user.press("Ctrl+Z")
    assert user.banner.startswith("Mismatch")
    choose_in_graph(user, "/size/square", "Run its scope", "/size in fp32")
    assert user.banner.startswith("Match") and cells(user.window.edits.table) == [["B", "/size", "runs in fp32"]]
    assert user.window.graph.canvas.picture.edited.sum() == 2
    user.window.commands["tried"].trigger()
    user.choose_path(tmp_path / "mixed.onnx")
    box = user.dialog()
    user.click(next(each for each in box.buttons() if each.text() == "Compare with it"))
    assert user.banner.startswith("Match") and user.session.job.model_b == str(tmp_path / "mixed.onnx")
    assert "Cast" in {node.op_type for node in onnx.load(tmp_path / "mixed.onnx").graph.node}


def test_an_attribute_is_tried_from_a_dialog(open_window):
    user = open_window(blurring(), b="gpu")
    user.press("F5")
    user.window.commands["attribute"].trigger()
    dialog = user.dialog()
    dialog.name.setCurrentText("dilations")
    fill(dialog.value, "two")
    user.click(dialog.confirm)
    assert "takes whole numbers" in dialog.problem.text()
    fill(dialog.value, "3, 1")
    user.click(dialog.confirm)
    assert user.value("y", "b").shape == (1, 1, 8, 9) and user.banner.startswith("Mismatch")


def test_a_shader_is_edited_refused_blamed_and_reverted(open_window):
    user = open_window(squares(), b="gpu", inputs=GIVEN)
    user.press("F5")
    user.find("root")
    inspector = user.window.inspector
    user.click(inspector.tabs.chips[2])
    editor, original = inspector.shader.editor, inspector.shader.editor.toPlainText()
    editor.find("target[i] = results")
    QTest.keyClicks(editor, "target[i] = twice")
    user.find("square")
    user.find("root")
    editor.setFocus()
    user.press("Ctrl+Return")
    (line,) = editor.wrong_lines
    assert "twice" in editor.toPlainText().splitlines()[line - 1] and f"Line {line}:" in inspector.shader.message.text()
    editor.find("twice")
    QTest.keyClicks(editor, "2.0 * results")
    QTest.keyClick(editor, Qt.Key.Key_Return, Qt.KeyboardModifier.ControlModifier)
    user.settle()
    assert "With 1 edit, the outputs' error is" in user.banner
    assert user.session.report.blame == ["root"] and "edited shader" in user.banner and not editor.wrong_lines
    np.testing.assert_allclose(user.value("size", "b"), 2 * abs(X), rtol=1e-6)
    assert user.window.graph.canvas.picture.edited[box_of(user, "root")]
    user.press("F4")
    assert user.banner.startswith("Match") and editor.toPlainText() == original and not user.session.position.edits


def test_an_export_has_its_lines_scopes_and_layers_and_its_twin_its_changes(open_window, tmp_path):
    model = exported_blocks()[0]
    twin = faults.planted(model, 2, "wrong scale", [8, 8], 1, 0)
    user = open_window(model, b="cpu", model_b=save(tmp_path, twin, "twin.onnx"))
    user.press("F5")
    assert "module blocks.1.mix class torch.nn.Linear file /home/me/net.py line 11" in user.details
    assert "Model B adds Mul beside it. model B runs node_2 (MatMul)" in user.details
    assert user.window.graph.canvas.picture.progress.mark(box_of(user, "node_2")) == "added"
    choose_in_graph(user, "node_2", "Show model B's nodes")
    assert [box.title for box in user.dialog().canvas.picture.scene.boxes if box.nodes] == ["MatMul", "Mul"]
    user.dialog().close()
    choose_in_graph(user, "node_2", "Collapse /blocks.1")
    assert box_of(user, "node_2") == box_of(user, "node_3") != box_of(user, "node_4")
    user.open_tab("Layers")
    view = user.window.layers.view
    assert cells(view) == [["0", "0"], ["2.0%", "0"], ["0", "0"]]
    view.setFocus()
    user.settle()
    assert user.selected == "node_2"
    user.click(view.viewport(), view.visualRect(view.model().index(2, 1)).center())
    assert user.selected == "node_5"
