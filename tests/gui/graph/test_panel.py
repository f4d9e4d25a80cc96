from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QContextMenuEvent, QImage, QWheelEvent
from PySide6.QtWidgets import QApplication, QMenu

from onnxscope.backends import Placement
from onnxscope.errors import InputError
from onnxscope.model import load
from onnxscope_app.gui.panels.graph import GraphPanel
from onnxscope_app.gui.panels.graph.colouring import HEAT, MODES
from onnxscope_resources.theme import DARK, LIGHT
from tests.support import views
from tests.support.graphs import model_of
from tests.support.views import node, shows, trigger

LEFT = Qt.MouseButton.LeftButton


class Driver:
    """A graph panel on the screen, wired like the window's: a selection comes back to it."""

    def __init__(self, qtbot, run):
        self.run = run
        self.qtbot, self.panel, self.chosen = qtbot, GraphPanel(run), []
        self.canvas = self.panel.canvas
        self.panel.selected.connect(lambda node, step: self.chosen.append((node.name, step)))
        self.panel.selected.connect(self.panel.select)
        qtbot.addWidget(self.panel)
        self.panel.resize(560, 640)
        self.panel.show()

    def open(self, model, records=(), cursor=None):
        self.model = model
        self.run.open(model, records, cursor)
        self.settle()
        return model

    def settle(self):
        self.qtbot.waitUntil(lambda: not self.panel.busy, timeout=30_000)

    def box(self, name):
        return int(self.canvas.picture.scene.home[self.model.find(name).id])

    def rect(self, name):
        return self.canvas.rect_of(self.box(name))

    def in_view(self, name):
        return QRectF(self.canvas.rect()).contains(self.rect(name))

    def click(self, name):
        self.qtbot.mouseClick(self.canvas, LEFT, pos=self.rect(name).center().toPoint())

    def double_click(self, name):
        self.click(name)
        self.qtbot.mouseDClick(self.canvas, LEFT, pos=self.rect(name).center().toPoint())
        self.settle()

    def titles(self):
        return [box.title for box in self.canvas.picture.scene.boxes if box.nodes]


@pytest.fixture
def graph(qtbot, run):
    return Driver(qtbot, run)


def diamond():
    return views.model(node("Neg", "x"), node("Abs", "Neg"), node("Exp", "Neg"), node("Add", "Abs", "Exp"))


def test_a_click_selects_a_node_with_its_step_if_it_has_run(graph):
    model = diamond()
    graph.open(model, views.records(model), cursor=2)
    graph.click("Abs")
    graph.click("Add")
    assert graph.chosen == [("Abs", 1), ("Add", None)]
    top_edge = graph.rect("Add").adjusted(20, -1, -20, -graph.rect("Add").height() + 1)
    assert shows(graph.canvas, DARK.text, top_edge)
    assert set(np.flatnonzero(graph.canvas.picture.producers)) == {graph.box("Abs"), graph.box("Exp")}


def test_arrow_keys_walk_the_graph(graph, qtbot):
    graph.open(diamond())
    graph.click("Neg")
    for key in (Qt.Key.Key_Down, Qt.Key.Key_Right, Qt.Key.Key_Left, Qt.Key.Key_Down, Qt.Key.Key_Down, Qt.Key.Key_Up):
        qtbot.keyClick(graph.canvas, key)
    assert [name for name, _ in graph.chosen] == ["Neg", "Abs", "Exp", "Add", "Abs"]


def test_dragging_pans_and_the_wheel_zooms_about_the_pointer(graph, qtbot):
    graph.open(diamond())
    start = graph.rect("Abs").center().toPoint()
    qtbot.mousePress(graph.canvas, LEFT, pos=start)
    qtbot.mouseMove(graph.canvas, start + QPoint(30, 40))
    qtbot.mouseRelease(graph.canvas, LEFT, pos=start + QPoint(30, 40))
    before = graph.rect("Abs")
    assert (before.center().toPoint(), graph.chosen) == (start + QPoint(30, 40), [])

    buttons, control = Qt.MouseButton.NoButton, Qt.KeyboardModifier.ControlModifier
    turn = before.center(), QPointF(), QPoint(), QPoint(0, 120), buttons, control, Qt.ScrollPhase.NoScrollPhase, False
    QApplication.sendEvent(graph.canvas, QWheelEvent(*turn))
    assert graph.rect("Abs").center().toPoint() == before.center().toPoint()
    assert graph.rect("Abs").width() == pytest.approx(1.25 * before.width())


@pytest.mark.parametrize("theme", [DARK, LIGHT], ids=["dark", "light"])
def test_executed_pending_suspect_and_fallback_look_different(graph, theme):
    model = diamond()
    graph.panel.set_theme(theme)
    graph.open(model, views.records(model, {1: {"error": 0.5}, 2: {"placement": Placement.FALLBACK}})[:3])
    graph.canvas.fit()
    marks = {
        name: [
            colour for colour in (theme.good, theme.bad, theme.warning) if shows(graph.canvas, colour, graph.rect(name))
        ]
        for name in ("Neg", "Abs", "Exp", "Add")
    }
    assert marks == {"Neg": [theme.good], "Abs": [theme.bad], "Exp": [theme.good, theme.warning], "Add": []}
    assert shows(graph.canvas, theme.raised, graph.rect("Neg"))
    assert not shows(graph.canvas, theme.raised, graph.rect("Add"))


def test_replaced_records_take_their_marks_with_them(graph):
    model = diamond()
    graph.open(model, views.records(model, {1: {"error": 0.5}}))
    assert shows(graph.canvas, DARK.bad)
    graph.run.show(views.records(model), 4)
    assert not shows(graph.canvas, DARK.bad)


def test_each_colouring_has_its_legend(graph):
    model = diamond()
    graph.open(model, views.records(model, {1: {"b": 0.02}}))
    legends = set()
    for mode in MODES:
        trigger(graph.panel, mode.capitalize())
        legends.add(graph.panel.legend.text())
    assert len(legends) == len(MODES)
    trigger(graph.panel, "Time")
    assert shows(graph.canvas, HEAT[-1], graph.rect("Abs"))
    assert shows(graph.canvas, HEAT[0], graph.rect("Neg"))


def test_an_edge_shows_the_inferred_shape_and_then_the_real_one(graph):
    model = graph.open(diamond())
    graph.run._infer(({}, model.infer_signatures()))
    assert graph.canvas.picture.words(graph.box("Neg"))[1] == "2×3"
    graph.run.show(views.records(model), 1)
    assert [graph.canvas.picture.words(graph.box(name))[1] for name in ("Neg", "Abs")] == ["7×5", "2×3"]
    graph.run.open(model, inputs={"x": np.zeros((9, 3))})
    graph.settle()
    assert graph.canvas.picture.words(0)[1] == "9×3"


def test_breakpoints_by_the_gutter_and_running_by_the_menu(graph, qtbot):
    model = graph.open(diamond())
    rect = graph.rect("Abs")
    with qtbot.waitSignal(graph.panel.breakpoint_toggled) as toggled:
        qtbot.mouseClick(graph.canvas, LEFT, pos=QPointF(rect.left() + 1, rect.center().y()).toPoint())
    graph.panel.set_breakpoints({toggled.args[0].id})
    x, y = views.where(graph.canvas, DARK.bad)
    assert (x.mean(), y.mean()) == pytest.approx((rect.left(), rect.center().y()), abs=3)

    point = rect.center().toPoint()
    QApplication.sendEvent(graph.canvas, QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, point))
    (menu,) = [menu for menu in graph.panel.findChildren(QMenu) if menu.isVisible()]
    with qtbot.waitSignal(graph.panel.run_to_requested) as requested:
        qtbot.mouseClick(menu, LEFT, pos=menu.actionGeometry(menu.actions()[2]).center())
    assert requested.args == [model.find("Abs")]


def test_thumbnails_are_asked_for_once_and_only_in_view(graph):
    model, asked = views.chain(40), graph.run.asked
    graph.open(model)
    graph.run.show(views.records(model), 3)
    graph.settle()
    image = QImage(8, 8, QImage.Format.Format_RGB32)
    image.fill(QColor("#123456"))
    asked[0][1]({(0, 0): None, (1, 1): image, (2, 2): None})
    graph.canvas.pan(QPointF(0, -1))
    graph.settle()
    assert [request.steps for request, _ in asked] == [(0, 1, 2)]
    assert shows(graph.canvas, "#123456", graph.rect("#1"))
    graph.run.show(views.records(model), 40)
    graph.settle()
    assert not shows(graph.canvas, "#123456")
    assert asked[-1][0].steps[-1] == 39 and len(asked[-1][0].steps) < 10


def test_the_view_follows_the_cursor_until_the_user_looks_elsewhere(graph, qtbot):
    model = graph.open(views.chain(60))
    records = views.records(model)
    graph.run.show(records, 30)
    assert graph.in_view("#29")
    qtbot.keyClick(graph.canvas, Qt.Key.Key_Home)
    graph.run.show(records, 31)
    assert graph.in_view("#0")


def test_one_suspect_among_thousands_shows_and_the_minimap_leads_to_it(graph, qtbot):
    model = views.chain(7000)
    graph.open(model, views.records(model, {4321: {"error": 0.5}}))
    trigger(graph.panel, "Fit whole graph")
    assert views.where(graph.canvas, DARK.bad)[1].mean() == pytest.approx(graph.rect("#4321").top(), abs=2)
    trigger(graph.panel, "Graph at actual size")
    assert not graph.in_view("#4321")
    x, y = views.where(graph.panel.minimap, DARK.bad)
    qtbot.mouseClick(graph.panel.minimap, LEFT, pos=QPoint(int(x.mean()), int(y.mean())))
    assert graph.in_view("#4321")


def test_a_stub_leads_to_its_source(graph, qtbot):
    names = ["x", *(f"{i}/Neg" for i in range(130))]
    model = graph.open(views.model(*map(node, names[1:], names), node("Add", names[-1], names[1])))
    graph.panel.select(model.find("Add"))
    stub = graph.canvas.rect_of(len(graph.canvas.picture.scene.boxes) - 1)
    qtbot.mouseClick(graph.canvas, LEFT, pos=stub.center().toPoint())
    assert graph.chosen == [("0/Neg", None)]
    assert graph.in_view("0/Neg")


def test_scopes_open_by_double_click_and_by_selection(graph):
    model = views.chain(30)
    graph.open(model, views.records(model, {25: {"error": 0.5}}), cursor=0)
    trigger(graph.panel, "Collapse to level 1")
    graph.settle()
    assert graph.titles() == ["/block0", "/block1", "/block2"]
    assert shows(graph.canvas, DARK.bad, graph.rect("#25"))
    graph.click("#0")
    assert not graph.panel.busy
    graph.double_click("#0")
    assert len(graph.titles()) == 12
    graph.panel.select(model.find("#25"))
    graph.settle()
    assert len(graph.titles()) == 21
    assert graph.in_view("#25")


def test_selecting_a_node_in_a_loop_reveals_it(graph):
    model = graph.open(views.looping())
    graph.panel.select(model.find("body/Add"))
    graph.settle()
    assert graph.titles() == ["Neg", "Add", "Loop"]
    graph.double_click("Loop")
    assert graph.titles() == ["Neg", "Loop"]


def test_a_fault_in_hidden_shape_arithmetic_is_still_marked(graph):
    model = views.model(node("Shape", "x"), node("Reshape", "x", "Shape"))
    graph.open(model, views.records(model, {0: {"error": 1.0}}))
    trigger(graph.panel, "Hide shape arithmetic")
    graph.settle()
    assert graph.titles() == ["Reshape"]
    assert shows(graph.canvas, DARK.bad, graph.rect("Reshape"))
    graph.click("Reshape")
    assert graph.chosen == [("Shape", 0)]


def test_export_has_the_whole_graph_with_names_as_text(graph, tmp_path, qtbot):
    name = "<b>a&b"
    graph.open(views.model(*(n.proto for n in views.chain(20).graph.nodes), node(f"{name}", "x", domain="custom")))
    for suffix in ("svg", "png"):
        graph.panel.export(tmp_path / f"graph.{suffix}")
    assert graph.panel.busy
    qtbot.waitUntil(lambda: not graph.panel.busy)
    words = [element.text for element in ElementTree.parse(tmp_path / "graph.svg").findall(".//{*}text")]
    assert (words.count("Relu"), words.count(name)) == (10, 2)
    assert QImage(str(tmp_path / "graph.png")).height() > 2 * 20 * 50
    for path in (tmp_path / "graph.pdf", tmp_path / "missing" / "graph.png"):
        with qtbot.waitSignal(graph.panel.export_failed) as failure:
            graph.panel.export(path)
        assert isinstance(failure.args[0], InputError)
        assert path.name in str(failure.args[0])


def test_an_export_waits_for_the_layout(graph, tmp_path, qtbot):
    graph.run.open(views.chain(20))
    graph.panel.export(tmp_path / "graph.svg")
    qtbot.waitUntil(lambda: not graph.panel.busy)
    assert (tmp_path / "graph.svg").read_text().count(">Relu<") == 10


def test_a_model_without_nodes(graph, qtbot):
    graph.open(load(model_of([], views.FEEDS, ["x"])))
    qtbot.keyClick(graph.canvas, Qt.Key.Key_Down)
    qtbot.mouseClick(graph.panel.minimap, LEFT)
    trigger(graph.panel, "Fit whole graph")
    assert shows(graph.panel, DARK.selected)


def test_a_newer_model_replaces_a_layout_under_way(graph):
    graph.run.open(views.chain(500))
    graph.open(diamond())
    assert graph.titles() == ["Neg", "Abs", "Exp", "Add"]
    graph.run.open(None)
    assert not shows(graph.canvas, DARK.raised)
