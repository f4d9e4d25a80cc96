"""A model file as sorted graphs of nodes with stable ids."""

from onnxscope.model.graph import Graph, Model, Node, Signature
from onnxscope.model.load import ModelSource, load
from onnxscope.model.reader import function_body, make_node

__all__ = ["Graph", "Model", "ModelSource", "Node", "Signature", "function_body", "load", "make_node"]
