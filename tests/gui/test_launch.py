"""The window as the command line opens it, in a process of its own."""

import os
import signal
import subprocess
import sys

import pytest
from PySide6.QtGui import QImage

from onnxscope.backends.gpu.context import current_device
from tests.gui.driver import X, save, squares
from tests.support.views import Do

# Says what the window held at the moment that it closed.
PROGRAM = """
from onnxscope_app.cli import main
from onnxscope_app.gui.shell.window import Window

close = Window.closeEvent

def tell(window, event):
    print(window.banner.word.text(), window.selection.node, window.status.summary.text(), sep="\\n")
    close(window, event)

Window.closeEvent = tell
main()
"""


@pytest.fixture
def shoot(tmp_path):
    def shoot(*arguments, **environment):
        model, picture = save(tmp_path, squares()), tmp_path / "window.png"
        command = [sys.executable, "-c", PROGRAM, *(each or model for each in arguments), "--screenshot", picture]
        private = {"XDG_CONFIG_HOME": str(tmp_path), "HOME": str(tmp_path)}
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=120, env=os.environ | private | environment
        )
        return done, QImage(picture)

    return shoot


def test_run_select_and_screenshot(shoot):
    done, picture = shoot(None, "-b", "gpu-fp16", "--input", f"x={X.tolist()}", "--run", "--select", "root")
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[:2] == ["Mismatch", "root (Sqrt)"]
    assert not picture.isNull()


def test_a_screenshot_neither_reads_nor_writes_the_settings(shoot, tmp_path):
    stored = tmp_path / "onnxscope" / "window.ini"
    stored.parent.mkdir()
    stored.write_text("[General]\ntheme=light\n")
    (scratch := tmp_path / "scratch").mkdir()
    _, picture = shoot(None, "-b", "none", TMPDIR=str(scratch))
    assert picture.pixelColor(picture.width() // 2, 3).lightness() < 80
    assert stored.read_text() == "[General]\ntheme=light\n"
    assert not list(scratch.glob("*/window.ini"))


def test_a_screenshot_does_not_replace_the_model(shoot, tmp_path):
    (tmp_path / "window.png").symlink_to("model.onnx")
    done, _ = shoot(None, "-b", "none", "--run")
    assert done.returncode == 2 and "which this run reads" in done.stderr and "Finished" not in done.stdout
    assert (tmp_path / "model.onnx").read_bytes() == squares().SerializeToString()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_an_idle_window_and_removes_what_another_thread_was_writing(ending, tmp_path):
    program = """
import pathlib, threading
from onnxscope.formats.files import writing
from onnxscope_app.cli import main
from onnxscope_app.gui.launch import _Script

def write():
    with writing(pathlib.Path("out")):
        threading.Event().wait(2)
        print(flush=True)
        threading.Event().wait()

_Script._find = lambda _: threading.Thread(target=write).start()
main(["-b", "none"])
"""
    (folder := tmp_path / "work").mkdir()
    private = os.environ | {"XDG_CONFIG_HOME": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", program], cwd=folder, env=private, stdout=subprocess.PIPE) as window:
        try:
            assert window.stdout.readline() and any(folder.iterdir())
            window.send_signal(ending)
            assert window.wait(20) == -ending and not any(folder.iterdir())
        finally:
            window.kill()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.onnx"], "Cannot open missing.onnx"),
        ([None, "--input", "x=[1]"], "must have the shape"),
        ([None, "--select", "nowhere"], "has no node 'nowhere'"),
    ],
)
def test_bad_input_is_one_message_and_status_2(shoot, arguments, message):
    done, picture = shoot(*arguments, "--run")
    assert done.returncode == 2
    assert done.stderr.count("onnxscope:") == done.stderr.count(message) == 1
    assert "Traceback" not in done.stderr
    assert picture.isNull()


@pytest.mark.parametrize(
    ("environment", "reason"),
    [
        ({"MESA_GL_VERSION_OVERRIDE": "3.3", "__GLX_VENDOR_LIBRARY_NAME": "mesa"}, "has OpenGL 3.3"),
        ({"QT_XCB_GL_INTEGRATION": "none"}, "has no OpenGL"),
    ],
)
def test_without_opengl_4_3_it_runs_on_the_cpu_and_says_why(qtbot, worker, shoot, environment, reason):
    versions = []
    worker.ask(Do(lambda _: current_device().version), versions.append)
    qtbot.waitUntil(lambda: bool(versions))
    if "MESA_GL_VERSION_OVERRIDE" in environment and "Mesa" not in versions[0]:
        pytest.skip("Mesa may be unable to draw on this driver's display")
    done, picture = shoot(None, "--run", **environment)
    assert done.returncode == 0, done.stderr
    word, selected, status = done.stdout.splitlines()
    assert (word, selected) == ("Finished", "add (Add)")
    assert reason in status
    assert not picture.isNull()
