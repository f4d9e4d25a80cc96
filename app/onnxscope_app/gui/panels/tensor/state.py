"""What the tensor panel shows, with no widgets in it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from PySide6.QtCore import QObject, QTimer, Signal

from onnxscope.debugger import LaneName, StepRecord
from onnxscope.model import Node
from onnxscope.tensors.slicing import Slicing
from onnxscope_app.gui.panels.tensor.look import Look
from onnxscope_app.gui.panels.tensor.scene import (
    Channels,
    Cut,
    Histogram,
    OpenTensor,
    ReadChannels,
    ReadHistogram,
    ReadPlane,
    ShownPlane,
)
from onnxscope_app.gui.panels.tensor.subject import Subject
from onnxscope_app.gui.session.requests import Read
from onnxscope_app.gui.session.worker import Worker, describe


class TensorState(QObject):
    """The heatmaps are fetched first, and the mosaic and histogram after them. Until then the old ones stay."""

    changed = Signal()

    def __init__(self, worker: Worker, parent: QObject) -> None:
        super().__init__(parent)
        self.worker = worker
        self.look = Look()
        self.cut = Cut()
        # A short wait leaves the cores to the first frame, and spares these reductions while a key is held.
        self._details = QTimer(self, singleShot=True, interval=40)
        self._details.timeout.connect(self._fetch_details)
        self._forget()

    def _forget(self) -> None:
        self.node: Node | None = None
        self.step: int | None = None
        self.name: str | None = None
        """None for the node's result."""
        self.item = 0
        self.at: int | None = None
        """The flat index of the element that the user has chosen."""
        self.pinned = False
        self.slicing: Slicing | None = None
        """As the user has chosen it, which `scene` may not show yet."""
        self._selected: tuple[Node | None, int | None] = None, None
        self._show_nothing()

    def _show_nothing(self, failure: str = "") -> None:
        self.worker.forget(OpenTensor, ReadPlane, ReadChannels, ReadHistogram)
        self._details.stop()
        self.failure = failure
        self.subject: Subject | None = None
        self.scene: ShownPlane | None = None
        self.channels: Channels | None = None
        self.histogram: Histogram | None = None
        self.marked: tuple[int, ...] | None = None
        """The index of the element that was jumped to, or that is at fault."""
        self._asked: dict[str, object] = {}

    @property
    def busy(self) -> bool:
        return self._details.isActive()

    @property
    def fetching(self) -> bool:
        return bool(self.worker.waiting(OpenTensor) or self.worker.waiting(ReadPlane))

    @property
    def marked_cell(self) -> tuple[int, int] | None:
        if not self.scene or self.marked is None:
            return None
        slicing = self.scene.slicing
        if self.scene.across and slicing.channels is not None:
            slicing = slicing.moved(slicing.channels, self.marked[slicing.channels])
        return slicing.cell(self.marked)

    @property
    def read_at(self) -> int | None:
        """A pinned tensor is read at the selected step, if that is later than its own."""
        return max((each for each in (self.step, self._selected[1]) if each is not None), default=None)

    def clear(self, labels: Mapping[LaneName, str]) -> None:
        self._forget()
        self.restyle(limits=None, labels=labels)

    def select(self, node: Node | None, step: int | None) -> None:
        """A pinned tensor stays, and follows the steps after its own: in a loop it takes new values."""
        self._selected = node, step
        if not self.pinned:
            self.name, self.at = (self.name, self.at) if node is self.node else (None, None)
            self.node, self.step, self.item = node, step, 0
        self.load()

    def choose(self, name: str, item: int = 0, at: int | None = None) -> None:
        """`at` is the flat index of an element to open on and mark."""
        self.name, self.item, self.at = name, item, at
        self.load()

    def pin(self, pinned: bool) -> None:
        self.pinned = pinned and self.subject is not None
        if self.subject and pinned:
            self.name = self.subject.name
            self.changed.emit()
        else:
            self.select(*self._selected)

    def pin_at(self, record: StepRecord, name: str) -> None:
        self.node, self.step, self.name, self.pinned = record.node, record.index, name, True
        self.load()

    def load(self) -> None:
        if self.node is None:
            self._show_nothing()
            self.changed.emit()
            return
        self.worker.forget(ReadPlane)
        request = OpenTensor(
            self.node, self.read_at, self.name, self.item, self.at, self.slicing, self.pinned, self.cut
        )
        self.worker.ask(request, self._open, self._fail)

    def reslice(self, slicing: Slicing | None = None, **cut: Any) -> None:
        self.slicing, self.cut = slicing or self.slicing, replace(self.cut, **cut)
        if self.worker.waiting(OpenTensor):
            self.load()
        elif self.subject and self.subject.sides and self.slicing:
            self.worker.ask(ReadPlane(self.subject, self.slicing, self.cut), self._show, self._fail)
        self.changed.emit()

    def turn(self, channel: int) -> None:
        if self.slicing:
            self.reslice(self.slicing.moved(self.slicing.channels, channel % self.slicing.lengths[0]))

    def jump(self, flat: int) -> None:
        if self.slicing:
            slicing = self.slicing.at(flat)
            self.marked, self.at = slicing.index, flat
            self.reslice(slicing)

    def mark(self, index: tuple[int, ...]) -> None:
        if self.scene:
            self.marked, self.at = index, int(np.ravel_multi_index(index, self.scene.slicing.shape)) if index else 0
            self.changed.emit()

    def restyle(self, **changes: Any) -> None:
        self.look = replace(self.look, **changes)
        if "log" in changes:
            self._fetch_details()
        self.changed.emit()

    def _open(self, found: tuple[Subject, ShownPlane | None]) -> None:
        subject, scene = found
        if not (self.subject and self.subject.name == subject.name):
            self.look = replace(self.look, limits=None)
        self.subject, self.marked, self.failure = subject, None, ""
        if scene:
            self.slicing = scene.slicing
            if subject.fault_at is not None:
                self.marked = tuple(map(int, np.unravel_index(subject.fault_at, scene.slicing.shape)))
        self._show(scene)

    def _show(self, scene: ShownPlane | None) -> None:
        self.scene = scene
        self.changed.emit()
        self._details.start()

    def _fail(self, error: Exception) -> None:
        self._show_nothing(describe(error))
        self.changed.emit()

    def _fetch_details(self) -> None:
        if not (self.scene and self.scene.pictures):
            self.worker.forget(ReadChannels, ReadHistogram)
            self.channels = self.histogram = None
            self._asked = {}
            return
        subject, slicing = self.scene.subject, self.scene.slicing
        details: dict[str, Read[Any]] = {
            "channels": ReadChannels(
                subject, reduce(partial(Slicing.moved, position=0), slicing.axes, slicing), self.cut.ranked
            ),
            "histogram": ReadHistogram(subject, self.look.log),
        }
        for detail, request in details.items():
            if self._asked.get(detail) != request:
                self._asked[detail] = request
                self.worker.ask(request, partial(self._show_detail, detail), self._fail)

    def _show_detail(self, detail: str, value: object) -> None:
        setattr(self, detail, value)
        self.changed.emit()
