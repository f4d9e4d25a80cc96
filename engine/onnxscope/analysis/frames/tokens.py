"""What a decoder's scores say: its next token, how far two lanes' differ, and the text that a lane writes."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from onnxscope.analysis.frames.outcome import Frame
from onnxscope.debugger import LaneName
from onnxscope.errors import NodeError
from onnxscope.inputs import Feeds
from onnxscope.lanes.lane import Lane
from onnxscope.tensors import Array, Value, to_host


def scores(lane: Lane, logits: Value) -> Array | None:
    """Of the next token of the first sequence."""
    assert lane.frames.script and lane.frames.script.series.decoder
    decoder = lane.frames.script.series.decoder
    if not (isinstance(logits := to_host(logits), np.ndarray) and logits.size and logits.ndim):
        return None
    return np.asarray(decoder.scores(logits, np.asarray(lane.frames.script[0][decoder.ids.name]))[0])


def log_softmax(row: Array) -> Array:
    with np.errstate(all="ignore"):
        shifted = row.astype(np.float64) - row.max()
        return np.asarray(shifted - np.log(np.exp(shifted).sum()))


def with_tokens(frame: Frame, feeds: Feeds, rows: Mapping[LaneName, Array | None]) -> Frame:
    ids = {name: int(row.argmax()) for name, row in rows.items() if row is not None and not np.isnan(row).any()}
    tokens = {name: feeds.vocabulary.label(id) if feeds.vocabulary else f"#{id}" for name, id in ids.items()}
    a, b, divergence = rows["a"], rows["b"], np.nan
    if a is not None and b is not None and a.shape == b.shape:
        a, b = log_softmax(a), log_softmax(b)
        with np.errstate(all="ignore"):
            divergence = np.where(a == -np.inf, 0, np.exp(a) * (a - b)).sum()
    return replace(
        frame, ids=ids, tokens=tokens, divergence=max(float(divergence), 0) if np.isfinite(divergence) else None
    )


def spelled(feeds: Feeds, ids: Iterable[int]) -> str:
    return feeds.vocabulary.text(ids) if feeds.vocabulary else " ".join(f"#{id}" for id in ids)


def chosen(lane: Lane) -> list[int]:
    """The token of each frame that a lane which writes its own script has ended."""
    assert lane.frames.script and lane.frames.script.series.decoder
    decoder = lane.frames.script.series.decoder
    fed = (np.asarray(lane.frames.script[frame][decoder.ids.name]) for frame in list(lane.frames.fed)[1:])
    last = scores(lane, lane.history.value(lane.outputs.get(decoder.logits)))
    return [int(ids.reshape(-1, ids.shape[-1])[0, -1]) for ids in fed] + ([] if last is None else [int(last.argmax())])


def left_alone(lane: Lane, first: int, progress: Callable[[str], None]) -> list[int]:
    """The tokens that it writes from that frame on when it is fed its own, as far as it gets."""
    free = lane.during(lane.frames.span[first:]).fork((), lane)
    free.frames.lead_from(first)
    try:
        with suppress(NodeError):
            free.run(observe=lambda *_: progress("Letting lane B write by itself"))
        return chosen(free)
    finally:
        free.stop()
