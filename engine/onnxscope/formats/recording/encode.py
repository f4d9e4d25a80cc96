"""From the engine's records to the file's layout. decode.py goes the other way."""

import math
from dataclasses import replace

from onnx import helper

from onnxscope.analysis.findings import Finding
from onnxscope.analysis.report import Report
from onnxscope.analysis.samples import Outcome
from onnxscope.analysis.verdict.coverage import Coverage
from onnxscope.debugger import LaneRecord, StepRecord
from onnxscope.formats.recording import schema
from onnxscope.lanes.flow import Stack
from onnxscope.tensors import Difference, Precision, Statistics, Summary

PRECISIONS: dict[Precision, schema.Precision] = {
    Precision.FP32: "fp32",
    Precision.TF32: "tf32",
    Precision.BF16: "bf16",
    Precision.FP16: "fp16",
    Precision.COARSE: "coarse",
}


def step(record: StepRecord, shaders: dict[str, int]) -> schema.Step:
    """`shaders` numbers each source when it is first met."""
    return schema.Step(
        node=record.node.id,
        lanes={name: _run(lane, shaders) for name, lane in record.lanes.items()},
        precision=PRECISIONS[record.precision],
        tolerance=record.tolerance,
        stack=stack(record.stack),
        local=difference(record.local) if record.local else None,
        accumulated=difference(record.accumulated) if record.accumulated else None,
        incoming=difference(record.incoming) if record.incoming else None,
        differences=[difference(each) if each else None for each in record.differences],
        note=record.note,
        edited=record.edited,
        frame=record.frame,
    )


def report(found: Report) -> schema.Report:
    judged = outputs = {name: difference(gap) for name, gap in found.outputs.items()}
    wholes = (replace(gap, part=None, tolerance=None) for gap in found.outputs.values())
    if found.verdict != "match" and all(whole.within(found.tolerance) for whole in wholes):
        outputs = dict.fromkeys(judged, schema.Difference(incomparable=found.summary.rstrip(".")))
    return schema.Report(
        outputs=outputs,
        judged=None if outputs is judged else judged,
        blame=list(map(_finding, found.findings)),
        amplified=_finding(found.amplified) if found.amplified else None,
        foreign=found.outside_cause,
        harmless=list(map(_finding, found.harmless)),
        notes=list(found.notes),
        confirmed=found.confirmed,
        ranking=[schema.Ranked(node=node.id, effect=difference(gap)) for node, gap in found.ranking.items()],
        unmatched=[node.id for node in found.unmatched],
        samples=list(map(_sample, found.samples.outcomes)) if found.samples else [],
        coverage=_coverage(found.coverage),
        meanings=dict(found.meanings),
        frames=[
            schema.FrameResult(difference(f.gap), f.matches, f.divergence, dict(f.ids), dict(f.tokens))
            for f in found.frames
        ],
        texts=dict(found.texts),
    )


def stack(levels: Stack) -> list[schema.Frame]:
    return [schema.Frame(node=level.node.id, body=level.body, iteration=level.iteration) for level in levels]


def summary(found: Summary) -> schema.Summary:
    return schema.Summary(
        description=found.description,
        element_type=None if found.dtype is None else helper.np_dtype_to_tensor_dtype(found.dtype),
        shape=None if found.shape is None else list(map(int, found.shape)),
        statistics=_statistics(found.statistics) if found.statistics else None,
    )


def difference(gap: Difference) -> schema.Difference:
    return schema.Difference(
        error=_real(gap.error),
        max_abs=_real(gap.max_abs),
        cosine=_real(gap.cosine),
        nonfinite=gap.nonfinite,
        unequal=gap.unequal,
        exact=gap.exact,
        worst_at=gap.worst_at,
        incomparable=gap.incomparable,
        part=schema.Part(p.axis, list(p.indices), _real(p.error), p.words, p.worst_at) if (p := gap.part) else None,
        tolerance=gap.tolerance,
    )


def _run(lane: LaneRecord, shaders: dict[str, int]) -> schema.Run:
    execution = lane.execution
    return schema.Run(
        placement=execution.placement.value,
        kernel_seconds=max(execution.timing.kernel, 0.0),
        compile_seconds=max(execution.timing.compile, 0.0),
        transfer_seconds=max(execution.timing.transfer, 0.0),
        outputs=[summary(each) if each else None for each in lane.outputs],
        reason=execution.reason,
        shaders=[shaders.setdefault(source, len(shaders)) for source in execution.shaders],
        new_nan=lane.new_nan,
        new_inf=lane.new_inf,
    )


def _finding(finding: Finding) -> schema.Finding:
    return schema.Finding(
        nodes=[node.id for node in finding.nodes],
        step=finding.step,
        cause=finding.cause,
        remedy=finding.remedy,
        effect=difference(finding.effect) if finding.effect else None,
        wrong=finding.wrong,
    )


def _coverage(found: Coverage) -> schema.Coverage:
    return schema.Coverage(found.outputs, found.outputs_compared, found.nodes, found.nodes_checked, list(found.gaps))


def _sample(outcome: Outcome) -> schema.Sample:
    error = difference(outcome.error)
    return schema.Sample(outcome.label, error, outcome.matches, dict(outcome.top1), outcome.conclusive)


def _statistics(found: Statistics) -> schema.Statistics:
    return schema.Statistics(
        minimum=_real(found.minimum),
        maximum=_real(found.maximum),
        mean=_real(found.mean),
        deviation=_real(found.deviation),
        nans=found.nans,
        positive_infs=found.positive_infs,
        negative_infs=found.negative_infs,
        zeros=found.zeros,
        minimum_at=found.minimum_at,
        maximum_at=found.maximum_at,
        first_nonfinite_at=found.first_nonfinite_at,
    )


def _real(number: float) -> schema.Real:
    if math.isfinite(number):
        return number
    return "nan" if math.isnan(number) else "inf" if number > 0 else "-inf"
