"""The ways to colour boxes, each with its legend."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from onnxscope import text
from onnxscope_app.gui.arrays import Floats, Ints
from onnxscope_app.gui.panels.graph.kinds import COLOURS
from onnxscope_app.gui.panels.graph.progress import Progress
from onnxscope_app.gui.panels.graph.scene import PlacedGraph
from onnxscope_resources.theme import Theme

HEAT = "#5b7bb8", "#3fa9b8", "#8fbf55", "#e8b23f", "#ec6a3c"
_TIMES = np.array([digit * 10.0**power for power in range(-6, 4) for digit in (1, 3)])
_SIZES = np.array([4.0**power for power in range(1, 22)])
MARKS = {"same": "muted", "added": "good", "fused": "a", "changed": "warning", "removed": "inf"}
"""The colour in the theme of each way in which a second model differs."""
_ERRORS = 1e-5, 1e-4, 1e-3, 1e-2


@dataclass(frozen=True)
class Colouring:
    legend: Sequence[tuple[str, str]]
    """A colour and what it means."""
    shades: Ints
    """Each box's place in the legend, or -1 for no colour. Later places matter more."""


def _by_kind(scene: PlacedGraph, progress: Progress, theme: Theme) -> Colouring:
    return Colouring([(colour, kind.value) for kind, colour in COLOURS.items()], scene.families)


def _by_time(scene: PlacedGraph, progress: Progress, theme: Theme) -> Colouring:
    return _heat(progress.times, _TIMES, text.duration, progress)


def _by_memory(scene: PlacedGraph, progress: Progress, theme: Theme) -> Colouring:
    return _heat(progress.largest(progress.done["bytes"]), _SIZES, lambda size: text.size(int(size)), progress)


def _by_local_error(scene: PlacedGraph, progress: Progress, theme: Theme) -> Colouring:
    done = progress.done
    grades = np.select([done["suspect"], done["local"] > done["tolerance"] / 2, done["local"] >= 0], [3, 2, 1], 0)
    legend = (theme.muted, "not judged"), (theme.good, "in tolerance"), (theme.warning, "close"), (theme.bad, "suspect")
    return _of_executed(legend, progress.largest(grades), progress)


def _by_accumulated_error(scene: PlacedGraph, progress: Progress, theme: Theme) -> Colouring:
    errors = progress.largest(progress.done["accumulated"])
    legend = [
        (theme.muted, "not compared"),
        *zip(HEAT, _ranges([text.error(bound) for bound in _ERRORS]), strict=True),
        (theme.inf, "NaN/inf or shape"),
    ]
    return _of_executed(legend, np.digitize(errors, (0, *_ERRORS, np.inf)), progress)


def _by_placement(scene: PlacedGraph, progress: Progress, theme: Theme) -> Colouring:
    legend = (theme.muted, "host"), (theme.a, "cpu"), (theme.good, "gpu"), (theme.warning, "fallback")
    return _of_executed(legend, progress.largest(progress.done["placement"]), progress)


def _by_change(scene: PlacedGraph, progress: Progress, theme: Theme) -> Colouring:
    places = {mark: place for place, mark in enumerate(MARKS)}
    marks = (progress.mark(box) for box in range(len(scene.boxes)))
    shades = np.array([places[mark] if mark else -1 for mark in marks], np.intp)
    return Colouring([(getattr(theme, tone), mark) for mark, tone in MARKS.items()], shades)


def _heat(values: Floats, scale: Floats, write: Callable[[float], str], progress: Progress) -> Colouring:
    """Between the round numbers just under the largest value."""
    count = len(HEAT) - 1
    bounds = scale[: max(int(scale.searchsorted(values.max(initial=0), "right")), count)][-count:]
    legend = list(zip(HEAT, _ranges([write(bound) for bound in bounds]), strict=True))
    return _of_executed(legend, np.digitize(values, bounds), progress)


def _ranges(bounds: list[str]) -> list[str]:
    return [*(f"< {bound}" for bound in bounds), "more"]


def _of_executed(legend: Sequence[tuple[str, str]], shades: Floats | Ints, progress: Progress) -> Colouring:
    return Colouring(legend, np.where(progress.executed, shades, -1).astype(np.intp))


KIND, LOCAL_ERROR = "operator kind", "local error"
MODES: dict[str, Callable[[PlacedGraph, Progress, Theme], Colouring]] = {
    KIND: _by_kind,
    "time": _by_time,
    LOCAL_ERROR: _by_local_error,
    "accumulated error": _by_accumulated_error,
    "memory": _by_memory,
    "placement": _by_placement,
    "changes in model B": _by_change,
}
