"""A run of one GPU lane goes ahead of its cursor. Whatever it has done there, it must tell what single steps would."""

import math
from collections import deque
from contextlib import closing
from itertools import count, islice

import numpy as np
import pytest
from msgspec import structs

import onnxscope
from onnxscope.backends.gpu.device import Device
from onnxscope.debugger import Stepper, ahead, breakpoints
from onnxscope.inputs import prepare
from onnxscope.model import load
from tests.support import decoders
from tests.support.control import deciding, looping, node
from tests.support.graphs import model_of, ramp


@pytest.fixture(autouse=True)
def untimed(monkeypatch):
    monkeypatch.setattr(ahead, "_MOST_SECONDS", math.inf)


def chain(length=100, size=20_000):
    feeds = {"t0": ramp(size)}
    nodes = [node("Sin" if i % 2 else "Neg", [f"t{i}"], [f"t{i + 1}"], f"n{i}") for i in range(length)]
    return model_of(nodes, feeds, [f"t{length}"]), feeds


def looking_up(index):
    """In half precision 2051 is 2052, which is past the table's end."""
    feeds = {"x": np.float32([index])}
    nodes = [node("Abs", ["x"], ["t"]), node("Cast", ["t"], ["i"], to=7), node("Gather", ["table", "i"], ["u"])]
    nodes += [node("Neg", ["u"], ["v"]), node("Abs", ["v"], ["y"])]
    return model_of(nodes, feeds, ["y"], {"table": ramp(2052)}), feeds


def undecided():
    """Only in half precision is there a single condition."""
    nodes = [node("Abs", ["x"], ["t"]), node("NonZero", ["t"], ["places"]), node("Cast", ["places"], ["large"], to=9)]
    feeds = {"x": np.float32([1, 1e-10])}
    return model_of([*nodes, *deciding()[0].graph.node[-2:]], feeds, ["y"]), feeds


def opened(model, feeds, a="gpu", b=None, memory=1 << 30, **series):
    model = load(model)
    return closing(Stepper(model, prepare(model, feeds, **series), a, b, memory=memory))


def seen(stepper, record):
    """All but the times, and the tensors' values as they are named at that step."""
    lanes = {name: (lane.outputs, lane.new_nan, lane.execution.placement) for name, lane in record.lanes.items()}
    values = [stepper.summary(record.node.outputs[0], name) for name in record.lanes]
    rest = structs.replace(record, a=None, b=None, node=record.node.id, stack=record.place)
    return repr((rest, lanes, values, stepper.finished, sorted(stepper.lanes["a"].frames.ends)))


def told(stepper, motions):
    steps = []
    try:
        for motion in motions:
            before = len(steps)
            steps += (seen(stepper, record) for record in motion())
            if len(steps) == before:
                break
    except onnxscope.NodeError as error:
        steps.append(str(error))
    return steps, stepper.cursor


CASES = {
    "chain": (lambda: chain(150), {}),
    "loop": (looping, {}),
    "a node fails": (lambda: looking_up(2051), {}),
    "the walk fails": (undecided, {}),
    "series": (lambda: (decoders.streaming(), {}), {"frames": 4}),
}


@pytest.mark.parametrize("memory", [1 << 30, 2 << 20])
@pytest.mark.parametrize("lane", ["gpu", "gpu-fp16"])
@pytest.mark.parametrize("case", CASES)
def test_a_run_tells_what_single_steps_do(case, lane, memory):
    make, series = CASES[case]
    with opened(*make(), lane, None, memory, **series) as one, opened(*make(), lane, None, memory, **series) as other:
        stepped = told(one, iter(lambda: one.step_into, None))
        assert told(other, [other.run]) == stepped and len(stepped[0]) > 2


@pytest.mark.parametrize(("lanes", "memory", "most"), [(("gpu", None), 1 << 30, 3), (("cpu", "gpu"), 0, 101)])
def test_a_run_waits_for_the_gpu_once_for_many_steps_and_a_comparison_once_for_each(lanes, memory, most, monkeypatch):
    reads, read = [], Device.read
    monkeypatch.setattr(Device, "read", lambda *given: (reads.append(1), read(*given)))
    with opened(*chain(), *lanes, memory) as stepper:
        deque(stepper.run(), maxlen=0)
        assert all(record.a.outputs[0].statistics.count == 20_000 for record in stepper.records)
    assert len(reads) <= most


@pytest.mark.parametrize("motion", ["breakpoint", "jump", "run_to", "step_over"])
def test_no_node_runs_past_where_the_user_stops(motion):
    with opened(*chain(20)) as stepper:
        target = stepper.model.find("n0" if motion == "step_over" else "n6")
        stepper.breakpoints += [breakpoints.at_node(target)] * (motion == "breakpoint")
        moves = {"breakpoint": stepper.run, "jump": lambda: stepper.jump(7), "run_to": lambda: stepper.run_to(target)}
        deque(moves.get(motion, stepper.step_over)(), maxlen=0)
        assert [lane.calls[-1].node for lane in stepper.lanes.values()] == [target]


@pytest.mark.parametrize("seed", range(6))
def test_a_paused_run_can_be_stepped_and_edited_and_holds_nothing_after(seed):
    random, (model, feeds) = np.random.default_rng(seed), chain(30, 64)
    with opened(model, feeds) as stepper:
        deque(islice(stepper.run(), paused := int(random.integers(1, 25))), maxlen=0)
        assert len(stepper.lanes["a"].calls) > paused == len(stepper.records)
        assert stepper.upcoming.name == f"n{paused}" and not stepper.finished
        with pytest.raises(onnxscope.InputError, match="has not computed"):
            stepper.value(f"t{paused + 1}", "a")
        slots = [slot for lane in stepper.lanes.values() for call in lane.calls for slot in call.outputs]
        assert [record.index for record in stepper.step_over()] == [paused]
        deque(stepper.edit("t1", "a", 0.0), maxlen=0)
        deque(stepper.run(), maxlen=0)
        assert stepper.summary("t30", "a").statistics.zeros == 64 and len(stepper.records) == 30
        assert not any(slot.uses for slot in slots)


def test_a_node_that_fails_ahead_of_the_cursor_runs_once(monkeypatch):
    with opened(*looking_up(2051), "gpu-fp16") as stepper:
        ran, run = [], stepper.lanes["a"].backend.run
        monkeypatch.setattr(stepper.lanes["a"].backend, "run", lambda n, x: ran.append(n.op) or run(n, x))
        with pytest.raises(onnxscope.NodeError, match="Gather"):
            deque(stepper.run(), maxlen=0)
        assert (ran, stepper.cursor, stepper.upcoming.op) == (["Abs", "Cast", "Gather"], 2, "Gather")
        deque(stepper.edit("i", "a", 3), maxlen=0)
        deque(stepper.run(), maxlen=0)
        assert stepper.value("y", "a").numpy() == 3


@pytest.mark.parametrize("nth", range(1, 7))
def test_a_run_that_is_interrupted_in_a_node_goes_on_with_no_step_lost(nth, monkeypatch):
    with opened(*chain(6)) as calm, opened(*chain(6)) as stepper:
        deque(calm.run(), maxlen=0)
        run, calls = stepper.lanes["a"].backend.run, count(1)

        def interrupted(*given):
            if next(calls) == nth:
                raise KeyboardInterrupt
            return run(*given)

        monkeypatch.setattr(stepper.lanes["a"].backend, "run", interrupted)
        with pytest.raises(KeyboardInterrupt):
            deque(stepper.run(), maxlen=0)
        deque(stepper.run(), maxlen=0)
        steps = [[(step.node.name, step.a.outputs) for step in each.records] for each in (stepper, calm)]
        assert steps[0] == steps[1]


def test_two_lanes_find_each_local_error_before_a_later_node_can_crash_a_runtime():
    with opened(*chain(20), "gpu", "cpu") as stepper:
        assert all(len(stepper.lanes["b"].calls) == record.index + 1 for record in stepper.run())
