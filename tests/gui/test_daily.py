"""The verdict's tab, the layout's keys, the palette, the menus, and keeping one's place."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMenu

from onnxscope import text
from onnxscope.analysis.findings import Finding
from onnxscope_app.gui.shell.actions import CONTROLS
from onnxscope_app.job import Job
from tests.gui.driver import X, cells, fill, squares
from tests.support.runtimes import engine, parsed


@pytest.fixture
def user(open_window):
    user = open_window(squares(), b="gpu-fp16", inputs={"x": str(X.tolist())})
    user.press("F5")
    return user


def test_the_verdict_comes_to_the_front_whole_and_can_be_copied(user):
    panel = user.window.verdict
    assert panel.fix.isVisible() and panel.visibleRegion().boundingRect().height() > 50
    user.click(panel.copy)
    lines = QApplication.clipboard().text().splitlines()
    assert [line.partition(":")[0] for line in lines[:5]] == ["Mismatch", "Culprit", "Remedy", "Output", "Coverage"]
    assert user.session.report.findings[0].cause in lines[1]


def test_a_runtimes_switch_is_a_button(open_window):
    user = open_window(squares(), b="ort:CPU", inputs={"x": str(X.tolist())})
    user.press("F5")
    finding = Finding((), 0, "It is wrong.", "Right with optimisation=off.", switch=("b", {"optimisation": "off"}))
    user.session._conclude(replace(user.session.report, findings=(finding,)))
    user.session.changed.emit()
    user.press("Ctrl+D")
    assert user.window.verdict.switch.text() == "Use optimisation=off"
    user.click(user.window.verdict.switch)
    assert str(user.session.job.b) == "ort:CPU,optimisation=off" and user.banner.startswith("Match")


def test_a_node_that_only_rounds_looks_blamed(open_window):
    model = parsed("(int64[4] n) => (float[4] y) { position = Cast<to=1>(n) y = Sin(position) }")
    user = open_window(model, b="gpu-fp16", inputs={"n": "[5001, 5002, 5003, 5005]"})
    user.press("F5")
    assert not user.session.report.suspects and [node.name for node in user.session.log.suspects] == ["position"]
    assert user.window.graph.canvas.picture.progress.suspect.sum() == 1


def test_messages_name_the_windows_controls(open_window, monkeypatch):
    monkeypatch.setattr(text, "CONTROLS", CONTROLS)
    user = open_window(parsed("(float[n] x) => (float[n] y) { y = Neg(x) }"))
    assert "change with File › Inputs" in user.banner and "--" not in user.banner


def test_changing_a_lane_or_a_limit_keeps_the_place(user):
    user.press("Shift+F10")
    user.find("square")
    place = user.cursor, user.selected
    user.pick("b", "GPU:")
    assert (user.cursor, user.selected, user.session.labels["b"]) == (*place, "GPU")
    user.click(user.window.tensor.ports.chips["x"])
    user.window.commands["limits"].trigger()
    fill(user.dialog().focusWidget(), "0.25")
    user.click(user.dialog().confirm)
    assert (user.cursor, user.selected, user.window.tensor.tensor_name) == (*place, "x")
    user.press("F5")
    assert user.session.report.tolerance == 0.25


def test_a_panel_fills_the_window_and_the_tabs_fold(user):
    window, sizes = user.window, lambda: [each.size() for each in (user.window.tensor, user.window.graph)]
    before, small = sizes(), window.tensor.heatmaps.size()
    window.tensor.setFocus()
    user.press("Ctrl+M")
    user.until(lambda: window.tensor.width() == window.width())
    user.until(lambda: window.tensor.heatmaps.height() > small.height() + 99)
    user.press("Ctrl+M")
    user.until(lambda: sizes() == before)
    window.graph.setFocus()
    user.press("Ctrl+M")
    user.until(lambda: window.graph.width() == window.width() and not window.tensor.isVisible())
    user.press("Ctrl+M", "Ctrl+J")
    user.until(lambda: not window.timeline.isVisible() and window.tensor.height() > before[0].height() + 99)
    user.press("Ctrl+J")
    user.until(lambda: sizes() == before and not window.verdict.visibleRegion().isEmpty())


def test_the_palette_finds_any_menus_command(user):
    user.press("Ctrl+K")
    palette = user.dialog()
    fill(palette.line, "theme")
    assert [row[0] for row in cells(palette.table)] == ["View › Dark theme", "View › Light theme"]
    for key in (Qt.Key.Key_Down, Qt.Key.Key_Return):
        QTest.keyClick(palette.line, key)
    assert user.window.settings.theme.name == "light"
    user.window.commands["dark"].trigger()
    user.press("Ctrl+K")
    fill(user.dialog().line, "lane b numpy")
    QTest.keyClick(user.dialog().line, Qt.Key.Key_Return)
    user.settle()
    assert (str(user.session.job.a), str(user.session.job.b)) == ("cpu", "numpy")


def test_the_window_fits_a_small_screen_at_double_scale(open_window):
    user = open_window(b="gpu-fp16")
    user.press("F5")
    user.window.resize(960, 510)
    user.until(lambda: user.window.toolbar.search.isVisible() and user.window.size().toTuple() == (960, 510))


def test_a_map_that_is_as_high_as_it_is_deep_is_still_channels_first(open_window):
    model = parsed("(float[1,1,6,9] x) => (float[] y) { c = Conv(x, w) y = Neg(c) }", w=np.ones((6, 1, 1, 1), "f4"))
    user = open_window(model, b="cpu")
    user.press("F5")
    assert user.window.tensor.state.slicing.axes == (1, 2, 3)


def test_a_fault_of_the_whole_run_can_be_shown_as_deployed(open_window):
    model = parsed("(float[8] x) => (float[8] y) { h = Tanh(x) y = Exp(h) }")
    user = open_window(model, b=engine(pair="Tanh+Exp"))
    user.press("F5")
    user.click(user.window.verdict.deployed)
    assert user.selected == "y" and user.window.tensor.state.subject.differs


def test_a_picture_is_shown_as_one_and_under_the_maps(open_window):
    user = open_window(b="cpu")
    assert user.window.tensor.state.scene.rgb
    user.press("F10", "F10")
    heatmaps = user.window.tensor.heatmaps
    plain = heatmaps.grab().toImage()
    user.press("Alt+O")
    assert not user.window.tensor.state.scene.rgb and heatmaps.grab().toImage() != plain


def test_settings_of_the_first_release_open_whole(open_window, tmp_path):
    """window-1.ini stands for what users have stored. Never write it again."""
    shutil.copy(Path(__file__).with_name("window-1.ini"), tmp_path / "settings.ini")
    window = open_window().window
    settings, docks = window.settings, window.docks
    assert (settings.theme.name, settings.recent) == ("light", ["/models/net.onnx"])
    assert (settings.with_inputs(Job()).inputs, settings.with_inputs(Job()).seed) == ({"image": "0.5"}, 7)
    assert docks["Inspector"].isHidden() and docks["Verdict"] in window.tabifiedDockWidgets(docks["Timeline"])
    window.commands["dark"].trigger()


def choose_from_menu(widget, at, words):
    QApplication.sendEvent(widget, QContextMenuEvent(QContextMenuEvent.Reason.Mouse, at, widget.mapToGlobal(at)))
    (menu,) = [menu for menu in widget.window().findChildren(QMenu) if menu.isVisible()]
    next(action for action in menu.actions() if words in action.text()).trigger()
    menu.close()


def test_a_range_is_chosen_on_the_graph_and_its_dialog_starts_by_the_model(user, tmp_path):
    canvas = user.window.graph.canvas
    box = canvas.picture.scene.home[user.session.model.find("root").id]
    choose_from_menu(canvas, canvas.rect_of(box).center().toPoint(), "Export from square to here")
    assert user.dialog().folder.text().startswith(str(tmp_path))
    user.click(user.dialog().confirm)
    assert "2 nodes, from square" in user.dismiss()


def test_a_list_copies_its_nodes_name(user):
    user.open_tab("Suspects")
    table = user.window.suspects.table
    user.click_row(table, 0)
    choose_from_menu(table.viewport(), table.visualRect(table.currentIndex()).center(), "Copy the node's name")
    assert QApplication.clipboard().text() == "square"


def test_a_search_for_a_second_result_shows_it_and_edges_have_the_inputs_sizes(open_window):
    model = parsed("(float[d0] x) => (float[d1] left, float[d2] right) { left, right = Split<num_outputs=2>(x) }")
    user = open_window(model, inputs={"x": str(np.arange(6.0).tolist())})
    assert user.session.signatures["right"].shape == (3,)
    user.press("F5")
    user.find("right")
    assert user.window.tensor.tensor_name == "right"
