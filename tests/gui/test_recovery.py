"""A window whose process dies is offered again at the next start."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from onnxscope_app.gui.shell import recovery
from onnxscope_app.gui.shell.settings import Settings
from tests.gui.driver import X, save, squares

CRASHING = """
import ctypes
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.debugger import breakpoints
from onnxscope_app.__main__ import main
from onnxscope_app.gui.launch import _Script

def prepare(script):
    panel, model = script._window.breakpoints, script._window.session.model
    panel.add(breakpoints.at_node(model.find("add")))
    panel.add(breakpoints.on_statistic("maximum", 1e9))
    panel.add(breakpoints.on_op("Mul"))
    panel._switch(2)

_Script._find, perform = prepare, CpuBackend._perform
CpuBackend._perform = lambda self, node, x: ctypes.string_at(0) if node.op == "Sqrt" else perform(self, node, x)
main()
"""


def test_the_model_inputs_and_breakpoints_come_back_after_a_crash(open_window, tmp_path, monkeypatch):
    (work := tmp_path / "work").mkdir()
    save(work, squares())
    np.save(work / "x.npy", X)
    line = [sys.executable, "-c", CRASHING, "model.onnx", "-b", "numpy", "--inputs", "x.npy", "--run"]
    private = os.environ | {"XDG_CONFIG_HOME": str(tmp_path)}
    ended = subprocess.run(line, cwd=work, env=private, capture_output=True, text=True, timeout=120)
    assert ended.returncode == -signal.SIGSEGV and "died while running root (Sqrt) on cpu" in ended.stderr

    monkeypatch.chdir(tmp_path)
    user = open_window(b=None)
    user.window.settings = Settings(tmp_path / "onnxscope/window.ini")
    recovery.offer(user.window)
    assert "while running root (Sqrt) on cpu" in user.dialog().text() and "3 breakpoints" in user.dialog().text()
    user.click(user.dialog().defaultButton())
    assert str(user.session.job.b) == "numpy" and user.value("x", "a").tolist() == X.tolist()
    assert [str(point) for point in user.window.breakpoints.armed] == ["node add", "maximum over 1e9"]
    user.press("F5")
    assert user.session.position.hit.node.name == "add" and len(user.window.breakpoints.listed) == 3
    assert not list(tmp_path.glob("onnxscope/running-*"))


@pytest.mark.parametrize("work", ["alive", "{", '{"job": {"a": 5}}'])
def test_a_living_window_and_a_damaged_record_are_not_offered(work, open_window, tmp_path):
    user = open_window(squares(), b=None)
    with recovery.keeping(user.window.settings) as folder:
        if work == "alive":
            recovery.follow(user.window, folder)
            user.window.breakpoints.clear()
            assert (folder / "work.ini").exists()
        else:
            (dead := tmp_path / "running-dead").mkdir()
            (dead / "work.ini").write_text(f"[General]\nwork={work}")
        recovery.offer(user.window)
        assert list(tmp_path.glob("running-*")) == [folder] and not user.window.findChildren(recovery.QMessageBox)
    assert not folder.exists()
