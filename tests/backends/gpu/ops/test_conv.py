import numpy as np
import pytest

from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, check_node, on_onnxruntime, on_reference, one_node, run_node
from tests.support.products import either_kernel, normal, whole  # noqa: F401

both = pytest.mark.usefixtures("either_kernel")


def geometry(rng, rank):
    """A kernel's shape, an image that it fits, and the attributes."""
    kernel, dilations, strides = rng.integers(1, 4, (3, rank))
    size = (kernel - 1) * dilations + 1 + rng.integers(0, 7, rank)
    pads = rng.integers(0, 3, 2 * rank).tolist()
    return kernel, size, {"dilations": dilations.tolist(), "strides": strides.tolist(), "pads": pads}


@both
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_conv(rank):
    rng = np.random.default_rng(rank)
    for case in range(25):
        kernel, size, attributes = geometry(rng, rank)
        images, group, inputs, outputs = map(int, rng.integers(1, [3, 4, 10, 12]))
        x, w = whole(rng, images, group * inputs, *size), whole(rng, group * outputs, inputs, *kernel)
        check_node("Conv", x, w, whole(rng, len(w)) if case % 2 else None, group=group, **attributes)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_depthwise(rank):
    rng = np.random.default_rng(rank)
    for multiplier in (1, 1, 2, 3):
        kernel, size, attributes = geometry(rng, rank)
        x, w = whole(rng, 2, 5, *size), whole(rng, 5 * multiplier, 1, *kernel)
        check_node("Conv", x, w, whole(rng, len(w)), group=5, **attributes)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_auto_pad(auto_pad):
    rng = np.random.default_rng(4)
    for _ in range(8):
        kernel, size, attributes = geometry(rng, 2)
        del attributes["pads"]
        x, w = whole(rng, 1, 2, *size), whole(rng, 3, 2, *kernel)
        check_node("Conv", x, w, auto_pad=auto_pad, oracle=on_reference, **attributes)


@both
@pytest.mark.parametrize(("size", "kernel"), [((6, 10), (1, 1)), ((7, 7), (1, 1)), ((6, 10), (3, 3))])
def test_channels_that_fill_whole_stages(size, kernel):
    rng = np.random.default_rng(12)
    x, w = whole(rng, 3, 64, *size), whole(rng, 40, 32, *kernel)
    check_node("Conv", x, w, whole(rng, 40), group=2, auto_pad="SAME_UPPER")


@both
def test_many_tiles_and_a_split_sum():
    rng = np.random.default_rng(5)
    check_node("Conv", whole(rng, 3, 500, 7, 7), whole(rng, 70, 500, 3, 3), whole(rng, 70), pads=[1] * 4, opset=7)


@both
def test_a_kernel_of_more_taps_than_a_loop_may_take():
    rng = np.random.default_rng(6)
    x, w = whole(rng, 1, 1, 70_002), whole(rng, 1, 1, 70_000)
    assert_same(run_node("Conv", x, w), np.correlate(x[0, 0], w[0, 0])[None, None], 0, 0)


@both
@pytest.mark.parametrize(("channels", "group"), [(3, 1), (6, 2), (2, 2)])
def test_inf_stays_inf_and_stays_in_its_place(channels, group):
    x, w = np.ones((2, channels, 5, 6), np.float32), np.ones((2, channels // group, 3, 3), np.float32)
    x[0, -1, 4, 5], x[1, 0, 0, 0] = np.inf, np.nan
    check_node("Conv", x, w, group=group, pads=[1] * 4)
    check_node("ConvTranspose", x, np.ones((channels, 2, 3, 3), np.float32), group=group, strides=[2, 2])


@both
def test_empty_tensors():
    rng = np.random.default_rng(7)
    assert run_node("Conv", whole(rng, 0, 2, 5), whole(rng, 3, 2, 2)).shape == (0, 3, 4)
    bias = whole(rng, 3)
    assert_same(run_node("Conv", whole(rng, 1, 0, 2), whole(rng, 3, 0, 2), bias), bias.reshape(1, 3, 1))


@pytest.mark.parametrize(("op", "weights"), [("Conv", (4, 2)), ("Conv", (4, 1)), ("ConvTranspose", (4, 2))])
def test_doubles(op, weights):
    rng = np.random.default_rng(8)
    group = 4 // weights[1] if op == "Conv" else 1
    x, w = rng.random((2, 4, 5, 4)), rng.random((*weights, 2, 3))
    check_node(op, x, w, group=group, oracle=on_reference, rtol=1e-13, atol=0)


@both
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_conv_transpose(rank):
    rng = np.random.default_rng(rank)
    for case in range(20):
        kernel, size, attributes = geometry(rng, rank)
        group, inputs, outputs = map(int, rng.integers(1, [3, 7, 5]))
        x, w = whole(rng, 2, group * inputs, *size % 3 + 5), whole(rng, group * inputs, outputs, *kernel)
        bias, extra = whole(rng, group * outputs) if case % 2 else None, rng.integers(0, attributes["strides"]).tolist()
        check_node("ConvTranspose", x, w, bias, group=group, output_padding=extra, **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {"auto_pad": "VALID"},
        {"output_shape": [8, 13]},
        {"output_shape": [10, 17]},
        {"output_shape": [8, 13], "auto_pad": "SAME_UPPER"},
    ],
    ids=str,
)
def test_conv_transpose_finds_its_pads(attributes):
    rng = np.random.default_rng(9)
    check_node("ConvTranspose", whole(rng, 1, 2, 4, 5), whole(rng, 2, 3, 3, 4), strides=[2, 3], **attributes)


def test_deform_conv():
    rng = np.random.default_rng(10)
    for case in range(8):
        kernel, size, attributes = geometry(rng, 2)
        x, w, group = normal(rng, 2, 4, *size), normal(rng, 6, 2, *kernel), case % 2 + 1
        places = on_onnxruntime(*one_node("Conv", x, w, group=2, **attributes))[0].shape[2:]
        offset, mask = (normal(rng, 2, group * kernel.prod() * n, *places) for n in (2, 1))
        inputs = x, w, 2 * offset, normal(rng, 6), mask if case > 3 else None
        check_node("DeformConv", *inputs, group=2, offset_group=group, opset=19, atol=1e-5, **attributes)


@pytest.mark.parametrize("rank", [1, 3])
def test_deform_conv_by_a_quarter_step_blends_two_convolutions(rank):
    rng = np.random.default_rng(11)
    x, w = whole(rng, 1, 2, *[4] * rank), whole(rng, 3, 2, *[2] * rank)
    offset = np.zeros((1, 2**rank * rank, *[3] * rank), np.float32)
    offset[:, ::rank] = 0.25
    blend = 0.75 * x + 0.25 * np.concatenate([x[:, :, 1:], 0 * x[:, :, :1]], 2)
    assert_same(run_node("DeformConv", x, w, offset, opset=19), on_onnxruntime(*one_node("Conv", blend, w))[0])


@pytest.mark.parametrize(
    ("shapes", "attributes", "reason"),
    [
        ([(1, 3, 5), (2, 2, 3)], {}, "do not fit 3 channels"),
        ([(1, 4, 5), (3, 2, 3)], {"group": 2}, "do not fit 4 channels"),
        ([(1, 2, 5), (2, 2, 3), (3,)], {}, "B must have the shape 2"),
        ([(1, 2, 5), (2, 2, 3, 3)], {}, "cannot take weights"),
        ([(1, 2, 5), (2, 2, 3)], {"dilations": [3]}, "spans 7"),
        ([(1, 2, 5), (2, 2, 3)], {"strides": [0]}, "strides must be"),
        ([(1, 2, 5), (2, 2, 3)], {"pads": [1]}, "pads must be"),
        ([(1, 2, 5), (2, 2, 3)], {"kernel_shape": [2]}, "kernel_shape"),
        ([(1, 2, 5), (2, 2, 3)], {"auto_pad": "SAME"}, "auto_pad must be"),
    ],
)
def test_invalid_nodes(shapes, attributes, reason):
    with pytest.raises(NodeError, match=reason):
        run_node("Conv", *(np.ones(shape, np.float32) for shape in shapes), **attributes)
