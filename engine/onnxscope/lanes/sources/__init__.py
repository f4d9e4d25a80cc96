"""Lanes that only have tensors: dumped by another engine, or read from a run of the whole model."""
