"""Every command of the window in one table, which makes the menus, the toolbar and the shortcuts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu

from onnxscope.debugger import Breakpoint, Run, Stepper, breakpoints, overrides
from onnxscope.debugger.overrides import Trial
from onnxscope.lanes.overrides import Override
from onnxscope_app.gui.session import motions
from onnxscope_app.gui.session.commands import Change, RunOn, Step
from onnxscope_app.gui.widgets import copy, icon
from onnxscope_resources.theme import DARK, LIGHT, Theme

if TYPE_CHECKING:
    from onnxscope_app.gui.shell.window import Window

    Test = Callable[[Window], object]


@dataclass(frozen=True)
class Command:
    text: str
    do: Callable[[Window], object]
    keys: str = ""
    enabled: Test = lambda _: True
    checked: Test | None = None
    short: str = ""
    """Its caption on a chip."""


def _loaded(window: Window) -> object:
    return window.session.model


def _movable(window: Window) -> bool:
    return window.session.can_move


def _live(window: Window) -> bool:
    return window.session.can_compute


def _begun(window: Window) -> object:
    return window.session.can_move and window.session.records


def _ahead(window: Window) -> bool:
    return window.session.can_move and not window.session.position.finished


def _behind(window: Window) -> object:
    return window.session.can_move and window.session.position.cursor


def _inside(window: Window) -> object:
    return _ahead(window) and window.session.current and window.session.current.stack


def _break_on(text: str, point: Breakpoint) -> Command:
    return Command(text, lambda w: w.breakpoints.toggle(point), checked=lambda w: point in w.breakpoints.armed)


def _trial(text: str, trial: Trial, short: str, *, two_lanes: bool = False) -> Command:
    return Command(
        text,
        lambda w: w.try_nodes(trial, node.name, [node]) if (node := w.selection.node) else None,
        enabled=lambda w: _live(w) and w.selection.node and (w.session.compares or not two_lanes),
        short=short,
    )


def _theme(theme: Theme) -> Command:
    return Command(
        f"&{theme.name.capitalize()} theme", lambda w: w.set_theme(theme), checked=lambda w: w.settings.theme is theme
    )


COMMANDS = {
    "open": Command("&Open…", lambda w: w.files.choose(), "Ctrl+O", short="Open…"),
    "demo": Command("Open the &demo", lambda w: w.files.open()),
    "reload": Command("Re&load", lambda w: w.files.reload(), "Ctrl+R", _loaded),
    "close": Command("&Close", lambda w: w.session.close(), "Ctrl+W", _loaded),
    "inputs": Command(
        "&Inputs…", lambda w: w.choose_inputs(), "Ctrl+I", lambda w: _loaded(w) and not w.session.recorded
    ),
    "save": Command(
        "&Save the tensor…", lambda w: w.save_tensor(), "Ctrl+S", lambda w: w.tensor.tensor_name, short="Save…"
    ),
    "export": Command("&Export as a picture…", lambda w: w.export_graph(), enabled=_loaded),
    "record": Command("Save a recordin&g…", lambda w: w.exports.recording(w.view), "Ctrl+Shift+S", _begun),
    "html": Command(
        "Export the report as &HTML…", lambda w: w.exports.html(), enabled=lambda w: _movable(w) and w.session.report
    ),
    "trace": Command("Export a &trace…", lambda w: w.exports.trace(), enabled=_begun),
    "case": Command(
        "Export a re&producer…",
        lambda w: w.exports.reproducer(w.selection.node, w.selection.step),
        "Ctrl+Shift+E",
        lambda w: _live(w) and w.selection.node,
    ),
    "fix": Command("Write an &fp16 model that works…", lambda w: w.exports.fix(), enabled=_live, short="Fix fp16…"),
    "mend": Command(
        "&Mend the quantised model…",
        lambda w: w.exports.repair(),
        enabled=lambda w: _live(w) and w.session.job.model_b,
        short="Fix quantisation…",
    ),
    "notes": Command("Read the n&otes", lambda w: w.show_notes(), enabled=lambda w: w.session.notes, short="Notes"),
    "outliers": Command(
        "Show the &largest value of the node's input",
        lambda w: w.show_outliers(),
        "Ctrl+Shift+O",
        lambda w: w.selection.record,
        short="Show its input",
    ),
    "verdict": Command("Show the &verdict", lambda w: w.show_verdict(), "Ctrl+D", short="Details"),
    "limits": Command("&Limits: tolerances and memory…", lambda w: w.choose_limits(), enabled=_live),
    "copy_node": Command(
        "&Copy the node's name",
        lambda w: copy(w.selection.node.name if w.selection.node else ""),
        "Ctrl+Shift+C",
        lambda w: w.selection.node,
    ),
    "copy_tensor": Command(
        "Copy the &tensor's name", lambda w: copy(w.tensor.tensor_name), "Ctrl+Alt+C", lambda w: w.tensor.tensor_name
    ),
    "palette": Command("Find a &command…", lambda w: w.show_palette(), "Ctrl+K"),
    "maximise": Command(
        "&Maximise the panel in focus", lambda w: w.docks.maximise(), "Ctrl+M", checked=lambda w: w.docks.maximised
    ),
    "fold": Command("&Fold the bottom tabs", lambda w: w.docks.fold(), "Ctrl+J", checked=lambda w: w.docks.folded),
    "quit": Command("&Quit", lambda w: w.close(), "Ctrl+Q"),
    "edit": Command(
        "&Edit the tensor and continue…",
        lambda w: w.edit_tensor(),
        "Ctrl+E",
        lambda w: _live(w) and w.tensor.tensor_name,
        short="Edit…",
    ),
    "undo": Command(
        "&Undo the last edit",
        lambda w: w.session.move(Change(Stepper.undo)),
        "Ctrl+Z",
        lambda w: _movable(w) and w.session.position.edits,
    ),
    "follow": Command(
        "Follow the error &back",
        lambda w: w.follow_back(),
        "Ctrl+T",
        lambda w: _live(w) and w.tensor.tensor_name,
        short="Follow back",
    ),
    "element": Command("E&xplain the marked element", lambda w: w.explain_element(), "Alt+A", _loaded),
    "fp32": _trial("Run the selected node in fp&32", overrides.in_fp32, "In fp32"),
    "as_a": _trial("Run the selected node as in lane &A", overrides.as_in_a, "As lane A", two_lanes=True),
    "attribute": Command(
        "Run the selected node with another att&ribute…",
        lambda w: w.try_attribute(w.selection.node),
        enabled=lambda w: _live(w) and w.selection.node and overrides.attribute_kinds(w.selection.node),
        short="Attribute…",
    ),
    "tried": Command(
        "Write the tried nodes as a &model…",
        lambda w: w.exports.tried(),
        enabled=lambda w: _live(w) and any(isinstance(edit, Override) for edit in w.session.position.edits),
        short="Write a model…",
    ),
    "find": Command("&Find a node or tensor", lambda w: w.toolbar.search.begin(), "Ctrl+F", _loaded),
    "find_next": Command("Find &next", lambda w: w.toolbar.search.find_next(), "F3", _loaded),
    "cursor": Command(
        "Select the &cursor's node",
        lambda w: w.selection.choose_step(w.session.position.cursor - 1),
        "Ctrl+L",
        lambda w: w.session.current,
    ),
    "suspect": Command(
        "Select the next &suspect", lambda w: w.selection.next_suspect(), "F8", lambda w: w.session.log.suspects
    ),
    "run": Command("&Run", lambda w: w.session.move(RunOn(Run.run)), "F5", _ahead, short="Run"),
    "pause": Command(
        "&Pause", lambda w: w.session.pause(), "F6", lambda w: w.session.activity or w.session.progress, short="Pause"
    ),
    "restart": Command("Res&tart", lambda w: w.session.restart(), "Ctrl+Shift+F5", _loaded, short="Restart"),
    "over": Command("&Step over", lambda w: w.session.move(Step(motions.step_over)), "F10", _ahead, short="Step"),
    "into": Command("Step &into", lambda w: w.session.move(Step(motions.step_into)), "F11", _ahead, short="Into"),
    "out": Command("Step &out", lambda w: w.session.move(Step(Run.step_out)), "Shift+F11", _inside, short="Out"),
    "back": Command(
        "Step bac&k", lambda w: w.session.move(Step(motions.step_back)), "Shift+F10", _behind, short="Back"
    ),
    "run_to": Command(
        "Run to the selected &node",
        lambda w: w.run_to(w.selection.node),
        "Ctrl+F10",
        lambda w: _movable(w) and w.selection.node,
    ),
    "jump": Command(
        "&Jump to the selected step",
        lambda w: w.jump_to_selection(),
        "Ctrl+Shift+F10",
        lambda w: _movable(w) and w.selection.record,
    ),
    "profile": Command("Pro&file…", lambda w: w.profile(), "Ctrl+Shift+P", _live),
    "break_node": Command(
        "Break on the selected &node",
        lambda w: w.toggle_breakpoint(w.selection.node),
        "F9",
        lambda w: w.selection.node,
        lambda w: w.selection.node and breakpoints.at_node(w.selection.node) in w.breakpoints.armed,
    ),
    "break_nan": _break_on("On a new NaN or &inf", breakpoints.on_nonfinite()),
    "break_error": _break_on("On local &error past tolerance", breakpoints.on_suspect()),
    "break_add": Command("On an &operator, a name or a statistic…", lambda w: w.breakpoints.ask(), "Ctrl+B", _loaded),
    "break_clear": Command("&Remove all", lambda w: w.breakpoints.clear(), "Ctrl+Shift+F9"),
    "dark": _theme(DARK),
    "light": _theme(LIGHT),
    "reset": Command("&Reset the layout", lambda w: w.docks.reset()),
    "about": Command("&About onnxscope", lambda w: w.about()),
}

CONTROLS = {
    **dict.fromkeys(("--input", "--inputs", "--dim"), "File › Inputs"),
    "--tolerance": "Debug › Limits",
    "--record-limit": "size limit",
}
"""What the engine's messages name in place of each flag."""

Item = str | QAction | QMenu
"""A command's name, `|` for a separator, or something that a panel made."""


class Actions(dict[str, QAction]):
    def __init__(self, window: Window) -> None:
        super().__init__()
        self._window = window
        for name, command in COMMANDS.items():
            self[name] = action = QAction(command.text, window, checkable=command.checked is not None)
            action.setShortcut(QKeySequence(command.keys))
            action.setIconText(command.short)
            action.setToolTip(command.text.replace("&", "") + (f" ({command.keys})" if command.keys else ""))
            action.triggered.connect(partial(self._perform, command))
            window.addAction(action)

    def refresh(self) -> None:
        for name, command in COMMANDS.items():
            self[name].setEnabled(bool(command.enabled(self._window)))
            if command.checked:
                self[name].setChecked(bool(command.checked(self._window)))

    def paint_icons(self, theme: Theme) -> None:
        for name in ("restart", "back", "over", "into", "out", "run", "pause"):
            self[name].setIcon(icon(name, theme.good if name == "run" else theme.text))

    def menu(self, title: str, items: Iterable[Item]) -> QMenu:
        menu = QMenu(title, self._window)
        for item in items:
            if isinstance(item, QMenu):
                menu.addMenu(item)
            elif isinstance(item, QAction):
                menu.addAction(item)
            elif item == "|":
                menu.addSeparator()
            else:
                menu.addAction(self[item])
        return menu

    def _perform(self, command: Command, _checked: bool = False) -> None:
        command.do(self._window)
        self.refresh()
