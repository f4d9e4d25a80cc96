import numpy as np
import pytest

from onnxscope.analysis.verdict import scales
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.lanes.history import Call, History, Slot
from onnxscope.model import make_node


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
