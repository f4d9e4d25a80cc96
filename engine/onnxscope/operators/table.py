"""One table of the operators. The graph's colours, the costs, the verdict and the tracing of elements all read it."""

import re
from enum import Enum, Flag, auto
from functools import cache

from msgspec import Struct

from onnxscope.operators import flops, moves, pointwise, products, rows, windows
from onnxscope.operators.flops import Formula, each
from onnxscope.operators.reading import Rule, unknown


class Kind(Enum):
    """From the one that says most about a group of nodes to the one that says least."""

    LAYER = "layer"
    ACTIVATION = "activation"
    REDUCTION = "normalise, reduce"
    ARITHMETIC = "arithmetic"
    MOVE = "move"
    CONVERSION = "convert"
    OTHER = "other"


class Trait(Flag):
    NONE = 0
    COPIES = auto()
    """Each element of its result is one of an input's, or is filled in."""
    PARTIAL = auto()
    """It reads only as much of its data as it writes."""
    PRODUCT = auto()
    """It sums products of floats."""


class Operator(Struct, frozen=True):
    kind: Kind
    flops: Formula | None = None
    reads: Rule = unknown
    traits: Trait = Trait.NONE


_ACTIVATIONS = (
    "Relu|LeakyRelu|PRelu|ThresholdedRelu|[CGS]elu|Elu|(Hard)?(Sigmoid|Swish)|Tanh|Erf|Mish|Clip|Soft(plus|sign)"
)
_FUNCTIONS = "Add|Sub|Mul|Div|Mod|Pow|Sqrt|Exp|Log|Neg|Abs|Sign|Reciprocal|Floor|Ceil|Round|(?i:a?(sin|cos|tan)h?)"
_COMPARISONS = "Equal|(Less|Greater)(OrEqual)?"
_REDUCTIONS = "Reduce(Sum|Mean|Max|Min|Prod|L1|L2|SumSquare|LogSum|LogSumExp)|Global(Max|Average|Lp)Pool|Arg(Max|Min)"
_REARRANGEMENTS = (
    "Transpose|Concat|Split|Pad|Tile|Expand|DepthToSpace|SpaceToDepth|Trilu|Compress|ReverseSequence|CenterCropPad"
    "|Scatter(ND|Elements)?"
)

_TABLE = {
    "Conv": Operator(Kind.LAYER, flops.convolution(1, 2), products.convolution, Trait.PRODUCT),
    "ConvTranspose": Operator(Kind.LAYER, flops.transposed_convolution, products.convolution, Trait.PRODUCT),
    "ConvInteger": Operator(Kind.LAYER, flops.convolution(1, 4), products.convolution),
    "QLinearConv": Operator(Kind.LAYER, flops.convolution(3, 8), products.convolution),
    "MatMul": Operator(Kind.LAYER, flops.product(1), products.matmul, Trait.PRODUCT),
    "MatMulInteger": Operator(Kind.LAYER, flops.product(1), products.matmul),
    "QLinearMatMul": Operator(Kind.LAYER, flops.product(3), products.matmul),
    "Gemm": Operator(Kind.LAYER, flops.gemm, products.gemm, Trait.PRODUCT),
    "Einsum": Operator(Kind.LAYER, None, products.einsum, Trait.PRODUCT),
    "LSTM|GRU|RNN": Operator(Kind.LAYER, flops.recurrence),
    _ACTIVATIONS: Operator(Kind.ACTIVATION, each(1), pointwise.broadcast),
    r"Shrink|com\.microsoft\.(Fast|Quick|Bias)?Gelu": Operator(Kind.ACTIVATION, None, pointwise.broadcast),
    "(Log)?Softmax": Operator(Kind.ACTIVATION, each(5), rows.softmax),
    "Hardmax": Operator(Kind.ACTIVATION, None, rows.softmax),
    "(Max|Average|Lp)Pool": Operator(Kind.REDUCTION, flops.pool, windows.pool),
    _REDUCTIONS: Operator(Kind.REDUCTION, flops.reduction, rows.reduction),
    "TopK": Operator(Kind.REDUCTION, None, rows.reduction),
    "CumSum|CumProd": Operator(Kind.REDUCTION, flops.reduction, rows.cumulative),
    "(Layer|Instance|Group)Normalization": Operator(Kind.REDUCTION, each(7), rows.normalisation),
    "(RMS|SimplifiedLayer|MeanVariance)Normalization": Operator(Kind.REDUCTION, None, rows.normalisation),
    "BatchNormalization": Operator(Kind.REDUCTION, each(2), rows.batch_normalisation),
    "LpNormalization": Operator(Kind.REDUCTION, None, rows.lp_normalisation),
    "LRN": Operator(Kind.REDUCTION, None, rows.local_response),
    f"{_FUNCTIONS}|{_COMPARISONS}": Operator(Kind.ARITHMETIC, each(1), pointwise.broadcast),
    "Sum|Mean|Min|Max": Operator(Kind.ARITHMETIC, flops.variadic, pointwise.broadcast),
    "Not|And|Or|Xor": Operator(Kind.ARITHMETIC, each(0), pointwise.broadcast),
    "Bit(Shift|wise(And|Or|Xor|Not))|Is(NaN|Inf)": Operator(Kind.ARITHMETIC, None, pointwise.broadcast),
    "Where": Operator(Kind.ARITHMETIC, each(0), pointwise.where),
    "Reshape|Flatten|Squeeze|Unsqueeze|Identity|Dropout": Operator(Kind.MOVE, each(0), moves.reshaped, Trait.COPIES),
    _REARRANGEMENTS: Operator(Kind.MOVE, each(0), moves.moved, Trait.COPIES),
    "Slice|Gather(ND|Elements)": Operator(Kind.MOVE, each(0), moves.moved, Trait.COPIES | Trait.PARTIAL),
    "Gather": Operator(Kind.MOVE, each(0), moves.gathered, Trait.COPIES | Trait.PARTIAL),
    "Resize|Upsample": Operator(Kind.MOVE, None, moves.resized),
    "Cast": Operator(Kind.CONVERSION, each(0), pointwise.broadcast),
    "CastLike": Operator(Kind.CONVERSION, each(0), pointwise.cast_like),
    "(Deq|Q)uantizeLinear": Operator(Kind.CONVERSION, each(2), pointwise.quantisation),
    "Shape|Size": Operator(Kind.OTHER, each(0), pointwise.no_values),
    "Constant|ConstantOfShape": Operator(Kind.OTHER, each(0), pointwise.settings),
    # Of any other operator, and of those of other domains, only the kind can be told, by the name.
    ".*(Conv(?!ert)|MatMul|Gemm|Einsum|Attention|LSTM|GRU|RNN).*": Operator(Kind.LAYER),
    ".*([Ee]lu|Sigmoid|Swish|max)": Operator(Kind.ACTIVATION),
    ".*(Norm|Pool).*": Operator(Kind.REDUCTION),
    ".*(Gather|Scatter).*": Operator(Kind.MOVE),
    ".*[Qq]uantize.*": Operator(Kind.CONVERSION),
    ".*": Operator(Kind.OTHER),
}
"""The first pattern that matches counts."""

SIGNS = {"Add": "+", "Sub": "−", "Mul": "×", "Div": "/", "Pow": "^", "Mod": "mod", "Equal": "=", "Less": "<"}
SIGNS |= {"LessOrEqual": "≤", "Greater": ">", "GreaterOrEqual": "≥"}


@cache
def operator(kind: str) -> Operator:
    """For a node's `kind`: its operator, with the domain unless that is the standard one."""
    return next(entry for pattern, entry in _TABLE.items() if re.fullmatch(pattern, kind, re.DOTALL))
