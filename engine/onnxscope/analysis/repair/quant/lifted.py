"""A quantised model as a float one, with notes on where it rounds and which operators it used."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import onnx

from onnxscope.analysis.repair.quant.grids import Coded, Grid
from onnxscope.model import Model
from onnxscope.tensors import Array

ROUND = "Round to a grid"
"""The operator that stands for a QuantizeLinear and its DequantizeLinear."""
PRODUCTS = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})
MOVES = frozenset(
    {"DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "Identity", "MaxPool", "Reshape", "Resize"}
    | {"Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}
)
"""They work on codes as they do on floats."""

ON_CODES = "on codes"
"""The form of a move that the twin does on integers."""
DYNAMIC = frozenset({"ConvInteger", "DynamicQuantizeMatMul", "MatMulInteger", "MatMulIntegerToFloat"})
PACKED = frozenset({"GatherBlockQuantized", "MatMulNBits"})
FUSED = {"QGemm": "Gemm"} | {
    f"QLinear{op}": op
    for op in (
        "Add",
        "AveragePool",
        "Concat",
        "Conv",
        "GlobalAveragePool",
        "LeakyRelu",
        "MatMul",
        "Mul",
        "Sigmoid",
        "Softmax",
    )
}
"""The QOperator format."""


@dataclass(eq=False)
class Weight:
    name: str
    coded: Coded
    exact: Array
    """The original's values or, until those are found, the twin's."""
    late: bool = False
    """The file has it in float, before a QuantizeLinear."""
    source: str = ""
    """Its name in the original."""


@dataclass(eq=False)
class Op:
    """A float node. The places of its weight and its bias in `inputs` are empty."""

    name: str
    kind: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    proto: onnx.NodeProto | None = None
    """The twin's node, where that is a float one already."""
    captures: tuple[str, ...] = ()
    form: str = ""
    """How the twin computes it, unless that is as it stands: an integer operator, or ON_CODES."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The attributes that only that operator has."""
    weight: Weight | None = None
    """A product's second operand, a Gather's table, or the constant that an Identity hands to any other node."""
    transposed: bool = False
    bias: Weight | None = None
    grid: Grid | None = None
    """Of a ROUND, like the next two."""
    codes: str = ""
    clamp: tuple[float, float] | None = None
    """The bounds of a Relu or a Clip that the quantiser left out, as the grid ends there anyway."""
    origin: str = ""
    """The node of the original that it is, or whose result it rounds."""
    quantised: bool = False
    """It could not be lifted, and is still an integer operator."""

    @property
    def reads(self) -> list[str]:
        return [name for name in (*self.inputs, *self.captures) if name]

    @property
    def channel_axis(self) -> int | None:
        """The axis of its weight that can have a scale for each slice."""
        rank = self.weight.exact.ndim if self.weight else 0
        if self.kind == "Conv" or (self.kind == "Gather" and rank > 1 and not self.attributes.get("axis")):
            return 0
        if self.kind == "ConvTranspose":
            return 1
        if self.kind in PRODUCTS and rank == 2:
            return int(self.transposed == bool(self.attributes.get("transB")))
        return None

    @property
    def input_axis(self) -> int | None:
        """The axis of its first operand along which a scale can move into the weight."""
        if self.channel_axis is None or self.kind in ("Gather", "ConvTranspose") or self.attributes.get("transA"):
            return None
        return 1 if self.kind == "Conv" else -1


@dataclass(eq=False)
class Lifted:
    twin: Model
    ops: list[Op]
    constants: Mapping[str, Array]
    """Those that are not quantised."""
    opset: int

    def __post_init__(self) -> None:
        self.producers = {name: op for op in self.ops for name in op.outputs if name}
        self.readers: dict[str, list[Op]] = {}
        for op in self.ops:
            for name in dict.fromkeys(op.reads):
                self.readers.setdefault(name, []).append(op)
        self.results = [output.name for output in self.twin.graph.outputs]
        self.inputs = [each for each in self.twin.skeleton.graph.input if each.name not in self.twin.graph.weights]
        self.names = {name for graph in self.twin.graphs for name in (*graph.producers, *graph.consumers)}
        self.names.update(self.producers, self.constants, (each.name for each in self.twin.graph.inputs))
        """Every name that is taken, by this or by the twin."""
        self.weights = list(dict.fromkeys(each for op in self.ops for each in (op.weight, op.bias) if each))

    def only_reader(self, name: str) -> Op | None:
        readers = self.readers.get(name, [])
        return readers[0] if len(readers) == 1 and name not in self.results else None

    def rounding_after(self, op: Op) -> Op | None:
        """The rounding that is all that reads a node's result. Runtimes fuse through a Relu."""
        reader = self.only_reader(op.outputs[0])
        if reader and reader.kind in ("Clip", "Relu") and not op.form:
            reader = self.only_reader(reader.outputs[0])
        return reader if reader and reader.kind == ROUND else None

    def rounding_before(self, name: str) -> Op | None:
        """The rounding on whose grid a tensor lies."""
        while (op := self.producers.get(name)) and op.form == ON_CODES:
            name = op.inputs[0]
        return op if op and op.kind == ROUND else None
