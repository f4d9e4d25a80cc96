"""Real models, each with inputs that exercise it. They are downloaded or built once, and are never committed."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import constants, hf_hub_download
from onnx import numpy_helper

CLASSIC = Path(onnx.__file__).parent / "backend/test/data/light"
EXPORTS = Path(constants.HF_HOME) / "onnxscope-exports"

_MINILM = "Xenova/all-MiniLM-L6-v2"
_PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


@cache
def download(repository, file):
    for offline in (True, False):
        try:
            return Path(hf_hub_download(repository, file, local_files_only=offline))
        except Exception as error:
            failure = error
    if os.environ.get("CI"):
        raise failure
    pytest.skip(f"{repository} could not be downloaded: {type(failure).__name__}")


def minilm(file="onnx/model.onnx"):
    """A padded sentence, so that the mask has zeros."""
    vocabulary = json.loads(download(_MINILM, "tokenizer.json").read_bytes())["model"]["vocab"]
    words = "[CLS] the lighthouse keeper counted every ship that passed . [SEP]" + " [PAD]" * 5
    ids = np.array([[vocabulary[word] for word in words.split()]])
    feeds = {"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64), "token_type_ids": np.zeros_like(ids)}
    return download(_MINILM, file), feeds


def minilm_int8():
    return minilm("onnx/model_quantized.onnx")


def piper(noise=True):
    table = json.loads(download("rhasspy/piper-voices", f"{_PIPER}.json").read_bytes())["phoneme_id_map"]
    phonemes = "^h\u0259l\u02c8o\u028a w\u02c8\u025c\u02d0ld$"  # "hello world"
    ids = np.array([[number for phoneme in phonemes for number in (*table[phoneme], 0)]])
    scales = np.float32([0.667, 1, 0.8] if noise else [0, 1, 0])
    return download("rhasspy/piper-voices", _PIPER), {
        "input": ids,
        "input_lengths": np.array([ids.size]),
        "scales": scales,
    }


def kokoro():
    ids = np.array([[0, 50, 83, 54, 156, 57, 135, 0]])
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    path = download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    return path, {"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)}


def classic(name="resnet50"):
    """A CNN from the onnx wheel, whose constant weights would hide any fault, with seeded random ones instead."""
    model, random = onnx.load(CLASSIC / f"light_{name}.onnx"), np.random.default_rng(0)
    graph = model.graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    roles = {name: (node.op_type, i) for node in graph.node for i, name in enumerate(node.input)}
    for node in graph.node:
        if node.op_type == "Unsqueeze":
            roles[node.input[0]] = roles[node.output[0]]
    shapes = {node.output[0]: stored[node.input[0]] for node in graph.node if node.op_type == "ConstantOfShape"}
    shapes |= {name: array.shape for name, array in stored.items() if array.dtype == np.float32 and name in roles}
    weights = {name: array for name, array in stored.items() if roles.get(name, [""])[0] == "Reshape"}
    # Residual sums double the variance by themselves, and would saturate the final softmax.
    gain = 0.9 if any(node.op_type == "Sum" for node in graph.node) else 1.8
    for name, shape in shapes.items():
        values = random.standard_normal(tuple(shape), np.float32)
        if len(shape) > 1:
            values *= np.sqrt(gain * shape[0] / values.size, dtype=np.float32) if shape[0] > 1 else 0.03
        else:
            positive = roles[name] in (("BatchNormalization", 1), ("BatchNormalization", 4), ("Mul", 1))
            values = 0.1 * np.tanh(values) + np.float32(positive)
        weights[name] = values
    (image,) = [value for value in graph.input if value.name not in stored]
    nodes = [node for node in graph.node if node.op_type != "ConstantOfShape"]
    initializers = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    seeded = onnx.helper.make_graph(nodes, name, [image], graph.output, initializers)
    feeds = {image.name: random.standard_normal((1, 3, 224, 224), np.float32)}
    return onnx.helper.make_model(seeded, opset_imports=model.opset_import, ir_version=7), feeds


def exported(name):
    """`resnet50`, `distilgpt2` or `dinov2`, exported from its PyTorch weights in a process of its own."""
    folder = EXPORTS / name
    if not (folder / "inputs.npz").exists():
        subprocess.run([sys.executable, Path(__file__).with_name("export.py"), name, folder], check=True)
    return folder / "model.onnx", dict(np.load(folder / "inputs.npz"))
