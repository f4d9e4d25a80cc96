"""The specification's answer wherever onnx.reference is known to give another, or none.

These are the GPU's oracle, so they share no code with it.
"""
