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
    kind = name.partition(":")[0]
    if kind in ("file", "ort-fused"):
        raise InputError(f"{kind} supplies a whole run and cannot run single nodes, so it can only be lane B (-b).")
    if kind == "ort":
        from onnxscope.backends.cpu.provider import ProviderBackend

        return ProviderBackend(name)
    if name not in BACKENDS:
        choices = ", ".join([*BACKENDS, "ort:PROVIDER", "ort-fused[:PROVIDER]", "file:PATH"])
        raise InputError(f"There is no backend {name!r}. Choose one of: {choices}.")
    if name.startswith("gpu"):
        from onnxscope.backends.gpu.backend import GpuBackend

        return GpuBackend(half=name == "gpu-fp16", idle_bytes=idle_bytes)
    from onnxscope.backends.cpu.backend import CpuBackend

    return CpuBackend(reference_only=name == "numpy")


__all__ = ["BACKENDS", "Backend", "Execution", "Placement", "Timing", "create"]
