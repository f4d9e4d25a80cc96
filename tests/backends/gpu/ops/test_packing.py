import numpy as np
import pytest
from onnx import TensorProto

from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, run_node


def packed_row(row, radix, group_size, word_bits):
    """The specification, in Python's unbounded integers."""
    width = (radix**group_size - 1).bit_length()
    stream = sum(code * radix ** (i % group_size) << i // group_size * width for i, code in enumerate(row.tolist()))
    length = -(-len(row) // group_size) * width
    return np.array([(stream >> at) % 2**word_bits for at in range(0, length, word_bits)], f"uint{word_bits}")


@pytest.mark.parametrize(("word_bits", "output_type"), [(8, TensorProto.UINT8), (32, TensorProto.UINT32)])
@pytest.mark.parametrize(("radix", "group_size"), [(2, 1), (8, 1), (256, 1), (3, 5), (3, 39), (2, 62), (255, 7)])
@pytest.mark.parametrize(("shape", "axis"), [((1,), 0), ((3, 131), -1), ((2, 67, 3), 1), ((2, 0), 1)])
def test_packs_and_unpacks(shape, axis, radix, group_size, word_bits, output_type):
    x = np.random.default_rng(0).integers(0, radix, shape).astype(np.uint8)
    spelling = {"bits": radix.bit_length() - 1} if group_size == 1 else {"radix": radix, "group_size": group_size}
    words = np.apply_along_axis(packed_row, axis, x, radix, group_size, word_bits)
    assert_same(run_node("Pack", x, axis=axis, output_type=output_type, opset=29, **spelling), words)
    assert_same(run_node("Unpack", words, shape[axis], axis=axis, opset=29, **spelling), x)


def test_unpack_ignores_padding():
    assert run_node("Unpack", np.uint8([255]), 2, bits=3, opset=29).tolist() == [7, 7]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "reason"),
    [
        ("Pack", [np.uint8([8])], {"bits": 3}, "outside 0 to 7"),
        ("Pack", [np.uint8([1])], {"bits": 3, "radix": 3}, "either"),
        ("Pack", [np.uint8([1])], {"radix": 3, "group_size": 40}, "63 bits"),
        ("Unpack", [np.uint8([243]), 5], {"radix": 3, "group_size": 5}, "outside 0 to 2"),
        ("Unpack", [np.uint8([1]), 3], {"bits": 3}, "do not take"),
    ],
)
def test_refuses(op, inputs, attributes, reason):
    with pytest.raises(NodeError, match=reason):
        run_node(op, *inputs, opset=29, **attributes)
