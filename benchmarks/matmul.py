"""Kernel time of MatMul and of ResNet-50's convolutions, beside PyTorch's in fp32 with TF32 off.

Run `python benchmarks/matmul.py`. PyTorch uses CUDA if it can, and is replayed as a graph so that no Python is timed.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from onnxscope.backends.gpu.context import current_device
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.ops.linear.conv import conv
from onnxscope.backends.gpu.ops.linear.matmul import matmul
from onnxscope.backends.gpu.tensor import GpuTensor

REPEATS = 10


@dataclass(frozen=True)
class Case:
    name: str
    shapes: tuple[tuple[int, ...], ...]
    ours: Callable[..., GpuTensor]
    theirs: Callable[..., torch.Tensor]
    terms: int
    """In each output's sum."""


def product(left: tuple[int, ...], right: tuple[int, ...]) -> Case:
    return Case(f"MatMul {left} {right}", (left, right), matmul, torch.matmul, left[-1])


def convolution(batch: int, inputs: int, outputs: int, size: int, kernel: int, stride: int) -> Case:
    return Case(
        f"Conv {batch}×{inputs}×{size}² to {outputs}, {kernel}²/{stride}",
        ((batch, inputs, size, size), (outputs, inputs, kernel, kernel), (outputs,)),
        partial(conv, pads=[kernel // 2] * 4, strides=[stride] * 2),
        partial(torch.conv2d, padding=kernel // 2, stride=stride),
        inputs * kernel**2,
    )


def resnet_layers() -> Iterator[tuple[int, int, int, int, int]]:
    """The inputs, outputs, image size, kernel and stride of each of ResNet-50's 53 convolutions."""
    yield 3, 64, 224, 7, 2
    channels, size = 64, 56
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            if block == 0:
                yield channels, 4 * width, size, 1, stride
            yield channels, width, size, 1, 1
            yield width, width, size, 3, stride
            channels, size = 4 * width, size // stride
            yield width, channels, size, 1, 1


def our_time(gpu: Device, run: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        gpu.timer.start()
        run()
        times.append(gpu.timer.stop().kernel)
    return statistics.median(times)


def their_time(run: Callable[[], object]) -> float:
    def repeat() -> None:
        for _ in range(REPEATS):
            run()

    replay, wait = repeat, torch.cpu.synchronize
    if torch.cuda.is_available():
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            repeat()
        replay, wait = graph.replay, torch.cuda.synchronize
    replay()
    wait()
    start = time.perf_counter()
    replay()
    wait()
    return (time.perf_counter() - start) / REPEATS


def measure(gpu: Device, case: Case) -> tuple[float, float]:
    """Both times in seconds, once the results are seen to agree. All but the first operand are weights."""
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, np.float32) for shape in case.shapes]
    place = "cuda" if torch.cuda.is_available() else "cpu"
    ours = partial(case.ours, gpu, *(gpu.tensor(array, constant=i > 0) for i, array in enumerate(arrays)))
    theirs = partial(case.theirs, *(torch.from_numpy(array).to(place) for array in arrays))
    expected = theirs().cpu().numpy()
    if not np.linalg.norm(ours().numpy() - expected) < 1e-4 * np.linalg.norm(expected):
        raise SystemExit(f"{case.name}: the results differ.")
    times = our_time(gpu, ours), their_time(theirs)
    figures = (f"{t * 1e6:10.1f} µs {2e-12 * expected.size * case.terms / t:6.2f} TFLOP/s" for t in times)
    print(f"{case.name:42}", *figures, f"{times[1] / times[0]:5.0%}")
    return times


def main() -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    gpu = current_device()
    print(f"onnxscope on {gpu.description}, PyTorch, and our rate as a share of theirs")
    for size in (512, 1024) if gpu.software else (1024, 4096):
        measure(gpu, product((size, size), (size, size)))
    for inputs, outputs in ((384, 384), (384, 1536), (1536, 384)):
        measure(gpu, product((8, 128, inputs), (inputs, outputs)))
    layers = list(resnet_layers())
    for batch in (1,) if gpu.software else (1, 16):
        times = {layer: measure(gpu, convolution(batch, *layer)) for layer in dict.fromkeys(layers)}
        ours, theirs = np.sum([times[layer] for layer in layers], 0) * 1e3
        print(f"ResNet-50's convolutions at batch {batch}: {ours:.2f} ms, and PyTorch {theirs:.2f} ms")


if __name__ == "__main__":
    main()
