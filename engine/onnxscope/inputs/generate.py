"""Seeded values that a model can run on, guessed from each input's name, type and use."""

from __future__ import annotations

import re
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from msgspec import Struct

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.inputs import roles, states
from onnxscope.model import Graph, Model, Signature
from onnxscope.model.limits import excess
from onnxscope.tensors import Array, is_float

DEFAULT_SIZE = 16
DEFAULT_RATE = 16_000

_SIZES = {"batch|^n$|^b$": 1, "channel|^c$": 3, "height|width|^h$|^w$": 224, "sample": DEFAULT_RATE}


def symbols(signature: Signature) -> list[str]:
    """For each axis the name that `--dim` knows it by, or "" if it is fixed. An unnamed one is `input:axis`."""
    return [
        "" if isinstance(dim, int) else dim or f"{signature.name}:{axis}"
        for axis, dim in enumerate(signature.shape or ())
    ]


def sized(signature: Signature, sizes: Mapping[str, int]) -> Signature:
    """With the dimensions that `sizes` has, unless they are 0."""
    if signature.shape is None:
        return signature
    named = zip(symbols(signature), signature.shape, strict=True)
    return replace(signature, shape=tuple(sizes.get(symbol) or dim for symbol, dim in named))


class Setting(Struct, frozen=True):
    """What the inputs have to agree on."""

    model: Model
    config: states.Config
    tokens: Signature | None
    caches: Collection[str]
    states: Collection[str]
    """The caches too."""
    rate: int | None = None

    def counts(self, sizes: Mapping[str, int]) -> tuple[int, int]:
        """How many tokens are in the cache, and how many are new."""
        caches = (each for each in self.model.graph.inputs if each.name in self.caches)
        pasts = (_shape(each, sizes)[axis] for each in caches if (axis := states.past_axis(each)) is not None)
        return next(pasts, 0), _shape(self.tokens, sizes)[-1] if self.tokens and self.tokens.shape else 1


def choose_sizes(setting: Setting, signatures: Sequence[Signature], known: Mapping[str, int]) -> dict[str, int]:
    """States come after the data whose batch they share, and a mask after the tokens and the cache that it spans."""
    graph, sizes = setting.model.graph, dict(known)
    mask = roles.mask(signatures, setting.tokens) if setting.tokens else None
    for signature in sorted(signatures, key=lambda each: (each is mask, each.name in setting.states)):
        names = symbols(signature)
        agreed: dict[int, int | None] = {}
        if signature is mask and names:
            agreed = {0: _batch(graph, setting.states, sizes), 1: sum(setting.counts(sizes))}
        elif signature.name in setting.caches and (past := states.past_axis(signature)) is not None:
            heads, width = states.heads(setting.model, signature.name, setting.config)
            agreed = {past - 1: heads, past + 1: width, max(past - 2, 0): _batch(graph, setting.states, sizes), past: 0}
        elif signature.name in setting.states and sum(map(bool, names)) == 1:
            agreed = dict.fromkeys(range(len(names)), _batch(graph, setting.states, sizes))
        elif roles.count(signature) and names and setting.tokens and names[-1] not in symbols(setting.tokens):
            agreed = {len(names) - 1: setting.counts(sizes)[1]} if "position" in signature.name.lower() else {}
        for axis, symbol in enumerate(names):
            if symbol and symbol not in sizes:
                sizes[symbol] = _size(symbol, axis, signature) if (size := agreed.get(axis)) is None else size
    return {symbol: size for symbol, size in sizes.items() if symbol not in known}


def _batch(graph: Graph, states_: Collection[str], sizes: Mapping[str, int]) -> int | None:
    """That of the first input which is no state. A recurrent layer's own input has it second."""
    for signature in graph.inputs:
        if signature.name not in (*states_, *graph.weights) and len(names := symbols(signature)) > 1:
            layers = (node for node in graph.consumers.get(signature.name, ()) if node.kind in states.RECURRENT)
            usual = next((1 - bool(node.attributes.get("layout")) for node in layers), 0)
            axis = next((axis for axis, name in enumerate(names) if "batch" in name.lower()), usual)
            return _shape(signature, sizes)[axis]
    return None


def _shape(signature: Signature, sizes: Mapping[str, int]) -> list[int]:
    named = enumerate(zip(signature.shape or (), symbols(signature), strict=True))
    return [dim if isinstance(dim, int) else sizes.get(s, _size(s, axis, signature)) for axis, (dim, s) in named]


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


def filled(signature: Signature, sizes: Mapping[str, int], value: Array) -> Array:
    if problem := excess(shape := _shape(signature, sizes)):
        raise InputError(f"Input {signature.name!r} {problem}.")
    return np.broadcast_to(value, shape)


def value(
    setting: Setting, signature: Signature, sizes: Mapping[str, int], seed: int, frame: int = 0
) -> tuple[Array, str]:
    """A value for the input, and a description of it."""
    name, dtype = signature.name, signature.dtype
    if dtype is None or signature.shape is None:
        flag = text.control(f"--input {name}=FILE")
        raise InputError(f"The model declares no tensor shape for {name!r}. Give it with {flag}.")
    shape = list(filled(signature, sizes, np.zeros(())).shape)
    # Seeding by name keeps one input's values the same when another is given or resized.
    generator = np.random.default_rng([seed, zlib.crc32(name.encode()), *([frame] if frame else [])])
    array, kind = _values(setting, signature, shape, sizes, generator)
    array = np.asarray(array).astype(dtype, order="C")
    array.flags.writeable = False
    return array, f"{text.shape(shape)} {kind}"


def _values(
    setting: Setting, signature: Signature, shape: list[int], sizes: Mapping[str, int], generator: np.random.Generator
) -> tuple[Array, str]:
    graph, name, dtype = setting.model.graph, signature.name.lower(), signature.dtype
    assert dtype is not None
    if dtype.kind == "O":
        return generator.choice(["alpha", "beta", "gamma"], shape), "words"
    if signature.name in setting.states or roles.is_type_ids(signature):
        return np.zeros(shape, dtype), "zeros"
    if roles.is_rate(signature):
        return np.full(shape, rate := setting.rate or DEFAULT_RATE), f"at {rate:,} Hz"
    if (count := roles.count(signature)) and not is_float(dtype):
        past, new = setting.counts(sizes)
        if np.ndim(counted := count(past, new)):
            return np.broadcast_to(count(past, shape[-1]) if shape else past, shape), f"positions from {past}"
        return np.full(shape, counted), f"of {str(counted).lower()}"
    if "mask" in name or dtype.kind == "b":
        return np.ones(shape), "ones"
    if rows := roles.table_rows(graph, signature.name):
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


def _sequence_length(graph: Graph, sizes: Mapping[str, int]) -> int | None:
    """The first symbolic dimension after an input's batch axis, or else the first input's last dimension."""
    tensors = [signature for signature in graph.inputs if len(signature.shape or ()) > 1]
    symbolic = (sizes[symbol] for signature in tensors for symbol in symbols(signature)[1:] if symbol)
    last = tensors[0].shape[-1] if tensors and tensors[0].shape else None
    return next(symbolic, last if isinstance(last, int) else None)
