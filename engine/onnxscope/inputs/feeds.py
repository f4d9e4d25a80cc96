"""Checks the given inputs against the model, and generates the rest."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.inputs import generate, roles, series, states, tokens
from onnxscope.inputs.series import Decoder, Series
from onnxscope.inputs.shapes import with_unit_axes
from onnxscope.inputs.sound import Sound
from onnxscope.inputs.tokens import Vocabulary
from onnxscope.model import Graph, Model, Node, Signature
from onnxscope.tensors import Array, DType, Value, is_float, is_numeric


@dataclass(frozen=True)
class Feeds:
    values: Mapping[str, Value]
    """Of the first frame, where there are several."""
    seed: int = 0
    """For the generated inputs, and for the model's random operators."""
    generated: Mapping[str, str] | None = None
    """For each input that was not given, a description of what it got."""
    assumed: Mapping[str, int] | None = None
    """The symbolic dimensions that nothing fixed, with the sizes chosen."""
    remarks: tuple[str, ...] = ()
    """What was chosen in reading the given inputs."""
    series: Series | None = None
    vocabulary: Vocabulary | None = None
    rates: Mapping[str, int] = field(default_factory=dict)
    """Of the inputs that are sound, in hertz."""

    @property
    def notes(self) -> list[str]:
        notes = list(self.remarks)
        if self.generated:
            notes.append(f"Generated from seed {self.seed}: {_listed(self.generated)}.")
        if self.assumed:
            sizes = ", ".join(f"{name}={size}" for name, size in self.assumed.items())
            notes.append(f"Assumed {sizes}; change with {text.control('--dim NAME=N')}.")
        return notes

    def guessed_for(self, graph: Graph, node: Node) -> str:
        """A sentence for a node that has failed, if generated inputs reach it."""
        needed = set[str]()
        for each in reversed(graph.nodes):
            within = (inner for body in each.bodies.values() for inner in body.walk())
            if each is node or node in within or not needed.isdisjoint(each.outputs):
                needed.update(each.reads)
        guessed = {name: how for name, how in (self.generated or {}).items() if name in needed}
        advice = "Give real ones with --input NAME=FILE_OR_VALUE, or their sizes with --dim NAME=N."
        return f"It depends on inputs that were guessed: {_listed(guessed)}. {advice}" if guessed else ""


def _listed(generated: Mapping[str, str]) -> str:
    """Those that are alike go together, as a decoder has a hundred."""
    alike: dict[str, list[str]] = {}
    for name, description in generated.items():
        alike.setdefault(description, []).append(name)
    return "; ".join(f"{text.some(names)}: {description}" for description, names in alike.items())


def prepare(
    model: Model,
    given: Mapping[str, Any] | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    *,
    prompt: str | None = None,
    tokenizer: Path | None = None,
    frames: int | None = None,
    carry: Mapping[str, str] | None = None,
) -> Feeds:
    given, dims, carry, graph = dict(given or {}), dict(dims or {}), dict(carry or {}), model.graph
    signatures = {signature.name: signature for signature in graph.inputs}
    required = [signature for signature in graph.inputs if signature.name not in graph.weights]
    if unknown := given.keys() - signatures.keys():
        names = ", ".join(signature.name for signature in required) or "none"
        raise InputError(f"{model.name} has no input {min(unknown)!r}. Its inputs are: {names}.")
    symbols = dict.fromkeys(name for signature in required for name in generate.symbols(signature) if name)
    if unknown := dims.keys() - symbols.keys():
        raise InputError(f"{model.name} has no dimension {min(unknown)!r}. It has: {', '.join(symbols) or 'none'}.")
    states.check(model, carry)

    config = states.Config.of(model)
    caches, likely = states.caches(graph, config), states.proposed(graph)
    decoder = Decoder.of(graph, config, cached=bool(caches or carry))
    ids = decoder.ids if decoder else roles.ids(graph, required)
    vocabulary = _vocabulary(model, tokenizer, needed=prompt is not None) if ids or tokenizer else None
    remarks = []
    if prompt is not None:
        left = [generate.sized(signature, dims) for signature in required if signature.name not in given]
        encoded, remark = tokens.encode(model, prompt, vocabulary, left)
        given, remarks = given | encoded, [remark]
    rates = {name: value.rate for name, value in given.items() if isinstance(value, Sound)}
    kept = {*caches.values(), *likely.values(), *carry.values(), *states.initial_states(graph)}
    setting = generate.Setting(model, config, ids, set(caches.values()), kept, next(iter(rates.values()), None))
    chunks = {name: cut for name, value in given.items() if (cut := _chunks(signatures[name], value, frames))}
    count = series.length(frames, [len(cut) for cut in chunks.values()])

    given |= {name: cut[0] for name, cut in chunks.items()}
    values, sizes, fills = _take(signatures, given, dims, ids)
    missing = [signature for signature in required if signature.name not in given]
    assumed = generate.choose_sizes(setting, [*missing, *fills], sizes)
    sizes, generated = sizes | assumed, {}
    for signature, number in fills.items():
        values[signature.name] = convert(signature, generate.filled(signature, sizes, number))
    for signature in missing:
        values[signature.name], generated[signature.name] = generate.value(setting, signature, sizes, seed)
    if prompt is not None and ids:  # These follow from the prompt, and are no guesses.
        known = [s for s in missing if s.name in caches.values() or roles.count(s) or s is roles.mask(required, ids)]
        generated = {name: how for name, how in generated.items() if signatures[name] not in known}
        open_sizes = {size for each in (*missing, *fills) if each not in known for size in generate.symbols(each)}
        assumed = {name: size for name, size in assumed.items() if name in open_sizes}
    feeds = Feeds(values, seed, generated, assumed, tuple(filter(None, remarks)), None, vocabulary, rates)
    if count == 1 and not (frames or chunks or (caches and decoder and prompt is not None)):
        return replace(
            feeds, remarks=(*feeds.remarks, *["Nothing is carried in one run: add --frames N."] * bool(carry))
        )

    carry = {output: name for output, name in caches.items() if name not in carry.values()} | carry
    decoder = None if decoder and decoder.ids.name in (*chunks, *carry.values()) else decoder
    streams: dict[str, Callable[[int], Value]] = {name: cut.__getitem__ for name, cut in chunks.items()}
    if clash := streams.keys() & carry.values():
        raise InputError(f"{min(clash)!r} cannot both come in chunks and take an output.")
    if not decoder:
        fresh = (signature for signature in missing if signature.name not in kept)
        streams |= {each.name: partial(_generated, setting, each, sizes, seed) for each in fresh}
    elif count > 1:
        decoder.check(values)
    if count > 1 and (
        forgotten := [f"--carry {pair[0]}={pair[1]}" for pair in likely.items() if pair[1] not in carry.values()]
    ):
        advice = f"Every frame starts from the same state. To pass it on, add {' '.join(forgotten)}."
        feeds = replace(feeds, remarks=(*feeds.remarks, advice))
    return replace(feeds, series=Series(count, carry, streams, decoder, sum(setting.counts(sizes))))


def _vocabulary(model: Model, named: Path | None, needed: bool) -> Vocabulary | None:
    """One that was only found, and is wanted only for labels, must not stop the run."""
    if named or needed:
        return Vocabulary.read(path) if (path := named or tokens.find(model)) else None
    with suppress(InputError):
        return Vocabulary.read(path) if (path := tokens.find(model)) else None
    return None


def _generated(
    setting: generate.Setting, signature: Signature, sizes: Mapping[str, int], seed: int, frame: int
) -> Value:
    return generate.value(setting, signature, sizes, seed, frame)[0]


def _chunks(signature: Signature, value: Any, frames: int | None) -> list[Value]:
    """An input's value in each frame: sound that is cut, or an array with an axis of frames in front."""
    if isinstance(value, Sound):
        return [convert(signature, chunk) for chunk in value.chunks] if value.cut else []
    if frames and signature.shape is not None:
        with suppress(TypeError, ValueError):  # It is one number, or else it is refused later.
            if len(value) > 1 and np.ndim(value[0]) == len(signature.shape):
                return [convert(signature, chunk) for chunk in value]
    return []


def _take(
    signatures: Mapping[str, Signature], given: Mapping[str, Any], dims: Mapping[str, int], ids: Signature | None
) -> tuple[dict[str, Value], dict[str, int], dict[Signature, Array]]:
    """The values, the sizes that they fix, and the single numbers that are to fill an input."""
    values: dict[str, Value] = {}
    sizes, fills = dict(dims), {}
    for name, value in given.items():
        signature = signatures[name]
        if (
            signature.shape
            and isinstance(value, int | float | np.number | np.bool_ | np.ndarray)
            and not np.ndim(value)
        ):
            fills[signature] = np.asarray(value)
            continue
        values[name] = value = convert(signature, value)
        if isinstance(value, np.ndarray):
            for symbol, size in zip(generate.symbols(signature), value.shape, strict=False):
                if symbol and dims.get(symbol, size) != size:
                    raise InputError(
                        f"Input {name!r} has {symbol}={size}, but {text.control('--dim')} says {dims[symbol]}."
                    )
                sizes.setdefault(symbol, size)
    for signature in fills:
        if signature is ids or with_unit_axes((), signature.shape or ()):  # It is one token, or a list of one.
            sizes = dict.fromkeys(filter(None, generate.symbols(signature)), 1) | sizes
    return values, sizes, fills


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
