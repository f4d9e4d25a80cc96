"""Writes a recording."""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

import onnxscope
from onnxscope import text
from onnxscope.analysis.checks import constant_warnings
from onnxscope.analysis.report import Report, conclude
from onnxscope.debugger import Run, Stepper
from onnxscope.debugger.run import Place
from onnxscope.formats.files import writing
from onnxscope.formats.recording import container, encode, graph, schema, values
from onnxscope.formats.recording.choice import Held, choose, inventory
from onnxscope.formats.recording.load import Recording
from onnxscope.formats.recording.playback import Playback
from onnxscope.tensors import to_host

LIMIT = 256 << 20


@dataclass(frozen=True)
class Saved:
    path: Path
    kept: int
    left_out: int

    def __str__(self) -> str:
        if not self.left_out:
            return f"Recorded every step and every tensor in {self.path}."
        return (
            f"Recorded every step and {text.count(self.kept, 'tensor')} in {self.path}. "
            f"Of {self.left_out:,} more, which did not fit, it has only the statistics."
        )


def save_recording(
    stepper: Run,
    path: Path,
    report: Report | None = None,
    progress: Callable[[str], None] = lambda _: None,
    limit: int = LIMIT,
    view: schema.View | None = None,
) -> Saved:
    """Every step that has run, wherever the cursor is. `progress` may raise to cancel, which leaves no file."""
    if isinstance(stepper, Playback):
        return _copied(stepper.recording, path, view)
    assert isinstance(stepper, Stepper)
    cursor, stepper.cursor = stepper.cursor, len(stepper.records)
    try:
        complete = stepper.finished
        if complete and not report and "b" in stepper.lanes:
            report = conclude(stepper, progress)
    finally:
        stepper.cursor = cursor
    header = schema.Header(
        format=container.FORMAT,
        writer=f"onnxscope {onnxscope.__version__}",
        backends={name: lane.name for name, lane in stepper.lanes.items()},
    )
    shaders: dict[str, int] = {}
    steps = [encode.step(record, shaders) for record in stepper.records]
    edits = [f"{edit.name} in lane {edit.lane.upper()}: {edit.description}" for edit in stepper.edits]
    feeds = stepper.feeds
    with writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        container.add(archive, container.HEADER, msgspec.json.encode(header))
        container.add(archive, container.GRAPH, graph.hollow(stepper.model))
        inputs = {name: values.store(archive, value) for name, value in feeds.values.items()}
        definition = feeds.vocabulary.definition.encode() if feeds.vocabulary is not None else b""
        tokenizer = values.store(archive, np.frombuffer(definition, np.uint8)) if definition else None
        assert isinstance(tokenizer, schema.TensorData | None)
        tensors = _store_tensors(archive, stepper, report, limit, progress, view)
        document = schema.Document(
            model=stepper.model.name,
            lanes={name: schema.Lane(lane.name, lane.description) for name, lane in stepper.lanes.items()},
            precision=encode.PRECISIONS[stepper.precision],
            tolerance=stepper.tolerance,
            inputs=schema.Inputs(
                inputs,
                feeds.seed,
                dict(feeds.generated or {}),
                dict(feeds.assumed or {}),
                list(feeds.remarks),
                tokenizer,
                dict(feeds.rates),
            ),
            limit_bytes=limit,
            steps=steps,
            tensors=tensors,
            shaders=list(shaders),
            warnings=constant_warnings(stepper),
            edits=edits,
            failure=stepper.failure,
            complete=complete,
            report=encode.report(report) if report else None,
            view=view,
        )
        container.add(archive, container.DOCUMENT, msgspec.json.encode(document, enc_hook=_plain), compress=True)
    return _saved(path, tensors)


def _copied(recording: Recording, path: Path, view: schema.View | None) -> Saved:
    """Whole, with only its view changed."""
    with writing(path) as file, container.open_archive(recording.file) as source, zipfile.ZipFile(file, "w") as archive:
        for name in source.namelist():
            data = container.read(source, name)
            if name == container.DOCUMENT and view:
                data = msgspec.json.encode(msgspec.json.decode(data) | {"view": view})
            container.add(archive, name, data, compress=name == container.DOCUMENT)
    return _saved(path, recording.document.tensors)


def _saved(path: Path, tensors: list[schema.Tensor]) -> Saved:
    kept = sum(all(side.data for side in tensor.lanes.values()) for tensor in tensors)
    return Saved(path, kept, len(tensors) - kept)


def _store_tensors(
    archive: zipfile.ZipFile,
    stepper: Stepper,
    report: Report | None,
    limit: int,
    progress: Callable[[str], None],
    view: schema.View | None,
) -> list[schema.Tensor]:
    tensors = inventory(stepper, progress)
    chosen, spare = choose(stepper, report, tensors, limit, view)
    places = {
        Place(held.name, lane, held.step): held
        for held in tensors
        if held in chosen or held.sizes is None
        for lane in held.summaries
    }
    stored: dict[Place, schema.Data] = {}
    for place, value in stepper.gather(places, lambda: progress("Recording the tensors")):
        host = to_host(value)
        if (cost := 0 if places[place] in chosen else values.nbytes(host)) <= spare:
            spare -= cost
            stored[place] = values.store(archive, host)

    def entry(held: Held) -> schema.Tensor:
        sides = {
            lane: schema.Side(encode.summary(summary), stored.get(Place(held.name, lane, held.step)))
            for lane, summary in held.summaries.items()
        }
        gap = encode.difference(held.difference) if held.difference else None
        return schema.Tensor(
            name=held.name, since=held.since, lanes=sides, stack=encode.stack(held.stack), difference=gap
        )

    return list(map(entry, tensors))


def _plain(number: np.generic) -> object:
    """Measurements come as numpy's scalars too."""
    return number.item()
