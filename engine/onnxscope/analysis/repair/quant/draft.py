"""A model that is being built. Its weights stay arrays until it is written, so that a trial copies none of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, version_converter

from onnxscope import waiting
from onnxscope.model import Model
from onnxscope.runtimes.ort import CPU, explain, library
from onnxscope.tensors import Array, Value

_SMALL = 256
"""Shape inference reads the values of constants of up to this many elements."""


class Refused(Exception):
    """onnxruntime cannot load or run a draft."""


@dataclass(frozen=True, eq=False)
class Draft:
    frame: onnx.ModelProto
    """Without its initializers."""
    arrays: Mapping[str, Array]

    @staticmethod
    def of(
        like: onnx.ModelProto,
        nodes: Sequence[onnx.NodeProto],
        arrays: Mapping[str, Array],
        inputs: Iterable[onnx.ValueInfoProto],
        outputs: Iterable[onnx.ValueInfoProto],
    ) -> "Draft":
        """With the opsets and the metadata of `like`."""
        frame = onnx.ModelProto(graph=helper.make_graph(nodes, like.graph.name, list(inputs), list(outputs)))
        frame.MergeFrom(onnx.ModelProto(**{key.name: value for key, value in like.ListFields() if key.name != "graph"}))
        frame.ir_version = max(frame.ir_version, 4)  # Before that, every weight had to be an input.
        for domain in sorted({node.domain for node in nodes} - {"", *(each.domain for each in frame.opset_import)}):
            frame.opset_import.append(helper.make_opsetid(domain, 1))
        return Draft(frame, arrays)

    @staticmethod
    def whole(model: Model) -> "Draft":
        graph, weights = model.skeleton.graph, model.graph.weights
        inputs = (each for each in graph.input if each.name not in weights)
        return Draft.of(model.skeleton, graph.node, weights, inputs, graph.output)

    @property
    def size(self) -> int:
        """Of the file: never less, and at most a few bytes more for each weight."""
        sizes = (_header(name, array).ByteSize() + stored_bytes(array) for name, array in self.arrays.items())
        return self.frame.ByteSize() + 4 + sum(size + 2 * (2 + size.bit_length() // 7) for size in sizes)

    @property
    def opset(self) -> int:
        return opset_of(self.frame)

    def skeleton(self) -> onnx.ModelProto:
        """With the large weights as inputs, after the others."""
        skeleton = self._copy()
        for name, array in self.arrays.items():
            if array.size <= _SMALL:
                skeleton.graph.initializer.append(numpy_helper.from_array(array, name))
            else:
                skeleton.graph.input.append(declare(name, array, array.shape))
        return skeleton

    def at_opset(self, opset: int) -> "Draft":
        try:
            graph = (frame := version_converter.convert_version(self.skeleton(), opset)).graph
        except Exception as error:  # the converter's errors share no narrower base
            raise Refused(f"it cannot be brought to opset {opset}: {error}") from error
        added = {each.name: numpy_helper.to_array(each) for each in graph.initializer if each.name not in self.arrays}
        del graph.input[len(self.frame.graph.input) :], graph.initializer[:], graph.value_info[:], graph.output[:]
        graph.output.extend(self.frame.graph.output)
        return Draft(frame, {**self.arrays, **added})

    def proto(self) -> onnx.ModelProto:
        whole = self._copy()
        for name, array in self.arrays.items():
            whole.graph.initializer.add().CopyFrom(numpy_helper.from_array(array, name))
        return whole

    def session(self) -> "Session":
        model, large = self._copy(), {}
        for name, array in self.arrays.items():
            if array.size <= _SMALL or array.dtype.kind not in "fiu" or array.dtype.type.__module__ != "numpy":
                model.graph.initializer.append(numpy_helper.from_array(array, name))
            else:
                large[name], header = np.ascontiguousarray(array), _header(name, array)
                header.data_location = TensorProto.EXTERNAL
                header.external_data.add(key="location", value="memory")
                model.graph.initializer.append(header)
        return Session(model.SerializeToString(), large)

    def _copy(self) -> onnx.ModelProto:
        copy = onnx.ModelProto()
        copy.CopyFrom(self.frame)
        return copy


class Session:
    """Plain onnxruntime on the CPU, with the optimisations that a user gets."""

    def __init__(self, model: bytes, arrays: Mapping[str, Array]) -> None:
        runtime = library()
        options = runtime.SessionOptions()
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.spin_duration_us", "100")  # Several sessions take turns.
        self._values = [runtime.OrtValue.ortvalue_from_numpy(array) for array in arrays.values()]
        options.add_external_initializers(list(arrays), self._values)

        def start() -> Any:
            try:
                return runtime.InferenceSession(model, options, providers=[CPU], enable_fallback=False)
            except Exception as error:  # onnxruntime's errors share no narrower base
                raise Refused(explain(error)) from error

        self._session = waiting.aside(start, "loading a model")

    def run(self, names: Sequence[str], feeds: Mapping[str, Value]) -> dict[str, Any]:
        try:
            return dict(zip(names, self._session.run(names, feeds), strict=True))
        except Exception as error:
            raise Refused(explain(error)) from error


def opset_of(model: onnx.ModelProto) -> int:
    return next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 1)


def declare(name: str, like: Array, shape: Sequence[int | None] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(like.dtype), shape)


def _header(name: str, array: Array) -> TensorProto:
    return TensorProto(name=name, dims=array.shape, data_type=helper.np_dtype_to_tensor_dtype(array.dtype))


def stored_bytes(array: Array) -> int:
    if array.dtype == object:
        return numpy_helper.from_array(array).ByteSize()
    return -(-array.size * int(ml_dtypes.iinfo(array.dtype).bits) // 8) if "int" in array.dtype.name else array.nbytes
