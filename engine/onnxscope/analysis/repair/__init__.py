"""What `fix-fp16` and `fix-quant` share: the samples, the trials of a search, and the checks on its result."""
