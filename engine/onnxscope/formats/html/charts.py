"""The numbers behind the page's charts, each as a share of its chart's height or width."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from onnxscope import text
from onnxscope.analysis.nodes import NodeReport
from onnxscope.analysis.report import Report
from onnxscope.debugger import LaneName
from onnxscope.tensors import Difference

_COLUMNS = 240
_OPERATORS = 8
_DECADES = 8
"""The error axis runs from 1e-8 to 1."""


@dataclass(frozen=True)
class Column:
    """Of one node; where there are too many, of a few neighbours, with the largest of each measure."""

    node: NodeReport
    label: str
    a: float
    b: float
    local: float
    accumulated: float


@dataclass(frozen=True)
class Timeline:
    columns: list[Column]
    longest: float
    """In seconds."""
    tolerance: float
    width: int
    """Nodes to a column."""


@dataclass(frozen=True)
class Operator:
    op: str
    nodes: int
    a: float
    b: float
    """In seconds."""


def timeline(report: Report) -> Timeline:
    nodes = [node for node in report.nodes if not node.steps[0].node.is_constant]
    width = math.ceil(len(nodes) / _COLUMNS) or 1
    longest = max((kernel(node, lane) for node in nodes for lane in report.backends), default=0.0)
    blamed = {node.id for node in report.blamed}

    def times(node: NodeReport) -> str:
        spent = {lane: node.timing(lane) for lane in report.backends}
        return ", ".join(f"{lane.upper()} {text.duration(each.kernel)}" for lane, each in spent.items() if each)

    def column(group: Sequence[NodeReport]) -> Column:
        node = max(group, key=lambda node: (node.id in blamed, node.suspect, kernel(node, "b")))
        a, b = (max(kernel(each, lane) for each in group) / (longest or 1) for lane in ("a", "b"))
        local = max(_height(each.worst.local) for each in group)
        errors = f"local {node.worst.local or '–'}, accumulated {node.accumulated or '–'}"
        label = f"{node.name} ({node.op})\n{times(node)}\n{errors}"
        return Column(node, label, a, b, local, max(_height(each.accumulated) for each in group))

    columns = [column(nodes[start : start + width]) for start in range(0, len(nodes), width)]
    return Timeline(columns, longest, _height(Difference(report.tolerance)), width)


def operators(report: Report) -> list[Operator]:
    """Those that take the most time in either lane."""
    counts = Counter(node.op for node in report.nodes)
    a, b = dict.fromkeys(counts, 0.0), dict.fromkeys(counts, 0.0)
    for node in report.nodes:
        a[node.op] += kernel(node, "a")
        b[node.op] += kernel(node, "b")
    slowest = sorted(counts, key=lambda op: -max(a[op], b[op]))[:_OPERATORS]
    return [Operator(op, counts[op], a[op], b[op]) for op in slowest if a[op] or b[op]]


def kernel(node: NodeReport, lane: LaneName) -> float:
    return timing.kernel if (timing := node.timing(lane)) else 0.0


def _height(gap: Difference | None) -> float:
    if gap and (gap.nonfinite or gap.incomparable):
        return 1.0
    return min(max(1 + math.log10(gap.error) / _DECADES, 0.0), 1.0) if gap and gap.error > 0 else 0.0
