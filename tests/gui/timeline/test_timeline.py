import pytest
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QHelpEvent, QWheelEvent
from PySide6.QtWidgets import QApplication, QToolTip

from onnxscope.backends import Placement
from onnxscope.tensors import Difference
from onnxscope_app.gui.timeline import TimelinePanel
from onnxscope_resources.theme import DARK
from tests.support import views
from tests.support.views import node, where

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def timeline(qtbot):
    panel = TimelinePanel()
    panel.chosen = []
    panel.selected.connect(lambda node, step: panel.chosen.append(step))
    panel.set_lanes("CPU", "GPU")
    qtbot.addWidget(panel)
    panel.resize(900, 160)
    panel.show()
    return panel


def feed(timeline, qtbot, count, odd=None, name="Neg"):
    model = views.model(node(name, "x"))
    records = [views.record(step, model.graph.nodes[0], **(odd or {}).get(step, {})) for step in range(count)]
    timeline.set_model(model)
    timeline.set_records(records, count)
    qtbot.waitUntil(lambda: not timeline.busy, timeout=30_000)
    return records


@pytest.mark.parametrize("count", [30, 50_000])
def test_one_slow_step_one_bad_step_and_one_fallback_show_and_can_be_clicked(timeline, qtbot, count):
    slow, bad, fallen = count // 7, count // 2 + 1, count - 4
    odd = {slow: {"b": 0.01}, bad: {"error": Difference(nonfinite=1)}, fallen: {"placement": Placement.FALLBACK}}
    feed(timeline, qtbot, count, odd)
    chart = timeline.chart
    for colour, area in ((DARK.b, chart.time_band.adjusted(0, 0, 0, -20)), (DARK.bad, chart.error_band)):
        x, y = where(timeline, colour, area)
        qtbot.mouseClick(timeline, LEFT, pos=QPoint(int(x.mean()), int(y.mean())))
    assert timeline.chosen == [slow, bad]
    assert where(timeline, DARK.warning, chart.plot)[0].mean() == pytest.approx(chart.x_of(fallen + 0.5), abs=4)


def test_bars_are_in_proportion_and_dim_past_the_cursor(timeline, qtbot):
    records = feed(timeline, qtbot, 20)
    timeline.set_records(records, 5)
    band = timeline.chart.time_band
    (x, a), (_, b) = where(timeline, DARK.a, band), where(timeline, DARK.b, band)
    assert band.bottom() - b.min() == pytest.approx((band.bottom() - a.min()) / 2, abs=1)
    assert timeline.chart.x_of(4) < x.max() < timeline.chart.x_of(5)


def test_zoom_keeps_the_step_under_the_pointer_and_selection_scrolls(timeline, qtbot):
    records = feed(timeline, qtbot, 900)
    at = QPointF(timeline.chart.x_of(600.5), 40)
    plain = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    QApplication.sendEvent(timeline, QWheelEvent(at, at, QPoint(), QPoint(0, 1200), *plain))
    assert timeline.chart.span < 40
    qtbot.mouseClick(timeline, LEFT, pos=at.toPoint())
    qtbot.keyClick(timeline, Qt.Key.Key_Right)
    assert timeline.chosen == [600, 601]
    timeline.select(records[10].node, 10)
    assert timeline.chart.first <= 10 < timeline.chart.first + timeline.chart.span
    views.trigger(timeline, "Show whole timeline")
    assert timeline.chart.span == 900


def test_a_tooltip_tells_of_the_step_with_its_name_as_text(timeline, qtbot):
    feed(timeline, qtbot, 20, {3: {"b": 0.002, "error": 0.5}}, name="<i>/Neg")
    at = QPoint(int(timeline.chart.x_of(3.5)), 40)
    QApplication.sendEvent(timeline, QHelpEvent(QEvent.Type.ToolTip, at, timeline.mapToGlobal(at)))
    for words in ("Step 4: &lt;i&gt;/Neg", "B: 2 ms, gpu", "Local error: 50%, past tolerance"):
        assert words in QToolTip.text()
    QToolTip.hideText()


def test_one_lane_has_no_errors_and_a_restart_empties_it(timeline, qtbot):
    timeline.set_lanes("CPU", None)
    feed(timeline, qtbot, 20)
    assert views.shows(timeline, DARK.a) and not views.shows(timeline, DARK.good)
    timeline.set_records([], 0)
    qtbot.mouseClick(timeline, LEFT)
    assert not views.shows(timeline, DARK.a) and not timeline.chosen
