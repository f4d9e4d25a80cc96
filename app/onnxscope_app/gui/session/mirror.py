"""The run as the GUI thread has it, live or recorded. The panels read it, and only the session changes it."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import QObject, Signal

from onnxscope.analysis.findings import Finding
from onnxscope.analysis.profile import Profile
from onnxscope.analysis.report import Report
from onnxscope.analysis.trace.follow import Path
from onnxscope.debugger import LaneName, StepRecord
from onnxscope.formats.recording.schema import View
from onnxscope.model import Model, Node, Signature
from onnxscope_app.gui.session.state import Position, Setup
from onnxscope_app.gui.session.step_log import Batch, StepLog
from onnxscope_app.gui.session.worker import Worker


class Mirror(QObject):
    loaded = Signal()
    """There is a new model, or none."""
    started = Signal()
    """`setup` has changed, and no step has run."""
    inferred = Signal()
    moved = Signal()
    """The log or the cursor has changed."""
    stopped = Signal()
    recomputed = Signal()
    concluded = Signal()
    retracing = Signal()
    """The next stop is at the place that the user was at before a restart."""
    resumed = Signal(object)
    """With the View that a recording was saved in, if it has one."""
    profiled = Signal()
    followed = Signal()
    """`path` has changed."""
    changed = Signal()
    """Follows each of the above, and every change of activity."""

    def __init__(self, worker: Worker) -> None:
        super().__init__()
        self.worker = worker
        """For queries: tensors stay on the worker."""
        self.model: Model | None = None
        self.signatures: Mapping[str, Signature] = {}
        self.declared: Mapping[str, Signature] = {}
        """With the dimensions' names in place of the sizes that the inputs fix."""
        self.setup: Setup | None = None
        self.log, self.position = StepLog(), Position()
        self.report: Report | None = None
        self.profiles: dict[LaneName, Profile] = {}
        self.path: Path | None = None
        """The last that was followed back, until the steps are made anew."""

    @property
    def records(self) -> list[StepRecord]:
        return self.log.records

    @property
    def current(self) -> StepRecord | None:
        return self.records[self.position.cursor - 1] if self.position.cursor else None

    @property
    def labels(self) -> Mapping[LaneName, str]:
        return self.setup.labels if self.setup else {}

    @property
    def frames(self) -> int:
        return self.setup.frames if self.setup else 1

    @property
    def compares(self) -> bool:
        return "b" in self.labels or not self.setup

    @property
    def recorded(self) -> bool:
        return self.model is not None and self.model.recorded

    @property
    def findings(self) -> list[Finding]:
        """The blame first."""
        report = self.report
        return [*report.findings, *filter(None, [report.amplified]), *report.harmless] if report else []

    @property
    def culprits(self) -> list[Finding]:
        """Of a mismatch: those findings that are about nodes, and are not harmless."""
        report = self.report
        return [each for each in (*report.findings, report.amplified) if each and each.nodes] if report else []

    @property
    def notes(self) -> Sequence[str]:
        return self.report.notes if self.report else (*self.setup.notes, *self.setup.warnings) if self.setup else ()

    def finding_at(self, record: StepRecord) -> Finding | None:
        """Every node of a finding has it, in the iteration that it is about."""
        mine = (each for each in self.findings if record.node in each.nodes)
        return next((each for each in mine if self.records[each.step].place == record.place), None)

    def nearest_step(self, node: Node, frame: int | None = None) -> int | None:
        """Its last step up to the cursor or the end of that frame, or else its first beyond."""
        steps, end = self.log.steps_of(node), self.position.cursor if frame is None else self.log.frame(frame).stop
        return int(steps[max(int(steps.searchsorted(end)) - 1, 0)]) if steps.size else None

    def show_path(self, path: Path | None) -> None:
        if path is not self.path:
            self.path = path
            self.followed.emit()

    def _show(self, model: Model | None) -> None:
        self.model, self.signatures, self.declared = model, {}, {}
        self._empty()
        self.loaded.emit()

    def _empty(self) -> None:
        self.log, self.position = StepLog(), Position()
        self.setup, self.report, self.profiles = None, None, {}
        self.show_path(None)

    def _set_up(self, setup: Setup | None) -> None:
        self.setup = setup
        self.started.emit()

    def _infer(self, found: tuple[Mapping[str, Signature], Mapping[str, Signature]]) -> None:
        self.declared, self.signatures = found
        self.inferred.emit()

    def _advance(self, batch: Batch) -> None:
        if batch.anew:
            self.log, self.report = StepLog(), None
        self.log.add(batch)
        self.position = batch.position
        self.show_path(None if batch.anew else self.path)
        self.moved.emit()

    def _conclude(self, report: Report) -> None:
        self.report = report
        if self.log.blame(report.findings):
            self.moved.emit()
        self.concluded.emit()

    def _resume(self, found: tuple[View | None, Report | None]) -> None:
        self.resumed.emit(found[0])
        if found[1]:
            self._conclude(found[1])

    def _take_profile(self, lane: LaneName, profile: Profile) -> None:
        self.profiles[lane] = profile
        self.profiled.emit()
