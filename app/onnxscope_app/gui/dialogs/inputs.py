"""Chooses what the model is fed, with a preview of each input as it would be."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QImage, QPixmap, QShowEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QGridLayout,
    QLabel,
    QLineEdit,
    QPlainTextEdit,
    QScrollArea,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)

from onnxscope.errors import InputError
from onnxscope.inputs import generate, roles, states
from onnxscope.inputs.series import MAX_FRAMES
from onnxscope.model import Model, Signature
from onnxscope.tensors import summarise
from onnxscope.tensors.planes import planes_of
from onnxscope.tensors.slicing import Slicing
from onnxscope_app.gui.colours import thumbnail
from onnxscope_app.gui.dialogs.common import Form
from onnxscope_app.gui.dialogs.source import SourceField
from onnxscope_app.gui.session.requests import Engine, Query
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.session.worker import describe
from onnxscope_app.gui.widgets import ElidedLabel, Label, brief, caption, current_theme
from onnxscope_app.job import Job

_SIDE = 72
_OPTIONS_HEIGHT = 100
"""Room for a picture's options to appear in."""
_FRAME = 60
"""Room for a title bar and borders."""
_TYPING_MS = 200


@dataclass(frozen=True)
class Preview:
    description: str
    image: QImage


@dataclass(frozen=True)
class Previews:
    samples: list[str]
    """Empty unless the inputs come from a folder of several."""
    inputs: dict[str, Preview]
    notes: tuple[str, ...] = ()
    problem: str = ""


class InputsDialog(Form):
    def __init__(self, parent: QWidget, session: Session, model: Model, feed: Callable[[Job], None]) -> None:
        super().__init__(parent, "Inputs", "Restart with these")
        self.setMinimumWidth(780)
        self._session = session
        self._model = model
        self._feed = feed
        job = session.job
        caches = set(states.caches(model.graph, states.Config()).values()) - job.inputs.keys()
        hidden = caches | model.graph.weights.keys()
        required = [signature for signature in model.graph.inputs if signature.name not in hidden]
        self.rows = {signature.name: _InputRow(signature, job.inputs.get(signature.name, "")) for signature in required}
        self.file = SourceField(
            str(job.inputs_file or ""),
            "inputs by name (.npz, .safetensors, .json), or a folder of samples",
            folders=True,
        )
        self.sample, self._sample = QComboBox(), job.sample
        self.notes = Label(tone="muted", wrap=True)
        self.dims = {
            name: QSpinBox(maximum=1 << 24, value=job.dims.get(name, 0))
            for name in dict.fromkeys(filter(None, (name for each in required for name in generate.symbols(each))))
        }
        self.seed = QSpinBox(maximum=(1 << 31) - 1, value=min(job.seed, (1 << 31) - 1))
        self.prompt = QPlainTextEdit(
            job.prompt or "", placeholderText="Text for the model, or @FILE for a sample in each line"
        )
        self.prompt.setFixedHeight(54)
        self.prompt.setTabChangesFocus(True)
        self.tokenizer = QLineEdit(
            str(job.tokenizer or ""), placeholderText="the tokenizer.json beside or above the model"
        )
        self.frames = QSpinBox(maximum=MAX_FRAMES, value=job.frames or 0)
        self.frames.setSpecialValueText("automatic")
        self.carry = {
            pair: QCheckBox(caption(" → ".join(pair))) for pair in {**states.proposed(model.graph), **job.carry}.items()
        }
        for title, widget in (("Prompt", self.prompt), ("Tokenizer", self.tokenizer)):
            self.form.addRow(title, widget)
            self.form.setRowVisible(widget, bool(job.prompt or roles.ids(model.graph, required)))
        self.form.addRow("Frames", self.frames)
        for place, (pair, box) in enumerate(self.carry.items()):
            box.setChecked(pair in job.carry.items())
            self.form.addRow("" if place else "Carry", box)
        self.form.addRow("All inputs", self.file)
        self.form.addRow("Sample", self.sample)
        self.form.setRowVisible(self.sample, False)
        for name, size in self.dims.items():
            size.setSpecialValueText("automatic")
            self.form.addRow(Label(name), size)
        self.form.addRow("Seed", self.seed)
        self.form.addRow(self.notes)
        self.body.insertWidget(0, listed := self._list(), 100)
        self.resize(self.minimumWidth(), min(self.sizeHint().height(), self.screen().availableSize().height() - _FRAME))
        listed.setMinimumHeight(_SIDE)  # It gives way to the notes, so that the buttons stay on the screen.

        self._typing = QTimer(self, singleShot=True, interval=_TYPING_MS)
        self._typing.timeout.connect(self._preview)
        for field in (self.file, *(each.field for each in self.rows.values())):
            field.line.textChanged.connect(self._touch)
        for spin in (self.seed, self.frames, *self.dims.values()):
            spin.valueChanged.connect(self._touch)
        for signal in (self.prompt.textChanged, self.tokenizer.textChanged, *(b.toggled for b in self.carry.values())):
            signal.connect(self._touch)
        self.sample.activated.connect(self._choose_sample)
        self._preview()

    @property
    def job(self) -> Job:
        given = self._session.job.inputs
        others = {name: source for name, source in given.items() if name in self._model.graph.weights}
        return replace(
            self._session.job,
            inputs_file=Path(self.file.text()).expanduser() if self.file.text() else None,
            inputs=others | {name: each.field.text() for name, each in self.rows.items() if each.field.text()},
            dims={name: size for name, size in self._session.job.dims.items() if name not in self.dims}
            | {name: size.value() for name, size in self.dims.items() if size.value()},
            seed=self.seed.value(),
            sample=self._sample,
            prompt=self.prompt.toPlainText() or None,
            tokenizer=Path(typed).expanduser() if (typed := self.tokenizer.text().strip()) else None,
            frames=self.frames.value() or None,
            carry=dict(pair for pair, box in self.carry.items() if box.isChecked()),
        )

    def showEvent(self, event: QShowEvent) -> None:
        """Typing goes to the prompt, or else to the first input."""
        super().showEvent(event)
        if self.prompt.isHidden():
            next((each.field for each in self.rows.values()), self.file).setFocus()

    def apply(self) -> None:
        self._feed(self.job)

    def done(self, result: int) -> None:
        """A preview that comes back later must find nothing to fill."""
        self._touch()
        self._typing.stop()
        super().done(result)

    def _list(self) -> QScrollArea:
        content = QWidget()
        layout = QVBoxLayout(content)
        layout.setContentsMargins(0, 0, 0, 8)
        for widget in self.rows.values() or [Label("This model takes no inputs.", "muted")]:
            layout.addWidget(widget)
        layout.addStretch()
        area = QScrollArea(widgetResizable=True)
        area.setWidget(content)
        area.setMinimumHeight(min(content.sizeHint().height() + _OPTIONS_HEIGHT, 330))
        return area

    def _choose_sample(self, index: int) -> None:
        self._sample = index
        self._touch()

    def _touch(self) -> None:
        self._session.worker.forget(ReadPreviews)
        self.confirm.setEnabled(True)
        self._typing.start()

    def _preview(self) -> None:
        self._session.worker.ask(ReadPreviews(self.job, self._model), self._show, self._refuse)

    def _show(self, previews: Previews) -> None:
        self.sample.clear()
        self.sample.addItems(previews.samples)
        self.sample.setCurrentIndex(min(self._sample, len(previews.samples) - 1))
        self.form.setRowVisible(self.sample, bool(previews.samples))
        self.notes.setText(" ".join(previews.notes))
        self.problem.setText(previews.problem)
        self.confirm.setEnabled(not previews.problem)
        for name, each in self.rows.items():
            each.show_preview(previews.inputs.get(name, Preview("", QImage())))
        self.resize(self.size().expandedTo(self.minimumSizeHint()))

    def _refuse(self, error: Exception) -> None:
        self._show(Previews([], {}, problem=describe(error)))


class _InputRow(QWidget):
    def __init__(self, signature: Signature, source: str) -> None:
        super().__init__()
        self.field = SourceField(source, "an array, picture, table, sound or raw file, or a literal such as [[1, 2]]")
        self.description = ElidedLabel(tone="muted")
        self.image = QLabel(alignment=Qt.AlignmentFlag.AlignCenter)
        self.image.setFixedSize(_SIDE, _SIDE)
        self.image.setProperty("surface", "canvas")
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 6)
        layout.setHorizontalSpacing(10)
        layout.setVerticalSpacing(3)
        layout.addWidget(self.image, 0, 0, 3, 1, Qt.AlignmentFlag.AlignTop)
        layout.addWidget(ElidedLabel(signature.name, "heading"), 0, 1)
        layout.addWidget(ElidedLabel(str(signature), "muted"), 0, 2)
        layout.addWidget(self.field, 1, 1, 1, 2)
        layout.addWidget(self.description, 2, 1, 1, 2)
        layout.setColumnStretch(2, 1)

    def show_preview(self, preview: Preview) -> None:
        self.description.setText(preview.description)
        self.image.setPixmap(QPixmap.fromImage(preview.image))


@dataclass(frozen=True)
class ReadPreviews(Query[Previews]):
    job: Job
    model: Model

    def perform(self, engine: Engine) -> Previews:
        """A sample that does not fit still lists the others."""
        samples = [sample.label for sample in self.job.samples(self.model)]
        samples = samples if samples[1:] else []
        try:
            feeds = self.job.feeds(self.model)
        except InputError as error:
            return Previews(samples, {}, problem=describe(error))
        previews = {}
        for name, value in feeds.values.items():
            origin = "generated" if name in (feeds.generated or {}) else "given"
            summary, image = summarise(value), QImage()
            if isinstance(value, np.ndarray) and value.size and summary.statistics:
                planes = planes_of(value, Slicing.default(value.shape))
                planes = planes.cut(slice(3 if planes.shape[0] == 3 else 1))
                image = thumbnail(planes, summary.statistics, current_theme(), _SIDE)
            previews[name] = Preview(f"{origin}: {brief(summary)}", image)
        return Previews(samples, previews, feeds.remarks)
