"""What a comparison really checked, and what keeps it from being a match."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from onnxscope import text
from onnxscope.analysis.checks import birth
from onnxscope.analysis.nodes import NodeReport
from onnxscope.debugger import LaneName, Stepper
from onnxscope.lanes.history import Slot
from onnxscope.lanes.lane import Lane
from onnxscope.operators.table import Kind, operator
from onnxscope.runtimes.child import Failure
from onnxscope.tensors import summarise, to_host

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


def _supply(lane: Lane) -> str:
    """A runtime lacks outputs when it has failed, which is a finding of its own."""
    if lane.deployment and isinstance(lane.deployment.untouched, Failure):
        return ""
    return " Export model B with it." if lane.can.any_inputs else " Add it to the dump."


def measure(stepper: Stepper, nodes: Sequence[NodeReport]) -> Coverage:
    work = [node for node in nodes if not ((its := node.worst.node).static or its.is_constant)]
    work = [node for node in work if node.placement["b"] or not node.worst.node.bodies]
    checked = [node for node in work if node.placement["b"] and "fallback" not in node.placement.values()]
    outputs, lanes = stepper.lanes["a"].outputs, stepper.lanes
    lacking = {name: [output for output in outputs if not lane.gives(output)] for name, lane in lanes.items()}
    blank = {name: why for name in outputs if (why := _blank(stepper, outputs[name]))}
    gaps = [
        f"Lane {name.upper()} lacks the output {text.some(missing)}.{_supply(lanes[name])}"
        for name, missing in lacking.items()
        if missing
    ]
    gaps += stepper.matching.gaps if stepper.matching else ()
    gaps += _blanks(stepper, blank)
    gaps += (gap for name in lanes for gap in _idle(stepper, name, work))
    unchecked = {*blank, *(name for missing in lacking.values() for name in missing)}
    return Coverage(len(outputs), len(outputs) - len(unchecked), len(work), len(checked), tuple(gaps))


def _blank(stepper: Stepper, slot: Slot) -> str:
    """`empty` or `NaN`, if lane A's output is nothing else, or is only picked from NaN."""
    summaries = [stepper.measurer.summary(slot)]
    if summaries[0].shape is None:
        if (value := to_host(stepper.history.value(slot))) in ([], {}):
            return "empty"
        summaries = list(map(summarise, value if isinstance(value, list) else []))
    elif not math.prod(summaries[0].shape):
        return "empty"
    elif slot.call and slot.call.node.kind in ("ArgMax", "ArgMin", "TopK") and (scores := slot.call.inputs[0]):
        summaries = [stepper.measurer.summary(scores)]
    found = [summary.statistics for summary in summaries]
    return "NaN" if found and all(each and 0 < each.count == each.nonfinite for each in found) else ""


def _always_empty(stepper: Stepper, slot: Slot) -> bool:
    """As an unused cache is, which comes from an empty input or from constants."""
    if not slot.call or slot.call.node.static:
        return True
    empty = (each for each in slot.call.inputs if each and 0 in (stepper.measurer.summary(each).shape or ()))
    return any(_always_empty(stepper, each) for each in empty if each.constant is None)


def _blanks(stepper: Stepper, blank: dict[str, str]) -> Iterator[str]:
    outputs = stepper.lanes["a"].outputs
    names, when = [name for name, why in blank.items() if why == "NaN"], ""
    for number in stepper.lanes["a"].frames.span[:-1]:
        ends = stepper.lanes["a"].frames.ends[number].items()
        # What is no tensor would have to be computed again.
        if found := [
            n for n, s in ends if stepper.measurer.summary(s).shape is not None and _blank(stepper, s) == "NaN"
        ]:
            names, when = found, f" in frame {number}"
            break
    if names:
        born = next((record for record in stepper.records if record.a and record.a.new_nan), None)
        where = birth(stepper, born, "a") if born else "No node makes a NaN."
        advice = "Give inputs that the model is made for."
        yield f"Output {text.some(names)} is NaN or inf in both lanes{when}. {where} {advice}"
    # Beside other outputs, one that is empty whatever the data, such as an unused cache, leaves nothing unchecked.
    names = [name for name, why in blank.items() if why == "empty"]
    if (series := stepper.feeds.series) and (frame := stepper.lanes["a"].frames.span[-1]):
        names = [name for name in names if name not in series.carry or name in series.carried(frame + 1)]
    if len(names) < len(outputs):
        names = [name for name in names if not _always_empty(stepper, outputs[name])]
    if names:
        yield f"Output {text.some(names)} is empty in both lanes. Give inputs on which the model finds something."


def _idle(stepper: Stepper, lane: LaneName, work: Sequence[NodeReport]) -> Iterator[str]:
    """The real work is the products and convolutions, if there are any."""
    if not any(node.placement[lane] == "fallback" for node in work):
        return
    ran = [node for node in work if node.placement[lane] and not (node.worst.node.is_random or node.worst.node.bodies)]
    layers = [node for node in ran if operator(node.op).kind is Kind.LAYER]
    real = layers or [n for n in ran if not _MOVES.fullmatch(n.op)] or ran
    if real and all(node.placement[lane] == "fallback" for node in real):
        reason = next(step for step in real[0].steps if lane in step.lanes).lanes[lane].execution.reason
        kinds = text.some(dict.fromkeys(node.op for node in real))
        yield (
            f"Lane {lane.upper()} ({stepper.lanes[lane].name}) did none of the real work: every {kinds} node ran on "
            f"the CPU ({reason}). Choose a lane that runs these operators, or install what this one needs."
        )
