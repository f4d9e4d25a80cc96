"""Tiny models built in code, and the independent runtimes that say what they should give."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import onnxscope


def declare(name, array):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def model_of(nodes, feeds, outputs, weights=None, opset=18, functions=()):
    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, array) for name, array in feeds.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in (weights or {}).items()],
    )
    domains = {node.domain for node in nodes} - {""}
    imports = [helper.make_opsetid("", opset), *(helper.make_opsetid(domain, 1) for domain in domains)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10, functions=functions)


def one_node(op, *inputs, opset=18, outputs=1, **attributes):
    """A model of one node and its feeds. An input of None is omitted."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    feeds = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    results = [f"y{i}" for i in range(outputs)]
    return model_of([helper.make_node(op, names, results, **attributes)], feeds, results, opset=opset), feeds


def on_onnxruntime(model, feeds):
    """A plain run of the whole model."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"]).run(None, feeds)


def typed(model, feeds):
    """Declares the outputs' types and shapes, without which onnx.checker rejects a model."""
    for info, value in zip(model.graph.output, on_onnxruntime(model, feeds), strict=True):
        info.CopyFrom(declare(info.name, value))
    return model


def on_reference(model, feeds):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feeds)


def run_node(op, *inputs, on="gpu", **settings):
    """The node's one result, or a list of them, with no fallback allowed."""
    results = list(onnxscope.run(*one_node(op, *inputs, **settings), on=on, strict=True).values())
    return results[0] if len(results) == 1 else results


def assert_same(actual, expected, rtol=1e-5, atol=1e-6):
    """The same type and shape, NaN and inf in the same places, floats close and everything else equal."""
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if "float" in expected.dtype.name:
        np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol, atol)
    else:
        np.testing.assert_array_equal(actual, expected)


def check_node(op, *inputs, oracle=on_onnxruntime, rtol=1e-5, atol=1e-6, **settings):
    """Asserts that the GPU, with no fallback, gives what the oracle does."""
    model, feeds = one_node(op, *inputs, **settings)
    results = onnxscope.run(model, feeds, on="gpu", strict=True).values()
    for actual, expected in zip(results, oracle(model, feeds), strict=True):
        assert_same(actual, expected, rtol, atol)


def exported_blocks():
    """Three blocks with flat names, and with the metadata of `torch.onnx.export(dynamo=True)`."""
    trace = (
        'File "/home/me/net.py", line 30, in forward\n    x = block(x)\n'
        '  File "/home/me/net.py", line {}, in forward\n    return self.{}(x)\n'
        '  File "/lib/site-packages/torch/nn/modules/linear.py", line 134, in forward\n    return F.linear(x)'
    )
    nodes, x = [], "x"
    for block in range(3):
        for line, (op, module, kind) in enumerate((("MatMul", "mix", "Linear"), ("Relu", "act", "ReLU")), 11):
            name = f"node_{len(nodes)}"
            nodes.append(helper.make_node(op, [x, f"w{block}"][: 1 + (op == "MatMul")], [x := f"val_{name}"], name))
            properties = {
                "name_scopes": ["", f"blocks.{block}", f"blocks.{block}.{module}", op.lower()],
                "class_hierarchy": ["net.Network", "net.Block", f"torch.nn.{kind}", f"aten.{op.lower()}.default"],
                "stack_trace": trace.format(line, module),
            }
            helper.set_metadata_props(nodes[-1], {f"pkg.torch.onnx.{k}": str(v) for k, v in properties.items()})
    first, *weights = np.random.default_rng(0).normal(size=(4, 8, 8)).astype(np.float32)
    return model_of(nodes, {"x": first}, [x], {f"w{i}": w for i, w in enumerate(weights)}), {"x": first}


def ramp(*shape):
    return np.arange(np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)
