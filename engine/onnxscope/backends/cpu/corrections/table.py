"""Which operators are corrected, and at which opsets."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

Correction = Callable[..., Any]
"""Takes the node and its inputs, and returns its result or a tuple of them."""

Function = TypeVar("Function", bound=Correction)

CORRECTIONS: dict[str, tuple[Correction, float]] = {}


def corrects(*ops: str, before: float = math.inf) -> Callable[[Function], Function]:
    def register(correction: Function) -> Function:
        CORRECTIONS.update(dict.fromkeys(ops, (correction, before)))
        return correction

    return register
