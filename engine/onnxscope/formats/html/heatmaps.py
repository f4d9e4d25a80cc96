"""The worst plane of a tensor in both lanes, and their difference, as pictures for the page."""

import base64
import io
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from onnxscope import text
from onnxscope.debugger import LaneName, Run
from onnxscope.debugger.run import Place
from onnxscope.errors import InputError
from onnxscope.tensors import Array, DeviceTensor, Difference, Summary
from onnxscope.tensors.colours import Colouring, Scale, palette
from onnxscope.tensors.planes import HostPlanes, Planes, block_for, gap, planes_of
from onnxscope.tensors.slicing import Slicing

NAN, INF = "#ffffff", "#ff00cc"
_SIDE = 192
"""Larger planes shrink to this, keeping each block's NaN or its extreme. The page shows them no smaller."""

Key = tuple[str, int]
"""A tensor's name, and a step at which it has it."""


@dataclass(frozen=True)
class Picture:
    source: str
    aspect: float
    """Width over height, within what is still readable."""
    low: str
    high: str
    ramp: str
    """The colour map, as the stops of a CSS gradient."""
    remark: str
    """Where one colour fills it, and could be taken for a missing picture."""


@dataclass(frozen=True)
class Figure:
    name: str
    summaries: Mapping[LaneName, Summary]
    difference: Difference | None
    pictures: Mapping[str, Picture]
    """By lane, and `gap` for the difference."""
    plane: str = ""
    """Which part of the tensor the pictures show, as an index."""
    probe: str = ""
    """Both lanes' values where they differ most."""


def figures(
    stepper: Run, keys: Iterable[Key], spots: Mapping[str, int], progress: Callable[[str], None]
) -> dict[Key, Figure]:
    """Reads all of the tensors in one pass, and keeps only one plane of each: that of its spot, if it has one."""
    found = {key: _describe(stepper, *key) for key in keys}
    slicings = {
        Place(name, lane, step): _slicing(figure, summary, spots.get(name), stepper.model.graph.channels_first(name))
        for (name, step), figure in found.items()
        for lane, summary in figure.summaries.items()
        if summary.statistics and summary.statistics.count
    }
    planes: dict[Key, dict[LaneName, tuple[Slicing, Planes]]] = {}
    for place, value in stepper.gather(slicings, lambda: progress("Drawing the report")):
        assert isinstance(value, np.ndarray | DeviceTensor)
        slicing = slicings[place]
        plane = planes_of(value, slicing).cut(slice(slicing.channel, slicing.channel + 1)).numpy().copy()
        planes.setdefault((place.name, place.step), {})[place.lane] = slicing, HostPlanes(plane)
    return found | {key: _draw(found[key], dict(sorted(lanes.items()))) for key, lanes in planes.items()}


def _describe(stepper: Run, name: str, step: int) -> Figure:
    summaries = {}
    for lane in stepper.lanes:
        with suppress(InputError):
            summaries[lane] = stepper.summary(name, lane, step)
    return Figure(name, summaries, stepper.difference(name, step) if len(summaries) == 2 else None, {})


def _slicing(figure: Figure, summary: Summary, spot: int | None, channels_first: bool) -> Slicing:
    assert summary.shape is not None and summary.statistics
    worst = figure.difference.worst_at if figure.difference and spot is None else spot
    at = summary.statistics.first_nonfinite_at or 0 if worst is None else worst
    return Slicing.default(summary.shape, channels_first).at(at)


def _draw(figure: Figure, lanes: Mapping[LaneName, tuple[Slicing, Planes]]) -> Figure:
    planes: dict[str, Planes] = {lane: plane for lane, (_, plane) in lanes.items()}
    surveys = [plane.survey() for plane in planes.values()]
    scale = Scale.spanning(min(each.minimum[0] for each in surveys), max(each.maximum[0] for each in surveys))
    means = (each.statistics.mean for each in figure.summaries.values() if each.statistics)
    centre = next(filter(math.isfinite, means), 0.0)
    pictures = {lane: _picture(plane, scale, "viridis", centre) for lane, plane in planes.items()}
    slicing, probe = lanes[max(lanes)][0], ""
    if len(lanes) == 2 and lanes["a"][0] == lanes["b"][0]:
        gaps = gap(planes["a"], planes["b"])
        largest = gaps.survey().maximum[0]
        pictures["gap"] = _picture(gaps, Scale.spanning(0.0, largest), "inferno", 0.0)
        if not largest > 0:
            pictures["gap"] = replace(pictures["gap"], high="0")
        if figure.difference and figure.difference.unequal and (cell := slicing.cell(slicing.index)):
            a, b = _apart(*(float(plane.numpy()[0][cell]) for plane in planes.values()))
            probe = f"At {list(slicing.index)}, A has {a} and B {b}."
    index = (":" if axis in (slicing.rows, slicing.columns) else str(at) for axis, at in enumerate(slicing.index))
    return replace(figure, pictures=pictures, plane=f"[{', '.join(index)}]" if slicing.shape else "", probe=probe)


def _apart(a: float, b: float) -> tuple[str, str]:
    return (text.number(a), text.number(b)) if text.number(a) != text.number(b) else (f"{a:.9g}", f"{b:.9g}")


def _picture(plane: Planes, scale: Scale, colours: str, centre: float) -> Picture:
    _, rows, columns = plane.shape
    aspect = min(max(columns / rows, 1.0), 1.6)
    shrunk = plane.shrink(block_for(rows, int(_SIDE / aspect)), block_for(columns, _SIDE), centre).numpy()
    stops = ", ".join(f"#{colour & 0xFFFFFF:06x}" for colour in palette(colours)[::17].tolist())
    source = _png(Colouring(scale, colours, NAN, INF).pixels(shrunk))
    remark = "all NaN" if np.isnan(shrunk).all() and np.isnan(plane.numpy()).all() else ""
    return Picture(source, aspect, text.number(scale.low), text.number(scale.high), stops, remark)


def _png(pixels: Array) -> str:
    channels = np.stack([pixels >> 16, pixels >> 8, pixels], -1).astype(np.uint8)
    Image.fromarray(channels).save(encoded := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}"
