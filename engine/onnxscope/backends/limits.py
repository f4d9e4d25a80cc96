"""Refuses a node whose result would be too large, before anything is allocated for it."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnxscope.errors import NodeError
from onnxscope.model import Node
from onnxscope.model.limits import MAX_ELEMENTS, excess
from onnxscope.tensors import DeviceTensor, DType, Shape, Value, to_host

SIZING_OPERANDS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("ConstantOfShape", "BlackmanWindow", "HammingWindow", "HannWindow"), (0,)),
    **dict.fromkeys(("Expand", "Tile", "Upsample", "OneHot", "AffineGrid", "CenterCropPad"), (1,)),
    **dict.fromkeys(("DFT", "Col2Im"), (1, 2)),
    **dict.fromkeys(("Pad", "STFT"), (1, 3)),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    "MaxUnpool": (2,),
    "MelWeightMatrix": (0, 1),
    **dict.fromkeys(("RandomNormal", "RandomUniform", "Multinomial", "RoiAlign", "MaxRoiPool"), ()),
    **dict.fromkeys(("Conv", "ConvInteger", "QLinearConv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool"), ()),
}
"""Operators that are told how large their result is, by these operands or by their attributes."""

_LONGEST_SIZING = 128
_MOST_SAMPLES = 1024
"""Along each side of a RoiAlign's bin. They cost time and memory, and do not show in the result's size."""

Operand = tuple[DType, Shape, bytes | None]


def check(node: Node, inputs: Sequence[Value]) -> None:
    """Most operators give no more elements than the product of their operands' counts, and cost nothing here."""
    sizing = SIZING_OPERANDS.get(node.kind)
    if sizing is None and 0 < math.prod([getattr(value, "size", 1) for value in inputs]) <= MAX_ELEMENTS:
        return
    if (
        node.kind == "RoiAlign"
        and isinstance(ratio := node.attributes.get("sampling_ratio"), int)
        and ratio > _MOST_SAMPLES
    ):
        raise NodeError(f"{node} has a sampling_ratio of {ratio:,}, past the limit of {_MOST_SAMPLES:,}.")
    tensors = {i: value for i, value in enumerate(inputs) if isinstance(value, np.ndarray | DeviceTensor)}
    sizes = {i: math.prod(tensor.shape) for i, tensor in tensors.items()}
    known = [i for i in sizing or () if i in tensors and sizes[i] <= _LONGEST_SIZING and tensors[i].dtype != object]
    operands = tuple(
        (i, (tensor.dtype, tensor.shape, to_host(tensor).tobytes() if i in known else None))
        for i, tensor in tensors.items()
    )
    attributes = tuple(attribute.SerializeToString() for attribute in node.proto.attribute)
    if problem := _excess(node.op, node.domain, node.opset, attributes, operands, len(node.outputs)):
        raise NodeError(f"The result of {node} {problem}.")


@lru_cache(4096)
def _excess(
    op: str,
    domain: str,
    opset: int,
    attributes: tuple[bytes, ...],
    operands: tuple[tuple[int, Operand], ...],
    outputs: int,
) -> str:
    """By ONNX's own shape inference. A node that it rejects is left for the backend to explain."""
    named = {f"x{i}": operand for i, operand in operands}
    inputs = [f"x{i}" if f"x{i}" in named else "" for i in range(operands[-1][0] + 1 if operands else 0)]
    proto = helper.make_node(op, inputs, [f"y{i}" for i in range(outputs)], domain=domain)
    proto.attribute.extend(map(onnx.AttributeProto.FromString, attributes))
    try:
        types = {
            name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)
            for name, (dtype, shape, _) in named.items()
        }
        values = {
            name: numpy_helper.from_array(np.frombuffer(data, dtype).reshape(shape))
            for name, (dtype, shape, data) in named.items()
            if data is not None
        }
        if any(np.isnan(numpy_helper.to_array(value)).any() for value in values.values()):
            return ""  # Inference would turn the NaN into a huge size.
        schema = onnx.defs.get_schema(op, opset, domain)
        results = onnx.shape_inference.infer_node_outputs(schema, proto, types, values).values()
    except Exception:  # its errors share no narrower base
        return ""
    shapes = ([abs(dim.dim_value) for dim in result.tensor_type.shape.dim] for result in results)
    return next(filter(None, map(excess, shapes)), "")
