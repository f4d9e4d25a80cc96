"""RNN, GRU and LSTM: one product with W for all steps, then a product with R and a cell kernel for each."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import broadcast_strides, check_shapes, strides_of
from onnxscope.backends.gpu.ops.movement.strided import copy, full, permute
from onnxscope.backends.gpu.ops.product.multiply import multiply
from onnxscope.backends.gpu.ops.product.operands import Matrices
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Shape

# Each with the defaults of the parameters that it takes: alpha, then beta.
_ACTIVATIONS: dict[str, tuple[str, tuple[float, ...]]] = {
    "relu": ("nan_max(x, T(0))", ()),
    "tanh": ("ieee_tanh(x)", ()),
    "sigmoid": ("sigmoid(x)", ()),
    "affine": ("alpha * x + beta", (1, 0)),
    "leakyrelu": ("signbit(x) ? alpha * x : x", (0.01,)),
    "thresholdedrelu": ("is_nan(x) || x >= alpha ? x : T(0)", (1,)),
    "scaledtanh": ("alpha * ieee_tanh(beta * x)", (1, 1)),
    "hardsigmoid": ("nan_min(nan_max(alpha * x + beta, T(0)), T(1))", (0.2, 0.5)),
    "elu": ("signbit(x) ? alpha * expm1(x) : x", (1,)),
    "softsign": ("ieee_div(x, T(1) + abs(x))", ()),
    "softplus": ("nan_max(x, T(0)) + log1p(ieee_exp(-abs(x)))", ()),
}
_DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}


class _Cell(NamedTuple):
    gates: int
    states: int
    activations: tuple[str, ...]


_CELLS = {
    "RNN": _Cell(1, 1, ("tanh",)),
    "GRU": _Cell(3, 1, ("sigmoid", "tanh")),
    "LSTM": _Cell(4, 2, ("sigmoid", "tanh", "tanh")),
}


def _register(name: str, cell: _Cell) -> None:
    @op(name, since=7)
    def recurrent(
        gpu: Device,
        x: GpuTensor,
        w: GpuTensor,
        r: GpuTensor,
        b: GpuTensor | None = None,
        sequence_lens: GpuTensor | None = None,
        initial_h: GpuTensor | None = None,
        initial_c: GpuTensor | None = None,
        p: GpuTensor | None = None,
        *,
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
        activations: Sequence[str] = (),
        clip: float = math.inf,
        direction: str = "forward",
        hidden_size: int | None = None,
        input_forget: int = 0,
        layout: int = 0,
        linear_before_reset: int = 0,
    ) -> list[GpuTensor]:
        if direction not in _DIRECTIONS:
            raise Invalid(f"direction must be one of {', '.join(_DIRECTIONS)}, not {direction!r}")
        if x.rank != 3 or r.rank != 3:
            raise Invalid(f"X and R must have rank 3, not {x.rank} and {r.rank}")
        steps, batch = x.shape[1::-1] if layout else x.shape[:2]
        ways, hidden = _DIRECTIONS[direction], r.shape[2] if hidden_size is None else hidden_size
        width, state, order = cell.gates * hidden, (ways, batch, hidden), (1, 0, 2) if layout else (0, 1, 2)
        given_state = tuple(state[axis] for axis in order)
        check_shapes(
            W=(w, (ways, width, x.shape[2])),
            R=(r, (ways, width, hidden)),
            B=(b, (ways, 2 * width)),
            sequence_lens=(sequence_lens, (batch,)),
            initial_h=(initial_h, given_state),
            initial_c=(initial_c, given_state),
            P=(p, (ways, 3 * hidden)),
        )
        functions, parameters = _activations(cell, ways, activations, activation_alpha, activation_beta)

        xw = gpu.empty((*x.shape[:2], ways * width), x.dtype)
        multiply(gpu, xw, Matrices(x, 1, steps * batch, x.shape[2]), Matrices(w, 1, ways * width, x.shape[2]))
        recurrence = Matrices(r, ways, width, hidden).widened(gpu)
        y = gpu.empty((batch, steps, ways, hidden) if layout else (steps, *state), x.dtype)
        y_strides = [strides_of(y.shape)[axis] for axis in ((1, 2, 0) if layout else (0, 1, 2))]
        states = [_state(gpu, x, state, given, order) for given in (initial_h, initial_c)[: cell.states]]
        reads = {
            "xw": xw,
            "bias": b or full(gpu, (ways, 2 * width), np.zeros((), x.dtype)),
            "lengths": sequence_lens or full(gpu, (batch,), np.array(steps, np.int32)),
            "p": p or r,
        }
        if sequence_lens:
            gpu.launch(
                "ops/recurrence/lengths.glsl",
                reads={"lengths": sequence_lens},
                writes={"fault": gpu.fault_flag(f"sequence_lens must be from 0 to {steps}")},
                threads=batch,
                uniforms={"steps": steps},
            )
        uniforms = {
            "dims": (steps, *state),
            "x_strides": [strides_of(xw.shape)[axis] for axis in order[:2]],
            "bound": clip,
            "parameters": parameters,
        }

        def times_r(h: GpuTensor) -> GpuTensor:
            return multiply(gpu, gpu.empty((ways, batch, width), x.dtype), Matrices(h, *state), recurrence)

        def advance(step: int, reset: str, into: GpuTensor, strides: Sequence[int], **products: GpuTensor) -> None:
            mode = (step, direction == "reverse", p is not None, input_forget)
            gpu.launch(
                "ops/recurrence/recurrent.glsl",
                reads=reads | products,
                writes={"y": into, **dict(zip("hc", states, strict=False))},
                threads=states[0].size,
                defines={"GATES": cell.gates, "RESET": f"RESET_{reset}", **functions},
                uniforms={**uniforms, "y_strides": strides, "mode": mode},
            )

        for step in range(steps):
            hr = times_r(states[0])
            if name == "GRU" and not linear_before_reset:
                reset = gpu.empty(state, x.dtype)
                advance(step, "ONLY", reset, (0, batch * hidden, hidden), hr=hr)
                advance(step, "DONE", y, y_strides, hr=hr, reset_r=times_r(reset))
            else:
                advance(step, "AFTER", y, y_strides, hr=hr)
        return [y, *(permute(gpu, final, order) for final in states)]


for _name, _cell in _CELLS.items():
    _register(_name, _cell)


def _state(gpu: Device, x: GpuTensor, shape: Shape, given: GpuTensor | None, order: Sequence[int]) -> GpuTensor:
    """Always a fresh tensor, since the steps write to it."""
    state, source = gpu.empty(shape, x.dtype), given or gpu.tensor(np.zeros((), x.dtype))
    strides = broadcast_strides(source.shape, 3)
    copy(gpu, shape, source, [strides[axis] for axis in order], 0, state, strides_of(shape), 0)
    return state


def _activations(
    cell: _Cell, ways: int, names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> tuple[dict[str, str], list[list[float]]]:
    """The expressions F, G and H, and the alpha and beta of each in each direction."""
    count = len(cell.activations)
    names = [name.lower() for name in names or cell.activations * ways]
    if len(names) not in (count * ways, count * 2) or not _ACTIVATIONS.keys() >= set(names):
        raise Invalid(f"activations must be {count * ways} of {', '.join(_ACTIVATIONS)}, not {', '.join(names)}")
    supplies, parameters = (iter(alphas), iter(betas)), [[0.0, 0.0] for _ in range(6)]
    for position, name in enumerate(names):
        for which, default in enumerate(_ACTIVATIONS[name][1]):
            parameters[position // count * 3 + position % count][which] = next(supplies[which], default)
    functions = dict.fromkeys("FGH", "x")
    for position, key in enumerate("FGH"[:count]):
        first, last = (_ACTIVATIONS[names[way * count + position]][0] for way in (0, ways - 1))
        functions[key] = first if first == last else f"direction == 0 ? ({first}) : ({last})"
    return functions, parameters
