import json

import numpy as np
import pytest
from onnx import TensorProto, helper

from onnxscope import InputError
from onnxscope.inputs import prepare, states
from onnxscope.model import load
from onnxscope_app.job import Job
from tests.support import real_models
from tests.support.decoders import IDS, PROMPT, WORDS, decoder, merged, save, streaming, tokenizer
from tests.support.feeding import taking
from tests.support.graphs import model_of, on_onnxruntime, ramp

INT64, FLOAT = TensorProto.INT64, TensorProto.FLOAT


@pytest.fixture
def model(tmp_path):
    return load(save(decoder(), tmp_path))


@pytest.mark.parametrize("build", [decoder, merged, streaming])
@pytest.mark.parametrize("dims", [{}, {"batch": 3}, {"past": 5}], ids=str)
def test_generated_inputs_suit_onnxruntime(build, dims):
    model = load(proto := build())
    symbols = {dim for signature in model.graph.inputs for dim in signature.shape if isinstance(dim, str)}
    dims = {symbol: size for symbol in symbols for start, size in dims.items() if symbol.startswith(start)}
    values = prepare(model, dims=dims | ({"batch_size": 1} if build is decoder and 5 in dims.values() else {})).values
    assert np.isfinite(on_onnxruntime(proto, dict(values))[0]).all()
    assert not any(value.any() for name, value in values.items() if name.startswith(("past", "state")))


def test_a_cache_starts_empty_and_the_mask_spans_it():
    assert prepare(load(decoder(size=32))).values["past_key_values.1.value"].shape == (1, 2, 0, 32)
    values = prepare(load(decoder()), dims={"past_sequence_length": 5, "sequence_length": 2}).values
    assert values["attention_mask"].shape == (1, 7)
    values = prepare(load(merged()), dims={"past_decoder_sequence_length": 5, "decoder_sequence_length": 2}).values
    assert values["position_ids"].tolist() == [[5, 6]] and values["use_cache_branch"].tolist() == [True]


def test_genai_config_names_the_caches(tmp_path):
    proto = model_of([helper.make_node("Identity", ["k0"], ["key_0"])], {}, ["key_0"])
    proto.graph.input.append(helper.make_tensor_value_info("k0", FLOAT, ["b", "heads", "t", "d"]))
    names = {"inputs": {"past_key_names": "k%d"}, "outputs": {"present_key_names": "key_%d"}}
    config = {"model": {"decoder": {"head_size": 6, "num_key_value_heads": 5, **names}}}
    model = load(save(proto, tmp_path))
    (tmp_path / "genai_config.json").write_text(json.dumps(config), "utf-8-sig")
    assert prepare(model).values["k0"].shape == (1, 5, 0, 6)
    (tmp_path / "genai_config.json").write_text("{")
    with pytest.raises(InputError, match=r"genai_config\.json, line 1"):
        prepare(model)


@pytest.mark.parametrize(
    ("taken", "given", "paired"),
    [
        *((*pair.split(), True) for pair in ("h hn", "c0 cn", "state stateN", "in_cache0 out_cache0", "mem new_mem")),
        *((*pair.split(), False) for pair in ("input output", "audio_in audio_out", "hidden_states hidden_states_out")),
        ("cache_1", "new_cache_2", False),
    ],
)
def test_states_are_proposed_by_name(taken, given, paired):
    model = load(model_of([helper.make_node("Neg", [taken], [given])], {taken: ramp(2, 3)}, [given]))
    assert states.proposed(model.graph) == ({given: taken} if paired else {})
    assert prepare(model).values[taken].any() != paired


def test_the_state_of_a_recurrent_layer_is_known_by_its_use():
    nodes = [helper.make_node("GRU", ["x", "w", "r", "", "", "p"], ["y", "q"], hidden_size=2)]
    proto = model_of(nodes, {"x": ramp(5, 3, 4)}, ["y", "q"], {"w": ramp(1, 6, 4), "r": ramp(1, 6, 2)})
    proto.graph.input.append(helper.make_tensor_value_info("p", FLOAT, [1, None, 2]))
    assert states.proposed(load(proto).graph) == {"q": "p"}
    assert np.array_equal(prepare(load(proto)).values["p"], np.zeros((1, 3, 2)))


def test_one_number_fills_an_input():
    model = taking(x=(FLOAT, ["batch", 3]), y=(FLOAT, ["batch", 2, 2]), lengths=(INT64, ["batch"]))
    values = prepare(model, {"x": ramp(4, 3), "y": 0.5, "lengths": 7}).values
    assert np.array_equal(values["y"], np.full((4, 2, 2), 0.5)) and values["lengths"].tolist() == [7] * 4
    assert prepare(load(decoder()), {"input_ids": 3}).values["input_ids"].tolist() == [[3]]
    with pytest.raises(InputError, match=r"cannot hold its value 0\.5"):
        prepare(model, {"lengths": 0.5})


def test_a_prompt_fills_a_real_encoder():
    path, expected = real_models.minilm()
    sentence = "The lighthouse keeper counted every ship that passed."
    feeds = prepare(load(path), prompt=sentence, dims={"sequence_length": expected["input_ids"].size})
    assert {name: value.tolist() for name, value in feeds.values.items()} == {
        n: v.tolist() for n, v in expected.items()
    }
    assert prepare(load(path), prompt=sentence).values["attention_mask"].tolist() == [[1] * 11]
    assert not prepare(load(path)).values["token_type_ids"].any()


def test_a_file_of_prompts_is_a_sample_for_each_line(model, tmp_path):
    (path := tmp_path / "my prompts.txt").write_bytes(f"\ufeff{PROMPT}\r\n \r\n@ naïve\r\n".encode())
    job = Job(str(model.path), prompt=f"@{path}")
    rows = [sample.feeds(model).values["input_ids"].tolist() for sample in job.samples(model)]
    assert rows == [[IDS], [[0, WORDS.index("naïve")]]]
    assert "the first of 2 samples in my prompts.txt" in job.feeds(model).notes[0]
    assert {path, tmp_path / "tokenizer.json"} <= set(job.files(model))
    path.write_text(PROMPT, "utf-16")
    with pytest.raises(InputError, match="not UTF-8"):
        job.feeds(model)


def test_what_keeps_a_prompt_from_being_used_is_named(model, tmp_path):
    (good := tmp_path / "good.json").write_text(tokenizer())
    (bad := tmp_path / "bad.json").write_text("{}")
    for target, settings, message in [
        (load(decoder()), {}, "no tokenizer.json beside"),
        (load(streaming()), {}, "no input of token ids"),
        (model, {"tokenizer": bad}, "bad.json is not a tokenizer"),
        (model, {"tokenizer": tmp_path / "none.json"}, "Cannot open"),
        (load(decoder(words=5)), {"tokenizer": good}, "gives the id 6, but .* knows only 5"),
        (model, {"dims": {"sequence_length": 4}}, "has 6 tokens"),
        (model, {"dims": {"sequence_length": 8}, "frames": 2}, "ends in padding"),
        (model, {"prompt": " "}, "no tokens"),
        (model, {"frames": 0}, "from 1 to"),
        (model, {"carry": {"input_ids": "logits"}}, "no output 'input_ids': write OUTPUT=INPUT"),
        (model, {"carry": {"logits": "input_ids"}}, "cannot feed"),
    ]:
        with pytest.raises(InputError, match=message):
            prepare(target, **{"prompt": PROMPT, **settings})
