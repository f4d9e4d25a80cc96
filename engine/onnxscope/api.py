"""The public Python API. Whatever is here keeps working in every later release."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from onnxscope import waiting
from onnxscope.analysis.nodes import NodeReport
from onnxscope.analysis.report import Report, conclude, finish
from onnxscope.backends.gpu.caller import preserving_context
from onnxscope.debugger import LaneName, Stepper, breakpoints
from onnxscope.debugger.run import Motion, Place
from onnxscope.errors import InputError
from onnxscope.inputs import Feeds, prepare
from onnxscope.lanes import budget
from onnxscope.lanes.opening import open_lane
from onnxscope.lanes.spec import default_b
from onnxscope.model import Model, ModelSource, load
from onnxscope.tensors import Array, Value, to_host

Inputs = Mapping[str, Any] | None

DEFAULT = "default"
"""As lane B: `gpu`, or `cpu` if there is a second model."""


@preserving_context()
def run(model: ModelSource, inputs: Inputs = None, on: str = "gpu", strict: bool = False) -> dict[str, Any]:
    """The model's outputs by name. With `strict`, a node that would fall back to the CPU raises FallbackError."""
    lane = open_lane(*_open(model, inputs), on)
    with closing(lane.backend):
        return {name: _copy(value) for name, value in lane.run_alone(strict=strict).items()}


def compare(
    model: ModelSource,
    inputs: Inputs = None,
    a: str = "cpu",
    b: str = DEFAULT,
    *,
    model_b: ModelSource | None = None,
    tolerance: float | None = None,
    node_tolerance: float | None = None,
    prompt: str | None = None,
    tokenizer: str | PathLike[str] | None = None,
    frames: int | None = None,
    carry: Mapping[str, str] | None = None,
) -> Report:
    """Runs both lanes to the end, holding only live tensors. The report has `.verdict`, `.blame` and `.nodes`."""
    lanes: dict[str, Any] = {"model_b": model_b, "tolerance": tolerance, "node_tolerance": node_tolerance}
    series: dict[str, Any] = {"prompt": prompt, "tokenizer": tokenizer, "frames": frames, "carry": carry}
    with Debugger(model, inputs, a, b, 0, **lanes, **series) as debugger, preserving_context():
        return finish(debugger._stepper)


class Sources(dict[str, Array]):
    """By an input's name, an integer array with a row for each element."""

    exact = True
    """False if these are only all that may have been read."""


class Debugger:
    """Steps lane A and, unless `b` is None, lane B. Every move returns the step at the cursor, or None at the start."""

    @preserving_context()
    def __init__(
        self,
        model: ModelSource,
        inputs: Inputs = None,
        a: str = "cpu",
        b: str | None = DEFAULT,
        memory: str | int | None = None,
        *,
        model_b: ModelSource | None = None,
        tolerance: float | None = None,
        node_tolerance: float | None = None,
        prompt: str | None = None,
        tokenizer: str | PathLike[str] | None = None,
        frames: int | None = None,
        carry: Mapping[str, str] | None = None,
    ) -> None:
        vocabulary = None if tokenizer is None else Path(tokenizer).expanduser()
        self._open: Stepper | None = Stepper(
            *_open(model, inputs, prompt=prompt, tokenizer=vocabulary, frames=frames, carry=carry),
            a,
            default_b(twin=model_b is not None) if b == DEFAULT else b,
            model_b=None if model_b is None else load(model_b),
            memory=budget.parse(memory),
            tolerance=tolerance,
            node_tolerance=node_tolerance,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @preserving_context()
    def close(self) -> None:
        if self._open:
            self._open.close()
        self._open = None

    @property
    def cursor(self) -> int:
        """How many steps are done."""
        return self._stepper.cursor

    @property
    def finished(self) -> bool:
        return self._stepper.finished

    @property
    def frame(self) -> int:
        """Which run of a series the step at the cursor is in, counted from 0."""
        return self._stepper.current.frame if self._stepper.current else 0

    @property
    def call_stack(self) -> list[str]:
        """The If, Loop, Scan and function calls around the step at the cursor, outermost first."""
        return [str(level) for level in self._stepper.current.stack] if self._stepper.current else []

    def step(self) -> NodeReport | None:
        """Runs the next node, with all of its body if it has one."""
        return self._follow(self._stepper.step_over())

    def step_into(self) -> NodeReport | None:
        return self._follow(self._stepper.step_into())

    def step_out(self) -> NodeReport | None:
        return self._follow(self._stepper.step_out())

    def step_back(self) -> NodeReport | None:
        self._stepper.step_back()
        return self._follow(iter(()))

    def jump(self, cursor: int) -> NodeReport | None:
        """Goes, forwards or back, to where this many steps are done."""
        return self._follow(self._stepper.jump(operator.index(cursor)))

    def run_to(self, node: str) -> NodeReport | None:
        """Stops when the node, given by name or as `#id`, has run; or earlier, at a breakpoint."""
        return self._follow(self._stepper.run_to(self._stepper.model.find(node)))

    def run(self) -> NodeReport | None:
        """To the next breakpoint, or to the end."""
        return self._follow(self._stepper.run())

    def break_on(
        self,
        *,
        node: str | None = None,
        op: str | None = None,
        pattern: str | None = None,
        nonfinite: bool = False,
        suspect: bool = False,
        statistic: str | None = None,
        above: float = math.inf,
        below: float = -math.inf,
    ) -> None:
        """Adds a breakpoint for each condition given. A run stops after the step that meets one."""
        if op and not any(op in (each.op, each.kind) for each in self._stepper.model.nodes.values()):
            raise InputError(f"{self._stepper.model.name} has no {op} node.")
        chosen = [
            node and breakpoints.at_node(self._stepper.model.find(node)),
            op and breakpoints.on_op(op),
            pattern and breakpoints.on_name(pattern),
            nonfinite and breakpoints.on_nonfinite(),
            suspect and breakpoints.on_suspect(),
            statistic and breakpoints.on_statistic(statistic, above, below),
        ]
        if not any(chosen):
            raise InputError("break_on needs a condition: node, op, pattern, nonfinite, suspect or statistic.")
        self._stepper.breakpoints += [point for point in chosen if isinstance(point, breakpoints.Breakpoint)]

    def clear_breakpoints(self) -> None:
        self._stepper.breakpoints.clear()

    @waiting.orderly()
    @preserving_context()
    def tensor(self, name: str, lane: LaneName | None = None) -> Any:
        """A copy of an input, a weight or a result up to the cursor. The lane is B by default, or A if it is alone."""
        place = Place(name, lane or self._default_lane, self.cursor - 1)
        ((_, value),) = self._stepper.gather([place], waiting.heed)
        return _copy(value)

    @waiting.orderly()
    @preserving_context()
    def sources(self, tensor: str, index: int | Sequence[int]) -> Sources:
        """For each input of the node that makes `tensor`, the indices of the elements that this one comes from."""
        from onnxscope.analysis.trace import explain

        try:
            at = [operator.index(each) for each in np.atleast_1d(np.array(index, object))]
        except TypeError:
            raise InputError(f"An index is whole numbers, one for each axis, not {index!r}.") from None
        found, exact = explain.sources(self._stepper, tensor, at)
        sources = Sources({name: source.indices for name, source in found.items()})
        sources.exact = exact
        return sources

    @waiting.orderly()
    @preserving_context()
    def set_tensor(self, name: str, value: Any, lane: LaneName | None = None) -> None:
        """Replaces it in one lane, and recomputes what follows up to the cursor. A single number fills it."""
        self._follow(self._stepper.edit(name, lane or self._default_lane, value))

    @property
    def edits(self) -> list[tuple[str, str]]:
        """The tensor and the lane of each `set_tensor` in force, oldest first."""
        return [(edit.name, edit.lane) for edit in self._stepper.edits]

    @waiting.orderly()
    @preserving_context()
    def undo(self) -> None:
        """Takes back the last `set_tensor`."""
        self._follow(self._stepper.undo())

    @waiting.orderly()
    @preserving_context()
    def report(self) -> Report:
        """Runs to the end, past any breakpoints, and concludes as `compare` does."""
        self._follow(self._stepper.finish())
        return conclude(self._stepper, waiting.heed)

    @property
    def _stepper(self) -> Stepper:
        if self._open is None:
            raise InputError("This debugger is closed.")
        return self._open

    @property
    def _default_lane(self) -> LaneName:
        return "b" if "b" in self._stepper.lanes else "a"

    @waiting.orderly()
    @preserving_context()
    def _follow(self, motion: Motion) -> NodeReport | None:
        for _ in motion:
            waiting.heed()
        return NodeReport.of([self._stepper.current]) if self._stepper.current else None


def _open(model: ModelSource, inputs: Inputs, **series: Any) -> tuple[Model, Feeds]:
    if not isinstance(inputs, Mapping | None):
        raise InputError(f"The inputs must be a dict of arrays by name, not a {type(inputs).__name__}.")
    if not isinstance(series.get("carry"), Mapping | None):
        raise InputError("carry must be a dict that gives the input for each output.")
    loaded = load(model)
    feeds = prepare(loaded, inputs, **series)
    if inputs and feeds.generated:
        warnings.warn(f"Not every input was given. {feeds.notes[len(feeds.remarks)]}", stacklevel=4)
    return loaded, feeds


def _copy(value: Value) -> Any:
    """The engine's tensors are immutable, so callers get their own."""
    host = to_host(value)
    if isinstance(host, list):
        return [_copy(item) for item in host]
    return host.copy() if isinstance(host, np.ndarray) else host
