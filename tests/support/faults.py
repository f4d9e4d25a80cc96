"""Seeded faults, each of which changes one node of a model. This file is also a `py:` runtime that has one of them."""

import copy
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

KINDS = {}
PRODUCTS = ("Conv", "ConvTranspose", "MatMul", "Gemm")
COMPUTING = (*PRODUCTS, "Add", "Mul", "Relu", "LeakyRelu", "Softmax", "BatchNormalization", "LayerNormalization")


class Unfit(Exception):
    """The fault cannot be put into this node."""


@dataclass
class Site:
    model: onnx.ModelProto
    node: onnx.NodeProto
    shape: list
    """Of the node's result."""
    size: float
    """Its root mean square."""
    random: np.random.Generator

    @property
    def channels(self):
        return 1 if len(self.shape) == 4 or self.node.op_type.startswith("Conv") else len(self.shape) - 1

    def attribute(self, name, default=None):
        return next((helper.get_attribute_value(each) for each in self.node.attribute if each.name == name), default)

    def set(self, op=None, **attributes):
        kept = [each for each in self.node.attribute if each.name not in attributes]
        self.node.ClearField("attribute")
        self.node.attribute.extend([*kept, *(helper.make_attribute(*pair) for pair in attributes.items())])
        self.node.op_type = op or self.node.op_type

    def reweigh(self, position, change):
        name = self.node.input[position] if position < len(self.node.input) else ""
        tensor = constants(self.model).get(name)
        if tensor is None or sum(name in node.input for node in self.model.graph.node) > 1:
            raise Unfit
        array = numpy_helper.to_array(tensor).copy()
        tensor.CopyFrom(numpy_helper.from_array(np.asarray(change(array), array.dtype), tensor.name))

    def then(self, op, operand, **attributes):
        """Puts another node between this one and its result."""
        graph, name = self.model.graph, self.node.output[0]
        self.node.output[0] = f"{name}/before"
        graph.initializer.append(numpy_helper.from_array(operand, f"{name}/operand"))
        extra = helper.make_node(op, [f"{name}/before", f"{name}/operand"], [name], f"{name}/extra", **attributes)
        graph.node.insert(list(graph.node).index(self.node) + 1, extra)

    def along(self, axis, index, value):
        """Multiplies one slice."""
        if self.shape[axis] < 2:
            raise Unfit
        factors = np.ones(self.shape[axis], np.float32)
        factors[index] = value
        self.then("Mul", factors.reshape([-1] + [1] * (len(self.shape) - 1 - axis)))

    def at_one_element(self, value):
        offsets = np.zeros(self.shape, np.float32)
        offsets.flat[self.random.integers(offsets.size)] = value
        self.then("Add", offsets)


def kind(*ops):
    return lambda function: KINDS.setdefault(function.__name__.replace("_", " "), (ops, function))


@kind(*PRODUCTS)
def wrong_weight(site):
    site.reweigh(1, lambda w: w + 0.2 * w.std() * site.random.standard_normal(w.shape))


@kind("Conv", "MatMul")
def transposed_weight(site):
    def change(w):
        if not 1 < w.shape[-1] == w.shape[-2]:
            raise Unfit
        return w.swapaxes(-1, -2)

    site.reweigh(1, change)


@kind("Conv", "ConvTranspose", "Gemm", "BatchNormalization", "LayerNormalization")
def dropped_bias(site):
    site.reweigh(2, np.zeros_like)


@kind(*COMPUTING)
def swapped_channels(site):
    order = np.arange(site.shape[site.channels])
    if len(order) < 2:
        raise Unfit
    pair = site.random.choice(order, 2, replace=False)
    order[pair] = pair[::-1]
    site.then("Gather", order, axis=site.channels)


@kind(*COMPUTING)
def dead_channel(site):
    site.along(site.channels, site.random.integers(site.shape[site.channels]), 0)


@kind(*COMPUTING)
def unwritten_edge(site):
    site.along(len(site.shape) - 1, -1, 0)


@kind(*COMPUTING)
def one_bad_sample(site):
    site.along(0, site.random.integers(site.shape[0]), 1.05)


@kind(*COMPUTING)
def one_bad_element(site):
    site.at_one_element(10 * site.size)


@kind(*COMPUTING)
def one_nan(site):
    site.at_one_element(np.nan)


@kind(*COMPUTING)
def wrong_scale(site):
    site.then("Mul", np.array(1.02, np.float32))


@kind("Conv", "MaxPool", "AveragePool")
def off_by_one_pad(site):
    pads = site.attribute("pads", [0])
    if not pads[-1]:
        raise Unfit
    pads[-1] -= 1
    pads[len(pads) // 2 - 1] += 1
    site.set(pads=pads)


@kind("Resize")
def wrong_resize_mode(site):
    site.set(mode="linear" if site.attribute("mode", b"nearest") == b"nearest" else "nearest")


@kind("BatchNormalization", "LayerNormalization", "InstanceNormalization")
def wrong_epsilon(site):
    site.set(epsilon=1e-2)


@kind("Softmax")
def wrong_axis(site):
    if len(site.shape) < 3:
        raise Unfit
    site.set(axis=-2)


@kind("Relu", "LeakyRelu", "Erf")
def wrong_activation(site):
    site.set("Tanh") if site.node.op_type == "Erf" else site.set("LeakyRelu", alpha=0.05)


def constants(model):
    found = {tensor.name: tensor for tensor in model.graph.initializer}
    return found | {node.output[0]: node.attribute[0].t for node in model.graph.node if node.op_type == "Constant"}


def signature(node, known):
    """What a runtime can tell a node by, whatever its names: its operator, attributes and weights."""
    weights = (numpy_helper.to_array(known[name]).tobytes() for name in node.input if name in known)
    parts = [node.op_type.encode(), *sorted(each.SerializeToString() for each in node.attribute), *weights]
    return hashlib.sha1(b"".join(parts)).hexdigest()


def planted(model, position, kind, shape, size, seed):
    """A copy of the model with the fault in its node at that position."""
    twin = copy.deepcopy(model)
    KINDS[kind][1](Site(twin, twin.graph.node[position], shape, size, np.random.default_rng(seed)))
    return twin


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def every_tensor(model, feeds):
    """By plain onnxruntime, in running order."""
    marked = copy.deepcopy(model)
    names = [name for node in model.graph.node if node.op_type != "Constant" for name in node.output if name]
    declared = {output.name for output in model.graph.output}
    marked.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in declared)
    return dict(zip(names, session(marked).run(names, feeds), strict=True))


class Faulty:
    def __init__(self, model):
        self.session = session(model)

    def run(self, inputs):
        return self.session.run(None, dict(zip((x.name for x in self.session.get_inputs()), inputs, strict=True)))


def prepare(model, fault):
    """`fault` is a JSON file with a node's `op` and `signature`, and the other arguments of `planted`."""
    fault, known = json.loads(Path(fault).read_bytes()), constants(model)
    op, wanted = fault.pop("op"), fault.pop("signature")
    for position, node in enumerate(model.graph.node):
        if node.op_type == op and signature(node, known) == wanted:
            return Faulty(planted(model, position, **fault))
    return Faulty(model)
