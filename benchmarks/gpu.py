"""Whole models, bandwidth and measures on a hardware GPU, each beside its peer. Prints a markdown table.

python benchmarks/gpu.py [--small]

Needs PyTorch and transformers. `--small` shrinks everything, to try the script without such a GPU.
"""

import argparse
import gc
import io
import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from typing import Any, NamedTuple

import matmul
import numpy as np
import onnx
import torch
import transformers
from peers import ROOM, Passes, header, in_turn, judged, median, require_agreement, row, seconds
from torch.nn import functional

import onnxscope
from onnxscope.analysis.profile import profile
from onnxscope.backends.gpu.backend import GpuBackend
from onnxscope.backends.gpu.context import current_device
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.model import make_node
from onnxscope.tensors import difference, to_host

PLACE = "cuda" if torch.cuda.is_available() else "cpu"


class Targets(NamedTuple):
    first: float
    """This and `edit` are multiples of PyTorch's time."""
    edit: float
    compare: float
    """Seconds."""


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(*inputs)[0]


def resnet(batch: int, size: int) -> tuple[torch.nn.Module, list[torch.Tensor]]:
    model = transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000))
    return model, [torch.randn(batch, 3, size, size)]


def minilm(batch: int, tokens: int) -> tuple[torch.nn.Module, list[torch.Tensor]]:
    config = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    model = transformers.BertModel(config, add_pooling_layer=False)
    mask = torch.arange(tokens) < tokens - torch.arange(1, batch + 1)[:, None]
    return model, [torch.randint(config.vocab_size, (batch, tokens)), mask.long()]


def exported(module: torch.nn.Module, inputs: list[torch.Tensor]) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    file, names = io.BytesIO(), [f"input{i}" for i in range(len(inputs))]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, tuple(inputs), file, input_names=names, dynamo=False, opset_version=17)
    feeds = {name: tensor.numpy() for name, tensor in zip(names, inputs, strict=True)}
    return onnx.load_from_string(file.getvalue()), feeds


def idling(work: str, passes: Passes) -> None:
    """Must come before PyTorch has used CUDA, whose context keeps the GPU's clock up."""
    time.sleep(10)
    idle = profile(passes.lane, warmup=0).total
    woken = profile(passes.lane).total
    row(f"kernels of {work}, after 10 s idle", f"{idle * 1e3:.2f} ms; {woken * 1e3:.2f} ms once woken", "", "", "")


def debugging(work: str, model: onnx.ModelProto, feeds: dict[str, np.ndarray], peer: float, targets: Targets) -> None:
    """Through the public API, with the shaders compiled, and with every tensor's statistics."""
    name, value = next(iter(feeds.items()))
    firsts, edits = [], []
    for _ in range(5):
        with onnxscope.Debugger(model, feeds, a="gpu", b=None) as debugger:
            firsts.append(seconds(debugger.run))
            edits += [seconds(partial(debugger.set_tensor, name, np.roll(value, shift, -1))) for shift in (1, 2, 3)]
    for what, times, target in (("first run", firsts, targets.first), ("run after an edit", edits, targets.edit)):
        ratio = (mine := float(np.median(times))) / peer
        verdict = judged(f"{ratio:.1f}×", f"{target}×", ratio <= target)
        row(f"a `Debugger`'s {what}, {work}", f"{mine * 1e3:.1f} ms", f"PyTorch eager {peer * 1e3:.2f} ms", *verdict)
    mine = median(3, partial(seconds, partial(onnxscope.compare, model, feeds)))
    verdict = judged("", f"{targets.compare} s", mine <= targets.compare)
    row(f"`compare`, `cpu` against `gpu`, {work}", f"{mine:.2f} s", "", *verdict)


def limits(work: str, model: onnx.ModelProto, feeds: dict[str, np.ndarray], passes: Passes) -> None:
    """What those three must do however they are organised, each timed with none of the debugger around it."""
    device, weights = current_device(), passes.model.graph.weights.values()
    calls = [call for call in passes.lane.calls if not call.node.is_constant]
    values = (slot.value for call in calls for slot in call.outputs if slot)
    sizes = {value.memory: value.size for value in values if isinstance(value, GpuTensor)}.values()
    ones = np.ones(max(sizes), np.float32)

    def filling(*, whole: bool) -> None:
        """A driver finds a buffer its memory only when that is first used."""
        held = [device.tensor(weight) for weight in weights]
        for tensor in held:
            _ = tensor.buffer
        for size in sizes:
            tensor = device.empty([size], np.float32)
            device.write(tensor.buffer, ones[: size if whole else 1])
            held += [] if whole else [tensor]

    def afresh(*, whole: bool) -> float:
        device.pool.trim()
        return seconds(partial(filling, whole=whole))

    def measuring() -> None:
        results = []
        for call in calls:
            made, execution = call.run([slot and slot.value for slot in call.inputs])
            results += [(value, execution) for value in made if isinstance(value, GpuTensor)]
            for value in made:
                if isinstance(value, GpuTensor):
                    value.begin_statistics()
        for value, execution in results:
            _ = value.statistics(), execution.timing.kernel

    device.pool.limit = ROOM
    again = median(15, partial(seconds, measuring))
    first, uploads = (median(3, partial(afresh, whole=whole)) for whole in (False, True))
    on_cpu = median(3, partial(seconds, partial(onnxscope.run, model, feeds, "cpu")))
    row(f"limit of that first run: its buffers and weights alone, {work}", f"{first * 1e3:.1f} ms", "", "", "")
    row(f"limit after that edit: its dispatches and statistics alone, {work}", f"{again * 1e3:.1f} ms", "", "", "")
    parts = f"{on_cpu:.2f} s + {uploads:.2f} s"
    row(f"limit of that `compare`: `run` on `cpu`, and the uploads alone, {work}", parts, "", "", "")


def whole_model(
    work: str, model: torch.nn.Module, inputs: list[torch.Tensor], target: float, repeats: int, more: Targets | None
) -> None:
    module = FirstOutput(model).eval().requires_grad_(False)
    for parameter in module.parameters():
        if parameter.ndim == 1:  # The exporter would merge biases that are all alike.
            parameter += 0.02 * torch.randn_like(parameter)
    cold, (proto, feeds) = not current_device().programs, exported(module, inputs)
    ours = Passes(proto, feeds, "gpu")
    if cold:
        spent = f"{ours.first_wall:.2f} s (compiling {ours.first.compile:.2f})"
        row(f"first pass of {work}, no shader cache", spent, "", *judged("", "3 s", ours.first_wall <= 3))
        idling(work, ours)
    module, inputs = module.to(PLACE), [tensor.to(PLACE) for tensor in inputs]

    def theirs() -> torch.Tensor:
        with torch.inference_mode():
            result: torch.Tensor = module(*inputs)
        getattr(torch, PLACE).synchronize()
        return result

    mine, peer = in_turn(repeats, ours.again, partial(seconds, theirs))
    require_agreement(work, ours.output, theirs().cpu())
    row(
        f"{work}: {len(ours.model.nodes)} nodes, {ours.lane.history.nbytes >> 20:,} MB kept",
        f"{mine * 1e3:.2f} ms (kernels {ours.kernel * 1e3:.2f})",
        f"PyTorch eager {peer * 1e3:.2f} ms",
        *judged(f"{mine / peer:.2f}×", f"{target}×", mine <= target * peer),
    )
    if more:
        debugging(work, proto, feeds, peer, more)
        limits(work, proto, feeds, ours)


def products(sizes: tuple[int, int]) -> None:
    for size, target in zip(sizes, (0.75, 0.6), strict=True):
        with redirect_stdout(None):
            ours, theirs = matmul.measure(current_device(), matmul.product((size, size), (size, size)))
        rates = [f"{2e-12 * size**3 / spent:.1f} TFLOP/s" for spent in (ours, theirs)]
        share = theirs / ours
        row(
            f"MatMul {size}³", rates[0], f"cuBLAS {rates[1]}", *judged(f"{share:.0%}", f"{target:.0%}", share >= target)
        )


def movers(x: torch.Tensor) -> Iterator[tuple[str, str, list[Any], dict[str, Any], Callable[[], torch.Tensor]]]:
    """A name, an operator, its inputs and attributes, and the same in PyTorch."""
    images, matrix = x.reshape(1, 64, -1, 1024), x.reshape(-1, 8192)
    small, doubled = images[:, :, ::2, ::2].contiguous(), np.float32([1, 1, 2, 2])
    yield "Add", "Add", [x, x.flip(0)], {}, lambda: x + x.flip(0)
    yield "Relu", "Relu", [x], {}, x.relu
    yield "Sigmoid", "Sigmoid", [x], {}, x.sigmoid
    yield "Pad by 1", "Pad", [images, np.int64([0, 0, 1, 1] * 2)], {}, lambda: functional.pad(images, [1] * 4)
    for mode, theirs in (("nearest", "nearest"), ("linear", "bilinear")):
        peer = partial(functional.interpolate, small, scale_factor=2, mode=theirs)
        yield f"Resize ×2, {mode}", "Resize", [small, np.float32([]), doubled], {"mode": mode}, peer
    yield "Transpose, a matrix", "Transpose", [matrix], {}, matrix.t
    yield "Transpose, NCHW to NHWC", "Transpose", [images], {"perm": [0, 2, 3, 1]}, lambda: images.permute(0, 2, 3, 1)
    for name, axes in (("rows", [1]), ("columns", [0]), ("all", [0, 1])):
        yield f"ReduceSum, {name}", "ReduceSum", [matrix, np.int64(axes)], {}, partial(matrix.sum, axes, keepdim=True)
    yield "ReduceMax, rows", "ReduceMax", [matrix, np.int64([1])], {}, partial(matrix.amax, 1, keepdim=True)


def bandwidth(x: torch.Tensor, only: str = "", remark: str = "") -> None:
    """Bytes are those of the inputs and the result, once each, however many passes a kernel makes."""
    copy = 2 * x.nbytes / matmul.their_time(partial(torch.empty_like(x).copy_, x))
    backend = GpuBackend(idle_bytes=16 * x.nbytes)
    for name, op, inputs, attributes, theirs in (mover for mover in movers(x) if only in mover[0]):
        arrays = [value.cpu().numpy() if isinstance(value, torch.Tensor) else value for value in inputs]
        run = partial(backend.run, make_node(op, len(inputs), 18, **attributes), [*map(backend.hold, arrays)])
        result = to_host(run()[0][0])
        require_agreement(name, result, theirs().cpu())
        kernel = median(20, lambda run=run: run()[1].timing.kernel)
        rate = (result.nbytes + sum(array.nbytes for array in arrays)) / kernel
        verdict = judged(f"{rate / copy:.0%}", "60%", rate >= 0.6 * copy)
        work = f"{name}, {x.nbytes >> 20} MB{remark}"
        row(work, f"{rate / 1e9:,.0f} GB/s", f"a copy {copy / 1e9:,.0f} GB/s", *verdict)


def measures(a: np.ndarray) -> None:
    b = a * np.float32(1.001)
    on_a, on_b = map(current_device().tensor, (a, b))
    _ = on_a.buffer, on_b.buffer

    def ours() -> list[float]:
        on_b.memory.statistics = None
        found, gap = on_b.statistics(), difference(on_a, on_b)
        return [found.minimum, found.maximum, found.mean, found.deviation, found.nonfinite, gap.max_abs, gap.error]

    def theirs() -> list[float]:
        gaps = b - a
        error = np.sqrt(np.square(gaps).sum() / np.square(a).sum())
        return [b.min(), b.max(), b.mean(), b.std(), b.size - np.isfinite(b).sum(), np.abs(gaps).max(), error]

    for mine, peer in zip(ours(), theirs(), strict=True):
        require_agreement("Statistics", mine, peer)
    mine, peer = median(10, partial(seconds, ours)), median(3, partial(seconds, theirs))
    verdict = judged(f"{peer / mine:.0f}× faster", "50×", peer >= 50 * mine)
    row(f"statistics and error, {a.nbytes >> 20} MB", f"{mine * 1e3:.2f} ms", f"numpy {peer * 1e3:.0f} ms", *verdict)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--small", action="store_true")
    small = parser.parse_args().small
    os.environ.setdefault("MESA_SHADER_CACHE_DISABLE", "true")
    os.environ.setdefault("__GL_SHADER_DISK_CACHE", "0")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.manual_seed(0)
    print(f"{current_device().description}, PyTorch {torch.__version__} on {PLACE}\n")
    header("work", "onnxscope", "peer", "ratio", "target")
    size, tokens, repeats = (32, 16, 1) if small else (224, 128, 15)
    whole_model("ResNet-50, batch 1", *resnet(1, size), 1.0, repeats, Targets(8, 1.5, 0.2))
    whole_model(f"MiniLM, 8 × {tokens} tokens", *minilm(8, tokens), 1.5, repeats, Targets(15, 2.5, 0.5))
    whole_model("ResNet-50, batch 16", *resnet(16, size), 1.5, repeats, None)
    products((256, 128) if small else (4096, 1024))
    x = torch.randn(1 << (18 if small else 26), device=PLACE) + 1
    bandwidth(x, "nearest", ", beside the models' buffers")
    gc.collect()
    current_device().pool.trim()
    bandwidth(x)
    measures(x.cpu().numpy())


if __name__ == "__main__":
    main()
