"""A backend runs one node: tensors in, tensors and times out."""

from onnxscope.backends.protocol import Backend, Execution, Placement, Timing
from onnxscope.errors import InputError

BACKENDS = {
    "cpu": "onnxruntime, one node at a time",
    "gpu": "the OpenGL compute engine",
    "gpu-fp16": "the OpenGL engine, with every float rounded to half precision",
    "numpy": "onnx.reference alone, a second opinion",
}


def create(name: str, *, idle_bytes: int | None = None) -> Backend:
    """`idle_bytes` limits the memory that the backend keeps for reuse."""
    if name not in BACKENDS:
        raise InputError(f"There is no backend {name!r}. Choose one of: {', '.join(BACKENDS)}.")
    if name.startswith("gpu"):
        from onnxscope.backends.gpu.backend import GpuBackend

        return GpuBackend(half=name == "gpu-fp16", idle_bytes=idle_bytes)
    from onnxscope.backends.cpu.backend import CpuBackend

    return CpuBackend(reference_only=name == "numpy")


__all__ = ["BACKENDS", "Backend", "Execution", "Placement", "Timing", "create"]
