"""The options that may follow a file's name, as in `photo.jpg,imagenet,size=224x224`."""

import math
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from onnxscope.errors import InputError
from onnxscope.model.limits import MAX_ELEMENTS

PRESETS: dict[str, dict[str, Any]] = {
    "unit": {"scale": 1 / 255},
    "bytes": {"scale": 1},
    "signed": {"mean": (0.5,), "std": (0.5,)},
    "imagenet": {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225), "fit": "crop", "zoom": 256 / 224},
    "clip": {
        "mean": (0.48145466, 0.4578275, 0.40821073),
        "std": (0.26862954, 0.26130258, 0.27577711),
        "fit": "crop",
        "filter": "bicubic",
    },
    "caffe": {"order": "bgr", "scale": 1, "mean": (103.939, 116.779, 123.68)},
    "yolo": {"fit": "pad"},
}

CHOICES: dict[str, Collection[str]] = {
    "preset": PRESETS,
    "layout": ("nchw", "nhwc"),
    "order": ("rgb", "bgr"),
    "fit": ("stretch", "crop", "pad"),
    "filter": ("nearest", "bilinear", "bicubic"),
    "decimal": ("point", "comma"),
}
"""A choice may stand alone, without its option's name."""


def _number(word: str) -> float:
    top, _, bottom = word.partition("/")
    if not math.isfinite(value := float(top) / float(bottom or 1)):
        raise ValueError(word)
    return value


def _numbers(words: str) -> tuple[float, ...]:
    return tuple(map(_number, words.strip("[]()").split(",")))


def _dims(words: str) -> tuple[int, ...]:
    dims = tuple(map(int, re.split("[x×,]", words.strip("[]()"))))
    if min(dims) < 1 or math.prod(dims) > MAX_ELEMENTS:
        raise ValueError(words)
    return dims


def _count(word: str) -> int:
    (count,) = _dims(word)
    return count


def _rate(word: str) -> int:
    """Below 1,000 it can only be kilohertz that lack their unit."""
    hertz = _number(word.removesuffix("hz").removesuffix("k")) * (1000 if "k" in word else 1)
    if not 1000 <= hertz <= 1e6:
        raise ValueError(word)
    return round(hertz)


def _dtype(word: str) -> np.dtype[Any]:
    if not re.fullmatch(r"bool|(u?int|b?float)\d+|[<>][iuf]\d", word):
        raise ValueError(word)
    return np.dtype(word)


_VALUES: dict[str, tuple[Callable[[str], Any], str]] = {
    "shape": (_dims, "1x3x224x224"),
    "size": (_dims, "224x224"),
    "scale": (_number, "1/255"),
    "mean": (_numbers, "0.485,0.456,0.406"),
    "std": (_numbers, "0.229,0.224,0.225"),
    "dtype": (_dtype, "float16"),
    "skip": (int, "1"),
    "rate": (_rate, "16000"),
    "chunk": (_count, "512"),
}
EXAMPLES = {name: example for name, (_, example) in _VALUES.items()}


@dataclass(frozen=True)
class Source:
    path: Path
    options: str = ""

    @staticmethod
    def parse(words: str | Path) -> "Source":
        """The longest start of `words` that names a file is the file, so that its name may have commas too."""
        words = str(words)
        for end in (len(words), *reversed([comma.start() for comma in re.finditer(",", words)])):
            path = os.path.expanduser(words[:end].strip().strip("\"'"))  # noqa: PTH111
            if os.path.exists(path):  # noqa: PTH110  (Path.exists raises on a long literal)
                return Source(Path(path), words[end + 1 :])
        return Source(Path(words))

    @property
    def exists(self) -> bool:
        return os.path.exists(self.path)  # noqa: PTH110  (as in `parse`)

    @property
    def spelled(self) -> Path:
        """What `parse` turns into this."""
        return Path(f"{self.path},{self.options}") if self.options else self.path

    def stated(self) -> dict[str, str]:
        """The options by name, as text and unchecked."""
        return {name: value for _, name, value in self._items()}

    def _items(self) -> Iterator[tuple[str, str, str]]:
        for item in filter(None, re.split(r",\s*(?=[^\W\d]|$)", self.options.strip().lower())):
            name, equals, value = (part.strip() for part in item.partition("="))
            if not equals:
                name, value = next(((key, name) for key in CHOICES if name in CHOICES[key]), (name, ""))
            yield item, name, value

    def settings(self, allowed: Collection[str]) -> Mapping[str, Any]:
        """The options by name. A preset gives way to those that are stated."""
        found: dict[str, Any] = {}
        for item, name, value in self._items():
            if name not in allowed:
                known = f"Its options are: {', '.join(allowed)}" if allowed else "It takes none"
                raise InputError(f"{item!r} is no option for {self.path.name}. {known}.")
            found[name] = _value(name, value)
        return {**PRESETS.get(found.get("preset", ""), {}), **found}


def _value(name: str, value: str) -> Any:
    if name in CHOICES:
        if value not in CHOICES[name]:
            raise InputError(f"{name} must be one of {', '.join(CHOICES[name])}, not {value!r}.")
        return value
    parse, example = _VALUES[name]
    try:
        return parse(value)
    except (ValueError, TypeError, ZeroDivisionError):
        raise InputError(f"{name} cannot be {value!r}. Write it as in {name}={example}.") from None
