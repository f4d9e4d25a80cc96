"""An X screen of a test's own, with a window manager and no compositor. It shows what `widget.grab()` cannot."""

import os
import subprocess
import time
from contextlib import ExitStack

import numpy as np
from PIL import ImageGrab

SIZE = 1366, 768
PATIENCE = 60


class Desktop(ExitStack):
    """Whatever it starts is stopped when its `with` block ends."""

    def __init__(self, home):
        super().__init__()
        self._environment = os.environ | {"XDG_CONFIG_HOME": str(home), "XDG_CACHE_HOME": str(home)}

    def open(self):
        server = self.start("Xvfb", "-displayfd", "1", "-noreset", "-screen", "0", "{}x{}x24".format(*SIZE))
        self._display = f":{int(server.stdout.readline())}"
        self._environment |= {"DISPLAY": self._display, "QT_QPA_PLATFORM": "xcb"}
        assert self.start("openbox", "--sm-disable", "--startup", "echo ready").stdout.readline()
        return self

    def start(self, *command):
        process = self.enter_context(
            subprocess.Popen(command, env=self._environment, stdout=subprocess.PIPE, text=True)
        )
        self.callback(process.terminate)
        return process

    def xdotool(self, *words):
        command = ["xdotool", *map(str, words)]
        return subprocess.check_output(command, env=self._environment, text=True, timeout=PATIENCE).strip()

    def pixels(self):
        return np.asarray(ImageGrab.grab(xdisplay=self._display))

    def until(self, condition, seconds=PATIENCE):
        """The screen once `condition` holds for it, or else at the deadline."""
        deadline = time.monotonic() + seconds
        while not condition(screen := self.pixels()) and time.monotonic() < deadline:
            time.sleep(0.05)
        return screen

    def still(self):
        """The screen once it has not changed for a second."""
        for _ in range(PATIENCE):
            screen = self.pixels()
            if not differing(screen, self.until(lambda now, screen=screen: differing(now, screen), 1)):
                return screen
        raise AssertionError("The screen keeps changing.")


def differing(one, other):
    """How many pixels."""
    return int((one != other).any(axis=-1).sum())
