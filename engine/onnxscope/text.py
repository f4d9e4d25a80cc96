"""Numbers, shapes and times as every view writes them."""

import math
import re
import shlex
import sys
from collections.abc import Iterable

CONTROLS: dict[str, str] = {}
"""The window puts here what it has in place of each flag."""

_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def visible(words: str, keep: str = "") -> str:
    """With control codes and direction marks spelled out, so that a name cannot move or reorder what is around it."""
    return _UNSEEN.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], words)


def command(words: Iterable[str]) -> str:
    """A line to paste into this system's shell. On Windows that is PowerShell; cmd takes the same double quotes."""
    if sys.platform != "win32":
        return shlex.join(words)
    line = " ".join(map(_quoted_for_windows, words))
    return f"& {line}" if line.startswith(("'", '"')) else line


def _quoted_for_windows(word: str) -> str:
    if re.search('[$`"]', word):  # PowerShell would expand these between double quotes.
        return "'" + word.replace("'", "''") + "'"
    return word if re.fullmatch(r"[\w.:=/\\-]+", word) else f'"{word}"'


def control(flag: str) -> str:
    """What to call a setting in a message, from a flag and perhaps its example value."""
    return CONTROLS.get(flag.partition(" ")[0], flag)


def shape(dims: Iterable[int | str | None]) -> str:
    return "×".join("?" if dim is None else str(dim) for dim in dims) or "scalar"


def number(value: float) -> str:
    """About four significant digits, and whole numbers in full while they are short."""
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "+inf" if value > 0 else "-inf"
    if 1000 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return _short_exponent(f"{value + 0.0:.4g}")


def error(value: float) -> str:
    """A relative error: a percentage once it is large enough to read as one."""
    if 1e-3 <= value < 10:
        return f"{value:.{2 if value < 0.01 else 1 if value < 0.1 else 0}%}"
    if 10 <= value < 1e4:
        return f"{value:,.0f}×"
    return _short_exponent(f"{value:.1e}") if value else "0"


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:,.2f} s"


def size(nbytes: int) -> str:
    for unit, scale in (("GB", 1 << 30), ("MB", 1 << 20), ("kB", 1 << 10)):
        if nbytes >= scale:
            return f"{nbytes / scale:.{1 if nbytes < 10 * scale else 0}f} {unit}"
    return f"{nbytes} B"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def some(names: Iterable[str], most: int = 3) -> str:
    """The first few, and how many more there are."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if listed[most:] else "")


def ending(name: str) -> str:
    """The last part of a tensor's name, where there is room for no more."""
    last = name.removesuffix("_output_0").rpartition("/")[2] or name
    return last if len(last) <= 16 else f"…{last[-14:]}"


def _short_exponent(text: str) -> str:
    mantissa, e, exponent = text.partition("e")
    return f"{mantissa}e{int(exponent)}" if e else text
