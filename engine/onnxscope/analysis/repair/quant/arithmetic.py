"""How many of a model's multiplications are of 8-bit integers, under a plan."""

import math
from collections.abc import Iterable, Mapping, Sequence

from onnxscope.analysis.repair.quant.lifted import DYNAMIC, PACKED, PRODUCTS, Lifted, Op
from onnxscope.analysis.repair.quant.mends import APART, KEPT, Activations, Mend, Plan, Weights
from onnxscope.analysis.repair.quant.sites import Site
from onnxscope.tensors import Array


class Arithmetic:
    """Counts those of MatMul, Gemm, Conv and ConvTranspose, by the rules on which runtimes fuse QDQ nodes."""

    def __init__(self, lifted: Lifted, sites: Sequence[Site]) -> None:
        self._lifted = lifted
        self._sites = {op: site for site in sites for op in site.ops}
        self._counts = dict.fromkeys((op for op in lifted.ops if op.kind in PRODUCTS), 0)
        self.wanted = [name for op in self._counts for name in (op.inputs[0], op.outputs[0])]
        self._affected: dict[Site | None, set[Op]] = {}
        for op in self._counts:
            for other in (op, lifted.rounding_after(op), *map(self._source, op.inputs[:2])):
                self._affected.setdefault(self._sites.get(other) if other else None, set()).add(op)

    def add(self, tensors: Mapping[str, Array]) -> None:
        for op in self._counts:
            self._counts[op] += _multiplications(op, tensors[op.inputs[0]], tensors[op.outputs[0]])

    @property
    def total(self) -> int:
        return sum(self._counts.values())

    def share(self, plan: Plan) -> float | None:
        return self._share(self._counts, plan) if self.total else None

    def lost(self, site: Site, mend: Mend) -> float:
        """The share that this mend alone takes out of integers."""
        ops = self._affected.get(site, ())
        return self._share(ops, {}) - self._share(ops, {site: mend})

    def _share(self, ops: Iterable[Op], plan: Plan) -> float:
        apart = {op for site, mend in plan.items() if mend.activations is Activations.APART for op in site.weighted}
        counts = (self._counts[op] / (1 + (op in apart) / APART) for op in ops if self._in_integers(op, plan))
        return sum(counts) / max(self.total, 1)

    def _in_integers(self, op: Op, plan: Plan) -> bool:
        def mend(other: Op) -> Mend:
            return plan.get(self._sites[other], KEPT) if other in self._sites else KEPT

        def coded(other: Op | None) -> bool:
            if other and other.weight:
                grid = other.weight.coded.grid
                return grid.bits == 8 and not grid.block and mend(other).weights is not Weights.FLOAT
            if other and other.grid:
                return other.grid.bits == 8 and mend(other).rounds
            return other is not None

        if op.form in DYNAMIC or op.form in PACKED:
            return mend(op).in_bytes and op.settings.get("accuracy_level", 4) == 4
        first = mend(op).smooths or coded(self._source(op.inputs[0]))
        second = coded(op if op.weight else self._source(op.inputs[1]))
        return first and second and ("Conv" not in op.kind or coded(self._lifted.rounding_after(op)))

    def _source(self, name: str) -> Op | None:
        """What gives a tensor its codes, if anything does."""
        maker = self._lifted.producers.get(name)
        if maker and (maker.kind == "DequantizeLinear" or (maker.kind == "Identity" and maker.weight)):
            return maker
        return self._lifted.rounding_before(name)


def _multiplications(op: Op, first: Array, result: Array) -> int:
    if op.kind == "MatMul":
        return int(result.size * first.shape[-1])
    if op.kind == "Gemm":
        return int(first.size * result.shape[1])
    taps = math.prod(op.weight.exact.shape[2:] if op.weight else op.attributes.get("kernel_shape", ()))
    spread, other = (result, first) if op.kind == "Conv" else (first, result)
    return int(spread.size * taps * other.shape[1] // op.attributes.get("group", 1))
