"""What the user is looking at. It follows the cursor when a motion stops, and is otherwise free of it."""

from PySide6.QtCore import QObject, Signal

from onnxscope.debugger import StepRecord
from onnxscope.formats.recording.schema import View
from onnxscope.model import Node
from onnxscope_app.gui.session.mirror import Mirror


class Selection(QObject):
    changed = Signal()
    repeated = Signal()
    """The same node is wanted again, after the views may have scrolled away from it."""

    def __init__(self, run: Mirror) -> None:
        super().__init__(run)
        self.node: Node | None = None
        self.record: StepRecord | None = None
        """None if the node has not run."""
        self._run = run
        self._chosen = False
        """The user has picked a node since the last stop, so that the verdict must not pick another."""
        self._held = False
        run.loaded.connect(lambda: self._set(None, None))
        run.started.connect(lambda: self._set(self.node, None))
        run.moved.connect(self._catch_up)
        run.stopped.connect(self._follow)
        run.recomputed.connect(self._after_edit)
        run.concluded.connect(self._show_blame)
        run.retracing.connect(self._hold_through_stop)
        run.resumed.connect(self._resume)

    @property
    def step(self) -> int | None:
        return self.record.index if self.record else None

    def choose(self, node: Node | None, step: int | None = None) -> None:
        """With no step, the node's step nearest to the cursor, or in the earlier frame that is being looked at."""
        self._chosen = True
        left = (
            self.record.frame
            if self.record and self._run.current and self.record.frame < self._run.current.frame
            else None
        )
        if not self._set(node, self._run.nearest_step(node, left) if node and step is None else step):
            self.repeated.emit()

    def choose_step(self, step: int) -> None:
        self.choose(self._run.records[step].node, step)

    def hold(self, node: Node, step: int | None = None, *, through_next_stop: bool) -> None:
        self.choose(node, step)
        self._held = through_next_stop

    def next_suspect(self) -> None:
        steps = [record.index for record in self._run.log.suspects.values()]
        self.choose_step(next((step for step in steps if self.step is None or step > self.step), steps[0]))

    def _set(self, node: Node | None, step: int | None) -> bool:
        record = None if step is None else self._run.records[step]
        if differs := node is not self.node or record is not self.record:
            self.node, self.record = node, record
            self.changed.emit()
        return differs

    def _catch_up(self) -> None:
        """The selected node may have just run, and an edit makes its record anew or takes it away."""
        if self.node:
            records, step = self._run.records, self.step
            kept = step is not None and step < len(records) and records[step].node is self.node
            self._set(self.node, step if kept else self._run.nearest_step(self.node))

    def _follow(self) -> None:
        position, current = self._run.position, self._run.current
        self._chosen, self._held = self._held, False
        if position.halt and position.upcoming:
            self._set(position.upcoming, None)
        elif self._chosen:
            self.repeated.emit()
        else:
            self._set(current.node if current else None, current.index if current else None)

    def _hold_through_stop(self) -> None:
        self._held = self.node is not None

    def _resume(self, view: View | None) -> None:
        """A node that was named on the command line comes first."""
        if self.node:
            return
        node = self._run.model.nodes.get(view.node) if self._run.model and view and view.node is not None else None
        if node and view:
            self.choose(node, view.step if view.step in self._run.log.steps_of(node).tolist() else None)
        else:
            self._follow()

    def _after_edit(self) -> None:
        if self._run.position.halt:
            self._follow()
        self._chosen = True

    def _show_blame(self) -> None:
        if self._run.culprits and not self._chosen:
            self.choose_step(self._run.culprits[0].step)
