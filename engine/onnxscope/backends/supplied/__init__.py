"""Lanes whose tensors arrive whole: dumped by another runtime, or read from a fused run of onnxruntime."""
