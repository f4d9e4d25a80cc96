"""The kinds of lane, and what each declares that it can do. A new runtime is a file in `runtimes` and a line here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Capabilities:
    reruns: bool = True
    """It runs any node on any inputs, so it can be edited and repaired."""
    deterministic: bool = True
    """A node gives the same bits each time."""
    any_inputs: bool = True
    """False for tensors from one run that was made elsewhere. They have no times."""
    needs_opengl: bool = False


@dataclass(frozen=True)
class Runtime:
    title: str
    module: str
    """Its file in `runtimes`."""
    target: str
    """What follows the colon."""
    default: str = ""
    """The target, if none is named."""


@dataclass(frozen=True)
class Kind:
    about: str
    can: Capabilities = Capabilities()
    label: str = ""
    """What the window calls it, if not by its name."""
    target: str = ""
    runtime: Runtime | None = None


FUSED = "-fused"
RUNTIMES = {
    "ort": Runtime("onnxruntime", "ort", "PROVIDER", "CPU"),
    "openvino": Runtime("OpenVINO", "openvino", "DEVICE", "CPU"),
    "py": Runtime("an engine of your own", "module", "PATH"),
}
_WAYS = {"": ("node by node", Capabilities(deterministic=False)), FUSED: ("as deployed", Capabilities(reruns=False))}
KINDS = {
    "cpu": Kind("onnxruntime, one node at a time", label="CPU"),
    "gpu": Kind("the OpenGL compute engine", Capabilities(needs_opengl=True), "GPU"),
    "gpu-fp16": Kind(
        "the OpenGL engine, with every float rounded to half precision", Capabilities(needs_opengl=True), "GPU fp16"
    ),
    "numpy": Kind("onnx.reference alone, a second opinion"),
    **{
        name + ending: Kind(f"{runtime.title}, {way}", can, target=runtime.target, runtime=runtime)
        for name, runtime in RUNTIMES.items()
        for ending, (way, can) in _WAYS.items()
    },
    "file": Kind("tensors that another engine dumped", Capabilities(reruns=False, any_inputs=False), target="PATH"),
}
CHOICES = ", ".join(f"{name}:{kind.target}".rstrip(":") for name, kind in KINDS.items())
