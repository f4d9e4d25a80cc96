"""`ort-fused[:PROVIDER]`: the whole model as it is deployed, optimisations on.

Making a tensor an output stops onnxruntime from fusing across it, and may hide the very fault that is looked for. The
outputs therefore come from the untouched model, and a tensor is kept only from a run that gave the same outputs.
"""

import json
import tempfile
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import onnx

from onnxscope import text
from onnxscope.backends.cpu import runtime
from onnxscope.errors import InputError
from onnxscope.inputs import Feeds
from onnxscope.lanes.matching import pair_by_name_or_position, twin_feeds
from onnxscope.lanes.sources.source import Source
from onnxscope.model import Model
from onnxscope.tensors import Precision, Value, difference, is_float

_MAX_RUNS = 40

Observer = Callable[[Collection[str]], dict[str, Any]]


def open_fused(target: str, model: Model, deployed: Model, given: Feeds) -> Source:
    """`deployed` is the model that is run: `model` itself, or its twin, whose tensors are then matched by name."""
    mine, theirs = ([output.name for output in each.graph.outputs] for each in (model, deployed))
    pairs, feeds = pair_by_name_or_position(mine, theirs, "outputs"), twin_feeds(model, deployed, given)[1].values
    provider = runtime.provider(target or "CPU")
    proto = deployed.proto()
    with tempfile.TemporaryDirectory() as folder:
        try:
            outputs = _run(proto, provider, feeds, (), Path(folder))
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise InputError(
                f"onnxruntime cannot run {deployed.name} on {provider}: {runtime.explain(error)}"
            ) from error
        left = _left_to_cpu(Path(folder)) if provider != runtime.CPU else []
    tensors = outputs | {mine: outputs[theirs] for mine, theirs in pairs.items()}

    wanted = [
        name
        for name, node in model.graph.producers.items()
        if not node.static and name in deployed.graph.producers and name not in outputs
    ]
    seen, disturbing, unseen = _observe(lambda names: _run(proto, provider, feeds, names), outputs, wanted)
    notes = []
    if disturbing or unseen:
        hidden = f"{text.some(disturbing)} must stay hidden" if disturbing else "some tensors must stay hidden"
        untried = f" {text.count(unseen, 'tensor')} were not tried within {_MAX_RUNS} runs." if unseen else ""
        notes.append(f"Observing changes the result, since it stops a fusion: {hidden}.{untried}")
    elif wanted:
        notes.append("Observing every tensor leaves the result as it is.")
    if left:
        notes.append(f"{provider} left {text.count(len(left), 'node')} to onnxruntime's CPU: {text.some(left)}.")
    precision = _precision(deployed) if deployed is not model else Precision.FP32
    if precision is Precision.COARSE:
        notes.append("Model B is quantised. With -b cpu, its nodes are ranked by their effect on the outputs.")
    results = {name: value for name, value in (seen | tensors).items() if name in model.graph.producers}
    description = f"onnxruntime {runtime.version()}, {provider}, optimised"
    return Source(description, model, results, notes, precision)


def _precision(twin: Model) -> Precision:
    """A converted model's tensors need not show it: those that keep their names are often float32."""
    if any(node.is_quantised for node in twin.nodes.values()):
        return Precision.COARSE
    floats = (weight.dtype for weight in twin.graph.constants.values() if is_float(weight.dtype))
    return reduce(Precision.lower, map(Precision.of, floats), Precision.FP32)


def _observe(run: Observer, outputs: Mapping[str, Any], wanted: Sequence[str]) -> tuple[dict[str, Any], list[str], int]:
    """The tensors that can be watched, those that cannot, and how many were left untried."""
    seen: dict[str, Any] = {}
    disturbing: list[str] = []
    waiting = deque([wanted] if wanted else [])
    for _ in range(_MAX_RUNS):
        if not waiting:
            break
        names = waiting.popleft()
        try:
            values = run(names)
        except Exception:  # a type that cannot be an output, say
            values = {}
        if values and all(
            difference(outputs[name], values[name]).within(Precision.FP32.node_tolerance) for name in outputs
        ):
            seen |= {name: values[name] for name in names}
        elif len(names) == 1:
            disturbing += names
        else:
            waiting += names[: len(names) // 2], names[len(names) // 2 :]
    return seen, disturbing, sum(map(len, waiting))


def _run(
    proto: onnx.ModelProto, provider: str, feeds: Mapping[str, Value], exposed: Collection[str], log: Path | None = None
) -> dict[str, Any]:
    library = runtime.library()
    options = library.SessionOptions()
    options.log_severity_level = 4
    if log and provider != runtime.CPU:
        options.enable_profiling, options.profile_file_prefix = True, str(log / "profile")
    declared = len(proto.graph.output)
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in exposed)
    try:
        compiled = library.InferenceSession(proto.SerializeToString(), options, providers=[provider])
    finally:
        del proto.graph.output[declared:]
    results = compiled.run(None, dict(feeds))
    compiled.end_profiling()
    return {output.name: value for output, value in zip(compiled.get_outputs(), results, strict=True)}


def _left_to_cpu(log: Path) -> list[str]:
    events = [event for file in log.iterdir() for event in json.loads(file.read_bytes())]
    on_cpu = (event["name"] for event in events if event.get("args", {}).get("provider") == runtime.CPU)
    return [name.removesuffix("_kernel_time") for name in on_cpu]
