"""`python export.py NAME FOLDER` writes model.onnx and then inputs.npz, from a model's published PyTorch weights."""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers


class FirstOutput(torch.nn.Module):
    def __init__(self, model, names, **settings):
        super().__init__()
        self.model, self.names, self.settings = model, names, settings

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.settings)[0]


def export(name, folder):
    feeds = {"pixel_values": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}
    settings, options = {}, {"dynamo": False, "opset_version": 17}
    if name == "resnet50":
        model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    elif name == "dinov2":
        model, options = transformers.AutoModel.from_pretrained("facebook/dinov2-small"), {"dynamo": True}
    else:
        source, settings = "distilbert/distilgpt2", {"use_cache": False}
        model = transformers.AutoModelForCausalLM.from_pretrained(source, attn_implementation="eager")
        tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        feeds = dict(tokenizer("The lighthouse keeper counted every ship that passed.", return_tensors="np"))
    folder.mkdir(parents=True, exist_ok=True)
    wrapped, inputs = FirstOutput(model, list(feeds), **settings).eval(), tuple(map(torch.from_numpy, feeds.values()))
    torch.onnx.export(
        wrapped, inputs, folder / "model.onnx", input_names=list(feeds), output_names=["output"], **options
    )
    np.savez(folder / "inputs.npz", **feeds)


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]))
