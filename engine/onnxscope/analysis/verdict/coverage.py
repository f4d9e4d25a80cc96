"""What a comparison really checked, and what keeps it from being a match."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from onnxscope import text
from onnxscope.analysis import evidence
from onnxscope.analysis.nodes import NodeReport
from onnxscope.debugger import LaneName, Stepper
from onnxscope.lanes.history import Slot
from onnxscope.runtimes.ort import THREADED
from onnxscope.tensors import is_float, to_host

_MOVES = re.compile("Identity|Reshape|Flatten|Squeeze|Unsqueeze|Cast|Dropout")


@dataclass(frozen=True)
class Coverage:
    outputs: int = 0
    outputs_compared: int = 0
    nodes: int = 0
    """Those that ran, other than constants and shape arithmetic."""
    nodes_checked: int = 0
    """Those of them that lane B really computed, or has a result of."""
    gaps: tuple[str, ...] = ()
    """Each says why the verdict cannot be a match, and what to supply."""

    @property
    def summary(self) -> str:
        if not self.outputs:
            return "This recording does not say how much was checked."
        outputs = f"{self.outputs_compared:,} of {text.count(self.outputs, 'output')}"
        return f"Checked {outputs} and {self.nodes_checked:,} of {text.count(self.nodes, 'node')}."


def measure(stepper: Stepper, nodes: Sequence[NodeReport]) -> Coverage:
    work = [node for node in nodes if not (node.worst.node.static or node.worst.node.is_constant)]
    work = [node for node in work if node.placement["b"] or not node.worst.node.bodies]
    checked = [node for node in work if node.placement["b"] and "fallback" not in node.placement.values()]
    outputs, lanes = stepper.lanes["a"].outputs, stepper.lanes
    lacking = {name: [output for output in outputs if not lane.gives(output)] for name, lane in lanes.items()}
    blank = {name: why for name in outputs if (why := _blank(stepper, name))}
    gaps = [
        f"Lane {name.upper()} lacks the output {text.some(missing)}. "
        + ("Add it to the dump." if not lanes[name].can.any_inputs else "Export model B with it.")
        for name, missing in lacking.items()
        if missing
    ]
    gaps += stepper.matching.gaps if stepper.matching else ()
    gaps += _blanks(stepper, blank)
    gaps += (gap for name in lanes for gap in _idle(stepper, name, work))
    unchecked = {*blank, *(name for missing in lacking.values() for name in missing)}
    return Coverage(len(outputs), len(outputs) - len(unchecked), len(work), len(checked), tuple(gaps))


def _blank(stepper: Stepper, name: str) -> str:
    """`empty` or `NaN`, if lane A's output is nothing else."""
    slot: Slot = stepper.lanes["a"].outputs[name]
    summary = stepper.measurer.summary(slot)
    if summary.shape is None:
        return "empty" if to_host(stepper.history.value(slot)) in ([], {}) else ""
    if not math.prod(summary.shape):
        return "empty"
    found = summary.statistics
    return "NaN" if found and summary.dtype and is_float(summary.dtype) and found.nans == found.count else ""


def _blanks(stepper: Stepper, blank: dict[str, str]) -> Iterator[str]:
    outputs = stepper.lanes["a"].outputs
    if names := [name for name, why in blank.items() if why == "NaN"]:
        born = next((record for record in stepper.records if record.a and record.a.new_nan), None)
        where = evidence.birth(stepper, born, "a") if born else "The NaN comes from an input or a weight."
        yield f"Output {text.some(names)} is all NaN in both lanes. {where} Give inputs that the model is made for."
    # Beside other outputs, one that is empty whatever the data, such as an unused cache, leaves nothing unchecked.
    fed_empty = any(isinstance(value, np.ndarray) and not value.size for value in stepper.feeds.values.values())
    names = [name for name, why in blank.items() if why == "empty"]
    if len(names) < len(outputs):
        calls = {name: outputs[name].call for name in names}
        names = [name for name, call in calls.items() if call and not (call.node.static or fed_empty)]
    if names:
        yield f"Output {text.some(names)} is empty in both lanes. Give inputs on which the model finds something."


def _idle(stepper: Stepper, lane: LaneName, work: Sequence[NodeReport]) -> Iterator[str]:
    """The real work is the products and convolutions, if there are any."""
    ran = [node for node in work if node.placement[lane] and not (node.worst.node.is_random or node.worst.node.bodies)]
    real = [n for n in ran if THREADED.search(n.op)] or [n for n in ran if not _MOVES.fullmatch(n.op)] or ran
    if real and all(node.placement[lane] == "fallback" for node in real):
        reason = next(step for step in real[0].steps if lane in step.lanes).lanes[lane].execution.reason
        kinds = text.some(dict.fromkeys(node.op for node in real))
        yield (
            f"Lane {lane.upper()} ({stepper.lanes[lane].name}) did none of the real work: every {kinds} node ran on "
            f"the CPU ({reason}). Choose a lane that runs these operators, or install what this one needs."
        )
