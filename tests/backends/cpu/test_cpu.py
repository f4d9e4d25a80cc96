import subprocess
import sys

import numpy as np
import pytest
from onnx import helper

import onnxscope
from tests.support.graphs import assert_same, model_of, on_onnxruntime, one_node, ramp, run_node

BIG, SMALL = np.iinfo(np.int64).max, np.iinfo(np.int64).min
SQUARE = np.float32([[[[1, 2], [3, 4]]]])
DOUBLE = np.float32([1, 1, 2, 2])
both = pytest.mark.parametrize("on", ["cpu", "numpy"])


@both
@pytest.mark.parametrize(
    ("start", "end", "step", "expected"),
    [(1, BIG, 1, [1, 2, 3, 4]), (-1, SMALL, -1, [4, 3, 2, 1, 0]), (-1, BIG, -1, []), (-9, SMALL, -1, [0])],
)
def test_slice_clamps_as_specified(on, start, end, step, expected):
    assert run_node("Slice", ramp(5), [start], [end], [0], [step], on=on).tolist() == expected


@both
def test_cases_that_onnx_reference_gets_wrong(on):
    zeros = np.zeros((2, 3, 4), np.float32)
    assert_same(run_node("Softmax", zeros, opset=11, on=on), zeros + 1 / 12)
    assert_same(run_node("Softmax", zeros, opset=13, on=on), zeros + 1 / 4)
    pooled = run_node(
        "AveragePool", ramp(1, 1, 5) + 1, kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1, on=on
    )
    assert pooled.ravel().tolist() == [1.5, 3.5, 5]
    for op, opset in (("Upsample", 9), ("Resize", 10)):
        rows = run_node(op, SQUARE, DOUBLE, opset=opset, mode="linear", on=on)[0, 0, :2]
        assert rows.tolist() == [[1, 1.5, 2, 2], [2, 2.5, 3, 3]]


def _old_nodes(random):
    x = random.standard_normal((2, 3, 5, 4), np.float32)
    channel = [random.uniform(0.5, 2, 3).astype(np.float32) for _ in range(4)]
    yield one_node("BatchNormalization", x, *channel, opset=11)
    for op in ("Softmax", "LogSoftmax", "Hardmax"):
        yield one_node(op, x, opset=11, axis=int(random.integers(-4, 4)))
    yield one_node("DequantizeLinear", np.uint8([0, 7, 255]), np.float32(0.5), np.uint8(3), opset=11)
    yield one_node("Upsample", x, opset=7, scales=[1.0, 1.0, 1.5, 2.5])
    yield one_node("Resize", x, np.float32([1, 1, *random.choice([0.4, 0.75, 1.5], 2)]), opset=10)
    yield one_node("Scatter", ramp(3), [2], np.float32([9]), opset=9)
    yield one_node(
        "AveragePool",
        x,
        opset=19,
        kernel_shape=[3, 2],
        strides=random.integers(1, 4, 2).tolist(),
        pads=random.integers(0, 2, 4).tolist(),
        ceil_mode=int(random.integers(2)),
        count_include_pad=int(random.integers(2)),
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_corrected_reference_agrees_with_onnxruntime(seed):
    for model, feeds in _old_nodes(np.random.default_rng(seed)):
        assert_same(onnxscope.run(model, feeds, on="numpy")["y0"], on_onnxruntime(model, feeds)[0])


@both
def test_stft_of_a_signal_without_its_last_axis(on):
    signal = np.sin(ramp(1, 16))
    spectra = np.fft.rfft(signal.reshape(2, 8))
    expected = np.stack([spectra.real, spectra.imag], -1)[None].astype(np.float32)
    assert_same(run_node("STFT", signal, 8, None, 8, opset=17, on=on), expected, atol=1e-5)


def test_what_onnxruntime_lacks_runs_on_the_reference_and_says_so():
    model, feeds = one_node("Abs", np.float32([-2]).astype(helper.tensor_dtype_to_np_dtype(16)))
    (step,) = onnxscope.compare(model, feeds, b="cpu").nodes[0].steps
    assert "onnx.reference" in step.a.execution.reason and step.a.outputs[0].statistics.maximum == 2


def test_a_node_that_cannot_run_is_named_with_its_inputs():
    model = model_of([helper.make_node("MatMul", ["x", "x"], ["y"], "project")], {"x": ramp(2, 3)}, ["y"])
    with pytest.raises(onnxscope.NodeError, match=r"project \(MatMul\) cannot run on float32 2×3, float32 2×3: \w"):
        onnxscope.run(model, {"x": ramp(2, 3)}, on="cpu")


def test_telemetry_is_off_and_the_callers_onnxruntime_still_works():
    program = """
import os, sys
del os.environ["ORT_DISABLE_TELEMETRY"]
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ["ORT_DISABLE_TELEMETRY"])
sys.addaudithook(watch)
import onnxscope
from onnxscope_resources import demo
ours = onnxscope.run(demo.build(), demo.inputs(), on="cpu")["stylised"]
import onnxruntime
(theirs,) = onnxruntime.InferenceSession(demo.build().SerializeToString()).run(None, demo.inputs())
print(abs(ours - theirs).max() < 1e-4, "PySide6" in sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["1", "True", "False"]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "mean", "deviation"),
    [
        ("RandomNormal", [], {"shape": [20_000], "mean": 2.0, "scale": 3.0}, 2, 3),
        ("RandomUniformLike", [np.zeros(20_000, np.float32)], {"low": -1.0, "high": 1.0}, 0, 3**-0.5),
        ("Bernoulli", [np.full(20_000, 0.2, np.float32)], {}, 0.2, 0.4),
        ("Multinomial", [np.log(np.float32([[0.8, 0.2]]))], {"sample_size": 20_000}, 0.2, 0.4),
        ("Dropout", [np.ones(20_000, np.float32), np.float32(0.5), True], {}, 1, 1),
    ],
)
def test_random_operators_have_their_distribution_and_are_the_same_in_every_lane(
    op, inputs, attributes, mean, deviation
):
    model, feeds = one_node(op, *inputs, **attributes)
    drawn = onnxscope.run(model, feeds, on="cpu")["y0"]
    assert (drawn.mean(), drawn.std()) == pytest.approx((mean, deviation), abs=0.03 * deviation)
    assert_same(onnxscope.run(model, feeds, on="gpu")["y0"], drawn, rtol=0, atol=0)


@both
@pytest.mark.parametrize(("opset", "dtype"), [(7, np.float32), (10, bool), (13, bool)])
def test_dropout_keeps_every_element_in_inference(on, opset, dtype):
    kept, mask = run_node("Dropout", ramp(3), opset=opset, outputs=2, on=on)
    assert_same(kept, ramp(3))
    assert_same(mask, np.ones(3, dtype))
