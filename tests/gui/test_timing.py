import time

import numpy as np
import pytest

from onnxscope.backends.gpu.backend import GpuBackend
from onnxscope.model import make_node
from tests.support.views import Do


def test_the_shared_context_times_the_kernel_and_not_the_gap_between_two_late_timestamps(qtbot, worker):
    def multiply(_):
        backend, node = GpuBackend(), make_node("MatMul", 2, 13)
        x = backend.hold(np.ones((768, 768), np.float32))
        shares = []
        for _ in range(5):  # a busy machine may hold up one of them outside the kernel
            start = time.perf_counter()
            shares.append(backend.run(node, [x, x])[1].timing.kernel / (time.perf_counter() - start))
        return backend.device.software, max(shares)

    results = []
    worker.ask(Do(multiply), results.append)
    qtbot.waitUntil(lambda: bool(results), timeout=60_000)
    software, share = results[0]
    if not software:
        pytest.skip("on hardware the wall time is mostly Python's")
    assert 0.5 < share <= 1
