"""Reads the dynamic, QDQ, QOperator and packed formats into one. What it does not know stays as it is."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import helper

from onnxscope.analysis.half.convert import Names
from onnxscope.analysis.repair.quant import packing
from onnxscope.analysis.repair.quant.draft import opset_of
from onnxscope.analysis.repair.quant.grids import Coded, Grid
from onnxscope.analysis.repair.quant.lifted import FUSED, MOVES, ON_CODES, PRODUCTS, ROUND, Lifted, Op, Weight
from onnxscope.model import Model, Node
from onnxscope.model.graph import SHAPE_OPS
from onnxscope.tensors import Array, DType, is_float

_SUFFIX = re.compile(r"(_quantized|_quant|_Q\d|_QuantizeLinear)$")


class _Unknown(Exception):
    """A node is not in a form that can be lifted."""


def lift(twin: Model) -> Lifted:
    return _Lifter(twin).lifted()


def _coding(node: Node) -> tuple[str, str, str]:
    """The operand, the scale and the zero point of a QuantizeLinear or a DequantizeLinear."""
    return node.inputs[0], node.inputs[1], (*node.inputs, "")[2]


class _Lifter:
    def __init__(self, twin: Model) -> None:
        self._twin, self._graph = twin, twin.graph
        self._names = Names(name for graph in twin.graphs for name in (*graph.producers, *graph.consumers))
        self._fixed = {output.name for output in self._graph.outputs}
        self._fixed.update(
            name for node in self._graph.nodes for body in node.bodies.values() for name in body.captures
        )
        self._ops: list[Op] = []
        self._floats: dict[str, tuple[str, Grid]] = {}
        """For each tensor of codes, the float one that it stands for."""
        self._aliases: dict[str, str] = {}
        self._weights: dict[tuple[str, str], Weight] = {}
        self._decoded: dict[str, tuple[Weight, bool]] = {}
        """The tensors that are a weight, as codes or dequantised, and whether it is transposed."""
        self._made: set[str] = set()

    def lifted(self) -> Lifted:
        readers: dict[str, Callable[[Node], None]] = {
            "QuantizeLinear": self._quantise,
            "DequantizeLinear": self._dequantise,
            "MatMulIntegerToFloat": self._fused_dynamic,
            "DynamicQuantizeMatMul": self._fused_dynamic,
            "Mul": self._dynamic,
            "MatMulNBits": self._packed_product,
            "GatherBlockQuantized": self._packed_table,
            **dict.fromkeys(FUSED, self._fused),
            **dict.fromkeys((*MOVES, "Cast"), self._move),
        }
        for node in (node for node in self._graph.nodes if not node.is_constant):
            try:
                (readers.get(node.op, self._plain) if node.domain in ("", "com.microsoft") else self._plain)(node)
            except _Unknown:
                self._plain(node)
            for name in self._fixed.intersection(node.outputs):
                if (found := self._read(name)) != name:
                    self._ops.append(Op(f"{name}/Identity", "Identity", [found], [name]))
        needed, ops = {output.name for output in self._graph.outputs}, []
        for op in reversed(self._ops):
            if needed.intersection(op.outputs):
                needed.update(op.reads)
                ops.append(op)
        return Lifted(self._twin, ops[::-1], self._graph.constants, opset_of(self._twin.skeleton))

    def _plain(self, node: Node) -> None:
        op = Op(node.name, node.kind, list(node.inputs), list(node.outputs), dict(node.attributes), node.proto)
        op.quantised = node.is_quantised
        op.captures = tuple(name for name in node.reads if name not in node.inputs)
        if node.kind in SHAPE_OPS and node.inputs[0] in self._floats:
            op.inputs = [self._floats[node.inputs[0]][0]]
        self._add(op)

    def _add(self, op: Op) -> None:
        """Gives a product or a Gather its weights, and any other node their values."""
        place = 1 if op.kind in PRODUCTS else 0
        if (op.kind in PRODUCTS or op.kind == "Gather") and op.inputs[place] in self._decoded:
            weight, transposed = self._decoded[op.inputs[place]]
            if op.kind == "MatMul" or not transposed:
                op.weight, op.transposed, op.inputs[place] = weight, transposed, ""
        bias = self._decoded.get(op.inputs[2]) if op.weight and op.inputs[2:] else None
        if bias and bias[0].coded.grid.bits == 32 and op.kind != "MatMul":  # A fused MatMul adds floats.
            op.bias, op.inputs[2] = bias[0], ""
        op.inputs = [self._read(name) for name in op.inputs]
        self._ops.append(op)

    def _read(self, name: str) -> str:
        """A weight's values, and the codes that an unknown node wants, are made only once they are asked for."""
        if name not in self._made and name in self._decoded:
            weight, transposed = self._decoded[name]
            upright = self._names.fresh(weight.name) if transposed else name
            self._ops.append(Op(f"{name}/Identity", "Identity", [""], [upright], weight=weight))
            self._ops += [Op(f"{name}/Transpose", "Transpose", [upright], [name])] * transposed
        elif name not in self._made and name in self._floats:
            self._ops.append(Op(f"{name}/Quantize", "QuantizeLinear", [self._floats[name][0]], [name]))
            self._ops[-1].grid = self._floats[name][1]
        self._made.add(name)
        return self._aliases.get(name, name)

    def _quantise(self, node: Node) -> None:
        stated = node.attributes.get("output_dtype")
        dtype = helper.tensor_dtype_to_np_dtype(stated) if stated else np.dtype(np.uint8)
        _, scale, zero = _coding(node)
        grid = self._grid(scale, zero, dtype, node.attributes.get("axis", 1), node)
        if self._constant(node.inputs[0]) is not None:
            raise _Unknown  # A weight, which is lifted where it is dequantised.
        self._round(self._read(node.inputs[0]), node.outputs[0], grid, node.name)

    def _round(self, source: str, codes: str, grid: Grid, name: str) -> None:
        result = self._float_of(codes, grid)
        self._ops.append(Op(name, ROUND, [source], [result], grid=grid, codes=codes))

    def _float_of(self, codes: str, grid: Grid) -> str:
        """It takes its name from the twin's DequantizeLinear, if there is one."""
        readers = (node for node in self._graph.consumers.get(codes, ()) if node.op == "DequantizeLinear")
        named = [node.outputs[0] for node in readers if self._agrees(node, grid)]
        name = max(named, key=self._fixed.__contains__) if named else self._names.fresh(f"{codes}_dequantized")
        self._floats[codes] = name, grid
        return name

    def _agrees(self, node: Node, grid: Grid) -> bool:
        with suppress(_Unknown):
            return grid.equals(self._grid(*_coding(node)[1:], grid.dtype))
        return False

    def _dequantise(self, node: Node) -> None:
        found = self._operand(*_coding(node), node.attributes.get("axis", 1), node)
        if found in self._decoded:
            self._decoded[node.outputs[0]] = self._decoded[found]
        else:
            self._aliases[node.outputs[0]] = found

    def _operand(self, codes: str, scale: str, zero: str, axis: int = 0, node: Node | None = None) -> str:
        """The name of the float tensor that these three stand for."""
        if codes in self._floats:
            name, grid = self._floats[codes]
            if grid.equals(self._grid(scale, zero, grid.dtype)):
                return name
            raise _Unknown
        maker = self._graph.producers.get(codes)
        if maker and maker.kind == "Transpose" and getattr(self._constant(maker.inputs[0]), "ndim", 0) == 2:
            upright = self._operand(maker.inputs[0], scale, zero, 1 - axis % 2)
            self._decoded[name := self._names.fresh(f"{codes}_dequantized")] = self._decoded[upright][0], True
            return name
        late = maker is not None and maker.op == "QuantizeLinear"
        stored = maker.inputs[0] if maker and late else codes
        name = self._names.fresh(f"{codes}_dequantized")
        if (values := self._constant(stored)) is None:
            if node:
                raise _Unknown
            self._ops.append(Op(name, "DequantizeLinear", [self._read(codes), scale, zero], [name]))
            return name
        if (stored, scale) not in self._weights:
            grid = self._grid(scale, zero, np.dtype(np.uint8) if late else values.dtype, axis, node)
            grid = replace(grid, axis=grid.axis % max(values.ndim, 1))
            coded = Coded(grid.encode(values) if late else values, grid)
            exact = values if late else grid.decode(values)
            self._weights[stored, scale] = Weight(_SUFFIX.sub("", stored), coded, exact, late)
        self._decoded[name] = self._weights[stored, scale], False
        return name

    def _move(self, node: Node) -> None:
        source = node.inputs[0]
        if node.kind == "Gather" and self._constant(source) is not None:
            self._table(node)
            return
        if source in self._decoded and node.kind == "Transpose" and node.attributes.get("perm", (1, 0)) == (1, 0):
            weight, transposed = self._decoded[source]
            if weight.exact.ndim == 2:
                self._decoded[node.outputs[0]] = weight, not transposed
                return
        if (
            source not in self._floats
            or not (grid := self._floats[source][1]).single
            or (node.kind == "MaxPool" and node.outputs[1:])
        ):
            raise _Unknown
        if node.kind == "Cast":
            if helper.tensor_dtype_to_np_dtype(node.attributes["to"]) != grid.dtype:
                raise _Unknown
            self._floats[node.outputs[0]] = self._floats[source]
            return
        inputs, outputs = [self._floats[source][0], *node.inputs[1:]], [self._float_of(n, grid) for n in node.outputs]
        self._add(Op(node.name, node.kind, inputs, outputs, dict(node.attributes), node.proto, form=ON_CODES))

    def _table(self, node: Node) -> None:
        """A Gather of codes. Whatever reads those takes their scale and their zero point next."""
        codes = node.outputs[0]
        readers = (each for each in self._graph.consumers.get(codes, ()) if each.op in ("DequantizeLinear", *FUSED))
        if not (reader := next(readers, None)):
            raise _Unknown
        scale, zero = (*reader.inputs[reader.inputs.index(codes) + 1 :], "")[:2]
        if not self._grid(scale, zero, np.dtype(np.uint8)).single:
            raise _Unknown
        table = self._operand(node.inputs[0], scale, zero)
        result = self._float_of(codes, self._decoded[table][0].coded.grid)
        self._add(Op(node.name, "Gather", [table, node.inputs[1]], [result], dict(node.attributes), form=ON_CODES))

    def _fused(self, node: Node) -> None:
        kind, attributes, given = FUSED[node.op], dict(node.attributes), (*node.inputs, "", "", "")
        if attributes.pop("channels_last", 0):
            raise _Unknown
        if kind == "Concat":
            starts, result = list(range(2, len(node.inputs), 3)), 0
        else:
            starts = [0, 3] if kind in ("Add", "Mul", *PRODUCTS) else [0]
            result = 3 * len(starts) + (kind == "Gemm")
        axis = 0 if kind == "Conv" or attributes.get("transB") else -1
        inputs = [self._operand(given[start], given[start + 1], given[start + 2], axis) for start in starts]
        if bias := {"Conv": given[8:9], "Gemm": given[6:7]}.get(kind, [""])[0]:
            inputs.append(self._integer_bias(bias, given[1], given[4], attributes.get("alpha", 1)))
        settings = {"opset": attributes.pop("opset")} if "opset" in attributes else {}
        if kind == "Softmax":
            attributes.setdefault("axis", -1)
        op = Op(_SUFFIX.sub("", node.name), kind, inputs, [node.outputs[0]], attributes, form=node.op)
        op.settings = settings
        grid = self._grid(given[result], given[result + 1], np.dtype(np.uint8)) if given[result] else None
        self._add(op)
        if grid:
            op.outputs = [self._names.fresh(_SUFFIX.sub("", node.outputs[0]))]
            self._round(op.outputs[0], node.outputs[0], grid, f"{op.outputs[0]}_QuantizeLinear")

    def _integer_bias(self, name: str, first: str, second: str, alpha: float) -> str:
        codes = self._known(name)
        scale = np.asarray(self._known(first).reshape(()) * self._known(second) * np.float32(alpha))
        grid = Grid(scale, np.zeros(scale.shape, np.int32), codes.dtype, max(codes.ndim - 1, 0))
        decoded = self._names.fresh(f"{name}_dequantized")
        self._decoded[decoded] = Weight(_SUFFIX.sub("", name), Coded(codes, grid), grid.decode(codes)), False
        return decoded

    def _dynamic(self, node: Node) -> None:
        """From its last node, which is Mul(Cast(MatMulInteger(...)), Mul(scale, scale))."""
        makers = {maker.kind: maker for name in node.inputs if (maker := self._graph.producers.get(name))}
        product = self._graph.producers.get(makers["Cast"].inputs[0]) if makers.keys() == {"Cast", "Mul"} else None
        if not product or product.kind not in ("ConvInteger", "MatMulInteger"):
            raise _Unknown
        a, b, a_zero, b_zero = (*product.inputs, "", "")[:4]
        scales = sorted(makers["Mul"].inputs, key=lambda name: self._maker(name) is not self._maker(a))
        kind = product.kind.removesuffix("Integer")
        inputs = [self._measured(a, scales[0], a_zero), self._second(b, scales[1], b_zero, -(kind == "MatMul"))]
        name = _SUFFIX.sub("", product.name)
        self._add(Op(name, kind, inputs, [node.outputs[0]], dict(product.attributes), form=product.kind))

    def _fused_dynamic(self, node: Node) -> None:
        given = (*node.inputs, "", "", "")
        if node.op == "DynamicQuantizeMatMul":
            inputs = [given[0], self._second(given[1], given[2], given[3], -1), given[4]]
        else:
            inputs = [self._measured(*given[0:5:2]), self._second(given[1], given[3], given[5], -1), given[6]]
        self._add(Op(_SUFFIX.sub("", node.name), "MatMul", inputs, [node.outputs[0]], form=node.op))

    def _measured(self, *operand: str) -> str:
        """The float input of the DynamicQuantizeLinear that gives these codes, this scale and this zero point."""
        maker = self._maker(operand[0])
        if self._constant(operand[1]) is not None:  # The codes come straight from an embedding, or a QuantizeLinear.
            return self._operand(operand[0], operand[1], operand[2])
        if not maker or maker.kind != "DynamicQuantizeLinear" or maker.outputs != operand:
            raise _Unknown
        return maker.inputs[0]

    def _second(self, codes: str, scale: str, zero: str, axis: int) -> str:
        if self._constant(scale) is None:
            return self._measured(codes, scale, zero)
        if (name := self._operand(codes, scale, zero, axis)) not in self._decoded:
            raise _Unknown
        return name

    def _packed_product(self, node: Node) -> None:
        x, data, scale, zero, order, bias = (*node.inputs, "", "", "")[:6]
        if order:
            raise _Unknown
        weight = self._packed(node, data, scale, zero, (node.attributes["N"], node.attributes["K"]))
        op = Op(_SUFFIX.sub("", node.name), "MatMul", [x, "", bias], [node.outputs[0]], form=node.op)
        op.weight, op.transposed = weight, True
        op.settings = {"accuracy_level": node.attributes.get("accuracy_level", 0)}
        self._add(op)

    def _packed_table(self, node: Node) -> None:
        data, indices, scale, zero = (*node.inputs, "")[:4]
        table, attributes = self._known(data), node.attributes
        if table.ndim != 2 or attributes.get("gather_axis", 0) % 2 or not attributes.get("quantize_axis", 1) % 2:
            raise _Unknown
        columns = table.shape[1] * (8 // attributes.get("bits", 4) if table.dtype == np.uint8 else 1)
        op = Op(_SUFFIX.sub("", node.name), "Gather", ["", indices], [node.outputs[0]], form=node.op)
        op.weight = self._packed(node, data, scale, zero, (len(table), columns))
        op.settings = {"packed": table.dtype == np.uint8}
        self._add(op)

    def _packed(self, node: Node, data: str, scale: str, zero: str, shape: tuple[int, int]) -> Weight:
        """An embedding may be tied to the last product, through a Reshape."""
        key, block = (self._base(data), self._base(scale)), node.attributes.get("block_size", 128)
        if key not in self._weights:
            codes, scales, zeros = self._known(data), self._known(scale), self._known(zero) if zero else None
            if codes.dtype == np.uint8:
                coded = packing.unpack(codes, scales, zeros, shape, node.attributes.get("bits", 4), block)
            else:
                zeros = np.zeros(scales.shape, codes.dtype) if zeros is None else zeros
                coded = Coded(codes, Grid(scales, zeros, codes.dtype, 1, block))
            self._weights[key] = Weight(_SUFFIX.sub("", key[0]), coded, coded.grid.decode(coded.codes))
        return self._weights[key]

    def _grid(self, scale: str, zero: str, dtype: DType, axis: int = 0, node: Node | None = None) -> Grid:
        """`dtype` is that of the codes if there is no zero point to tell it."""
        scales, block = self._known(scale), node.attributes.get("block_size", 0) if node else 0
        zeros = self._known(zero) if zero else np.zeros((), dtype)
        if is_float(zeros.dtype) or (not block and scales.size != max(scales.shape, default=1)):
            raise _Unknown
        if not block:
            scales, zeros = (each.reshape(-1 if each.size > 1 else ()) for each in (scales, zeros))
        return Grid(scales, np.broadcast_to(zeros, scales.shape), zeros.dtype, axis, block)

    def _known(self, name: str) -> Array:
        if (values := self._constant(name)) is None:
            raise _Unknown
        return values

    def _constant(self, name: str) -> Array | None:
        """Exporters put these three after a constant."""
        maker = self._maker(name)
        if name in self._graph.constants or not maker or maker.kind not in ("Cast", "Identity", "Reshape"):
            return self._graph.constants.get(name)
        operands: Sequence[Any] = [self._constant(each) for each in maker.inputs]
        if any(each is None for each in operands) or (maker.kind == "Reshape" and not operands[1].all()):
            return None
        if maker.kind == "Cast":
            return np.asarray(operands[0], helper.tensor_dtype_to_np_dtype(maker.attributes["to"]))
        return np.asarray(operands[0].reshape(operands[1]) if operands[1:] else operands[0])

    def _base(self, name: str) -> str:
        maker = self._maker(name)
        return self._base(maker.inputs[0]) if maker and maker.inputs else name

    def _maker(self, name: str) -> Node | None:
        return self._graph.producers.get(name)
