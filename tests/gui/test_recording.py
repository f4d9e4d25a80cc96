"""The window on a recording, on a machine whose OpenGL is too old for the lanes that made it."""

from pathlib import Path

import numpy as np

from onnxscope.debugger import Stepper
from onnxscope.formats.recording.save import save_recording
from onnxscope.inputs import prepare
from onnxscope.model import load
from onnxscope_app.gui import opengl
from tests.gui.driver import X, fill, squares

KEPT = Path(__file__).parents[1] / "formats" / "format-1.onnxscope"


def test_it_steps_and_gives_the_stored_verdict(open_window, monkeypatch):
    monkeypatch.setattr(opengl, "unavailable", lambda: "This display has OpenGL 2.1.")
    user = open_window(model=str(KEPT))
    assert user.banner.startswith("Mismatch: amplify") and user.selected == "amplify"
    user.press("Ctrl+Shift+F5", "F10", "F10")
    assert user.cursor == "loop"
    user.press("F5")
    assert user.banner.startswith("Mismatch: amplify overflows float16") and user.selected == "amplify"
    assert np.isinf(user.value("loud", "b")).any() and "only the statistics" in str(user.value("table", "b"))


def test_it_reopens_where_it_was_saved_with_the_pinned_tensor_whatever_the_limit(open_window, tmp_path):
    user = open_window(squares(), b="gpu-fp16", inputs={"x": str(X.tolist())})
    user.press("F5")
    user.find("root")
    user.press("Ctrl+P", "Shift+F10", "Shift+F10")
    user.find("add")
    place, verdict = (user.cursor, user.selected), user.banner
    user.press("Ctrl+Shift+S")
    fill(user.dialog().limit, str(2 * X.nbytes))
    user.choose_path(tmp_path / "run")
    assert "has only the statistics" in user.dismiss()
    for copy in ("copy", None):
        user.drop(tmp_path / ("run.onnxscope" if copy else "copy.onnxscope"))
        state = user.window.tensor.state
        assert user.session.recorded and ((user.cursor, user.selected), user.banner) == (place, verdict)
        assert (state.pinned, state.subject.name, set(state.subject.sides)) == (True, "size", {"a", "b"})
        if copy:
            user.press("F10")
            place = user.cursor, user.selected
            user.press("Ctrl+Shift+S")
            user.choose_path(tmp_path / copy)
            user.dismiss()


def test_what_was_left_out_says_so_and_nothing_can_be_recomputed(open_window, tmp_path):
    model, path = load(squares()), tmp_path / "run.onnxscope"
    stepper = Stepper(model, prepare(model, {"x": X}), "cpu", "numpy")
    list(stepper.run())
    save_recording(stepper, path, limit=2 * X.nbytes)
    user = open_window(model=str(path))
    window = user.window
    user.press("F5")
    user.find("square")
    assert window.tensor.tensor_name == "squared" and "only the statistics" in window.tensor.message.text()
    assert list(window.graph.canvas.picture.thumbnails) == [user.session.model.find("add").id]
    assert window.commands["inputs"].iconText() == "Inputs: recorded"
    assert "a recording" in window.status.summary.text() and "history" not in window.status.summary.text()
    commands = (window.commands[name] for name in ("edit", "profile", "inputs", "case", "fix"))
    assert not any(part.isEnabled() for part in (*commands, *window.toolbar.lanes))
    np.save(tmp_path / "x.npy", X)
    user.drop(tmp_path / "x.npy")
    assert "keeps the inputs" in user.dismiss()
