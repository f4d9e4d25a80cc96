"""Finds the nodes that make the outputs mismatch, by running lane B again with the others repaired."""

import bisect
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from onnxscope.analysis import amplification
from onnxscope.analysis.subsets import smallest
from onnxscope.analysis.verdict.judge import Judge
from onnxscope.debugger import Stepper
from onnxscope.errors import NodeError
from onnxscope.lanes.lane import Lane
from onnxscope.model import Node
from onnxscope.tensors import Difference, Precision
from onnxscope.tensors.difference import NOT_REACHED

_EACH_ALONE = 8
"""Up to this many suspects are each tried alone. Bisecting more assumes that faults do not cancel."""
_MOST_TRIALS = 96
"""Each runs the whole model, so with a trial for every suspect the time would grow as their square."""
_SHARED_BYTES = 256 << 20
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
    untried: Group = ()
    """The last of `groups`, where there were too many suspects to try each alone."""


class Trials:
    def __init__(self, stepper: Stepper, judge: Judge, error: Difference, progress: Callable[[str], None]) -> None:
        self._stepper, self._judge, self._progress = stepper, judge, progress
        self._known = {frozenset[Node](): error}
        self._base: Lane | None = None
        """The first trial, which has most nodes repaired, as the later ones do."""

    @property
    def spent(self) -> bool:
        return len(self._known) > _MOST_TRIALS

    def effect(self, repaired: Iterable[Node]) -> Difference:
        """The worst output error with these nodes repaired."""
        key = frozenset(repaired)
        if key not in self._known:
            a, b = self._stepper.lanes["a"], self._stepper.lanes["b"]
            label = f"Confirming the blame by repair, trial {len(self._known)}"
            try:
                lane = b.fork(key, a, 0 if self._base else _SHARED_BYTES, self._base)
                self._base = self._base or lane
                self._known[key] = self._judge.worst(lane.results(lambda *_: self._progress(label)))
            except NodeError:
                self._known[key] = NOT_REACHED
        return self._known[key]

    def close(self) -> None:
        if self._base:
            self._base.history.clear()

    def mismatches(self, repaired: Iterable[Node]) -> bool:
        return not self.effect(repaired).within(0.0)


def blame(stepper: Stepper, judge: Judge, error: Difference, progress: Callable[[str], None]) -> Blame:
    """For a finished comparison whose outputs mismatch, the worst by `error`."""
    with closing(Trials(stepper, judge, error, progress)) as trials:
        return _search(stepper, trials)


def _search(stepper: Stepper, trials: Trials) -> Blame:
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

    local = {record.node: record.local.severity for record in stepper.records if record.suspect and record.local}
    groups, untried = _among(sorted(suspects, key=local.__getitem__, reverse=True), fails, trials)
    groups = _less_cancelling(
        [tuple(node for node in suspects if node in group) for group in map(set, groups)], suspects, fails
    )
    faint = _few(others, fails)
    spread = bool(others) and not faint
    if spread:  # The bisection gives up where each of many layers has the same fault.
        faint = [step.node for step in amplification.leads(stepper) if step.node in others and fails([step.node])]
    groups += [(node,) for node in faint]
    effects = {group: trials.effect(pool.difference(group)) for group in groups}
    ranked = dict(sorted(effects.items(), key=lambda item: item[1].severity, reverse=True))
    if untried:
        ranked[untried] = trials.effect(pool.difference(untried))
    return Blame(ranked, spread=spread, untried=untried)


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


def _among(suspects: Sequence[Node], fails: Test, trials: Trials) -> tuple[list[Group], Group]:
    """The culprits among suspects that come worst first, and those left when the trials are spent."""
    groups: list[Group] = []
    waiting = [suspects]
    while waiting and not trials.spent:
        if len(stretch := waiting.pop()) <= _EACH_ALONE:
            groups += [(node,) for node in stretch if fails([node])]
        else:
            waiting += filter(fails, reversed(_halves(stretch)))
    found = {group[0] for group in groups}
    rest = [node for node in suspects if node not in found]
    while fails(rest) and not trials.spent:
        group = smallest(rest[::-1], lambda left: not trials.spent and fails(left))
        if trials.spent:
            break
        groups.append(group)
        rest = [node for node in rest if node not in group]
    if not fails(rest):
        return groups, ()
    # The mildest, which do no harm even together, are cleared.
    return groups, tuple(rest[: bisect.bisect_left(range(len(rest)), True, key=lambda start: not fails(rest[start:]))])


def _less_cancelling(groups: list[Group], order: Sequence[Node], fails: Test) -> list[Group]:
    """Neighbours that undo each other, as when a scale is moved from one layer to the next, each fail only alone."""
    single = [node for node in order if (node,) in groups]
    cleared = set[Node]()
    for length in (2, 3, 4) if len(groups) <= 2 * _EACH_ALONE else ():
        for run in zip(*(single[start:] for start in range(length)), strict=False):
            if cleared.isdisjoint(run) and len(cleared) + length < len(groups) and not fails([*cleared, *run]):
                cleared.update(run)
    return [group for group in groups if group[0] not in cleared]


def _few(nodes: Sequence[Node], fails: Test) -> list[Node]:
    """Bisects down to single nodes, and gives up as soon as the error shows itself to be spread out."""
    stretches = [nodes] if nodes else []
    if len(nodes) == 1:
        return list(nodes) if fails(nodes) else []
    while any(len(stretch) > 1 for stretch in stretches):
        failing: list[Sequence[Node]] = []
        for half in (half for stretch in stretches for half in _halves(stretch)):
            if fails(half):
                failing.append(half)
                if len(failing) > _SPREAD:
                    return []
        stretches = failing
    return [stretch[0] for stretch in stretches]
