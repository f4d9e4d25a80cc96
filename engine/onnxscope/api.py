"""The public Python API."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from onnxscope import backends
from onnxscope.debugger import Lane
from onnxscope.debugger.history import History
from onnxscope.inputs import prepare
from onnxscope.model import ModelSource, load
from onnxscope.tensors import to_host


def run(
    model: ModelSource, inputs: Mapping[str, Any] | None = None, on: str = "gpu", strict: bool = False
) -> dict[str, Any]:
    loaded = load(model)
    feeds = prepare(loaded, inputs)
    with closing(backends.create(on)) as backend:
        return {
            name: to_host(value) for name, value in Lane(loaded, backend, feeds, History(0)).run(strict=strict).items()
        }
