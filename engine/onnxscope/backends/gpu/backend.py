"""The `gpu` and `gpu-fp16` backends: decides where a node runs, runs it, and says where that was."""

import math
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np
from msgspec import structs

from onnxscope import trail
from onnxscope.backends import limits
from onnxscope.backends.cpu import random
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.backends.gpu import functions, registry
from onnxscope.backends.gpu.context import current_device
from onnxscope.backends.gpu.errors import Invalid, Unsupported
from onnxscope.backends.gpu.narrow import HALF, narrow
from onnxscope.backends.gpu.pool import IDLE_BYTES
from onnxscope.backends.gpu.replay import Outline, Recorder, Replays, check_flags, outline
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.backends.protocol import HOST_ELEMENTS, Execution, Placement, Result, Timing
from onnxscope.errors import NodeError, OnnxscopeError
from onnxscope.model import Node, make_node
from onnxscope.model.graph import SHAPE_OPS
from onnxscope.tensors import Array, DeviceTensor, Precision, Value, to_host
from onnxscope.tensors.dtypes import round_to_half

_WAKING_SECONDS = 0.5


class GpuBackend:
    placement = Placement.GPU

    def __init__(self, *, half: bool = False, idle_bytes: int | None = None) -> None:
        self.precision = Precision.FP16 if half else Precision.FP32
        self.device = current_device()
        self.device.pool.limit = IDLE_BYTES if idle_bytes is None else idle_bytes
        self.device.pool.frugal = idle_bytes is None and self.device.software  # Its buffers are the host's memory.
        self._half = half
        self._cpu = CpuBackend()
        self._replays = Replays()
        self._constants: dict[Node, Result] = {}
        self._small: dict[tuple[Node, int], GpuTensor] = {}
        registry.kernels()

    @property
    def description(self) -> str:
        return self.device.description

    def hold(self, array: Array, *, constant: bool = False) -> Value:
        if array.dtype == object:
            return array
        return self.device.tensor(round_to_half(array) if self._half else array, constant=constant)

    def run(self, node: Node, inputs: Sequence[Value]) -> Result:
        trail.mark(node, "gpu-fp16" if self._half else "gpu")
        try:
            return self._perform(node, inputs)
        finally:
            trail.clear()

    def _perform(self, node: Node, inputs: Sequence[Value]) -> Result:
        if node.is_constant:
            return self._constant(node)
        half, replays = self._half and not node.sizing, self._replays
        operands = self._operands(node, inputs) if np.ndarray in map(type, inputs) else inputs
        if not (replay := None if self.device.rewrites else replays.last(node, operands)):
            if result := self._on_host(node, inputs):
                return _rounded(result) if half else result
            replay = replays.common(node, self._outline(node, operands), operands)
        if replay:
            try:
                return replay.run(self.device, operands)
            except (Invalid, Unsupported):  # Running it afresh will explain, or fall back.
                self._replays = Replays()
        return self._run_afresh(node, inputs, operands, half)

    def _outline(self, node: Node, operands: Sequence[Value]) -> Outline | None:
        return None if self.device.rewrites else outline(node, operands)

    def _operands(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        """With tensors for the host's arrays. A small one is uploaded once for as long as the node is given it."""
        operands = list(inputs)
        for position, value in enumerate(inputs):
            if isinstance(value, np.ndarray) and value.dtype.kind not in "OSU":
                tensor = self._small.get((node, position))
                if not (tensor and tensor.memory.host is value):
                    tensor = self.device.tensor(value)
                    if tensor.memory.fixed and node.id >= 0:
                        self._small[node, position] = tensor
                operands[position] = tensor
        return operands

    def _constant(self, node: Node) -> Result:
        if node not in self._constants:
            value = node.attributes["value"]
            placement = Placement.HOST if value.size <= HOST_ELEMENTS or value.dtype == object else Placement.GPU
            self._constants[node] = [self.hold(value, constant=True)], Execution(placement)
        return self._constants[node]

    def _run_afresh(self, node: Node, inputs: Sequence[Value], operands: Sequence[Value], half: bool) -> Result:
        limits.check(node, inputs)
        try:
            return self._on_gpu(node, operands, half)
        except Invalid as error:
            raise NodeError(f"{node} cannot run: {error}.") from error
        except Unsupported as error:
            reason = str(error)
        except OnnxscopeError:
            raise
        except Exception as error:  # If the node is at fault and not the kernel, the CPU will say how.
            reason = f"its kernel failed with {type(error).__name__}: {error}"
        if self.device.rewrites:  # The CPU's result would be taken for the edited shader's.
            raise NodeError(f"{node} cannot run with its edited shader: {reason}.")
        self.device.timer.settle()  # or the read-back would be charged with the wait for earlier nodes
        outputs, execution = self._cpu.run(node, inputs)
        result = outputs, structs.replace(execution, placement=Placement.FALLBACK, reason=reason)
        return _rounded(result) if half else result

    def wake(self) -> None:
        """Under OpenGL an idle H200 drops to a sixth of its clock, and needs 0.3 s of steady work to come back."""
        if not self.device.software:
            product, x = make_node("MatMul", 2, 13), self.hold(np.ones((2048, 2048), np.float32))
            self.run(product, [x, x])
            end = perf_counter() + _WAKING_SECONDS
            while perf_counter() < end:
                for _ in range(4):
                    self.run(product, [x, x])
                self.device.timer.settle()

    def close(self) -> None:
        self._cpu.close()
        self._replays, self._constants, self._small = Replays(), {}, {}
        self.device.timer.settle()
        self.device.reducer.finish()
        self.device.pool.trim()

    def _on_host(self, node: Node, inputs: Sequence[Value]) -> Result | None:
        """Runs small shape arithmetic on the CPU, so that the nodes it feeds need not wait for a read-back."""
        one_to_one = len(inputs) == len(node.outputs) == 1
        if node.kind in SHAPE_OPS and one_to_one and isinstance(inputs[0], np.ndarray | DeviceTensor):
            dims = inputs[0].shape[node.attributes.get("start") : node.attributes.get("end")]
            return [np.array(dims if node.op == "Shape" else math.prod(dims), np.int64)], Execution(Placement.HOST)
        if not node.static or not all(map(_fits_host, inputs)):
            return None
        if node.kind == "ConstantOfShape" and math.prod(to_host(inputs[0]).ravel().tolist()) > HOST_ELEMENTS:
            return None
        outputs, execution = self._cpu.run(node, inputs)
        return (
            (outputs, structs.replace(execution, placement=Placement.HOST)) if all(map(_fits_host, outputs)) else None
        )

    def _on_gpu(self, node: Node, inputs: Sequence[Value], half: bool) -> Result:
        gpu, key = self.device, self._outline(node, inputs)
        gpu.activate()
        gpu.launched.clear()
        gpu.recorder = None if key is None else Recorder(inputs)
        gpu.timer.start()
        try:
            outputs = [None if value is None else self._tensor(value) for value in self._compute(node, inputs)]
            for tensor in filter(None, outputs):
                if not (tensor.memory.constant and tensor.dtype.kind != "f"):  # A reshaped weight may yet be packed.
                    _ = tensor.buffer
                if half and tensor.dtype == np.float32:
                    narrow(gpu, tensor, HALF)
                tensor.memory.sealed = True
            recorder, checks = gpu.recorder, gpu.checks.copy()
            check_flags(checks)
        finally:
            gpu.recorder = None
            gpu.checks.clear()
            timing: Timing = gpu.timer.stop()
        gpu.check()
        reason = "" if registry.find(node) else "ran as the operator's function body"
        execution = Execution(Placement.GPU, timing, reason, tuple(program.source for program in gpu.launched))
        if key is not None and recorder and (replay := recorder.finish(outputs, checks, execution)):
            self._replays.keep(node, key, inputs, replay)
        return outputs, execution

    def _compute(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if kernel := registry.find(node):
            return self._call(kernel, node, inputs)
        if node.is_random:
            raise Unsupported(random.REASON)
        body = functions.body(node, inputs)
        if body is None:
            raise Unsupported(f"there is no GPU kernel for {node.kind}")
        given = (value for name, value in zip(node.inputs, inputs, strict=True) if name)
        values: dict[str, Value] = {"": None, **body.constants}
        values.update(zip((parameter.name for parameter in body.inputs), given, strict=True))
        for inner in body.nodes:
            if not inner.is_constant:
                operands = [values[name] for name in inner.inputs]
                result = self._on_host(inner, operands)
                outputs = result[0] if result else self._compute(inner, operands)
                values.update((name, value) for name, value in zip(inner.outputs, outputs, strict=True) if name)
        made = (values[output.name] for output in body.outputs)
        return [next(made) if name else None for name in node.outputs]

    def _call(self, kernel: registry.Kernel, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if unknown := node.attributes.keys() - kernel.keywords:
            raise Unsupported(f"its kernel does not know the attribute {min(unknown)!r}")
        operands = [
            None if not name else to_host(value) if position in kernel.host_inputs else self._tensor(value)
            for position, (name, value) in enumerate(zip(node.inputs, inputs, strict=True))
        ]
        context: dict[str, Any] = {"opset": node.opset, "outputs": tuple(map(bool, node.outputs))}
        keywords = {key: value for key, value in context.items() if key in kernel.keywords}
        result = kernel.function(self.device, *operands, **node.attributes, **keywords)
        results = [result] if isinstance(result, GpuTensor) else result
        outputs = [results[i] if name else None for i, name in enumerate(node.outputs)]
        for tensor in filter(None, outputs):
            narrow(self.device, tensor, tensor.dtype)
        return outputs

    def _tensor(self, value: Value) -> GpuTensor:
        if isinstance(value, GpuTensor):
            return value
        if isinstance(value, np.ndarray | DeviceTensor):
            return self.device.tensor(to_host(value))
        raise Unsupported("sequences, maps and optionals cannot be held on the GPU")


def _fits_host(value: Value) -> bool:
    array = value.memory.host if isinstance(value, GpuTensor) else value
    return value is None or (isinstance(array, np.ndarray) and array.size <= HOST_ELEMENTS)


def _rounded(result: Result) -> Result:
    return [round_to_half(value) if isinstance(value, np.ndarray) else value for value in result[0]], result[1]
