"""Text as token ids and back, by the model's `tokenizer.json`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.inputs import roles
from onnxscope.inputs.stored import reading
from onnxscope.model import Model, Signature
from onnxscope.tensors import Array

FILE = "tokenizer.json"
_ABOVE = 2
"""How many folders above the model's are searched."""


@dataclass(frozen=True)
class Vocabulary:
    definition: str = field(repr=False)
    """The text of a `tokenizer.json`."""
    origin: str

    @staticmethod
    def read(path: Path) -> Vocabulary:
        with reading(path, "tokenizer"):
            file = path / FILE if path.is_dir() else path
            return Vocabulary(file.read_text(encoding="utf-8-sig"), str(file))

    @cached_property
    def tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        with _failing(f"{self.origin} is not a tokenizer in the form of {FILE}"):
            return Tokenizer.from_str(self.definition)

    def __len__(self) -> int:
        return int(self.tokenizer.get_vocab_size())

    def text(self, ids: Iterable[int]) -> str:
        known = [int(id) for id in ids if 0 <= id < len(self)]
        with _failing(f"{self.origin} cannot decode the tokens"):
            return str(self.tokenizer.decode(known, skip_special_tokens=False))

    def label(self, id: int) -> str:
        """One token as it reads, or as the vocabulary spells it if it is no whole character."""
        if not 0 <= id < len(self):
            return f"#{id}"
        read = self.text([id])
        return read if read and "\N{REPLACEMENT CHARACTER}" not in read else self.tokenizer.id_to_token(id) or f"#{id}"


@contextmanager
def _failing(words: str) -> Iterator[None]:
    """The library raises nothing narrower than Exception, and when it panics, a class outside even that."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        raise InputError(f"{words}: {error}.") from error


def find(model: Model) -> Path | None:
    folders = model.path.absolute().parents[: 1 + _ABOVE] if model.path else ()
    return next((folder / FILE for folder in folders if (folder / FILE).is_file()), None)


def read_prompts(words: str) -> list[str]:
    """`@FILE` is a prompt for each line that is not blank, and `@@` an `@` that begins the text."""
    if not (path := prompt_file(words)):
        return [words.removeprefix("@")]
    with reading(path, "text"):
        lines = [line for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()]
    if not lines or any("\0" in line for line in lines):
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8." if lines else f"{path} has no text.")
    return lines


def prompt_file(words: str) -> Path | None:
    return Path(words[1:].strip("\"' ")).expanduser() if re.match("@[^@]", words) else None


def encode(
    model: Model, prompt: str, vocabulary: Vocabulary | None, inputs: list[Signature]
) -> tuple[dict[str, Array], str]:
    """The ids, the mask and the type ids among `inputs`, and a note on them."""
    if not (ids := roles.ids(model.graph, inputs)):
        if len(words := [signature for signature in inputs if signature.dtype == object]) == 1:
            return {words[0].name: np.full((1,) * len(words[0].shape or ()), prompt, object)}, ""
        names = text.some(signature.name for signature in inputs) or "none"
        raise InputError(
            f"{model.name} has no input of token ids that is left for the prompt. Those left are: {names}."
        )
    if not vocabulary:
        raise InputError(f"There is no {FILE} beside {model.name} or in the folders above. Name one with --tokenizer.")
    tokenizer = vocabulary.tokenizer
    padding = (tokenizer.padding or {}).get("pad_id", 0)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    with _failing(f"{vocabulary.origin} cannot encode the prompt"):
        found = tokenizer.encode(prompt)
    if not (count := len(found.ids)):
        raise InputError("The prompt has no tokens.")
    if 1 < (rows := roles.table_rows(model.graph, ids.name) or 0) <= max(found.ids):
        raise InputError(
            f"{vocabulary.origin} gives the id {max(found.ids):,}, but {model.name} knows only {rows:,} tokens. "
            "Name the model's own tokenizer with --tokenizer."
        )
    *batch, length = ids.shape or (None, None)
    length = length if isinstance(length, int) else count
    if count > length:
        raise InputError(f"The prompt has {count:,} tokens, but {ids.name!r} is {ids}. Shorten it.")
    shape = (*(dim if isinstance(dim, int) else 1 for dim in batch), length)
    columns = {ids.name: found.ids + [padding] * (length - count)}
    for signature in inputs:
        if roles.is_type_ids(signature):
            columns[signature.name] = found.type_ids + [0] * (length - count)
        elif count < length and signature is roles.mask(inputs, ids):
            columns[signature.name] = [1] * count + [0] * (length - count)
    note = f"The prompt is {text.count(count, 'token')} of {vocabulary.origin}"
    note += f", padded to {length:,}." if count < length else "."
    return {name: np.broadcast_to(row, shape) for name, row in columns.items()}, note
