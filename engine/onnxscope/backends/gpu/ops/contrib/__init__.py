"""onnxruntime's own operators, which its optimiser and its model builders write. Its CPU kernels define them."""
