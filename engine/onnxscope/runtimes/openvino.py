"""OpenVINO, reading the ONNX model itself. `precision=` is its precision hint; other options are its properties."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import openvino

from onnxscope.runtimes.interface import Compiled, Declined, Facts, Feeds, Kernel, Options, Runtime, Source, Unusable

_HINT = "INFERENCE_PRECISION_HINT"
_CARRIED = re.compile(r"boolean|[iu](8|16|32|64)|f(16|32|64)|dynamic")
_SWITCHES = [
    {"DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"},
    {"KV_CACHE_PRECISION": "f32"},
    {"SNIPPETS_MODE": "DISABLE"},
    {"LP_TRANSFORMS_MODE": "NO"},
    {"EXECUTION_MODE_HINT": "ACCURACY"},
]


class OpenVino(Runtime):
    def __init__(self, target: str, options: Options, probe: Callable[[Compiled], float], sample: Source) -> None:
        self._core, self._device = openvino.Core(), target.upper()
        devices = self._core.available_devices
        if self._device not in {*devices, *(device.partition(".")[0] for device in devices)}:
            raise Unusable(f"OpenVINO has no device {target!r}. Those installed are: {', '.join(devices)}")
        # A device ignores a hint that it cannot follow, so the answer is read back.
        compiled, asked = self._model(sample, options), options.get("precision") or options.get(_HINT)
        precision = compiled.get_property(_HINT).get_type_name()
        precision = precision if precision in ("f16", "bf16") else "f32"
        name = self._core.get_property(self._device, "FULL_DEVICE_NAME").strip()
        ignored = asked and asked != precision
        self.facts = Facts(
            f"OpenVINO {openvino.get_version().partition('-')[0]}, {name}",
            self._device != "CPU",
            precision,
            {} if precision == "f32" else {"precision": "f32"},
            by_default=asked != precision,
            switches=_SWITCHES,
            times_copies=self._device != "CPU",
            notes=[f"OpenVINO ignores precision={asked} on this device, and computes in {precision}."] * bool(ignored),
        )

    @staticmethod
    def installed() -> tuple[str, list[str]]:
        version = openvino.get_version().partition("-")[0]
        return f"{version} in {Path(openvino.__file__).parent}", list(openvino.Core().available_devices)

    def compile(self, model: Source, options: Options, op: str = "") -> Compiled:
        return partial(_run, self._model(model, options).create_infer_request())

    def profile(self, model: Source, options: Options, feeds: Feeds, runs: int) -> list[Kernel]:
        compiled = self._model(model, {**options, "PERF_COUNT": "YES"})
        request, means = compiled.create_infer_request(), []
        for _ in range(runs):
            _run(request, feeds)
            means.append({entry.node_name: entry.real_time.total_seconds() for entry in request.profiling_info})
        origins = {
            op.get_friendly_name(): op.get_rt_info()["originalLayersNames"].astype(str).split(",")
            for op in compiled.get_runtime_model().get_ordered_ops()
        }
        kernels = []
        for entry in request.profiling_info:
            seconds = [each[entry.node_name] for each in means]
            if self._device == "CPU":  # It tells the mean of all runs so far.
                totals = [0.0, *(mean * count for count, mean in enumerate(seconds, 1))]
                seconds = [max(totals[run + 1] - totals[run], 0.0) for run in range(runs)]
            if entry.status.name == "EXECUTED":
                kernels.append(Kernel(entry.node_type, [*origins.get(entry.node_name, ()), entry.node_name], seconds))
        return kernels

    def _model(self, model: Source, options: Options) -> Any:
        properties = {_HINT if key == "precision" else key: value for key, value in options.items()}
        try:
            compiled = self._core.compile_model(self._core.read_model(model), self._device, properties)
        except RuntimeError as error:
            raise _plain(error) from error
        for port in (*compiled.inputs, *compiled.outputs):
            if not _CARRIED.fullmatch(kind := port.get_element_type().get_type_name()):
                raise Declined(f"its Python interface does not carry {kind}")
        return compiled


def _run(request: Any, feeds: Feeds) -> tuple[Sequence[Any], float]:
    if any(not hasattr(value, "dtype") for value in feeds.values()):
        raise Declined("its Python interface carries only tensors")
    try:
        for port in request.model_inputs:
            request.set_tensor(port, openvino.Tensor(feeds[min(port.get_names() & feeds.keys())]))
        start = perf_counter()
        request.infer(share_outputs=True)
        seconds = perf_counter() - start
    except RuntimeError as error:
        raise _plain(error) from error
    return [tensor.data for tensor in request.output_tensors], seconds


def _plain(error: RuntimeError) -> RuntimeError:
    """Without the source paths that it has passed through."""
    return RuntimeError(re.sub(r"(Exception from|Check '.*' failed at) \S+:\d+:?", "", str(error)))


RUNTIME = OpenVino
