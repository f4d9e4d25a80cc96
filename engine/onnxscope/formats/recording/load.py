"""Reads a recording, and checks all of it before anything is shown."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from onnxscope import text
from onnxscope.analysis.report import Report
from onnxscope.debugger import LaneName, StepRecord
from onnxscope.errors import InputError
from onnxscope.formats.recording import container, decode, graph, schema, values
from onnxscope.inputs import Feeds
from onnxscope.inputs.tokens import Vocabulary
from onnxscope.lanes.flow import Stack
from onnxscope.model import Model
from onnxscope.tensors import Difference, Summary


@dataclass(frozen=True, slots=True, eq=False)
class Stored:
    """From `since` steps on, a name stands for this in `stack`."""

    since: int
    stack: Stack
    summaries: Mapping[LaneName, Summary]
    data: Mapping[LaneName, schema.Data | None]
    difference: Difference | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Recording(Model):
    """The model, as far as a recording has it, with all that happened to it. Tensors stay in the file."""

    recorded = True
    file: Path
    document: schema.Document
    feeds: Feeds
    records: tuple[StepRecord, ...]
    tensors: Mapping[tuple[str, LaneName], list[Stored]]
    report: Report | None

    @property
    def left_out(self) -> list[str]:
        """The names that have only their statistics, in some lane or iteration."""
        lacking = (name for (name, lane), kept in self.tensors.items() if not all(each.data[lane] for each in kept))
        return list(dict.fromkeys(lacking))

    @property
    def notes(self) -> list[str]:
        """What the recording says of itself."""
        notes = [f"Recorded after an edit of {edit}." for edit in self.document.edits]
        if missing := self.left_out:
            limit = text.size(self.document.limit_bytes)
            notes.append(f"Left out of this recording, which keeps {limit} of tensors: {text.some(missing)}.")
        return notes


def load_recording(path: Path) -> Recording:
    with container.reading(path), container.open_archive(path) as archive:
        if damaged := archive.testzip():
            raise ValueError(f"{damaged} fails its checksum")
        document = msgspec.json.decode(container.read(archive, container.DOCUMENT), type=schema.Document)
        try:
            model = graph.rebuild(container.read(archive, container.GRAPH), document.model, path)
            given = {name: values.fetch(archive, data) for name, data in document.inputs.values.items()}
        except InputError as error:
            raise ValueError(str(error).rstrip(".")) from error
        if "a" not in document.lanes or (document.complete and "b" in document.lanes) != bool(document.report):
            raise ValueError("its lanes and its report do not agree")
        inputs = document.inputs
        definition = np.asarray(values.fetch(archive, inputs.tokenizer)).tobytes() if inputs.tokenizer else b""
        vocabulary = Vocabulary(definition.decode(), f"The tokenizer in {path.name}") if definition else None
        told = inputs.generated, inputs.assumed, tuple(inputs.remarks)
        feeds = Feeds(given, inputs.seed, *told, None, vocabulary, inputs.rates)
        records = tuple(decode.step(index, document, model) for index in range(len(document.steps)))
        tensors: dict[tuple[str, LaneName], list[Stored]] = {}
        for entry in sorted(document.tensors, key=lambda entry: entry.since):
            stored = _stored(entry, model)
            for lane in entry.lanes:
                tensors.setdefault((entry.name, lane), []).append(stored)
        report = decode.report(document.report, document, model, records) if document.report else None
    parts = model.name, model.path, model.graph, model.skeleton
    recording = Recording(
        *parts, file=path, document=document, feeds=feeds, records=records, tensors=tensors, report=report
    )
    notes = recording.notes
    feeds = replace(feeds, remarks=(*feeds.remarks, *notes))
    return replace(recording, feeds=feeds, report=replace(report, notes=(*report.notes, *notes)) if report else None)


def _stored(entry: schema.Tensor, model: Model) -> Stored:
    decode.check_worst(entry.difference, [side.summary for side in entry.lanes.values()])
    return Stored(
        entry.since,
        decode.stack(entry.stack, model),
        {lane: decode.summary(side.summary) for lane, side in entry.lanes.items()},
        {lane: side.data for lane, side in entry.lanes.items()},
        decode.difference(entry.difference) if entry.difference else None,
    )
