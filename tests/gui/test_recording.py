"""The window on a recording, on a machine whose OpenGL is too old for the lanes that made it."""

from pathlib import Path

import numpy as np

from onnxscope_app.gui import opengl

KEPT = Path(__file__).parents[1] / "formats" / "format-1.onnxscope"


def test_it_steps_and_gives_the_stored_verdict(open_window, monkeypatch):
    monkeypatch.setattr(opengl, "unavailable", lambda: "This display has OpenGL 2.1.")
    user = open_window(model=str(KEPT))
    user.press("F10", "F10")
    assert user.cursor == "loop"
    user.press("F5")
    assert user.banner.startswith("Mismatch: amplify overflows float16") and user.selected == "amplify"
    assert np.isinf(user.value("loud", "b")).any() and "only the statistics" in user.value("table", "b")
