"""Opening, reloading and closing models, and what the window remembers."""

import ctypes
import gc
import threading
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QAction, QTextDocumentFragment
from PySide6.QtWidgets import QApplication, QLabel, QMenu

from onnxscope.backends.gpu.context import current_device
from onnxscope_app.gui.opengl import address_of
from onnxscope_app.gui.shell.actions import COMMANDS
from onnxscope_resources.theme import DARK, LIGHT
from tests.gui.driver import X, doubling, fill, pixels_like, save, squares
from tests.support.graphs import model_of
from tests.support.views import Do


def test_a_bad_file_gives_one_dialog_and_leaves_the_open_model(open_window, tmp_path):
    user = open_window(squares())
    user.press("F10")
    (tmp_path / "cut.onnx").write_bytes(squares().SerializeToString()[:40])
    user.drop(tmp_path / "cut.onnx")
    assert "truncated" in user.dismiss()
    user.press("F10")
    assert user.cursor == "root"


def test_with_a_bad_input_the_graph_is_still_drawn_and_the_dialog_mends_it(open_window):
    user = open_window(squares(), inputs={"x": "[1, 2]"})
    assert "must have the shape 2×3" in user.dismiss()
    assert user.banner.startswith("Cannot run")
    assert (
        pixels_like(user.window.graph.canvas, DARK.canvas) < np.prod(user.window.graph.canvas.size().toTuple()) * 0.95
    )
    assert not user.window.commands["run"].isEnabled()

    user.press("Ctrl+I")
    dialog = user.dialog()
    assert "must have the shape" in dialog.problem.text()
    assert not dialog.confirm.isEnabled()
    fill(dialog.rows["x"].field.line, str(X.tolist()))
    user.until(lambda: dialog.rows["x"].description.text() == "given: 2×3, -300 to 5")
    user.click(dialog.confirm)
    user.press("F5")
    np.testing.assert_allclose(user.value("y", "b"), abs(X) + 1, rtol=1e-6)


def test_the_inputs_dialog_sets_dimensions_and_the_seed(open_window):
    model = squares()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    user = open_window(model, b=None)
    before = user.value("x", "a")
    user.press("Ctrl+I")
    user.dialog().dims["rows"].setValue(7)
    user.dialog().seed.setValue(3)
    user.click(user.dialog().confirm)
    after = user.value("x", "a")
    assert after.shape == (7, 3)
    assert after[0, 0] != before[0, 0]


def test_dropped_files_become_the_model_or_its_inputs_and_are_listed_as_recent(open_window, tmp_path):
    user = open_window(doubling(2), b=None)
    first, second = user.session.job.model, save(tmp_path, squares(), "second.onnx")
    np.save(tmp_path / "x.npy", X)
    user.drop(second)
    user.drop(tmp_path / "x.npy")
    np.testing.assert_array_equal(user.value("x", "a"), X)
    menu = user.window.files.recent_menu
    menu.aboutToShow.emit()
    assert [action.text() for action in menu.actions()[:2]] == [second, first]
    menu.actions()[1].trigger()
    user.settle()
    assert user.window.windowTitle() == "model.onnx – onnxscope"


def test_a_file_that_changes_is_reloaded_with_its_breakpoints(open_window, tmp_path):
    user = open_window(squares(), b=None)
    user.find("root")
    user.press("F9")
    for op in ("Neg", "Abs"):
        changed, old = squares(), user.session.model
        changed.graph.node[1].op_type = op
        Path(save(tmp_path, changed, "new.tmp.onnx")).replace(user.session.job.model)
        user.until(lambda old=old: user.session.model is not old)
        user.settle()
        user.press("F5")
        assert str(user.session.current.node) == f"root ({op})"
    user.press("F3")
    assert user.window.selection.node is user.session.current.node


def test_names_from_a_model_are_never_markup(open_window):
    name = "<b>A&amp;B</b><img src=x>"
    node = helper.make_node("LeakyRelu", ["x"], [name], name)
    user = open_window(model_of([node], {"x": X}, [name]))
    user.find("<b>")
    user.press("F9", "F10")
    assert user.details.count(name) == 2
    for label in user.window.findChildren(QLabel):
        if name in label.text():
            assert label.textFormat() == Qt.TextFormat.PlainText
    assert name in QTextDocumentFragment.fromHtml(user.window.inspector.subtitle.toolTip()).toPlainText()


def test_the_theme_and_the_layout_are_remembered_and_the_layout_can_be_reset(open_window):
    user = open_window(squares(), b=None)
    user.window.commands["light"].trigger()
    user.window.docks["Inspector"].toggleViewAction().trigger()
    user.window.close()
    again = open_window(squares(), b=None).window
    assert pixels_like(again, LIGHT.canvas) > 100_000 > 100 > pixels_like(again, DARK.canvas)
    assert not again.inspector.isVisible()
    again.docks["Edits"].setFloating(True)
    again.commands["reset"].trigger()
    QApplication.processEvents()
    assert again.inspector.isVisible()
    assert (again.docks["Edits"].isFloating(), again.width()) == (False, 1366)


def test_every_command_is_in_a_menu_no_shortcut_is_taken_twice_and_all_fits_a_small_screen(open_window):
    window = open_window(b="gpu-fp16").window
    listed = {action for menu in window.findChildren(QMenu) for action in menu.actions()}
    assert {window.commands[name] for name in COMMANDS} <= listed
    keys = [key.toString() for action in window.findChildren(QAction) for key in action.shortcuts()]
    assert len(keys) == len(set(keys))
    assert window.size().toTuple() == (1366, 768)
    assert window.toolbar.search.isVisible()


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="counts threads in /proc")
def test_fifty_open_and_close_rounds_leak_no_buffers_or_threads(open_window):
    user = open_window(squares())
    path = user.session.job.model

    def holdings():
        def read(_):
            gc.collect()
            device = current_device()
            device.pool.trim()
            live = sum(map(ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_uint)(address_of("glIsBuffer")), range(1, 50_000)))
            return device.pool.allocated, live

        found = []
        user.session.worker.ask(Do(read), found.append)
        user.settle()
        return found[0], threading.active_count(), len(list(Path("/proc/self/task").iterdir()))

    def round_trip():
        user.window.files.open(path)
        user.settle()
        user.press("F10", "Ctrl+W")

    round_trip()
    *before, tasks_before = holdings()
    for _ in range(50):
        round_trip()
    *after, tasks_after = holdings()
    assert after == before
    assert tasks_after <= tasks_before  # Idle threads of Qt's pools, from earlier tests, may end meanwhile.
    assert user.banner.startswith("No model")


def test_the_graph_comes_back_to_a_node_that_is_held_or_chosen_again(open_window):
    user = open_window(b="gpu-fp16")
    node, canvas = user.session.model.find("/norm1/Pow"), user.window.graph.canvas

    def in_view():
        return canvas.rect().contains(canvas.rect_of(canvas.picture.scene.home[node.id]).toRect())

    user.window.selection.hold(node, through_next_stop=True)
    user.press("F5")
    assert user.selected == node.name and in_view()
    canvas.pan(QPointF(0, -5000))
    assert not in_view()
    user.click(user.window.banner.go_to)
    assert in_view()


@pytest.mark.parametrize(
    ("broken", "said"),
    [
        (helper.make_node("Mystery", ["squared"], ["size"], "root", domain="com.example"), "Mystery"),
        (helper.make_node("Mystery", ["squared"], ["size"], "root"), "Mystery"),
        (helper.make_node("Sqrt", ["squared", "x"], ["size"], "root"), "input"),
        (helper.make_node("Concat", ["squared"], ["size"], "root"), "axis"),
    ],
)
def test_a_model_with_a_broken_node_is_drawn_and_runs_up_to_it(open_window, broken, said):
    model = squares()
    model.graph.node[1].CopyFrom(broken)
    user = open_window(model, inputs={"x": str(X.tolist())})
    assert user.window.graph.canvas.picture
    user.press("F5")
    assert (user.cursor, user.selected, user.window.tensor.tensor_name) == ("square", "root", "squared")
    assert user.banner.startswith("Failed") and said in user.banner and said in user.details
    for tab in (1, 2):
        user.window.inspector.tabs.chosen.emit(tab)


def test_closing_in_the_middle_of_a_run_ends_the_worker(open_window):
    user = open_window(doubling(500_000))
    user.press("F5", wait=False)
    user.until(lambda: user.session.records)
    user.window.close()
    assert user.session.worker.isFinished() and user.session.worker.engine._run is None
    assert not user.session.position.finished


def test_the_graph_is_laid_out_before_the_lanes_start(open_window, tmp_path):
    user = open_window(squares())
    drawn = []
    user.session.started.connect(
        lambda: drawn.append((bool(user.session.setup), bool(user.window.graph.canvas.picture)))
    )
    user.drop(save(tmp_path, doubling(3), "other.onnx"))
    assert drawn == [(False, False), (True, True)]
