"""How the views colour, name and write a scene's values."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.tensors import is_float
from onnxscope.tensors.colours import Scale
from onnxscope_app.gui.colours import Paint
from onnxscope_app.gui.panels.tensor.scene import Series, ShownPlane
from onnxscope_resources.theme import DARK, Theme

_NAN_IN_RGB = "#00ff00"
"""White, the theme's colour for it, is common in pictures."""


@dataclass(frozen=True)
class Look:
    theme: Theme = DARK
    labels: dict[Series, str] = field(default_factory=dict)
    """Of the lanes' backends."""
    map: str = "viridis"
    log: bool = False
    limits: tuple[float, float] | None = None
    """Set by the histogram's handles. Otherwise the colours span the plane on show, in both lanes."""

    def colouring(self, scene: ShownPlane, series: Series) -> Paint:
        if series == "gap":
            largest = scene.extremes("gap")[1]
            scale = Scale.spanning(0, min(largest, 1) if scene.relative else largest, self.log)
            colouring = Paint(scale, "inferno", self.theme.nan, self.theme.inf)
        else:
            colouring = self.spanning(*scene.extremes(*scene.subject.sides))
        return replace(colouring, map="grey", nan=_NAN_IN_RGB) if scene.rgb else colouring

    def spanning(self, low: float, high: float) -> Paint:
        """For values with these extremes."""
        scale = Scale.spanning(*(self.limits or (low, high)), self.log)
        centred = self.map == "diverging" and not self.limits
        return Paint(scale.symmetric() if centred else scale, self.map, self.theme.nan, self.theme.inf)

    def ink(self, series: Series) -> str:
        return {"a": self.theme.a, "b": self.theme.b, "gap": self.theme.text}[series]

    def title(self, scene: ShownPlane, series: Series) -> str:
        return f"{symbol(scene, series)}  {self.labels.get(series, '')}".rstrip()


def symbol(scene: ShownPlane, series: Series) -> str:
    return series.upper() if series != "gap" else "|B − A| / |A|" if scene.relative else "|B − A|"


def written(value: Any, *, brief: bool = False) -> str:
    """An element with as many digits as tell it from its neighbours, since the lanes may differ only in the last."""
    if not (isinstance(value, np.generic) and is_float(value.dtype)):
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    number = value if value.itemsize >= 4 else np.float32(value)
    if brief or not np.isfinite(number):
        return text.number(float(number))
    return str(number).removesuffix(".0")
