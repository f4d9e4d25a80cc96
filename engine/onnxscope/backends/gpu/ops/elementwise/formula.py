"""An elementwise operator as a GLSL expression for each kind of element type that it takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from numpy.typing import DTypeLike

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import DType

_FLOATS = ("float32", "float64", "float16", "bfloat16")


@dataclass(frozen=True)
class Formula:
    """The expressions are as pointwise takes them, and may call real.glsl or integer.glsl. An empty one is refused."""

    floats: str = ""
    integers: str = ""
    booleans: str = ""
    dtype: DTypeLike | None = None
    """Of the result, if it is not the operands'."""

    def __call__(self, gpu: Device, *operands: GpuTensor, params: Sequence[float] = ()) -> GpuTensor:
        expression, shader = self.choose(same_type(*operands))
        return pointwise(gpu, expression, *operands, dtype=self.dtype, params=params, shader=shader)

    def choose(self, dtype: DType) -> tuple[str, str]:
        """The expression for operands of this type, and the shader that has its functions."""
        if self.floats and dtype.name in _FLOATS:
            return self.floats, "ops/elementwise/real.glsl"
        if self.integers and dtype.kind in "iu":
            return self.integers, "ops/elementwise/integer.glsl"
        if self.booleans and dtype.kind == "b":
            return self.booleans, "ops/elementwise/pointwise.glsl"
        raise Invalid(f"it does not take {dtype.name} operands")


def register(formulas: Mapping[str, Formula], *, operands: int, since: int = 1) -> None:
    """Registers operators that have no attributes."""
    for name, formula in formulas.items():
        _register(name, formula, operands, since)


def _register(name: str, formula: Formula, count: int, since: int) -> None:
    @op(name, since=since)
    def kernel(gpu: Device, *operands: GpuTensor) -> GpuTensor:
        if len(operands) != count or not all(operands):
            raise Invalid(f"it takes {count} input{'s' * (count > 1)}")
        return formula(gpu, *operands)


def same_type(first: GpuTensor, *others: GpuTensor | None) -> DType:
    for other in filter(None, others):
        if other.dtype != first.dtype:
            raise Invalid(f"its operands must have one type, and are {first.dtype.name} and {other.dtype.name}")
    return first.dtype
