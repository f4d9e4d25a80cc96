"""Words for the element at which two tensors disagree, and for the operands that went into it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.model import Node
from onnxscope.operators.reading import Index as Index
from onnxscope.operators.table import SIGNS
from onnxscope.tensors import Array, is_numeric
from onnxscope.tensors.statistics import of_array

ROUNDINGS = {"Cast", "Ceil", "Floor", "Round", "Sign"}
_FUNCTIONS = ROUNDINGS | {"Cosh", "Exp", "Log", "Max", "Mean", "Min", "Neg", "Reciprocal", "Relu", "Sigmoid", "Sinh"}
_FUNCTIONS |= {"Cos", "Erf", "Sin", "Softplus", "Sqrt", "Sum", "Tan", "Tanh", "Where"}


def locate(array: Array, flat: int | None) -> Index:
    return tuple(map(int, np.unravel_index(flat or 0, array.shape)))


def place(index: Index) -> str:
    return f" at {list(index)}" if index else ""


def element(array: Array, index: Index, digits: int | None = None) -> str:
    """With `digits`, enough of them to tell near ties apart."""
    if not is_numeric(array.dtype) or array.dtype == bool:
        return str(array[index])
    value = float(array[index])
    return f"{value:.{digits}g}" if digits else text.number(value)


def formula(node: Node, operands: Sequence[Any], result: Array, index: Index, digits: int | None = None) -> str:
    """What an elementwise node computed for one element, such as `412 ^ 2`. Empty for other nodes."""
    if node.kind not in SIGNS and node.kind not in _FUNCTIONS:
        return ""
    try:
        terms = [element(np.broadcast_to(operand, result.shape), index, digits) for operand in operands]
    except ValueError:  # the operands of a lane whose shapes have gone their own way
        return ""
    if node.kind == "Pow" and terms[0].startswith("-"):
        terms[0] = f"({terms[0]})"
    return f" {SIGNS[node.kind]} ".join(terms) if node.kind in SIGNS else f"{node.op}({', '.join(terms)})"


def largest(node: Node, operands: Sequence[Any]) -> str:
    """Which input has the largest finite value, such as `its input x reaches 412`."""
    sizes = [
        (statistics.max_abs, name)
        for name, operand in zip(node.inputs, operands, strict=True)
        if isinstance(operand, np.ndarray) and is_numeric(operand.dtype)
        if (statistics := of_array(operand)).maximum_at is not None
    ]
    return f"its input {max(sizes)[1]} reaches {text.number(max(sizes)[0])}" if sizes else "it has no finite input"
