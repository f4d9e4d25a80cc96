import numpy as np
import onnx
import pytest

from onnxscope.errors import NodeError
from tests.support.graphs import check_node, on_reference, run_node
from tests.support.products import normal

NEWEST = onnx.defs.onnx_opset_version()


@pytest.mark.parametrize("causal", [0, 1])
def test_attention_with_grouped_heads_and_a_mask(causal):
    rng = np.random.default_rng(0)
    q, k, v = normal(rng, 2, 6, 5, 7), normal(rng, 2, 2, 5, 7), normal(rng, 2, 2, 5, 3)
    check_node("Attention", q, k, v, normal(rng, 5, 5), is_causal=causal, opset=23, atol=1e-5)


@pytest.mark.parametrize(
    ("rule", "tokens", "decays", "betas"),
    [("linear", 3, 0, 0), ("gated", 4, 2, 0), ("delta", 5, 0, 1), ("gated_delta", 1500, 22, 2)],
)
def test_linear_attention(rule, tokens, decays, betas):
    rng = np.random.default_rng(1)
    q, k, v = (normal(rng, 2, tokens, width) / 4 for width in (44, 22, 6))
    decay, beta = (rng.random((2, tokens, width), np.float32) if width else None for width in (decays, betas))
    inputs = q, k, v, normal(rng, 2, 2, 11, 3), -decay if decays else None, beta
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    check_node("LinearAttention", *inputs, **heads, update_rule=rule, outputs=2, opset=NEWEST, oracle=on_reference)


def test_linear_attention_without_the_gates_of_its_rule():
    x = np.ones((1, 2, 4), np.float32)
    with pytest.raises(NodeError, match="update rule 'gated_delta'"):
        run_node("LinearAttention", x, x, x, q_num_heads=1, kv_num_heads=1, opset=NEWEST)
