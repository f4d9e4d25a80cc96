"""Makes the pictures in docs/images/ from the real window.

Run `xvfb-run -a -s "-screen 0 1600x960x24" python -m benchmarks.screenshots`.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from PIL import Image

from benchmarks.driving import command, job_for, settle, window_on
from onnxscope.lanes.spec import LaneSpec
from onnxscope_app.gui.dialogs.edit import EditDialog
from onnxscope_app.gui.launch import create_application
from onnxscope_app.gui.shell.window import Window
from onnxscope_app.job import Job
from tests.support import decoders, real_models

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def shoot(window: Window, name: str) -> None:
    settle(window)
    path = IMAGES / f"{name}.png"
    window.grab().save(str(path))
    Image.open(path).convert("RGB").save(path, optimize=True)
    print(
        f"{path.name}: {path.stat().st_size // 1000} kB. {window.banner.word.text()}: {window.banner.sentence.text()}"
    )


def demo(folder: Path) -> None:
    with window_on(Job(b=LaneSpec("gpu-fp16")), folder) as window:
        settle(window)
        # The second run is the one to show: the first has the caches cold.
        for name in ("run", "restart", "run"):
            command(window, name)
        shoot(window, "window")


def wrong_pixel(folder: Path) -> None:
    """The example in docs/tracing.md."""
    with window_on(Job(b=LaneSpec("gpu-fp16")), folder) as window:
        settle(window)
        command(window, "run")
        graph = window.session.model.graph
        window.selection.choose(graph.producers[graph.outputs[0].name])
        settle(window)
        command(window, "follow")
        shoot(window, "follow-back")


def frames(folder: Path) -> None:
    path = decoders.save(decoders.decoder(layers=6), folder, "decoder.onnx")
    onnx.save(decoders.spoil_rotation(decoders.decoder(layers=6), "layers.2/attention", 20), twin := folder / "b.onnx")
    job = Job(str(path), b=LaneSpec("cpu"), model_b=str(twin), prompt=decoders.PROMPT, frames=32)
    with window_on(job, folder) as window:
        settle(window)
        command(window, "run")
        window.tensor.state.choose("present.2.key")
        window.docks.reveal("Frames")
        shoot(window, "frames")


def minilm(folder: Path) -> None:
    """The examples in docs/fp16.md and docs/quantised.md."""
    with window_on(job_for(folder, "minilm", *real_models.minilm(), b=LaneSpec("gpu-fp16")), folder) as window:
        window.resize(1366, 820)
        settle(window)
        command(window, "run")
        window.docks.reveal("Suspects")
        shoot(window, "minilm-fault")

        window.tensor.state.choose(window.selection.node.inputs[1])
        settle(window)
        command(window, "edit")
        dialog = window.findChild(EditDialog)
        dialog.kind.setCurrentText("clamp")
        dialog.confirm.click()
        settle(window)
        window.selection.choose(window.session.model.find("/encoder/layer.0/attention/self/Softmax"))
        window.docks.reveal("Timeline")
        shoot(window, "minilm-repaired")

        twin = str(real_models.minilm_int8()[0])
        window.session.restart(replace(window.session.job, b=LaneSpec("cpu"), model_b=twin))
        settle(window)
        command(window, "run")
        command(window, "outliers")
        window.docks.reveal("Suspects")
        shoot(window, "minilm-int8")


def main() -> None:
    create_application()
    IMAGES.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        demo(Path(scratch))
        wrong_pixel(Path(scratch))
        frames(Path(scratch))
        minilm(Path(scratch))


if __name__ == "__main__":
    main()
