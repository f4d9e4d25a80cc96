"""Resize and Upsample: the host works out where each output sample lies, and the GPU reads and blends."""
