"""The tensor panel's commands, which feed its chips and the window's menu."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QMenu

from onnxscope_app.gui.colours import MAPS
from onnxscope_app.gui.panels.tensor.look import AUTOMATIC
from onnxscope_app.gui.panels.tensor.state import TensorState
from onnxscope_app.gui.panels.tensor.subject import Subject

MODES = {
    "side": "Side by side",
    "swipe": "Swipe",
    "flicker": "Flicker",
    "channels": "Channels",
    "line": "Line",
    "table": "Table",
    "tokens": "Tokens",
    "sound": "Sound",
}
OCCASIONAL = {"tokens": "Alt+K", "sound": "Alt+U"}
"""The modes that are offered only for the tensors that they suit, with their keys."""
_SOUND_FROM = 256
_ACROSS = {
    "": ("One channel", "Alt+7"),
    "mean": ("Mean of all channels", "Alt+8"),
    "max": ("Maximum of all channels", "Alt+9"),
    "error": ("Largest error of all channels", "Alt+X"),
}
_LINE_FROM = 17
"""A single row that is shorter than this reads best as cells with numbers in them."""

_TARGETS: dict[str, tuple[str, Callable[[Subject], int | None]]] = {
    "Largest error": ("Alt+W", lambda subject: subject.difference.worst_at if subject.difference else None),
    "First NaN or inf": ("Alt+N", lambda subject: subject.statistics[0].first_nonfinite_at),
    "Minimum": ("Alt+,", lambda subject: subject.statistics[0].minimum_at),
    "Maximum": ("Alt+.", lambda subject: subject.statistics[0].maximum_at),
}


class Commands(QObject):
    jumped = Signal()
    fit_requested = Signal()

    def __init__(self, state: TensorState) -> None:
        super().__init__(state)
        self._state = state
        self._chosen: dict[str, str] = {}
        """By the mode that a tensor opens in: the one that the user chose instead."""
        self.modes = {
            mode: self._action(title, partial(self.choose_mode, mode), OCCASIONAL.get(mode, f"Alt+{number}"))
            for number, (mode, title) in enumerate(MODES.items(), 1)
        }
        self.maps = {
            name: self._action(name.capitalize(), partial(state.restyle, map=name)) for name in (AUTOMATIC, *MAPS)
        }
        self.across = {
            key: self._action(title, partial(state.reslice, across=key), keys) for key, (title, keys) in _ACROSS.items()
        }
        for choices in (self.modes, self.maps, self.across):
            group = QActionGroup(self)
            for action in choices.values():
                action.setCheckable(True)
                group.addAction(action)
        self.jumps = {
            title: self._action(title, partial(self._jump, title), keys) for title, (keys, _) in _TARGETS.items()
        }
        self.log = self._switch("Log scale", lambda on: state.restyle(log=on), "Alt+L")
        self.relative = self._switch("Relative difference", lambda on: state.reslice(relative=on), "Alt+R")
        self.rgb = self._switch("Channels as RGB", lambda on: state.reslice(rgb=on), "Alt+C")
        self.ranked = self._switch("Sort by error", lambda on: state.reslice(ranked=on), "Alt+S")
        self.overlay = self._switch("Overlay on the input picture", lambda on: state.restyle(overlay=on), "Alt+O")
        self.details = self._switch("Channel strip and histogram", lambda on: state.restyle(details=on), "Alt+I")
        self.pin = self._switch("Pin while stepping", state.pin, "Ctrl+P")
        self.pin.setIconText("Pin")
        self.automatic = self._action("Automatic range", partial(state.restyle, limits=None))
        self.fit = self._action("Fit whole plane", self.fit_requested.emit, "Alt+0")
        self.turns = [
            self._action("Next channel", partial(self._turn, 1), "Ctrl+]"),
            self._action("Previous channel", partial(self._turn, -1), "Ctrl+["),
        ]

    @property
    def mode(self) -> str:
        """The chosen one, if it suits the tensor."""
        possible = self._possible_modes()
        chosen = self._chosen.get(self._usual, self._usual)
        return chosen if chosen in possible else next(iter(possible), "side")

    def choose_mode(self, mode: str) -> None:
        self._chosen[self._usual] = mode
        self._state.changed.emit()

    def colour_menu(self) -> QMenu:
        return _menu("Colours", [*self.maps.values()], [self.log, self.automatic], [self.relative])

    def channel_menu(self) -> QMenu:
        return _menu("Maps", [*self.across.values(), self.rgb], [self.overlay], [self.ranked, self.details])

    def jump_menu(self) -> QMenu:
        return _menu("Go to", [*self.jumps.values()], self.turns, [self.fit])

    def mode_menu(self) -> QMenu:
        return _menu("Show as", [*self.modes.values()])

    def refresh(self, overlays: bool) -> None:
        state, possible = self._state, self._possible_modes()
        subject = state.scene.subject if state.scene and state.scene.pictures else None
        channels = state.scene.slicing.lengths[0] if state.scene else 0
        enabled = {
            **{action: mode in possible for mode, action in self.modes.items()},
            **{action: subject and _TARGETS[title][1](subject) is not None for title, action in self.jumps.items()},
            **dict.fromkeys(self.turns, channels > 1),
            **dict.fromkeys((*self.across.values(), self.ranked), subject and channels > 1),
            self.across["error"]: subject and channels > 1 and subject.difference,
            self.overlay: overlays,
            self.relative: subject and subject.difference,
            self.rgb: subject and channels in (3, 4),
            self.pin: state.subject,
            self.automatic: state.look.limits,
            self.fit: subject,
        }
        for action, condition in enabled.items():
            action.setEnabled(bool(condition))
        self.modes[self.mode].setChecked(True)
        self.maps[state.look.map].setChecked(True)
        self.across[state.cut.across].setChecked(True)
        ticks = {self.pin: state.pinned, self.rgb: state.scene and state.scene.rgb, self.ranked: state.cut.ranked}
        for action, on in (ticks | {self.details: state.look.details}).items():
            action.setChecked(bool(on))

    @property
    def _usual(self) -> str:
        if not (scene := self._state.scene):
            return "side"
        if scene.subject.vocabulary is not None:
            return "tokens"
        if scene.subject.rate and "sound" in self._possible_modes():
            return "sound"
        return "line" if scene.extent[0] == 1 and scene.extent[1] >= _LINE_FROM else "side"

    def _possible_modes(self) -> list[str]:
        if not (scene := self._state.scene):
            return []
        both = len(scene.subject.sides) == 2
        needs = {"swipe": both, "flicker": both, "channels": scene.slicing.lengths[0] > 1, "line": scene.extent[1] > 1}
        needs["tokens"] = scene.subject.vocabulary is not None
        needs["sound"] = scene.extent[1] >= _SOUND_FROM and (scene.extent[0] == 1 or bool(scene.subject.rate))
        return [mode for mode in MODES if needs.get(mode, True)] if scene.pictures else ["table"]

    def _action(self, title: str, command: Callable[[], object], keys: str = "") -> QAction:
        action = QAction(title, self)
        action.setShortcut(keys)
        action.triggered.connect(lambda: command())
        return action

    def _switch(self, title: str, command: Callable[[bool], object], keys: str) -> QAction:
        action: QAction = self._action(title, lambda: command(action.isChecked()), keys)
        action.setCheckable(True)
        return action

    def _turn(self, by: int) -> None:
        if slicing := self._state.slicing:
            self._state.turn(slicing.channel + by)

    def _jump(self, title: str) -> None:
        if self._state.subject and (flat := _TARGETS[title][1](self._state.subject)) is not None:
            self._state.jump(flat)
            self.jumped.emit()


def _menu(title: str, *groups: list[QAction]) -> QMenu:
    menu = QMenu(title)
    for actions in groups:
        menu.addActions(actions)
        menu.addSeparator()
    return menu
