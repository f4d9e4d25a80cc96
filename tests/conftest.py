import os
import signal

import numpy as np
import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from onnxscope.backends.gpu import context
from onnxscope.backends.gpu.device import Device

POISON = 0x7FC0DEAD


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests that need the large real models")
    parser.addoption("--without-opengl", action="store_true", help="skip each test at the point that it needs OpenGL")


def pytest_configure(config):
    """A shell starts a background job with Ctrl-C ignored, which the programs under test would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if config.getoption("--without-opengl"):
        context._headless = lambda: pytest.skip("it needs OpenGL 4.3")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(autouse=True)
def poisoned_buffers(monkeypatch):
    """Fills every small buffer with a NaN first, so that a kernel cannot pass on what the last one left there."""
    allocate = Device.allocate

    def poisoned(device, nbytes):
        buffer = allocate(device, nbytes)
        if buffer.size <= 1 << 20:
            device.write(buffer, np.full(buffer.size // 4, POISON, np.uint32))
        return buffer

    monkeypatch.setattr(Device, "allocate", poisoned)
