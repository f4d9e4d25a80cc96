"""How much a model may ask for. Each limit lies well above what real models need, and is checked before the work."""

import math
from collections.abc import Sequence

from onnxscope import text

MAX_ELEMENTS = 1 << 31
MAX_FILE_BYTES = 1 << 31
"""Protocol Buffers' own limit. External data has none."""
MAX_NESTING = 64
MAX_NODES = 2_000_000
MAX_PIXELS = 1 << 27


def excess(shape: Sequence[int]) -> str:
    """Words that end a sentence on a tensor of this shape if it is too large; otherwise none."""
    if math.prod(max(dim, 1) for dim in shape) <= MAX_ELEMENTS:
        return ""
    return f"would be {text.shape(shape)}, past the limit of {MAX_ELEMENTS:,} elements"
