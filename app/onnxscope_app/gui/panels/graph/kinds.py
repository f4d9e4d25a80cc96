"""Families of operators, for colouring."""

import re
from collections.abc import Sequence
from functools import cache

from onnxscope.model import Node

FAMILIES = {
    "layer": ("#4f8fe8", r".*(Conv(?!ert)|MatMul|Gemm|Attention).*|Einsum|LSTM|GRU|RNN"),
    "activation": ("#e8805a", r".*([Ee]lu|Sigmoid|Swish|max)|Tanh|Erf|Mish|Clip|Softplus|Softsign"),
    "normalise, reduce": ("#45b5a0", r".*(Norm|Pool).*|Reduce.*|Arg.*|LRN|CumSum|TopK"),
    "arithmetic": (
        "#a487e8",
        r"Add|Sub|Mul|Div|Mod|Pow|Sqrt|Exp|Log|Neg|Abs|Sign|Reciprocal|Floor|Ceil|Round|Min|Max|Sum|Mean|A?(?i:sin|cos|tan)h?"
        r"|Where|Equal|Less.*|Greater.*|Not|And|Or|Xor|Bit.*|Is.*",
    ),
    "move": (
        "#c9a24a",
        r"Reshape|Flatten|Squeeze|Unsqueeze|Transpose|Concat|Split|Slice|Gather.*|Scatter.*|Pad|Tile|Expand|Resize"
        r"|Upsample|Identity|DepthToSpace|SpaceToDepth",
    ),
    "convert": ("#d678b4", r"Cast.*|.*[Qq]uantize.*"),
    "other": ("#8590a3", r".*"),
}
"""A colour that shows on both themes, and the operators. The first family that matches counts."""
_OTHER = len(FAMILIES) - 1


def family(nodes: Sequence[Node]) -> int:
    """Of several nodes, the family that is listed first; -1 for none."""
    return min((_OTHER if node.static else _family_of(node.op) for node in nodes), default=-1)


@cache
def _family_of(op: str) -> int:
    return next(i for i, (_, pattern) in enumerate(FAMILIES.values()) if re.fullmatch(pattern, op, re.DOTALL))
