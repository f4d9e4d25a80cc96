"""Finds the nodes that make the outputs mismatch, by running lane B again with the others repaired."""

import bisect
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from onnxscope.analysis.subsets import smallest
from onnxscope.debugger import Stepper
from onnxscope.errors import NodeError
from onnxscope.model import Node
from onnxscope.tensors import Difference, Precision, difference
from onnxscope.tensors.difference import worst

_EACH_ALONE = 8
"""Up to this many suspects are each tried alone. Bisecting more assumes that faults do not cancel."""
_SPREAD = 3
"""Where more than this many separate stretches of the model each cause the mismatch, no node is to blame."""

Group = tuple[Node, ...]


@dataclass(frozen=True)
class Blame:
    groups: dict[Group, Difference]
    """Single nodes, and nodes that fail only together, each with the outputs' error that it causes. Worst first."""
    spread: bool = False
    """Repairing all of those still leaves a mismatch, which no few nodes account for."""
    inputs: bool = False
    """Even repairing every node leaves a mismatch: the lanes' inputs or edits differ."""
    ranking: dict[Node, Difference] = field(default_factory=dict)
    """In a quantised twin, every quantised node with the outputs' error that it causes alone. Worst first."""
    enough: int = 0
    """How many of those must be repaired, from the worst on, for the outputs to match."""


class Trials:
    def __init__(self, stepper: Stepper, progress: Callable[[str], None]) -> None:
        self._stepper = stepper
        self._progress = progress
        self._tolerance = stepper.tolerance
        self._known = {frozenset[Node](): worst(stepper.output_differences().values(), self._tolerance)}

    def effect(self, repaired: Iterable[Node]) -> Difference:
        """The worst output error with these nodes repaired."""
        key = frozenset(repaired)
        if key not in self._known:
            a, b = self._stepper.lanes["a"], self._stepper.lanes["b"]
            label = f"Confirming the blame by repair, trial {len(self._known)}"
            try:
                outputs = b.fork(key, a).results(lambda *_: self._progress(label))
                errors = [difference(a.history.value(slot), outputs[name]) for name, slot in a.outputs.items()]
            except NodeError:
                errors = [Difference(1.0, incomparable="not reached")]
            self._known[key] = worst(errors, self._tolerance)
        return self._known[key]

    def mismatches(self, repaired: Iterable[Node]) -> bool:
        return not self.effect(repaired).within(self._tolerance)


def blame(stepper: Stepper, progress: Callable[[str], None]) -> Blame:
    """For a finished comparison whose outputs mismatch."""
    trials = Trials(stepper, progress)
    suspects = list(dict.fromkeys(record.node for record in stepper.records if record.suspect))
    precisions = stepper.matching.precisions if stepper.matching else {}
    if quantised := [node for node, precision in precisions.items() if precision is Precision.COARSE]:
        candidates = list(dict.fromkeys([*quantised, *suspects]))
        if not trials.mismatches(candidates):
            return _ranked(trials, candidates)
    pool = set(suspects)
    others: list[Node] = []
    if trials.mismatches(pool):
        ran = dict.fromkeys(record.node for record in stepper.records)
        # Constants belong to their users; a node that no lane has reached yet may be on a repaired run's path.
        pool = {node for node in stepper.model.nodes.values() if not node.is_constant}
        others = [node for node in ran if node in pool and node not in suspects and _at_work(stepper, node)]
        if trials.mismatches(pool):
            return Blame({}, inputs=True)

    def fails(left: Collection[Node]) -> bool:
        return bool(left) and trials.mismatches(pool.difference(left))

    groups: list[Group] = [(node,) for node in _alone(suspects, fails)]
    rest = [node for node in suspects if (node,) not in groups]
    while fails(rest):
        groups.append(smallest(rest, fails))
        rest = [node for node in rest if node not in groups[-1]]
    faint = _few(others, fails)
    groups += [(node,) for node in faint]
    effects = {group: trials.effect(pool.difference(group)) for group in groups}
    ranked = dict(sorted(effects.items(), key=lambda item: item[1].severity, reverse=True))
    return Blame(ranked, spread=bool(others) and not faint)


def _at_work(stepper: Stepper, node: Node) -> bool:
    """Whether lane B computes something of its own at this node."""
    return node in stepper.matching.nodes if stepper.matching else not node.bodies


def _ranked(trials: Trials, nodes: Sequence[Node]) -> Blame:
    """Every quantised node adds error, and the largest local errors are seldom the ones that reach the outputs."""
    effects = {node: trials.effect(set(nodes) - {node}) for node in nodes}
    order = sorted(nodes, key=lambda node: effects[node].severity, reverse=True)
    enough = bisect.bisect_left(range(len(order)), True, key=lambda count: not trials.mismatches(order[:count]))
    groups: dict[Group, Difference] = {
        (node,): effects[node] for node in order if trials.mismatches(set(nodes) - {node})
    }
    if not groups:
        groups = {tuple(order[:enough]): trials.effect(order[enough:])}
    return Blame(groups, ranking={node: effects[node] for node in order}, enough=enough)


Test = Callable[[Collection[Node]], bool]


def _halves(nodes: Sequence[Node]) -> tuple[Sequence[Node], Sequence[Node]]:
    return nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :]


def _alone(nodes: Sequence[Node], fails: Test) -> list[Node]:
    """Those that cause a mismatch by themselves."""
    if len(nodes) <= _EACH_ALONE:
        return [node for node in nodes if fails([node])]
    return [node for half in _halves(nodes) if fails(half) for node in _alone(half, fails)]


def _few(nodes: Sequence[Node], fails: Test) -> list[Node]:
    """Bisects down to single nodes, and gives up as soon as the error shows itself to be spread out."""
    stretches = [nodes] if nodes else []
    if len(nodes) == 1:
        return _alone(nodes, fails)
    while any(len(stretch) > 1 for stretch in stretches):
        failing: list[Sequence[Node]] = []
        for half in (half for stretch in stretches for half in _halves(stretch)):
            if fails(half):
                failing.append(half)
                if len(failing) > _SPREAD:
                    return []
        stretches = failing
    return [stretch[0] for stretch in stretches]
