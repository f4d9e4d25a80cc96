"""Other people's engines, each in a file of its own, and the child process that hosts them.

All but `child` runs in that process, perhaps under another environment's Python 3.10. It may import only the standard
library, numpy, onnx and its own runtime.
"""
