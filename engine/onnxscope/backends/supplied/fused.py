"""`ort-fused[:PROVIDER]`: the whole model as it is deployed, optimisations on.

Making a tensor an output stops onnxruntime from fusing across it, and may hide the very fault that is looked for. The
outputs therefore come from the untouched model, and a tensor is kept only from a run that gave the same outputs.
"""

import json
import tempfile
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from onnxscope import text
from onnxscope.backends.cpu import runtime
from onnxscope.backends.supplied.backend import SuppliedBackend
from onnxscope.errors import InputError
from onnxscope.model import Model
from onnxscope.tensors import Array, Precision, Value, difference

_MAX_RUNS = 40

Observer = Callable[[Collection[str]], dict[str, Any]]


def open_fused(name: str, model: Model, deployed: Model, feeds: Mapping[str, Value]) -> SuppliedBackend:
    """`deployed` is the model that is run: `model` itself, or its twin, whose tensors are then matched by name."""
    provider = runtime.provider(name.partition(":")[2] or "CPU")
    proto = deployed.proto()
    with tempfile.TemporaryDirectory() as folder:
        try:
            outputs = _run(proto, provider, feeds, (), Path(folder))
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise InputError(
                f"onnxruntime cannot run {deployed.name} on {provider}: {runtime.explain(error)}"
            ) from error
        left = _left_to_cpu(Path(folder)) if provider != runtime.CPU else []
    pairs = zip(model.graph.outputs, deployed.graph.outputs, strict=False)
    named = {signature.name for signature in model.graph.outputs} <= outputs.keys()
    tensors = dict(outputs) if named else {mine.name: outputs[theirs.name] for mine, theirs in pairs}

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
    arrays: dict[str, Array] = {
        name: value
        for name, value in (seen | tensors).items()
        if isinstance(value, np.ndarray) and name in model.graph.producers
    }
    return SuppliedBackend(name, f"onnxruntime {runtime.version()}, {provider}, optimised", model, arrays, notes)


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
