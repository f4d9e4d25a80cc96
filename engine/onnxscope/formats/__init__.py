"""The files that onnxscope writes."""
