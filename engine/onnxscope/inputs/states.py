"""The inputs that take what the model gave in the frame before: which they are, and what size they start at."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.inputs import roles
from onnxscope.inputs.stored import reading
from onnxscope.model import Graph, Model, Signature

CONFIG = "genai_config.json"
RECURRENT = ("LSTM", "GRU", "RNN")

_PAST = re.compile(r"^(past_key_values?|past)(?=[._]|$)")
_DIRECTION = re.compile("in|inputs?|out|outputs?|new|next|prev|previous|updated|init|initial|final")
_STATE = re.compile(r"state(?!s\b)|^states|cache|mem|buffer|hidden$|cell|^[hc]x?\d*$")


@dataclass(frozen=True)
class Config:
    """What onnxruntime-genai says of a decoder that it has built."""

    inputs: Mapping[str, str] = field(default_factory=dict)
    outputs: Mapping[str, str] = field(default_factory=dict)
    heads: int | None = None
    head_size: int | None = None

    @staticmethod
    def of(model: Model) -> Config:
        if not (model.path and (path := model.path.with_name(CONFIG)).is_file()):
            return Config()
        with reading(path, "configuration"):
            decoder: Mapping[str, Any] = json.loads(path.read_text(encoding="utf-8-sig"))["model"].get("decoder", {})
            names = ({key: str(name) for key, name in decoder.get(side, {}).items()} for side in ("inputs", "outputs"))
            heads, size = (int(decoder.get(key, 0)) or None for key in ("num_key_value_heads", "head_size"))
            if min(heads or 1, size or 1) < 1:
                raise InputError(f"{path} has a negative num_key_value_heads or head_size.")
            return Config(next(names), next(names), heads, size)


def caches(graph: Graph, config: Config) -> dict[str, str]:
    """A decoder's, as the input for each output."""
    outputs, pairs = {output.name for output in graph.outputs}, {}
    patterns = [
        (re.escape(past).replace("%d", r"(\d+)", 1), present)
        for key, past in config.inputs.items()
        if "%d" in past and (present := config.outputs.get(key.replace("past", "present"), "")) != past
    ]
    for name in (signature.name for signature in graph.inputs):
        named = [present.replace("%d", found[1]) for past, present in patterns if (found := re.fullmatch(past, name))]
        if _PAST.match(name):
            named += [_PAST.sub("present", name), name.replace("past", "present", 1)]
        if output := next((output for output in named if output in outputs), None):
            pairs[output] = name
    return pairs


def proposed(graph: Graph) -> dict[str, str]:
    """The other outputs that look like an input's next value: by their names, or as a recurrent layer's state."""
    inputs = [signature for signature in graph.inputs if signature.name not in graph.weights]
    pairs: dict[str, str] = {}
    for taken in inputs:
        stems = {stem for stem in _stems(taken.name, "0") if _STATE.search(stem) and not _PAST.match(taken.name)}
        recurrent = set(_next_states(graph, taken.name))
        for given in graph.outputs:
            paired = given.name in recurrent or stems & _stems(given.name, "n")
            if paired and _fits(given, taken) and given.name not in pairs and taken.name not in pairs.values():
                pairs[given.name] = taken.name
    return pairs


def initial_states(graph: Graph) -> set[str]:
    """The inputs that a recurrent layer starts from, whether or not the model gives their next value."""
    return {signature.name for signature in graph.inputs if any(_initial(graph, signature.name))}


def check(model: Model, carry: Mapping[str, str]) -> None:
    sides = {"output": model.graph.outputs, "input": model.graph.inputs}
    for pair in carry.items():
        ends = []
        for (side, signatures), name in zip(sides.items(), pair, strict=True):
            if not (found := next((each for each in signatures if each.name == name), None)):
                names = text.some((each.name for each in signatures), 8)
                raise InputError(f"{model.name} has no {side} {name!r}: write OUTPUT=INPUT. Its {side}s are: {names}.")
            ends.append(found)
        if not _fits(*ends):
            raise InputError(f"Output {pair[0]!r} is {ends[0]}, and cannot feed {pair[1]!r}, which is {ends[1]}.")
        if list(carry.values()).count(pair[1]) > 1:
            raise InputError(f"Two outputs are carried to {pair[1]!r}. Keep one.")


def past_axis(cache: Signature) -> int | None:
    """The axis along which a cache grows."""
    shape = cache.shape or ()
    free = [axis for axis, dim in enumerate(shape) if axis and not isinstance(dim, int) and "batch" not in str(dim)]
    named = [axis for axis in free if re.search("past|seq|len", str(shape[axis]), re.IGNORECASE)]
    return next(iter(named), len(shape) - 2 if len(shape) - 2 in free else None)


def heads(model: Model, cache: str, config: Config) -> tuple[int | None, int | None]:
    """How many a cache has, and their size, as far as the configuration or the attention node tells."""
    readers = (node for node in model.graph.consumers.get(cache, ()) if "num_heads" in node.attributes)
    if config.head_size or not (node := next(readers, None)):
        return config.heads, config.head_size
    queries = node.attributes["num_heads"]
    keys, packed = node.attributes.get("kv_num_heads", queries), not any(node.inputs[1:2])
    if not all(isinstance(count, int) and count > 0 for count in (queries, keys)):
        return None, None
    source = model.graph.producers.get(node.inputs[0])
    while source and source.op in ("Add", "Cast", "RotaryEmbedding"):
        source = next(filter(None, map(model.graph.producers.get, source.inputs[:2])), None)
    width = source.attributes.get("N") if source else None
    if source and source.op == "MatMul" and (weight := model.graph.constants.get(source.inputs[-1])) is not None:
        width = weight.shape[-1] if weight.ndim else None
    return keys, width // (queries + 2 * keys * packed) if isinstance(width, int) and width > 0 else None


def _stems(name: str, suffix: str) -> set[str]:
    """`h0` and `hn`, or `state_in` and `new_state`, have one in common."""
    stem = "".join(word for word in re.findall(r"[a-z]+|\d+", name.lower()) if not _DIRECTION.fullmatch(word))
    return {stem, stem.removesuffix(suffix)}


def _initial(graph: Graph, name: str) -> Iterator[str]:
    """For each recurrent layer that starts from the tensor, the name of its last state, which may be empty."""
    for tensor in roles.moved(graph, name, also=("Gather", "Split")):
        for node in graph.consumers.get(tensor, ()):
            if node.kind in RECURRENT:
                lasts = (*node.outputs[1:], "", "")
                yield from (last for first, last in zip(node.inputs[5:7], lasts, strict=False) if first == tensor)


def _next_states(graph: Graph, name: str) -> Iterator[str]:
    return (tensor for last in _initial(graph, name) if last for tensor in roles.moved(graph, last))


def _fits(given: Signature, taken: Signature) -> bool:
    if given.dtype is not None and taken.dtype is not None and given.dtype != taken.dtype:
        return False
    if given.shape is None or taken.shape is None:
        return True
    fixed = ((x, y) for x, y in zip(given.shape, taken.shape, strict=False) if type(x) is type(y) is int)
    return len(given.shape) == len(taken.shape) and all(x == y for x, y in fixed)
