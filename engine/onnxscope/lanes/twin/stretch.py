"""The part of model B that makes a matched tensor from earlier ones."""

from collections.abc import Collection, Sequence

from onnxscope.model import Graph, Node, Signature


def cut(graph: Graph, outputs: Sequence[str], known: Collection[str]) -> Graph:
    """Its inputs are those of `known` that it needs. Unmatched work that stretches share is done in each."""
    nodes: set[Node] = set()
    inputs: dict[str, None] = {}
    weights = {}
    waiting = list(outputs)
    while waiting:
        name = waiting.pop()
        if name in known:
            inputs[name] = None
        elif name in graph.constants:
            weights[name] = graph.constants[name]
        elif (node := graph.producers[name]) not in nodes:
            nodes.add(node)
            waiting += node.reads
    parameters, results = (tuple(Signature(name, None, None) for name in names) for names in (inputs, outputs))
    return Graph(tuple(sorted(nodes, key=graph.order.__getitem__)), parameters, results, weights, (), graph.sizing)
