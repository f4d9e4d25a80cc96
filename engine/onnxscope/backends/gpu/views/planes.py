"""Planes of a float tensor, as strides into its own buffer."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Unsupported
from onnxscope.backends.gpu.ops.common.layout import strides_of
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.errors import DeviceError
from onnxscope.tensors import Array, Shape
from onnxscope.tensors.colours import Scale
from onnxscope.tensors.planes import ALL, Planes, Survey

_MAX_BLOCK = 64
"""Along each side, in one dispatch: a larger block would pass the loop budget."""
_SHARE = 1024
"""Elements that one invocation surveys or counts."""
_COPIES = 16
"""Of a histogram, so that its commonest bin is not one contended word."""


@dataclass(frozen=True, eq=False)
class GpuPlanes(Planes):
    tensor: GpuTensor
    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @staticmethod
    def whole(tensor: GpuTensor) -> GpuPlanes:
        return GpuPlanes(tensor, tensor.shape, tuple(strides_of(tensor.shape)))

    @property
    def device(self) -> Device:
        return self.tensor.memory.device

    @property
    def layout(self) -> tuple[int, ...]:
        """As shaders take it: the strides, then the offset."""
        return *self.strides, self.offset

    def cut(self, planes: slice = ALL, rows: slice = ALL, columns: slice = ALL) -> Self:
        spans = [range(length)[part] for length, part in zip(self.shape, (planes, rows, columns), strict=True)]
        skipped = sum(span.start * stride for span, stride in zip(spans, self.strides, strict=True))
        strides = tuple(span.step * stride for span, stride in zip(spans, self.strides, strict=True))
        return replace(self, shape=tuple(map(len, spans)), strides=strides, offset=self.offset + skipped)

    def numpy(self) -> Array:
        return self.shrink(1, 1, 0.0).tensor.numpy()

    def shrink(self, rows: int, columns: int, centre: float) -> GpuPlanes:
        block = min(rows, _MAX_BLOCK), min(columns, _MAX_BLOCK)
        shrunk = self._empty((self.shape[0], -(-self.shape[1] // block[0]), -(-self.shape[2] // block[1])))
        self._launch("shrink", shrunk, shrunk.size, block=block, centre=centre)
        planes = GpuPlanes.whole(shrunk)
        return planes if block == (rows, columns) else planes.shrink(rows // block[0], columns // block[1], centre)

    def survey(self) -> Survey:
        found = self._empty((self.shape[0], self._parts, 3))
        self._launch("survey", found, self.shape[0] * self._parts)
        minimum, maximum, nonfinite = found.numpy().transpose(2, 0, 1)
        return Survey(minimum.min(1), maximum.max(1), nonfinite.astype(int).sum(1))

    def histogram(self, scale: Scale, bins: int) -> Array:
        counts = self.device.tensor(np.zeros((_COPIES, bins), np.uint32))
        self._launch("histogram", counts, self.shape[0] * self._parts, bins=bins, copies=_COPIES, **scale.uniforms)
        counted = np.empty(counts.shape, np.uint32)
        self.device.read(counts.buffer, counted)
        return np.asarray(counted.sum(0, np.int64))

    def _gap(self, other: Self, relative: bool) -> Planes:
        gaps = self._empty(self.shape)
        self._launch("gap", gaps, gaps.size, other.tensor, other_layout=other.layout, relative=relative)
        return GpuPlanes.whole(gaps)

    def _adopt(self, other: Planes) -> Planes:
        if isinstance(other, GpuPlanes):
            return other
        with np.errstate(over="ignore"):
            return GpuPlanes.whole(self.device.tensor(other.numpy().astype(np.float32, copy=False)))

    @property
    def _parts(self) -> int:
        return -(-math.prod(self.shape[1:]) // _SHARE)

    def _empty(self, shape: Shape) -> GpuTensor:
        return self.device.empty(shape, np.float32)

    def _launch(self, name: str, y: GpuTensor, threads: int, *others: GpuTensor, **values: object) -> None:
        self.device.activate()
        try:
            self.device.launch(
                f"views/{name}.glsl",
                reads=dict(zip(("x", "other"), (self.tensor, *others), strict=False)),
                writes={"y": y},
                threads=threads,
                local_size=64,
                defines={"SHARE": _SHARE},
                uniforms={"dims": self.shape, "x_layout": self.layout, **values},
            )
        except Unsupported as error:
            raise DeviceError(f"The tensor cannot be shown: {error}.") from error
