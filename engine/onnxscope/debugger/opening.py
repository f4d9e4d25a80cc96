"""From the names of two backends, and perhaps a second model, to two lanes."""

from onnxscope import backends
from onnxscope.backends import Backend
from onnxscope.debugger.history import History
from onnxscope.debugger.lane import Lane
from onnxscope.debugger.records import LaneName
from onnxscope.errors import InputError
from onnxscope.inputs import Feeds
from onnxscope.model import Model


def open_lanes(
    model: Model, model_b: Model | None, feeds: Feeds, a: str, b: str | None, history: History, idle_bytes: int | None
) -> dict[LaneName, Lane]:
    if b is None and model_b:
        raise InputError("A second model needs a second lane, but lane B is none.")
    reference = backends.create(a, idle_bytes=idle_bytes)
    if b is None:
        return {"a": Lane(model, reference, feeds, history)}
    other: Backend
    # These are imported late, as a plain comparison needs none of them.
    if b.startswith("file:"):
        from onnxscope.backends.supplied.dump import open_dump

        if model_b:
            raise InputError("Lane B is either a dump or a second model, not both.")
        other, feeds = open_dump(b, model, feeds)
    elif b.partition(":")[0] == "ort-fused":
        from onnxscope.backends.supplied.fused import open_fused
        from onnxscope.debugger.twin.backend import twin_feeds
        from onnxscope.debugger.twin.matching import pair_by_name_or_position

        deployed = model_b or model
        mine, theirs = ([output.name for output in each.graph.outputs] for each in (model, deployed))
        outputs = pair_by_name_or_position(mine, theirs, "outputs")
        other = open_fused(b, model, deployed, twin_feeds(model, deployed, feeds)[1].values, outputs)
    elif model_b:
        from onnxscope.debugger.twin.backend import TwinBackend

        other = TwinBackend(model, model_b, feeds, backends.create(b, idle_bytes=idle_bytes))
    else:
        other = backends.create(b, idle_bytes=idle_bytes)
    tested = Lane(model, other, feeds, history)
    return {"a": Lane(model, reference, feeds, history, tested.context), "b": tested}
