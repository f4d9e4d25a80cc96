"""Wrong kernels, planted in the GPU engine."""

from onnxscope.backends.gpu.backend import GpuBackend
from onnxscope.backends.gpu.replay import outline


def plant(monkeypatch, faults):
    """For each node name in `faults`, passes the GPU's first result through that numpy function."""
    compute = GpuBackend._compute

    def wrong(backend, node, inputs):
        first, *rest = compute(backend, node, inputs)
        if node.name in faults:
            first = backend.device.tensor(faults[node.name](first.numpy().copy()).astype(first.dtype))
        return [first, *rest]

    monkeypatch.setattr(GpuBackend, "_compute", wrong)
    # A real kernel cannot tell like nodes apart, so they share a plan.
    monkeypatch.setattr(
        "onnxscope.backends.gpu.backend.outline",
        lambda node, *rest: None if node.name in faults else outline(node, *rest),
    )
