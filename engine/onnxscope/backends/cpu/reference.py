"""onnx.reference, with the specification's answer wherever it is known to give another or none."""

import importlib
import pkgutil
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np

from onnxscope.backends.cpu import corrections
from onnxscope.backends.cpu.corrections.table import CORRECTIONS
from onnxscope.backends.cpu.evaluator import evaluate
from onnxscope.backends.protocol import Timing
from onnxscope.model import Node

for _module in pkgutil.iter_modules(corrections.__path__, f"{corrections.__name__}."):
    importlib.import_module(_module.name)


def run(node: Node, values: Sequence[Any]) -> tuple[list[Any], Timing]:
    start = perf_counter()
    correction, before = CORRECTIONS.get(node.kind, (None, 0))
    with np.errstate(all="ignore"):
        result = correction(node, *values) if correction and node.opset < before else tuple(evaluate(node, values))
    results = result if isinstance(result, tuple) else (result,)
    outputs = [_as_value(results[i]) if name else None for i, name in enumerate(node.outputs)]
    return outputs, Timing(perf_counter() - start)


def _as_value(result: Any) -> Any:
    if isinstance(result, np.ndarray | np.generic):
        array = np.asarray(result, order="C")
        return array.astype(object) if array.dtype.kind == "U" else array
    return result
