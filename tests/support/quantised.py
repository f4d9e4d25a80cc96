"""Small float models with the faults that quantisation brings out, and their twins as onnxruntime's tools make them."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from tests.support.graphs import on_onnxruntime


def parsed(text, opset=17, **weights):
    """From ONNX's text syntax. A node is named after its first output."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]> g {text}')
    arrays = {name: np.asarray(value) for name, value in weights.items()}
    model.graph.initializer.extend(
        numpy_helper.from_array(array.astype("f4") if array.dtype == float else array, name)
        for name, array in arrays.items()
    )
    for node in model.graph.node:
        node.name = f"/{node.output[0]}"
    return model


def encoder(opset=17, outlier=60.0, count=9):
    """An embedding and two blocks. One channel of `wide` is far larger than the rest, and `down` weighs it little."""
    random = np.random.default_rng(0)
    up, down, last = (random.normal(size=shape) / shape[0] ** 0.5 for shape in ((32, 64), (64, 32), (32, 32)))
    up[:, 5] *= outlier
    down[5] /= outlier
    model = parsed(
        """(int64[1,n] ids) => (float[1,n,32] y) {
            x = Gather(table, ids)  lifted = MatMul(x, up)  shifted = Add(lifted, shift)  wide = Relu(shifted)
            narrow = MatMul(wide, down)  sum = Add(narrow, x)  turned = Transpose<perm=[0,2,1]>(sum)
            scores = MatMul(sum, turned)  tempered = Mul(scores, rate)  weights = Softmax<axis=2>(tempered)
            mixed = MatMul(weights, sum)  y = MatMul(mixed, last) }""",
        opset,
        table=random.normal(size=(50, 32)),
        shift=random.normal(size=64) / 10,
        rate=0.02,
        up=up,
        down=down,
        last=last,
    )
    return model, [{"ids": random.integers(0, 50, (1, 12 + number))} for number in range(count)]


def convnet(opset=17, count=9):
    """With a BatchNormalization that makes the channels unlike, a Relu6, groups, a residual sum and a Concat."""
    random, gain = np.random.default_rng(1), np.geomspace(0.02, 3, 8)
    model = parsed(
        """(float[1,3,12,12] image) => (float[1,10] logits) {
            first = Conv<pads=[1,1,1,1]>(image, w1)  normal = BatchNormalization(first, gain, shift, mean, variance)
            active = Relu(normal)  pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(active)
            second = Conv<pads=[1,1,1,1], group=2>(pooled, w2, b2)  capped = Clip(second, zero, six)
            third = Conv(capped, w3, b3)  sum = Add(third, capped)  gate = Sigmoid(third)
            both = Concat<axis=1>(sum, gate)  mean_of = GlobalAveragePool(both)  flat = Flatten(mean_of)
            logits = Gemm<transB=1>(flat, w4, b4) }""",
        opset,
        w1=random.normal(size=(8, 3, 3, 3)) / 5,
        gain=gain,
        shift=gain * random.normal(size=8) / 4,
        mean=random.normal(size=8) / 4,
        variance=random.uniform(0.5, 2, 8),
        w2=random.normal(size=(8, 4, 3, 3)) / 2 / np.repeat(gain.reshape(2, 4), 4, 0)[..., None, None],
        w3=random.normal(size=(8, 8, 1, 1)) / 3,
        w4=random.normal(size=(10, 16)) / 4,
        zero=0.0,
        six=6.0,
        **{name: random.normal(size=size) / 4 for name, size in (("b2", 8), ("b3", 8), ("b4", 10))},
    )
    return model, [{"image": random.normal(size=(1, 3, 12, 12)).astype("f4")} for _ in range(count)]


def detector(count=6):
    """A head whose twin has one scale for boxes and scores, which makes every score 0."""
    random = np.random.default_rng(2)
    head = "(float[1,4,400] boxes, float[1,6,400] logits) => (float[1,10,400] out) { scores = Sigmoid(logits) "
    rounded = "all = Concat<axis=1>(boxes, scores) q = QuantizeLinear(all, s, z) out = DequantizeLinear(q, s, z) }"
    samples = [
        {
            "boxes": random.uniform(0, 640, (1, 4, 400)).astype("f4"),
            "logits": random.normal(size=(1, 6, 400)).astype("f4"),
        }
        for _ in range(count)
    ]
    model = parsed(head + "out = Concat<axis=1>(boxes, scores) }")
    return model, parsed(head + rounded, s=640 / 255, z=np.uint8(0)), samples


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self._samples = iter(samples)

    def get_next(self):
        return next(self._samples, None)


def quantised(model, samples, form, *, prepared=False, **settings):
    """`model` is a proto or a path, and `form` is dynamic, QDQ or QOperator. `prepared` folds BatchNormalization."""
    logging.disable(logging.WARNING)  # advice on pre-processing
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "float.onnx"), Path(folder, "twin.onnx")
            onnx.save(model if isinstance(model, onnx.ModelProto) else onnx.load(model), source)
            if prepared:
                quantization.quant_pre_process(source, source, skip_symbolic_shape=True)
            if form == "dynamic":
                quantization.quantize_dynamic(source, target, **settings)
            else:
                unsigned = {"activation_type": QuantType.QUInt8} if form == "QOperator" else {}
                settings = {"quant_format": QuantFormat[form], **unsigned, **settings}
                quantization.quantize_static(source, target, _Reader(samples), **settings)
            return onnx.load(target)
    finally:
        logging.disable(logging.NOTSET)


def packed(model, block=16, symmetric=True, level=None):
    """Its MatMuls as MatMulNBits, by the kernel that onnxruntime's own 4-bit quantiser calls."""
    from onnxruntime.capi._pybind_state import quantize_matmul_4bits

    twin = onnx.ModelProto.FromString(model.SerializeToString())
    stored = {tensor.name: tensor for tensor in twin.graph.initializer}
    for node in (node for node in twin.graph.node if node.op_type == "MatMul" and node.input[1] in stored):
        weight = numpy_helper.to_array(stored[name := node.input[1]])
        (depth, width), blocks = weight.shape, -(-len(weight) // block)
        parts = {
            "Q4": np.zeros((width, blocks, block // 2), np.uint8),
            "scales": np.zeros((width, blocks), np.float32),
            "zero_points": np.zeros((width, (blocks + 1) // 2), np.uint8),
        }
        quantize_matmul_4bits(
            parts["Q4"], weight, parts["scales"], parts["zero_points"], block, width, depth, symmetric
        )
        arrays = {f"{name}_{role}": array for role, array in list(parts.items())[: 3 - symmetric]}
        twin.graph.initializer.remove(stored[name])
        twin.graph.initializer.extend(numpy_helper.from_array(array, key) for key, array in arrays.items())
        settings = {"K": depth, "N": width, "bits": 4, "block_size": block, "accuracy_level": level}
        inputs, label = [node.input[0], *arrays], f"{node.name}_Q4"
        node.CopyFrom(
            onnx.helper.make_node("MatMulNBits", inputs, node.output, label, domain="com.microsoft", **settings)
        )
    return twin


def error(model, other, samples):
    """Of the first output on the worst sample, by plain onnxruntime."""
    pairs = ([on_onnxruntime(each, feeds)[0] for each in (model, other)] for feeds in samples)
    return max(float(np.linalg.norm(b - a) / np.linalg.norm(a)) for a, b in pairs)


def save(folder, model, twin, samples):
    onnx.save(model, folder / "model.onnx")
    onnx.save(twin, folder / "twin.onnx")
    (folder / "samples").mkdir(exist_ok=True)
    for number, feeds in enumerate(samples):
        np.savez(folder / f"samples/{number:02}.npz", **feeds)
