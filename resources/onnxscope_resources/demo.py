"""The built-in model: a small image network that matches in fp32 and overflows in fp16, with a picture to run on.

Its fault is the commonest real one. A normalisation is spelled out in primitive operators, and squaring the first
layer's activations, which come from pixels of 0 to 255, passes the largest float16.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

SIZE = 128
FAULT = "/norm1/Pow"


def inputs() -> dict[str, NDArray[np.float32]]:
    return {"image": picture()}


def picture() -> NDArray[np.float32]:
    """A lighthouse before hills and the sea at sunset, as 1×3×H×W from 0 to 255."""
    y, x = (np.mgrid[: 2 * SIZE, : 2 * SIZE] + 0.5) / (2 * SIZE)
    image = np.array([40, 60, 140]) + np.clip(y / 0.62, 0, 1)[..., None] * np.array([215, 95, -50])

    def paint(where: NDArray[np.bool_], *colour: int) -> None:
        image[where] = colour

    paint(np.hypot(x - 0.28, y - 0.36) < 0.13, 255, 244, 200)
    paint(y > 0.56 - 0.07 * np.sin(9 * x + 1) - 0.03 * np.sin(23 * x), 70, 45, 95)
    paint(y > 0.66, 18, 50, 105)
    paint((y > 0.68) & (np.sin(95 * y + 2 * np.sin(30 * x)) > 0.5) & (abs(x - 0.28) < (y - 0.5) * 0.4), 250, 200, 130)
    paint(np.hypot((x - 0.76) / 2.2, y - 0.98) < 0.16, 22, 22, 30)
    tower = (y > 0.27) & (y < 0.85) & (abs(x - 0.74) < 0.03 + 0.07 * y)
    paint(tower, 255, 255, 255)
    paint(tower & (np.sin(34 * (y + 0.4 * x)) > 0), 200, 25, 35)
    paint((y > 0.18) & (y <= 0.27) & (abs(x - 0.74) < 0.04), 255, 235, 90)
    paint((y <= 0.18) & (abs(x - 0.74) < y - 0.11), 20, 20, 28)
    smooth: NDArray[np.float64] = image.reshape(SIZE, 2, SIZE, 2, 3).mean((1, 3))
    return np.ascontiguousarray(smooth.transpose(2, 0, 1)[None], np.float32)


def build() -> onnx.ModelProto:
    net = _Builder()
    x = net.convolve("/stem", "image", _oriented_filters())
    x = net.add("/stem/Relu", net.normalise("/norm1", x, 16))
    x = net.convolve("/down", x, net.mixing(32, 16), stride=2)
    skip = net.add("/down/Relu", net.normalise("/norm2", x, 32))
    x = net.add("/block/Relu", net.convolve("/block/first", skip, net.mixing(32, 32)))
    x = net.add("/block/Add", net.convolve("/block/second", x, net.mixing(32, 32)), skip)
    x = net.add("/up/Resize", x, "", net.weight("up.scales", [1, 1, 2, 2]), mode="linear")
    x = net.add("/head/Tanh", net.convolve("/head", x, net.mixing(3, 32) / 3))
    opaque = numpy_helper.from_array(np.ones(1, np.float32))
    shape = net.add("/alpha/Shape", net.add("/alpha/ReduceMean", x, axes=[1]))
    net.add("/Concat", x, net.add("/alpha/ConstantOfShape", shape, value=opaque), axis=1, output="stylised")
    graph = helper.make_graph(
        net.nodes,
        "demo",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, SIZE, SIZE])],
        [helper.make_tensor_value_info("stylised", TensorProto.FLOAT, [1, 4, SIZE, SIZE])],
        net.weights,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def _oriented_filters() -> NDArray[np.float64]:
    """Twelve edge and line detectors and four blurred colour contrasts, like a trained first layer."""
    y, x = np.mgrid[-3:4, -3:4]
    window = np.exp(-(x * x + y * y) / 6)
    filters = []
    for phase in (0, np.pi / 2):
        for angle in np.arange(6) * np.pi / 6:
            wave = window * np.sin(0.9 * (x * np.cos(angle) + y * np.sin(angle)) + phase)
            wave -= window * wave.sum() / window.sum()
            filters.append(np.stack([1.5 * wave / abs(wave).sum()] * 3))
    for mix in ([0.6, 0.6, 0.6], [1.2, -1.2, 0], [0.6, 0.6, -1.2], [-0.9, 0, 1.2]):
        filters.append(np.multiply.outer(mix, window / window.sum()))
    return np.stack(filters)


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self._random = np.random.default_rng(7)

    def add(self, name: str, *operands: str, output: str = "", **attributes: Any) -> str:
        """The last part of the name is the operator."""
        output = output or f"{name}_output_0"
        self.nodes.append(helper.make_node(name.rpartition("/")[2], operands, [output], name, **attributes))
        return output

    def weight(self, name: str, values: Any, dtype: type = np.float32) -> str:
        name = name.strip("/").replace("/", ".")
        self.weights.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def mixing(self, outputs: int, channels: int) -> NDArray[np.float64]:
        """Random mixes of channels, mostly through a blur, so that the picture stays recognisable."""
        blur = np.outer([1, 2, 1], [1, 2, 1]) / 16
        mixes = self._random.normal(size=(outputs, channels, 1, 1)) * blur
        noise: NDArray[np.float64] = self._random.normal(0, 0.06, mixes.shape)
        return np.asarray((mixes + noise) / np.sqrt(channels / 2))

    def convolve(self, scope: str, x: str, filters: NDArray[np.float64], stride: int = 1) -> str:
        pads = self.weight(f"{scope}/pads", [0, 0, filters.shape[2] // 2, filters.shape[3] // 2] * 2, np.int64)
        padded = self.add(f"{scope}/Pad", x, pads, mode="reflect")
        return self.add(f"{scope}/Conv", padded, self.weight(f"{scope}/weight", filters), strides=[stride, stride])

    def normalise(self, scope: str, x: str, channels: int) -> str:
        centred = self.add(f"{scope}/Sub", x, self.add(f"{scope}/ReduceMean", x, axes=[2, 3]))
        squares = self.add(f"{scope}/Pow", centred, self.weight(f"{scope}/two", 2))
        variance = self.add(f"{scope}/variance/ReduceMean", squares, axes=[2, 3])
        padded = self.add(f"{scope}/Add", variance, self.weight(f"{scope}/epsilon", 1e-3))
        unit = self.add(f"{scope}/Div", centred, self.add(f"{scope}/Sqrt", padded))
        gain = self._random.uniform(0.7, 1.3, (channels, 1, 1))
        return self.add(f"{scope}/Mul", unit, self.weight(f"{scope}/gain", gain))
