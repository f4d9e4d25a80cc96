"""onnxruntime, on a provider that is built in or that comes as a plugin.

Options go to the provider, except `optimisation=off|basic|extended|all`, `disable=OPTIMISER+OPTIMISER`,
`library=PLUGIN`, and session settings, whose names have a dot.
"""

from __future__ import annotations

import importlib
import json
import os
import pkgutil
import re
import tempfile
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from time import perf_counter
from typing import Any

from onnxscope.runtimes.interface import (
    Compiled,
    Declined,
    Facts,
    Feeds,
    Kernel,
    NoDevice,
    Options,
    Runtime,
    Source,
    Unusable,
)

CPU = "CPUExecutionProvider"
THREADED = re.compile("Conv|MatMul|Gemm|Einsum|Attention|LSTM|GRU|RNN")
"""Of hundreds of single-node models, only these get a pool of threads."""
NOT_CARRIED = re.compile(r"bfloat16|float[468]|int[24]\b|complex")

_ON_CPU = {"CPU", "Dnnl", "Xnnpack"}
_ON_CUDA = {"CUDA", "Tensorrt"}
_ALIASES = {"directml": "dml"}
_LEVELS = {"off": "DISABLE_ALL", "basic": "ENABLE_BASIC", "extended": "ENABLE_EXTENDED", "all": "ENABLE_ALL"}
_OWN = ("optimisation", "optimization", "disable", "library")
_EXACT = {"CUDA": {"use_tf32": "0"}, "CoreML": {"MLComputeUnits": "CPUOnly"}, "OpenVINO": {"precision": "FP32"}}
_SWITCHES = {
    "CPU": [{"session.x64quantprecision": "1"}],
    "WebGpu": [{"preferredLayout": "NCHW"}, {"preferredLayout": "NHWC"}, {"enableGraphCapture": "0"}],
    "CUDA": [{"prefer_nhwc": "0"}, {"fuse_conv_bias": "0"}, {"cudnn_conv_algo_search": "DEFAULT"}],
    "Tensorrt": [{"trt_fp16_enable": "0"}, {"trt_builder_optimization_level": "0"}],
    "CoreML": [{"ModelFormat": "MLProgram"}],
    "Dml": [{"disable_metacommands": "1"}],
}
_OPTIMISERS = """
AttentionFusion Avx2WeightS8ToU8Transformer BiasDropoutFusion BiasGeluFusion BiasSkipLayerNormFusion BiasSoftmaxFusion
CastChainElimination CastElimination ClipQuantRewrite CommonSubexpressionElimination ConstantSharing
ConvActivationFusion ConvAddActivationFusion ConvAddFusion ConvBNFusion ConvMulFusion DQMatMulNBitsFusion DivMulFusion
DoubleQDQPairsRemover DynamicQuantizeMatMulFusion EliminateDropout EliminateIdentity EliminateSlice
EmbedLayerNormFusion ExpandElimination FastGeluFusion FuseReluClip GatherSliceToSplitFusion GatherToSliceFusion
GeluFusion GeluFusionL1 GeluFusionL2 GemmActivationFusion GemmSumFusion GemmTransposeFusion GroupQueryAttentionFusion
LabelEncoderFusion LayerNormFusion LayerNormFusionL1 LayerNormFusionL2 MatMulActivationFusion MatMulAddFusion
MatMulIntegerToFloatFusion MatMulNBitsFusion MatMulScaleFusion MatMul_BatchNormalization_Fusion MatmulTransposeFusion
NchwcTransformer NhwcTransformer NoopElimination NotWhereFusion Pad_Fusion PreShapeNodeElimination
QDQFinalCleanupTransformer QDQPropagationTransformer QDQS8ToU8Transformer QDQSelectorActionTransformer QuickGeluFusion
ReluQuantRewrite ReshapeFusion SimplifiedLayerNormFusion SkipLayerNormFusion SliceConcatToSpaceToDepthFusion
SwiGluFusion TransposeOptimizer TransposeOptimizer_CPUExecutionProvider UnsqueezeElimination ConstantFolding
"""
"""Of several versions. onnxruntime has no list to ask for, and ignores a name that it does not know."""


@cache
def library() -> Any:
    """onnxruntime, imported with its telemetry off unless the caller has chosen otherwise."""
    quiet = os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1") != "0"
    import onnxruntime

    if quiet:
        onnxruntime.disable_telemetry_events()  # The Windows build does not read the variable.
    return onnxruntime


def explain(error: Exception) -> str:
    """The sentence in an onnxruntime error, without its codes, source paths and C++ signatures."""
    message = " ".join(str(error).split()).rpartition("Status Message: ")[2]
    message = re.sub(r"^.*\[ONNXRuntimeError\] : \d+ : \w+ : ", "", message)
    signature = r".*\)( const)?( \[with .*?\])? (?=.* was false\.)|[^(]*::\w+\(.*?\)( const)? |\S+ "
    message = re.sub(rf"\S+\.(cc|h):\d+ ({signature})(.* was false\. )?", "", message)
    return message.strip() or type(error).__name__


def _short(provider: str) -> str:
    return provider.removesuffix("ExecutionProvider")


def _plugins() -> dict[str, str]:
    """The libraries of the installed plugin packages, by provider."""
    names = (module.name for module in pkgutil.iter_modules() if module.name.startswith("onnxruntime_ep_"))
    return {module.get_ep_name(): module.get_library_path() for module in map(importlib.import_module, names)}


class OnnxRuntime(Runtime):
    def __init__(self, target: str, options: Options, probe: Callable[[Compiled], float], sample: Source) -> None:
        self._devices: list[Any] = []
        self._provider = self._find(target, options.get("library"))
        name = _short(self._provider)
        if name == "CPU" and (odd := [key for key in options if key not in _OWN and "." not in key]):
            raise Unusable(f"The CPU provider has no option {odd[0]}. It takes optimisation, disable and session.*")
        if name in _ON_CUDA and hasattr(library(), "preload_dlls"):
            library().preload_dlls()  # finds CUDA and cuDNN in NVIDIA's wheels
        loaded = self._provider in self._session(sample, options).get_providers()
        hardware = [device.device for device in self._devices]
        on_gpu = hardware[0].type.name != "CPU" if hardware else name not in _ON_CPU
        self._cuda = int(options.get("device_id", 0)) if name in _ON_CUDA and loaded else None
        # Whether TF32 or half precision is used depends on the card and the driver, so it is measured.
        error = probe(self.compile(sample, options)) if name != "CPU" else 0.0
        tf32 = name in _ON_CUDA and options.get("trt_fp16_enable", "0").lower() in ("0", "false")
        precision = "f32" if not 1e-5 < error < 1e-2 else "bf16" if error > 1e-3 else "tf32" if tf32 else "f16"
        exact = _EXACT.get(name, {})
        levels = [{"optimisation": level} for level in ("extended", "basic", "off")]
        self.facts = Facts(
            f"onnxruntime {library().__version__}, {self._provider}{', in software' * bool(hardware and not on_gpu)}",
            on_gpu,
            precision,
            {} if precision == "f32" else exact,
            by_default=not exact.keys() & options.keys(),
            switches=[*_SWITCHES.get(name, ()), *levels, {"session.disable_prepacking": "1"}],
            optimisers=_OPTIMISERS.split(),
            times_copies=on_gpu and self._cuda is None,
            notes=[] if loaded else [f"{self._provider} did not load. Install its libraries."],
        )

    @staticmethod
    def installed() -> tuple[str, list[str]]:
        providers = dict.fromkeys([*library().get_available_providers(), *_plugins()])
        names = [_short(provider).replace("WebGpu", "WebGPU") for provider in providers]
        return f"{library().__version__} in {Path(library().__file__).parent}", names

    def compile(self, model: Source, options: Options, op: str = "") -> Compiled:
        settings = library().SessionOptions()
        if op:
            settings.enable_cpu_mem_arena = settings.enable_mem_pattern = False
            settings.intra_op_num_threads = 0 if THREADED.search(op) and _short(self._provider) in _ON_CPU else 1
            settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
            if self._provider != CPU:
                settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
            if self._provider == "CUDAExecutionProvider":
                options = {"arena_extend_strategy": "kSameAsRequested", **options}
        return partial(self._run, self._session(model, options, settings), repeats=4 if op else 1)

    def profile(self, model: Source, options: Options, feeds: Feeds, runs: int) -> list[Kernel]:
        import onnx

        with tempfile.TemporaryDirectory() as folder:
            optimised = Path(folder) / "optimised.onnx"
            for saving in (True, False):
                settings = library().SessionOptions()
                settings.enable_profiling, settings.profile_file_prefix = True, str(Path(folder) / "profile")
                settings.optimized_model_filepath = str(optimised) if saving else ""
                try:
                    session = self._session(model, options, settings)
                    break
                except RuntimeError:  # A provider that compiles its part of the graph cannot save it.
                    if not saving:
                        raise
            for _ in range(runs):
                self._run(session, feeds)
            events = json.loads(Path(session.end_profiling()).read_bytes())
            nodes = onnx.load(optimised, load_external_data=False).graph.node if saving else ()
        return self._kernels(events, {node.name: list(node.output) for node in nodes})

    def _kernels(self, events: list[Any], results: dict[str, list[str]]) -> list[Kernel]:
        """A node's own event is the host's time. On a GPU the events that name it as their parent have the device's."""
        starts = sorted(event["ts"] for event in events if event["name"] == "model_run")
        found: dict[str, tuple[Any, list[float], list[float]]] = {}
        inside = 0
        for event in sorted(events, key=lambda event: (event["cat"] != "Node", event["ts"], -event["dur"])):
            details, run = event.get("args") or {}, max(bisect_right(starts, event["ts"]) - 1, 0)
            if event["cat"] == "Node" and event["name"].endswith("_kernel_time") and event["ts"] >= inside:
                entry = found.setdefault(event["name"], (details, [0.0] * len(starts), [0.0] * len(starts)))
                entry[1][run] += event["dur"] / 1e6
                inside = event["ts"] + event["dur"] * (details["op_name"] in ("If", "Loop", "Scan"))
            elif event["cat"] == "Kernel" and details.get("parent_name") in found:
                found[details["parent_name"]][2][run] += event["dur"] / 1e6
        kernels = []
        for key, (details, host, device) in found.items():
            name = key.removesuffix("_kernel_time")
            # Optimisers name a node after one that it replaces, or after that one's result, with an ending.
            names = [*results.get(name, ()), name, re.sub(r"(_token_\d+|_nchwc|_nhwc|/\w+Fusion/?)+$", "", name)]
            on_device = details["provider"] == self._provider
            kernels.append(Kernel(details["op_name"], names, device if any(device) else host, on_device))
        return kernels

    def _find(self, target: str, plugin: str | None) -> str:
        wanted = _short(target.lower().removesuffix("executionprovider"))
        wanted, built_in = _ALIASES.get(wanted, wanted), library().get_available_providers()
        if not plugin and (found := [name for name in built_in if _short(name).lower() == wanted]):
            return str(found[0])
        plugin = plugin or next((path for name, path in _plugins().items() if _short(name).lower() == wanted), None)
        if not plugin and wanted == "webgpu":
            raise ModuleNotFoundError(name="onnxruntime_ep_webgpu")
        if not plugin:
            other = " Name an environment that has it with python=PATH." * bool(target)
            installed = ", ".join(self.installed()[1])
            raise Unusable(f"This onnxruntime has no provider {target!r}.{other} Those installed are: {installed}")
        library().register_execution_provider_library(wanted, str(Path(plugin).expanduser()))
        self._devices = [each for each in library().get_ep_devices() if _short(each.ep_name).lower() == wanted][:1]
        if not self._devices:
            software = " With a software Vulkan driver, set ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1"
            raise NoDevice(
                f"The {target} provider finds no device. Install its driver.{software * (wanted == 'webgpu')}"
            )
        return str(self._devices[0].ep_name)

    def _session(self, model: Source, options: Options, settings: Any = None) -> Any:
        settings = settings or library().SessionOptions()
        settings.log_severity_level = 3
        level = options.get("optimisation") or options.get("optimization") or "all"
        if level not in _LEVELS:
            raise Unusable(f"optimisation must be one of {', '.join(_LEVELS)}, not {level!r}")
        settings.graph_optimization_level = getattr(library().GraphOptimizationLevel, f"ORT_{_LEVELS[level]}")
        for key in (key for key in options if "." in key):
            settings.add_session_config_entry(key, options[key])
        own = {key: value for key, value in options.items() if key not in _OWN and "." not in key}
        chosen = {} if self._devices else {"providers": [(self._provider, own)]}
        disabled = set(filter(None, options.get("disable", "").split("+")))
        try:
            if self._devices:
                settings.add_provider_for_devices(self._devices, own)
            session = _strict_session()(model, settings, disabled_optimizers=disabled, **chosen)
        except Exception as error:  # onnxruntime's errors share no narrower base
            if "CPU EP" in str(error):
                raise Declined(f"{self._provider} leaves it to the CPU") from error
            raise RuntimeError(explain(error)) from error
        for value in (*session.get_inputs(), *session.get_outputs()):
            if NOT_CARRIED.search(value.type):
                raise Declined(f"its Python interface does not carry {value.type}")
        return session

    def _run(self, session: Any, feeds: Feeds, repeats: int = 1) -> tuple[Sequence[Any], float]:
        try:
            ports = (*session.get_inputs(), *session.get_outputs())
            if self._cuda is None or not all(re.fullmatch(r"tensor\((?!string)\w+\)", each.type) for each in ports):
                start = perf_counter()
                return session.run(None, feeds), perf_counter() - start
            # Bound to the device beforehand, so that the time has no copies in it.
            binding = session.io_binding()
            for name, value in feeds.items():
                binding.bind_cpu_input(name, value)
            for output in session.get_outputs():
                binding.bind_output(output.name, "cuda", self._cuda)
            binding.synchronize_inputs()
            times = []
            for _ in range(repeats):  # The first allocates its results, and finds the GPU idle.
                start = perf_counter()
                session.run_with_iobinding(binding)
                times.append(perf_counter() - start)
            return binding.copy_outputs_to_cpu(), min(times)
        except Exception as error:
            raise RuntimeError(explain(error)) from error


@cache
def _strict_session() -> Any:
    """When a provider fails, onnxruntime quietly tries again on the CPU. Old versions have no argument against that."""
    never = property(lambda self: False, lambda self, value: None)
    return type("StrictSession", (library().InferenceSession,), {"_enable_fallback": never})


RUNTIME = OnnxRuntime
