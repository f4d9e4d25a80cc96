"""Looks among a runtime's own options for one that cures a fault."""

from collections.abc import Callable, Collection, Iterator

from onnxscope.analysis.subsets import smallest
from onnxscope.lanes.deployment import Deployment
from onnxscope.runtimes.interface import Options


def cures(deployment: Deployment, right: Callable[[Options], bool]) -> Iterator[Options]:
    """Those with which `right` holds, the least costly first. One optimiser costs less than a level of them."""
    facts, given = deployment.facts, deployment.options

    def without(optimisers: Collection[str]) -> Options:
        return {"disable": "+".join(filter(None, [given.get("disable"), *optimisers]))}

    switches = [switch for switch in (facts.exact, *facts.switches) if not switch.items() <= given.items()]
    levels = [switch for switch in switches if "optimisation" in switch]
    yield from filter(right, (switch for switch in switches if switch not in levels))
    if facts.optimisers and right(without(facts.optimisers)):
        yield without(smallest(facts.optimisers, lambda some: bool(some) and right(without(some))))
    yield from filter(right, levels)
