"""The kinds of lane, each with what it declares that it can do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Capabilities:
    reruns: bool = True
    """It runs any node on any inputs, so it can be edited and its blame can be confirmed."""
    any_inputs: bool = True
    """False for tensors from one run that was made elsewhere."""
    needs_opengl: bool = False


@dataclass(frozen=True)
class Kind:
    about: str
    can: Capabilities = Capabilities()
    label: str = ""
    """What the window calls it, if not by its name."""
    target: str = ""
    """What follows the colon."""


KINDS = {
    "cpu": Kind("onnxruntime, one node at a time", label="CPU"),
    "gpu": Kind("the OpenGL compute engine", Capabilities(needs_opengl=True), "GPU"),
    "gpu-fp16": Kind(
        "the OpenGL engine, with every float rounded to half precision", Capabilities(needs_opengl=True), "GPU fp16"
    ),
    "numpy": Kind("onnx.reference alone, a second opinion"),
    "ort": Kind("An onnxruntime provider, node by node", target="PROVIDER"),
    "ort-fused": Kind("onnxruntime as deployed, with its optimisations", Capabilities(reruns=False), target="PROVIDER"),
    "file": Kind("tensors that another engine dumped", Capabilities(reruns=False, any_inputs=False), target="PATH"),
}
CHOICES = ", ".join(f"{name}:{kind.target}".rstrip(":") for name, kind in KINDS.items())
