import gc
import weakref

import numpy as np
import pytest
from onnx import helper
from PySide6.QtCore import QPointF
from PySide6.QtOpenGLWidgets import QOpenGLWidget

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope_app.gui import opengl

WHITE, MAGENTA = (255, 255, 255), (255, 0, 204)
GREY_TOP = 0xD0
TIMEOUT_EXPIRED = 0x911B


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def found(pixels, colour):
    return np.argwhere((pixels == colour).all(-1))


def shown(bench, series, shape):
    """The grey level at the centre of each cell, from 0 to 1."""
    pixels = bench.pane_pixels(series)
    rows, columns = (
        ((np.arange(n) + 0.5) * size / n).astype(int) for n, size in zip(shape, pixels.shape, strict=False)
    )
    return pixels[np.ix_(rows, columns)][..., 0] / GREY_TOP


def assert_shows(bench, series, values):
    expected = (values - values.min()) / np.ptp(values)
    np.testing.assert_allclose(shown(bench, series, values.shape), expected, atol=0.006)


def test_the_gpu_heatmap_draws_the_engines_buffer_with_no_read_back(bench, monkeypatch):
    reads, read = [], Device.read

    def spy(device, buffer, into, offset=0):
        reads.append((buffer, into.nbytes))
        read(device, buffer, into, offset)

    monkeypatch.setattr(Device, "read", spy)
    x, w = noise(1, 6, 96, 80), noise(6, 1, 80, seed=1)
    bench.open([helper.make_node("Add", ["x", "w"], ["y"])], {"x": x}, {"w": w})
    tensor = bench.on_worker(lambda: bench.worker.engine.run.value("y", "b"))
    assert isinstance(tensor, GpuTensor) and tensor.memory.host is None
    bench.trigger("Grey")
    bench.panel.axes.sliders[0].slider.setValue(4)
    bench.settle()
    assert_shows(bench, "b", (x + w)[0, 4])
    assert bench.point(bench.centre("b", 7, 9))[2] == f"B  {(x + w)[0, 4, 7, 9]!s}"

    # Lane A's array cannot be what is drawn: a change made to the buffer behind the panel's back shows.
    bench.on_worker(lambda: tensor.memory.device.write(tensor.buffer, np.full(80, np.inf, np.float32), 4 * 4 * 96 * 80))
    bench.on_worker(tensor.memory.device.gl.finish)
    bench.panel.heatmaps.redraw()
    assert (bench.pane_pixels("b")[0, -20:] == MAGENTA).all()
    assert not len(found(bench.pane_pixels("a"), MAGENTA))

    assert reads and all(buffer is not tensor.buffer for buffer, _ in reads)
    assert sum(nbytes for _, nbytes in reads) < tensor.memory.nbytes / 4


@pytest.mark.parametrize("commands", [[], ["Log scale"], ["Diverging"], ["Channels as RGB"], ["Rows: axis 3, of 300"]])
def test_a_buffer_and_an_array_are_drawn_alike_at_any_zoom(bench, commands):
    x = noise(1, 3, 333, 300)
    x[0, 0, 150, 150:152] = np.nan, -np.inf
    bench.compare(x)
    for command in commands:
        bench.trigger(command)
    for notches in (0, 3, 7):
        bench.scroll(bench.panel.heatmaps, bench.centre("a", 150, 150), notches)
        bench.point(QPointF())
        assert [bool(draw.level.lease) for draw in bench.panel.heatmaps.drawn] == [False, True, True]
        differs = np.abs(bench.pane_pixels("a") - bench.pane_pixels("b")).max(-1) > 4
        assert differs.mean() < 0.02  # a pixel whose centre is on a cell's edge may fall either way


@pytest.mark.parametrize("shape", [(1025, 1027), (9, 40_001), (30_001, 50)])
def test_one_bad_element_is_visible_from_afar(bench, shape):
    a = noise(*shape)
    a[-1, -1] = np.inf
    b = a.copy()
    b[shape[0] // 2, shape[1] // 3] = np.nan
    bench.compare(a, b)
    bench.panel.state.marked = None
    bench.trigger("Viridis")
    for series, nans, infs in (("a", False, True), ("b", True, True), ("gap", True, False)):
        pixels = bench.pane_pixels(series)
        assert (bool(len(found(pixels, WHITE))), bool(len(found(pixels, MAGENTA)))) == (nans, infs)
    pixels = bench.pane_pixels("b")
    np.testing.assert_allclose(found(pixels, WHITE).mean(0) / pixels.shape[:2], [1 / 2, 1 / 3], atol=0.02)


def test_without_opengl_arrays_are_still_drawn(make_bench, monkeypatch):
    monkeypatch.setattr(opengl, "unavailable", lambda: "This display has no OpenGL.")
    bench, x = make_bench(), noise(20, 30)
    bench.compare(x, backend="numpy")
    bench.trigger("Grey")
    assert not bench.panel.findChildren(QOpenGLWidget)
    assert_shows(bench, "b", x)


def test_zooming_and_panning_move_every_pane_together(bench):
    bench.compare(noise(100, 100))
    heatmaps, at = bench.panel.heatmaps, bench.centre("a", 30, 60)
    bench.scroll(heatmaps, at, 6)
    assert bench.point(at)[0] == "[30, 60]"
    assert bench.pane("gap").image.width() > 4 * bench.pane("gap").frame.width()
    bench.drag(heatmaps, at, at + QPointF(-40, 25))
    assert bench.point(at + QPointF(-40, 25))[0] == "[30, 60]"
    beside = bench.pane("b").frame.topLeft() - bench.pane("a").frame.topLeft()
    assert bench.point(at + QPointF(-40, 25) + beside)[0] == "[30, 60]"
    bench.trigger("Fit whole plane")
    assert bench.pane("a").image == bench.pane("a").frame


def test_the_panel_opens_on_the_fault_and_jumps_close_to_it(bench):
    a = noise(2, 12, 40, 40) + 2
    a[1, 7, 30, 5] = 2
    b = a.copy()
    b[1, 7, 30, 5], b[1, 2, 0, 0] = 5, b[1, 2, 0, 0] + 1
    bench.compare(a, b)
    assert bench.readout() == ["[1, 7, 30, 5]", "A  2", "B  5", "|B − A|  3"]
    assert list(bench.panel.mosaic.tiles)[:2] == [7, 2]
    bench.trigger("Relative difference")
    assert bench.readout()[3] == "|B − A| / |A|  1.5"
    bench.trigger("Minimum")
    assert bench.readout()[0] == str([int(at) for at in np.unravel_index(b.argmin(), b.shape)])
    bench.trigger("Largest error")
    cell = bench.panel.heatmaps.cell_area(bench.pane("b"), 30, 5).adjusted(6, 6, -6, -6).toRect()
    assert bench.pane("b").frame.contains(cell)
    inside = bench.pixels()[cell.top() : cell.bottom(), cell.left() : cell.right()]
    assert inside[0, 0].min() > 30 and inside.max(-1).min() < 100  # a dark number on the brightest colour


def test_swipe_and_flicker_put_both_lanes_in_one_place(bench, qtbot):
    bench.compare(np.zeros((40, 40), np.float32), np.ones((40, 40), np.float32))
    bench.trigger("Grey")
    bench.trigger("Swipe")
    frame = bench.pane("a").frame | bench.pane("b").frame
    y, quarter = int(frame.bottom()) - 9, QPointF(frame.width() / 4, 0)
    x = int(frame.center().x()) - 20
    assert bench.pixels()[y, [x, x + 40], 0].tolist() == [0, GREY_TOP]
    bench.drag(bench.panel.heatmaps, frame.center(), frame.center() - quarter)
    assert bench.pixels()[y, x, 0] == GREY_TOP
    bench.trigger("Flicker")
    for level in (0, GREY_TOP, 0):
        qtbot.waitUntil(lambda level=level: bench.pixels()[y, x, 0] == level)


def test_lanes_of_different_shapes_are_drawn_without_a_difference(bench):
    x = noise(24, 24)
    bench.open([helper.make_node("Reshape", ["x", "to"], ["y"])], {"x": x, "to": np.array([24, 24])})
    bench.on_worker(lambda: list(bench.worker.engine.run.edit("to", "b", np.array([18, 32]))))
    bench.run.recomputed.emit()
    bench.settle()
    assert [pane.series for pane in bench.panel.heatmaps.panes] == ["a", "b"]
    assert "24×24, and in B float32 18×32" in bench.panel.heading.text()
    assert bench.point(bench.centre("a", 20, 3))[1:3] == [f"A  {x[20, 3]!s}", "B  –"]
    assert bench.point(bench.centre("b", 1, 30))[1:3] == ["A  –", f"B  {x.flat[62]!s}"]


def test_a_lane_that_failed_says_why_in_its_pane(bench):
    bench.open([helper.make_node("Reshape", ["x", "to"], ["y"])], {"x": noise(24, 24), "to": np.array([24, 24])})
    bench.on_worker(lambda: list(bench.worker.engine.run.edit("to", "b", np.array([5, 5]))))
    bench.run.recomputed.emit()
    bench.settle()
    assert [pane.series for pane in bench.panel.heatmaps.panes] == ["a", "b"]
    assert len(bench.panel.heatmaps.drawn) == 1
    assert "Lane B stops" in bench.panel.state.subject.absent["b"]


def test_a_double_click_asks_to_edit_that_element(bench, qtbot):
    bench.compare(noise(1, 2, 20, 20))
    bench.trigger("Next channel")
    with qtbot.waitSignal(bench.panel.element_edit_requested) as request:
        bench.mouse(bench.panel.heatmaps, "DblClick", bench.centre("b", 3, 17))
    assert request.args == ["y", "b", (0, 1, 3, 17)]


def test_the_view_keeps_a_buffer_alive_until_it_is_cleared(bench):
    x = noise(5, 60, 60)
    bench.compare(x)
    bench.trigger("Grey")
    tensor = weakref.ref(bench.panel.state.subject.sides["b"].tensor)
    bench.on_worker(lambda: bench.worker.engine.adopt(None))
    gc.collect()
    bench.panel.heatmaps.redraw()
    assert_shows(bench, "b", x[0])
    gc.disable()
    try:
        bench.panel.clear()
        assert tensor() is None
    finally:
        gc.enable()


def test_a_frame_waits_for_the_workers_fence_and_holds_its_leases_until_its_own(bench, qtbot, monkeypatch):
    """llvmpipe draws correctly with no fences at all, so their order is watched instead."""
    bench.compare(noise(20, 20))
    heatmaps = bench.panel.heatmaps
    functions, calls = heatmaps.findChild(QOpenGLWidget)._gl, []

    def watch(name, call):
        monkeypatch.setattr(functions, name, lambda *given: calls.append((name, given)) or call(*given))

    for name in ("wait_sync", "bind_buffer_base", "fence_sync", "flush"):
        watch(name, getattr(functions, name))
    monkeypatch.setattr(functions, "client_wait_sync", lambda *_: TIMEOUT_EXPIRED)
    bench.pixels()
    lease = heatmaps.drawn[1].level.lease
    order = [name for name, given in calls if name != "wait_sync" or given[0] == lease.fence]
    assert list(dict.fromkeys(order)) == ["wait_sync", "bind_buffer_base", "fence_sync", "flush"]
    assert lease.name in [given[2] for name, given in calls if name == "bind_buffer_base"]

    lease = weakref.ref(lease)
    bench.panel.show_node(None, None)
    qtbot.wait(120)
    assert lease() is not None
    monkeypatch.undo()
    qtbot.waitUntil(lambda: lease() is None)
