from contextlib import closing

import numpy as np
import pytest

import onnxscope
from onnxscope.analysis.verdict import scales
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.debugger import Stepper
from onnxscope.inputs import prepare
from onnxscope.lanes.history import Call, History, Slot
from onnxscope.model import load, make_node
from tests.support.control import node
from tests.support.graphs import model_of, ramp


@pytest.mark.parametrize(("op", "shape"), [("MatMul", (37,)), ("MatMul", (2, 3, 37)), ("Gemm", (3, 37))])
def test_a_heavy_weight_gives_the_same_scales_as_a_light_one(op, shape, monkeypatch):
    random = np.random.default_rng(0)
    x, weight = random.standard_normal(shape, np.float32), random.standard_normal((37, 50), np.float32)
    weight[:, 3], weight[:, 4], weight[5, 6] = 1e-9, 0, -1e4

    def measured():
        history, call = (
            History(1 << 20),
            Call(CpuBackend(), make_node(op, 2, 13), (Slot(x), Slot(weight, None, weight))),
        )
        history.execute(call)
        return scales.Scales(history).of(call.outputs[0])

    light = measured()
    monkeypatch.setattr(scales, "_HEAVY", 1000)
    monkeypatch.setattr(scales, "_BAND", 300)
    np.testing.assert_allclose(measured(), light, rtol=1e-5)
    assert light[..., 3].min() > 0.1 and not light[..., 4].any()


@pytest.mark.parametrize("seed", range(10))
def test_forgetting_the_sizes_that_one_node_reads_changes_no_other(seed):
    random, names, nodes = np.random.default_rng(seed), ["x"], []
    for i in range(30):
        op, arity = [("Add", 2), ("Sub", 2), ("Tanh", 1), ("Relu", 1), ("Identity", 1)][random.integers(5)]
        nodes.append(node(op, [names[-1], str(random.choice(names[-6:]))][:arity], [f"t{i}"]))
        names.append(f"t{i}")
    feeds, outputs = {"x": random.standard_normal((4, 8), np.float32)}, ["t29", "t22", "t25"]
    model = load(model_of(nodes, feeds, outputs))
    with closing(Stepper(model, prepare(model, feeds), "cpu", None, memory=1 << 20)) as stepper:
        list(stepper.run())
        keeps, forgets = scales.Scales(stepper.history), scales.Scales(stepper.history, model.graph)
        for slot in stepper.lanes["a"].outputs.values():
            np.testing.assert_array_equal(forgets.of(slot), keeps.of(slot))
        assert len(forgets._known) < len(keeps._known)


def test_a_fault_in_the_last_node_is_judged_without_recomputing_what_led_to_it(monkeypatch):
    nodes = [node("Tanh", [f"t{i}"], [f"t{i + 1}"]) for i in range(20)] + [node("Add", ["t20", "w"], ["y"], "last")]
    feeds, recomputed, sweep = {"t0": ramp(8, 8)}, [], History.sweep
    model, twin = (model_of(nodes, feeds, ["y"], {"w": np.float32(bias)}) for bias in (1, 2))
    monkeypatch.setattr(History, "sweep", lambda self, slots: recomputed.extend(slots) or sweep(self, slots))
    assert onnxscope.compare(model, feeds, model_b=twin).blame == ["last"]
    assert len(recomputed) <= 2
