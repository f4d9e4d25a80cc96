"""Seeded values that a model can run on, guessed from each input's name, type and use."""

from __future__ import annotations

import re
import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.model import Graph, Signature
from onnxscope.model.limits import excess
from onnxscope.tensors import Array, is_float

DEFAULT_SIZE = 16

_SIZES = {"batch|^n$|^b$": 1, "channel|^c$": 3, "height|width|^h$|^w$": 224, "sample": 16_000}
_CARRY_INDICES = {"Cast", "Concat", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Tile"}
_CARRY_INDICES |= {"Transpose", "Unsqueeze"}


def symbols(signature: Signature) -> list[str]:
    """For each axis the name that `--dim` knows it by, or "" if it is fixed. An unnamed one is `input:axis`."""
    return [
        "" if isinstance(dim, int) else dim or f"{signature.name}:{axis}"
        for axis, dim in enumerate(signature.shape or ())
    ]


def choose_sizes(signatures: Sequence[Signature], known: Mapping[str, int]) -> dict[str, int]:
    chosen: dict[str, int] = {}
    for signature in signatures:
        names = symbols(signature)
        for axis, symbol in enumerate(names):
            if symbol and symbol not in known:
                chosen.setdefault(symbol, _size(symbol, axis, signature))
    return chosen


def _size(symbol: str, axis: int, signature: Signature) -> int:
    for pattern, size in _SIZES.items():
        if re.search(pattern, symbol, re.IGNORECASE):
            return size
    shape = signature.shape or ()
    if axis == 0 and len(shape) > 1:
        return 1
    if len(shape) == 4 and not re.search("seq|len|past", symbol, re.IGNORECASE):
        channels_last = shape[3] in (1, 3, 4)
        return 3 if axis == 1 and not channels_last else 224
    return DEFAULT_SIZE


def value(graph: Graph, signature: Signature, sizes: Mapping[str, int], seed: int) -> tuple[Array, str]:
    """A value for the input, and a description of it."""
    name, dtype = signature.name, signature.dtype
    if dtype is None or signature.shape is None:
        flag = text.control(f"--input {name}=FILE")
        raise InputError(f"The model declares no tensor shape for {name!r}. Give it with {flag}.")
    shape = [
        dim if isinstance(dim, int) else sizes[s] for dim, s in zip(signature.shape, symbols(signature), strict=True)
    ]
    if problem := excess(shape):
        raise InputError(f"Input {name!r} {problem}.")
    # Seeding by name keeps one input's values the same when another is given or resized.
    generator = np.random.default_rng([seed, zlib.crc32(name.encode())])
    array, kind = _values(graph, signature, shape, sizes, generator)
    array = np.asarray(array).astype(dtype)
    array.flags.writeable = False
    return array, f"{text.shape(shape)} {kind}"


def _values(
    graph: Graph, signature: Signature, shape: list[int], sizes: Mapping[str, int], generator: np.random.Generator
) -> tuple[Array, str]:
    name, dtype = signature.name.lower(), signature.dtype
    assert dtype is not None
    if dtype.kind == "O":
        return generator.choice(["alpha", "beta", "gamma"], shape), "words"
    if "mask" in name or dtype.kind == "b":
        return np.ones(shape), "ones"
    if rows := _table_rows(graph, signature.name):
        top = min(rows, np.iinfo(dtype).max) if dtype.kind in "iu" else rows
        return generator.integers(0, top, shape), f"indices below {top:,}"
    if is_float(dtype) or dtype.kind == "c":
        if signature.name in graph.sizing or (len(shape) < 2 and re.search("scale|speed|temperature", name)):
            return np.ones(shape), "ones"
        return generator.standard_normal(shape, np.float32), "normal values"
    if re.search("len(gth)?s?$", name) and (length := _sequence_length(graph, sizes)):
        return np.full(shape, length), f"lengths of {length}"
    if dtype.itemsize == 1 and dtype.kind in "iu":
        return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape), "bytes"
    # A short list of integers tends to be sizes or counts; a larger tensor, ids of some kind.
    return (np.ones(shape), "ones") if len(shape) < 2 else (generator.integers(0, 2, shape), "zeros and ones")


def _table_rows(graph: Graph, name: str) -> int | None:
    """The length of the shortest table that this input indexes. One of unknown length counts as 1."""
    declared = {signature.name: signature.shape for signature in graph.inputs}
    lengths, waiting, seen = [], [name], {name}
    while waiting:
        current = waiting.pop()
        for node in graph.consumers.get(current, ()):
            if node.kind in ("Gather", "GatherElements") and node.inputs[1:] == (current,):
                table = node.inputs[0]
                if (source := graph.producers.get(table)) and source.kind in ("DequantizeLinear", "Cast", "Identity"):
                    table = source.inputs[0]
                shape = graph.constants[table].shape if table in graph.constants else declared.get(table) or ()
                axis = node.attributes.get("axis", 0)
                length = shape[axis] if -len(shape) <= axis < len(shape) else None
                lengths.append(length if isinstance(length, int) else 1)
            elif node.kind in _CARRY_INDICES and (node.kind == "Concat" or node.inputs[0] == current):
                waiting += set(node.outputs) - seen
                seen.update(node.outputs)
    return min(lengths, default=None)


def _sequence_length(graph: Graph, sizes: Mapping[str, int]) -> int | None:
    """The first symbolic dimension after an input's batch axis, or else the first input's last dimension."""
    tensors = [signature for signature in graph.inputs if len(signature.shape or ()) > 1]
    symbolic = (sizes[symbol] for signature in tensors for symbol in symbols(signature)[1:] if symbol)
    last = tensors[0].shape[-1] if tensors and tensors[0].shape else None
    return next(symbolic, last if isinstance(last, int) else None)
