"""Writes lifted nodes as ONNX again, mended, and in the twin's own operators wherever those can say it."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper

from onnxscope.analysis.half.convert import Names
from onnxscope.analysis.repair.quant import grids, packing
from onnxscope.analysis.repair.quant.calibration import Calibration
from onnxscope.analysis.repair.quant.draft import Draft
from onnxscope.analysis.repair.quant.grids import Coded, Grid
from onnxscope.analysis.repair.quant.lifted import DYNAMIC, FUSED, ON_CODES, PACKED, PRODUCTS, ROUND, Lifted, Op, Weight
from onnxscope.analysis.repair.quant.mends import KEPT, Activations, Mend, Plan
from onnxscope.tensors import Array

_CONTRIB = "com.microsoft"
_PER_AXIS, _SIXTEEN_BITS = 13, 21
"""The opsets from which QuantizeLinear has them."""


@dataclass(frozen=True)
class _Codes:
    name: str
    scale: str
    zero: str
    grid: Grid

    @property
    def names(self) -> list[str]:
        return [self.name, self.scale, self.zero]


class Lowering:
    """It writes both the codes and the floats of each tensor, and then drops whatever nothing reads."""

    def __init__(self, lifted: Lifted, calibration: Calibration, plan: Plan, ops: Sequence[Op]) -> None:
        self._lifted, self._calibration, self._ops = lifted, calibration, ops
        self._sites = {op: site for site in plan for op in site.ops}
        self._plan = plan
        self._tensors, self._labels = Names(lifted.names), Names()
        self._nodes: list[tuple[onnx.NodeProto, Sequence[str]]] = []
        self._arrays: dict[str, Array] = {}
        self._codes: dict[str, _Codes] = {}
        self._aliases: dict[str, str] = {}
        self.unfused: list[Op] = []
        """Those that were integer operators, and are not any more."""
        self._shared: dict[object, Any] = {}
        """What has been written for an earlier node, and serves a later one too."""

    def draft(self, inputs: Collection[onnx.ValueInfoProto], outputs: Collection[onnx.ValueInfoProto]) -> Draft:
        needed = {output.name for output in outputs}
        named = needed.union(*(op.captures for op in self._ops))
        renamed: dict[str, str] = {}
        for op in self._ops:
            self._write(op, self._mend(op), [self._aliases.get(name, name) for name in op.inputs])
            for name in named.intersection(op.outputs).intersection(self._aliases):
                source = self._aliases[name]
                if source in named or source in renamed or not any(source in node.output for node, _ in self._nodes):
                    self._node("Identity", [source], [name])
                else:
                    renamed[source] = name
        nodes = []
        for node, captures in reversed(self._nodes):
            for names in (node.input, node.output) if renamed else ():
                names[:] = [renamed.get(name, name) for name in names]
            if needed.intersection(node.output):
                needed.update(node.input, captures)
                nodes.append(node)
        needed -= {each.name for each in inputs}
        constants = self._lifted.constants
        arrays = {name: self._arrays.get(name, constants.get(name)) for name in sorted(needed)}
        stored = {name: array for name, array in arrays.items() if array is not None}
        draft = Draft.of(self._lifted.twin.skeleton, nodes[::-1], stored, inputs, outputs)
        per_axis = (node for node in nodes if node.op_type.endswith("uantizeLinear") and node.attribute)
        return (
            draft.at_opset(_PER_AXIS)
            if self._lifted.opset < _PER_AXIS and any(not n.domain for n in per_axis)
            else draft
        )

    def _mend(self, op: Op) -> Mend:
        return self._plan[self._sites[op]] if op in self._sites else KEPT

    def _write(self, op: Op, mend: Mend, inputs: list[str]) -> None:
        if op.kind == ROUND:
            self._rounding(op, mend, inputs[0])
        elif op.grid:  # Codes for a node that could not be lifted.
            self._linear("QuantizeLinear", inputs[0], self._parameters(op.outputs[0], op.grid), op.outputs[0])
        elif op.kind in PRODUCTS and (op.weight or op.form in DYNAMIC):
            self._product(op, mend, inputs)
        elif op.weight and op.kind == "Gather":
            self._table(op, mend, inputs[1])
        elif op.weight:
            self._aliases[op.outputs[0]] = self._weight(op.weight, self._coded(op, mend))
        elif op.kind == "Concat" and mend.activations is Activations.SPLIT:
            self._plain(op, [self._part(op, *names) for names in zip(op.inputs, inputs, strict=True)])
        elif op.form == ON_CODES and inputs[0] in self._codes and self._codes[inputs[0]].grid.bits == 8:
            self._move(op, self._codes[inputs[0]], inputs[1:])
        elif not self._fused(op, inputs):
            self._plain(op, inputs)

    # Activations

    def _rounding(self, op: Op, mend: Mend, source: str) -> None:
        result = op.outputs[0]
        if mend.smooths or mend.activations in (Activations.SPLIT, Activations.FLOAT):
            self._aliases[result] = self._clamped(op, source)
            return
        if result not in self._codes:  # or the node before has written them
            self._linear("QuantizeLinear", source, self._codes_of(op), self._codes_of(op).name, op.name)
        self._dequantise(self._codes_of(op), result)

    def _codes_of(self, rounding: Op) -> _Codes:
        if (result := rounding.outputs[0]) not in self._codes:
            assert rounding.grid
            site = self._sites.get(rounding)
            grid = self._calibration.grid(site, rounding, self._plan[site]) if site else rounding.grid
            taken = rounding.codes in self._lifted.producers
            self._codes[result] = self._parameters(self._tensors.fresh(result) if taken else rounding.codes, grid)
        return self._codes[result]

    def _clamped(self, op: Op, source: str) -> str:
        if not op.clamp:
            return source
        assert op.grid
        (low, high), result = op.clamp, self._tensors.fresh(f"{source}_clamped")
        if (low, high) == (0, math.inf):
            return self._node("Relu", [source], [result])
        if self._lifted.opset < 11:
            return self._node("Clip", [source], [result], min=low, max=high)
        bounds = (self._store(f"{result}_bound", np.asarray(bound, op.grid.scale.dtype)) for bound in op.clamp)
        return self._node("Clip", [source, *bounds], [result])

    def _part(self, concat: Op, name: str, source: str) -> str:
        """An input of a Concat, on a grid of its own."""
        site = self._sites[concat]
        assert site.roundings[0].grid
        if source in self._codes or name in self._lifted.constants:
            return source
        return self._rounded(source, grids.spanning(*self._calibration.span(name), site.roundings[0].grid))

    def _rounded(self, source: str, grid: Grid) -> str:
        codes = self._parameters(self._tensors.fresh(f"{source}_quantized"), grid)
        self._linear("QuantizeLinear", source, codes, codes.name)
        return self._dequantise(codes, self._tensors.fresh(f"{source}_dequantized"))

    def _smoothed(self, op: Op, source: str, mend: Mend) -> str:
        assert op.weight
        site, exact = self._sites[op], op.weight.exact
        if (key := (site, op.inputs[0], op.input_axis)) not in self._shared:
            factors = self._calibration.factors(site, op, mend)[0].astype(exact.dtype)
            stored = self._store(f"{op.name}_smoothing", factors.reshape(-1, *[1] * (exact.ndim - 2)))
            result = self._node("Mul", [source, stored], [self._tensors.fresh(f"{source}_smoothed")])
            if op.form not in DYNAMIC:
                result = self._rounded(result, self._calibration.smoothed_grid(site, op, mend))
            self._shared[key] = result
        return str(self._shared[key])

    def _move(self, op: Op, codes: _Codes, others: Sequence[str]) -> None:
        moved = [self._tensors.fresh(f"{name}_quantized") for name in op.outputs]
        self._plain(op, [codes.name, *others], moved)
        for name, result in zip(moved, op.outputs, strict=True):
            self._dequantise(replace(codes, name=name), result)

    # Weights

    def _coded(self, op: Op, mend: Mend) -> Coded | None:
        assert op.weight
        return self._calibration.coded(self._sites[op], op, mend) if op in self._sites else op.weight.coded

    def _stored(self, weight: Weight, coded: Coded) -> _Codes:
        if (weight, "codes") not in self._shared:
            codes = self._parameters(self._tensors.fresh(f"{weight.name}_codes"), coded.grid)
            if weight.late:
                values = weight.exact if coded is weight.coded else coded.grid.decode(coded.codes)
                self._linear("QuantizeLinear", self._store(weight.name, values), codes, codes.name)
            else:
                self._arrays[codes.name] = coded.codes
            self._shared[weight, "codes"] = codes
        found: _Codes = self._shared[weight, "codes"]
        return found

    def _weight(self, weight: Weight, coded: Coded | None) -> str:
        """Its values, as floats."""
        if weight not in self._shared:
            name = (
                self._tensors.fresh(f"{weight.name}_dequantized") if coded else self._store(weight.name, weight.exact)
            )
            self._shared[weight] = self._dequantise(self._stored(weight, coded), name) if coded else name
        return str(self._shared[weight])

    def _by_arithmetic(self, codes: str, grid: Grid, scale: str, zero: str, result: str) -> str:
        """Dequantises in the dynamic format's own operators, which every opset has. `zero` is a float, or empty."""
        to = helper.np_dtype_to_tensor_dtype(grid.scale.dtype)
        values = self._node("Cast", [codes], [self._tensors.fresh(f"{result}_unscaled")], to=to)
        if zero:
            values = self._node("Sub", [values, zero], [self._tensors.fresh(f"{result}_centred")])
        return self._node("Mul", [values, scale], [result])

    def _spread(self, weight: Weight, coded: Coded) -> tuple[str, str]:
        """Its scale and its zero point, as floats that broadcast to it."""
        if (weight, "spread") not in self._shared:
            grid = coded.grid
            zeros = grid.zero if np.ptp(grid.zero.astype(np.float32)) else grid.zero.reshape(-1)[:1]
            scale, zero = (
                grid.spread(each, coded.codes.shape).astype(grid.scale.dtype) for each in (grid.scale, zeros)
            )
            names = self._store(f"{weight.name}_scales", scale), self._store(f"{weight.name}_zeros", zero)
            self._shared[weight, "spread"] = names[0], names[1] if zero.any() else ""
        found: tuple[str, str] = self._shared[weight, "spread"]
        return found

    def _table(self, op: Op, mend: Mend, indices: str) -> None:
        assert op.weight
        coded, after = self._coded(op, mend), self._lifted.rounding_after(op)
        # onnxruntime gathers the codes of a QDQ table only while one grid stands on both sides of the Gather.
        as_it_was = not op.form and mend == KEPT and (not after or self._mend(after) == KEPT)
        by_rows = not op.attributes.get("axis")
        if coded and op.form in PACKED:
            self._packed_table(op, coded, indices)
        elif not coded or as_it_was or coded.grid.bits < 8 or coded.grid.block or not (by_rows or coded.grid.single):
            self._plain(op, [self._weight(op.weight, coded), indices])
        elif coded.grid.single:
            self._move(op, self._stored(op.weight, coded), [indices])
        else:

            def gathered(name: str) -> str:
                if not name or self._arrays[name].ndim < coded.codes.ndim:
                    return name
                return self._plain(op, [name, indices], [self._tensors.fresh(f"{name}_rows")])

            codes = self._plain(op, [self._stored(op.weight, coded).name, indices], [self._tensors.fresh(op.name)])
            scale, zero = map(gathered, self._spread(op.weight, coded))
            self._by_arithmetic(codes, coded.grid, scale, zero, op.outputs[0])

    def _packed(self, weight: Weight, coded: Coded) -> list[str]:
        if (weight, "packed") not in self._shared:
            data, zero = packing.pack(coded)
            parts = {f"Q{coded.grid.bits}": data, "scales": coded.grid.scale, "zero_points": zero}
            self._shared[weight, "packed"] = [
                "" if array is None else self._store(f"{weight.name}_{role}", array) for role, array in parts.items()
            ]
        return list(self._shared[weight, "packed"])

    def _packed_table(self, op: Op, coded: Coded, indices: str) -> None:
        assert op.weight
        grid, settings = coded.grid, {}
        if grid.bits < 8 and not op.settings["packed"]:
            data, scale, zero = self._stored(op.weight, coded).names
            zero = zero if grid.zero.astype(np.int8).any() else ""
        else:
            data, scale, zero = self._packed(op.weight, coded)
            rows = self._store(f"{data}_shape", np.array([len(coded.codes), -1], np.int64))
            data, settings = (
                self._node("Reshape", [data, rows], [self._tensors.fresh(f"{data}_rows")]),
                {"bits": grid.bits},
            )
        self._node(
            op.form, [data, indices, scale, zero], op.outputs, op.name, _CONTRIB, block_size=grid.block, **settings
        )

    # Products

    def _product(self, op: Op, mend: Mend, inputs: list[str]) -> None:
        coded = self._coded(op, mend) if op.weight else None
        smoothed = [self._smoothed(op, inputs[0], mend), *inputs[1:]] if mend.smooths else inputs
        if mend.activations is not Activations.APART:
            self._multiply(op, mend, coded, smoothed)
            return
        assert op.weight
        bulk, few, rest = (self._tensors.fresh(f"{op.outputs[0]}_{role}") for role in ("bulk", "outliers", "rest"))
        self._multiply(replace(op, outputs=[bulk]), mend, coded, smoothed)
        channels = self._calibration.outlying(op)
        rows = (op.weight.exact.T if op.transposed else op.weight.exact)[channels]
        self._node("Gather", [inputs[0], self._store(f"{op.name}_outliers", channels)], [few], axis=-1)
        self._node("MatMul", [few, self._store(f"{op.weight.name}_outliers", rows)], [rest])
        self._node("Add", [bulk, rest], op.outputs)

    def _multiply(self, op: Op, mend: Mend, coded: Coded | None, inputs: list[str]) -> None:
        if op.form in DYNAMIC and mend.in_bytes:
            return self._dynamic(op, coded, inputs)
        if op.weight and coded and op.form in PACKED:
            (rows, depth), grid = coded.codes.shape, coded.grid
            settings = {"N": rows, "K": depth, "bits": grid.bits, "block_size": grid.block}
            settings |= op.settings if mend.in_bytes else {"accuracy_level": 1}
            operands = [inputs[0], *self._packed(op.weight, coded), "", inputs[2]]
            self._node(op.form, operands, op.outputs, op.name, _CONTRIB, **settings)
            return None
        if op.weight and coded and op.form in DYNAMIC:
            result = self._tensors.fresh(f"{op.weight.name}_dequantized")
            scale, zero = self._spread(op.weight, coded)
            inputs[1] = self._by_arithmetic(self._stored(op.weight, coded).name, coded.grid, scale, zero, result)
        elif op.weight:
            inputs[1] = self._weight(op.weight, coded)
        if op.transposed:
            inputs[1] = self._transposed(inputs[1])
        if op.bias:
            inputs[2] = self._bias(op, mend, self._codes.get(inputs[0]), coded)
        if op.kind == "MatMul" and any(inputs[2:]):
            product = self._plain(op, inputs[:2], [self._tensors.fresh(f"{op.outputs[0]}_product")])
            self._node("Add", [product, inputs[2]], op.outputs)
        elif not self._fused(op, inputs):
            self._plain(op, inputs)
        return None

    def _transposed(self, name: str) -> str:
        return self._node("Transpose", [name], [self._tensors.fresh(f"{name}_transposed")])

    def _bias(self, op: Op, mend: Mend, first: _Codes | None, second: Coded | None) -> str:
        """In 32 bits, at the product of the operands' scales."""
        assert op.bias
        coded, exact = op.bias.coded, op.bias.exact
        if mend != KEPT:
            if not (first and first.grid.bits == 8 and second and second.grid.scale.size in (1, *exact.shape[-1:])):
                return self._store(op.bias.name, exact)
            scale = np.asarray(first.grid.scale * second.grid.scale * op.attributes.get("alpha", 1))
            grid = Grid(scale, np.zeros(scale.shape, np.int32), coded.grid.dtype, max(exact.ndim - 1, 0))
            coded = Coded(grid.encode(exact), grid)
        name = self._store(f"{op.bias.name}_codes", coded.codes)
        codes = self._parameters(name, coded.grid)
        return self._dequantise(replace(codes, zero=""), self._tensors.fresh(f"{op.bias.name}_dequantized"))

    def _dynamic(self, op: Op, coded: Coded | None, inputs: list[str]) -> None:
        if op.weight and coded:
            b, b_scale, b_zero = self._stored(op.weight, coded).names
            b = self._transposed(b) if op.transposed else b
            if op.kind == "Conv" and not coded.grid.single:
                b_scale = self._store(b_scale, coded.grid.scale.reshape(-1, *[1] * (coded.codes.ndim - 2)))
                b_zero = self._store(b_zero, np.asarray(coded.grid.zero[0]))
        else:
            b, b_scale, b_zero = self._measured(inputs[1])
        if op.form == "DynamicQuantizeMatMul":
            self._node(op.form, [inputs[0], b, b_scale, b_zero, inputs[2]], op.outputs, op.name, _CONTRIB)
            return
        a, a_scale, a_zero = self._measured(inputs[0])
        if op.form == "MatMulIntegerToFloat":
            self._node(op.form, [a, b, a_scale, b_scale, a_zero, b_zero, inputs[2]], op.outputs, op.name, _CONTRIB)
            return
        sums, scale = (self._tensors.fresh(f"{op.outputs[0]}_{role}") for role in ("sums", "scale"))
        self._node(op.form, [a, b, a_zero, b_zero], [sums], f"{op.name}_quant", **op.attributes)
        self._node("Mul", [a_scale, b_scale], [scale])
        floats = self._node("Cast", [sums], [self._tensors.fresh(f"{sums}_float")], to=onnx.TensorProto.FLOAT)
        self._node("Mul", [floats, scale], op.outputs)

    def _measured(self, source: str) -> list[str]:
        if (codes := self._codes.get(source)) and codes.grid.single and codes.grid.bits == 8:
            return codes.names
        if (source, "measured") not in self._shared:
            names = [self._tensors.fresh(f"{source}_{role}") for role in ("codes", "step", "zero")]
            self._node("DynamicQuantizeLinear", [source], names)
            self._shared[source, "measured"] = names
        return list(self._shared[source, "measured"])

    def _fused(self, op: Op, inputs: Sequence[str]) -> bool:
        """Writes the QOperator form, if the twin had it and the operands and the result still have 8-bit codes."""
        after = self._lifted.rounding_after(op) if op.form in FUSED else None
        after = after if after and self._mend(after).rounds and after in self._ops else None
        operands = [codes for name in inputs if (codes := self._codes.get(name)) and codes.grid.bits != 16]
        if not (after or op.form == "QGemm") or len(operands) < len(inputs):
            return False
        bias = [operands.pop().name] if op.kind in PRODUCTS and operands[2:] else []
        names = [name for codes in operands for name in codes.names]
        result = self._codes_of(after).names if after else [op.outputs[0], "", ""]
        if op.kind == "Gemm":
            names += [*(bias or [""]), *result[1:]]
        else:
            names = [*result[1:], *names] if op.kind == "Concat" else [*names, *result[1:], *bias]
        domain = "" if op.kind in ("Conv", "MatMul") else _CONTRIB
        self._node(op.form, names, result[:1], f"{op.name}_quant", domain, **op.attributes, **op.settings)
        return True

    # Nodes and constants

    def _plain(self, op: Op, inputs: Sequence[str], outputs: Sequence[str] = ()) -> str:
        self.unfused += [op] * (op.form not in ("", ON_CODES))
        attributes = {} if op.proto else op.attributes
        kind, domain = (op.proto.op_type, op.proto.domain) if op.proto else (op.kind, "")
        result = self._node(kind, inputs, outputs or op.outputs, op.name, domain, **attributes)
        node = self._nodes.pop()[0]
        node.attribute.extend(op.proto.attribute if op.proto else ())
        self._nodes.append((node, op.captures))
        constants = [self._lifted.constants.get(name) for name in inputs[1:]]
        if op.kind == "DequantizeLinear" and not op.proto and constants[0] is not None and constants[1] is not None:
            self._codes[result] = _Codes(
                inputs[0], inputs[1], inputs[2], Grid(constants[0], constants[1], constants[1].dtype)
            )
        return result

    def _parameters(self, name: str, grid: Grid) -> _Codes:
        return _Codes(name, self._store(f"{name}_scale", grid.scale), self._store(f"{name}_zero", grid.zero), grid)

    def _dequantise(self, codes: _Codes, result: str) -> str:
        self._codes[result] = codes
        return self._linear("DequantizeLinear", codes.name, codes, result)

    def _linear(self, kind: str, source: str, codes: _Codes, result: str, name: str = "") -> str:
        grid = codes.grid
        attributes = ({} if grid.single else {"axis": grid.axis}) | ({"block_size": grid.block} if grid.block else {})
        domain = _CONTRIB if grid.bits in (4, 16) and self._lifted.opset < _SIXTEEN_BITS else ""
        return self._node(kind, [source, codes.scale, codes.zero], [result], name, domain, **attributes)

    def _store(self, wish: str, array: Array) -> str:
        self._arrays[name := self._tensors.fresh(wish)] = array
        return name

    def _node(
        self,
        kind: str,
        inputs: Sequence[str],
        outputs: Sequence[str],
        name: str = "",
        domain: str = "",
        /,
        **given: Any,
    ) -> str:
        inputs = list(inputs)
        while inputs and not inputs[-1]:
            inputs.pop()
        label = self._labels.fresh(name or f"{outputs[0]}/{kind}")
        self._nodes.append((helper.make_node(kind, inputs, outputs, label, domain=domain or None, **given), ()))
        return outputs[0]
