"""Keeps the thumbnails that have arrived, and works out which to ask for."""

from collections.abc import Iterable, Mapping

from PySide6.QtGui import QImage

from onnxscope.debugger import StepRecord

KEPT = 1500


class Thumbnails:
    def __init__(self) -> None:
        self.images: dict[int, QImage] = {}
        """By node id."""
        self._shown: dict[int, int] = {}
        self._asked: dict[int, int] = {}

    def wanted(self, in_view: Iterable[StepRecord]) -> list[int]:
        """The steps to ask for, if any is new. A request replaces the last, so it repeats what is still due."""
        missing = {step.node.id: step.index for step in in_view if self._shown.get(step.node.id) != step.index}
        if missing.items() <= self._asked.items():
            return []
        self._asked = missing
        return sorted(missing.values())

    def add(self, images: Mapping[int, QImage]) -> None:
        for node, image in images.items():
            self.images.pop(node, None)
            self.images[node] = image
            self._shown[node] = self._asked.get(node, -1)
        for node in list(self.images)[:-KEPT]:
            del self.images[node], self._shown[node]
