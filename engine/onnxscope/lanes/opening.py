"""From lane specs, and perhaps a second model, to lanes. Each kind is imported only if it is asked for."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from onnxscope.backends import Backend
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.errors import InputError
from onnxscope.inputs import Feeds
from onnxscope.lanes.history import History
from onnxscope.lanes.lane import Lane
from onnxscope.lanes.matching import PartialBackend
from onnxscope.lanes.script import Script
from onnxscope.lanes.spec import LaneSpec
from onnxscope.model import Model

if TYPE_CHECKING:
    from onnxscope.lanes.deployment import Deployment


def open_lane(model: Model, feeds: Feeds, spec: str | LaneSpec, memory: int = 0) -> Lane:
    return open_lanes(model, None, feeds, [LaneSpec.parse(spec)], History(memory))[0]


def open_lanes(
    model: Model, twin: Model | None, feeds: Feeds, specs: list[LaneSpec], history: History, idle_bytes: int = 0
) -> list[Lane]:
    """Lane A, and perhaps B, which runs `twin` if there is one. `idle_bytes` limits what a GPU keeps for reuse."""
    model.require_weights()
    if twin and not specs[1:]:
        raise InputError("A second model needs a second lane, but lane B is none.")
    if twin and not specs[1].can.any_inputs:
        raise InputError("Lane B is either a dump or a second model, not both.")
    if feeds.series and feeds.series.count > 1:
        feeds, specs = _for_series(feeds, specs)
    backends: dict[int, Backend] = {}
    deployments: dict[int, Deployment] = {}
    with ExitStack() as opened:
        for place, spec in sorted(enumerate(specs), key=lambda entry: entry[1].can.any_inputs):
            second = twin if place else None
            if not spec.can.any_inputs:  # It comes first, as its inputs may become those of the other lane.
                from onnxscope.lanes.sources.dump import open_dump

                backends[place], feeds = open_dump(spec.target, model, feeds)
                continue
            if spec.runtime:
                from onnxscope.lanes.deployment import Deployment

                deployments[place] = Deployment(spec, model, second, feeds)
                opened.callback(deployments[place].child.close)
            backends[place] = _backend(spec, model, second, feeds, deployments.get(place), idle_bytes)
        opened.pop_all()
    partial = (each for _, each in sorted(backends.items()) if isinstance(each, PartialBackend))
    context = {node: names for each in partial for node, names in each.matching.context.items()}
    lanes = [
        Lane(model, backends[place], feeds, history, spec, context, deployments.get(place))
        for place, spec in enumerate(specs)
    ]
    for lane in lanes[1:]:
        lane.follow(lanes[0].trips)
        lane.schedules = lanes[0].schedules
    if feeds.series:
        script = Script(feeds.series, [feeds.values])
        for lane in lanes:
            lane.frames.play(script, leads=lane is lanes[0])
    return lanes


def _for_series(feeds: Feeds, specs: list[LaneSpec]) -> tuple[Feeds, list[LaneSpec]]:
    if dumps := [spec for spec in specs if not spec.can.any_inputs]:
        raise InputError(f"{dumps[0]} has the tensors of one run, so it cannot be compared over frames.")
    notes = (f"{spec} holds one run, so the frames run on {spec.stepped}." for spec in specs if spec != spec.stepped)
    return replace(feeds, remarks=(*feeds.remarks, *notes)), [spec.stepped for spec in specs]


def _backend(
    spec: LaneSpec, model: Model, twin: Model | None, feeds: Feeds, deployment: Deployment | None, idle_bytes: int
) -> Backend:
    if deployment and not spec.can.reruns:
        from onnxscope.lanes.sources.whole import WholeRun

        return WholeRun(model, deployment)
    if twin:
        from onnxscope.lanes.twin.backend import TwinBackend

        return TwinBackend(model, twin, feeds, _backend(spec, twin, None, feeds, deployment, idle_bytes))
    if deployment:
        from onnxscope.lanes.nodewise import NodewiseBackend

        return NodewiseBackend(deployment)
    if spec.can.needs_opengl:
        from onnxscope.backends.gpu.backend import GpuBackend

        return GpuBackend(half=spec.name == "gpu-fp16", idle_bytes=idle_bytes or None)
    return CpuBackend(reference_only=spec.name == "numpy")
