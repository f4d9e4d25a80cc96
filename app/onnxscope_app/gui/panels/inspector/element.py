"""The arithmetic of one element, with a small picture of each input in which its sources are lit."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QUrl, Signal
from PySide6.QtGui import QImage, QTextDocument

from onnxscope import text
from onnxscope.analysis.trace.explain import Explanation, Line, Source, explain
from onnxscope.debugger import LaneName, Run
from onnxscope.errors import InputError
from onnxscope.tensors import is_numeric, to_host
from onnxscope.tensors.colours import Scale
from onnxscope.tensors.planes import as_real, planes_of
from onnxscope.tensors.slicing import Slicing
from onnxscope_app.gui.colours import Paint, to_image
from onnxscope_app.gui.panels.inspector.markup import Cell, Page, heading, paragraphs, ruled, span, table
from onnxscope_app.gui.session.mirror import Mirror
from onnxscope_app.gui.session.requests import Engine, Read
from onnxscope_app.gui.session.state import Element
from onnxscope_app.gui.session.worker import describe
from onnxscope_app.gui.widgets import current_theme
from onnxscope_resources.theme import Theme

_AROUND, _REACH = 3, 20
"""A picture has this many cells around the lit ones, and at most this many to each side of the first."""
_WIDTH, _HEIGHT, _CELL = 230, 96, 14
_PICTURED = 3

Answer = tuple[Explanation, Mapping[str, QImage]]


class ElementView(Page):
    explained = Signal(object)
    """With the Explanation on show, or None."""
    source_chosen = Signal(int, str, int)
    """The step, the name of one of its inputs, and a flat index."""

    def __init__(self, run: Mirror) -> None:
        super().__init__()
        self._run = run
        self.explanation: Explanation | None = None
        self._links: list[tuple[str, int]] = []
        self.anchorClicked.connect(self._go)

    def show_element(self, element: Element | None) -> None:
        self._run.worker.forget(ExplainElement)
        if element and self._run.setup:
            self._run.worker.ask(ExplainElement(element, current_theme()), self._show, lambda e: self._say(describe(e)))
        else:
            self._say("Click a cell of a tensor to see how it was computed, and from what.")

    def _say(self, words: str) -> None:
        self.explanation = None
        self.write(paragraphs([(words, "muted")], current_theme()))
        self.explained.emit(None)

    def _show(self, answer: Answer) -> None:
        (found, pictures), theme, self._links = answer, current_theme(), []
        lanes = [lane for lane in self._run.labels if lane in found.result[0].values]
        maker = f", from {found.record.node}" if found.record else ""
        remarks: list[Cell] = [
            (f"{text.ending(found.name)} {list(found.index)}{maker}", "text"),
            (found.words, "muted" if found.exact else "warning"),
        ]
        sections = [
            paragraphs(remarks, theme)
            + table(
                [
                    heading(lanes),
                    *self._rows(found.result, lanes),
                    *[[(found.finding, "warning")]] * bool(found.finding),
                ],
                theme,
            ),
            *(table(self._rows(lines, lanes), theme) for lines in found.working),
            "".join(self._source(name, source, pictures.get(name), theme) for name, source in found.sources.items()),
        ]
        self.write(ruled(sections, theme))
        self.explanation = found
        self.explained.emit(found)

    def _rows(self, lines: Sequence[Line], lanes: Sequence[LaneName]) -> Iterator[Sequence[Cell]]:
        for line in lines:
            values = [line.values.get(lane, "–") for lane in lanes]
            label: Cell = (line.label, "muted", self._link(*line.source)) if line.source else (line.label, "muted")
            yield [label, *((value, "bad" if value in ("NaN", "+inf", "-inf") else "text") for value in values)]

    def _source(self, name: str, source: Source, picture: QImage | None, theme: Theme) -> str:
        count = None if source.flat is None else np.unique(source.flat).size
        amount = "all" if count is None else f"{count:,} of {np.prod(source.shape, dtype=int):,}"
        link = self._link(name, source.first)
        words = span((f"{amount} read in ", "muted"), theme) + span((text.ending(name), "text", link), theme)
        if picture:
            address = f"picture:{picture.cacheKey()}"
            self.document().addResource(QTextDocument.ResourceType.ImageResource, QUrl(address), picture)
            words += f"<br><a href='{link}'><img src='{address}'></a>"
        return f"<p style='margin:0 0 4px'>{words}</p>"

    def _link(self, name: str, flat: int) -> str:
        self._links.append((name, flat))
        return str(len(self._links) - 1)

    def _go(self, link: QUrl) -> None:
        if self.explanation and self.explanation.record:
            self.source_chosen.emit(self.explanation.record.index, *self._links[int(link.toString())])


@dataclass(frozen=True)
class ExplainElement(Read[Answer]):
    element: Element
    theme: Theme

    def perform(self, engine: Engine) -> Answer:
        run, pictures = engine.run, dict[str, QImage]()
        found = explain(run, *self.element)
        for name, source in found.sources.items():
            if found.record and name not in run.model.graph.constants and len(pictures) < _PICTURED:
                lane = max(found.record.lanes) if not run.matching or name in run.matching.tensors else "a"
                with suppress(InputError):
                    if picture := self._picture(run, name, lane, found.record.index, source):
                        pictures[name] = picture
        return found, pictures

    def _picture(self, run: Run, name: str, lane: LaneName, step: int, source: Source) -> QImage | None:
        array = to_host(run.value(name, lane, step))
        if source.flat is None or not (source.flat.size and array.size > 1 and is_numeric(array.dtype)):
            return None
        if array.shape != source.shape:
            return None
        slicing = Slicing.default(array.shape, run.model.graph.channels_first(name)).at(source.first)
        cells, first = slicing.cells(source.flat), slicing.cells(np.array([source.first]))
        lit = np.zeros(slicing.lengths[1:], bool)
        lit[cells] = True
        window = tuple(
            slice(max(at.min() - _AROUND, centre[0] - _REACH, 0), min(at.max() + _AROUND, centre[0] + _REACH) + 1)
            for at, centre in zip(cells, first, strict=True)
        )
        values = as_real(planes_of(array, slicing).cut(slice(slicing.channel, slicing.channel + 1), *window).numpy())
        finite = values[np.isfinite(values)]
        scale = Scale.spanning(float(finite.min(initial=np.inf)), float(finite.max(initial=-np.inf)))
        pixels = Paint(scale, "viridis", self.theme.nan, self.theme.inf).pixels(values)
        pixels = np.where(lit[window], pixels, pixels >> 2 & 0x3F3F3F | 0xFF000000).astype(np.uint32)
        side = max(min(_WIDTH // pixels.shape[1], _HEIGHT // pixels.shape[0], _CELL), 2)
        large, inside = (np.pad(x.repeat(side, 0).repeat(side, 1), 1) for x in (pixels, lit[window]))
        beside = np.any([np.roll(inside, by, axis) for by in (-1, 1) for axis in (0, 1)], 0)
        return to_image(np.where(beside & ~inside, np.uint32(0xFFFFFFFF), large))
