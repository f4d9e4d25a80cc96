"""A small picture of each executed node's result."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from PySide6.QtGui import QImage

from onnxscope.debugger import Run, StepRecord
from onnxscope.errors import InputError
from onnxscope.tensors import DeviceTensor
from onnxscope.tensors.planes import Planes, planes_of
from onnxscope.tensors.slicing import Slicing
from onnxscope_app.gui.colours import thumbnail
from onnxscope_app.gui.session.requests import Engine, Read
from onnxscope_resources.theme import Theme

KEPT = 1500
_SIDE = 64


class Thumbnails:
    """Keeps those that have arrived."""

    def __init__(self) -> None:
        self.images: dict[int, QImage] = {}
        """By node id."""
        self._shown: dict[int, int] = {}

    def missing(self, in_view: Iterable[StepRecord]) -> tuple[int, ...]:
        return tuple(sorted(step.index for step in in_view if self._shown.get(step.node.id) != step.index))

    def add(self, images: Mapping[tuple[int, int], QImage | None]) -> None:
        for (node, step), image in images.items():
            self.images.pop(node, None)
            self._shown[node] = step
            if image:
                self.images[node] = image
        for node in list(self.images)[:-KEPT]:
            del self.images[node], self._shown[node]


@dataclass(frozen=True)
class ReadThumbnails(Read[dict[tuple[int, int], QImage | None]]):
    """By node id and step. A result that is no tensor of several numbers has none."""

    steps: tuple[int, ...]
    theme: Theme

    def perform(self, engine: Engine) -> dict[tuple[int, int], QImage | None]:
        records = (engine.run.records[step] for step in self.steps)
        return {(record.node.id, record.index): self._picture(engine.run, record) for record in records}

    def _picture(self, run: Run, record: StepRecord) -> QImage | None:
        """Of the lane under test: a channel with a NaN or inf, or else the first, or if that is flat the highest."""
        if not record.lanes:
            return None
        lane = max(record.lanes)
        summary = next(iter(record.lanes[lane].outputs), None)
        if not (summary and (statistics := summary.statistics) and statistics.count > 1):
            return None
        try:
            tensor = run.value(record.node.outputs[0], lane, record.index)
        except InputError:  # left out of a recording, or not matched
            return None
        assert isinstance(tensor, np.ndarray | DeviceTensor)
        first = run.model.graph.channels_first(record.node.outputs[0])

        def plane_at(flat: int | None) -> Planes:
            slicing = Slicing.default(tensor.shape, first).at(flat or 0)
            return planes_of(tensor, slicing).cut(slice(slicing.channel, slicing.channel + 1))

        plane = plane_at(statistics.first_nonfinite_at)
        if not statistics.nonfinite and (survey := plane.survey()).minimum[0] == survey.maximum[0]:
            plane = plane_at(statistics.maximum_at)
        return thumbnail(plane, statistics, self.theme, _SIDE)
