"""Lanes on other runtimes: choosing them, waiting for them, and what is found in them."""

import numpy as np
import onnx
import pytest

from onnxscope.errors import InputError
from onnxscope.lanes import deployment
from tests.gui.driver import X, fill, squares
from tests.support.runtimes import ENGINE, engine, parsed


def chain():
    return parsed("(float[2,3] x) => (float[2,3] y) { n = Neg(x) e = Erf(n) s = Softsign(e) y = Abs(s) }")


def test_an_engine_is_chosen_by_its_file_and_given_options(open_window):
    user = open_window(chain(), b=None)
    user.pick("b", "an engine of your own, node by node")
    user.choose_path(ENGINE)
    user.pick("b", "Runtime and options")
    dialog = user.dialog()
    for field, typed, said in ((dialog.options, "wrong", "NAME=VALUE"), (dialog.timeout, "soon", "number of seconds")):
        fill(field, typed)
        user.click(dialog.confirm)
        assert said in dialog.problem.text()
    fill(dialog.options, "wrong=Erf, factor=2")
    fill(dialog.timeout, "30")
    user.click(dialog.confirm)
    assert str(user.session.job.b) == engine(wrong="Erf", factor=2, timeout=30)
    user.press("F5")
    assert user.selected == "e"


def test_a_missing_runtime_gives_the_line_to_paste(open_window, monkeypatch):
    def missing(name):
        raise InputError(f"Install it with `pip install {name}`.")

    monkeypatch.setattr(deployment, "installed", missing)
    user = open_window(chain(), b=None)
    user.pick("b", "OpenVINO, as deployed", "Not installed")
    assert "pip install openvino" in user.dismiss()


def test_a_dump_can_be_lane_a(open_window, tmp_path):
    np.savez(tmp_path / "dump.npz", size=abs(X), y=abs(X) + 1)
    user = open_window(squares(), b="cpu", inputs={"x": str(X.tolist())})
    user.pick("a", "A dump in a file")
    user.choose_path(tmp_path / "dump.npz")
    user.press("F5")
    assert user.window.toolbar.lanes[0].text() == "A  dump.npz" and user.banner.startswith("Match")


@pytest.mark.parametrize("way_out", ["cancel", "lane", "close"])
def test_a_hung_runtime_is_named_and_can_be_left(open_window, way_out):
    user = open_window(chain(), b=engine(hang="Erf"))
    user.press("F5", wait=False)
    user.until(lambda: user.window.status.cancel.isVisible() and "to run e" in user.session.progress)
    if way_out == "close":
        user.window.close()
        assert user.session.worker.isFinished()
    elif way_out == "lane":
        user.pick("b", "numpy")
        user.press("F10")
        assert user.window.toolbar.lanes[1].text() == "B  numpy"
    else:
        user.click(user.window.status.cancel)
        assert (user.cursor, user.session.progress) == ("n", "")
        np.testing.assert_array_equal(user.value("n", "b"), user.value("n", "a"))


def test_a_crash_is_a_finding_and_the_history_survives(open_window):
    user = open_window(chain(), b=engine(abort="Erf"))
    user.press("F5")
    assert user.selected == "e" and "aborts" in user.banner
    np.testing.assert_array_equal(user.value("n", "b"), -user.value("x", "a"))


def test_nodes_that_fail_together_are_all_blamed_and_written_as_found(open_window, tmp_path):
    user = open_window(chain(), b=engine(pair="Erf+Softsign"))
    user.press("F5")
    (finding,) = user.session.report.findings
    for name in "es":
        user.find(f"#{user.session.model.find(name).id}")
        assert finding.cause in user.details
    user.press("Ctrl+Shift+E")
    fill(user.dialog().folder, str(tmp_path / "case"))
    user.click(user.dialog().confirm)
    assert onnx.load(tmp_path / "case/model.onnx") == finding.case.proto
