"""The parts of a lifted twin that are mended as one: a rounding with the products that read it, or a weight's users."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from onnxscope.analysis.repair.quant.lifted import DYNAMIC, MOVES, ON_CODES, PRODUCTS, ROUND, Lifted, Op
from onnxscope.tensors import DType


@dataclass(frozen=True, eq=False)
class Site:
    ops: tuple[Op, ...]
    """In running order."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    """What the rest of the model reads of it."""

    @property
    def roundings(self) -> list[Op]:
        return [op for op in self.ops if op.kind == ROUND]

    @property
    def weighted(self) -> list[Op]:
        return [op for op in self.ops if op.weight]

    @property
    def products(self) -> list[Op]:
        return [op for op in self.ops if op.kind in PRODUCTS]

    @property
    def concat(self) -> Op | None:
        return next((op for op in self.ops if op.kind == "Concat"), None)

    @cached_property
    def elements(self) -> int:
        """Of its weights."""
        return sum(weight.exact.size for weight in {op.weight for op in self.ops} if weight)

    @property
    def dtype(self) -> DType:
        grids = (op.weight.coded.grid if op.weight else op.grid for op in self.ops)
        return next((grid.scale.dtype for grid in grids if grid), np.dtype(np.float32))

    @property
    def nodes(self) -> list[str]:
        """What to call it: the original's nodes that read its weights, or else the one whose result it rounds."""
        return list(dict.fromkeys(op.origin or op.name for op in self.weighted or self.products or self.roundings[:1]))


def find_sites(lifted: Lifted) -> list[Site]:
    groups = {op: {op} for op in lifted.ops if op.kind == ROUND or op.weight or op.form in DYNAMIC}
    for linked in _links(lifted):
        merged = set[Op]().union(*(groups.get(op, {op}) for op in linked))
        groups.update(dict.fromkeys(merged, merged))
    members: dict[int, list[Op]] = {}
    for op in filter(groups.__contains__, lifted.ops):
        members.setdefault(id(groups[op]), []).append(op)
    return [_site(lifted, ops) for ops in members.values()]


def _links(lifted: Lifted) -> Iterator[list[Op]]:
    first_users = {op.weight: op for op in reversed(lifted.ops) if op.weight}
    for op in lifted.ops:
        if op.weight:
            yield [op, first_users[op.weight]]
        if op.form == ON_CODES or (op.weight and op.kind in PRODUCTS and op.form not in DYNAMIC):
            yield from ([op, before] for before in [lifted.rounding_before(op.inputs[0])] if before)
        if op.kind == ROUND:
            yield _upstream(lifted, op)


def _upstream(lifted: Lifted, rounding: Op) -> list[Op]:
    """A rounding, and the moves that lead to it from a Concat or from a rounding to the same grid."""
    chain = [rounding]
    while (op := lifted.producers.get(chain[-1].inputs[0])) and op.kind in MOVES and not op.form:
        chain.append(op)
    if op and (before := lifted.rounding_before(op.outputs[0])):
        return [*chain, before] if before.grid and rounding.grid and before.grid.equals(rounding.grid) else chain[:1]
    if op and op.kind == "Concat" and all(lifted.only_reader(each.inputs[0]) for each in chain):
        return [*chain, op]
    return chain[:1]


def _site(lifted: Lifted, ops: list[Op]) -> Site:
    made, inside = [name for op in ops for name in op.outputs if name], set(ops)
    inputs = dict.fromkeys(name for op in ops for name in op.reads if name not in made and name not in lifted.constants)
    outputs = [name for name in made if name in lifted.results or not inside.issuperset(lifted.readers.get(name, ()))]
    return Site(tuple(ops), tuple(inputs), tuple(outputs))
