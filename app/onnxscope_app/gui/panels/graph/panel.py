"""The graph with its controls, minimap and legend."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QPoint, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QImage
from PySide6.QtWidgets import QMenu, QVBoxLayout, QWidget

from onnxscope import text
from onnxscope.debugger import overrides
from onnxscope.lanes.overrides import Override
from onnxscope.model import Model, Node
from onnxscope.model.origins import path as path_of
from onnxscope_app.gui.background import Background
from onnxscope_app.gui.panels.graph import folding
from onnxscope_app.gui.panels.graph.canvas import Canvas
from onnxscope_app.gui.panels.graph.colouring import KIND, LOCAL_ERROR
from onnxscope_app.gui.panels.graph.controls import Controls
from onnxscope_app.gui.panels.graph.diagram import Box, Folding, Role, scopes_of
from onnxscope_app.gui.panels.graph.export import export
from onnxscope_app.gui.panels.graph.minimap import Minimap
from onnxscope_app.gui.panels.graph.picture import Picture
from onnxscope_app.gui.panels.graph.progress import Progress
from onnxscope_app.gui.panels.graph.render import is_detailed
from onnxscope_app.gui.panels.graph.scene import PlacedGraph, compose
from onnxscope_app.gui.panels.graph.search import Index
from onnxscope_app.gui.panels.graph.stretch import StretchDialog
from onnxscope_app.gui.panels.graph.thumbnails import ReadThumbnails, Thumbnails
from onnxscope_app.gui.session.mirror import Mirror
from onnxscope_app.gui.session.requests import Engine, Query
from onnxscope_app.gui.widgets import Legend, caption, copy, row
from onnxscope_resources.theme import Theme

TRIALS = {"in fp32": overrides.in_fp32, "as in lane A": overrides.as_in_a}
_SETTLE_MS = 60
_RACING_STEPS, _RACING_MS = 12, 300
"""Behind a cursor that jumps this far at a time, thumbnails would slow the run and be out of view when they came."""


@dataclass(frozen=True)
class _LayOut(Query[PlacedGraph]):
    """A new model's layout goes ahead of the lanes' start. Side by side, the two would starve the window of the GIL."""

    model: Model
    folding: Folding

    def perform(self, engine: Engine) -> PlacedGraph:
        return compose(self.model, self.folding)


class GraphPanel(QWidget):
    selected = Signal(object, object)
    breakpoint_toggled = Signal(object)
    run_to_requested = Signal(object)
    range_chosen = Signal(object)
    """With the other end of a range that begins at the selection."""
    export_failed = Signal(object)
    trial_requested = Signal(object, str, object)
    """One of `TRIALS`, and the name and the nodes of what it is for."""
    attribute_requested = Signal(object)

    def __init__(self, run: Mirror) -> None:
        super().__init__()
        self._run = run
        self.canvas = Canvas()
        self.minimap = Minimap(self.canvas)
        self.legend = Legend()
        self._controls = Controls(self.canvas)
        self._log = run.log
        self._layout, self._exports = Background(self), Background(self)
        self._settled = QTimer(self, singleShot=True)
        self._followed, self._running = 0, False
        self._chosen_mode: str | None = None
        self._choosing = False
        """A click is being reported. Its echo must not scroll the view or open a scope under the pointer."""
        self.setFocusProxy(self.canvas)
        self.setProperty("surface", "canvas")
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(8, 8, 8, 6)
        layout.addWidget(self._controls)
        layout.addLayout(row(self.canvas, self.minimap), 1)
        layout.addWidget(self.legend)

        self._controls.mode_chosen.connect(self._colour_by)
        self._controls.depth_chosen.connect(self._collapse_to)
        self._controls.hide_static.triggered.connect(self._hide_static)
        self._settled.timeout.connect(self._ask_for_thumbnails)
        run.loaded.connect(self._show_model)
        run.started.connect(self._redraw)
        run.inferred.connect(self._redraw)
        run.moved.connect(self._follow_steps)
        run.followed.connect(self._redraw)
        run.recomputed.connect(self._settle)
        self.canvas.moved.connect(self._settle)
        self.canvas.clicked.connect(self._choose)
        self.canvas.double_clicked.connect(self._toggle)
        self.canvas.gutter_clicked.connect(self._toggle_breakpoint)
        self.canvas.menu_requested.connect(self._show_menu)
        self._show_model()

    @property
    def busy(self) -> bool:
        return self._laying_out or self._settled.isActive() or self._exports.busy

    @property
    def _laying_out(self) -> bool:
        return self._layout.busy or bool(self._run.worker.waiting(_LayOut))

    def commands(self) -> list[QAction]:
        return self._controls.actions()

    def set_theme(self, theme: Theme) -> None:
        self.canvas.theme = theme
        self._forget_thumbnails()
        self._redraw()
        self._settle()

    def _show_model(self) -> None:
        self._model = model = self._run.model
        self._scene: PlacedGraph | None = None
        self._index: Index | None = None
        self._selection: Node | None = None
        self._breakpoints: frozenset[int] = frozenset()
        self._thumbnails = Thumbnails()
        self._to_export: list[Path] = []
        self.canvas.picture = None
        self.canvas.message = f"Laying out {text.count(len(model.graph.nodes), 'node')}…" if model else ""
        self._controls.enable(model is not None)
        self._want(folding.initial(model) if model else Folding())
        if model:
            self._run.worker.ask(_LayOut(model, self._folding), self._adopt_layout)

    def set_breakpoints(self, nodes: Iterable[int]) -> None:
        self._breakpoints = frozenset(nodes)
        self._redraw()

    def set_running(self, running: bool) -> None:
        if running != self._running:
            self._running = running
            self._redraw()

    def select(self, node: Node | None, step: int | None = None) -> None:
        """Opens whatever holds the node, and scrolls to it."""
        if self._choosing and node is self._selection:
            return
        self._selection = node
        self._redraw()
        if node and self._model and (opened := folding.revealing(self._folding, self._model, node)) != self._folding:
            self._fold(opened)
        elif node and self._scene:
            self.canvas.reveal(self._scene.home[node.id], readable=True)

    def search(self, text: str) -> list[Node]:
        if self._model is None:
            return []
        self._index = self._index or Index(self._model)
        return self._index.search(text)

    def export(self, path: Path | str) -> None:
        """As PNG or SVG, by the suffix, once the layout is there. It returns at once, and may emit `export_failed`."""
        self._to_export.append(Path(path))
        self._start_exports()

    def _start_exports(self) -> None:
        while self._to_export and self.canvas.picture and not self._laying_out:
            self._exports.start(partial(export, self.canvas.picture, self._to_export.pop(0)), self._exported)
            self.setCursor(Qt.CursorShape.BusyCursor)

    def _exported(self, outcome: Future[None]) -> None:
        self.unsetCursor()
        if error := outcome.exception():
            self.export_failed.emit(error)

    # Drawing

    def _fold(self, wanted: Folding, anchor: Node | None = None) -> None:
        """Lays the model out anew, without waiting for a running node. `anchor` keeps its place on the screen."""
        self._want(wanted, anchor)
        if self._model:
            self._layout.start(partial(compose, self._model, wanted), lambda done: self._adopt_layout(done.result()))

    def _want(self, wanted: Folding, anchor: Node | None = None) -> None:
        self._folding, self._anchor = wanted, anchor
        self._layout.forget()
        self._run.worker.forget(_LayOut)
        self._controls.hide_static.setChecked(wanted.hide_static)

    def _adopt_layout(self, scene: PlacedGraph) -> None:
        old, canvas = self._scene, self.canvas
        left, top, right, bottom = canvas.area
        middle = old.nearest((left + right) / 2, (top + bottom) / 2) if old else None
        anchor = self._anchor or (old.boxes[middle].nodes[0] if old and middle is not None else None)
        place = canvas.rect_of(old.home[anchor.id]).center() if old and anchor else None
        self._scene = scene
        self._redraw()
        if anchor:
            x, y = scene.centres(scene.home[anchor.id])
            canvas.put(x, y, place)
        else:
            canvas.go_to_start()
        if self._selection and not self._anchor:
            canvas.reveal(scene.home[self._selection.id], readable=True)
        self._start_exports()

    def _redraw(self) -> None:
        run = self._run
        compared = any(record.b for record in run.records[:1]) or bool((run.log.columns["local"] >= 0).any())
        mode = self._chosen_mode or (LOCAL_ERROR if compared else KIND)
        self._controls.show_mode(mode)
        entries: Sequence[tuple[str, str]] = ()
        if scene := self._scene:
            self.canvas.picture = Picture(
                scene,
                Progress(scene, run.log, run.position.cursor, run.setup.changes if run.setup else {}),
                self.canvas.theme,
                mode,
                self._selection,
                self._breakpoints,
                run.signatures,
                run.setup.inputs if run.setup else {},
                self._thumbnails.images,
                self._running,
                run.path,
                [node.id for edit in run.position.edits if isinstance(edit, Override) for node in edit.nodes],
            )
            entries = self.canvas.picture.colouring.legend
        self.legend.explain(entries, self.canvas.theme)
        self.canvas.update()
        self.minimap.update()

    def _follow_steps(self) -> None:
        """The view goes with the cursor unless the user has scrolled away from it."""
        canvas = self.canvas
        if self._log is not self._run.log:
            self._log = self._run.log
            self._forget_thumbnails()
        before = canvas.picture.cursor if canvas.picture else None
        watching = before is None or canvas.rect_of(before).intersects(QRectF(canvas.rect()))
        self._redraw()
        if watching and canvas.picture and (now := canvas.picture.cursor) is not None and now != before:
            canvas.reveal(now)
            if self._run.position.cursor - self._followed > _RACING_STEPS:
                self._settled.start(_RACING_MS)
        self._followed = self._run.position.cursor
        self._settle()

    def _settle(self) -> None:
        if self._log.records and not self._settled.isActive():
            self._settled.start(_SETTLE_MS)

    def _ask_for_thumbnails(self) -> None:
        if (picture := self.canvas.picture) is None:
            return
        boxes = picture.scene.boxes_in(self.canvas.area)
        if is_detailed(self.canvas.zoom, boxes):
            nodes = (picture.scene.boxes[box].nodes[-1] for box in boxes[picture.progress.executed[boxes]])
            steps = self._thumbnails.missing(filter(None, map(picture.progress.last, nodes)))
            if steps and (request := ReadThumbnails(steps, picture.theme)) not in self._run.worker.waiting(
                ReadThumbnails
            ):
                self._run.worker.ask(request, self._show_thumbnails)

    def _show_thumbnails(self, images: Mapping[tuple[int, int], QImage | None]) -> None:
        self._thumbnails.add(images)
        self.canvas.update()

    def _forget_thumbnails(self) -> None:
        self._run.worker.forget(ReadThumbnails)
        self._thumbnails = Thumbnails()

    # What the user does

    def _colour_by(self, mode: str) -> None:
        self._chosen_mode = mode
        self._redraw()

    def _hide_static(self, hide: bool) -> None:
        self._fold(replace(self._folding, hide_static=hide))

    def _collapse_to(self, depth: int | None) -> None:
        if self._model:
            self._fold(replace(self._folding, closed=folding.scopes_from(self._model, depth)))

    def _choose(self, index: int) -> None:
        assert self._scene and self.canvas.picture
        scene, progress = self._scene, self.canvas.picture.progress
        if (origin := scene.origin(index)) != index:
            self.canvas.reveal(origin)
        if (node := scene.node_of(origin)) is None:
            return
        # A box that is marked as a suspect leads to the step that made it one.
        record = next((step for step in progress.suspects(origin) if step.index < self._run.position.cursor), None)
        record = record or progress.last(node)
        self._selection = record.node if record else node
        self._redraw()
        self._choosing = True
        self.selected.emit(self._selection, record.index if record else None)
        self._choosing = False

    def _toggle(self, index: int) -> None:
        assert self._scene and self._model
        box = self._scene.boxes[index]
        if box.role is Role.SCOPE:
            self._fold(replace(self._folding, closed=self._folding.closed - {box.title}), box.nodes[0])
        elif box.nodes and box.nodes[0].bodies:
            self._fold(replace(self._folding, opened=self._folding.opened ^ {box.nodes[0].id}), box.nodes[0])
        elif box.nodes:
            self._show_stretch(box.nodes[0])

    def _show_stretch(self, node: Node) -> None:
        change = self._run.setup.changes.get(node) if self._run.setup else None
        if self._model and change and change.stretch and change.stretch.nodes:
            StretchDialog(self, self._model, change.stretch, node.name, change.words).open()

    def _toggle_breakpoint(self, index: int) -> None:
        assert self._scene
        if self._scene.boxes[index].role is Role.NODE:
            self.breakpoint_toggled.emit(self._scene.boxes[index].nodes[0])
        else:
            self._choose(index)

    def _show_menu(self, index: int, at: QPoint) -> None:
        assert self._scene
        box = self._scene.boxes[index]
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        name = box.nodes[0].name if box.role is Role.NODE else box.title
        menu.addAction("Copy name", partial(copy, name))
        if box.nodes:
            node = box.nodes[-1]
            for result in filter(None, node.outputs[:4]):
                menu.addAction(caption(f"Copy {result}"), partial(copy, result))
            menu.addAction("Run to here", lambda: self.run_to_requested.emit(node))
            if box.role is Role.NODE:
                menu.addAction("Toggle breakpoint", lambda: self.breakpoint_toggled.emit(node))
            if (first := self._selection) and not self._run.recorded:
                words = "Export as a reproducer…" if first is node else f"Export from {first.name} to here…"
                menu.addAction(caption(words), lambda: self.range_chosen.emit(None if first is node else node))
            scopes = scopes_of(box.title if box.role is Role.SCOPE else path_of(node))[::-1]
            if self._run.setup and not self._run.recorded:
                menu.addSeparator()
                self._offer_trials(menu, box, scopes)
                if box.role is Role.NODE and (change := self._run.setup.changes.get(node)) and change.stretch:
                    menu.addAction("Show model B's nodes", partial(self._show_stretch, node))
            menu.addSeparator()
            if box.role is Role.SCOPE or node.bodies:
                verb = "Collapse" if box.role is Role.NODE and node.id in self._folding.opened else "Expand"
                menu.addAction(caption(f"{verb} {name}"), lambda: self._toggle(index))
            for scope in scopes:
                closed = replace(self._folding, closed=self._folding.closed | {scope})
                menu.addAction(caption(f"Collapse {scope}"), partial(self._fold, closed, node))
        menu.popup(at)

    def _offer_trials(self, menu: QMenu, box: Box, scopes: Sequence[str]) -> None:
        def request(trial: object, scope: str) -> None:
            assert self._model
            inside = (node for node in self._model.nodes.values() if path_of(node).startswith(f"{scope}/"))
            self.trial_requested.emit(trial, scope or box.nodes[0].name, list(inside if scope else box.nodes))

        own = box.title if box.role is Role.SCOPE else ""
        for words, trial in TRIALS.items():
            menu.addAction(f"Run it {words}", partial(request, trial, own))
        if box.role is Role.NODE and overrides.attribute_kinds(box.nodes[0]):
            menu.addAction("Run it with another attribute…", lambda: self.attribute_requested.emit(box.nodes[0]))
        if scopes:
            wider = menu.addMenu("Run its scope")
            for scope, (words, trial) in itertools.product(scopes, TRIALS.items()):
                wider.addAction(caption(f"{scope} {words}"), partial(request, trial, scope))
