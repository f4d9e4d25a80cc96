"""A small picture of each executed node's result, for the graph."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PySide6.QtGui import QImage

from onnxscope.debugger import Stepper
from onnxscope.errors import InputError
from onnxscope.tensors import Array, DeviceTensor
from onnxscope.tensors.planes import as_real, block_for, planes_of
from onnxscope.tensors.slicing import Slicing
from onnxscope_app.gui.tensor.look import Look
from onnxscope_app.gui.tensor.picture import to_image
from onnxscope_resources.theme import DARK, Theme

_SIDE = 64


def read_thumbnails(stepper: Stepper, steps: Iterable[int], theme: Theme = DARK) -> dict[int, QImage]:
    """On the worker. By node id; a result that is no tensor of several numbers has none."""
    records = [stepper.records[step] for step in steps if step < len(stepper.records)]
    return {record.node.id: image for record in records if (image := _thumbnail(stepper, record.index, theme))}


def _thumbnail(stepper: Stepper, step: int, theme: Theme) -> QImage | None:
    """Of the lane under test: its first channel, or the first with a NaN or inf."""
    record = stepper.records[step]
    if not record.lanes:
        return None
    lane = max(record.lanes)
    summary = next(iter(record.lanes[lane].outputs), None)
    if not (summary and (statistics := summary.statistics) and statistics.count > 1):
        return None
    try:
        tensor = stepper.value(record.node.outputs[0], lane, step)
    except InputError:  # left out of a recording, or not matched
        return None
    assert isinstance(tensor, np.ndarray | DeviceTensor)
    slicing = Slicing.default(tensor.shape).at(statistics.first_nonfinite_at or 0)
    plane = planes_of(tensor, slicing).cut(slice(slicing.channel, slicing.channel + 1))
    rows, columns = (block_for(length, _SIDE) for length in plane.shape[1:])
    values = as_real(plane.shrink(rows, columns, 0.0 if math.isnan(statistics.mean) else statistics.mean).numpy())
    finite = values[np.isfinite(values)]
    colouring = Look(theme).spanning(finite.min(initial=np.inf), finite.max(initial=-np.inf))
    return to_image(colouring.pixels(_emphasised(values))).scaled(_SIDE, _SIDE)


def _emphasised(values: Array) -> Array:
    """Spreads each NaN and inf to its neighbours, as the graph's smooth scaling would fade a single pixel."""
    if max(values.shape) <= _SIDE // 2:
        return values
    bad = np.pad(np.where(np.isfinite(values), 0, np.abs(values)), ((0, 0), (1, 1), (1, 1)))
    near = sliding_window_view(bad, (3, 3), (1, 2)).max((-2, -1))
    return np.where(near == 0, values, near)
