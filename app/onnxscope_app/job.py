"""What the user asked to debug, as the command line hands it to a command or to the window."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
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

    @property
    def label(self) -> str:
        """Tells one sample from another."""
        return self.inputs_file.name if self.inputs_file else "given inputs" if self.inputs else f"seed {self.seed}"

    def samples(self, model: Model) -> list[Job]:
        """A job for each sample where `inputs_file` is a folder of samples; otherwise this one."""
        from onnxscope.inputs.folders import samples

        paths = samples(model, self.inputs_file) if self.inputs_file else []
        return [replace(self, inputs_file=path) for path in paths] or [self]

    def feeds(self, model: Model) -> Feeds:
        from onnxscope.inputs import prepare, read_inputs
        from onnxscope_resources import demo

        first, *others = self.samples(model)
        given = read_inputs(model, first.inputs_file, self.inputs)
        feeds = prepare(model, {**demo.inputs(), **given} if self.model == DEMO else given, self.dims, self.seed)
        choice = [f"Used {first.label}, the first of {len(others) + 1:,} samples in {self.label}."] if others else []
        return replace(feeds, remarks=(*choice, *feeds.remarks))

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
