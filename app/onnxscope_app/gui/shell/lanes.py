"""What a lane runs, as a menu and as a chip that opens it."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QMessageBox

from onnxscope.debugger import LaneName
from onnxscope.inputs.stored import READERS
from onnxscope.lanes.registry import KINDS, RUNTIMES
from onnxscope.lanes.spec import CPU, GPU, LaneSpec
from onnxscope_app.gui import opengl
from onnxscope_app.gui.background import Background
from onnxscope_app.gui.dialogs.common import MODEL_FILES, choose_file, choose_folder, file_kinds, tell
from onnxscope_app.gui.dialogs.lane import LaneDialog
from onnxscope_app.gui.session.session import Session, needs_missing_opengl
from onnxscope_app.gui.session.state import lane_label
from onnxscope_app.gui.session.worker import describe
from onnxscope_app.gui.widgets import Chip, caption, set_tone, tooltip

_ROLES = {"a": "the reference", "b": "the lane under test"}


class LanePicker(Chip):
    def __init__(self, lane: LaneName, session: Session) -> None:
        choices = QMenu(f"Lane &{lane.upper()}", toolTipsVisible=True)
        super().__init__(menu=choices)
        self.choices = choices
        self._lane = lane
        self._session = session
        self._ticks: dict[QAction, Callable[[], object]] = {}
        set_tone(self, lane)
        self.looking = Background(self)
        self._unlisted: dict[str, dict[str, QMenu]] = {}
        """For each runtime whose targets are not known yet, the menus of its kinds."""
        for name, kind in KINDS.items():
            if not kind.target:
                self._offer_backend(choices, f"{lane_label(name)}: {kind.about}", LaneSpec(name))
        if lane == "b":
            self._offer_backend(choices, "none: one lane, with nothing compared", None)
        self._offer_runtimes()
        self._offer_sources()
        choices.aboutToShow.connect(self._find_targets)
        choices.aboutToShow.connect(self._refresh)
        session.started.connect(self._refresh)
        self._refresh()

    @property
    def _backend(self) -> LaneSpec | None:
        return self._session.job.a if self._lane == "a" else self._session.job.b

    @property
    def _dumped(self) -> bool:
        return self._backend is not None and not self._backend.can.any_inputs

    def _offer(self, menu: QMenu, text: str, do: Callable[[], object], ticked: Callable[[], object]) -> QAction:
        action = menu.addAction(text, do)
        action.setCheckable(True)
        self._ticks[action] = ticked
        return action

    def _offer_backend(self, menu: QMenu, text: str, name: LaneSpec | None) -> None:
        action = self._offer(menu, text, partial(self._choose, name), lambda: self._runs(name))
        action.setData(name and str(name))
        if needs_missing_opengl(name):
            action.setEnabled(False)
            action.setToolTip(opengl.unavailable())

    def _runs(self, lane: LaneSpec | None) -> bool:
        """Whatever its options."""
        return (self._backend and replace(self._backend, options=())) == lane

    def _offer_runtimes(self) -> None:
        self.choices.addSeparator()
        for key, runtime in RUNTIMES.items():
            for name, kind in KINDS.items():
                if kind.runtime is runtime and LaneSpec(name).is_file:
                    self.choices.addAction(f"{kind.about}…", partial(self._ask_for_engine, name))
                elif kind.runtime is runtime:
                    menu = self._unlisted.setdefault(key, {})[name] = self.choices.addMenu(kind.about)
                    menu.addAction("Looking…").setEnabled(False)
        title = f"Lane {self._lane.upper()}"
        self.choices.addAction(
            "Runtime and &options…", lambda: LaneDialog(self.window(), title, self._backend, self._choose).open()
        )

    def _offer_sources(self) -> None:
        menu, session, window = self.choices, self._session, self.window
        dumps = file_kinds("Tensors by name", READERS)
        menu.addSeparator()
        if self._lane == "b":
            self._offer(menu, "The &same model", self._choose_same, lambda: not (session.job.model_b or self._dumped))
            self._offer(
                menu,
                "A second &model…",
                lambda: choose_file(window(), "Choose the second model", MODEL_FILES, self._choose_twin),
                lambda: session.job.model_b,
            )
        menu.addAction("A dump in a &file…", lambda: choose_file(window(), "Choose a dump", dumps, self._choose_dump))
        menu.addAction("A &dump in a folder…", lambda: choose_folder(window(), "Choose a dump", self._choose_dump))

    def _ask_for_engine(self, name: str) -> None:
        kinds = file_kinds("Python", [".py"])
        choose_file(self.window(), "Choose the engine to run", kinds, lambda path: self._choose(LaneSpec(name, path)))

    def _find_targets(self) -> None:
        """A runtime that was missing is looked for again, as the user may just have installed it."""
        from onnxscope.lanes.deployment import installed

        for key in () if self.looking.busy else self._unlisted:
            self.looking.start(partial(installed, key), partial(self._offer_targets, key))

    def _offer_targets(self, key: str, found: Future[tuple[str, list[str]]]) -> None:
        error = found.exception()
        for name, menu in (self._unlisted[key] if error else self._unlisted.pop(key)).items():
            menu.clear()
            if isinstance(error, Exception):
                advice = self.window(), RUNTIMES[key].title, describe(error), QMessageBox.Icon.Information
                menu.addAction("Not installed: how to get it…", partial(tell, *advice))
            else:
                for target in found.result()[1]:
                    self._offer_backend(menu, caption(target), LaneSpec(name, target))
        self._refresh()

    def _choose(self, name: LaneSpec | None) -> None:
        job = self._session.job
        if self._lane == "a":
            self._session.change(replace(job, a=name or job.a))
        else:
            self._session.change(replace(job, b=name, model_b=job.model_b if name else None))

    def _choose_same(self) -> None:
        job = self._session.job
        self._session.change(replace(job, b=GPU if self._dumped else job.b, model_b=None))

    def _choose_twin(self, path: str) -> None:
        """On the CPU at first, so that every difference is the model's, unless a runtime was chosen for it."""
        job = self._session.job
        chosen = job.model_b or (job.b and job.b.runtime)
        self._session.change(replace(job, b=job.b if chosen else CPU, model_b=path))

    def _choose_dump(self, path: str) -> None:
        job, dump = self._session.job, LaneSpec.of_dump(path)
        self._session.change(replace(job, a=dump) if self._lane == "a" else replace(job, b=dump, model_b=None))

    def _refresh(self) -> None:
        session, lane = self._session, self._lane.upper()
        label = lane_label(str(self._backend or "none"), session.job.model_b if self._lane == "b" else None)
        if session.recorded and session.setup:
            label = session.setup.labels.get(self._lane, "none")
        self.setText(caption(f"{lane}  {self.fontMetrics().elidedText(label, Qt.TextElideMode.ElideMiddle, 130)}"))
        self.setToolTip(tooltip(f"Lane {lane}, {_ROLES[self._lane]}: {label}"))
        for part in (self, self.choices.menuAction()):
            part.setEnabled(not session.recorded)
        for action, ticked in self._ticks.items():
            action.setChecked(bool(ticked()))
