"""Where each command stands: in the menu bar, and in the menus of a right click."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QAbstractScrollArea, QMenu, QWidget

from onnxscope_app.gui.shell.actions import Actions, Item
from onnxscope_app.gui.shell.toolbar import BREAK_ITEMS

if TYPE_CHECKING:
    from onnxscope_app.gui.shell.window import Window


def fill_bar(window: Window, panels: Mapping[str, QWidget]) -> list[QMenu]:
    maximising = QMenu("Ma&ximise", window)
    for title, panel in panels.items():
        maximising.addAction(title, partial(window.docks.maximise, panel))
    groups: dict[str, Sequence[Sequence[Item]]] = {
        "&File": [
            ["open", window.files.recent_menu, "demo", "reload", "close"],
            ["inputs"],
            ["save", "record", "html", "trace", "case", "fix", "mend", "tried"],
            ["quit"],
        ],
        "&Edit": [
            ["edit", "fp32", "as_a", "attribute", *window.inspector.commands(), "undo"],
            ["element", "follow"],
            ["find", "find_next", "cursor", "suspect", "outliers"],
            ["copy_node", "copy_tensor"],
        ],
        "&Debug": [
            ["run", "pause", "restart"],
            ["over", "into", "out", "back", "run_to", "jump"],
            [*(picker.choices for picker in window.toolbar.lanes), "limits"],
            ["verdict", "profile", "notes"],
        ],
        "&Breakpoints": [BREAK_ITEMS],
        "&Graph": [window.graph.commands(), ["export"]],
        "&Tensor": [window.tensor.commands()],
        "&View": [
            ["maximise", maximising, "fold"],
            [*window.docks.toggles(), "reset"],
            [*window.timeline.commands(), *window.nodes.commands()],
            ["dark", "light"],
        ],
        "&Help": [["palette", "about"]],
    }
    menus = []
    for title, parts in groups.items():
        menus.append(menu := window.commands.menu(title, [item for part in parts for item in ("|", *part)][1:]))
        menu.aboutToShow.connect(window.commands.refresh)
        window.menuBar().addMenu(menu)
    return menus


def offer_on_right_click(window: Window) -> None:
    commands, tensor = window.commands, window.tensor
    on_node = ("copy_node", "break_node", "run_to", "case", "fp32", "as_a", "attribute")
    for listing in (window.nodes.view, window.suspects.table, window.inspector):
        listing.addActions([commands[name] for name in on_node])
    tensor.addActions([*(commands[name] for name in ("copy_tensor", "edit", "save", "follow")), *tensor.commands()])
    for widget in (window.nodes.view, window.inspector, tensor):
        widget.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        widget.customContextMenuRequested.connect(partial(_offer, commands, widget))


def _offer(commands: Actions, widget: QWidget, at: QPoint) -> None:
    """The menu is the window's, as the native tensor panel cannot be the parent of one."""
    menu = commands.menu("", widget.actions())
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    menu.popup((widget.viewport() if isinstance(widget, QAbstractScrollArea) else widget).mapToGlobal(at))
