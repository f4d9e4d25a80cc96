"""What reaches the screen, from the real program under real key and mouse events."""

import sys

import pytest

from tests.gui.desktop import SIZE, Desktop, differing

# Prints a line once the demo has run and all is drawn.
PROGRAM = """
from onnxscope_app.cli import main
from onnxscope_app.gui.shell.window import Window

make = Window.__init__

def make_and_watch(window, *arguments):
    make(window, *arguments)
    window.startTimer(100)

def tell(window, event):
    if window.session.report and not window.busy:
        window.killTimer(event.timerId())
        print(flush=True)

Window.__init__, Window.timerEvent = make_and_watch, tell
main(["--run"])
"""

# Takes no focus, so that the window has no other reason to paint.
COVER = """
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QLabel

application = QApplication()
cover = QLabel(styleSheet="background: magenta")
cover.setWindowFlag(Qt.WindowType.BypassWindowManagerHint)
cover.setGeometry(application.primaryScreen().geometry())
cover.show()
application.exec()
"""


@pytest.fixture(scope="module")
def desktop(tmp_path_factory):
    with Desktop(tmp_path_factory.mktemp("home")) as desktop:
        desktop.open().xdotool("mousemove", SIZE[0] // 2, 0)
        assert desktop.start(sys.executable, "-c", PROGRAM).stdout.readline()
        yield desktop


def assert_returns_to(desktop, before):
    assert differing(before, desktop.until(lambda screen: not differing(before, screen), 10)) == 0


def assert_shows_a_menu(desktop, before):
    assert differing(before, desktop.until(lambda screen: differing(before, screen) > 20_000)) > 20_000


def test_a_menu_closed_by_a_key_leaves_no_trace(desktop):
    before = desktop.still()
    desktop.xdotool("key", "alt+f")
    assert_shows_a_menu(desktop, before)
    desktop.xdotool("key", "Escape", "Escape")
    assert_returns_to(desktop, before)


def test_a_menu_closed_by_a_click_leaves_no_trace(desktop):
    before = desktop.still()
    desktop.xdotool("mousemove", "--window", desktop.xdotool("getactivewindow"), 15, 10, "click", 1)
    assert_shows_a_menu(desktop, before)
    desktop.xdotool("mousemove", SIZE[0] // 2, 0, "click", 1)
    assert_returns_to(desktop, before)


def test_the_window_comes_back_from_under_another(desktop):
    before = desktop.still()
    cover = desktop.start(sys.executable, "-c", COVER)
    assert (desktop.until(lambda screen: (screen == (255, 0, 255)).all()) == (255, 0, 255)).all()
    cover.terminate()
    assert_returns_to(desktop, before)


def test_the_window_comes_back_from_being_minimised(desktop):
    before, window = desktop.still(), desktop.xdotool("getactivewindow")
    desktop.xdotool("windowminimize", "--sync", window)
    assert differing(before, desktop.still())
    desktop.xdotool("windowactivate", window)
    assert_returns_to(desktop, before)
