"""Chooses what the model is fed, with a preview of each input as it would be."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import QGridLayout, QLabel, QScrollArea, QSpinBox, QVBoxLayout, QWidget

from onnxscope.inputs import generate
from onnxscope.model import Model, Signature
from onnxscope.tensors import Array, Statistics, summarise
from onnxscope.tensors.planes import as_real, block_for, planes_of
from onnxscope.tensors.slicing import Slicing
from onnxscope_app.gui.dialogs.common import ArrayField, Form
from onnxscope_app.gui.session import Session
from onnxscope_app.gui.tensor.look import Look
from onnxscope_app.gui.tensor.picture import to_image
from onnxscope_app.gui.widgets import ElidedLabel, Label, brief
from onnxscope_app.job import Job

_SIDE = 72
_TYPING_MS = 200


@dataclass(frozen=True)
class Preview:
    description: str
    image: QImage


class InputsDialog(Form):
    def __init__(self, parent: QWidget, session: Session, model: Model) -> None:
        super().__init__(parent, "Inputs", "Restart with these")
        self.setMinimumWidth(640)
        self._session = session
        self._model = model
        self._asked: Job | None = None
        job = session.job
        required = [signature for signature in model.graph.inputs if signature.name not in model.graph.weights]
        self.rows = {signature.name: _InputRow(signature, job.inputs.get(signature.name, "")) for signature in required}
        self.file = ArrayField(str(job.inputs_file or ""), "an .npz file with an array for each input")
        self.dims = {
            name: QSpinBox(maximum=1 << 24, value=job.dims.get(name, 0))
            for name in dict.fromkeys(filter(None, (name for each in required for name in generate.symbols(each))))
        }
        self.seed = QSpinBox(maximum=(1 << 31) - 1, value=min(job.seed, (1 << 31) - 1))
        self.form.addRow("All from one file", self.file)
        for name, size in self.dims.items():
            size.setSpecialValueText("automatic")
            self.form.addRow(Label(name), size)
        self.form.addRow("Seed", self.seed)
        self.body.insertWidget(0, self._list(), 100)

        self._typing = QTimer(self, singleShot=True, interval=_TYPING_MS)
        self._typing.timeout.connect(self._preview)
        for field in (self.file, *(each.field for each in self.rows.values())):
            field.line.textChanged.connect(self._touch)
        for spin in (self.seed, *self.dims.values()):
            spin.valueChanged.connect(self._touch)
        self._preview()

    @property
    def job(self) -> Job:
        others = {name: source for name, source in self._session.job.inputs.items() if name not in self.rows}
        return replace(
            self._session.job,
            inputs_file=Path(self.file.text()).expanduser() if self.file.text() else None,
            inputs=others | {name: each.field.text() for name, each in self.rows.items() if each.field.text()},
            dims={name: size.value() for name, size in self.dims.items() if size.value()},
            seed=self.seed.value(),
        )

    def apply(self) -> None:
        self._session.restart(self.job)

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
        area.setMinimumHeight(min(content.sizeHint().height(), 330))
        return area

    def _touch(self) -> None:
        self._asked = None
        self.confirm.setEnabled(True)
        self._typing.start()

    def _preview(self) -> None:
        self._asked = job = self.job
        work = partial(_previews, job, self._model)
        self._session.worker.ask("inputs", work, partial(self._show, job), partial(self._refuse, job))

    def _show(self, job: Job, previews: dict[str, Preview]) -> None:
        if job is self._asked:
            self.problem.clear()
            for name, each in self.rows.items():
                each.show_preview(previews[name])

    def _refuse(self, job: Job, message: str) -> None:
        if job is self._asked:
            self.problem.setText(message)
            self.confirm.setEnabled(False)


class _InputRow(QWidget):
    def __init__(self, signature: Signature, source: str) -> None:
        super().__init__()
        self.field = ArrayField(source, "an .npy or .npz file, or a literal such as [[1, 2]]")
        self.description = ElidedLabel(tone="muted")
        self.image = QLabel(alignment=Qt.AlignmentFlag.AlignCenter)
        self.image.setFixedSize(_SIDE, _SIDE)
        self.image.setProperty("surface", "canvas")
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 6)
        layout.setHorizontalSpacing(10)
        layout.setVerticalSpacing(3)
        layout.addWidget(self.image, 0, 0, 3, 1)
        layout.addWidget(ElidedLabel(signature.name, "heading"), 0, 1)
        layout.addWidget(ElidedLabel(str(signature), "muted"), 0, 2)
        layout.addWidget(self.field, 1, 1, 1, 2)
        layout.addWidget(self.description, 2, 1, 1, 2)
        layout.setColumnStretch(2, 1)

    def show_preview(self, preview: Preview) -> None:
        self.description.setText(preview.description)
        self.image.setPixmap(QPixmap.fromImage(preview.image))


def _previews(job: Job, model: Model) -> dict[str, Preview]:
    feeds = job.feeds(model)
    previews = {}
    for name, value in feeds.values.items():
        origin = "generated" if name in (feeds.generated or {}) else "given"
        summary, image = summarise(value), QImage()
        if isinstance(value, np.ndarray) and value.size and summary.statistics:
            image = _picture(value, summary.statistics)
        previews[name] = Preview(f"{origin}: {brief(summary)}", image)
    return previews


def _picture(array: Array, statistics: Statistics) -> QImage:
    """Three channels as red, green and blue; of any other number, the first."""
    planes = planes_of(array, Slicing.default(array.shape))
    planes = planes.cut(slice(3 if planes.shape[0] == 3 else 1))
    rows, columns = (block_for(length, 2 * _SIDE) for length in planes.shape[1:])
    values = as_real(planes.shrink(rows, columns, statistics.mean).numpy())
    return to_image(Look().spanning(statistics.minimum, statistics.maximum).pixels(values)).scaled(_SIDE, _SIDE)
