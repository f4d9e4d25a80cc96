"""The steps that every attention operator takes. Heads are batch × heads × tokens × head size."""

import math

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.movement.strided import permute
from onnxscope.backends.gpu.ops.product.multiply import multiply
from onnxscope.backends.gpu.ops.product.operands import Matrices
from onnxscope.backends.gpu.tensor import GpuTensor


def split_heads(gpu: Device, x: GpuTensor, heads: int) -> GpuTensor:
    if x.rank != 3 or heads < 1 or not x.shape[2] or x.shape[2] % heads:
        raise Invalid(f"a {text.shape(x.shape)} tensor does not divide into {heads} heads")
    return permute(gpu, x.reshape(*x.shape[:2], heads, x.shape[2] // heads), (0, 2, 1, 3))


def score(gpu: Device, q: GpuTensor, k: GpuTensor, scale: float) -> GpuTensor:
    """batch × heads × queries × keys. Neighbouring heads of q that share one of k are rows of a single product."""
    (batch, heads, queries, size), (_, groups, keys, _) = q.shape, k.shape
    left = Matrices(q, batch * groups, heads // groups * queries, size)
    y = gpu.empty((batch, heads, queries, keys), np.float32)
    return multiply(gpu, y, left, Matrices(k, batch * groups, keys, size), scale=scale or 1 / math.sqrt(size))


def blend(gpu: Device, weights: GpuTensor, v: GpuTensor) -> GpuTensor:
    """The weighted values, as batch × queries × hidden."""
    (batch, heads, queries, keys), (_, groups, _, size) = weights.shape, v.shape
    left = Matrices(weights, batch * groups, heads // groups * queries, keys)
    y = gpu.empty((batch, heads, queries, size), v.dtype)
    multiply(gpu, y, left, Matrices(v, batch * groups, size, keys, transposed=True))
    return permute(gpu, y, (0, 2, 1, 3)).reshape(batch, queries, heads * size)


def check_bias(bias: GpuTensor | None, scores: GpuTensor) -> None:
    batch, heads, *matrix = scores.shape
    if bias and not (list(bias.shape[2:]) == matrix and bias.shape[0] in (1, batch) and bias.shape[1] in (1, heads)):
        raise Invalid(f"a bias of {text.shape(bias.shape)} does not fit scores of {text.shape(scores.shape)}")
