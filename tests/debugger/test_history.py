import gc
from contextlib import closing

import numpy as np
import pytest

import onnxscope
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.backends.gpu.context import current_device
from onnxscope.backends.gpu.device import Device
from onnxscope.debugger import Stepper
from onnxscope.inputs import prepare
from onnxscope.lanes import budget
from onnxscope.lanes.history import Call, History, Slot
from onnxscope.model import load, make_node
from tests.support.control import node
from tests.support.graphs import assert_same, model_of, ramp

SIZE = 512
_NUMPY = {"Add": np.add, "Sub": np.subtract, "Max": np.maximum, "Neg": np.negative, "Identity": np.positive}


def tangle(random, length=30):
    """Operators that every backend computes exactly, wired at random, and a plain numpy run of them."""
    names, nodes = ["x", "w"], []
    for i in range(length):
        op = str(random.choice(list(_NUMPY)))
        nodes.append(node(op, [names[-1], str(random.choice(names))][: _NUMPY[op].nin], [f"t{i}"]))
        names.append(f"t{i}")
    x, w = random.standard_normal((2, SIZE), np.float32)

    def fresh(edits):
        values = {"x": x, "w": w} | edits
        for each in nodes:
            values.setdefault(each.output[0], _NUMPY[each.op_type](*(values[name] for name in each.input)))
        return values

    return model_of(nodes, {"x": x}, names[-1:], {"w": w}), {"x": x}, names, fresh


@pytest.mark.parametrize("seed", range(25))
def test_any_sequence_of_moves_and_edits_under_a_tiny_budget_gives_a_fresh_runs_tensors(seed):
    random = np.random.default_rng(seed)
    model, feeds, names, fresh = tangle(random)
    edits, cursor = [], 0
    with onnxscope.Debugger(model, feeds, memory=int(random.choice([0, 6, 20])) * SIZE * 4) as debugger:
        for _ in range(60):
            move, lane = random.choice(["step", "back", "jump", "edit", "undo"]), str(random.choice(["a", "b"]))
            if move == "step":
                debugger.step()
                cursor = min(cursor + 1, 30)
            elif move == "back":
                debugger.step_back()
                cursor = max(cursor - 1, 0)
            elif move == "jump":
                debugger.jump(cursor := int(random.integers(31)))
            elif move == "edit":
                edits.append((str(random.choice(names[: cursor + 2])), random.standard_normal(SIZE, np.float32), lane))
                debugger.set_tensor(*edits[-1])
            elif edits:
                edits.pop()
                debugger.undo()
            assert (debugger.cursor, debugger.edits) == (cursor, [(name, side) for name, _, side in edits])
            expected = fresh({name: value for name, value, side in edits if side == lane})
            for name in random.choice(names[: cursor + 2], 2):
                assert_same(debugger.tensor(str(name), lane), expected[name], rtol=0, atol=0)


def chain(length, memory, b="gpu"):
    feeds = {"t0": ramp(SIZE)}
    model = load(model_of([node("Neg", [f"t{i}"], [f"t{i + 1}"]) for i in range(length)], feeds, [f"t{length}"]))
    return closing(Stepper(model, prepare(model, feeds), "cpu", b, memory=memory))


@pytest.mark.parametrize("tensors", [0, 10, 50])
def test_the_budget_holds_or_else_only_live_tensors_are_kept(tensors):
    with chain(100, tensors * SIZE * 4) as stepper:
        peak = max(stepper.history.nbytes for _ in stepper.run())
        for name in ("t3", "t77", "t40"):
            stepper.value(name, "b")
            peak = max(peak, stepper.history.nbytes)
        assert 0.7 * tensors <= peak / (SIZE * 4) <= max(tensors, 2.5)
        assert all(record.a.outputs[0].statistics.max_abs == SIZE - 1 for record in stepper.records)
    assert stepper.history.nbytes == 0


def test_a_dropped_tensor_is_recomputed_from_a_near_checkpoint(monkeypatch):
    with chain(1000, 50 * SIZE * 4, b=None) as stepper:
        list(stepper.run())
        calls, run = [], CpuBackend.run
        monkeypatch.setattr(CpuBackend, "run", lambda *arguments: calls.append(1) or run(*arguments))
        for step in (901, 130, 555):
            calls.clear()
            assert_same(stepper.value(f"t{step}", "a"), ramp(SIZE) * (-1) ** step)
            assert len(calls) < 70


def test_an_edit_recomputes_only_what_follows_it(monkeypatch):
    with chain(20, 1 << 20, b=None) as stepper:
        list(stepper.run())
        calls, run = [], CpuBackend.run
        monkeypatch.setattr(CpuBackend, "run", lambda *arguments: calls.append(1) or run(*arguments))
        list(stepper.edit("t17", "a", 1))
        assert (len(calls), stepper.records[16].edited, stepper.value("t20", "a")[0]) == (3, True, -1)


def test_random_values_replay_the_same_once_dropped():
    feeds = {"x": ramp(SIZE)}
    nodes = [node("RandomNormalLike", ["x"], [name]) for name in ("r", "s")] + [node("Sub", ["r", "s"], ["y"])]
    with onnxscope.Debugger(model_of(nodes, feeds, ["y"]), feeds, memory=0) as debugger:
        debugger.run()
        y = debugger.tensor("y", "a")
        assert y.std() > 1
        assert_same(debugger.tensor("r", "b") - debugger.tensor("s", "b"), y, rtol=0, atol=0)


@pytest.mark.parametrize("deterministic", [True, False])
@pytest.mark.parametrize("tensors", [0, 1, 2, 3])
def test_each_of_a_nodes_results_comes_back_whichever_of_the_others_are_kept(tensors, deterministic):
    x, history = ramp(4 * SIZE), History(tensors * SIZE * 4, spills=True)
    call = Call(CpuBackend(), make_node("Split", 1, 13, outputs=4), (Slot(x),), deterministic=deterministic)
    history.execute(call)
    for position in np.random.default_rng(tensors).integers(4, size=40):
        assert_same(history.value(call.outputs[position]), np.split(x, 4)[position], rtol=0, atol=0)
    history.clear()


@pytest.mark.parametrize(("size", "nbytes"), [("512MB", 512 << 20), (" 1.5 gib", 3 << 29), ("4g", 4 << 30), (77, 77)])
def test_sizes_as_people_write_them(size, nbytes):
    assert budget.parse(size) == nbytes


@pytest.mark.parametrize("size", ["lots", "-1GB", "1,5GB", ""])
def test_other_sizes_are_refused(size):
    with pytest.raises(onnxscope.InputError, match="not a size such as"):
        budget.parse(size)


@pytest.mark.parametrize("lane", ["cpu", "gpu"])
def test_edits_do_not_pile_up_the_results_that_they_outdate(lane):
    model, feeds, names, fresh = tangle(np.random.default_rng(0))
    with onnxscope.Debugger(model, feeds, a=lane, b=None, memory="1GB") as debugger:
        debugger.run()
        before = debugger._stepper.history.nbytes
        for shift in range(1, 6):
            debugger.set_tensor("x", x := np.roll(feeds["x"], shift))
        assert debugger._stepper.history.nbytes <= before + SIZE * 8
        assert_same(debugger.tensor(names[-1]), fresh({"x": x})[names[-1]])


def test_what_was_measured_goes_with_the_results_that_an_edit_outdates():
    model, feeds, _, _ = tangle(np.random.default_rng(0))
    counts = []
    with onnxscope.Debugger(model, feeds) as debugger:
        debugger.run()
        for shift in range(6):
            debugger.set_tensor("x", np.roll(feeds["x"], shift + 1))
            gc.collect()
            counts.append(sum(isinstance(each, Slot) for each in gc.get_objects()))
    assert counts[-1] - counts[1] == 4  # the edits themselves, which can still be undone


def test_the_heaps_holes_go_back_when_the_process_outgrows_what_is_kept_and_not_before(monkeypatch):
    process = {"kept": 0, "holes": 0, "most": 0, "trims": 0}
    monkeypatch.setattr(budget, "_resident", lambda: (900 << 20) + process["kept"] + process["holes"])
    monkeypatch.setattr(budget, "_malloc_trim", lambda: lambda _: process.update(holes=0, trims=process["trims"] + 1))
    heap = budget.Heap()
    for leaves in (0, 1 << 20):
        for _ in range(2000):
            process["kept"] += 100_000
            process["holes"] += leaves
            heap.grown(100_000, process["kept"])
            process["most"] = max(process["most"], process["holes"])
        assert bool(process["trims"]) == bool(leaves)
    assert process["most"] <= 100 << 20


def test_lane_a_goes_to_the_gpu_once_and_does_not_stay_there(monkeypatch):
    x, *weights = np.random.default_rng(0).standard_normal((7, 200, 100), np.float32)
    nodes = [node("Add", ["x", "w0"], ["s"]), node("Exp", ["s"], ["t0"])]
    nodes += [node("Mul", [f"t{i}", f"w{i + 1}"], [f"t{i + 1}"]) for i in range(5)]
    model = load(model_of(nodes, {"x": x}, ["t5"], {f"w{i}": weight for i, weight in enumerate(weights)}))
    device, uploads, write = current_device(), [], Device.write
    monkeypatch.setattr(Device, "write", lambda *given: (uploads.append(given[2].shape), write(*given)))
    with closing(Stepper(model, prepare(model, {"x": x}), "cpu", "gpu")) as stepper:
        assert all(record.local.error < 1e-6 for record in stepper.finish())
        assert stepper.records[-1].accumulated.unequal  # so the nodes ran again for their local errors
        assert uploads.count(x.shape) == 2 + len(weights) + len(nodes)
        device.pool.trim()
        held = device.pool.allocated
        assert all(stepper.difference(f"w{i}").identical for i in range(6))
        device.pool.trim()
        assert device.pool.allocated == held
