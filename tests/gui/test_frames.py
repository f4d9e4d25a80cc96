"""A decoder and a streaming model in the whole window."""

import numpy as np
import onnx
import soundfile
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

from tests.gui.driver import save
from tests.support import decoders
from tests.support.decoders import IDS, PROMPT, WORDS


def test_a_prompt_is_typed_and_its_fault_found_and_scrubbed_to(open_window, tmp_path):
    path = decoders.save(decoders.decoder(), tmp_path)
    twin = save(tmp_path, decoders.spoil_rotation(decoders.decoder(), "layers.1/attention", 8), "twin.onnx")
    user = open_window(model=str(path), b="cpu", model_b=twin)
    user.press("Ctrl+I")
    dialog = user.dialog()
    assert list(dialog.rows) == ["input_ids", "attention_mask"]
    QTest.keyClicks(dialog.prompt, PROMPT)
    dialog.frames.setValue(6)
    user.click(dialog.confirm)
    user.press("F5")
    window, (ids, scores) = user.window, decoders.greedy(path, IDS, 6)
    assert (user.selected, window.selection.record.frame) == ("layers.1/attention", 3)
    assert f"A writes: {' '.join(WORDS[id] for id in ids)}" in window.verdict.text
    window.tensor.state.choose("present.1.key")
    user.settle()
    assert window.tensor.heatmaps.tokens == [tuple(WORDS[id] for id in IDS + ids[:3]), ()]

    user.open_tab("Frames")
    frames = window.frames
    assert frames.caption.text().startswith("Frame 3: error ")
    QTest.keyClick(frames.slider, Qt.Key.Key_Left)
    user.settle()
    assert (user.selected, window.selection.record.frame, user.session.current.frame) == ("layers.1/attention", 2, 2)
    user.find("head")
    best = np.exp(scores[2] - scores[2].max())
    assert f"“{WORDS[ids[1]]}” “{WORDS[ids[2]]}” {1 / best.sum():.2%}" in " ".join(
        window.tensor.tokens.toPlainText().split()
    )
    shades = frames.chart.image.image.sum(-1)
    assert len({*shades[0], *shades[1, :3]}) == 1 and (shades[1, 3:] > shades[0, 0]).all()
    user.click(frames.chart.viewport(), frames.chart.mapFromScene(frames.chart.map.mapViewToScene(QPointF(4.5, 1.5))))
    assert window.selection.record.frame == 4 and window.selection.record.accumulated.error > 1e-3
    job = window.settings.with_inputs(type(user.session.job)(str(path)))
    assert (job.prompt, job.frames) == (PROMPT, 6)


def test_a_state_is_proposed_and_sound_is_shown(open_window, tmp_path):
    model = decoders.streaming()
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 1024
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.ones((1024, 8), np.float32), "filters"))
    soundfile.write(tone := tmp_path / "tone.flac", 0.5 * np.sin(2 * np.pi * 2000 / 16_000 * np.arange(4096)), 16_000)
    user = open_window(model, b="cpu", inputs={"audio": f"{tone},chunk=1024"})
    user.press("Ctrl+I")
    dialog = user.dialog()
    dialog.carry["stateN", "state"].click()
    user.click(dialog.confirm)
    user.press("F5")
    assert user.session.job.carry == {"stateN": "state"} and len(user.session.report.frames) == 4
    user.find("listen")
    user.window.tensor.state.choose("audio")
    user.settle()
    view = user.window.tensor.sound
    levels = view.heard["b"].levels
    assert view.isVisible() and set(levels.argmax(0) * 8000 / (len(levels) - 1)) == {2000}
