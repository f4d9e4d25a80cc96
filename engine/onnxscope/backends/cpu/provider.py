"""`ort:PROVIDER`: one of onnxruntime's execution providers, node by node."""

from collections.abc import Sequence

from onnxscope.backends import limits
from onnxscope.backends.cpu import random, runtime
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.backends.protocol import Execution, Placement, Result
from onnxscope.model import Node
from onnxscope.tensors import Array, Precision, Value, to_host


class ProviderBackend:
    """Unlike `cpu`, it corrects nothing: the provider's own answers are what is under test."""

    precision = Precision.FP32

    def __init__(self, name: str) -> None:
        self._provider = runtime.provider(name)
        self.placement = Placement.CPU if self._provider in runtime.ON_CPU else Placement.GPU
        self._runtime = runtime.Runtime(self._provider)
        self._cpu = CpuBackend()

    @property
    def description(self) -> str:
        return f"onnxruntime {runtime.version()}, {self._provider}"

    def hold(self, array: Array, *, constant: bool = False) -> Value:
        return array

    def run(self, node: Node, inputs: Sequence[Value]) -> Result:
        if node.is_constant:
            return [node.attributes["value"]], Execution(Placement.HOST)
        limits.check(node, inputs)
        reason = random.REASON
        if not node.is_random:
            try:
                outputs, timing, _ = self._runtime.run(node, [to_host(value) for value in inputs])
                included = "" if self.placement is Placement.CPU else "its time includes onnxruntime's copies"
                return outputs, Execution(self.placement, timing, included)
            except runtime.Refused as error:
                reason = f"{self._provider} leaves it to the CPU" if "CPU EP" in str(error) else str(error)
        outputs, execution = self._cpu.run(node, inputs)
        return outputs, execution._replace(placement=Placement.FALLBACK, reason=reason)

    def wake(self) -> None:
        """The provider looks after its own device."""

    def close(self) -> None:
        self._runtime.close()
        self._cpu.close()
