"""A runtime, one node at a time. Each is given as it would be when deployed: weights as constants, shapes declared.

Nothing is corrected, since the runtime's own answers are what is under test.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from msgspec import structs
from onnx import helper, numpy_helper

from onnxscope.backends import Execution, Placement, Timing, limits
from onnxscope.backends.cpu import random, single
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.backends.cpu.runtime import defining_opset
from onnxscope.backends.protocol import HOST_ELEMENTS, Result
from onnxscope.errors import NodeError
from onnxscope.lanes.deployment import Deployment
from onnxscope.model import Node
from onnxscope.model.graph import SHAPE_OPS
from onnxscope.runtimes.child import Failure
from onnxscope.tensors import Array, Value, is_float, to_host

_PATIENCE = 3
"""After this many crashes or hangs on one operator, its other nodes are not tried."""


@dataclass
class _Form:
    """A node on operands of one shape and type, and with the same constants. Nodes that are alike share one."""

    expected: Sequence[Any] = ()
    """The type of each result, as the CPU gives it."""
    failure: Failure | None = None


class NodewiseBackend:
    def __init__(self, deployment: Deployment) -> None:
        self.description, self.precision = deployment.description, deployment.precision
        self.placement = deployment.placement
        self._child, self._failures = deployment.child, deployment.failures
        self._setbacks = deployment.setbacks
        self._remark = "its time includes the runtime's copies" * deployment.facts.times_copies
        self._cpu = CpuBackend()
        self._fixed = {node.id: positions for node, positions in deployment.model.fixed.items()}
        self._forms: dict[Hashable, _Form] = {}
        self._digests: dict[tuple[Node, int], tuple[Any, bytes]] = {}
        self._fatal: Counter[str] = Counter()

    def hold(self, array: Array, *, constant: bool = False) -> Value:
        return array

    def run(self, node: Node, inputs: Sequence[Value]) -> Result:
        values = [to_host(value) for value in inputs]
        if node.is_constant or node.id < 0 or (node.static and (node.kind in SHAPE_OPS or _small(values))):
            # A runtime folds these away as it loads the model, and the run of the whole model covers that.
            outputs, execution = self._cpu.run(node, values)
            if not node.static or node.is_constant or _small(outputs):
                return outputs, structs.replace(execution, placement=Placement.HOST)
        limits.check(node, values)
        reason = random.REASON
        if not node.is_random:
            fixed = [i for i in self._fixed[node.id] if isinstance(values[i], np.ndarray)]
            key = self._key(node, values, fixed)
            form = self._forms.setdefault(key, _Form())
            if not form.failure and self._fatal[node.kind] >= _PATIENCE:
                form.failure = Failure("declined", f"not tried, after {_PATIENCE} other {node.op} nodes failed")
            if not form.failure and (result := self._attempt(node, values, fixed, key, form)):
                return result
            assert form.failure
            self._failures.setdefault(node, form.failure)
            reason = f"{self._child.name} {form.failure}" if form.failure.fatal else str(form.failure)
        outputs, execution = self._cpu.run(node, values)
        return outputs, structs.replace(execution, placement=Placement.FALLBACK, reason=reason)

    def wake(self) -> None:
        """The runtime looks after its own device."""

    def close(self) -> None:
        self._child.close()
        self._cpu.close()

    def _attempt(self, node: Node, values: list[Any], fixed: list[int], key: Hashable, form: _Form) -> Result | None:
        """What earlier nodes left in the process may cause a failure, so a fresh one has the last word."""
        for last in (self._child.fresh, True):
            try:
                return self._compute(node, values, fixed, key, form)
            except Failure as failure:
                doubtful = failure.kind == "crashed" or re.search("(?i)out of memory|alloc", str(failure))
                if last or not doubtful:
                    form.failure = failure.with_traceback(None)
                    self._fatal[node.kind] += failure.fatal
                    break
                self._child.close()
                self._setbacks[node.name] = str(failure)
        self._setbacks.pop(node.name, None)
        return None

    def _compute(self, node: Node, values: list[Any], fixed: list[int], key: Hashable, form: _Form) -> Result:
        names, start = single.names(node)[0], perf_counter()
        feeds = {name: values[i] for i, name in enumerate(names) if name and i not in fixed}
        if not self._child.has(key):
            self._compile(node, values, {names[i]: values[i] for i in fixed}, feeds, key, form)
            self._child.run(key, feeds, node.name)  # A first call compiles kernels, and is no measure of them.
        ready = perf_counter()
        results, seconds = self._child.run(key, feeds, node.name)
        if len(results) != (wanted := sum(map(bool, node.outputs))):
            raise Failure("refused", f"it gave {len(results)} results for {wanted} outputs")
        outputs, remarks = single.restored(node.outputs, results), [self._remark]
        for position, (value, dtype) in enumerate(zip(outputs, form.expected, strict=False)):
            if isinstance(value, np.ndarray) and dtype is not None and value.dtype != dtype:
                remarks.append(f"it gave {value.dtype}, not {dtype}")
                with np.errstate(all="ignore"):
                    cast = value.astype(dtype)
                outputs[position] = cast if is_float(dtype) or np.array_equal(cast, value) else value
        timing = Timing(seconds, ready - start, max(perf_counter() - ready - seconds, 0.0))
        return outputs, Execution(self.placement, timing, "; ".join(filter(None, remarks)))

    def _compile(
        self, node: Node, values: list[Any], weights: dict[str, Any], feeds: dict[str, Any], key: Hashable, form: _Form
    ) -> None:
        try:
            expected = self._cpu.run(node, values)[0]
        except NodeError:  # The runtime may know an operator that the CPU does not.
            expected = [None] * len(node.outputs)
        form.expected = [getattr(value, "dtype", None) for value in expected]
        graph = single.graph_of(node, [single.declare(name, value) for name, value in feeds.items()])
        if not all(info.HasField("type") for info in graph.input):
            raise Failure("declined", "the type of an empty sequence, an optional or a map is unknown")
        graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
        for info, value in zip(
            graph.output, (v for n, v in zip(node.outputs, expected, strict=True) if n), strict=True
        ):
            info.CopyFrom(single.declare(info.name, value, sized=False))
        # A runtime that is older than the model may still know this version of the operator.
        opsets = list(dict.fromkeys((node.opset, defining_opset(node))))
        for opset in opsets:
            imports = [helper.make_opsetid(*entry) for entry in {"": 13, node.domain: opset}.items()]
            version = max(helper.find_min_ir_version_for(imports, ignore_unknown=True), 4)
            model = helper.make_model(graph, opset_imports=imports, ir_version=min(version, 10))
            try:
                self._child.compile(key, model, node.name, op=node.op)
                return
            except Failure as failure:
                if failure.kind != "refused" or opset == opsets[-1]:
                    raise

    def _key(self, node: Node, values: list[Any], fixed: list[int]) -> Hashable:
        for i in fixed:
            if self._digests.get((node, i), (None,))[0] is not values[i]:
                data = repr(values[i].tolist()).encode() if values[i].dtype == object else values[i].tobytes()
                self._digests[node, i] = values[i], hashlib.sha1(data, usedforsecurity=False).digest()
        attributes = tuple(attribute.SerializeToString() for attribute in node.proto.attribute)
        constants = tuple((i, self._digests[node, i][1]) for i in fixed)
        return node.kind, node.opset, attributes, tuple(map(bool, node.outputs)), tuple(map(_form, values)), constants


def _form(value: Any) -> Hashable:
    if isinstance(value, list):
        return "sequence", *(item.dtype for item in value[:1] if isinstance(item, np.ndarray))
    return (value.shape, value.dtype) if isinstance(value, np.ndarray) else type(value).__name__


def _small(values: Sequence[Any]) -> bool:
    return all(value.size <= HOST_ELEMENTS for value in values if isinstance(value, np.ndarray))
