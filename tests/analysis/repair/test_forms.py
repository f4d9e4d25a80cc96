"""Every format is read and written again without a change, and every mend gives a model that onnxruntime runs."""

from collections import Counter
from itertools import product

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.quantization import QuantType

from onnxscope.analysis.repair.quant import grids, packing
from onnxscope.analysis.repair.quant.lift import lift
from onnxscope.analysis.repair.quant.lower import Lowering
from onnxscope.analysis.repair.quant.mends import EXACT, Activations, Mend, activation_choices, weight_choices
from onnxscope.analysis.repair.quant.originals import restore
from onnxscope.analysis.repair.quant.probe import Probe
from onnxscope.analysis.repair.quant.sites import find_sites
from onnxscope.inputs import prepare
from onnxscope.model import load
from tests.support import quantised as q
from tests.support.graphs import on_onnxruntime
from tests.support.twins import renamed

UNSIGNED = {"weight_type": QuantType.QUInt8}


def by(build, form, opset=17, **settings):
    def make():
        model, samples = build(opset)
        return model, q.quantised(model, samples, form, **settings), samples

    return make


def four_bits(**settings):
    model, samples = q.encoder(outlier=1)
    return model, q.packed(model, **settings), samples


def optimised(tmp_path_factory):
    model, twin, samples = by(q.encoder, "dynamic", op_types_to_quantize=["MatMul"])()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path_factory.mktemp("optimised") / "twin.onnx")
    onnxruntime.InferenceSession(twin.SerializeToString(), options)
    return model, onnx.load(options.optimized_model_filepath), samples


def nameless():
    model, twin, samples = by(q.convnet, "QDQ", prepared=True)()
    twin = renamed(twin)
    for node in twin.graph.node:
        node.input[:] = ["image" if name == twin.graph.input[0].name else name for name in node.input]
    twin.graph.input[0].name = "image"
    return model, twin, samples


FORMS = {
    "dynamic": by(q.encoder, "dynamic", 11),
    "dynamic, 7 bits": by(q.encoder, "dynamic", per_channel=True, reduce_range=True),
    "dynamic, both operands": by(q.encoder, "dynamic", **UNSIGNED, extra_options={"MatMulConstBOnly": False}),
    "dynamic convolutions": by(q.convnet, "dynamic", prepared=True, **UNSIGNED),
    "QDQ": by(q.encoder, "QDQ"),
    "QDQ, opset 11": by(q.encoder, "QDQ", 11),
    "QDQ convolutions": by(q.convnet, "QDQ", prepared=True),
    "QDQ, not prepared": by(q.convnet, "QDQ", per_channel=True),
    "QDQ, symmetric, float weights": by(
        q.convnet, "QDQ", prepared=True, extra_options={"ActivationSymmetric": True, "AddQDQPairToWeight": True}
    ),
    "QDQ, a pair for each reader": by(q.convnet, "QDQ", prepared=True, extra_options={"DedicatedQDQPair": True}),
    "QDQ, 4-bit weights": by(q.convnet, "QDQ", 21, prepared=True, per_channel=True, weight_type=QuantType.QInt4),
    "QDQ, renamed": nameless,
    "QOperator": by(q.encoder, "QOperator"),
    "QOperator convolutions": by(q.convnet, "QOperator", 12, prepared=True),
    "MatMulNBits": lambda: four_bits(level=4),
    "MatMulNBits, zero points": lambda: four_bits(symmetric=False, block=64),
    "fused by onnxruntime": optimised,
}


class Case:
    def __init__(self, model, twin, samples):
        self.model, self.twin, self.samples = model, twin, samples[:3]
        self.lifted = lift(load(twin))
        restore(self.lifted, load(model), prepare(load(model), samples[0]))
        self.sites = find_sites(self.lifted)
        self.probe = Probe(self.lifted, self.sites, self.samples, lambda _: None)

    def draft(self, plan):
        lowering = Lowering(self.lifted, self.probe.calibration, plan, self.lifted.ops)
        return lowering.draft(self.lifted.inputs, self.twin.graph.output)


@pytest.fixture(scope="module", params=FORMS)
def case(request, tmp_path_factory):
    make = FORMS[request.param]
    return Case(*(make(tmp_path_factory) if make is optimised else make()))


def test_with_no_mend_it_is_the_twin_again(case):
    draft = case.draft({})
    again = draft.proto()
    assert q.error(case.twin, again, case.samples) < 1e-6
    assert 0 <= draft.size - again.ByteSize() <= 4 + 3 * len(draft.arrays)
    had, has = (Counter(node.op_type for node in each.graph.node) for each in (case.twin, again))
    assert not has - had and {op for op in had if op.startswith("Q") or "Integer" in op} <= has.keys()


def test_with_everything_in_float_it_is_the_original_again(case):
    exact = case.draft(dict.fromkeys(case.sites, EXACT)).proto()
    assert not any(node.is_quantised for node in load(exact).nodes.values())
    assert q.error(case.model, exact, case.samples) < 2e-4


def test_every_mend_gives_a_valid_model_that_is_close_when_the_rest_is_exact(case):
    exact = dict.fromkeys(case.sites, EXACT)
    for site in case.sites:
        allowed = max(3 * q.error(case.model, case.draft(exact | {site: Mend()}).proto(), case.samples), 0.03)
        for activations in activation_choices(site):
            mend = Mend(list(weight_choices(site))[-1], activations, 0.5 if activations is Activations.SMOOTH else 1)
            proto = case.draft(exact | {site: mend}).proto()
            assert q.error(case.model, proto, case.samples[:1]) < allowed, (site.nodes, mend)


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_mends_is_valid_and_no_worse_than_noise(case, seed):
    random = np.random.default_rng(seed)

    def pick(choices):
        return (listed := list(choices))[random.integers(len(listed))]

    plan = {}
    for site in case.sites:
        activations = pick(activation_choices(site))
        mend = Mend(pick(weight_choices(site)), activations, 0.5 if activations is Activations.SMOOTH else 1)
        plan[site] = pick([Mend(), EXACT, mend, mend, mend])
    proto = case.draft(plan).proto()
    onnx.checker.check_model(proto, full_check=True)
    assert q.error(case.model, proto, case.samples) < 2 * q.error(case.model, case.twin, case.samples) + 0.03


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_packed_weights_are_what_onnxruntime_reads(bits):
    values = np.random.default_rng(bits).normal(size=(5, 40)).astype("f4")
    dtype = np.dtype({2: ml_dtypes.uint2, 4: ml_dtypes.uint4, 8: np.uint8}[bits])
    coded = grids.refitted(values, grids.Grid(np.float32(1), np.zeros((), dtype), dtype, 1, 16), np.float32(1))
    data, zero = packing.pack(coded)
    node = f"com.microsoft.MatMulNBits<K=40, N=5, bits={bits}, block_size=16>(x, data, scale, zero)"
    model = q.parsed(
        f"(float[40,40] x) => (float[40,5] y) {{ y = {node} }}", data=data, scale=coded.grid.scale, zero=zero
    )
    (read,) = on_onnxruntime(model, {"x": np.eye(40, dtype="f4")})
    again = packing.unpack(data, coded.grid.scale, zero, values.shape, bits, 16)
    np.testing.assert_allclose(again.grid.decode(again.codes), read.T, atol=1e-6)
    assert np.linalg.norm(read.T - values) < 1.3 / 2**bits * np.linalg.norm(values)


def assert_every_mend_is_close(model, twin, samples):
    case, allowed = Case(model, twin, samples), 2 * q.error(model, twin, samples[:3]) + 0.02
    assert q.error(twin, case.draft({}).proto(), case.samples) < 1e-6
    for site in case.sites:
        for activations, weights in product(activation_choices(site), weight_choices(site)):
            mend = Mend(weights, activations, 0.5 if activations is Activations.SMOOTH else 1)
            assert q.error(model, case.draft({site: mend}).proto(), case.samples) < allowed, (site.nodes, mend)


@pytest.mark.parametrize(("gathered", "scaled"), list(product((0, 1, -1), (0, 1))))
def test_a_table_is_gathered_along_any_axis(gathered, scaled):
    random = np.random.default_rng(0)
    table = (random.normal(size=(6, 6)) * np.expand_dims(np.geomspace(0.1, 1, 6), 1 - scaled)).astype("f4")
    scale, head = abs(table).max(1 - scaled) / 127, "(int64[6] x) => (float[6,6] y)"
    twin = q.parsed(
        f"""{head} {{ t = DequantizeLinear<axis={scaled}>(codes, scale, zeros) g = Gather<axis={gathered}>(t, x)
        r = QuantizeLinear(g, step, zero) y = DequantizeLinear(r, step, zero) }}""",
        codes=np.rint(table / np.expand_dims(scale, 1 - scaled)).astype("i1"),
        scale=scale,
        zeros=np.zeros(6, "i1"),
        step=scale.max(),
        zero=np.int8(0),
    )
    model = q.parsed(f"{head} {{ y = Gather<axis={gathered}>(t, x) }}", t=table)
    assert_every_mend_is_close(model, twin, [{"x": random.permutation(6)} for _ in range(3)])


@pytest.mark.parametrize("channels", [4, 8])
def test_products_that_read_one_tensor_along_different_axes_are_smoothed_apart(channels):
    normal, shape = np.random.default_rng(0).normal, f"float[1,{channels},8]"
    text = f"({shape} x) => ({shape} y) {{ a = Conv(x, w) b = MatMul(x, v) y = Add(a, b) }}"
    model = q.parsed(text, w=normal(size=(channels, channels, 1)), v=normal(size=(8, 8)))
    samples = [{"x": normal(size=(1, channels, 8)).astype("f4")} for _ in range(3)]
    assert_every_mend_is_close(model, q.quantised(model, samples, "QDQ", per_channel=True, reduce_range=True), samples)


def test_a_packed_product_keeps_a_bias_that_is_stored_as_integers():
    normal, head = np.random.default_rng(0).normal, "(float[4,32] x) => (float[4,8] y)"
    weight, codes = normal(size=(32, 8)), np.arange(8, dtype="i4") * 1000
    twin = q.packed(q.parsed(f"{head} {{ y = MatMul(x, w) }}", w=weight))
    twin.graph.node[0].input.extend(["", "", "bias"])
    twin.graph.node.insert(0, onnx.helper.make_node("DequantizeLinear", ["codes", "step"], ["bias"]))
    twin.graph.initializer.extend(map(onnx.numpy_helper.from_array, (codes, np.float32(1e-3)), ("codes", "step")))
    model = q.parsed(f"{head} {{ p = MatMul(x, w) y = Add(p, b) }}", w=weight, b=codes * 1e-3)
    assert_every_mend_is_close(model, twin, [{"x": normal(size=(4, 32)).astype("f4")} for _ in range(3)])
