"""These operators have many forms, and gain more with each release. One that a kernel lacks must fall back."""

from onnxscope.backends.gpu.errors import Unsupported


def decline(**forms: object) -> None:
    """Each keyword names an input, an output or an attribute, and says whether the node makes use of it."""
    for name, used in forms.items():
        if used:
            raise Unsupported(f"its kernel lacks the form with `{name}`")
