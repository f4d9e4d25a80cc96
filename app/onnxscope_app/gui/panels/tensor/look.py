"""How the views colour, name and write a scene's values."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.tensors import is_float
from onnxscope.tensors.colours import FLOOR, Scale, floored
from onnxscope_app.gui.colours import Paint
from onnxscope_app.gui.panels.tensor.scene import Series, ShownPlane
from onnxscope_app.gui.panels.tensor.subject import Subject
from onnxscope_resources.theme import DARK, Theme

AUTOMATIC = "automatic"
_OUTLIERS = {"viridis": "#ff7a1a"}
"""A colour that is far from the map, and from those of NaN and inf. For the other maps it is green."""
_NAN_IN_RGB = "#00ff00"
"""White, the theme's colour for it, is common in pictures."""


@dataclass(frozen=True)
class Look:
    theme: Theme = DARK
    labels: dict[Series, str] = field(default_factory=dict)
    """Of the lanes' backends."""
    map: str = AUTOMATIC
    log: bool = False
    limits: tuple[float, float] | None = None
    """Set by the histogram's handles. Otherwise the colours span the plane on show in both lanes, less outliers."""
    overlay: bool = False
    """The input picture shows through the heatmaps."""
    details: bool = True
    """The channel strip and the histogram are on show."""

    def colouring(self, scene: ShownPlane, series: Series) -> Paint:
        if series == "gap":
            size = 1.0 if scene.relative else max(map(abs, scene.levels)) if scene.subject.real else 0.0
            largest = max(scene.extremes("gap")[1], 0 if self.log else FLOOR * size)
            scale = Scale.spanning(0, min(largest, 1) if scene.relative else largest, self.log)
            colouring = Paint(scale, "inferno", self.theme.nan, self.theme.inf)
        else:
            extremes = scene.extremes(*scene.subject.sides)
            whole = self.log or self.limits or scene.rgb or scene.levels == extremes
            colouring = self.spanning(*(extremes if whole else scene.levels), scene.subject, centred=not scene.rgb)
            colouring = colouring if whole else replace(colouring, outlier=_OUTLIERS.get(colouring.map, "#38e060"))
        return replace(colouring, map="grey", nan=_NAN_IN_RGB) if scene.rgb else colouring

    def spanning(self, low: float, high: float, subject: Subject, centred: bool = True) -> Paint:
        """For values with these extremes."""
        name = self.map if self.map != AUTOMATIC else "diverging" if subject.signed and not self.limits else "viridis"
        low, high = float(low), float(high)
        scale = Scale.spanning(*(self.limits or (floored(low, high) if subject.real else (low, high))), self.log)
        centred = centred and name == "diverging" and not self.limits
        return Paint(scale.symmetric() if centred else scale, name, self.theme.nan, self.theme.inf)

    def ink(self, series: Series) -> str:
        return {"a": self.theme.a, "b": self.theme.b, "gap": self.theme.text}[series]

    def title(self, scene: ShownPlane, series: Series) -> str:
        return f"{symbol(scene, series)}  {self.labels.get(series, '')}".rstrip()


def symbol(scene: ShownPlane, series: Series) -> str:
    plain = series.upper() if series != "gap" else "|B − A| / |A|" if scene.relative else "|B − A|"
    if scene.across == "error":
        return f"max {plain}" if series == "gap" else f"{plain} there"
    if not scene.across:
        return plain
    return (
        f"{plain} of the {'means' if scene.across == 'mean' else 'maxima'}"
        if series == "gap"
        else f"{scene.across} of {plain}"
    )


def written(value: Any, *, brief: bool = False) -> str:
    """An element with as many digits as tell it from its neighbours, since the lanes may differ only in the last."""
    if not (isinstance(value, np.generic) and is_float(value.dtype)):
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    number = value if value.itemsize >= 4 else np.float32(value)
    if brief or not np.isfinite(number):
        return text.number(float(number))
    return str(number).removesuffix(".0")
