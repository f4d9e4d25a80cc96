"""Operators that move blocks of pixels between the channels and the image."""

import math
from collections.abc import Sequence

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import choice, integers
from onnxscope.backends.gpu.ops.movement import strided
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array

# The orders of the axes, with i and j for the row and the column within a block.
_IN_SPACE = "nchiwj"
_IN_DEPTH = {"DCR": "nijchw", "CRD": "ncijhw"}


@op("DepthToSpace")
def depth_to_space(gpu: Device, x: GpuTensor, *, blocksize: int, mode: str = "DCR") -> GpuTensor:
    if x.rank != 4 or blocksize < 1 or x.shape[1] % blocksize**2:
        raise Invalid(f"the channels of a {text.shape(x.shape)} tensor do not make blocks of size {blocksize}")
    n, depth, h, w = x.shape
    c = depth // blocksize**2
    y = _reorder(gpu, x, (n, c, h, w, blocksize, blocksize), choice(_IN_DEPTH, "mode", mode), _IN_SPACE)
    return y.reshape(n, c, h * blocksize, w * blocksize)


@op("SpaceToDepth")
def space_to_depth(gpu: Device, x: GpuTensor, *, blocksize: int, mode: str = "DCR") -> GpuTensor:
    if x.rank != 4 or blocksize < 1 or x.shape[2] % blocksize or x.shape[3] % blocksize:
        raise Invalid(f"a {text.shape(x.shape)} tensor does not divide into blocks of size {blocksize}")
    n, c, h, w = x.shape[0], x.shape[1], x.shape[2] // blocksize, x.shape[3] // blocksize
    y = _reorder(gpu, x, (n, c, h, w, blocksize, blocksize), _IN_SPACE, choice(_IN_DEPTH, "mode", mode))
    return y.reshape(n, c * blocksize**2, h, w)


def _reorder(gpu: Device, x: GpuTensor, sizes: Sequence[int], source: str, target: str) -> GpuTensor:
    size = dict(zip("nchwij", sizes, strict=True))
    return strided.permute(gpu, x.reshape(*(size[axis] for axis in source)), [source.index(axis) for axis in target])


@op("Col2Im", since=18, host=["image_shape", "block_shape"])
def col2im(
    gpu: Device,
    x: GpuTensor,
    image_shape: Array,
    block_shape: Array,
    *,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> GpuTensor:
    """Folds one axis at a time, so that one shader serves every rank."""
    image, block = integers(image_shape), integers(block_shape)
    rank = len(image)
    dilations, strides, pads = dilations or [1] * rank, strides or [1] * rank, pads or [0] * 2 * rank
    if not rank == len(block) == len(dilations) == len(strides) == len(pads) / 2:
        raise Invalid(f"its block shape, dilations, pads and strides are not all for {rank} axes")
    if min(*block, *dilations, *strides) < 1 or min(pads) < 0:
        raise Invalid("its block shape, dilations and strides must be positive, and its pads not negative")
    slack = np.add(image, pads[:rank]) + pads[rank:] - np.multiply(dilations, np.subtract(block, 1)) - 1
    counts = integers(slack // np.array(strides) + 1)
    if x.rank != 3 or min(counts) < 1 or x.shape[1] % math.prod(block) or x.shape[2] != math.prod(counts):
        raise Invalid(f"{text.shape(x.shape)} is not {text.shape(counts)} blocks of shape {text.shape(block)}")
    planes = x.shape[0], x.shape[1] // math.prod(block)
    for axis in reversed(range(rank)):
        middle, inner = math.prod(counts[:axis]), math.prod(image[axis + 1 :])
        y = gpu.empty((*planes, *block[:axis], *counts[:axis], *image[axis:]), x.dtype)
        taps = block[axis], dilations[axis], middle * counts[axis] * inner
        blocks = counts[axis], strides[axis], inner
        gpu.launch(
            "ops/movement/overlap.glsl",
            reads={"x": x},
            writes={"y": y},
            threads=y.size,
            steps=min(block[axis], counts[axis]),
            defines={"PLUS": "|" if x.dtype == bool else "+"},
            uniforms={
                "walks": sorted([taps, blocks]),
                "shape": (block[axis], middle, counts[axis], inner),
                "dim": image[axis],
                "before": pads[axis],
            },
        )
        x = y
    return x
