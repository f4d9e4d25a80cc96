"""RNN, GRU and LSTM. onnx.reference ignores their lengths, `clip`, `input_forget` and activations."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from onnxscope.backends.cpu.corrections.table import corrects
from onnxscope.model import Node
from onnxscope.tensors import Array

# Each with the defaults of the parameters that it takes: alpha, then beta.
_ACTIVATIONS: Mapping[str, tuple[Callable[..., Any], tuple[float, ...]]] = {
    "relu": (lambda x: np.maximum(x, 0), ()),
    "tanh": (np.tanh, ()),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), ()),
    "affine": (lambda a, b, x: a * x + b, (1, 0)),
    "leakyrelu": (lambda a, x: np.where(x < 0, a * x, x), (0.01,)),
    "thresholdedrelu": (lambda a, x: np.where(x < a, 0, x), (1,)),
    "scaledtanh": (lambda a, b, x: a * np.tanh(b * x), (1, 1)),
    "hardsigmoid": (lambda a, b, x: np.clip(a * x + b, 0, 1), (0.2, 0.5)),
    "elu": (lambda a, x: np.where(x < 0, a * np.expm1(x), x), (1,)),
    "softsign": (lambda x: x / (1 + np.abs(x)), ()),
    "softplus": (lambda x: np.logaddexp(x, 0), ()),
}
_DEFAULTS = {"RNN": ("tanh",), "GRU": ("sigmoid", "tanh"), "LSTM": ("sigmoid", "tanh", "tanh")}
_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


@corrects(*_DEFAULTS)
def layer(node: Node, *values: Array | None) -> tuple[Array, ...]:
    """A sequence's outputs past its length are 0, and so is the last state of one with no steps."""
    wide: list[Any] = [None if value is None else value.astype(np.float64) for value in values]
    x, w, r, bias, lengths, h0, c0, peepholes = (wide + [None] * 5)[:8]
    if batch_first := node.attributes.get("layout"):
        x, h0, c0 = (None if value is None else value.swapaxes(0, 1) for value in (x, h0, c0))
    (steps, batch, _), directions = x.shape, _BACKWARDS[node.attributes.get("direction", "forward")]
    y, functions = np.zeros((steps, len(directions), batch, r.shape[2])), _activations(node)
    h, c = (np.zeros(y.shape[1:]) if state is None else state for state in (h0, c0))
    lengths = np.full((batch, 1), steps) if lengths is None else lengths.reshape(batch, 1)
    if lengths.min(initial=0) < 0 or lengths.max(initial=0) > steps:
        raise ValueError(f"a sequence length is outside 0 to {steps}")
    for d, backwards in enumerate(directions):
        own = [next(functions) for _ in _DEFAULTS[node.op]]
        input_bias, state_bias = np.zeros((2, w.shape[1])) if bias is None else np.split(bias[d], 2)
        peeks = np.zeros(3) if peepholes is None else np.split(peepholes[d], 3)
        for t in range(steps)[:: -1 if backwards else 1]:
            new = _cell(node, own, x[t] @ w[d].T + input_bias, r[d], state_bias, peeks, h[d], c[d])
            h[d], c[d] = np.where(t < lengths, new, (h[d], c[d]))
            y[t, d] = np.where(t < lengths, h[d], 0)
    h, c = np.where(lengths > 0, (h, c), 0)
    results = (y.transpose(2, 0, 1, 3), h.swapaxes(0, 1), c.swapaxes(0, 1)) if batch_first else (y, h, c)
    return tuple(result.astype(np.asarray(values[0]).dtype) for result in results)


def _activations(node: Node) -> Iterator[Callable[[Array], Array]]:
    """Only those that take an alpha or a beta use one up."""
    get = node.attributes.get
    given = iter(get("activation_alpha", ())), iter(get("activation_beta", ()))
    for name in get("activations") or _DEFAULTS[node.op] * 2:
        function, defaults = _ACTIVATIONS[name.lower()]
        yield partial(function, *map(next, given, defaults))


def _cell(
    node: Node, functions: list[Any], driven: Array, r: Array, bias: Array, peeks: Any, h: Array, c: Array
) -> tuple[Array, Array]:
    """One step. `driven` is what the input adds to each gate."""
    get = node.attributes.get

    def gate(which: int, total: Array) -> Any:
        return functions[which](total.clip(-get("clip", np.inf), get("clip", np.inf)))

    fed_back = h @ r.T + bias
    if node.op == "RNN":
        return gate(0, driven + fed_back), c
    if node.op == "GRU":
        update, reset, _ = np.split(gate(0, driven + fed_back), 3, -1)
        last = slice(2 * h.shape[1], None)
        recalled = reset * fed_back[:, last] if get("linear_before_reset") else (reset * h) @ r[last].T + bias[last]
        return (1 - update) * gate(1, driven[:, last] + recalled) + update * h, c
    enter, leave, keep, fresh = np.split(driven + fed_back, 4, -1)
    enter = gate(0, enter + peeks[0] * c)
    c = (1 - enter if get("input_forget") else gate(0, keep + peeks[2] * c)) * c + enter * gate(1, fresh)
    return gate(0, leave + peeks[1] * c) * functions[2](c), c
