import itertools
import threading

import moderngl
import numpy as np
import pytest
from onnx import helper, numpy_helper

import onnxscope
from onnxscope.analysis.profile import profile
from onnxscope.backends.gpu import device as device_module
from onnxscope.backends.gpu.backend import GpuBackend
from onnxscope.backends.gpu.context import current_device
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.inputs import prepare
from onnxscope.lanes.history import History
from onnxscope.lanes.lane import Lane
from onnxscope.model import load
from tests.support.graphs import assert_same, model_of, on_onnxruntime, one_node, ramp, run_node
from tests.support.planting import plant

node = helper.make_node
X = {"x": ramp(2, 3)}


def placements(report):
    return [entry.placement["b"] for entry in report.nodes]


def test_an_operator_without_a_kernel_falls_back_visibly():
    nodes = [node("Neg", ["x"], ["t"]), node("Scaler", ["t"], ["y"], domain="ai.onnx.ml", scale=[2.0], offset=[0.0])]
    model = model_of(nodes, X, ["y"])
    report = onnxscope.compare(model, X)
    assert (report.verdict, placements(report)) == ("match", ["gpu", "fallback"])
    assert report.nodes[1].local_error is None and "1 node fell back" in report.headline
    with pytest.raises(onnxscope.FallbackError, match=r"no GPU kernel for ai\.onnx\.ml\.Scaler"):
        onnxscope.run(model, X, strict=True)


def test_a_kernel_that_crashes_falls_back_visibly(monkeypatch):
    plant(monkeypatch, {"Neg#0": lambda y: 1 / 0})
    (step,) = onnxscope.compare(*one_node("Neg", ramp(3))).nodes[0].steps
    assert step.fell_back and "ZeroDivisionError" in step.b.execution.reason


def test_only_small_shape_arithmetic_runs_on_the_host():
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Mul", ["shape", "twenty"], ["larger"]),
        node("ConstantOfShape", ["shape"], ["few"]),
        node("ConstantOfShape", ["larger"], ["many"]),
        node("Add", ["x", "few"], ["y"]),
    ]
    report = onnxscope.compare(model_of(nodes, X, ["y", "many"], {"twenty": np.int64(20)}), X)
    assert (report.verdict, placements(report)) == ("match", ["host", "host", "host", "gpu", "gpu"])


def test_half_precision_rounds_every_result_as_numpy_does():
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(np.float32)
    x = np.concatenate([halves, -halves, [np.nan]], dtype=np.float32)
    for factor in np.float32([1.5, 1 + 2**-10, 2**-3]):
        with np.errstate(over="ignore"):
            expected = (x * factor).astype(np.float16).astype(np.float32)
        assert_same(run_node("Mul", x, factor, on="gpu-fp16"), expected, rtol=0, atol=0)


def test_half_precision_rounds_inputs_weights_and_constants():
    third = np.float32([1 / 3])
    nodes = [node("Constant", [], ["c"], value=numpy_helper.from_array(third))]
    nodes += [node("Sub", [name, "near"], [f"{name}_"]) for name in "xwc"]
    model = model_of(nodes, {"x": third}, ["x_", "w_", "c_"], {"w": third, "near": np.float32(np.float16(1 / 3))})
    assert [y.item() for y in onnxscope.run(model, {"x": third}, on="gpu-fp16").values()] == [0, 0, 0]


def test_half_precision_shows_the_overflow_that_a_whole_model_run_hides():
    feeds = {"x": np.float32([300])}
    model = model_of([node("Mul", ["x", "x"], ["t"]), node("Sqrt", ["t"], ["y"])], feeds, ["y"])
    assert onnxscope.run(model, feeds, on="gpu-fp16")["y"].item() == np.inf


@pytest.mark.parametrize("source", ["weight", "input", "computed"])
def test_half_precision_leaves_resize_scales_exact(source):
    scales = np.float32([1, 1, 1, 1.0004])  # 1.0 in float16
    feeds = {"x": np.ones((1, 1, 1, 5000), np.float32)} | ({"s": scales} if source == "input" else {})
    weights = {"weight": {"s": scales}, "computed": {"h": scales / 2}}.get(source)
    nodes = [node("Add", ["h", "h"], ["s"])] if source == "computed" else []
    model = model_of([*nodes, node("Resize", ["x", "", "s"], ["y"])], feeds, ["y"], weights)
    assert (
        onnxscope.run(model, feeds, on="gpu-fp16")["y"].shape
        == on_onnxruntime(model, feeds)[0].shape
        != (1, 1, 1, 5000)
    )
    assert onnxscope.compare(model, feeds, b="gpu-fp16").suspects == []


def test_a_second_run_reuses_programs_and_buffers():
    device, chain = current_device(), [node("Add", [f"t{i}", "t0"], [f"t{i + 1}"]) for i in range(30)]
    feeds = {"t0": ramp(1000)}
    with onnxscope.Debugger(model_of(chain, feeds, ["t30"]), feeds, a="gpu", b=None, memory=0) as debugger:
        debugger.jump(5)
        programs, allocated = len(device.programs), device.pool.allocated
        last = debugger.run()
        assert (len(device.programs), device.pool.allocated, last.timing("a").compile) == (programs, allocated, 0)
        assert_same(debugger.tensor("t30"), 31 * ramp(1000))


def test_a_weight_that_is_read_only_when_rearranged_is_held_once_and_can_still_be_read():
    random, device = np.random.default_rng(0), current_device()
    feeds, w = {"x": random.standard_normal((1, 128, 4, 4), np.float32)}, random.standard_normal((128, 128, 3, 3), "f")
    model = model_of([node("Conv", ["x", "w"], ["y"]), node("Neg", ["w"], ["z"])], feeds, ["y", "z"], {"w": w})
    device.pool.trim()
    before = device.pool.allocated
    with onnxscope.Debugger(model, feeds, a="gpu", b=None) as debugger:
        debugger.step()
        device.pool.trim()
        assert w.nbytes <= device.pool.allocated - before < 1.5 * w.nbytes
        debugger.run()
        assert_same(debugger.tensor("y"), on_onnxruntime(model, feeds)[0], atol=1e-3)
        assert_same(debugger.tensor("z"), -w, rtol=0, atol=0)


def test_compile_and_transfer_are_timed_apart_from_the_kernel(monkeypatch):
    monkeypatch.setattr(current_device(), "programs", {})
    feeds = {"x": ramp(512, 512)}
    report = onnxscope.compare(model_of([node("Neg", ["x"], ["t"]), node("Neg", ["t"], ["y"])], feeds, ["y"]), feeds)
    first, second = (entry.timing("b") for entry in report.nodes)
    assert min(first.compile, first.transfer) > 0 == second.compile
    assert min(first.kernel, second.kernel) > 1e-7  # a timer that ignores the work reads 1 ns


def test_a_launch_past_the_group_limit_is_folded(monkeypatch):
    monkeypatch.setattr(device_module, "_MAX_GROUPS", 7)
    assert_same(run_node("Neg", ramp(100_003)), -ramp(100_003))


def test_a_tensor_past_the_stated_block_size_works_or_falls_back(monkeypatch):
    device = current_device()
    monkeypatch.setattr(device, "_reach", 1024)
    assert_same(run_node("Neg", ramp(5000)), -ramp(5000))
    monkeypatch.setattr(device, "_reaches", lambda buffer: False)
    report = onnxscope.compare(*one_node("Neg", ramp(50_000)))
    assert report.verdict == "inconclusive" and "past this driver's" in report.nodes[0].worst.b.execution.reason


@pytest.mark.parametrize("on", ["cpu", "gpu"])
@pytest.mark.parametrize(
    ("op", "inputs", "outputs"), [("Shape", 1, 2), ("Size", 1, 2), ("Shape", 0, 1), ("RandomUniformLike", 1, 2)]
)
def test_a_node_that_we_run_ourselves_is_refused_with_the_wrong_count_of_inputs_or_outputs(on, op, inputs, outputs):
    with pytest.raises(onnxscope.NodeError, match=f"{op}.* cannot run"):
        onnxscope.run(*one_node(op, *[ramp(3)] * inputs, outputs=outputs), on=on)


def test_each_thread_gets_a_device_of_its_own():
    results = []
    thread = threading.Thread(target=lambda: results.append(run_node("Neg", ramp(3))))
    thread.start()
    thread.join()
    assert results[0].tolist() == run_node("Neg", ramp(3)).tolist() == [0, -1, -2]


def test_the_callers_own_context_is_current_again_after_each_call():
    context = moderngl.create_context(standalone=True, backend="egl", libgl="libGL.so.1", libegl="libEGL.so.1")
    theirs = context.buffer(b"abcd")
    assert (run_node("Neg", ramp(3)).tolist(), theirs.read()) == ([0, -1, -2], b"abcd")
    with onnxscope.Debugger(*one_node("Neg", ramp(3))) as debugger:
        assert (debugger.step().time_us["b"] > 0, theirs.read()) == (True, b"abcd")
        assert (debugger.tensor("y0").tolist(), theirs.read()) == ([0, -1, -2], b"abcd")
    assert theirs.read() == b"abcd"
    context.release()


def test_an_upload_waits_for_the_dispatches_that_may_still_read_its_buffer(monkeypatch):
    """llvmpipe runs each dispatch at once, so only the order of the calls can show this there."""
    device, calls = current_device(), []
    for name in ("dispatch_compute", "finish", "buffer_sub_data", "copy_buffer_sub_data"):
        function = getattr(device.gl, name)
        monkeypatch.setattr(device.gl, name, lambda *given, name=name, f=function: calls.append(name) or f(*given))
    negated = pointwise(device, "-a", device.tensor(ramp(5000)))
    _ = device.tensor(ramp(5000)).buffer
    uploads = [before for before, call in itertools.pairwise(calls) if call.endswith("sub_data")]
    assert uploads and "dispatch_compute" not in uploads
    assert_same(negated.numpy(), -ramp(5000))


def test_blame_runs_in_our_context_though_the_callers_was_current_before_it():
    model, feeds = one_node("Mul", ramp(2000), ramp(2000))
    context = moderngl.create_context(standalone=True, backend="egl", libgl="libGL.so.1", libegl="libEGL.so.1")
    theirs = context.buffer(b"abcd")
    with onnxscope.Debugger(model, feeds, b="gpu-fp16") as debugger:
        assert (debugger.report().blame, theirs.read(), context.error) == (["Mul#0"], b"abcd", "GL_NO_ERROR")
    context.release()


def test_a_profile_wakes_the_gpu_between_its_warm_up_and_its_timed_runs(monkeypatch):
    model, feeds = one_node("Neg", ramp(3))
    loaded, backend, events = load(model), GpuBackend(), []
    monkeypatch.setattr(backend, "wake", lambda: events.append("Waking"))
    lane = Lane(loaded, backend, prepare(loaded, feeds), History(0))
    profile(lane, 2, 2, events.append)
    profile(lane, 0, 1, events.append)
    assert [event.split()[0] for event in events] == ["Warming", "Warming", "Waking", "Timing", "Timing", "Timing"]
