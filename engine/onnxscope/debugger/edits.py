"""The ways to replace a tensor. Each returns the motion that recomputes what follows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.debugger.records import LaneName
from onnxscope.debugger.run import Motion
from onnxscope.debugger.stepper import Stepper
from onnxscope.errors import InputError
from onnxscope.inputs.feeds import convert
from onnxscope.inputs.files import read_value
from onnxscope.model import Signature
from onnxscope.tensors import Array, is_float, is_numeric, to_host


def assign(stepper: Stepper, name: str, lane: LaneName, source: str, step: int | None = None) -> Motion:
    """From an .npy or .npz file, or a literal. A single number fills the tensor."""
    return stepper.edit(name, lane, read_value(name, source), f"set to {source}", step)


def clamp(stepper: Stepper, name: str, lane: LaneName, low: float, high: float, step: int | None = None) -> Motion:
    if not low <= high:
        raise InputError(f"Cannot clamp from {text.number(low)} up to {text.number(high)}.")
    array = _numbers(stepper, name, lane, step)
    bounds = (low, high) if is_float(array.dtype) else (np.ceil(low), np.floor(high))
    for bound, beyond in zip(bounds, (array < low, array > high), strict=True):
        if beyond.any():
            array[beyond] = convert(Signature(name, array.dtype, ()), bound)
    return stepper.edit(name, lane, array, f"clamped from {text.number(low)} to {text.number(high)}", step)


def set_element(
    stepper: Stepper, name: str, lane: LaneName, index: Sequence[int], value: Any, step: int | None = None
) -> Motion:
    array = _numbers(stepper, name, lane, step)
    if len(index) != array.ndim or not all(-dim <= i < dim for i, dim in zip(index, array.shape, strict=True)):
        raise InputError(f"{name!r} is {text.shape(array.shape)}, and has no element {list(index)}.")
    array[tuple(index)] = convert(Signature(name, array.dtype, ()), value)
    return stepper.edit(name, lane, array, f"element {list(index)} set to {value}", step)


def take_other(stepper: Stepper, name: str, lane: LaneName, step: int | None = None) -> Motion:
    other: LaneName = "a" if lane == "b" else "b"
    value = to_host(stepper.value(name, other, step))
    return stepper.edit(name, lane, value, f"set to lane {other.upper()}'s value", step)


def _numbers(stepper: Stepper, name: str, lane: LaneName, step: int | None) -> Array:
    array = to_host(stepper.value(name, lane, step))
    if not isinstance(array, np.ndarray) or not is_numeric(array.dtype):
        raise InputError(f"{name!r} is not a tensor of numbers.")
    return array.copy()
