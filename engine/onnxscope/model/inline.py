"""Parses a model so that its large weights stay in the memory that the file was read into.

Protocol Buffers would copy each of them twice: into the message, and out of it. That takes longer than all the rest of
opening a model, and twice the memory. A message may be merged from pieces, so the weights' bytes are left out of the
pieces, and their tensors point at them as if they were external data.
"""

from collections.abc import Iterator

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message

HERE = "\0"
"""The location of that data, which no file can be named."""

_LARGE, _ALIGNMENT = 1 << 14, 64
_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9


class Buffer:
    def __init__(self, size: int) -> None:
        """There is room in front of `file`, into which each weight is moved to align it."""
        room = (size // _LARGE + 1) * _ALIGNMENT
        array = np.empty(room + size, np.uint8)
        self._memory = array.data
        self.file = self._memory[room:]
        """To be filled before `parse`, which overwrites it."""
        self._end = -array.ctypes.data % _ALIGNMENT

    def parse(self) -> onnx.ModelProto:
        model = onnx.ModelProto()
        if len(self.file) < _LARGE << 8:
            model.MergeFromString(self.file)  # type: ignore[arg-type]
            return model
        for graph in _but(model, self.file, _GRAPH):
            for initializer in _but(model.graph, graph, _INITIALIZER):
                tensor, place = model.graph.initializer.add(), {}
                for data in _but(tensor, initializer, _RAW_DATA):
                    self._memory[self._end : self._end + len(data)] = data
                    place = {"location": HERE, "offset": self._end, "length": len(data)}
                    self._end += len(data) + -len(data) % _ALIGNMENT
                if place and tensor.data_location != tensor.EXTERNAL:
                    tensor.data_location = tensor.EXTERNAL
                    for key, value in place.items():
                        tensor.external_data.add(key=key, value=str(value))
        return model

    def weights(self) -> memoryview | bytes:
        """What is at `HERE`. If that is the lesser part, it is copied, so that the rest can be freed."""
        weights = self._memory[: self._end]
        return weights if 2 * self._end > len(self._memory) else bytes(weights)


def _but(message: Message, data: memoryview, number: int) -> Iterator[memoryview]:
    """Merges `data` into `message`, but yields the contents of each large field of this number in its turn."""
    merged = at = 0
    while at < len(data):
        if data[at] & 0x87 == 2 and at + 2 < len(data):  # Most fields are nodes, whose length takes one or two bytes.
            low, high = data[at + 1], data[at + 2]
            if (size := low if low < 128 else (low & 127) | high << 7) < _LARGE:
                at += size + (2 if low < 128 else 3)
                continue
        start, (tag, at) = at, _varint(data, at)
        if tag & 7 in (1, 5):
            at += 8 if tag & 7 == 1 else 4
            continue
        if tag & 7 not in (0, 2):
            break
        size, at = _varint(data, at)
        if tag & 7 == 2:
            at += size
            if tag >> 3 == number and size >= _LARGE and at <= len(data):
                message.MergeFromString(data[merged:start])  # type: ignore[arg-type]
                yield data[at - size : at]
                merged = at
    message.MergeFromString(data[merged:])  # type: ignore[arg-type]


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(data[start : start + 10]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, start + place + 1
    raise DecodeError
