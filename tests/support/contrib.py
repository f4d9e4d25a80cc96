"""One node of onnxruntime's own, on the GPU and on onnxruntime."""

import numpy as np
import pytest
from onnx import helper

import onnxscope
from tests.support.graphs import assert_same, model_of, on_onnxruntime

FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float16])


def contrib(op, *inputs, outputs="y", constants=(), **attributes):
    """A model and its feeds. An input of None is omitted, as is an output spelled `-`; `constants` are positions."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    feeds = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    weights = {names[i]: feeds.pop(names[i]) for i in constants if names[i]}
    results = [letter.strip("-") for letter in outputs]
    domain = "" if op == "SimplifiedLayerNormalization" else "com.microsoft"
    node = helper.make_node(op, names, results, domain=domain, **attributes)
    return model_of([node], feeds, filter(None, results), weights, opset=21), feeds


def on_gpu(model, feeds):
    return list(onnxscope.run(model, feeds, on="gpu", strict=True).values())


def check(op, *inputs, **settings):
    """Within a few units in the last place of the result's largest value, as these are all sums that may cancel."""
    model, feeds = contrib(op, *inputs, **settings)
    expected = on_onnxruntime(model, feeds)
    for actual, wanted in zip(on_gpu(model, feeds), expected, strict=True):
        largest = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
        assert_same(actual, wanted, 0, largest * (2e-3 if wanted.dtype == np.float16 else 4e-6))
    return expected


def falls_back(reason, op, *inputs, **settings):
    with pytest.raises(onnxscope.OnnxscopeError, match=f"would fall back.*{reason}"):
        on_gpu(*contrib(op, *inputs, **settings))


def perhaps(rng, value):
    return value if rng.random() < 0.5 else None


def spoiled(x, value, *index):
    x = x.copy()
    x[index] = value
    return x
