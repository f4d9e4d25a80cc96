"""What the user asked to debug, as the command line hands it to a command or to the window."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxscope.debugger import Lane, Stepper
    from onnxscope.inputs import Feeds
    from onnxscope.model import Model

DEMO = "demo"


@dataclass(frozen=True)
class Job:
    """The methods import the engine late, to keep `--help` quick."""

    model: str = DEMO
    a: str = "cpu"
    b: str | None = "gpu"
    inputs_file: Path | None = None
    inputs: Mapping[str, str] = field(default_factory=dict)
    """For each named input, a file or a literal."""
    dims: Mapping[str, int] = field(default_factory=dict)
    seed: int = 0
    memory: str | None = None
    tolerance: float | None = None
    node_tolerance: float | None = None

    def load(self) -> Model:
        from onnxscope.model import load
        from onnxscope_resources import demo

        return load(demo.build() if self.model == DEMO else Path(self.model).expanduser())

    def feeds(self, model: Model) -> Feeds:
        from onnxscope.inputs import prepare, read_inputs
        from onnxscope_resources import demo

        given = read_inputs(model, self.inputs_file, self.inputs)
        return prepare(model, {**demo.inputs(), **given} if self.model == DEMO else given, self.dims, self.seed)

    def lane(self, model: Model, feeds: Feeds) -> Lane:
        """Lane A by itself, keeping no past tensors unless a budget is given."""
        from onnxscope import backends
        from onnxscope.debugger import Lane, budget
        from onnxscope.debugger.history import History

        history = History(budget.parse(self.memory or 0))
        return Lane(model, backends.create(self.a), feeds, history)

    def stepper(self, model: Model) -> Stepper:
        from onnxscope.debugger import Stepper, budget

        return Stepper(
            model,
            self.feeds(model),
            self.a,
            self.b,
            memory=budget.parse(self.memory),
            tolerance=self.tolerance,
            node_tolerance=self.node_tolerance,
        )
