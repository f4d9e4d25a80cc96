from xml.etree import ElementTree

import pytest
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QHelpEvent, QImage, QWheelEvent
from PySide6.QtWidgets import QApplication, QToolTip

from onnxscope.backends import Placement
from onnxscope.tensors import Difference
from onnxscope_app.gui.panels.timeline import TimelinePanel
from onnxscope_resources.theme import DARK
from tests.support import views
from tests.support.views import node, where

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def timeline(qtbot, run):
    panel = TimelinePanel(run)
    panel.run = run
    panel.chosen = []
    panel.selected.connect(lambda node, step: panel.chosen.append(step))
    qtbot.addWidget(panel)
    panel.resize(900, 160)
    panel.show()
    return panel


def feed(timeline, qtbot, count, odd=None, name="Neg", **how):
    model = views.model(node(name, "x"))
    records = [views.record(step, model.graph.nodes[0], **(odd or {}).get(step, {})) for step in range(count)]
    timeline.run.open(model, records, **how)
    qtbot.waitUntil(lambda: not timeline.busy)
    qtbot.wait(20)  # The chart has only just been shown, and is laid out by later events.
    return records


def x_of(chart, step):
    return chart.times.mapViewToScene(QPointF(step, 0)).x()


def click(qtbot, chart, x, y):
    qtbot.mouseClick(chart.viewport(), LEFT, pos=QPoint(round(x), round(y)))


@pytest.mark.parametrize("count", [30, 50_000])
def test_one_slow_step_one_bad_step_and_one_fallback_show_and_can_be_clicked(timeline, qtbot, count):
    slow, bad, fallen = count // 7, count // 2 + 1, count - 4
    odd = {slow: {"b": 0.01}, bad: {"error": Difference(nonfinite=1)}, fallen: {"placement": Placement.FALLBACK}}
    feed(timeline, qtbot, count, odd)
    chart = timeline.chart
    times, errors = chart.times.sceneBoundingRect(), chart.errors.sceneBoundingRect()
    for colour, area in ((DARK.b, times.adjusted(0, 0, 0, -20)), (DARK.bad, errors)):
        x, y = where(chart, colour, area)
        click(qtbot, chart, x.mean(), y.mean())
    assert timeline.chosen == [slow, bad]
    assert where(chart, DARK.warning)[0].mean() == pytest.approx(x_of(chart, fallen + 0.5), abs=4)


def test_bars_are_in_proportion_and_dim_past_the_cursor(timeline, qtbot):
    timeline.run.show(feed(timeline, qtbot, 20), 5)
    qtbot.waitUntil(lambda: not timeline.busy)
    chart, floor = timeline.chart, timeline.chart.times.sceneBoundingRect().bottom()
    (x, a), (_, b) = where(chart, DARK.a), where(chart, DARK.b)
    assert floor - b.min() == pytest.approx((floor - a.min()) / 2, abs=1)
    assert x_of(chart, 4) < x.max() < x_of(chart, 5)


def test_the_first_frame_after_a_slower_step_is_drawn_to_the_new_scale(timeline, qtbot):
    records = feed(timeline, qtbot, 20, {19: {"b": 0.5}})
    chart, steps = timeline.chart, timeline.run.log.columns
    for count in (19, 20):
        chart.present(steps[:count], count, len(records), True)
        assert chart.grab().toImage() == chart.grab().toImage()


def test_zoom_keeps_the_step_under_the_pointer_and_selection_scrolls(timeline, qtbot):
    records, chart = feed(timeline, qtbot, 900), timeline.chart
    at = QPointF(round(x_of(chart, 600.5)), 30)
    step = int(chart.x_at(chart.times, at))
    plain = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    QApplication.sendEvent(chart.viewport(), QWheelEvent(at, chart.mapToGlobal(at), QPoint(), QPoint(0, 1320), *plain))
    assert chart.in_view[1] - chart.in_view[0] < 40
    click(qtbot, chart, at.x(), at.y())
    qtbot.keyClick(chart, Qt.Key.Key_Right)
    assert timeline.chosen == [step, step + 1]
    timeline.select(records[10].node, 10)
    assert chart.in_view[0] <= 10 < chart.in_view[1]
    views.trigger(timeline, "Show whole timeline")
    assert chart.in_view == (0, 900)


def test_it_is_exported_as_a_picture_or_a_drawing(timeline, qtbot, tmp_path):
    feed(timeline, qtbot, 20)
    for name in ("timeline.png", "timeline.svg"):
        timeline.chart.export(tmp_path / name)
    assert QImage(tmp_path / "timeline.png").size() == timeline.chart.size()
    assert "1e-6" in [each.text for each in ElementTree.parse(tmp_path / "timeline.svg").findall(".//{*}text")]


def test_a_tooltip_tells_of_the_step_with_its_name_as_text(timeline, qtbot):
    feed(timeline, qtbot, 20, {3: {"b": 0.002, "error": 0.5}}, name="<i>/Neg")
    at = QPoint(int(x_of(timeline.chart, 3.5)), 40)
    QApplication.sendEvent(timeline.chart.viewport(), QHelpEvent(QEvent.Type.ToolTip, at, timeline.mapToGlobal(at)))
    for words in ("Step 4: &lt;i&gt;/Neg", "B: 2 ms, gpu", "Local error: 50%, past tolerance"):
        assert words in QToolTip.text()
    QToolTip.hideText()


def test_one_lane_has_no_errors_and_a_restart_empties_it(timeline, qtbot):
    feed(timeline, qtbot, 20, labels=["CPU"])
    assert views.shows(timeline, DARK.a) and not views.shows(timeline, DARK.good)
    timeline.run.show([])
    qtbot.waitUntil(lambda: not timeline.busy)
    qtbot.mouseClick(timeline, LEFT)
    assert not views.shows(timeline, DARK.a) and not timeline.chosen
