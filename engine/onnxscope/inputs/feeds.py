"""Checks the given inputs against the model, and generates the rest."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.inputs import generate
from onnxscope.inputs.shapes import with_unit_axes
from onnxscope.model import Model, Signature
from onnxscope.tensors import Array, DType, Value, is_float, is_numeric


@dataclass(frozen=True)
class Feeds:
    values: Mapping[str, Value]
    seed: int = 0
    """For the generated inputs, and for the model's random operators."""
    generated: Mapping[str, str] | None = None
    """For each input that was not given, a description of what it got."""
    assumed: Mapping[str, int] | None = None
    """The symbolic dimensions that nothing fixed, with the sizes chosen."""
    remarks: tuple[str, ...] = ()
    """What was chosen in reading the given inputs."""

    @property
    def notes(self) -> list[str]:
        notes = list(self.remarks)
        if self.generated:
            made = "; ".join(f"{name}: {description}" for name, description in self.generated.items())
            notes.append(f"Generated from seed {self.seed}: {made}.")
        if self.assumed:
            sizes = ", ".join(f"{name}={size}" for name, size in self.assumed.items())
            notes.append(f"Assumed {sizes}; change with {text.control('--dim NAME=N')}.")
        return notes


def prepare(
    model: Model, given: Mapping[str, Any] | None = None, dims: Mapping[str, int] | None = None, seed: int = 0
) -> Feeds:
    given, dims, graph = given or {}, dict(dims or {}), model.graph
    signatures = {signature.name: signature for signature in graph.inputs}
    required = [signature for signature in graph.inputs if signature.name not in graph.weights]
    if unknown := given.keys() - signatures.keys():
        names = ", ".join(signature.name for signature in required) or "none"
        raise InputError(f"{model.name} has no input {min(unknown)!r}. Its inputs are: {names}.")
    symbols = dict.fromkeys(name for signature in required for name in generate.symbols(signature) if name)
    if unknown := dims.keys() - symbols.keys():
        raise InputError(f"{model.name} has no dimension {min(unknown)!r}. It has: {', '.join(symbols) or 'none'}.")

    values: dict[str, Value] = {}
    sizes = dict(dims)
    for name, value in given.items():
        values[name] = value = convert(signatures[name], value)
        if isinstance(value, np.ndarray):
            for symbol, size in zip(generate.symbols(signatures[name]), value.shape, strict=False):
                if symbol and dims.get(symbol, size) != size:
                    raise InputError(
                        f"Input {name!r} has {symbol}={size}, but {text.control('--dim')} says {dims[symbol]}."
                    )
                sizes.setdefault(symbol, size)
    missing = [signature for signature in required if signature.name not in given]
    assumed = generate.choose_sizes(missing, sizes)
    generated = {}
    for signature in missing:
        values[signature.name], generated[signature.name] = generate.value(graph, signature, sizes | assumed, seed)
    return Feeds(values, seed, generated, assumed)


def convert(signature: Signature, value: Any) -> Value:
    """A private, read-only copy of `value` in the declared type, unless that would change it."""
    if signature.dtype is None and (value is None or isinstance(value, list | dict)):
        return [convert(signature, item) for item in value] if isinstance(value, list) else value
    try:
        array = np.array(value, order="C")
    except ValueError as error:
        raise InputError(f"The value for {signature.name!r} is not a rectangular array.") from error
    if (declared := signature.shape) is not None:
        if (shape := with_unit_axes(array.shape, declared)) is None:
            raise InputError(
                f"{signature.name!r} must have the shape {text.shape(declared)}, but has {text.shape(array.shape)}."
            )
        array = array.reshape(shape)
    array = array.astype(array.dtype.newbyteorder("="), copy=False) if not array.dtype.isnative else array
    array = _cast(signature.name, array, array.dtype if signature.dtype is None else signature.dtype)
    array.flags.writeable = False
    return array


def _cast(name: str, array: Array, dtype: DType) -> Array:
    if array.dtype.kind in "OSU" or dtype.kind in "OSU":
        if dtype.kind in "OSU" and all(isinstance(item, str | bytes) for item in array.flat):
            return (np.char.decode(array, errors="replace") if array.dtype.kind == "S" else array).astype(object)
        wanted, found = ("text", "other values") if dtype.kind == "O" else (f"{dtype} numbers", "text or other values")
        raise InputError(f"{name!r} must hold {wanted}, but has {found}.")
    if array.dtype.type is np.void and dtype.type.__module__ != "numpy" and array.itemsize == dtype.itemsize:
        return array.view(dtype)  # np.save keeps the bytes of bfloat16 and its kin, but not their type
    if array.dtype == dtype:
        return array
    if array.dtype.type is np.void or array.dtype.kind in "mM" or (is_numeric(dtype) and not is_numeric(array.dtype)):
        advice = " Save it as float32: numpy does not keep this type." * (array.dtype.type is np.void)
        raise InputError(f"{name!r} must be {dtype}, but is {array.dtype}.{advice}")
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
        # Rounding to a float type is what users expect. Overflowing it, or changing an integer, is not.
        changed = np.isfinite(array) != np.isfinite(cast) if is_float(dtype) or dtype.kind == "c" else cast != array
    if changed.any():
        raise InputError(f"{name!r} must be {dtype}, which cannot hold its value {array[changed].flat[0]}.")
    return cast
