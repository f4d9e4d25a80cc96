"""`--json`: a comparison or a profile for other programs. docs/cli.md describes the fields."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from onnxscope.analysis.findings import Finding
from onnxscope.analysis.frames.outcome import Frame
from onnxscope.analysis.nodes import NodeReport
from onnxscope.analysis.profile import Profile
from onnxscope.analysis.report import Report
from onnxscope.analysis.samples import Spread
from onnxscope.backends import Timing
from onnxscope.formats.files import writing
from onnxscope.tensors import Difference

FORMAT = 1


def write_report(report: Report, path: Path) -> None:
    document = {
        "model": report.model,
        "verdict": report.verdict,
        "headline": report.headline,
        "blame": report.blame,
        "backends": report.backends,
        "devices": report.devices,
        "tolerance": report.tolerance,
        "outputs": {
            name: {**_difference(gap), "tolerance": gap.tolerance, "meaning": report.meanings.get(name)}
            for name, gap in report.outputs.items()
        },
        "coverage": asdict(report.coverage),
        "findings": [_finding(finding) for finding in report.findings],
        "amplified": report.amplified and _finding(report.amplified),
        "harmless": [_finding(finding) for finding in report.harmless],
        "suspects": [node.name for node in report.suspects],
        "confirmed": report.confirmed,
        "ranking": [{"id": n.id, "name": n.name, "effect": _difference(gap)} for n, gap in report.ranking.items()],
        "unmatched": [node.name for node in report.unmatched],
        "samples": report.samples and _samples(report.samples),
        "frames": [_frame(frame) for frame in report.frames] or None,
        "first_bad_frame": report.first_bad_frame,
        "texts": report.texts or None,
        "notes": report.notes,
        "nodes": [_node(node) for node in report.nodes],
    }
    _write(document, path)


def write_profile(profile: Profile, path: Path) -> None:
    nodes = [
        {
            "id": entry.node.id,
            "name": entry.node.name,
            "op": entry.node.kind,
            "placement": entry.placement,
            "time_us": _microseconds(entry.median),
            "spread_us": _microseconds(entry.spread),
            "skipped": entry.skipped,
            "compile_us": _microseconds(entry.first.compile),
            "transfer_us": _microseconds(entry.first.transfer),
        }
        for entry in profile.nodes
    ]
    document = {
        "model": profile.model,
        "backend": profile.backend,
        "device": profile.device,
        "warmup": profile.warmup,
        "time_us": _microseconds(profile.total),
        "wall_us": [_microseconds(wall) for wall in profile.walls],
        "nodes": nodes,
    }
    _write(document, path)


def _write(document: dict[str, Any], path: Path) -> None:
    with writing(path) as file:
        file.write(json.dumps({"format": FORMAT, **document}, indent=1, allow_nan=False).encode() + b"\n")


def _node(node: NodeReport) -> dict[str, Any]:
    timings: dict[str, Timing | None] = {"a": node.spent("a"), "b": node.spent("b")}
    step = node.worst
    return {
        "id": node.id,
        "name": node.name,
        "op": node.op,
        "placement": node.placement,
        "reason": {name: lane.execution.reason for name, lane in step.lanes.items() if lane.execution.reason},
        "steps": len(node.steps),
        "time_us": {lane: timing and _microseconds(timing.kernel) for lane, timing in timings.items()},
        "compile_us": {lane: timing and _microseconds(timing.compile) for lane, timing in timings.items()},
        "transfer_us": {lane: timing and _microseconds(timing.transfer) for lane, timing in timings.items()},
        "local_error": _finite(node.local_error),
        "accumulated_error": _finite(node.accumulated_error),
        "local_nonfinite": step.local and step.local.nonfinite,
        "accumulated_nonfinite": node.accumulated and node.accumulated.nonfinite,
        "suspect": node.suspect,
    }


def _samples(spread: Spread) -> dict[str, Any]:
    return {
        "worst": spread.worst.label,
        "error": {name: _finite(error) for name, error in spread.errors.items()},
        "top1": {name: {"agreeing": same, "rows": rows} for name, (same, rows) in spread.top1.items()},
        "each": [{"name": each.label, "verdict": each.verdict, **_difference(each.error)} for each in spread.outcomes],
    }


def _frame(frame: Frame) -> dict[str, Any]:
    tokens = {"kl": frame.divergence, "ids": frame.ids, "tokens": frame.tokens} if frame.ids else {}
    return {"matches": frame.matches, **_difference(frame.gap), **tokens}


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "nodes": [node.name for node in finding.nodes],
        "ids": [node.id for node in finding.nodes],
        "cause": finding.cause,
        "remedy": finding.remedy,
        "effect": finding.effect and _difference(finding.effect),
        "wrong": finding.wrong,
    }


def _difference(gap: Difference) -> dict[str, Any]:
    measures = {"error": gap.error, "max_abs": gap.max_abs, "cosine": gap.cosine, "snr_db": gap.snr}
    return {
        **{name: None if gap.incomparable else _finite(value) for name, value in measures.items()},
        "nonfinite": gap.nonfinite,
        "unequal": gap.unequal,
        "incomparable": gap.incomparable or None,
        "part": (part := gap.part)
        and {"axis": part.axis, "indices": part.indices, "error": _finite(part.error), "words": part.words},
    }


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _microseconds(seconds: float) -> float:
    return round(seconds * 1e6, 3)
