"""Times as a Chrome trace, which Perfetto opens.

Nodes are timed one at a time, so a trace lays their durations end to end: the debugger's own work between them is not
in it. Each lane is a process with one track, where a node's slice holds its compile, transfer and kernel time.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onnxscope.analysis.profile import Profile
from onnxscope.backends import Timing
from onnxscope.debugger import LaneName, Run, StepRecord
from onnxscope.formats.files import writing
from onnxscope.model import Node

Event = dict[str, Any]


@dataclass(frozen=True)
class _Slice:
    node: Node
    timing: Timing
    details: Mapping[str, Any]


def write_profile_trace(profile: Profile, path: Path) -> None:
    """One track has the medians, and another the first pass, which alone compiles and uploads weights."""
    steady, first = [], []
    for entry in profile.nodes:
        details = {"placement": str(entry.placement)}
        steady.append(_Slice(entry.node, Timing(entry.median), details | {"spread_us": round(entry.spread * 1e6, 3)}))
        first.append(_Slice(entry.node, entry.first, details))
    lane = f"{profile.backend} on {profile.device}"
    _write(profile.model, {f"Median of {len(profile.walls)}: {lane}": steady, f"First pass: {lane}": first}, path)


def write_steps_trace(stepper: Run, path: Path) -> None:
    """One track for each lane, with every step that has run."""
    tracks = {
        f"{name.upper()} {lane.name} on {lane.description}": [
            _step(record, name) for record in stepper.records if name in record.lanes
        ]
        for name, lane in stepper.lanes.items()
    }
    _write(stepper.model.name, tracks, path)


def _step(record: StepRecord, lane: LaneName) -> _Slice:
    execution = record.lanes[lane].execution
    details = {
        "step": record.index + 1,
        "placement": str(execution.placement),
        "reason": execution.reason,
        "in": " › ".join(record.place),
        "local_error": str(record.local or ""),
        "accumulated_error": str(record.accumulated or ""),
    }
    return _Slice(record.node, execution.timing, {key: value for key, value in details.items() if value})


def _write(model: str, tracks: Mapping[str, Iterable[_Slice]], path: Path) -> None:
    events = [event for number, track in enumerate(tracks.items(), 1) for event in _track(number, *track)]
    with writing(path) as file:
        file.write(json.dumps({"traceEvents": events, "otherData": {"model": model}}, allow_nan=False).encode())


def _track(number: int, title: str, slices: Iterable[_Slice]) -> Iterator[Event]:
    where = {"pid": number, "tid": number}
    yield {"ph": "M", "name": "process_name", **where, "args": {"name": title}}
    yield {"ph": "M", "name": "thread_name", **where, "args": {"name": "nodes"}}

    def span(name: str, category: str, start: int, ticks: int) -> Event:
        return {"ph": "X", "name": name, "cat": category, **where, "ts": start / 8, "dur": ticks / 8}

    # Eighths of a microsecond are exact both as floats and as nanoseconds, so rounding cannot make slices overlap.
    clock = 0
    for each in slices:
        seconds = {"compile": each.timing.compile, "transfer": each.timing.transfer, "kernel": each.timing.kernel}
        parts = {part: ticks for part, spent in seconds.items() if (ticks := round(spent * 8e6)) > 0}
        if parts:
            details = {"id": each.node.id, "op": each.node.kind, **each.details}
            yield span(each.node.name, "node", clock, sum(parts.values())) | {"args": details}
        for part, ticks in parts.items():
            yield span(each.node.kind if part == "kernel" else part, part, clock, ticks)
            clock += ticks
