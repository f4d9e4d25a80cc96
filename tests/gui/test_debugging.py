"""Stepping, breakpoints, the verdict and edits, in the whole window."""

import math
from dataclasses import replace
from random import Random

import numpy as np
import onnx
import pytest
from onnx import helper
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from onnxscope.model import make_node
from onnxscope_app.gui.panels.inspector.specification import specification
from onnxscope_app.gui.session.commands import Change, Conclude
from onnxscope_resources.theme import DARK
from tests.gui.driver import X, cells, doubling, fill, pixels_like, squares
from tests.support.graphs import model_of

GIVEN = {"x": str(X.tolist())}


@pytest.fixture
def half(open_window):
    return open_window(squares(), b="gpu-fp16", inputs=GIVEN)


def test_the_demo_overflows_in_fp16_and_matches_in_fp32(open_window):
    user = open_window(b="gpu-fp16")
    assert user.banner.startswith("Ready")
    user.press("F5")
    assert user.banner.startswith("Mismatch: /norm1/Pow")
    assert user.selected == "/norm1/Pow"
    assert pixels_like(user.window.tensor, DARK.inf) > 100
    assert user.window.status.fallbacks.text() == "0 nodes fell back to the CPU"

    next(action for action in user.window.toolbar.lanes[1].choices.actions() if action.data() == "gpu").trigger()
    user.settle()
    user.press("F5")
    assert user.banner.startswith("Match")
    assert user.window.toolbar.lanes[1].text() == "B  GPU"


def test_the_selection_follows_a_step_but_does_not_move_the_cursor(half):
    half.press("F10")
    assert (half.cursor, half.selected, half.window.tensor.tensor_name) == ("square", "square", "squared")
    assert "max 90,000 +inf" in half.details
    assert "ran on cpu gpu" in half.details
    assert half.window.status.summary.text().startswith("Step 1 of 4")
    half.find("add")
    assert (half.cursor, half.selected) == ("square", "add")
    assert "has not run" in half.details
    half.click(half.window.toolbar.chips["over"])
    assert (half.cursor, half.selected) == ("root", "root")


def test_steps_pass_over_constants_both_ways_and_queue_in_order(open_window):
    user = open_window(squares(), b=None)
    user.press("F10", "F10", "F10", wait=False)
    user.settle()
    assert user.cursor == "add"
    assert user.banner.startswith("Finished")
    user.press("Shift+F10")
    assert user.cursor == "root"
    user.press("Ctrl+Shift+F5")
    assert (user.cursor, user.session.records) == (None, [])


def test_run_to_and_jump(half):
    half.find("root")
    half.press("Ctrl+F10")
    assert half.cursor == "root"
    half.find("square")
    half.press("Ctrl+Shift+F10")
    assert (half.cursor, len(half.session.records)) == ("square", 2)


@pytest.mark.parametrize(
    ("kind", "typed", "stop"),
    [
        ("every node of an operator", {}, "root"),
        ("one node", {"node": "#0"}, "square"),
        ("nodes whose names match", {"pattern": "r*t"}, "root"),
        ("a new NaN or inf", {}, "square"),
        ("local error past tolerance", {}, "square"),
        ("a statistic past a bound", {"above": "8e4"}, "square"),
    ],
)
def test_each_kind_of_breakpoint_stops_a_run(half, kind, typed, stop):
    half.find("root")
    half.press("Ctrl+B")
    dialog = half.dialog()
    dialog.kind.setCurrentText(kind)
    for field, content in typed.items():
        fill(getattr(dialog, field), content)
    half.click(dialog.confirm)
    half.press("F5")
    assert (half.cursor, half.selected) == (stop, stop)
    assert half.banner.startswith(f"Breakpoint: Stopped after {stop}")


def test_a_breakpoint_outlives_a_restart_and_can_be_switched_off(half):
    half.find("root")
    half.press("F9", "Ctrl+Shift+F5", "F5")
    assert half.cursor == "root"
    half.open_tab("Breakpoints")
    table = half.window.breakpoints.table
    assert cells(table) == [["node root", "stopped here"]]
    box = table.visualRect(table.model().index(0, 0))
    half.click(table.viewport(), QPoint(box.left() + 12, box.center().y()))
    half.press("Ctrl+Shift+F5", "F5")
    assert half.cursor == "add"


def test_a_breakpoint_that_cannot_be_made_keeps_its_dialog_open(half):
    half.press("Ctrl+B")
    dialog = half.dialog()
    dialog.kind.setCurrentText("a statistic past a bound")
    fill(dialog.above, "lots")
    half.click(dialog.confirm)
    assert "'lots' is not a number" in half.dialog().problem.text()


def test_the_suspects_list_gives_the_blame_and_leads_to_it(half):
    half.press("F5")
    half.open_tab("Suspects (1)")
    table = half.window.suspects.table
    assert [row[0] for row in cells(table)] == ["Blame"]
    half.find("add")
    half.click_row(table, 0)
    assert half.selected == "square"
    half.find("add")
    half.click(half.window.banner.go_to)
    assert half.selected == "square"
    assert half.session.report.findings[0].cause in half.details


def test_the_call_stack_lists_each_iteration(open_window):
    user = open_window(doubling(3), inputs={"x": "1"})
    user.open_tab("Call stack")
    stack = user.window.stack
    user.press("F11", "F11", "F11")
    assert cells(stack.levels) == [["loop iteration 1"], ["the main graph"]]
    assert [row[1:4] for row in cells(stack.steps)] == [["iteration 0", "2", "2"], ["iteration 1", "4", "4"]]
    user.click_row(stack.steps, 0)
    assert "max 2 2" in user.details
    user.press("Shift+F11")
    assert user.cursor == "loop"
    user.press("Shift+F10")
    assert user.cursor is None
    user.press("F10")
    assert "max 8 8" in user.details


def test_pause_stops_a_long_run_and_the_window_closes_in_the_middle_of_one(open_window):
    user = open_window(doubling(900_000), b=None)
    user.press("F5", wait=False)
    user.until(lambda: user.session.records and user.window.status.cancel.isVisible())
    user.press("F6")
    paused = user.session.position.cursor
    assert user.banner.startswith("Paused")
    assert user.window.selection.step == paused - 1 == len(user.session.records) - 1
    user.press("F5", wait=False)
    user.until(lambda: user.session.position.cursor > paused)
    user.window.close()
    assert user.session.worker.isFinished()


@pytest.mark.parametrize(
    ("kind", "typed", "squared"),
    [
        ("replace with a constant or a file", {"source": "16"}, np.full((2, 3), 16)),
        ("replace with a constant or a file", {"source": "{file}"}, np.full((2, 3), 4)),
        ("clamp", {"low": "", "high": "100"}, np.minimum(X * X, 100)),
        ("set one element", {"index": "[1, 2]", "value": "49"}, np.where(X < -9, 49, X * X)),
        ("take the other lane's value", {}, np.where(X < -9, np.inf, X * X)),  # Lane B rounds it to float16.
    ],
)
def test_an_edit_recomputes_what_follows_and_can_be_undone(half, tmp_path, kind, typed, squared):
    np.save(tmp_path / "fours.npy", np.full((2, 3), 4, np.float32))
    half.press("F5", "Ctrl+E")
    dialog = half.dialog()
    dialog.kind.setCurrentText(kind)
    for name, content in typed.items():
        field = getattr(dialog, name)
        fill(getattr(field, "line", field), content.format(file=tmp_path / "fours.npy"))
    QTest.keyClick(dialog, Qt.Key.Key_Return)
    half.settle()
    np.testing.assert_allclose(half.value("y", "b"), np.sqrt(squared) + 1, rtol=1e-3)
    assert "With 1 edit" in half.banner
    assert (half.cursor, half.selected) == ("add", "square")
    assert [row[:2] for row in cells(half.window.edits.table)] == [["B", "squared"]]
    half.press("Ctrl+Z")
    assert np.isinf(half.value("y", "b")[1, 2])
    assert half.banner.startswith("Mismatch: square")


def test_a_bad_edit_is_refused_and_changes_nothing(half):
    half.press("F10", "Ctrl+E")
    fill(half.dialog().focusWidget(), "[1, 2]")
    half.click(half.dialog().confirm)
    assert "must have the shape 2×3" in half.dismiss()
    half.press("F10")
    assert (half.cursor, half.session.position.edits) == ("root", ())


def test_a_node_that_fails_stops_the_run_with_its_inputs_on_show(open_window):
    nodes = [helper.make_node("Neg", ["x"], ["n"], "first"), helper.make_node("Reshape", ["n", "to"], ["y"], "bad")]
    user = open_window(model_of(nodes, {"x": X}, ["y"], {"to": np.int64([4, 4])}), inputs=GIVEN)
    user.press("F5")
    assert user.banner.startswith("Failed: bad (Reshape)")
    assert (user.cursor, user.selected, user.window.tensor.tensor_name) == ("first", "bad", "n")
    assert "max 300 300" in user.details


def test_the_inspector_shows_the_specification_and_the_shader(half):
    half.press("F10", "F10")
    inspector = half.window.inspector
    half.click(inspector.tabs.chips[1])
    assert "Square root takes one input" in inspector.specification.toPlainText()
    half.click(inspector.tabs.chips[2])
    assert half.session.current.b.execution.shaders[0].strip() in inspector.shader.editor.toPlainText()


def test_a_profile_fills_the_node_table(half):
    half.press("Ctrl+Shift+P")
    half.dialog().repeats.setValue(3)
    half.click(half.dialog().confirm)
    assert half.window.nodes.rows.sheet.runs == {"a": 3, "b": 3}
    assert half.cursor is None


def test_the_last_tensors_are_shown_while_the_verdict_waits_and_a_step_back_ends_the_wait(half, monkeypatch):
    monkeypatch.setattr("onnxscope_app.gui.session.commands._DRAWING_SECONDS", math.inf)
    half.press("F5", wait=False)
    state, last = half.window.tensor.state, half.session.model.graph.nodes[-1]
    half.until(lambda: half.session.position.finished and state.scene and state.scene.subject.name in last.outputs)
    assert isinstance(half.session.activity, Conclude) and not half.session.report
    half.press("Shift+F10")
    assert half.cursor == "root"


def test_every_operator_has_a_specification_to_show():
    for schema in onnx.defs.get_all_schemas():
        node = replace(make_node("Neg", 1, 13), op=schema.name, domain=schema.domain, opset=schema.since_version)
        shown = specification(node)
        assert all(f"**{name}**" in shown for name in (*schema.attributes, *(each.name for each in schema.inputs)))


@pytest.mark.parametrize("seed", range(2))
def test_commands_in_any_order_and_at_any_moment_leave_the_window_true_to_the_engine(open_window, qtbot, seed):
    user, random = open_window(doubling(6), inputs={"x": "1"}), Random(seed)
    window, session = user.window, user.session
    names = ["run", "pause", "restart", "reload", "over", "out", "back", "run_to", "jump", "undo", "break_node"]

    def edit():
        if session.can_move:
            session.move(Change(lambda stepper: stepper.edit("x", "b", 3)))

    def select():
        window.selection.choose(random.choice(list(session.model.nodes.values())))

    acts = [*(window.commands[name].trigger for name in [*names, *["into"] * 5]), edit, edit, select, select]
    for _ in range(120):
        random.choice(acts)()
        qtbot.wait(random.choice([0, 0, 1, 10]))
    user.settle()
    window.breakpoints.clear()
    user.press("F5")
    assert [record.index for record in session.records] == list(range(14))
    assert session.report.verdict == ("mismatch" if session.position.edits else "match")
    assert user.value("y", "b") == (-192 if session.position.edits else -64)
