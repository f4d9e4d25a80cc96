import csv

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt

from onnxscope.analysis.nodes import by_node
from onnxscope.analysis.profile import NodeProfile, Profile
from onnxscope.backends import Placement, Timing
from onnxscope.errors import InputError
from onnxscope.tensors import Difference
from onnxscope_app.gui.panels.timeline import NodeTable
from tests.support import views
from tests.support.views import node, trigger

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def table(qtbot, run):
    table = NodeTable(run)
    table.run = run
    qtbot.addWidget(table)
    table.resize(1300, 400)
    table.show()
    return table


def feed(table, qtbot, model, records):
    table.run.open(model, records)
    qtbot.waitUntil(lambda: not table.busy)


def cells(table, column):
    place = table.rows.sheet.columns.index(column)
    return [table.rows.index(row, place).data() for row in range(table.rows.rowCount())]


def click_heading(table, qtbot, column):
    header = table.view.horizontalHeader()
    x = header.sectionViewportPosition(table.rows.sheet.columns.index(column))
    qtbot.mouseClick(header.viewport(), LEFT, pos=QPoint(x + 20, 8))


def middle_of_row(table, row):
    return table.view.visualRect(table.rows.index(row, 1)).center()


def has_red(image):
    """Thin strokes are blended, and seldom have the pen's exact colour."""
    colours = (image.pixelColor(x, y) for x in range(120) for y in range(image.height()))
    return any(colour.red() > 2 * colour.green() > 120 and colour.blue() > colour.green() for colour in colours)


def exported(table, path):
    table.export(path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_rows_agree_with_the_report_when_nodes_have_many_steps(table, qtbot, tmp_path):
    model, random = views.chain(12), np.random.default_rng(0)
    records = [
        views.record(
            step,
            model.graph.nodes[random.integers(12)],
            a=random.random(),
            b=random.random(),
            error=10 ** random.uniform(-8, -3),
            placement=Placement.FALLBACK if random.random() < 0.1 else Placement.GPU,
        )
        for step in range(70)
    ]
    feed(table, qtbot, model, records)
    rows, reports = exported(table, tmp_path / "nodes.csv"), sorted(by_node(records), key=lambda report: report.id)
    for row, report in zip(rows, reports, strict=True):
        assert (row["name"], row["placement"]) == (report.name, report.placement["b"])
        assert float(row["b_seconds"]) == pytest.approx(report.timing("b").kernel)
        assert (float(row["local_error"]), int(row["flops"])) == (report.local_error, 35 * len(report.steps))
    assert sum(float(row["b_share"]) for row in rows) == pytest.approx(1)
    with qtbot.waitSignal(table.selected) as chosen:
        qtbot.mouseClick(table.view.viewport(), LEFT, pos=middle_of_row(table, 3))
    assert chosen.args == [reports[3].worst.node, reports[3].worst.index]


def test_sorting_filtering_and_a_selection_that_stays(table, qtbot):
    model = views.chain(6)
    odd = {2: {"b": 0.01}, 3: {"error": Difference(nonfinite=7)}, 4: {"error": 0.5}}
    feed(table, qtbot, model, views.records(model, odd))
    with qtbot.assertNotEmitted(table.selected):
        table.select(model.find("#2"))
        click_heading(table, qtbot, "local")
        assert cells(table, "local")[:3] == ["7 NaN/inf", "50%", "1.0e-6"]
        rows = [table.view.visualRect(table.rows.index(row, 1)) for row in range(3)]
        assert [has_red(table.view.viewport().grab(name).toImage()) for name in rows] == [True, True, False]
        click_heading(table, qtbot, "b")
        assert (cells(table, "b")[0], table.view.currentIndex().row()) == ("10 ms", 0)
        click_heading(table, qtbot, "b")
        assert (cells(table, "b")[-1], table.view.currentIndex().row()) == ("10 ms", 5)
        qtbot.keyClicks(table.filter, "NEG block0")
    assert cells(table, "id") == ["1", "3", "5"]


def test_groups_add_up_and_open(table, qtbot):
    model = views.chain(25)
    feed(table, qtbot, model, views.records(model))
    trigger(table, "Operator")
    assert (cells(table, "name"), cells(table, "b")) == (["Relu", "Neg"], ["650 µs", "600 µs"])
    trigger(table, "Scope, level 1")
    assert (cells(table, "name")[2], cells(table, "b_share")) == ("/block2", ["40.0%", "40.0%", "20.0%"])
    qtbot.mouseClick(table.view.viewport(), LEFT, pos=middle_of_row(table, 2))
    qtbot.keyClick(table.view, Qt.Key.Key_Return)
    assert cells(table, "id") == ["20", "21", "22", "23", "24"]


def test_a_profile_shows_median_and_spread_even_before_any_step(table):
    model = views.chain(3)
    samples = [(1e-3, 2e-3, 9e-3), (4e-3, 4e-3, 4e-3), (9e-3, 3e-3, 1e-3)]
    nodes = tuple(
        NodeProfile(*pair, Timing()) for pair in zip(model.graph.nodes, [Placement.GPU] * 3, samples, strict=True)
    )
    table.run.open(model)
    table.run._take_profile("b", Profile("test", "gpu", "llvmpipe (software)", 1, nodes, (1, 1, 1)))
    assert (cells(table, "b"), cells(table, "b_spread")) == (["4 ms", "3 ms", "2 ms"], ["0 µs", "4 ms", "4 ms"])
    sheet = table.rows.sheet
    assert (sheet.title("a"), sheet.title("b_share")) == ("A time\none run", "B share\nmedian of 3")
    assert "software" in sheet.notes["b"] and cells(table, "b_share") == ["44.4%", "33.3%", "22.2%"]
    trigger(table, "Operator")
    assert (cells(table, "b"), cells(table, "b_spread")) == (["5 ms", "4 ms"], ["2.5 ms", "0 µs"]), "still 9 ms in all"


def test_names_in_a_csv_file_are_never_formulas(table, qtbot, tmp_path):
    names = ["=1+1/Neg", "+a/Neg", "-a/Neg", "@a/Neg", "\t=a/Neg", 'a,"b"\n/Neg']
    model = views.model(*(node(name, "x") for name in names))
    feed(table, qtbot, model, views.records(model))
    assert [row["name"] for row in exported(table, tmp_path / "a.csv")] == [
        *(f"'{name}" for name in names[:-1]),
        names[-1],
    ]
    with pytest.raises(InputError, match="Cannot write"):
        table.export(tmp_path)


def test_a_restart_empties_it_and_one_lane_has_no_errors(table, qtbot):
    model = views.chain(3)
    feed(table, qtbot, model, views.records(model))
    table.run.open(model, labels=["CPU"])
    assert not {"b", "local"} & set(table.rows.sheet.columns)
    qtbot.waitUntil(lambda: table.rows.rowCount() == 0)
