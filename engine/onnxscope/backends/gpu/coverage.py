"""Which operators the GPU runs, and in which way: the one count that the docs and `doctor` give."""

from enum import StrEnum

import onnx

from onnxscope.backends.gpu.registry import kernels
from onnxscope.model.graph import RANDOM_OPS, SHAPE_OPS


class Way(StrEnum):
    KERNEL = "kernel"
    BODY = "function body"
    CONTROL = "control flow"
    HOST = "host"
    FALLBACK = "fallback"


_WITHOUT_KERNELS = {
    **dict.fromkeys(["If", "Loop", "Scan"], Way.CONTROL),
    **dict.fromkeys(["Constant", *SHAPE_OPS], Way.HOST),
    **dict.fromkeys([*RANDOM_OPS, "SequenceMap"], Way.FALLBACK),
}


def standard() -> dict[str, Way]:
    """Every operator of the installed onnx, in order of name."""
    schemas = sorted((schema for schema in onnx.defs.get_all_schemas() if not schema.domain), key=lambda s: s.name)
    return {schema.name: _way(schema) for schema in schemas}


def others() -> list[str]:
    """The operators with a kernel that are not standard."""
    return sorted(kernels().keys() - standard().keys())


def summary() -> str:
    ways = standard().values()
    run = sum(way is not Way.FALLBACK for way in ways)
    return f"{run} of the {len(ways)} standard operators and {len(others())} of onnxruntime's own"


def _way(schema: onnx.defs.OpSchema) -> Way:
    if schema.name in kernels():
        return Way.KERNEL
    has_body = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]
    return _WITHOUT_KERNELS.get(schema.name, Way.BODY if has_body else Way.FALLBACK)
