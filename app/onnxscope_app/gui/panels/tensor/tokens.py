"""Scores over a vocabulary, as each lane's likeliest tokens side by side."""

import html
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PySide6.QtWidgets import QTextBrowser

from onnxscope import text
from onnxscope.analysis.frames.tokens import log_softmax
from onnxscope.debugger import LaneName
from onnxscope.tensors import to_host
from onnxscope_app.gui.panels.tensor.look import Look
from onnxscope_app.gui.panels.tensor.scene import ShownPlane
from onnxscope_app.gui.panels.tensor.subject import Subject
from onnxscope_app.gui.session.requests import Engine, Read
from onnxscope_app.gui.session.worker import Worker

_POSITIONS = 64
_OF_LAST, _OF_OTHERS = 8, 3


@dataclass(frozen=True)
class Choice:
    after: str
    likeliest: dict[LaneName, list[tuple[str, float]]]
    """Each with its probability."""


@dataclass(frozen=True)
class ReadChoices(Read[list[Choice]]):
    """For the first sequence, from its last position back."""

    subject: Subject

    def perform(self, engine: Engine) -> list[Choice]:
        vocabulary, words = self.subject.vocabulary, self.subject.words
        assert vocabulary is not None
        arrays = {lane: np.atleast_2d(to_host(side.tensor)) for lane, side in self.subject.sides.items()}
        rows = {lane: array[(0,) * (array.ndim - 2)][::-1] for lane, array in arrays.items()}
        choices = []
        for back in range(min(_POSITIONS, *map(len, rows.values()))):
            likeliest = {}
            for lane, scores in rows.items():
                shares = np.exp(log_softmax(scores[back]))
                best = np.argsort(-shares, kind="stable")[: _OF_OTHERS if back else _OF_LAST].tolist()
                likeliest[lane] = [(vocabulary.label(id), float(shares[id])) for id in best]
            choices.append(Choice(words.tokens[-1 - back] if words and back < len(words.tokens) else "", likeliest))
        return choices


class TopTokens(QTextBrowser):
    def __init__(self, worker: Worker) -> None:
        super().__init__()
        self._worker = worker
        self._shown: tuple[Subject | None, Look | None] = None, None

    def present(self, scene: ShownPlane | None, look: Look, marked: tuple[int, int] | None = None) -> None:
        subject = scene.subject if scene else None
        if (subject, look) == self._shown:
            return
        self._shown = subject, look
        self._worker.forget(ReadChoices)
        if subject:
            self._worker.ask(ReadChoices(subject), lambda choices: self.setHtml("".join(_table(choices, look))))


def _table(choices: list[Choice], look: Look) -> Iterator[str]:
    def cell(words: str, tone: str, side: str = "left") -> str:
        style = f"color:{getattr(look.theme, tone)}; white-space:pre; padding:1px 8px"
        return f"<td align='{side}' style='{style}'>{html.escape(words)}</td>"

    yield f"<table cellspacing='0'><tr>{cell('after', 'muted')}"
    for lane in choices[0].likeliest:
        yield cell(f"{lane.upper()}  {look.labels.get(lane, '')}", lane) + cell("", lane)
    for choice in choices:
        for rank, pairs in enumerate(zip(*choice.likeliest.values(), strict=False)):
            yield f"</tr><tr style='background:{'transparent' if rank else look.theme.raised}'>"
            yield cell("" if rank or not choice.after else f"“{text.visible(choice.after)}”", "muted")
            for token, share in pairs:
                known, tone = not np.isnan(share), "text" if token == pairs[0][0] else "bad"
                yield cell(f"“{text.visible(token)}”" if known else "NaN", tone if known else "bad")
                yield cell(f"{share:.2%}" if known else "", "muted", "right")
    yield "</tr></table>"
