"""From numbers to colours. NaN and inf are on no colour map, so that they cannot be taken for a value."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from onnxscope.tensors.value import Array

# Evenly spaced stops. None comes near white or magenta, the colours of NaN and inf.
_STOPS = {
    "viridis": "440154 482878 3e4989 31688e 26828e 1f9e89 35b779 6ece58 b5de2b fde725",
    "inferno": "000004 1b0c41 4a0c6b 781c6d a52c60 cf4446 ed6925 fb9b06 f7d13d",
}
MAPS = tuple(_STOPS)
SHADES = 256

FLOOR = 1e-4
"""The least range of a scale, as a share of its largest magnitude."""
_BULK, _FAR = 12, 3
"""Among this many values or more, an outlier is this many times the range of the middle 99% away from it."""
KNEE = 1e-5
"""A log scale is linear within about this share of its largest magnitude, so that it can pass through zero."""


@dataclass(frozen=True)
class Scale:
    """Places `low` at 0 and `high` at 1. scale.glsl does the same with `uniforms`."""

    low: float
    high: float
    log: bool = False

    @staticmethod
    def spanning(low: float, high: float, log: bool = False) -> Scale:
        """Also for the extremes of a constant tensor, and of one with nothing finite."""
        if not (math.isfinite(low) and math.isfinite(high)) or low == high == 0:
            return Scale(0.0, 1.0, log)
        return Scale(float(low), float(high), log) if low < high else Scale(min(low, 0.0), max(high, 0.0), log)

    def symmetric(self) -> Scale:
        reach = max(abs(self.low), abs(self.high))
        return Scale(-reach, reach, self.log)

    @property
    def uniforms(self) -> dict[str, float]:
        start, end = self._ends
        gain = 1 / (end - start) if end > start else 0.0
        return {"unit": self._unit, "start": start, "gain": gain, "knee": KNEE if self.log else 0.0}

    def position(self, values: Array) -> Array:
        """From 0 to 1, or NaN."""
        terms = self.uniforms
        with np.errstate(all="ignore"):
            scaled = np.clip(values.astype(np.result_type(values, np.float32), copy=False) * terms["unit"], -8, 8)
            placed: Array = np.clip((self._warp(scaled) - terms["start"]) * terms["gain"], 0, 1)
        return placed

    def value(self, position: float) -> float:
        start, end = self._ends
        warped = start + position * (end - start)
        return (math.copysign(math.expm1(abs(warped)) * KNEE, warped) if self.log else warped) / self._unit

    @property
    def _unit(self) -> float:
        """A power of two that brings the range near 1, so that not even ±3.4e38 overflows."""
        exponent = math.frexp(max(abs(self.low), abs(self.high)))[1]
        limit = 126 if abs(exponent) < 150 else 1022  # for a float32, where the range is within a float32's
        return 2.0 ** -min(max(exponent, -limit), limit)

    @property
    def _ends(self) -> list[float]:
        ends: list[float] = self._warp(np.array([self.low, self.high]) * self._unit).tolist()
        return ends

    def _warp(self, scaled: Array) -> Array:
        return np.copysign(np.log1p(np.abs(scaled) / KNEE), scaled) if self.log else scaled


@dataclass(frozen=True)
class Colouring:
    scale: Scale
    map: str
    nan: str
    """As #rrggbb, like `inf`."""
    inf: str
    outlier: str = ""
    """The colour of finite values beyond the scale. Without one, they get the colour of its end."""

    @property
    def palette(self) -> Array:
        return palette(self.map)

    def pixels(self, planes: Array) -> Array:
        """Rows of opaque 0xAARRGGBB, from one plane through the colour map or from three as red, green and blue."""
        with np.errstate(invalid="ignore"):
            shades = (self.scale.position(planes) * (SHADES - 1) + 0.5).astype(np.uint8)
        if len(planes) == 3:
            red, green, blue = shades.astype(np.uint32)
            pixels: Array = 0xFF000000 | red << 16 | green << 8 | blue
        else:
            pixels = self.palette.take(shades[0])
        if self.outlier:
            pixels[((planes < self.scale.low) | (planes > self.scale.high)).any(0)] = int(f"ff{self.outlier[1:]}", 16)
        if not np.isfinite(planes).all():
            pixels[np.isinf(planes).any(0)] = int(f"ff{self.inf[1:]}", 16)
            pixels[np.isnan(planes).any(0)] = int(f"ff{self.nan[1:]}", 16)
        return np.ascontiguousarray(pixels)


def robust(sample: Array, low: float, high: float) -> tuple[float, float]:
    """Levels for values with these extremes. An end that lies far beyond the bulk of the sample is drawn in."""
    values = np.sort(sample[np.isfinite(sample)], axis=None)
    if values.size < _BULK:
        return low, high
    skipped = max(values.size // 200, 1)
    first, last = float(values[skipped]), float(values[-1 - skipped])
    if not 0 < (span := last - first) < math.inf:
        return low, high
    return (low if first - low <= _FAR * span else first - span / 2), (
        high if high - last <= _FAR * span else last + span / 2
    )


def floored(low: float, high: float) -> tuple[float, float]:
    """Widened, so that values which differ only by rounding get one colour."""
    short = FLOOR * max(abs(low), abs(high)) - (high - low)
    return (low - short / 2, high + short / 2) if low < high and short > 0 else (low, high)


@cache
def palette(name: str) -> Array:
    """SHADES colours as 0xAARRGGBB."""
    stops = np.frombuffer(bytes.fromhex(_STOPS[name]), np.uint8).reshape(-1, 3)
    places = np.linspace(0, len(stops) - 1, SHADES)
    red, green, blue = (np.interp(places, range(len(stops)), each).round().astype(np.uint32) for each in stops.T)
    colours: Array = 0xFF000000 | red << 16 | green << 8 | blue
    return colours
