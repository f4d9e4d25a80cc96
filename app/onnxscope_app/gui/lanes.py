"""What a lane runs, as a menu and as a chip that opens it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from onnxscope.debugger import LaneName
from onnxscope.inputs.stored import READERS
from onnxscope.lanes.registry import KINDS
from onnxscope.lanes.spec import CPU, GPU, LaneSpec
from onnxscope_app.gui import opengl
from onnxscope_app.gui.dialogs.common import MODEL_FILES, choose_file, choose_folder, file_kinds
from onnxscope_app.gui.session import Session, needs_missing_opengl
from onnxscope_app.gui.state import lane_label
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
        self._by_provider: dict[str, QMenu] = {}
        for name, kind in KINDS.items():
            if not kind.target:
                self._offer_backend(choices, f"{lane_label(name)}: {kind.about}", LaneSpec(name))
            elif kind.can.any_inputs:
                self._by_provider[name] = choices.addMenu(kind.about)
        if lane == "b":
            self._offer_backend(choices, "none: one lane, with nothing compared", None)
            self._offer_sources()
        choices.aboutToShow.connect(self._find_providers)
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
        action = self._offer(menu, text, partial(self._choose, name), lambda: self._backend == name)
        action.setData(name and str(name))
        if needs_missing_opengl(name):
            action.setEnabled(False)
            action.setToolTip(opengl.unavailable())

    def _offer_sources(self) -> None:
        menu, session, window = self.choices, self._session, self.window
        dumps = file_kinds("Tensors by name", READERS)
        menu.addSeparator()
        self._offer(menu, "The &same model", self._choose_same, lambda: not (session.job.model_b or self._dumped))
        self._offer(
            menu,
            "A second &model…",
            lambda: choose_file(window(), "Choose the second model", MODEL_FILES, self._choose_twin),
            lambda: session.job.model_b,
        )
        menu.addAction("A dump in a &file…", lambda: choose_file(window(), "Choose a dump", dumps, self._choose_dump))
        menu.addAction("A dump in a f&older…", lambda: choose_folder(window(), "Choose a dump", self._choose_dump))

    def _find_providers(self) -> None:
        """Only the worker may import onnxruntime, which takes longer than a frame."""
        if all(menu.isEmpty() for menu in self._by_provider.values()):
            self._session.worker.ask(f"providers {self._lane}", _providers, self._offer_providers)

    def _offer_providers(self, providers: list[str]) -> None:
        for kind, menu in self._by_provider.items():
            for provider in providers if menu.isEmpty() else ():
                self._offer_backend(menu, provider, LaneSpec(kind, provider))
        self._refresh()

    def _choose(self, name: LaneSpec | None) -> None:
        job = self._session.job
        if self._lane == "a":
            self._session.restart(replace(job, a=name or job.a))
        else:
            self._session.restart(replace(job, b=name, model_b=job.model_b if name else None))

    def _choose_same(self) -> None:
        job = self._session.job
        self._session.restart(replace(job, b=GPU if self._dumped else job.b, model_b=None))

    def _choose_twin(self, path: str) -> None:
        """On the CPU at first, so that every difference is the model's, unless a runtime was chosen for it."""
        job = self._session.job
        chosen = job.model_b or (job.b and job.b.target and not self._dumped)
        self._session.restart(replace(job, b=job.b if chosen else CPU, model_b=path))

    def _choose_dump(self, path: str) -> None:
        self._session.restart(replace(self._session.job, b=LaneSpec.of_dump(path), model_b=None))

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


def _providers() -> list[str]:
    from onnxscope.lanes.deployment import installed

    return installed("ort")[1]
