"""Lanes on other runtimes, and what those need on this machine. What is installed for them is kept between runs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from filelock import FileLock
from onnx import numpy_helper

ENGINE = Path(__file__).with_name("engine.py")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onnxscope-tests"


def engine(kind="py", **options):
    return ",".join([f"{kind}:{ENGINE}", *(f"{key}={value}" for key, value in options.items())])


def parsed(text, opset=18, **weights):
    """A model from ONNX's text syntax. Each node, at any depth, is named after its first output."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> g {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items())
    graphs = [model.graph]
    for graph in graphs:
        for node in graph.node:
            node.name = node.output[0]
            graphs += [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    return model


def _installed(name, *commands):
    CACHE.mkdir(parents=True, exist_ok=True)
    folder = CACHE / name
    with FileLock(CACHE / f"{name}.lock"):
        if not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            for command in commands:
                done = subprocess.run([str(word).format(folder) for word in command], capture_output=True, text=True)
                if done.returncode:
                    (pytest.fail if os.environ.get("CI") else pytest.skip)(
                        f"{name} did not install: {done.stderr[-300:]}"
                    )
            (folder / "ready").touch()
    return folder


def use_lavapipe(monkeypatch):
    """WebGPU with no GPU. It refuses the software Vulkan driver of Debian 12, and takes conda-forge's."""
    if not (shutil.which("micromamba") or (CACHE / "lavapipe/ready").exists()):
        pytest.skip("WebGPU needs conda-forge's mesa-lavapipe here, and micromamba to install it")
    folder = _installed("lavapipe", ["micromamba", "create", "-qy", "-p", "{}", "-c", "conda-forge", "mesa-lavapipe"])
    monkeypatch.setenv("VK_ICD_FILENAMES", str(next(folder.glob("share/vulkan/icd.d/*.json"))))
    monkeypatch.setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")


def old_python():
    """An environment with only numpy, onnx and onnxruntime 1.19.2."""
    if sys.version_info >= (3, 13):
        pytest.skip("onnxruntime 1.19.2 has no wheel for this Python")
    install = ["{}/bin/pip", "install", "-q", "onnxruntime==1.19.2", "onnx==1.16.2", "numpy<2"]
    return _installed("onnxruntime-1.19.2", [sys.executable, "-m", "venv", "{}"], install) / "bin/python"
