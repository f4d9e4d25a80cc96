import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import onnxscope
from tests.support.graphs import assert_same, on_reference, one_node
from tests.support.movement import assert_refused

pytestmark = pytest.mark.skipif(not onnx.defs.has("DequantizePacked"), reason="this onnx has no DequantizePacked")

LEFT_TO_THE_CPU = re.compile("iq[123]|tq1|nvfp4")
FLOAT = {"opset": 29, "output_dtype": TensorProto.FLOAT}


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT, TensorProto.FLOAT16])
def test_random_bytes_in_every_format_of_the_specification(dtype):
    rng = np.random.default_rng(dtype)
    formats = re.findall(r"\| (gguf:\w+) \| \w+ \| (\d+) \| (\d+) \|", onnx.defs.get_schema("DequantizePacked").doc)
    assert len(formats) >= 27
    for name, elements, size in formats:
        x = rng.integers(256, size=6 * int(size), dtype=np.uint8)
        settings = {"format": name, "shape": [3, 2 * int(elements)], "output_dtype": dtype}
        model, feeds = one_node("DequantizePacked", x, opset=29, **settings)
        y = onnxscope.run(model, feeds, on="gpu", strict=not LEFT_TO_THE_CPU.search(name))["y0"]
        assert_same(y, on_reference(model, feeds)[0], rtol=0, atol=1e-36)  # Some drivers flush denormals.


@pytest.mark.parametrize(("reason", "size", "shape"), [("whole blocks of 32", 18, [31]), ("uint8 36", 18, [2, 32])])
def test_a_payload_of_the_wrong_size_is_refused(reason, size, shape):
    assert_refused(reason, "DequantizePacked", np.zeros(size, np.uint8), format="gguf:q4_0", shape=shape, **FLOAT)
