"""Sums steps up by node, operator or scope. Times and costs add up, and the worst error counts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from onnxscope.analysis.profile import Profile
from onnxscope.debugger import LaneName
from onnxscope.model import Node
from onnxscope.model.origins import path
from onnxscope_app.gui.arrays import Flags, Floats, Ints
from onnxscope_app.gui.session.step_log import PLACEMENTS, Columns

UNGROUPED, BY_OPERATOR = "none", "operator"


def _scope(node: Node, depth: int | None) -> str:
    parts = (name := path(node)).split("/")[:-1]
    return "/".join(parts[: depth and depth + name.startswith("/")]) or "(no scope)"


GROUPINGS: dict[str, Callable[[Node], str]] = {
    UNGROUPED: lambda node: node.name,
    BY_OPERATOR: lambda node: node.kind,
    "scope": partial(_scope, depth=None),
    **{f"scope, level {depth}": partial(_scope, depth=depth) for depth in (1, 2, 3)},
}


@dataclass(frozen=True, eq=False)
class Groups:
    grouping: str
    names: list[str]
    of_node: Ints
    """By node id."""

    @cached_property
    def alphabetical(self) -> Ints:
        return np.argsort(sorted(range(len(self.names)), key=self.names.__getitem__))


def group(nodes: list[Node], grouping: str) -> Groups:
    """`nodes` are in the order of their ids. Ungrouped, nodes stay apart even if they share a name."""
    names = list(map(GROUPINGS[grouping], nodes))
    if grouping == UNGROUPED:
        return Groups(grouping, names, np.arange(len(nodes)))
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    return Groups(grouping, list(places), np.array([places[name] for name in names], np.intp))


def total(groups: Groups, wanted: Flags, steps: Columns, profiles: Mapping[LaneName, Profile]) -> dict[str, Floats]:
    """Each quantity for each group, over the nodes that are `wanted`. NaN where there is nothing to tell.

    A profiled lane's time is the sum of its nodes' medians, so that totals do not change with the grouping.
    """
    count = len(groups.names)
    kept = np.flatnonzero(wanted[steps["node"]])
    nodes = steps["node"][kept]
    owners = groups.of_node[nodes]

    def summed(values: Floats) -> Floats:
        known = ~np.isnan(values[kept])
        sums = np.bincount(owners[known], values[kept][known], count)
        return np.where(np.bincount(owners[known], minlength=count), sums, np.nan)

    def largest(values: Floats) -> Floats:
        found = np.full(count, -1.0)
        np.maximum.at(found, owners, np.fmax(values[kept], -1.0))
        return np.where(found < 0, np.nan, found)

    totals = {
        "flops": summed(steps["flops"]),
        "bytes": summed(steps["traffic"]),
        **{name: largest(steps[name]) for name in ("placement", "local", "accumulated", "suspect", "edited")},
    }
    seen = np.zeros(len(wanted), bool)
    seen[nodes] = True
    for lane in ("a", "b"):
        times, spreads, whole = summed(steps[lane]), np.full(count, np.nan), np.nansum(steps[lane])
        if (profile := profiles.get(lane)) and (timed := [entry for entry in profile.nodes if wanted[entry.node.id]]):
            ids = [entry.node.id for entry in timed]
            seen[ids], owner, samples = True, groups.of_node[ids], np.array([entry.samples for entry in timed])
            known, whole = np.bincount(owner, [not entry.skipped for entry in timed], count) > 0, profile.total
            times = np.where(known, np.bincount(owner, np.median(samples, axis=1), count), np.nan)
            # Spreads do not add up, so a group's time is summed within each run first.
            runs = np.zeros((count, samples.shape[1]))
            np.add.at(runs, owner, samples)
            spreads = np.where(known, np.subtract(*np.percentile(runs, (75, 25), axis=1)), np.nan)
            if lane == "b" or not np.isfinite(steps["b"]).any():
                np.fmax.at(totals["placement"], owner, [PLACEMENTS.index(entry.placement) for entry in timed])
        totals |= {lane: times, f"{lane}_share": times / (whole or np.nan), f"{lane}_spread": spreads}
    totals["ratio"] = totals["b"] / np.where(totals["a"] > 0, totals["a"], np.nan)
    return totals | {"nodes": np.bincount(groups.of_node[seen], minlength=count).astype(float)}
