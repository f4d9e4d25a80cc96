"""`python torch_blocks.py FILE` exports a small network of repeated blocks with `dynamo=True`."""

import sys

import torch


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.LayerNorm(16)
        self.mix = torch.nn.Linear(16, 16)

    def forward(self, x):
        normalised = self.norm(x)  # LayerNormalization
        mixed = self.mix(normalised)  # Gemm
        shares = torch.softmax(mixed, -1)  # Softmax
        return x + shares  # Add


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList(Block() for _ in range(3))

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.onnx.export(Network().eval(), (torch.zeros(8, 16),), sys.argv[1], input_names=["x"], dynamo=True)
