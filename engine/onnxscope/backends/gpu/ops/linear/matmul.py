"""MatMul and Gemm."""

import math

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid, Unsupported
from onnxscope.backends.gpu.ops.common.layout import broadcast, broadcast_strides
from onnxscope.backends.gpu.ops.movement.strided import expand
from onnxscope.backends.gpu.ops.product.multiply import Addend, multiply
from onnxscope.backends.gpu.ops.product.operands import Matrices
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Shape


@op("MatMul")
def matmul(gpu: Device, a: GpuTensor, b: GpuTensor) -> GpuTensor:
    """As numpy's: stacks broadcast, and a vector is a matrix whose added axis is dropped from the result."""
    if not a.rank or not b.rank or a.shape[-1] != b.shape[max(b.rank - 2, 0)]:
        raise _mismatch(a.shape, b.shape)
    stack = broadcast(a.shape[:-2], b.shape[:-2])
    y = gpu.empty((*stack, *a.shape[-2:-1], *b.shape[1:][-1:]), a.dtype)
    rows, terms, columns = math.prod(a.shape[-2:-1]), a.shape[-1], math.prod(b.shape[1:][-1:])
    right = Matrices(*_stacked(gpu, b, stack), columns, terms, transposed=True)
    if right.count == 1:
        return multiply(gpu, y, Matrices(a, 1, math.prod(a.shape[:-1]), terms), right)
    return multiply(gpu, y, Matrices(*_stacked(gpu, a, stack), rows, terms), right)


@op("Gemm", since=7)
def gemm(
    gpu: Device,
    a: GpuTensor,
    b: GpuTensor,
    c: GpuTensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    opset: int,
) -> GpuTensor:
    turned = bool(transA) and a.rank > 1
    left = (*a.shape[:-2], a.shape[-1], a.shape[-2]) if turned else a.shape
    right = b.shape[::-1] if transB else b.shape
    if not left or b.rank != 2 or left[-1] != right[0] or (opset < 29 and a.rank != 2):
        raise _mismatch(left, right)
    if a.dtype.kind in "iu" and (alpha % 1 or beta % 1 or (a.dtype.kind == "u" and min(alpha, beta) < 0)):
        raise Unsupported(f"alpha and beta must be values of {a.dtype}")
    y = gpu.empty((*left[:-1], right[1]), a.dtype)
    if c and broadcast(c.shape, y.shape) != y.shape:
        raise Invalid(f"C of shape {text.shape(c.shape)} does not broadcast to {text.shape(y.shape)}")
    count, rows = (math.prod(left[:-2]), left[-2]) if turned else (1, math.prod(left[:-1]))
    addend = None
    if c and beta:
        if y.rank > 2 and math.prod(c.shape[:-1]) != 1:
            c = expand(gpu, c, y.shape).reshape(count, rows, right[1])
        matrix, row, column = broadcast_strides(c.shape[-3:], 3)
        addend = Addend(c, (matrix, row, column), beta)
    factors = Matrices(a, count, rows, left[-1], turned), Matrices(b, 1, right[1], right[0], not transB)
    return multiply(gpu, y, *factors, addend, alpha)


def _stacked(gpu: Device, x: GpuTensor, stack: Shape) -> tuple[GpuTensor, int]:
    """Either one matrix or the whole stack, and how many that is."""
    if math.prod(x.shape[:-2]) == 1:
        return x, 1
    return expand(gpu, x, (*stack, *x.shape[-2:])), math.prod(stack)


def _mismatch(left: Shape, right: Shape) -> Invalid:
    return Invalid(f"the shapes {text.shape(left)} and {text.shape(right)} cannot be multiplied")
