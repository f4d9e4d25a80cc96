"""What the tests of the operators built on the matrix product share."""

import numpy as np
import pytest

from onnxscope.backends.gpu.context import current_device
from onnxscope.backends.gpu.ops.product import tiling


@pytest.fixture(params=["software", "hardware"])
def either_kernel(request, monkeypatch):
    """Runs the test on both kinds of product kernel, whichever kind of driver this is."""
    if current_device().software:  # A small tile is much quicker for it to compile and to run.
        monkeypatch.setattr(tiling, "TILES", {tiling.Tile(16, 16, 4, 4, 2, 2): tiling.Cost(1, 1, 1, 1)})
        monkeypatch.setattr(tiling, "choose", tiling.choose.__wrapped__)
    monkeypatch.setattr(current_device(), "software", request.param == "software")


def normal(rng, *shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def whole(rng, *shape, dtype=np.float32, bound=4):
    """Small whole numbers, whose products add up exactly in any order."""
    return rng.integers(-bound, bound + 1, shape).astype(dtype)
