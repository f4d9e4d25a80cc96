"""Models that only declare inputs, and what the command line would feed them."""

import struct

import numpy as np
from onnx import TensorProto, helper

from onnxscope.model import load
from onnxscope_app.job import Job
from tests.support.graphs import model_of


def taking(nodes=(), weights=None, **inputs):
    model = model_of(list(nodes), {}, [next(iter(inputs))], weights)
    model.graph.input.extend(helper.make_tensor_value_info(name, *declared) for name, declared in inputs.items())
    return load(model)


def feeds(source, shape, element=TensorProto.FLOAT, **dims):
    """For `--input x=SOURCE`."""
    return Job("model.onnx", inputs={"x": str(source)}, dims=dims).feeds(taking(x=(element, shape)))


def fed(source, shape, element=TensorProto.FLOAT, **dims):
    return feeds(source, shape, element, **dims).values["x"]


def safetensors(header, data):
    return struct.pack("<Q", len(header)) + header.encode() + data


def wav(samples, encoding, bits, channels=1, extensible=False):
    """With an odd-sized chunk before the samples, as editors leave."""
    width = channels * bits // 8
    form = struct.pack("<HHIIHH", 0xFFFE if extensible else encoding, channels, 8000, 8000 * width, width, bits)
    form += (
        struct.pack("<HHIH", 22, bits, 0, encoding) + bytes.fromhex("000000001000800000aa00389b71")
        if extensible
        else b""
    )
    chunks = {b"fmt ": form, b"LIST": b"odd", b"data": np.asarray(samples).tobytes()}
    body = b"".join(name + struct.pack("<I", len(data)) + data + bytes(len(data) % 2) for name, data in chunks.items())
    return b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body
