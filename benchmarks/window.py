"""How quick the window is: launch, pan and zoom, a step to its heatmaps, and the GUI thread's longest stall.

Run `xvfb-run -a -s "-screen 0 1600x960x24" python -m benchmarks.window`, with the names of some parts or of none.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import helper
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget

from benchmarks.driving import command, job_for, settle, wait, window_on
from onnxscope import text
from onnxscope_app.gui.launch import create_application
from onnxscope_app.gui.panels.graph.canvas import MOST_ZOOM
from onnxscope_app.gui.shell.window import Window
from onnxscope_app.job import Job
from tests.support import real_models
from tests.support.graphs import model_of

Figure = tuple[str, str, str]
"""What was measured, the result, and the target."""
Jobs = dict[str, Job]

# The command line's own path to the window, ended at the first frame that has the graph in it.
LAUNCH = """
import os
from onnxscope_app.cli import main
from onnxscope_app.gui.panels.graph.canvas import Canvas

paint = Canvas.paintEvent

def paint_and_leave(canvas, event):
    paint(canvas, event)
    if canvas.picture:
        os._exit(0)

Canvas.paintEvent = paint_and_leave
main()
"""


def residual_chain(count: int) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """Blocks of five nodes with a branch and a skip, in name scopes."""
    nodes, x = [], "x"
    for block in range(count // 5):
        scope = f"/stage.{block // 100}/block.{block % 100}"
        tanh, sigmoid, mul, add, out = (f"{scope}/{op}" for op in ("Tanh", "Sigmoid", "Mul", "Add", "Softsign"))
        for name, inputs in ((tanh, [x]), (sigmoid, [x]), (mul, [tanh, sigmoid]), (add, [mul, x]), (out, [add])):
            nodes.append(helper.make_node(name.rpartition("/")[2], inputs, [name], name))
        x = out
    feeds = {"x": np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32)}
    return model_of(nodes, feeds, [x]), feeds


def one_large_tensor() -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    feeds = {"x": np.random.default_rng(0).standard_normal((4096, 4096), np.float32)}
    return model_of([helper.make_node("Tanh", ["x"], ["y"])], feeds, ["y"]), feeds


def launch(jobs: Jobs, folder: Path) -> Iterator[Figure]:
    for name, target in (("piper", "3 s"), ("50,000 nodes", "8 s")):
        seconds = []
        for _ in range(3):
            start = time.perf_counter()
            arguments = [jobs[name].model, "--inputs", str(jobs[name].inputs_file)]
            private = os.environ | {"XDG_CONFIG_HOME": str(folder)}
            subprocess.run([sys.executable, "-c", LAUNCH, *arguments], check=True, env=private)
            seconds.append(time.perf_counter() - start)
        yield f"launch to the drawn graph, {name}", spread(seconds), target


def graph(jobs: Jobs, folder: Path) -> Iterator[Figure]:
    with window_on(jobs["50,000 nodes"], folder) as window:
        settle(window)
        canvas = window.graph.canvas
        yield "pan a frame, 50,000 nodes, close up", spread(drag(canvas)), "16 ms"
        canvas.fit()
        yield "pan a frame, 50,000 nodes, whole graph", spread(drag(canvas)), "16 ms"
        canvas.fit()
        zooms, pans = [], {}
        while canvas.zoom < MOST_ZOOM:
            zooms += scroll(canvas, 1, Qt.KeyboardModifier.ControlModifier)
            pans[canvas.zoom] = drag(canvas, there_and_back=5)
        slowest = max(pans, key=lambda zoom: np.median(pans[zoom]))
        yield f"pan a frame, 50,000 nodes, at the slowest zoom ({slowest:.2%})", spread(pans[slowest]), "16 ms"
        yield "zoom a frame, 50,000 nodes, from the whole graph to the closest", spread(zooms), "16 ms"


def step(jobs: Jobs, folder: Path) -> Iterator[Figure]:
    with window_on(jobs["ResNet-50"], folder) as window:
        settle(window)
        steps = []
        while not window.session.position.finished and len(steps) < 60:
            measured, shown = step_to_heatmaps(window)
            settle(window)
            steps.append((shown, measured + frame(window.update)))
        beyond, limit = zip(*steps, strict=True)
        yield "a step to its heatmaps beyond the node's own time, ResNet-50", spread(beyond), "33 ms"
        yield "limit of that step: its local error and statistics, and one frame", spread(limit), ""


def stalls(jobs: Jobs, folder: Path) -> Iterator[Figure]:
    for name in ("ResNet-50", "piper", "50,000 nodes"):
        with window_on(jobs[name], folder) as window:
            stall = settle(window, once=lambda window=window: window.session.model)
            yield f"longest stall while laying out, {name}", text.duration(stall), "150 ms"
            stall = command(window, "run")
            assert window.session.report, f"{name} did not run to its verdict."
            yield f"longest stall while compiling and running, {name}", text.duration(stall), "150 ms"
            if name == "piper":
                window.graph.export(folder / "graph.png")
                yield f"longest stall while exporting the graph, {name}", text.duration(settle(window)), "150 ms"


def tensor(jobs: Jobs, folder: Path) -> Iterator[Figure]:
    with window_on(jobs["4096×4096"], folder) as window:
        settle(window)
        command(window, "over")
        for zoomed, notches in (("zoomed in a little", 6), ("zoomed in far", 6), ("with numbers in the cells", 12)):
            scroll(window.tensor.heatmaps, notches)
            settle(window)
            yield f"pan a frame, 4096×4096 in three heatmaps, {zoomed}", spread(drag(window.tensor.heatmaps)), "smooth"


def step_to_heatmaps(window: Window) -> tuple[float, float]:
    """Until its record comes, and until it is drawn. Both leave out its kernels, compiling and transfers."""
    session, state = window.session, window.tensor.state
    moves: list[float] = []
    session.moved.connect(lambda: moves.append(time.perf_counter()), Qt.ConnectionType.SingleShotConnection)
    cursor, start = session.position.cursor, time.perf_counter()
    window.commands["over"].trigger()
    wait(
        lambda: (
            session.position.cursor > cursor
            and state.scene
            and state.scene.subject.name in session.current.node.outputs
        )
    )
    QApplication.processEvents()
    timings = [lane.execution.timing for record in session.records[cursor:] for lane in record.lanes.values()]
    start += sum(each.kernel + each.compile + each.transfer for each in timings)
    return moves[0] - start, time.perf_counter() - start


def frame(act: Callable[[], object]) -> float:
    """An input event, and all the painting that it causes."""
    start = time.perf_counter()
    act()
    QApplication.processEvents()
    return time.perf_counter() - start


def drag(widget: QWidget, there_and_back: int = 50) -> list[float]:
    """That many frames each way. The first move is long enough to count as a drag."""
    start = widget.rect().center()
    QTest.mousePress(widget, Qt.MouseButton.LeftButton, pos=start)
    away = [start + QPoint(i, -2 * i) for i in range(5, 5 + there_and_back)]
    path = [*away, *away[-2::-1], start]
    seconds = [frame(lambda at=at: QTest.mouseMove(widget, at)) for at in path]
    QTest.mouseRelease(widget, Qt.MouseButton.LeftButton, pos=start)
    return seconds


def scroll(widget: QWidget, notches: int, held: Qt.KeyboardModifier = Qt.KeyboardModifier.NoModifier) -> list[float]:
    """In the middle, where the graph's trunk is."""
    at = QPointF(widget.rect().center())
    event = QWheelEvent(
        at, at, QPoint(), QPoint(0, 120), Qt.MouseButton.NoButton, held, Qt.ScrollPhase.NoScrollPhase, False
    )
    return [frame(lambda: QApplication.sendEvent(widget, event)) for _ in range(notches)]


def spread(seconds: Sequence[float]) -> str:
    return f"median {text.duration(float(np.median(seconds)))}, worst {text.duration(max(seconds))}"


def main() -> None:
    parts = {part.__name__: part for part in (launch, graph, step, stalls, tensor)}
    create_application()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        models = {
            "piper": real_models.piper,
            "ResNet-50": real_models.classic,
            "50,000 nodes": lambda: residual_chain(50_000),
            "4096×4096": one_large_tensor,
        }
        jobs = {name: job_for(folder, name, *make()) for name, make in models.items()}
        print("| what | measured | target |\n| --- | --- | --- |")
        for name in sys.argv[1:] or parts:
            for figure in parts[name](jobs, folder):
                print(f"| {' | '.join(figure)} |", flush=True)


if __name__ == "__main__":
    main()
