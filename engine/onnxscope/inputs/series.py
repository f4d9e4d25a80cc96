"""A series of runs, called frames, in which outputs feed inputs."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec import Struct

from onnxscope.errors import InputError
from onnxscope.inputs import roles, states
from onnxscope.model import Graph, Signature
from onnxscope.tensors import Array, Value, is_float

MAX_FRAMES = 100_000


class Decoder(Struct, frozen=True):
    """A model whose next input is the token that it scores highest."""

    ids: Signature
    logits: str
    mask: Signature | None
    others: tuple[Signature, ...]
    """Positions, lengths and type ids, which follow from the count of tokens."""
    cached: bool
    """If not, every frame is fed all the tokens so far."""

    @staticmethod
    def of(graph: Graph, config: states.Config, cached: bool) -> Decoder | None:
        inputs = [signature for signature in graph.inputs if signature.name not in graph.weights]
        named = (each for each in inputs if each.name in (config.inputs.get("input_ids"), "decoder_input_ids"))
        if not (ids := next(named, None) or roles.ids(graph, inputs)):
            return None
        rows = roles.table_rows(graph, ids.name)

        def scores_tokens(output: Signature) -> bool:
            if output.name == config.outputs.get("logits") or (cached and re.search("logits", output.name)):
                return True
            return is_float(output.dtype or np.dtype(bool)) and (output.shape or ())[-1:] == (rows,) != (None,)

        if not (logits := next(filter(scores_tokens, graph.outputs), None)):
            return None
        others = tuple(each for each in inputs if roles.count(each) or roles.is_type_ids(each))
        mask = next((each for each in inputs if each.name == config.inputs.get("attention_mask")), None)
        return Decoder(ids, logits.name, mask or roles.mask(inputs, ids), others, cached)

    def check(self, values: Mapping[str, Value]) -> None:
        """Refuses a model whose shapes leave no room for one more token."""
        length = self.ids.shape[-1] if self.ids.shape else None
        tight = [self.ids] if isinstance(length, int) and not (self.cached and length == 1) else []
        tight += [self.mask] if self.mask and self.mask.shape and isinstance(self.mask.shape[-1], int) else []
        if tight:
            raise InputError(f"{tight[0].name!r} is {tight[0]}, so no token can be added. Leave --frames out.")
        if self.mask and not np.asarray(values[self.mask.name])[..., -1:].all():
            raise InputError(f"{self.mask.name!r} ends in padding, after which no token can follow. Pad on the left.")

    def scores(self, logits: Array, ids: Array) -> Array:
        """Of the next token, in a row for each sequence."""
        rows = max(ids.size // max(ids.shape[-1], 1), 1) if ids.ndim else 1
        return logits.reshape(rows, -1, logits.shape[-1])[:, -1].astype(np.float32)

    def following(self, fed: Mapping[str, Value], logits: Array, known: int) -> dict[str, Array]:
        """The inputs of the frame after one that was `fed` these, by whose end the model has seen `known` tokens."""

        def longer(signature: Signature, step: int = 0, last: Array | None = None, whole: bool = False) -> Array:
            old = np.atleast_1d(np.asarray(fed[signature.name]))
            new = (old[..., -1:] + step if last is None else last.reshape(*old.shape[:-1], 1)).astype(old.dtype)
            return new if self.cached and not whole else np.concatenate([old, new], -1)

        tokens = self.scores(logits, np.asarray(fed[self.ids.name])).argmax(-1)
        values = {self.ids.name: longer(self.ids, last=tokens)}
        if self.mask:
            values[self.mask.name] = longer(self.mask, whole=True)
        for signature in self.others:
            old, count = np.asarray(fed[signature.name]), roles.count(signature)
            if count and np.ndim(value := count(known, 1)) == 0:
                values[signature.name] = np.full_like(old, value)
            else:
                values[signature.name] = longer(signature, step=1 if count else 0)
        return values


@dataclass(frozen=True)
class Series:
    count: int
    carry: Mapping[str, str] = field(default_factory=dict)
    """For each output that is a state, the input that takes it."""
    streams: Mapping[str, Callable[[int], Value]] = field(default_factory=dict)
    """The inputs that have a value of their own in each frame."""
    decoder: Decoder | None = None
    known: int = 0
    """How many tokens the decoder has seen by the end of the first frame."""

    def carried(self, number: int) -> Mapping[str, str]:
        """What feeds that frame. A merged decoder makes its cache of the encoder's output only in the first."""
        return {
            output: name
            for output, name in self.carry.items()
            if number == 1 or not (self.decoder and re.search(r"[._]encoder[._]|cross", output))
        }

    def following(self, number: int, fed: Mapping[str, Value], logits: Value) -> dict[str, Value]:
        """Apart from the states, the inputs that change for frame `number`. The others are of the frame before."""
        values: dict[str, Value] = {name: stream(number) for name, stream in self.streams.items()}
        if self.decoder:
            if not (isinstance(logits, np.ndarray) and logits.size and logits.ndim):
                raise InputError(f"Output {self.decoder.logits!r} has no scores to choose the next token by.")
            values |= self.decoder.following(fed, logits, self.known + number - 1)
        return values


def length(asked: int | None, available: Sequence[int]) -> int:
    """`available` has the number of chunks of each input that comes in chunks."""
    count = min(available, default=1) if asked is None else asked
    if not (isinstance(count, int | np.integer) and 1 <= count <= MAX_FRAMES):
        raise InputError(f"The number of frames must be a whole number from 1 to {MAX_FRAMES:,}, not {count!r}.")
    if count > min(available, default=count):
        raise InputError(f"{count:,} frames were asked for, but the input has only {min(available):,} chunks.")
    return int(count)
