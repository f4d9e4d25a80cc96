"""What the tensor panel shows, with no widgets in it."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import QObject, QTimer, Signal

from onnxscope.debugger import Stepper
from onnxscope.model import Node
from onnxscope.tensors.slicing import Slicing
from onnxscope_app.gui.tensor import scene as scenes
from onnxscope_app.gui.tensor.look import Look
from onnxscope_app.gui.tensor.reader import Reader
from onnxscope_app.gui.tensor.scene import Channels, Histogram, ShownPlane
from onnxscope_app.gui.tensor.subject import Subject, read_subject
from onnxscope_app.gui.worker import Worker


class TensorState(QObject):
    """The heatmaps are fetched first, and the mosaic and histogram after them. Until then the old ones stay."""

    changed = Signal()

    def __init__(self, worker: Worker, parent: QObject) -> None:
        super().__init__(parent)
        self.reader = Reader(worker, self)
        self.reader.failed.connect(self._fail)
        self.look = Look()
        self.relative = self.rgb = False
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
        self.pinned = False
        self.slicing: Slicing | None = None
        """As the user has chosen it, which `scene` may not show yet."""
        self._selected: tuple[Node | None, int | None] = None, None
        self._show_nothing()

    def _show_nothing(self, failure: str = "") -> None:
        self.reader.cancel()
        self._details.stop()
        self.failure = failure
        self.subject: Subject | None = None
        self.scene: ShownPlane | None = None
        self.channels: Channels | None = None
        self.histogram: Histogram | None = None
        self.marked: tuple[int, ...] | None = None
        """The index of the element that was jumped to, or that is at fault."""
        self._stale = False
        self._asked: dict[str, object] = {}

    @property
    def busy(self) -> bool:
        return self.reader.busy or self._details.isActive()

    @property
    def marked_cell(self) -> tuple[int, int] | None:
        return self.scene.slicing.cell(self.marked) if self.scene and self.marked is not None else None

    def clear(self) -> None:
        self._forget()
        self.restyle(limits=None)

    def select(self, node: Node | None, step: int | None) -> None:
        """A pinned tensor stays, and follows the steps after its own: in a loop it takes new values."""
        self._selected = node, step
        if not self.pinned:
            self.name = self.name if node is self.node else None
            self.node, self.step, self.item = node, step, 0
        self.load()

    def choose(self, name: str, item: int = 0, at: int | None = None) -> None:
        """`at` is the flat index of an element to open on and mark."""
        self.name, self.item = name, item
        self.load(at)

    def pin(self, pinned: bool) -> None:
        self.pinned = pinned and self.subject is not None
        if self.subject and pinned:
            self.name = self.subject.name
            self.changed.emit()
        else:
            self.select(*self._selected)

    def load(self, at: int | None = None) -> None:
        node, name, item, previous, options = self.node, self.name, self.item, self.slicing, self._options
        if node is None:
            self._show_nothing()
            self.changed.emit()
            return
        step = max((each for each in (self.step, self._selected[1]) if each is not None), default=None)
        stay = self.pinned

        def read(stepper: Stepper) -> tuple[Subject, ShownPlane | None]:
            subject = replace(read_subject(stepper, node, step, name, item), wanted_at=at)
            if not subject.sides:
                return subject, None
            kept = previous if stay and previous and previous.shape == subject.tested.tensor.shape else None
            return subject, scenes.read_scene(subject, kept or scenes.opening_slicing(subject, previous), **options)

        self._stale = True
        self.reader.ask("scene", read, lambda result: self._open(*result))

    def reslice(self, slicing: Slicing | None = None) -> None:
        """Also after `relative` or `rgb` has changed."""
        self.slicing = slicing = slicing or self.slicing
        subject, options = self.subject, self._options
        if self._stale:
            self.load()
        elif subject and subject.sides and slicing:
            self.reader.ask("scene", lambda _: scenes.read_scene(subject, slicing, **options), self._show)
        self.changed.emit()

    def turn(self, channel: int) -> None:
        if self.slicing:
            self.reslice(self.slicing.moved(self.slicing.channels, channel % self.slicing.lengths[0]))

    def jump(self, flat: int) -> None:
        if self.slicing:
            slicing = self.slicing.at(flat)
            self.marked = slicing.index
            self.reslice(slicing)

    def restyle(self, **changes: Any) -> None:
        self.look = replace(self.look, **changes)
        if "log" in changes:
            self._fetch_details()
        self.changed.emit()

    @property
    def _options(self) -> dict[str, bool]:
        return {"relative": self.relative, "rgb": self.rgb}

    def _open(self, subject: Subject, scene: ShownPlane | None) -> None:
        if not (self.subject and self.subject.name == subject.name):
            self.look = replace(self.look, limits=None)
        self.subject, self.marked, self.failure = subject, None, ""
        self._stale = self.reader.waiting("scene")
        if scene:
            self.slicing = scene.slicing
            if subject.fault_at is not None:
                self.marked = tuple(map(int, np.unravel_index(subject.fault_at, scene.slicing.shape)))
        self._show(scene)

    def _show(self, scene: ShownPlane | None) -> None:
        self.scene = scene
        self.changed.emit()
        self._details.start()

    def _fail(self, reason: str) -> None:
        self._show_nothing(reason)
        self.changed.emit()

    def _fetch_details(self) -> None:
        if not (self.scene and self.scene.pictures):
            self.reader.cancel("channels", "histogram")
            self.channels = self.histogram = None
            self._asked = {}
            return
        subject, slicing, log = self.scene.subject, self.scene.slicing, self.look.log
        details = {
            "channels": (
                (subject, slicing.axes, slicing.offset),
                lambda _: scenes.read_channels(subject, slicing) if slicing.lengths[0] > 1 else None,
            ),
            "histogram": ((subject, log), lambda _: scenes.read_histogram(subject, log)),
        }
        for detail, (depends_on, read) in details.items():
            if self._asked.get(detail) != depends_on:
                self._asked[detail] = depends_on
                self.reader.ask(detail, read, partial(self._show_detail, detail))

    def _show_detail(self, detail: str, value: object) -> None:
        setattr(self, detail, value)
        self.changed.emit()
