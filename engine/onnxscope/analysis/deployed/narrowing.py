"""Cuts a model down to a smallest part on which a runtime is still wrong, given the reference's tensors."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from onnxscope.analysis.deployed.symptoms import Symptom
from onnxscope.analysis.extract import Case, Form, cut
from onnxscope.analysis.subsets import smallest
from onnxscope.errors import InputError
from onnxscope.lanes.deployment import Deployment
from onnxscope.lanes.flow import Task
from onnxscope.lanes.lane import Lane
from onnxscope.model import Node
from onnxscope.runtimes.interface import Options
from onnxscope.tensors import Precision

_MOST_RUNS = 50
"""For one graph. A fault in a few nodes of a thousand takes about half as many."""
_VISITS = 5
"""How many of a Loop's iterations are tried, and how many more that each take another path through its body."""

Nodes = tuple[Node, ...]


@dataclass(frozen=True)
class Part:
    case: Case
    symptom: Symptom
    minimal: bool = True
    """False if the runs were used up before it was as small as it can be."""


@dataclass
class Narrowing:
    deployment: Deployment
    reference: Lane
    options: Options
    precision: Precision
    tolerance: float
    fine: float
    """Once few nodes are left, this much error is a fault. That sheds the nodes which only amplify it."""
    progress: Callable[[str], None]
    runs: int = 0

    def attempt(self, nodes: Sequence[Node], visit: int = 0, form: Form = Form.FOLDED) -> Part | None:
        self.runs += 1
        label = f"Cutting the model down, run {self.runs}"
        try:
            case = cut(self.reference, nodes, visit, form, lambda _: self.progress(label))
        except InputError:  # A map or an optional lies on the cut.
            return None
        outcome = self.deployment.attempt(case.proto, case.inputs, "a part of the model", self.options)
        return Part(case, Symptom.of(outcome, case.outputs, self.tolerance, self.precision))

    def narrow(
        self, nodes: Nodes, fault: Symptom, hints: Iterable[Nodes] = (), visit: int = 0, last_form: Form = Form.DYNAMIC
    ) -> Part | None:
        """`hints` are likely parts, which are tried first."""
        for form, starts in ((Form.FOLDED, [*hints, nodes]), (last_form, [nodes])):
            search = _Search(self, fault, visit, form)
            if start := next(filter(search.holds, starts), None):
                return search.shrink(start)
        return None

    def descend(self, part: Part) -> Part:
        """Where the part is one If, Loop or call: the nodes in its body."""
        (node, *others), counts = part.case.nodes, Counter[Node]()
        if others or not node.bodies:
            return part
        paths: dict[tuple[Node, int], set[Node]] = defaultdict(set)
        """For a body's last node and a visit to it: the deeper nodes that ran meanwhile."""
        deeper = set[Node]()
        ends = {nodes[-1] for body in node.bodies.values() if (nodes := candidates(body.nodes))}

        def note(task: Task, _: object) -> None:
            deeper.add(task.node)
            if task.node in ends:
                paths[task.node, counts[task.node]] |= deeper
                counts[task.node] += 1
                deeper.clear()

        self.reference.fork((), self.reference).results(note)
        for body in node.bodies.values():
            nodes = candidates(body.nodes)
            runs = counts[nodes[-1]] if nodes else 0
            spread = {round(k * (runs - 1) / (_VISITS - 1)) for k in range(_VISITS)} if runs else set()
            unlike = {frozenset(paths[nodes[-1], visit]): visit for visit in reversed(range(runs))}
            for visit in sorted({*spread, *list(unlike.values())[:_VISITS]}):
                if inner := self.narrow(nodes, part.symptom, (), visit, Form.NESTED):
                    return self.descend(inner) if inner.minimal else part
        return part


def candidates(nodes: Iterable[Node], excluded: Collection[Node] = (), draws: bool = True) -> Nodes:
    """Constants become weights. If the run `draws`, random nodes are left out, and the reference's numbers are fed."""

    def apart(node: Node) -> bool:
        within = (node, *(inner for body in node.bodies.values() for inner in body.walk()))
        return any((draws and each.is_random) or each in excluded for each in within)

    return tuple(node for node in nodes if not (node.is_constant or node.op == "ZipMap" or apart(node)))


class _Search:
    """In one graph, in one form. Every step keeps a part that was seen to be wrong."""

    def __init__(self, narrowing: Narrowing, fault: Symptom, visit: int, form: Form) -> None:
        self._narrowing, self._fault, self._visit, self._form = narrowing, fault, visit, form
        self._tolerance = narrowing.tolerance
        self._symptoms: dict[Nodes, Symptom | None] = {}
        self._best: Part | None = None
        self._exhausted = False

    def holds(self, nodes: Collection[Node]) -> bool:
        key = tuple(nodes)
        if key and key not in self._symptoms:
            if len(self._symptoms) == _MOST_RUNS:
                self._exhausted = True
                return False
            part = self._narrowing.attempt(key, self._visit, self._form)
            self._symptoms[key] = replace(part.symptom, values={}) if part else None
            if part and part.symptom.shows(self._fault, self._tolerance):
                self._best = part
        symptom = self._symptoms.get(key)
        return symptom is not None and symptom.shows(self._fault, self._tolerance)

    def shrink(self, nodes: Nodes) -> Part | None:
        nodes = self._prefer(nodes, tuple(node for node in nodes if not node.static))
        if (symptom := self._symptoms[nodes]) and not symptom.failure:
            nodes = self._prefer(nodes, _feeding(nodes, [symptom.tensor(self._tolerance).removesuffix("/result")]))
        nodes = nodes[: bisect_left(range(len(nodes)), True, 1, key=lambda end: self.holds(nodes[:end]))]
        nodes = self._prefer(nodes, _feeding(nodes, nodes[-1].outputs))
        nodes = nodes[-bisect_left(range(len(nodes)), True, 1, key=lambda count: self.holds(nodes[-count:])) :]
        nodes = smallest(nodes, self.holds)
        self._tolerance = self._narrowing.fine
        nodes = smallest(nodes, self.holds)
        part = self._best
        if not part or part.case.nodes != nodes:
            part = self._narrowing.attempt(nodes, self._visit, self._form)
        # A runtime that is not deterministic may not be wrong twice.
        if not (part and part.symptom.shows(self._fault, self._tolerance)):
            return None
        return Part(part.case, part.symptom, not self._exhausted)

    def _prefer(self, nodes: Nodes, fewer: Nodes) -> Nodes:
        return fewer if self.holds(fewer) else nodes


def _feeding(nodes: Nodes, tensors: Iterable[str]) -> Nodes:
    """Those that the tensors are computed from."""
    needed, kept = set(filter(None, tensors)), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.reads)
            kept.append(node)
    return tuple(reversed(kept))
