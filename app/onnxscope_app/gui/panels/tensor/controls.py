"""The chips that choose a tensor, and the sliders and menu that choose a plane of it."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QMenu, QSlider, QSpinBox, QWidget

from onnxscope.tensors.slicing import ROLES, Slicing
from onnxscope_app.gui.panels.tensor.subject import Port
from onnxscope_app.gui.widgets import Chip, Label, caption, row, tooltip

ITEM = -1
"""Stands for a sequence's items among the axes."""


class PortChips(QWidget):
    """Those that do not fit are in a menu."""

    chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.chips: dict[str, Chip] = {}
        self._made: list[Chip] = []
        self._ports: Sequence[Port] = ()
        self._current = ""
        self._menu = QMenu()
        self._more = Chip("More", menu=self._menu)
        self._more.hide()
        self._row = row(self._more, None)
        self.setLayout(self._row)
        self.setMinimumWidth(1)

    def present(self, ports: Sequence[Port], current: str) -> None:
        if ports != self._ports:
            self._rebuild(ports)
        self._current = current
        for name, chip in self.chips.items():
            chip.setChecked(name == current)
        self._fit()

    def sizeHint(self) -> QSize:
        return QSize(1, self._more.sizeHint().height())

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def _rebuild(self, ports: Sequence[Port]) -> None:
        """Chips are kept and renamed, since styling a new one takes a millisecond of every step."""
        for position in range(len(self._made), len(ports)):
            self._made.append(chip := Chip(checkable=True))
            chip.clicked.connect(partial(self._choose_at, position))
            self._row.insertWidget(position, chip)
        for chip in self._made[len(ports) :]:
            chip.hide()
        self._menu.clear()
        self._ports, self.chips = ports, {}
        for port, chip in zip(ports, self._made, strict=False):
            self.chips[port.name] = chip
            chip.setText(caption(f"{port.kind}: {port.label}"))
            chip.setToolTip(tooltip(port.name))
            self._menu.addAction(caption(f"{port.kind}: {port.name}"), partial(self._choose, port.name))

    def _choose_at(self, position: int, _: bool = False) -> None:
        self.chosen.emit(self._ports[position].name)

    def _choose(self, name: str, _: bool = False) -> None:
        self.chosen.emit(name)

    def _fit(self) -> None:
        widths = {name: chip.sizeHint().width() + self._row.spacing() for name, chip in self.chips.items()}
        crowded = sum(widths.values()) - self._row.spacing() > self.width()
        room = self.width() - self._more.sizeHint().width() - widths.get(self._current, 0)
        for name, chip in self.chips.items():
            room -= 0 if name == self._current else widths[name]
            chip.setVisible(not crowded or room >= 0 or name == self._current)
        self._more.setVisible(crowded)


class Slider(QWidget):
    moved = Signal(int, int)
    """The axis and the position."""

    def __init__(self) -> None:
        super().__init__()
        self.axis = 0
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self._name = Label(tone="muted")
        self._number = QSpinBox()
        self._number.setKeyboardTracking(False)
        self._number.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.slider.setMinimumWidth(36)
        self.slider.valueChanged.connect(self._move)
        self._number.valueChanged.connect(self.slider.setValue)
        self.setLayout(row(self._name, self.slider, self._number))

    def present(self, axis: int, name: str, length: int, position: int) -> None:
        self.axis = axis
        self._name.setText(name)
        self._number.setFixedWidth(self.fontMetrics().horizontalAdvance(str(length)) + 22)
        for control in (self.slider, self._number):
            with QSignalBlocker(control):
                control.setRange(0, length - 1)
                control.setValue(position)

    def _move(self, position: int) -> None:
        self.moved.emit(self.axis, position)


class AxisBar(QWidget):
    """A slider for every long axis that is not drawn."""

    sliced = Signal(object)
    item_chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.sliders: list[Slider] = []
        self.menu = QMenu("Axes")
        self.menu.aboutToShow.connect(self._fill_menu)
        self._slicing: Slicing | None = None
        self._row = row()
        self.setLayout(self._row)

    def present(self, slicing: Slicing | None, items: int = 0, item: int = 0, slide_rows: bool = False) -> None:
        self._slicing = slicing
        wanted = [(ITEM, "Item", items, item)] if items > 1 else []
        for axis, length in enumerate(slicing.shape if slicing else ()):
            assert slicing
            if length > 1 and axis != slicing.columns and (slide_rows or axis != slicing.rows):
                name = {slicing.channels: "Channel", slicing.rows: "Row"}.get(axis, f"Axis {axis}")
                wanted.append((axis, name, length, slicing.index[axis]))
        wanted.sort(key=lambda each: each[1] == "Channel")  # last, beside the title of the mosaic
        while len(self.sliders) < len(wanted):
            self.sliders.append(Slider())
            self.sliders[-1].moved.connect(self._move)
            self._row.addWidget(self.sliders[-1])
        for position, slider in enumerate(self.sliders):
            if position < len(wanted):
                slider.present(*wanted[position])
            slider.setVisible(position < len(wanted))

    def _move(self, axis: int, position: int) -> None:
        if axis == ITEM:
            self.item_chosen.emit(position)
        elif self._slicing:
            self.sliced.emit(self._slicing.moved(axis, position))

    def _fill_menu(self) -> None:
        self.menu.clear()
        if not (slicing := self._slicing):
            return
        for role, current in zip(ROLES, slicing.axes, strict=True):
            for axis in [*(axis for axis, length in enumerate(slicing.shape) if length > 1), None]:
                choice = "none" if axis is None else f"axis {axis}, of {slicing.shape[axis]:,}"
                action = self.menu.addAction(
                    f"{role.capitalize()}: {choice}", partial(self.sliced.emit, slicing.assigned(role, axis))
                )
                action.setCheckable(True)
                action.setChecked(axis == current)
            self.menu.addSeparator()
        self.menu.addAction("Reset", partial(self.sliced.emit, Slicing.default(slicing.shape)))
