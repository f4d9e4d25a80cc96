"""On valid nodes the lanes must agree: a difference between them here would reach the user as a false suspect."""

import numpy as np
import pytest

import onnxscope
from tests.support.graphs import one_node
from tests.support.seeded import some

CROP = "tf_crop_and_resize"
TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", CROP]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
SCALES = [0.3, 1 / 3, 0.5, 0.6, 0.7, 0.9, 1, 1.1, 1.3, 1.5, 2, 2.3, 3]


def flag(rng):
    return int(rng.integers(2))


def data(rng, shape, types=("float32",) * 4 + ("float16", "float64", "uint8", "int8")):
    """One float tensor in four has NaN and inf in it."""
    dtype = np.dtype(some(rng, types))
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    x = rng.normal(1, 1, shape).astype(dtype)
    if not rng.integers(4):
        x[rng.random(shape) < some(rng, [0.05, 0.6])] = some(rng, [np.nan, np.inf, -np.inf])
    return x


def resize(rng):
    opset, mode = some(rng, [11, 13, 18, 19, 19]), some(rng, ["nearest", "nearest", "linear", "cubic"])
    transforms = {11: [*TRANSFORMS[2:], "tf_half_pixel_for_nn"], 19: TRANSFORMS}.get(
        opset, [TRANSFORMS[0], *TRANSFORMS[2:]]
    )
    rank = some(rng, [1, 2, 2, 2, 3])
    x = data(rng, (1, 2, *rng.integers(4, 31 if rank < 3 else 9, rank)))
    settings = {"mode": mode, "coordinate_transformation_mode": some(rng, transforms), "extrapolation_value": 7.0}
    if mode == "nearest":
        settings["nearest_mode"] = some(rng, ROUNDINGS)
    elif opset >= 18:
        settings["antialias"] = flag(rng)
    if mode == "cubic":
        settings.update(cubic_coeff_a=some(rng, [-0.5, -0.75]), exclude_outside=flag(rng))
    starts, ends = rng.choice([-0.2, 0, 0.1, 0.25], rank), rng.choice([0.6, 0.75, 1, 1, 1.2], rank)
    roi, scales, sizes = np.r_[0, 0, starts, 1, 1, ends], np.r_[1, 1, rng.choice(SCALES, rank)], None
    if flag(rng):
        scales, sizes = np.zeros(0), np.r_[1, 2, rng.integers(1, 40 if rank < 3 else 12, rank)]
        if opset >= 18 and flag(rng):
            policy = some(rng, ["stretch", "not_smaller"])
            roi, sizes = np.r_[starts, ends], sizes[2:]
            settings.update(axes=list(range(2, x.ndim)), keep_aspect_ratio_policy=policy)
    scales = np.float32(scales) if sizes is None or opset == 11 else None
    return one_node("Resize", x, np.float32(roi), scales, sizes, opset=opset, **settings)


def old_resize(rng):
    op, opset = some(rng, [("Upsample", 7), ("Upsample", 9), ("Resize", 10)])
    x, mode = data(rng, (1, 2, *rng.integers(4, 31, 2))), some(rng, ["nearest", "linear"])
    scales = np.float32([1, 1, *rng.choice([scale for scale in SCALES if scale >= 1 or op == "Resize"], 2)])
    if opset == 7:
        return one_node(op, x, opset=opset, mode=mode, scales=scales.tolist())
    return one_node(op, x, scales, opset=opset, mode=mode)


def pool(rng):
    op, rank = some(rng, ["MaxPool", "MaxPool", "AveragePool", "LpPool"]), some(rng, [1, 2, 2, 3])
    kernel = rng.integers(1, 4, rank)
    settings = {"kernel_shape": kernel.tolist(), "strides": rng.integers(1, 4, rank).tolist()}
    settings["auto_pad"] = some(rng, ["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    if settings["auto_pad"] == "NOTSET":
        settings.update(pads=rng.integers(0, np.tile(kernel, 2)).tolist(), ceil_mode=flag(rng))
    if flag(rng):
        settings["dilations"] = rng.integers(1, 3, rank).tolist()
    settings |= {
        "MaxPool": {"storage_order": flag(rng), "outputs": 1 + flag(rng)},
        "AveragePool": {"count_include_pad": flag(rng)},
        "LpPool": {"p": some(rng, [1, 2, 3])},
    }[op]
    shape = (2, 2, *rng.integers(5, 11, rank))
    x = data(rng, shape) if op == "MaxPool" else data(rng, shape, ["float32", "float16"])
    return one_node(op, x, opset=19, **settings)


def extreme(rng):
    x = data(rng, (2, 3, *rng.integers(1, 20, 2)), ["float32", "float16", "float64"])
    op = some(rng, ["GlobalMaxPool", "GlobalAveragePool", "ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "Hardmax"])
    axis = int(rng.integers(4))
    settings = {"Red": {"axes": [axis]}, "Arg": {"axis": axis, "select_last_index": flag(rng)}, "Har": {"axis": axis}}
    return one_node(op, x, opset=some(rng, [12, 13]), **settings.get(op[:3], {}))


def sample(rng):
    x = data(rng, (2, 2, *rng.integers(1, 8, 2)), ["float32"])
    if not rng.integers(3):
        rois = np.c_[rng.integers(2, size=3), np.sort(rng.uniform(-2, 12, (3, 4)))]
        return one_node("MaxRoiPool", x, np.float32(rois), pooled_shape=[2, 3], spatial_scale=some(rng, [1.0, 0.5]))
    settings = {
        "mode": some(rng, ["nearest", "linear", "cubic"]),
        "padding_mode": some(rng, ["zeros", "border", "reflection"]),
        "align_corners": flag(rng),
    }
    grid = rng.uniform(-1, 1, (2, 4, 5, 2)) * some(rng, [1, 1.5, 6])
    return one_node("GridSample", x, np.float32(grid), opset=20, **settings)


def fold_columns(rng):
    rank = some(rng, [1, 2, 3, 4])
    block, pads = rng.integers(1, 4, rank), rng.integers(0, 3, 2 * rank) * flag(rng)
    strides, dilations = rng.integers(1, 4, rank), rng.integers(1, 2 + flag(rng), rank)
    spare = rng.integers(0, 3 if rank < 4 else 1, rank)
    blocks = (spare + pads[:rank] + pads[rank:]) // strides + 1
    x = rng.normal(size=(1, 2 * block.prod(), blocks.prod())).astype(np.float32)
    settings = {"pads": pads.tolist(), "strides": strides.tolist(), "dilations": dilations.tolist()}
    return one_node("Col2Im", x, dilations * (block - 1) + 1 + spare, block, **settings)


def convolve(rng):
    op, rank, group = some(rng, ["Conv", "ConvTranspose"]), some(rng, [1, 2]), some(rng, [1, 2])
    x = rng.normal(size=(2, 4, *rng.integers(5, 8, rank))).astype(np.float32)
    channels = (6, 4 // group) if op == "Conv" else (4, 6 // group)
    weights = rng.normal(size=(*channels, *rng.integers(2, 4, rank))).astype(np.float32)
    settings = {"strides": rng.integers(1, 3, rank).tolist(), "dilations": rng.integers(1, 3, rank).tolist()}
    settings["auto_pad"] = some(rng, ["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    if settings["auto_pad"] == "NOTSET":
        settings["pads"] = rng.integers(0, 3, 2 * rank).tolist()
    return one_node(op, x, weights, rng.normal(size=6).astype(np.float32), group=group, **settings)


def spoil(rng):
    """One NaN or inf, for the operators that carry it furthest."""
    x = rng.normal(size=(3, 6, some(rng, [5, 8]), 1)).astype(np.float32)
    x.flat[rng.integers(x.size)] = some(rng, [np.nan, np.inf, -np.inf])
    return some(
        rng,
        [
            one_node("DFT", x, axis=2, onesided=flag(rng)),
            one_node("STFT", x.reshape(3, -1, 1), 3, None, 8),
            one_node("LRN", x, size=3, alpha=0.5),
            one_node("LogSoftmax", x, axis=1, opset=some(rng, [11, 13])),
            one_node("Unique", x.ravel(), outputs=4),
        ],
    )


def recur(rng):
    op, gates = some(rng, [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    direction, count = some(rng, [("forward", 1), ("reverse", 1), ("bidirectional", 2)])
    shapes = [(4, 2, 3), (count, 2 * gates, 3), (count, 2 * gates, 2), (count, 4 * gates)]
    x, *weights = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    x[2, 0, 1] = some(rng, [0, np.nan])
    settings = {"linear_before_reset": flag(rng)} if op == "GRU" else {}
    lengths = rng.integers(5, size=2, dtype=np.int32) if flag(rng) else None
    states = [rng.normal(size=(count, 2, 2)).astype(np.float32) for _ in range(1 + (op == "LSTM"))]
    if op == "LSTM":
        states.append(rng.normal(size=(count, 6)).astype(np.float32))
        settings["input_forget"] = flag(rng)
    if flag(rng):
        settings["clip"] = 0.8
    if flag(rng):
        names = ["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus", "HardSigmoid"]
        settings["activations"] = [
            some(rng, names[:3] if op == "RNN" else names) for _ in range(count * max(gates - 1, 1))
        ]
    weights += [lengths, *states]
    return one_node(op, x, *weights, hidden_size=2, direction=direction, outputs=2 + (op == "LSTM"), **settings)


def large_integers(rng):
    dtype = some(rng, [np.int32, np.int64])
    x = rng.integers(-(top := int(np.iinfo(dtype).max ** some(rng, [0.1, 0.3, 0.9, 0.99]))), top, (3, 4), dtype)
    op = some(rng, ["Pow", "ReduceSum", "ReduceProd", "ReduceMean", "ReduceL1", "ReduceSumSquare", "ReduceMax"])
    if op == "Pow":
        return one_node(op, x | 1, rng.integers(-2, 12, 4, dtype))
    return one_node(op, x, [flag(rng)])


def quantize(rng):
    x = data(rng, (3, 20), ["float32"]) * np.float32(some(rng, [1, 100, 3e9]))
    if flag(rng):
        return one_node("DynamicQuantizeLinear", x, outputs=3)
    zero_point = rng.integers(0, 100, 3).astype(some(rng, ["int8", "uint8", "int16"]))
    return one_node("QuantizeLinear", x, np.float32([0.5, 0.25, 2]), zero_point, axis=0, opset=21)


FAMILIES = {resize: 150, pool: 100, old_resize: 30, extreme: 60, sample: 50}
FAMILIES |= dict.fromkeys([fold_columns, convolve, spoil, recur, large_integers, quantize], 30) | {recur: 100}


def disagreements(family, a, seeds):
    for seed in seeds:
        model, feeds = family(np.random.default_rng(seed))
        report = onnxscope.compare(model, feeds, a=a, b="gpu")
        (node,) = report.nodes
        assert node.steps[0].b.execution.placement.value == "gpu", node.steps[0].b.execution.reason
        if node.suspect or report.verdict == "mismatch":  # A result that is all NaN is inconclusive.
            yield seed


@pytest.mark.parametrize("a", ["cpu", "numpy"])
@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_no_valid_node_is_a_suspect(family, a):
    assert list(disagreements(family, a, range(FAMILIES[family]))) == []
