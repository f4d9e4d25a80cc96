"""Numbers, shapes and times as every view writes them."""

import math
from collections.abc import Iterable

CONTROLS: dict[str, str] = {}
"""The window puts here what it has in place of each flag."""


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
