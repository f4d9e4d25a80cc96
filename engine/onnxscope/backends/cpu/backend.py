"""Runs a node on onnxruntime, or on onnx.reference where onnxruntime cannot."""

import math
import re
from collections.abc import Hashable, Sequence
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import onnx
from msgspec import structs

from onnxscope import trail, waiting
from onnxscope.backends import limits
from onnxscope.backends.cpu import pairs, plan, random
from onnxscope.backends.cpu.errata import erratum
from onnxscope.backends.cpu.runtime import NodeModel, Refused, Runtime, version
from onnxscope.backends.protocol import Execution, Placement, Result, Timing
from onnxscope.errors import NodeError
from onnxscope.model import Node
from onnxscope.tensors import Array, Precision, Value, to_host
from onnxscope.tensors.summary import describe

_UNTIMED = Execution(Placement.CPU)
_MOST_PLANS = 1 << 15
"""A Loop may come to new shapes in each iteration."""
_AT_HAND = frozenset({np.ndarray, type(None)})
_FEW_ELEMENTS = 1 << 20
"""A node that reads or is told to make no more than this is soon over."""
_QUADRATIC = re.compile("NonMax|Pool|FT$|Einsum|Det")
"""For these, and on onnx.reference, it takes a sixty-fourth of that."""
_BRIEF = 0.05
"""Seconds. A node that took less is not handed to another thread when its like runs again."""

_Outcome = tuple[Sequence[Value], Execution, NodeModel | None]
"""With the node's model, if onnxruntime's answer can be taken as it is."""


class CpuBackend:
    precision = Precision.FP32
    placement = Placement.CPU

    def __init__(self, *, reference_only: bool = False) -> None:
        self._runtime = None if reference_only else Runtime()
        self._plans: dict[Hashable, plan.Plan] = {}
        self._name = "numpy" if reference_only else "cpu"

    @property
    def description(self) -> str:
        return f"onnxruntime {version()}" if self._runtime else f"onnx.reference {onnx.__version__}"

    def hold(self, array: Array, *, constant: bool = False) -> Value:
        return array

    def run(self, node: Node, inputs: Sequence[Value]) -> Result:
        if node.is_constant:
            return [node.attributes["value"]], _UNTIMED
        trail.mark(node, self._name)
        try:
            return self._perform(node, inputs)
        finally:
            trail.clear()

    def wake(self) -> None:
        """A processor speeds up within a node."""

    def close(self) -> None:
        self._plans.clear()
        if self._runtime:
            self._runtime.close()

    def _perform(self, node: Node, inputs: Sequence[Value]) -> Result:
        if known := self._plans.get(key := plan.key(node, inputs)):
            try:
                return known(node, inputs)
            except Refused:  # Running it afresh will turn to onnx.reference, or explain.
                pass
        limits.check(node, inputs)
        if _AT_HAND.issuperset(map(type, inputs)):
            outputs, execution, node_model = self._attend(node, inputs)
            # The time of a NonMaxSuppression depends on its values.
            brief = execution.timing.kernel < _BRIEF and node.kind != "NonMaxSuppression"
            if key and node_model and (brief or node.kind in plan.RESHAPES):
                if len(self._plans) == _MOST_PLANS:
                    self._plans.clear()
                self._plans[key] = made = plan.of(node, outputs, node_model)
                if node.kind in plan.RESHAPES:
                    outputs = made(node, inputs)[0]
            return outputs, execution
        start = perf_counter()
        values = [to_host(value) for value in inputs]
        transfer = Timing(transfer=perf_counter() - start)
        outputs, execution, _ = self._attend(node, values)
        return outputs, structs.replace(execution, timing=execution.timing + transfer)

    def _attend(self, node: Node, values: Sequence[Any]) -> _Outcome:
        """onnxruntime cannot be interrupted within a node, so one that may take long runs on another thread."""
        slow = not self._runtime or _QUADRATIC.search(node.op)
        work = sum([getattr(value, "size", 0) for value in values]) * (64.0 if slow else 1.0)
        for position in limits.SIZING_OPERANDS.get(node.kind, ()):
            if position < len(values) and isinstance(sizes := values[position], np.ndarray):
                work *= math.prod(max(abs(size), 1) for size in sizes.ravel()[:16].astype(float).tolist())
        if work <= _FEW_ELEMENTS:
            return self._compute(node, values)
        return waiting.aside(partial(self._compute, node, values), f"running {node} on {self._name}")

    def _compute(self, node: Node, values: Sequence[Any]) -> _Outcome:
        refusal = ""
        if self._runtime and not node.is_random and not (refusal := erratum(node, values)):
            try:
                outputs, timing, node_model = self._runtime.run(node, values)
                if not pairs.at_risk(node, values):
                    return outputs, Execution(Placement.CPU, timing), node_model
                exact = pairs.exact(self._runtime, node, values, outputs)
                return exact or outputs, Execution(Placement.CPU, timing, pairs.REASON if exact else ""), None
            except Refused as error:
                refusal = str(error)
        run = random.run
        if not node.is_random:  # Imported late because it registers 200 operators, which most runs never need.
            from onnxscope.backends.cpu.reference import run
        try:
            outputs, timing = run(node, values)
        except Exception as error:  # numpy code meets bad operands with exceptions of every type
            if not onnx.defs.has(node.op, node.opset, node.domain) and (not refusal or "registered" in refusal):
                raise NodeError(
                    f"{node} cannot run: {self.description} has no such operator in opset {node.opset}. "
                    "Export the model with standard operators."
                ) from error
            operands = ", ".join(describe(value) for name, value in zip(node.inputs, values, strict=True) if name)
            raise NodeError(f"{node} cannot run on {operands or 'no inputs'}: {refusal or error}") from error
        reason = f"ran on onnx.reference, not onnxruntime: {refusal}" if refusal else ""
        return outputs, Execution(Placement.CPU, timing, random.REASON if node.is_random else reason), None
