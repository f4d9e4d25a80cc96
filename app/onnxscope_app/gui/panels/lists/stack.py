"""The call stack of the selected step, and the selected node's value in each iteration or call."""

from bisect import bisect_left
from functools import partial

from onnxscope.debugger import LaneName, StepRecord
from onnxscope.lanes.flow import Level
from onnxscope_app.gui.panels.lists.table import Column, LazyPanel, Table, beside
from onnxscope_app.gui.session.mirror import Mirror
from onnxscope_app.gui.session.selection import Selection
from onnxscope_app.gui.widgets import brief


class StackPanel(LazyPanel):
    def __init__(self, run: Mirror, selection: Selection) -> None:
        super().__init__()
        self._run = run
        self._selection = selection
        self.levels = Table[Level | None](
            [Column("Inside", lambda level: str(level or "the main graph"))],
            "Step into an If, a Loop, a Scan or a function with F11.",
        )
        self.steps = Table[StepRecord](
            [
                Column("Step", lambda record: f"{record.index + 1:,}", 6, numeric=True),
                Column("Where", _place, 22),
                Column("A", partial(_value, "a"), 27),
                Column("B", partial(_value, "b"), 27),
                Column("Local error", lambda record: str(record.local or ""), 12, _tone),
                Column("Accumulated", lambda record: str(record.accumulated or "")),
            ],
            "The selected node's value in each iteration is listed here once it has run.",
        )
        layout = beside(self.steps)
        layout.insertWidget(0, self.levels)
        self.levels.setFixedWidth(280)
        self.setLayout(layout)
        self.levels.chosen.connect(self._go_to_level)
        self.steps.chosen.connect(lambda row: selection.choose_step(self.steps.rows[row].index))
        for signal in (selection.changed, run.started, run.stopped, run.recomputed):
            signal.connect(self.refresh)

    def fill(self) -> None:
        run, node, record = self._run, self._selection.node, self._selection.record
        self.levels.show_rows([*reversed(record.stack), None] if record else [])
        steps = run.log.steps_of(node).tolist() if node else ()
        self.steps.show_rows([run.records[step] for step in steps])
        if record:
            self.steps.highlight(bisect_left(steps, record.index))

    def _go_to_level(self, row: int) -> None:
        """To the node that owns the body. Its own step follows those of the body, if it has run."""
        if (level := self.levels.rows[row]) and self._selection.step is not None:
            steps = self._run.log.steps_of(level.node).tolist()
            later = steps[bisect_left(steps, self._selection.step) :]
            self._selection.choose(level.node, later[0] if later else None)


def _place(record: StepRecord) -> str:
    places = (level.body if level.iteration is None else f"iteration {level.iteration}" for level in record.stack)
    return " › ".join(places) or "the main graph"


def _tone(record: StepRecord) -> str:
    return "bad" if record.suspect else ""


def _value(lane: LaneName, record: StepRecord) -> str:
    summary = next(filter(None, record.lanes[lane].outputs), None) if lane in record.lanes else None
    return brief(summary) if summary else ""
