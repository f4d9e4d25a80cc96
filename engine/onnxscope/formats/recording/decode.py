"""From the file's layout to the engine's records. What does not fit together raises LookupError or ValueError."""

import math
from collections.abc import Sequence

from onnx import helper

from onnxscope.analysis.findings import Finding
from onnxscope.analysis.frames.outcome import Frame
from onnxscope.analysis.nodes import by_node
from onnxscope.analysis.report import Report
from onnxscope.analysis.samples import Outcome, Spread
from onnxscope.analysis.verdict.coverage import Coverage
from onnxscope.backends import Execution, Placement, Timing
from onnxscope.debugger import LaneRecord, StepRecord
from onnxscope.formats.recording import encode, schema
from onnxscope.lanes.flow import Level, Stack
from onnxscope.model import Model
from onnxscope.tensors import Difference, Statistics, Summary
from onnxscope.tensors.difference import Part

PRECISIONS = {word: precision for precision, word in encode.PRECISIONS.items()}


def step(index: int, document: schema.Document, model: Model) -> StepRecord:
    entry = document.steps[index]
    node = model.nodes[entry.node]
    lanes = {name: _lane(run, document.shaders) for name, run in entry.lanes.items()}
    lengths = {len(node.outputs), *(len(lane.outputs) for lane in lanes.values())}
    if lanes.keys() - document.lanes.keys() or len(lengths) > 1 or len(entry.differences) not in (0, *lengths):
        raise ValueError(f"step {index} does not fit its node")
    if entry.frame - (document.steps[index - 1].frame if index else 0) not in (0, bool(index)):
        raise ValueError(f"step {index} is in a frame out of order")
    for position, gap in enumerate(entry.differences):
        check_worst(gap, [run.outputs[position] for run in entry.lanes.values()])
    return StepRecord(
        index=index,
        node=node,
        stack=stack(entry.stack, model),
        a=lanes.get("a"),
        b=lanes.get("b"),
        precision=PRECISIONS[entry.precision],
        tolerance=entry.tolerance,
        local=difference(entry.local) if entry.local else None,
        accumulated=difference(entry.accumulated) if entry.accumulated else None,
        differences=tuple(difference(each) if each else None for each in entry.differences),
        incoming=difference(entry.incoming) if entry.incoming else None,
        note=entry.note,
        edited=entry.edited,
        frame=entry.frame,
    )


def report(entry: schema.Report, document: schema.Document, model: Model, records: Sequence[StepRecord]) -> Report:
    def finding(each: schema.Finding) -> Finding:
        return Finding(
            nodes=tuple(model.nodes[number] for number in each.nodes),
            step=records[each.step].index,
            cause=each.cause,
            remedy=each.remedy,
            effect=difference(each.effect) if each.effect else None,
            wrong=each.wrong,
        )

    outcomes = tuple(
        Outcome(each.label, difference(each.error), each.matches, each.top1, each.conclusive) for each in entry.samples
    )
    if entry.frames and len(entry.frames) != records[-1].frame + 1:
        raise ValueError("its report has other frames than its steps")
    seen = entry.coverage or schema.Coverage()
    return Report(
        model=document.model,
        backends={name: lane.backend for name, lane in document.lanes.items()},
        devices={name: lane.device for name, lane in document.lanes.items()},
        tolerance=document.tolerance,
        outputs={name: difference(gap) for name, gap in (entry.judged or entry.outputs).items()},
        nodes=by_node(records),
        findings=tuple(map(finding, entry.blame)),
        amplified=finding(entry.amplified) if entry.amplified else None,
        outside_cause=entry.foreign,
        harmless=tuple(map(finding, entry.harmless)),
        notes=tuple(entry.notes),
        confirmed=entry.confirmed,
        ranking={model.nodes[each.node]: difference(each.effect) for each in entry.ranking},
        unmatched=tuple(model.nodes[number] for number in entry.unmatched),
        samples=Spread(outcomes) if outcomes else None,
        coverage=Coverage(seen.outputs, seen.outputs_compared, seen.nodes, seen.nodes_checked, tuple(seen.gaps)),
        meanings={name: words for name, words in entry.meanings.items() if name in entry.outputs},
        frames=tuple(Frame(difference(f.error), f.matches, f.divergence, f.ids, f.tokens) for f in entry.frames),
        texts=entry.texts,
    )


def stack(levels: Sequence[schema.Frame], model: Model) -> Stack:
    found = tuple(Level(model.nodes[level.node], level.body, level.iteration) for level in levels)
    if any(level.body not in level.node.bodies for level in found):
        raise ValueError("a call stack names a body that its node lacks")
    return found


def summary(entry: schema.Summary) -> Summary:
    if entry.element_type is None or entry.shape is None:
        return Summary(entry.description)
    statistics = _statistics(entry.statistics, math.prod(entry.shape)) if entry.statistics else None
    dtype = helper.tensor_dtype_to_np_dtype(entry.element_type)
    return Summary(entry.description, dtype, tuple(entry.shape), statistics)


def difference(entry: schema.Difference) -> Difference:
    return Difference(
        error=float(entry.error),
        max_abs=float(entry.max_abs),
        cosine=float(entry.cosine),
        nonfinite=entry.nonfinite,
        unequal=entry.unequal,
        exact=entry.exact,
        worst_at=entry.worst_at,
        incomparable=entry.incomparable,
        part=Part(p.axis, tuple(p.indices), float(p.error), p.words, p.worst_at) if (p := entry.part) else None,
        tolerance=entry.tolerance,
    )


def check_worst(gap: schema.Difference | None, sides: Sequence[schema.Summary | None]) -> None:
    """Views go to the worst element, so there must be one."""
    counts = [math.prod(side.shape) for side in sides if side and side.shape is not None]
    if gap and gap.worst_at and counts and gap.worst_at >= min(counts):
        raise ValueError("a difference points outside its tensor")


def _lane(run: schema.Run, shaders: Sequence[str]) -> LaneRecord:
    timing = Timing(kernel=run.kernel_seconds, compile=run.compile_seconds, transfer=run.transfer_seconds)
    execution = Execution(Placement(run.placement), timing, run.reason, tuple(shaders[at] for at in run.shaders))
    outputs = tuple(summary(each) if each else None for each in run.outputs)
    return LaneRecord(execution, outputs, new_nan=run.new_nan, new_inf=run.new_inf)


def _statistics(entry: schema.Statistics, count: int) -> Statistics:
    if any(at >= count for at in (entry.minimum_at, entry.maximum_at, entry.first_nonfinite_at) if at is not None):
        raise ValueError("a statistic points outside its tensor")
    return Statistics(
        count=count,
        nans=entry.nans,
        positive_infs=entry.positive_infs,
        negative_infs=entry.negative_infs,
        zeros=entry.zeros,
        minimum=entry.minimum if isinstance(entry.minimum, int) else float(entry.minimum),
        maximum=entry.maximum if isinstance(entry.maximum, int) else float(entry.maximum),
        mean=float(entry.mean),
        deviation=float(entry.deviation),
        minimum_at=entry.minimum_at,
        maximum_at=entry.maximum_at,
        first_nonfinite_at=entry.first_nonfinite_at,
    )
