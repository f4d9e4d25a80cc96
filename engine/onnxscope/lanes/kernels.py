"""Which of a model's nodes each kernel of an optimised run stands for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from onnxscope.model import Graph, Node
from onnxscope.operators.table import Kind, operator
from onnxscope.runtimes.interface import Kernel


@dataclass(frozen=True)
class Cover:
    op: str
    nodes: list[Node]
    """The one that does most of the work comes first."""
    seconds: list[float]
    on_device: bool


def covers(graph: Graph, kernels: Sequence[Kernel]) -> dict[Node, Cover]:
    """A kernel has the nodes that it names, and those before them that no kernel names.

    One that names none, such as a change of layout, adds its time to the next.
    """
    known = {node.name: node for node in graph.nodes} | dict(graph.producers)
    found: dict[Node, Cover] = {}
    each: list[Cover] = []
    carried = np.zeros(len(kernels[0].seconds) if kernels else 0)
    for kernel in kernels:
        named = dict.fromkeys(known[name] for name in kernel.names if name in known and not known[name].is_constant)
        carried = carried + kernel.seconds
        if nodes := [node for node in named if node not in found]:
            each.append(Cover(kernel.op, nodes, carried.tolist(), kernel.on_device))
            found |= dict.fromkeys(nodes, each[-1])
            carried = np.zeros_like(carried)
        elif each and (named or kernel is kernels[-1]):
            cover = found[next(iter(named))] if named else each[-1]
            cover.seconds[:] = (carried + cover.seconds).tolist()
            carried = np.zeros_like(carried)
    for cover in each:
        for node in cover.nodes:  # It grows as it is read.
            if _is_layer(node) and "Attention" not in cover.op:
                continue  # What comes before a product or a convolution was fused into an earlier kernel.
            for source in filter(None, map(graph.producers.get, node.reads)):
                if source not in found and not source.static:
                    found[source] = cover
                    cover.nodes.append(source)
        cover.nodes.sort(key=lambda node: (not _is_layer(node), node.op not in cover.op, node.id))
    return found


def _is_layer(node: Node) -> bool:
    return operator(node.kind).kind is Kind.LAYER
