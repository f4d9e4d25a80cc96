"""Changed copies of a model."""

import copy

from onnx import numpy_helper


def renamed(model):
    """Every node and tensor of the main graph under a new name."""
    twin, names = copy.deepcopy(model), {"": ""}
    graph = twin.graph

    def new(name):
        return names.setdefault(name, f"v{len(names)}")

    for number, node in enumerate(graph.node):
        node.name = f"op{number}"
        node.input[:], node.output[:] = map(new, list(node.input)), map(new, list(node.output))
    for value in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
        value.name = new(value.name)
    return twin


def reweighted(model, name, change):
    twin = copy.deepcopy(model)
    (tensor,) = [tensor for tensor in twin.graph.initializer if tensor.name == name]
    tensor.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(tensor)), name))
    return twin
