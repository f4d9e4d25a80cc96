"""The middle of the window: the selected node's tensors."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QAction, QImage, QResizeEvent
from PySide6.QtWidgets import QApplication, QStackedWidget, QVBoxLayout, QWidget

from onnxscope.analysis.trace.explain import Explanation, Source
from onnxscope.debugger.records import LaneName
from onnxscope.errors import InputError
from onnxscope.formats.files import writing
from onnxscope.model import Node
from onnxscope.tensors import to_host
from onnxscope.tensors.statistics import as_builtin
from onnxscope_app.gui.colours import input_picture
from onnxscope_app.gui.dialogs.common import tell
from onnxscope_app.gui.panels.tensor import axes, mosaic
from onnxscope_app.gui.panels.tensor.commands import MODES, OCCASIONAL, Commands
from onnxscope_app.gui.panels.tensor.controls import AxisBar, PortChips
from onnxscope_app.gui.panels.tensor.heatmaps import Heatmaps
from onnxscope_app.gui.panels.tensor.histogram import HistogramView
from onnxscope_app.gui.panels.tensor.legend import ColourBars, Readout
from onnxscope_app.gui.panels.tensor.line import LinePlot
from onnxscope_app.gui.panels.tensor.sound import SoundView
from onnxscope_app.gui.panels.tensor.state import TensorState
from onnxscope_app.gui.panels.tensor.subject import Side
from onnxscope_app.gui.panels.tensor.table import Table
from onnxscope_app.gui.panels.tensor.tokens import TopTokens
from onnxscope_app.gui.pictures import save_picture
from onnxscope_app.gui.session.mirror import Mirror
from onnxscope_app.gui.session.requests import Engine, Query
from onnxscope_app.gui.session.state import Element
from onnxscope_app.gui.session.worker import describe
from onnxscope_app.gui.widgets import Chip, ElidedLabel, Label, row
from onnxscope_resources.theme import Theme

Page = TypeVar("Page", bound=QWidget)

_TINY = 350
"""Under this height there is room only for the heatmaps."""
_CRAMPED = 540
"""Under this height the histogram leaves its room to the heatmaps, if there is a channel strip too."""
_ROOMY = 720
"""From this height there is room for a second row of channels and a taller histogram."""
_FEW = 16
"""So few elements need no histogram."""
_PAGES = "line", "table", "tokens", "sound"
"""The modes that have a page of that name. The others are drawn by the heatmaps."""


class TensorPanel(QWidget):
    tensor_changed = Signal(str)
    element_edit_requested = Signal(str, str, object)
    """The tensor's name, the lane and the element's index."""
    element_changed = Signal(object)
    """With the Element to explain, or None."""
    element_clicked = Signal()

    def __init__(self, run: Mirror) -> None:
        super().__init__()
        self._run, worker = run, run.worker
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.setProperty("surface", "canvas")
        self.state = state = TensorState(worker, self)
        self.choices = Commands(state)
        self.ports, self.axes = PortChips(), AxisBar()
        self.heading = ElidedLabel(tone="muted", mode=Qt.TextElideMode.ElideLeft)
        self.message = Label(tone="muted", wrap=True)
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.heatmaps = Heatmaps(worker)
        self.bars, self.readout = ColourBars(), Readout(worker)
        self.mosaic, self.mosaic_title, self.histogram = mosaic.Mosaic(), ElidedLabel(tone="muted"), HistogramView()
        self.tensor_name = ""
        self._pointer: tuple[int, int] | None = None
        self._closing_in = False
        self._told: Element | None = None
        self._explained: Explanation | None = None
        self._picture: QImage | None = None
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self._lay_out()
        self._listen()
        self._present()

    # These pages are made when first shown, as most sessions show few of them.

    @cached_property
    def line(self) -> LinePlot:
        line = self._add_page(LinePlot(self._run.worker))
        line.pointed.connect(self._point)
        line.clicked.connect(self._pick)
        self.choices.fit_requested.connect(line.fit)
        return line

    @cached_property
    def table(self) -> Table:
        table = self._add_page(Table(self._run.worker))
        table.picked.connect(self._pick)
        table.opened.connect(self._request_edit)
        return table

    @cached_property
    def tokens(self) -> TopTokens:
        return self._add_page(TopTokens(self._run.worker))

    @cached_property
    def sound(self) -> SoundView:
        return self._add_page(SoundView(self._run.worker))

    @property
    def busy(self) -> bool:
        return self.state.busy

    @property
    def element(self) -> Element | None:
        """The one that is marked."""
        subject, marked = self.state.subject, self.state.marked
        if subject and marked is not None and subject.tested.plain:
            return Element(subject.name, marked, self.state.read_at)
        return None

    def light(self, explained: Explanation | None) -> None:
        """The sources of an element light up whenever one of its node's inputs is on show."""
        self._explained = explained
        self._light()

    def show_element(self, name: str, flat: int) -> None:
        if self.state.pinned:
            self.state.pin(False)
        self._pointer = None
        self.state.choose(name, at=flat)

    def commands(self) -> list[QAction]:
        return [*(menu.menuAction() for menu in self._menus), self.choices.pin]

    def set_theme(self, theme: Theme) -> None:
        self.state.restyle(theme=theme)

    def show_node(self, node: Node | None, step: int | None) -> None:
        self.state.select(node, step)

    def clear(self) -> None:
        """Drops every lease."""
        self._picture = found.image if (setup := self._run.setup) and (found := input_picture(setup.inputs)) else None
        self.state.clear(self._run.labels)
        self.heatmaps.release()
        self.mosaic.release()

    def save(self, path: Path) -> None:
        """A `.png` is a picture of the views. Any other file gets the lane under test, whole, as `.npy`."""
        complain = partial(tell, self, "Cannot save the tensor")
        if not (scene := self.state.scene):
            complain("There are no values on show.")
        elif path.suffix.lower() != ".png":
            self._run.worker.ask(_Save(scene.subject.tested, path), None, lambda error: complain(describe(error)))
        else:
            try:
                save_picture(self.grab(self._body.geometry()).toImage(), path)
            except InputError as error:
                complain(str(error))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def _lay_out(self) -> None:
        choices = self.choices
        self._menus = [
            choices.mode_menu(),
            choices.jump_menu(),
            self.axes.menu,
            choices.channel_menu(),
            choices.colour_menu(),
        ]
        self._mode_chip, jump_chip, axes_chip, maps_chip, colour_chip = (
            Chip(each.title(), menu=each) for each in self._menus
        )
        self._chips = {mode: Chip(action) for mode, action in choices.modes.items()}
        self._mode_chips = _strip(*self._chips.values())
        self._top = _strip(self.ports, self._mode_chips, self._mode_chip, stretch=self.ports)
        self._tools = _strip(
            self.heading, Chip(choices.pin), axes_chip, jump_chip, maps_chip, colour_chip, stretch=self.heading
        )
        self._pages = QStackedWidget()
        for page in (self.message, self.heatmaps):
            self._pages.addWidget(page)
        self._strip = _strip(self.mosaic, self.mosaic.scroll_bar)
        self._channel_line = _strip(self.axes, self.mosaic_title, stretch=self.axes)
        self._body = QWidget()
        body, layout = QVBoxLayout(self._body), QVBoxLayout(self)
        self._body_layout = body
        body.setContentsMargins(0, 0, 0, 0)
        body.setSpacing(5)
        for widget in (self._pages, self.bars, self.readout, self._channel_line, self._strip, self.histogram):
            body.addWidget(widget, widget in (self._pages, self._strip))
        layout.setContentsMargins(10, 8, 10, 8)
        layout.setSpacing(5)
        for widget in (self._top, self._tools, self._body):
            layout.addWidget(widget, widget is self._body)
        self.setMinimumSize(380, 230)

    def _add_page(self, page: Page) -> Page:
        self._pages.addWidget(page)
        return page

    def _listen(self) -> None:
        state = self.state
        state.changed.connect(self._present)
        self._run.started.connect(self.clear)
        self._run.recomputed.connect(state.load)
        self.ports.chosen.connect(self._choose_port)
        self.axes.sliced.connect(state.reslice)
        self.axes.item_chosen.connect(lambda item: state.choose(self.tensor_name, item))
        self.mosaic.chosen.connect(state.turn)
        self.mosaic.opened.connect(partial(self.choices.choose_mode, "side"))
        self.histogram.limited.connect(lambda limits: state.restyle(limits=limits))
        self.choices.jumped.connect(self._close_in)
        self.choices.fit_requested.connect(self.heatmaps.fit)
        self.heatmaps.pointed.connect(self._point)
        self.heatmaps.clicked.connect(self._pick)
        self.heatmaps.opened.connect(self._request_edit)

    def _present(self) -> None:
        state, mode = self.state, self.choices.mode
        subject, scene, look, marked = state.subject, state.scene, state.look, state.marked_cell
        page = getattr(self, mode if mode in _PAGES else "heatmaps") if scene else self.message
        large = mode == "channels"
        mapped = scene if page is self.heatmaps and not large else None
        numeric = scene if scene and scene.pictures else None
        channels = numeric.slicing.lengths[0] if numeric else 0

        picture, extent = self._picture, mapped.extent if mapped else (1, 1)
        fits = picture and min(extent) > 1 and 0.8 < extent[1] / extent[0] * picture.height() / picture.width() < 1.25
        self.heatmaps.backdrop = picture if fits else None
        if mapped:
            slicing, declared, words = mapped.slicing, self._run.declared.get(mapped.subject.name), mapped.subject.words
            self.heatmaps.names = axes.names(slicing, declared)
            self.heatmaps.tokens = [
                words.along(axis, slicing.shape, declared) if words else () for axis in slicing.axes[1:]
            ]
        self.choices.refresh(overlays=bool(fits))
        for each in OCCASIONAL:
            self._chips[each].setVisible(self.choices.modes[each].isEnabled())
        self.ports.present(subject.ports if subject else (), subject.name if subject else "")
        self.heading.setText(" · ".join(filter(None, (subject.name, subject.description))) if subject else "")
        self.message.setText(self._explanation())
        self._mode_chip.setText(MODES[mode])
        self.axes.present(
            state.slicing if scene else None, subject.items if subject else 0, state.item, mode in ("line", "sound")
        )
        self.heatmaps.present(mapped, look, mode, marked)
        for view in {page, self._pages.currentWidget()}:  # The page that is left lets go of its tensor.
            if isinstance(view, LinePlot | Table | TopTokens | SoundView):
                view.present(scene if view is page else None, look, marked)
        if mapped:
            self.bars.present(mapped, look, mode == "side")
        self.mosaic.present(state.channels, look, state.slicing.channel if state.slicing else 0, large)
        ranked = state.channels and state.channels.ranked
        self.mosaic_title.setText(f"of {channels:,}{', worst first' if ranked else ''}")
        if not state.histogram or state.histogram.subject is subject:  # The last tensor's stays as it is meanwhile.
            self.histogram.present(state.histogram, look, look.colouring(numeric, "a").scale if numeric else None)

        # Each widget that appears would resize the GL layers, and each resize draws them.
        self._body_layout.setEnabled(False)
        self._channel_line.setEnabled(not (mapped and mapped.across) or len(self.axes.sliders) > 1)
        shown: dict[QWidget, object] = {
            self._top: subject,
            self._tools: subject,
            self._pages: not large,
            self.bars: mapped,
            self.readout: mapped or isinstance(page, LinePlot),
            self.mosaic_title: channels > 1,
            self._channel_line: any(not slider.isHidden() for slider in self.axes.sliders),
        }
        for widget, condition in shown.items():
            widget.setVisible(bool(condition))
        if page is not self.heatmaps:  # They must not be on show while the sizes change.
            self._pages.setCurrentWidget(page)
        self._fit()
        self._body_layout.setEnabled(True)
        self._body_layout.activate()
        self._pages.setCurrentWidget(page)
        self._point(self._pointer)
        # Or a chip would appear or take its new width after the frame, and the whole panel be composed again for that.
        for pending in (QEvent.Type.LayoutRequest, QEvent.Type.UpdateLater):
            QApplication.sendPostedEvents(None, pending)
        if self._closing_in and not state.fetching:
            self._closing_in = False
            if isinstance(page, Heatmaps | LinePlot | Table):
                page.close_in()
        if (name := subject.name if subject else "") != self.tensor_name:
            self.tensor_name = name
            self.tensor_changed.emit(name)
        self._light()
        if not (state.fetching or self._source(name)):
            self._tell()

    def _source(self, name: str) -> Source | None:
        """Of the element that is explained, if that is of the step on show."""
        found = self._explained
        return found.sources.get(name) if found and found.record and found.record.index == self.state.step else None

    def _light(self) -> None:
        scene = self.heatmaps.scene
        source = self._source(scene.subject.name) if scene else None
        if scene and source and source.flat is not None and source.shape == scene.slicing.shape:
            self.heatmaps.light(scene.slicing.cells(source.flat, any_channel=bool(scene.rgb or scene.across)))
        else:
            self.heatmaps.light(None)

    def _choose_port(self, name: str) -> None:
        """It opens where the explained element read, or on that element."""
        found, source = self._explained, self._source(name)
        self.state.choose(name, at=source.first if source else found.flat if found and found.name == name else None)

    def _pick(self, row: int, column: int) -> None:
        scene = self.state.scene
        if scene and not scene.across and row < scene.slicing.lengths[1] and column < scene.slicing.lengths[2]:
            self.state.mark(scene.slicing.element(row, column))
            self._tell()
            self.element_clicked.emit()

    def _tell(self) -> None:
        if (element := self.element) != self._told:
            self._told = element
            self.element_changed.emit(element)

    def _explanation(self) -> str:
        if subject := self.state.subject:
            return next(iter(subject.absent.values()), "")
        return self.state.failure or "Step with F10, or select a node, to see its tensors."

    def _fit(self) -> None:
        wide, roomy = self.width() >= self._mode_chips.sizeHint().width() + 260, self.height() >= _ROOMY
        self._mode_chips.setVisible(wide)
        self._mode_chip.setVisible(not wide)
        pitch, scene = mosaic.SMALL_TILE + mosaic.GAP, self.state.scene
        details = self.state.look.details and self.height() >= _TINY
        self._strip.setVisible(
            bool(scene and scene.pictures and scene.slicing.lengths[0] > 1) and (details or self._pages.isHidden())
        )
        many = bool(scene and scene.pictures and scene.subject.statistics[0].count > _FEW)
        cramped = self.height() < _CRAMPED and not self._strip.isHidden()
        self.histogram.setVisible(many and details and not cramped)
        self.histogram.setFixedHeight(96 if roomy else 60)
        two_rows = roomy and scene is not None and scene.slicing.lengths[0] * pitch > self.width() - 36
        height = (1 + two_rows) * pitch - 1
        self._strip.setMinimumHeight(height)
        self._strip.setMaximumHeight(self.height() if self._pages.isHidden() else height)

    def _point(self, cell: tuple[int, int] | None) -> None:
        """With the pointer elsewhere, the readout rests on the marked element."""
        self._pointer = cell
        self.readout.present(self.state.scene, cell or self.state.marked_cell)

    def _close_in(self) -> None:
        self._closing_in, self._pointer = True, None
        if self.choices.mode == "channels":
            self.choices.choose_mode("side")

    def _request_edit(self, lane: LaneName, row: int, column: int) -> None:
        scene = self.state.scene
        if scene and not scene.across and lane in scene.subject.sides and scene.subject.sides[lane].plain:
            slicing = scene.slicing_of(lane)
            if row < slicing.lengths[1] and column < slicing.lengths[2]:
                self.element_edit_requested.emit(scene.subject.name, lane, slicing.element(row, column))


def _strip(*widgets: QWidget, stretch: QWidget | None = None) -> QWidget:
    strip, layout = QWidget(), row(*widgets)
    if stretch:
        layout.setStretchFactor(stretch, 1)
    strip.setLayout(layout)
    return strip


@dataclass(frozen=True)
class _Save(Query[None]):
    """Types that numpy cannot load on its own are saved as the nearest that it can."""

    progressive = True
    side: Side
    path: Path

    def perform(self, engine: Engine) -> None:
        array = to_host(self.side.tensor if isinstance(self.side.value, dict) else self.side.value)
        if array.dtype == object:
            array = array.astype(str)
        elif array.dtype.isbuiltin == 2:
            array = as_builtin(array)
        with writing(self.path) as file:
            np.save(file, array)
