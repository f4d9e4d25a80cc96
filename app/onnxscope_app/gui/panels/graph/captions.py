"""The few words that fit on a box."""

from collections.abc import Iterator, Mapping

import numpy as np
import onnx

from onnxscope import text
from onnxscope.model import Node
from onnxscope.tensors import Array
from onnxscope_app.gui.panels.graph.diagram import Box, Role

_TELLING = "mode", "equation", "direction", "to", "perm", "axes", "axis", "alpha"
"""The attributes that say most about a node."""
_LISTED = 4
"""A constant of up to this many whole numbers is written out."""
_SIGNS = {"Add": "+", "Sub": "−", "Mul": "×", "Div": "÷"}


def title(box: Box) -> str:
    """A scope goes by its last part, and by the one before if that is a mere number."""
    if box.role is not Role.SCOPE:
        return box.title.replace("Normalization", "Norm") if box.role is Role.NODE else box.title
    *_, outer, inner = ["", *box.title.split("/")]
    return f"{outer}/{inner}" if inner.isdigit() else inner


def detail(box: Box) -> str:
    if box.role is Role.SCOPE:
        return text.count(len(box.nodes), "node")
    node = box.nodes[0]
    if node.bodies:
        return text.count(sum(len(body.nodes) for body in node.bodies.values()), "node") + " inside"
    if node.is_constant:
        return _written(node.attributes["value"]) or _size(node.attributes["value"])
    return ", ".join([*_attributes(node), *_constants(node, box.constants)][:2])


def dimension(dim: int | str | None) -> int | str | None:
    """`sequence_length` becomes `seq`, to leave room for the numbers. A name that inference made up says nothing."""
    if not isinstance(dim, str):
        return dim
    if dim.startswith("unk__"):
        return None
    word = dim.partition("_")[0]
    return dim if len(dim) <= 6 or not dim.isidentifier() else word if 0 < len(word) <= 6 else dim[:3]


def _attributes(node: Node) -> Iterator[str]:
    if node.op.endswith("Pool") and isinstance(kernel := node.attributes.get("kernel_shape"), tuple):
        yield text.shape(kernel)
    for name in _TELLING:
        value = node.attributes.get(name)
        if name == "to" and isinstance(value, int) and value in onnx.helper.get_all_tensor_dtypes():
            yield f"to {onnx.helper.tensor_dtype_to_np_dtype(value)}"
        elif isinstance(value, str):
            yield value
            return
        elif isinstance(value, int | float | tuple) and (written := _written(np.asarray(value), 8)):
            yield f"{name} {written}"


def _constants(node: Node, constants: Mapping[str, Array]) -> Iterator[str]:
    """The first one only: a bias or an axis adds little to a weight or a start."""
    if isinstance(node.attributes.get("mode"), str):
        return
    for position, name in enumerate(node.inputs):
        if name in constants:
            value, formal = _written(constants[name]), _formal(node, position)
            if node.kind in _SIGNS and value:
                yield f"{_SIGNS[node.kind]} {value}" if position else f"{value} {_SIGNS[node.kind]} x"
            else:
                yield f"{formal} = {value}" if value else f"{formal} {_size(constants[name])}"
            return


def _formal(node: Node, position: int) -> str:
    """What the specification calls an input."""
    try:
        inputs = onnx.defs.get_schema(node.op, node.opset, node.domain).inputs
    except onnx.defs.SchemaError:
        inputs = []
    return inputs[position].name if position < len(inputs) else f"input {position}"


def _size(array: Array) -> str:
    """A lone number would read as a value."""
    return f"[{array.size}]" if array.ndim == 1 else text.shape(array.shape)


def _written(array: Array, most: int = _LISTED) -> str:
    """Empty if it is too long or no list of numbers."""
    if array.dtype.kind not in "biuf" or array.size > (most if array.ndim <= 1 else 1):
        return ""
    return ", ".join(text.number(float(value)).replace(",", "") for value in array.flat)
