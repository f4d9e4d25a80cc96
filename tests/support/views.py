"""Models and made-up step records for the views' tests, and a look at what a widget has drawn."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper
from PySide6.QtGui import QColor, QImage

from onnxscope.analysis.cost import Costs
from onnxscope.backends import Execution, Placement, Timing
from onnxscope.debugger import LaneRecord, StepRecord
from onnxscope.model import load
from onnxscope.tensors import Difference, Precision, Summary
from onnxscope_app.gui.session.mirror import Mirror
from onnxscope_app.gui.session.requests import Command, Query
from onnxscope_app.gui.session.state import Position, Setup
from onnxscope_app.gui.session.step_log import Batch, tabulate
from tests.support.graphs import model_of

FEEDS = {"x": np.ones((2, 3), np.float32)}


def node(name, *inputs, **attributes):
    """The last part of the name is the operator, and the result has the node's name."""
    return helper.make_node(name.rpartition("/")[2], inputs, [name], name, **attributes)


def model(*nodes, weights=None):
    return load(model_of(nodes, FEEDS, nodes[-1].output, weights))


def chain(length):
    names = ["x", *(f"/block{i // 10}/{i}/{'Neg' if i % 2 else 'Relu'}" for i in range(length))]
    return model(*map(node, names[1:], names))


def looping():
    """Three iterations of a body that reads a tensor from outside."""
    count, go, carried = (
        helper.make_tensor_value_info(name, kind, shape)
        for name, kind, shape in (("i", TensorProto.INT64, []), ("go", TensorProto.BOOL, []), ("sum", 1, [2, 3]))
    )
    result = helper.make_tensor_value_info("body/Add", TensorProto.FLOAT, [2, 3])
    body = helper.make_graph([node("body/Add", "sum", "Neg")], "body", [count, go, carried], [go, result])
    return model(node("Neg", "x"), node("Loop", "trips", "", "x", body=body), weights={"trips": np.int64(3)})


def record(index, node, *, a=1e-4, b=5e-5, error=1e-6, placement=Placement.GPU):
    outputs = (Summary("float32 7×5", np.dtype(np.float32), (7, 5)),)
    lanes = (
        LaneRecord(Execution(where, Timing(time)), outputs) for where, time in ((Placement.CPU, a), (placement, b))
    )
    difference = error if isinstance(error, Difference) else Difference(error)
    return StepRecord(index, node, (), *lanes, Precision.FP32, 1e-4, difference, difference)


def records(model, odd=None):
    """A step for each node. `odd` has, by position, the arguments of `record` that differ."""
    return [record(index, node, **(odd or {}).get(index, {})) for index, node in enumerate(model.graph.nodes)]


class Staged(Mirror):
    """A run that a test makes up."""

    def open(self, model, records=(), cursor=None, labels=("CPU", "GPU"), inputs=None):
        self._show(model)
        self._set_up(Setup(dict(zip("ab", labels, strict=False)), {}, {}, 0, inputs or {}, (), (), None))
        self.show(records, cursor)
        return model

    def show(self, records, cursor=None):
        """Records that go on from the last ones extend the log, and any others replace it."""
        anew = not (self.records and records and records[0] is self.records[0])
        new = list(records[0 if anew else len(self.records) :])
        columns = tabulate(new, Costs(self.model) if self.model else None)
        self._advance(Batch(new, columns, Position(len(records) if cursor is None else cursor), anew))


@dataclass(frozen=True)
class Do(Command):
    """Calls a function on the worker, with its engine."""

    caption = failure = "Testing"
    work: Callable

    def perform(self, engine):
        return self.work(engine)


@dataclass(frozen=True)
class Look(Query):
    work: Callable
    perform = Do.perform


def where(widget, colour, area=None):
    """The x and the y of the pixels that have exactly this colour."""
    image = widget.grab().toImage().convertToFormat(QImage.Format.Format_RGB32)
    pixels = np.frombuffer(image.constBits(), np.uint32).reshape(image.height(), image.width())
    y, x = np.divmod(np.flatnonzero(pixels == QColor(colour).rgb()), image.width())
    x, y = x / image.devicePixelRatio(), y / image.devicePixelRatio()
    inside = (x >= area.left()) & (x <= area.right()) & (y >= area.top()) & (y <= area.bottom()) if area else x >= 0
    return x[inside], y[inside]


def shows(widget, colour, area=None):
    return bool(where(widget, colour, area)[0].size)


def trigger(panel, text):
    """Runs the command, or the item of a command's menu, that has this text."""
    actions = [item for action in panel.commands() for item in (action.menu().actions() if action.menu() else [action])]
    next(action for action in actions if action.text() == text).trigger()
