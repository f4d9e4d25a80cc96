"""Runs to record, and a way to damage the file."""

import json
import zipfile
from collections import deque

import numpy as np

from onnxscope.analysis.report import conclude
from onnxscope.debugger import Stepper
from onnxscope.formats.recording.load import load_recording
from onnxscope.formats.recording.playback import Playback
from onnxscope.formats.recording.save import save_recording
from onnxscope.inputs import prepare
from onnxscope.model import load
from tests.support.control import node
from tests.support.graphs import model_of, ramp


def finished(model, feeds, a="cpu", b="gpu", **settings):
    loaded = load(model)
    stepper = Stepper(loaded, prepare(loaded, feeds), a, b, **settings)
    deque(stepper.run(), maxlen=0)
    return stepper


def played(stepper, path, **settings):
    save_recording(stepper, path, **settings)
    return Playback(load_recording(path))


def overflowing(name="scale"):
    """A chain of 8 kB tensors whose fifth node overflows float16. Each of two nodes has a weight of that size."""
    nodes = [
        node("Add", ["x", "shift"], ["t0"], "add"),
        *(node("Neg", [f"t{i}"], [f"t{i + 1}"], f"neg{i}") for i in range(2)),
        node("Abs", ["t2"], ["t3"], "abs"),
        node("Mul", ["t3", "gain"], ["t4"], name),
        node("Sqrt", ["t4"], ["t5"], "root"),
        node("Neg", ["t5"], ["y"], "end"),
    ]
    feeds = {"x": ramp(2, 32, 32) / 8}
    weights = {"shift": np.full((2, 32, 32), 2, np.float32), "gain": np.full((2, 32, 32), 256, np.float32)}
    return model_of(nodes, feeds, ["y"], weights), feeds


def concluded(model, feeds, **settings):
    stepper = finished(model, feeds, **settings)
    return stepper, conclude(stepper)


def rewrite(source, target, member, change):
    """A copy with valid checksums, in which `change` has altered one JSON member in place or replaced another."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for entry in old.infolist():
            data = old.read(entry)
            if entry.filename.startswith(member) and data.startswith(b"{"):
                change(document := json.loads(data))
                data = json.dumps(document).encode()
            elif entry.filename.startswith(member):
                data = change(data)
            new.writestr(entry, data)
    return target
