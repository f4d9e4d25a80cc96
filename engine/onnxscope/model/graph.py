"""The immutable form of a model that lanes run and views draw."""

from __future__ import annotations

import copy
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import onnx
from numpy.typing import NDArray

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.model.weights import Weights, stored_tensors

RANDOM_OPS = frozenset(
    {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
)
SHAPE_OPS = frozenset({"Shape", "Size"})


@cache
def _is_quantised(op: str) -> bool:
    return re.search("[Qq]uantize|QLinear|Integer|^QGemm|^QAttention|NBits", op) is not None


@dataclass(frozen=True)
class Signature:
    """What a model declares about a value. None stands for "not stated", or for a value that is no tensor."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None

    @staticmethod
    def of(info: onnx.ValueInfoProto) -> Signature:
        declared = info.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type) if declared.elem_type else None
        dims = tuple(dim.dim_value if dim.dim_value > 0 else dim.dim_param or None for dim in declared.shape.dim)
        return Signature(info.name, dtype, dims if declared.HasField("shape") else None)

    def __str__(self) -> str:
        return f"{self.dtype or 'any type'} {'of any shape' if self.shape is None else text.shape(self.shape)}"


@dataclass(eq=False, slots=True)
class Node:
    """Only the reader may change one. It is not frozen, as that would make it five times as slow to create."""

    id: int
    """Unique in the model. For a node of the main graph, its position in the file."""
    name: str
    """The file's name for it, which may be shared; `Op#id` if it has none."""
    op: str
    domain: str
    opset: int
    inputs: tuple[str, ...]
    """An omitted optional input is an empty name; likewise in `outputs`."""
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]
    """Numbers, text, tuples and arrays. A Constant always has its tensor in `value`."""
    proto: onnx.NodeProto = field(repr=False)
    bodies: Mapping[str, Graph] = field(default_factory=dict, repr=False)
    """Subgraphs by attribute name; for a call of one of the model's functions, `function`."""
    reads: tuple[str, ...] = ()
    """Every tensor it needs, once: its inputs and what its subgraphs capture."""
    static: bool = False
    """Computed only from constants and from tensors' shapes."""
    sizing_inputs: frozenset[int] = frozenset()
    """Positions of the inputs that only size a Resize. They stay exact in a half-precision lane."""
    sizing: bool = False
    """Its result only sizes a Resize, and stays exact too."""
    kind: str = field(init=False, repr=False)
    """The operator, with its domain unless that is the standard one."""
    is_constant: bool = field(init=False, repr=False)
    is_random: bool = field(init=False, repr=False)
    is_quantised: bool = field(init=False, repr=False)
    _form: Hashable = field(init=False, repr=False, default=None)

    def __post_init__(self) -> None:
        """These are read several times at every step, so they are not properties."""
        self.kind = kind = f"{self.domain}.{self.op}" if self.domain else self.op
        self.is_constant = kind == "Constant"
        self.is_random = kind in RANDOM_OPS or (kind == "Dropout" and any(self.inputs[2:]))
        self.is_quantised = _is_quantised(self.op)

    @property
    def form(self) -> Hashable:
        """Nodes of one form compute the same function."""
        if self._form is None:
            protos = self.proto.attribute[:] if self.attributes or self.bodies else ()
            attributes = map(onnx.AttributeProto.SerializeToString, protos)
            self._form = self.kind, self.opset, *attributes, *map(bool, self.inputs), None, *map(bool, self.outputs)
        return self._form

    def __str__(self) -> str:
        return f"{self.name} ({self.kind})"


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: tuple[Node, ...]
    """In an order that runs, and in the file's order wherever that one does."""
    inputs: tuple[Signature, ...]
    """An input that is in `weights` too has a default, and need not be fed."""
    outputs: tuple[Signature, ...]
    weights: Mapping[str, NDArray[Any]]
    captures: tuple[str, ...]
    """Tensors of enclosing graphs that it reads."""
    sizing: frozenset[str]
    """Tensors that only size a Resize."""

    @cached_property
    def constants(self) -> Mapping[str, NDArray[Any]]:
        """The weights, and the results of Constant nodes."""
        return {
            **self.weights,
            **{node.outputs[0]: node.attributes["value"] for node in self.nodes if node.is_constant},
        }

    @cached_property
    def order(self) -> Mapping[Node, int]:
        return {node: position for position, node in enumerate(self.nodes)}

    @cached_property
    def producers(self) -> Mapping[str, Node]:
        return {name: node for node in self.nodes for name in node.outputs if name}

    def channels_first(self, name: str) -> bool:
        """The tensor comes from a convolution or a pool, with no change of layout since."""
        while (node := self.producers.get(name)) and node.op not in ("Reshape", "Transpose") and node.inputs:
            if "Conv" in node.op or node.op.endswith("Pool"):
                return True
            name = next((each for each in node.inputs if each in self.producers and each not in self.constants), "")
        return False

    @cached_property
    def consumers(self) -> Mapping[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for node in self.nodes:
            for name in node.reads:
                found.setdefault(name, []).append(node)
        return found

    @cached_property
    def passed(self) -> list[str]:
        """The outputs that no node computes."""
        return [each.name for each in self.outputs if each.name in self.constants or each.name not in self.producers]

    def walk(self) -> Iterator[Node]:
        """Every node, those of subgraphs and functions too."""
        for node in self.nodes:
            yield node
            for body in node.bodies.values():
                yield from body.walk()


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    path: Path | None
    graph: Graph
    skeleton: onnx.ModelProto = field(repr=False)
    """The file's contents with the large weights turned into inputs: cheap to copy, and enough to infer shapes."""
    stored: Weights = field(default_factory=lambda: Weights(None), repr=False)
    """Has its external data, as that was when it was opened."""
    recorded: ClassVar[bool] = False
    """It comes from a recording, where its large weights are blanks."""

    @property
    def data_files(self) -> tuple[Path, ...]:
        return self.stored.files

    def require_weights(self) -> None:
        if self.recorded:
            raise InputError(f"{self.path} is a recording, which cannot run. Use the model itself, {self.name}.")

    @cached_property
    def nodes(self) -> Mapping[int, Node]:
        """Every node at any depth, by id."""
        return {node.id: node for node in self.graph.walk()}

    @cached_property
    def graphs(self) -> list[Graph]:
        """The main graph, and the bodies at every depth."""
        return [self.graph, *(body for node in self.nodes.values() for body in node.bodies.values())]

    @cached_property
    def fixed(self) -> Mapping[Node, tuple[int, ...]]:
        """The positions of each node's inputs that a runtime which knows the shapes can treat as constants."""

        def find(graph: Graph, outer: frozenset[str]) -> Iterator[tuple[Node, tuple[int, ...]]]:
            names = outer.intersection(graph.captures).union(
                graph.weights, *(n.outputs for n in graph.nodes if n.static)
            )
            for node in graph.nodes:
                yield node, tuple(position for position, name in enumerate(node.inputs) if name and name in names)
                for body in node.bodies.values():
                    yield from find(body, names)

        return dict(find(self.graph, frozenset()))

    @cached_property
    def random_nodes(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.is_random]

    def proto(self, fed: Mapping[str, Any] = {}) -> onnx.ModelProto:
        """The whole model again, with its weights inline. Those that are inputs too take their values from `fed`."""
        whole = onnx.ModelProto()
        whole.CopyFrom(self.skeleton)
        graph, weights = whole.graph, self.graph.weights
        inputs = [info for info in graph.input if info.name not in weights]
        del graph.input[:], graph.initializer[:]
        graph.input.extend(inputs)
        for tensor in stored_tensors(whole):
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                tensor.CopyFrom(onnx.numpy_helper.from_array(self.stored.dense(tensor), tensor.name))
        for name, weight in weights.items():  # `extend` would serialise each, which fails past 2 GB.
            graph.initializer.add().CopyFrom(onnx.numpy_helper.from_array(fed.get(name, weight), name))
        return whole

    def find(self, reference: str) -> Node:
        """The node with this name, or with this id if written `#id`."""
        named = [node for node in self.nodes.values() if node.name == reference]
        found = named or [node for node in self.nodes.values() if f"#{node.id}" == reference]
        if len(found) > 1:
            ids = ", ".join(f"#{node.id}" for node in found[:8])
            raise InputError(f"{len(found)} nodes are named {reference!r}. Choose one by its id: {ids}.")
        if not found:
            raise InputError(f"{self.name} has no node {reference!r}.")
        return found[0]

    def infer_signatures(self, shapes: Mapping[str, Sequence[int]] = {}) -> dict[str, Signature]:
        """Types and shapes of the main graph's tensors, as far as they are known without running it.

        `shapes` fixes those of the inputs, and then the declared ones of other tensors are ignored.
        """
        skeleton = copy.deepcopy(self.skeleton) if shapes else self.skeleton
        if shapes:
            skeleton.graph.ClearField("value_info")
            for info in (*skeleton.graph.input, *skeleton.graph.output):
                if info.name in shapes:
                    info.CopyFrom(
                        onnx.helper.make_tensor_value_info(
                            info.name, info.type.tensor_type.elem_type, shapes[info.name]
                        )
                    )
                elif info.name in self.graph.producers and info.type.HasField("tensor_type"):
                    info.type.tensor_type.ClearField("shape")
        try:
            graph = onnx.shape_inference.infer_shapes(skeleton, data_prop=True).graph
        except Exception:  # On a damaged model, C++ exceptions of every type come through.
            graph = skeleton.graph
        found = {info.name: Signature.of(info) for info in (*graph.value_info, *graph.input, *graph.output)}
        return found | {name: Signature(name, array.dtype, array.shape) for name, array in self.graph.constants.items()}
