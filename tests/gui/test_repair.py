"""Mending a quantised twin from the Verdict tab."""

import json

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from onnxscope import text
from tests.gui.driver import cells, fill
from tests.support import quantised


@pytest.fixture
def user(open_window, tmp_path):
    model, samples = quantised.encoder()
    quantised.save(tmp_path, model, quantised.quantised(model, samples, "dynamic"), samples)
    user = open_window(model, b="cpu", model_b=str(tmp_path / "twin.onnx"), inputs_file=tmp_path / "samples")
    user.press("F5", "Ctrl+D")
    user.click(user.window.verdict.mend)
    return user


def test_a_click_picks_the_point_that_is_written(user, tmp_path):
    dialog = user.dialog()
    user.click(dialog.search)
    assert "3 unseen samples" in dialog.status.text() and "/narrow" in [row[0] for row in cells(dialog.changes)]
    found, last = dialog.chosen, len(dialog.points) - 1
    assert 0 < found < last
    user.click(dialog.chart.viewport(), dialog.chart.pixel(0))
    assert dialog.chosen == 0 and not dialog.save.isEnabled() and not cells(dialog.changes)
    user.click(dialog.chart.viewport(), dialog.chart.pixel(last))
    QTest.keyClick(dialog.chart, Qt.Key.Key_Left)
    QTest.keyClick(dialog.chart, Qt.Key.Key_Right)
    assert dialog.chosen == last
    shown = cells(dialog.measures)[0][2]
    user.click(dialog.copy)
    assert "/narrow" in json.loads(QApplication.clipboard().text())
    user.click(dialog.save)
    user.choose_path(tmp_path / "mended")
    model, samples = quantised.encoder()
    assert text.error(quantised.error(model, tmp_path / "mended.onnx", samples[2::3])) == shown
    user.click(next(button for button in user.dialog().buttons() if button.text() == "Compare with it"))
    assert user.banner.startswith("Match") and not user.window.verdict.mend.isVisible()


def test_bad_targets_no_fix_and_stopping_leave_the_dialog_usable(user):
    dialog = user.dialog()
    for target, typed, said in [
        (0, "few", "not an error"),
        (1, "1kB", "cannot make it smaller"),
        (0, "0.01%", "No fix"),
    ]:
        dialog.target.choose(target)
        fill(dialog.amount, typed)
        user.click(dialog.search)
        assert said in dialog.status.text() and dialog.search.text() == "Search"
    dialog.search.click()
    assert dialog.search.text() == "Stop"
    user.click(dialog.search)
    assert dialog.status.text() == "Stopped." and not dialog.save.isVisible()
    dialog.search.click()
    dialog.reject()
    user.settle()
    assert user.window.commands["mend"].isEnabled()
