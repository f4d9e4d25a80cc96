"""onnxruntime, one node at a time: a single-node model for each operator, attributes and input types."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import onnx
from onnx import helper

from onnxscope.backends.cpu import single
from onnxscope.backends.protocol import Timing
from onnxscope.model import Node
from onnxscope.runtimes.ort import CPU, NOT_CARRIED, THREADED, explain, library

_SPIN = "100"
"""Microseconds that a pool's threads stay awake: enough to reach the next node, too few to starve another pool."""
_ARENA_ELEMENTS = 8 << 20


class Refused(Exception):
    """onnxruntime lacks this node, or failed on it."""


def version() -> str:
    return str(library().__version__)


@dataclass(frozen=True, slots=True, weakref_slot=True)
class NodeModel:
    """One single-node model, which nodes share."""

    call: Callable[..., list[Any]]
    inputs: list[str]
    """Here and in `outputs`, a name for each of the node's, which is empty if that is omitted."""
    outputs: list[str]
    wanted: list[str]
    borrows: bool
    """Its results lie in its arena, which they would keep from being used again."""

    def run(self, values: Sequence[Any]) -> tuple[Sequence[Any], float]:
        """The results, and the seconds that they took."""
        feeds = dict(zip(self.inputs, values))  # noqa: B905, as a keyword slows this hot call
        feeds.pop("", None)
        start = perf_counter()
        try:
            results = self.call(self.wanted, feeds, None)
        except Exception as error:
            raise Refused(explain(error)) from error
        seconds = perf_counter() - start
        if self.borrows:
            results = [result.copy() for result in results]
        return results if len(results) == len(self.outputs) else single.restored(self.outputs, results), seconds


_IN_USE = WeakValueDictionary[Hashable, NodeModel]()
"""Two lanes need many of the same, and a model takes as long to make as a hundred small nodes take to run."""


class Runtime:
    def __init__(self) -> None:
        self._models: dict[Hashable, NodeModel | str] = {}
        """By all that decides a model, so that nodes share them. Text is a refusal."""

    def run(self, node: Node, values: Sequence[Any]) -> tuple[Sequence[Any], Timing, NodeModel]:
        """With the model that ran it, which serves operands of these types and shapes."""
        arena = _wants_arena(node, values)
        key, compile_time = (node.form, arena, *map(_type_key, values)), 0.0
        if key not in self._models:
            runtime, start = library(), perf_counter()
            self._models[key] = made = _IN_USE.get(key) or _prepare(runtime, node, values, arena)
            if isinstance(made, NodeModel):
                _IN_USE[key] = made
            compile_time = perf_counter() - start
        model = self._models[key]
        if isinstance(model, str):
            raise Refused(model)
        outputs, seconds = model.run(values)
        return outputs, Timing(seconds, compile_time), model

    def close(self) -> None:
        self._models.clear()


def _wants_arena(node: Node, values: Sequence[Any]) -> bool:
    """A float16 product widens its weight at every call, and each such copy would leave a hole in the heap.

    An arena never shrinks, and no budget counts it. So larger products go without; malloc maps and unmaps their copies.
    """
    if node.kind != "MatMul" or list(map(_type_key, values)) != [np.float16] * 2 or values[1].ndim != 2:
        return False
    x, weight = values
    return bool(max(x.size, weight.size, math.prod(x.shape[:-1]) * weight.shape[1]) <= _ARENA_ELEMENTS)


def _prepare(runtime: Any, node: Node, values: Sequence[Any], arena: bool) -> NodeModel | str:
    try:
        session = _compile(runtime, node, single.feeds_of(node, values), arena)
    except Exception as error:  # onnxruntime's errors share no narrower base
        return explain(error)
    inputs, outputs = single.names(node)
    # The public `run` checks its arguments in Python, which adds about 6% to a pass of MiniLM.
    return NodeModel(session._sess.run, inputs, outputs, list(filter(None, outputs)), arena)


def _type_key(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype
    if isinstance(value, list):
        return "sequence", _type_key(value[0]) if value else None
    return type(value).__name__


def _type_proto(value: Any) -> onnx.TypeProto:
    if isinstance(value, np.ndarray):
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), None)
    if isinstance(value, list) and value:
        return helper.make_sequence_type_proto(_type_proto(value[0]))
    raise Refused("the element type of this value is unknown")


def _compile(runtime: Any, node: Node, feeds: dict[str, Any], arena: bool) -> Any:
    graph = single.graph_of(node, [helper.make_value_info(name, _type_proto(value)) for name, value in feeds.items()])
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid(node.domain, defining_opset(node))], ir_version=10
    )
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = arena
    options.enable_mem_pattern = False
    # Each gets a pool of its own. The one global pool would break the caller's own models.
    options.intra_op_num_threads = 0 if THREADED.search(node.op) else 1
    options.add_session_config_entry("session.intra_op.spin_duration_us", _SPIN)
    options.log_severity_level = 4
    compiled = runtime.InferenceSession(model.SerializeToString(), options, providers=[CPU], enable_fallback=False)
    for value in (*compiled.get_inputs(), *compiled.get_outputs()):
        if NOT_CARRIED.search(value.type):
            raise Refused(f"its Python interface does not carry {value.type}")
    return compiled


def defining_opset(node: Node) -> int:
    """The opset that defined this version of the operator, which onnxruntime may know though the model's is too new."""
    if node.kind == "Upsample":
        return min(node.opset, 9)
    if not onnx.defs.has(node.op, node.opset, node.domain):
        return node.opset
    return max(onnx.defs.get_schema(node.op, node.opset, node.domain).since_version, 1 if node.domain else 7)
