"""The main window: puts the panels in place, and connects them to the session and the selection."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QShowEvent
from PySide6.QtWidgets import QMainWindow, QMessageBox

import onnxscope
from onnxscope.debugger import LaneName, breakpoints
from onnxscope.debugger.overrides import Trial
from onnxscope.formats.recording.schema import View
from onnxscope.model import Node
from onnxscope_app.gui import opengl
from onnxscope_app.gui.dialogs.attribute import AttributeDialog
from onnxscope_app.gui.dialogs.common import choose_file, tell
from onnxscope_app.gui.dialogs.edit import EditDialog
from onnxscope_app.gui.dialogs.inputs import InputsDialog
from onnxscope_app.gui.dialogs.limits import LimitsDialog
from onnxscope_app.gui.dialogs.profile import ProfileDialog
from onnxscope_app.gui.panels.frames import FramesPanel
from onnxscope_app.gui.panels.graph.panel import GraphPanel
from onnxscope_app.gui.panels.inspector.panel import Inspector
from onnxscope_app.gui.panels.layers import LayersPanel
from onnxscope_app.gui.panels.lists.breakpoints import BreakpointsPanel
from onnxscope_app.gui.panels.lists.edits import EditsPanel
from onnxscope_app.gui.panels.lists.path import PathPanel
from onnxscope_app.gui.panels.lists.stack import StackPanel
from onnxscope_app.gui.panels.lists.suspects import SuspectsPanel
from onnxscope_app.gui.panels.tensor.panel import TensorPanel
from onnxscope_app.gui.panels.tensor.subject import FindPeak
from onnxscope_app.gui.panels.timeline.panel import TimelinePanel
from onnxscope_app.gui.panels.timeline.table import NodeTable
from onnxscope_app.gui.panels.verdict import VerdictPanel
from onnxscope_app.gui.session.commands import Change, FollowBack, RunOn, Step
from onnxscope_app.gui.session.selection import Selection
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.session.worker import describe
from onnxscope_app.gui.shell import menus
from onnxscope_app.gui.shell.actions import Actions
from onnxscope_app.gui.shell.banner import Banner
from onnxscope_app.gui.shell.docks import GRIP, Docks
from onnxscope_app.gui.shell.exports import Exports
from onnxscope_app.gui.shell.files import Files, dropped_path
from onnxscope_app.gui.shell.palette import Palette
from onnxscope_app.gui.shell.search import SearchBox
from onnxscope_app.gui.shell.settings import Settings
from onnxscope_app.gui.shell.status import StatusBar
from onnxscope_app.gui.shell.toolbar import ToolBar
from onnxscope_app.gui.widgets import apply_theme, icon
from onnxscope_resources.theme import Theme


class Window(QMainWindow):
    session: Session
    selection: Selection
    files: Files
    exports: Exports
    docks: Docks
    toolbar: ToolBar
    tensor: TensorPanel
    breakpoints: BreakpointsPanel

    def __init__(self, session: Session, settings: Settings) -> None:
        super().__init__()
        apply_theme(settings.theme)
        self.setWindowIcon(icon("onnxscope"))
        self.setAcceptDrops(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        session.setParent(self)
        self.session = session
        self.settings = settings
        self.graph, self.timeline, self.nodes = GraphPanel(session), TimelinePanel(session), NodeTable(session)
        self.tensor = TensorPanel(session)
        # Qt composes all of a native window through OpenGL once it holds a GL widget. With the heatmaps in one of their
        # own, the other panels repaint at a tenth of the cost on a software renderer. It must be the whole panel:
        # a native window stays behind when a parent that is not native moves.
        self.tensor.setAttribute(Qt.WidgetAttribute.WA_DontCreateNativeAncestors)
        self.tensor.setAttribute(Qt.WidgetAttribute.WA_NativeWindow)
        # The views must have a model and its records before the selection can point at them.
        self.selection = selection = Selection(session)
        selection.changed.connect(self._expect_result)
        self.files = Files(self, session, settings)
        self.exports = Exports(self, session)
        self.commands = commands = Actions(self)
        chips = ("fp32", "as_a", "attribute"), ("follow", "edit", "save")
        self.inspector = Inspector(session, selection, [[commands[name] for name in line] for line in chips])
        self.path, self.layers, self.frames = PathPanel(session), LayersPanel(session), FramesPanel(session, selection)
        self.verdict = VerdictPanel(session, selection, commands)
        self.suspects = SuspectsPanel(session, selection)
        self.breakpoints = BreakpointsPanel(session, selection)
        self.stack = StackPanel(session, selection)
        self.edits = EditsPanel(session, commands["tried"])
        self.toolbar = ToolBar(session, commands, SearchBox(self.graph.search))
        self.banner = Banner(session, selection, commands)
        self.status = StatusBar(session)

        self.addToolBar(self.toolbar)
        self.addToolBarBreak()
        self.addToolBar(self.banner)
        self.setStatusBar(self.status)
        self.tensor.setContentsMargins(0, GRIP, 0, 0)
        panels = {
            "Graph": self.graph,
            "Inspector": self.inspector,
            "Timeline": self.timeline,
            "Verdict": self.verdict,
            "Node table": self.nodes,
            "Suspects": self.suspects,
            "Path": self.path,
            "Layers": self.layers,
            "Frames": self.frames,
            "Breakpoints": self.breakpoints,
            "Call stack": self.stack,
            "Edits": self.edits,
        }
        self.docks = Docks(self, self.tensor, panels, settings)
        self._menus = menus.fill_bar(self, {"Tensor": self.tensor, **panels})
        menus.offer_on_right_click(self)
        self._listen()
        self.set_theme(settings.theme)
        self._name()
        session.changed.emit()
        self.graph.setFocus()

    @property
    def busy(self) -> bool:
        """Something is still to be computed, laid out or fetched."""
        parts = self.session, self.graph, self.timeline, self.nodes, self.tensor, self.inspector
        return any(part.busy for part in parts) or any(picker.looking.busy for picker in self.toolbar.lanes)

    @property
    def view(self) -> View:
        node, state = self.selection.node, self.tensor.state
        selected = node.id if node else None, self.selection.step
        return View(self.session.position.cursor, *selected, self.tensor.tensor_name, state.step, state.pinned)

    def set_theme(self, theme: Theme) -> None:
        self.settings.theme = theme
        apply_theme(theme)
        for panel in (self.graph, self.timeline, self.nodes, self.tensor):
            panel.set_theme(theme)
        self.commands.paint_icons(theme)
        self.inspector.draw()
        self.inspector.show_element(self.tensor.element)
        self.verdict.draw()
        self.layers.refresh()
        self.frames.refresh()

    def report(self, title: str, error: Exception) -> None:
        tell(self, title, describe(error))

    # Commands

    def run_to(self, node: Node | None) -> None:
        if node and self.session.can_move:
            self.session.move(RunOn(lambda run: run.run_to(node)))

    def jump_to_selection(self) -> None:
        if (step := self.selection.step) is not None:
            self.session.move(Step(lambda run: run.jump(step + 1)))

    def toggle_breakpoint(self, node: Node | None) -> None:
        if node:
            self.breakpoints.toggle(breakpoints.at_node(node))

    def profile(self) -> None:
        ProfileDialog(self, self.session).open()

    def choose_limits(self) -> None:
        LimitsDialog(self, self.session).open()

    def show_palette(self) -> None:
        Palette(self, self._menus).open()

    def show_verdict(self) -> None:
        self.docks.reveal("Verdict")
        self.verdict.setFocus()

    def choose_inputs(self) -> None:
        if self.session.model:
            InputsDialog(self, self.session, self.session.model, self.files.feed).open()

    def edit_tensor(self) -> None:
        self._edit_dialog(self.tensor.tensor_name).open()

    def explain_element(self) -> None:
        self.docks["Inspector"].show()
        self.inspector.reveal_element()

    def follow_back(self) -> None:
        """From the marked element, or else from the worst."""
        marked = self.tensor.element
        self.session.follow_back(
            FollowBack(self.tensor.tensor_name, marked.at if marked else None, self.tensor.state.read_at)
        )

    def try_nodes(self, trial: Trial, name: str, nodes: Sequence[Node]) -> None:
        if self.session.can_compute:
            self.session.move(Change(lambda stepper: trial(stepper, name, nodes)))

    def try_attribute(self, node: Node | None) -> None:
        if node and self.session.can_compute:
            AttributeDialog(self, self.session, node).open()

    def save_tensor(self) -> None:
        kinds = "numpy array (*.npy);;Picture (*.png)"
        choose_file(self, "Save the tensor", kinds, lambda path: self.tensor.save(Path(path)), suffix="npy")

    def export_graph(self) -> None:
        choose_file(self, "Export the graph", "Pictures (*.png *.svg)", self.graph.export, suffix="png")

    def show_notes(self) -> None:
        tell(self, "Notes", "\n\n".join(self.session.notes), QMessageBox.Icon.NoIcon)

    def show_outliers(self) -> None:
        def show(peak: tuple[str, int]) -> None:
            if record is self.selection.record:
                self.tensor.state.choose(peak[0], at=peak[1])

        if record := self.selection.record:
            self.session.worker.ask(FindPeak(record), show, partial(self.report, "Cannot show the input"))

    def about(self) -> None:
        setup = self.session.setup
        devices = [f"Lane {lane.upper()}: {device}" for lane, device in setup.devices.items()] if setup else []
        lines = [f"onnxscope {onnxscope.__version__}, a step debugger for ONNX models.", *devices, opengl.unavailable()]
        tell(self, "About onnxscope", "\n\n".join(filter(None, lines)), QMessageBox.Icon.NoIcon)

    # Events

    def showEvent(self, event: QShowEvent) -> None:
        self.windowHandle().installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Makes Qt restore what another window has uncovered.

        With nothing to paint and a GL widget anywhere inside, Qt drops the exposed region, counting on OpenGL to
        compose the whole window. But only the tensor panel is composed so. One dirty pixel makes Qt keep the region.
        """
        if event.type() == QEvent.Type.Expose:
            self.update(0, 0, 1, 1)
        return False

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(dropped_path(event.mimeData()) is not None)

    def dropEvent(self, event: QDropEvent) -> None:
        if path := dropped_path(event.mimeData()):
            self.files.drop(path)

    def closeEvent(self, event: QCloseEvent) -> None:
        """The views give their buffers back before the context that owns them ends."""
        self.docks.save()
        self.tensor.clear()
        self.session.worker.stop()
        super().closeEvent(event)

    # Wiring

    def _listen(self) -> None:
        session = self.session
        session.started.connect(self._show_tensor)
        session.started.connect(self._name)
        session.changed.connect(self._show_state)
        session.profiled.connect(lambda: self.docks.reveal("Node table"))
        self.selection.changed.connect(self._show_selection)
        self.selection.repeated.connect(self._reveal_selection)
        for view in (self.graph, self.timeline, self.nodes, self.layers):
            view.selected.connect(self.selection.choose)
        session.concluded.connect(self._offer_verdict)
        session.resumed.connect(self._resume)
        session.retracing.connect(self._keep_view)
        self.toolbar.search.found.connect(self._show_found)
        self.graph.range_chosen.connect(
            lambda last: self.exports.reproducer(self.selection.node, self.selection.step, last)
        )
        self.graph.breakpoint_toggled.connect(self.toggle_breakpoint)
        self.graph.run_to_requested.connect(self.run_to)
        self.graph.export_failed.connect(partial(self.report, "Cannot export the graph"))
        self.breakpoints.changed.connect(self._show_breakpoints)
        self.tensor.tensor_changed.connect(self.inspector.show_tensor)
        self.tensor.tensor_changed.connect(self.commands.refresh)
        self.tensor.element_edit_requested.connect(self._edit_element)
        self.tensor.element_changed.connect(self.inspector.show_element)
        self.tensor.element_clicked.connect(self.inspector.reveal_element)
        self.inspector.element.explained.connect(self.tensor.light)
        self.inspector.element.source_chosen.connect(self._show_element)
        self.frames.chosen.connect(self._go_to_frame)
        self.path.chosen.connect(self._show_element)
        session.followed.connect(self._show_path)
        self.graph.trial_requested.connect(self.try_nodes)
        self.graph.attribute_requested.connect(self.try_attribute)

    def _show_element(self, step: int, name: str, flat: int) -> None:
        self.selection.choose_step(step)
        self.tensor.show_element(name, flat)

    def _go_to_frame(self, step: int) -> None:
        """The cursor goes to the frame's end, so that the graph shows all of it."""
        record, session = self.session.records[step], self.session
        self.selection.hold(record.node, step, through_next_stop=session.can_move)
        if session.can_move:
            end = session.log.frame(record.frame).stop
            session.move(Step(lambda run: run.jump(end)))

    def _show_path(self) -> None:
        if path := self.session.path:
            self.docks.reveal("Path")
            self.path.setFocus()
            self.path.go(len(path.hops) - 1)
            self.inspector.reveal_element()

    def _name(self) -> None:
        model, job = self.session.model, self.session.job
        other = job.model_b or (job.b.target if job.b and not job.b.can.any_inputs else "")
        detail = " (recorded)" if self.session.recorded else f" against {Path(other).name}" if other else ""
        self.setWindowTitle(f"{model.name}{detail} – onnxscope" if model else "onnxscope")

    def _offer_verdict(self) -> None:
        report = self.session.report
        if report and report.verdict != "match" and self.docks["Verdict"].isVisible():
            self.docks["Verdict"].raise_()

    def _keep_view(self) -> None:
        self.session.stopped.connect(partial(self._resume, self.view), Qt.ConnectionType.SingleShotConnection)

    def _resume(self, view: View | None) -> None:
        """The selection has been restored by now."""
        records, node = self.session.records, self.selection.node
        if view and view.tensor and view.node == (node.id if node else None):
            if view.pinned and view.tensor_step is not None and view.tensor_step < len(records):
                self.tensor.state.pin_at(records[view.tensor_step], view.tensor)
            else:
                self.tensor.state.choose(view.tensor)

    def _show_found(self, node: Node) -> None:
        """With the result that the search names, if it names one."""
        self.selection.choose(node)
        typed = self.toolbar.search.text().strip().lower()
        named = [name for name in node.outputs if typed in name.lower()]
        if named and not self.tensor.state.pinned:
            self.tensor.state.choose(min(named, key=lambda name: name.lower() != typed))

    def _reveal_selection(self) -> None:
        for view in (self.graph, self.timeline, self.nodes):
            view.select(self.selection.node, self.selection.step)

    def _expect_result(self) -> None:
        """Before the inspector redraws, or it would first describe the last step's tensor as this node's input."""
        state, record = self.tensor.state, self.selection.record
        moved = record and record.node is not state.node and not state.pinned
        self._show_tensor()  # The worker fetches it while the other panels redraw.
        if record and moved:
            self.inspector.show_tensor(next(iter(record.node.outputs), ""))

    def _show_selection(self) -> None:
        self._reveal_selection()
        self.commands.refresh()

    def _show_tensor(self) -> None:
        """With no node selected, what the first reader of the model's inputs is given."""
        if self.session.model and (setup := self.session.setup):
            readers = (self.session.model.graph.consumers.get(name, ()) for name in setup.inputs)
            first = next((node for nodes in readers for node in nodes), None)
            self.tensor.show_node(self.selection.node or first, self.selection.step)

    def _show_breakpoints(self) -> None:
        armed = self.breakpoints.armed
        self.session.worker.engine.breakpoints = tuple(armed)
        self.graph.set_breakpoints({point.node.id for point in armed if point.node})
        self.commands.refresh()
        self.toolbar.name_breakpoints(len(armed))

    def _show_state(self) -> None:
        self.graph.set_running(isinstance(self.session.activity, RunOn))
        self.commands.refresh()
        for title, count in (("Suspects", len(self.session.log.suspects)), ("Edits", len(self.session.position.edits))):
            self.docks[title].setWindowTitle(f"{title} ({count:,})" if count else title)

    def _edit_dialog(self, name: str) -> EditDialog:
        """A pinned tensor may be from a later step than the selected one."""
        steps = (step for step in (self.selection.step, self.tensor.state.step) if step is not None)
        return EditDialog(self, self.session, name, max(steps, default=None))

    def _edit_element(self, name: str, lane: LaneName, index: Sequence[int]) -> None:
        if self.session.can_compute:
            dialog = self._edit_dialog(name)
            dialog.start_at(lane, index)
            dialog.open()
