"""Work that one dispatch would take too long over is split, and gives the same bits."""

import numpy as np
import pytest

import onnxscope
from onnxscope.backends.gpu import device
from onnxscope.backends.gpu.context import current_device
from tests.support.graphs import one_node


@pytest.mark.parametrize("software", [True, False])
@pytest.mark.parametrize(
    ("op", "shapes"), [("MatMul", [(150, 40), (40, 260)]), ("Softmax", [(301, 33)]), ("Neg", [(9001,)])]
)
def test_a_split_launch_gives_the_same_result(op, shapes, software, monkeypatch):
    random, submit, sent = np.random.default_rng(0), device.Device.submit, []
    model, feeds = one_node(op, *(random.standard_normal(shape, np.float32) for shape in shapes))
    monkeypatch.setattr(current_device(), "software", software)
    whole = onnxscope.run(model, feeds, strict=True)["y0"]
    monkeypatch.setattr(device, "DISPATCH_STEPS", 1)
    monkeypatch.setattr(device.Device, "submit", lambda *given: sent.append(given[1]) or submit(*given))
    np.testing.assert_array_equal(onnxscope.run(model, feeds, strict=True)["y0"], whole)
    assert len(sent) > 2 and {(each.columns, each.rows) for each in sent} == {(1, 1)}


def test_on_windows_no_dispatch_of_a_large_product_has_over_ten_billion_terms(monkeypatch):
    sent, x = [], np.zeros((4096, 4096), np.float32)
    monkeypatch.setattr(current_device(), "software", False)
    monkeypatch.setattr(device, "DISPATCH_STEPS", 1 << 30)
    monkeypatch.setattr(device.Device, "submit", lambda _, each, __: sent.append(each.columns * each.rows))
    onnxscope.run(*one_node("MatMul", x, x), strict=True)
    assert 4096**3 * max(sent) / sum(sent) < 1e10
