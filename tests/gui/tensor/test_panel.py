import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QImage

from onnxscope_app.gui.panels.graph.thumbnails import ReadThumbnails
from onnxscope_app.gui.panels.tensor import panel as panel_module
from onnxscope_resources.theme import DARK
from tests.support.graphs import ramp

CHAIN = [helper.make_node("Mul", ["x", "w"], ["y"]), helper.make_node("Add", ["y", "y"], ["z"])]


def has(pixels, colour):
    return (pixels == list(bytes.fromhex(colour[1:]))).all(-1).any()


def cell_text(bench, row, column):
    index = bench.panel.table.cells.index(row, column)
    index.data(Qt.ItemDataRole.UserRole)
    bench.settle()
    return [words for words, _ in index.data(Qt.ItemDataRole.UserRole)]


def test_chips_choose_among_inputs_weights_and_outputs(bench, qtbot):
    bench.open(CHAIN, {"x": ramp(4, 5)}, {"w": np.float32(3)}, steps=1)
    chips = bench.panel.ports.chips
    assert [(chip.text(), chip.isChecked()) for chip in chips.values()] == [
        ("in: x", False),
        ("weight: w", False),
        ("out: y", True),
    ]
    with qtbot.waitSignal(bench.panel.tensor_changed) as changed:
        qtbot.mouseClick(chips["w"], Qt.MouseButton.LeftButton)
    bench.settle()
    assert changed.args == ["w"]
    assert bench.point(bench.centre("a", 0, 0))[:3] == ["[]", "A  3", "B  3"]


def test_chips_that_do_not_fit_leave_the_chosen_one_in_view(bench):
    feeds = {f"x{n}": ramp(2, 2) for n in range(30)}
    bench.open([helper.make_node("Concat", list(feeds), ["y"], axis=0)], feeds)
    ports = bench.panel.ports
    visible = [chip for chip in ports.chips.values() if chip.isVisible()]
    assert ports.chips["y"] in visible and len(visible) < 8
    assert all(chip.width() >= chip.sizeHint().width() for chip in visible)
    assert bench.panel.width() == 800


def test_a_node_that_has_not_run_shows_its_input_and_explains_its_output(bench, qtbot):
    bench.open(CHAIN, {"x": ramp(4, 5)}, {"w": np.float32(3)}, steps=0)
    assert bench.panel.tensor_name == "x"
    qtbot.mouseClick(bench.panel.ports.chips["y"], Qt.MouseButton.LeftButton)
    bench.settle()
    assert bench.panel.message.isVisible() and "has not computed 'y' yet" in bench.panel.message.text()


def test_a_pinned_tensor_stays_while_stepping(bench):
    bench.open(CHAIN, {"x": ramp(4, 5)}, {"w": np.float32(3)})
    bench.show(0)
    bench.trigger("Pin while stepping")
    bench.show(1)
    assert bench.panel.tensor_name == "y"
    bench.trigger("Pin while stepping")
    assert bench.panel.tensor_name == "z"


def test_the_mosaic_puts_the_worst_channel_first_and_a_click_shows_one(bench):
    a = ramp(1, 200, 9, 9)
    b = a.copy()
    b[0, 20, 0, 0], b[0, 150, :2] = np.inf, np.inf
    bench.compare(a, b)
    mosaic = bench.panel.mosaic
    assert list(mosaic.tiles)[:3] == [150, 20, 0]
    assert bench.panel.axes.sliders[0].slider.value() == 150
    assert has(bench.pixels(mosaic)[:10, :64], DARK.inf)
    bench.mouse(mosaic, "Press", mosaic.tiles[3].center())
    assert bench.point(bench.centre("a", 0, 1))[:2] == ["[0, 3, 0, 1]", "A  244"]
    bench.panel.axes.sliders[0].slider.setValue(199)
    bench.settle()
    assert 199 in mosaic.tiles
    bench.trigger("Channels")
    assert mosaic.height() > 400 and not bench.panel.heatmaps.isVisible()


def test_the_mosaic_keeps_its_channel_in_view_as_it_is_resized(bench):
    bench.compare(a := ramp(1, 400, 9, 9), a)
    bench.trigger("Channels")
    bench.panel.axes.sliders[0].slider.setValue(150)
    for width in (700, 1300, 500):
        bench.panel.resize(width, bench.panel.height())
        bench.settle()
        assert 150 in bench.panel.mosaic.tiles


def test_a_channel_is_followed_from_node_to_node_while_nothing_is_at_fault(bench):
    x = np.random.default_rng(0).uniform(size=(1, 60, 8, 8)).astype(np.float32)
    x[0, 41] *= 100
    x[0, 7] = 0
    bench.open(CHAIN, {"x": x}, {"w": np.float32(3)}, b="gpu-fp16")
    slider = bench.panel.axes.sliders[0].slider
    assert slider.value() == 41
    slider.setValue(7)
    bench.show(0)
    assert slider.value() == 7 and bench.panel.state.scene.remark("b") == "all 0"
    assert next(iter(bench.panel.mosaic.tiles)) == 41


def test_dragging_a_handle_of_the_histogram_sets_the_colours(bench):
    bench.compare(ramp(40, 48), ramp(40, 48) / 2)
    bench.trigger("Grey")
    view = bench.panel.histogram
    counts = view.histogram.counts
    assert counts["a"].tolist() == [20] * 96
    assert counts["b"].sum() == 40 * 48 and not counts["b"][49:].any()
    assert has(bench.pixels(view), DARK.a) and has(bench.pixels(view), DARK.b)
    low, high = (view.box.mapViewToScene(QPointF(at, 0)).x() for at in view.handles.getRegion())
    bench.drag(view, QPointF(high, 20), QPointF((low + high) / 2, 20))
    assert bench.pane_pixels("b")[-1, -1, 0] == 0xD0
    bench.mouse(view, "DblClick", QPointF(high, 20))
    assert bench.pane_pixels("b")[-1, -1, 0] == 0xD0 / 2


def test_a_long_row_is_a_line_that_keeps_its_spikes(bench):
    a = np.sin(np.arange(100_001, dtype=np.float32) / 5000)[None]
    b = a.copy()
    b[0, 777], b[0, 60_000] = -9, np.inf
    bench.compare(a, b)
    line = bench.panel.line
    assert line.isVisible() and has(bench.pixels(line), DARK.inf)
    assert line.curves["b"].values.min() == -9 and len(line.curves["b"].values) <= 2048
    bench.trigger("Minimum")
    assert bench.point(line.lanes.sceneBoundingRect().center(), line)[0] in ("[0, 776]", "[0, 777]", "[0, 778]")
    np.testing.assert_array_equal(line.curves["b"].values, b[0, line.curves["b"].columns.astype(int)])


def test_the_table_has_both_lanes_exact_values(bench):
    a = ramp(300, 200)
    b = a.copy()
    b[250, 180] = np.nextafter(b[250, 180], np.float32(np.inf))
    bench.compare(a, b)
    bench.trigger("Table")
    assert cell_text(bench, 0, 1) == ["1", "1"]
    bench.trigger("Largest error")
    assert bench.panel.table.currentIndex().row() == 250
    assert cell_text(bench, 250, 180) == ["50180", "50180.004"]


@pytest.mark.parametrize("shape", [(), (3,), (2, 1, 3, 2, 5, 6)])
@pytest.mark.parametrize(
    ("value", "words"),
    [
        (np.int64(2**62 + 1), "4611686018427387905"),
        (np.uint8(200), "200"),
        (np.True_, "True"),
        (np.float64(1e300), "1e+300"),
        (np.float16(-0.5), "-0.5"),
        (ml_dtypes.bfloat16(3), "3"),
        (np.float32("nan"), "NaN"),
    ],
)
def test_any_type_and_rank(bench, shape, value, words):
    bench.open([helper.make_node("Identity", ["x"], ["y"])], {"x": np.full(shape, value)})
    assert bench.point(bench.centre("b", 0, 0))[1:] == [f"A  {words}", f"B  {words}", "|B − A|  0"]
    np.testing.assert_array_equal(bench.pane_pixels("a")[-5, -5], bench.pane_pixels("b")[-5, -5])


@pytest.mark.filterwarnings("error")
def test_complex_numbers_have_an_axis_for_their_parts(bench, tmp_path):
    x = np.array([1 + 2j, 3 - 4j], np.complex64)
    bench.open([helper.make_node("Identity", ["x"], ["y"])], {"x": x})
    assert bench.point(bench.centre("b", 1, 1))[:3] == ["[1, 1]", "A  -4", "B  -4"]
    bench.panel.save(tmp_path / "y.npy")
    bench.settle()
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x)


def test_text_is_a_table(bench):
    bench.open([helper.make_node("Identity", ["x"], ["y"])], {"x": np.array(["<b>one</b>", "two"], object)})
    assert bench.panel.table.isVisible() and not bench.panel.histogram.isVisible()
    assert cell_text(bench, 0, 1) == ["<b>one</b>"]


def test_an_empty_tensor_and_an_empty_sequence_say_so(bench):
    nodes = [
        helper.make_node("Slice", ["x", "zero", "zero"], ["y"]),
        helper.make_node("SequenceEmpty", [], ["z"], dtype=TensorProto.FLOAT),
    ]
    bench.open(nodes, {"x": ramp(2, 3)}, {"zero": np.array([0])})
    assert bench.panel.message.text() == "No elements: sequence of 0."
    bench.show(0)
    assert bench.panel.message.isVisible() and bench.panel.message.text() == "No elements: float32 0×3."


def test_a_sequence_has_a_slider_for_its_items(bench):
    bench.open([helper.make_node("SequenceConstruct", ["p", "q"], ["y"])], {"p": ramp(2, 3), "q": ramp(4, 5)})
    bench.panel.axes.sliders[0].slider.setValue(1)
    bench.settle()
    assert bench.point(bench.centre("a", 3, 4))[:2] == ["[3, 4]", "A  19"]


def test_one_lane_has_one_heatmap(bench):
    bench.open(CHAIN, {"x": ramp(4, 5)}, {"w": np.float32(3)}, b=None)
    assert [pane.series for pane in bench.panel.heatmaps.panes] == ["a"]
    assert bench.point(bench.centre("a", 1, 0)) == ["[1, 0]", "A  30", "", ""]


def test_saving(bench, tmp_path, monkeypatch):
    complaints = []
    monkeypatch.setattr(panel_module, "tell", lambda _parent, _title, words: complaints.append(words))
    b = ramp(2, 40, 40)
    b[1, :20] = np.inf
    bench.compare(ramp(2, 40, 40), b)
    for name in ("y.npy", "y.png", "missing/y.npy", "missing/y.png"):
        bench.panel.save(tmp_path / name)
        bench.settle()
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), b)
    picture, at = QImage(str(tmp_path / "y.png")), bench.centre("b", 10, 20).toPoint()
    assert picture.pixelColor(at).name() == DARK.inf
    assert len(complaints) == 2 and all(words.startswith("Cannot write") for words in complaints)


def test_a_thumbnail_passes_over_a_dead_channel(bench):
    x = ramp(1, 3, 20, 20)
    x[0, 0] = 0
    bench.open(CHAIN, {"x": x}, {"w": np.float32(3)})
    (image,) = bench.on_worker(lambda: ReadThumbnails((0,), DARK).perform(bench.worker.engine)).values()
    assert image.pixelColor(0, 0) != image.pixelColor(image.rect().bottomRight())


def test_thumbnails_show_the_channel_that_went_wrong(bench):
    x = ramp(1, 3, 200, 200)
    x[0, 2, 199, 199] = np.inf
    nodes = [*CHAIN, helper.make_node("Size", ["z"], ["n"])]
    bench.open(nodes, {"x": x}, {"w": np.float32(3)})
    images = bench.on_worker(lambda: ReadThumbnails((0, 1, 2), DARK).perform(bench.worker.engine))
    assert [bool(image) for image in images.values()] == [True, True, False]
    image = images[1, 1]
    assert image.pixelColor(0, 0).name() == "#440154"
    assert image.pixelColor(image.rect().bottomRight()).name() == DARK.inf
