"""The uniforms with which digits.glsl divides."""

Divisor = tuple[int, int, int]


def divisor(value: int) -> Divisor:
    """What `quotient` needs, by Granlund and Montgomery's method. Exact for dividends below 2³¹."""
    value = max(value, 1)
    shift = (value - 1).bit_length()
    return value, (((1 << shift) - value) << 32) // value + 1, shift


def radix(*dims: int) -> list[Divisor]:
    """What `digits` needs to split an index over three dimensions, the fastest first."""
    return [divisor(dim) for dim in dims]
