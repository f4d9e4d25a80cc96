"""Decoders and a streaming model with seeded weights, and plain onnxruntime loops that say what they should give."""

import json

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node
from onnx.helper import make_tensor_value_info as info

from tests.support.graphs import model_of

PROMPT = "the lighthouse keeper counted every ship"
WORDS = ["[UNK]", *PROMPT.split(), "naïve"]
WORDS += [f"w{number}" for number in range(len(WORDS), 96)]
IDS = [WORDS.index(word) for word in PROMPT.split()]
INT64, FLOAT = TensorProto.INT64, TensorProto.FLOAT


def tokenizer():
    model = {"type": "WordLevel", "vocab": {word: id for id, word in enumerate(WORDS)}, "unk_token": "[UNK]"}
    return json.dumps({"version": "1.0", "model": model, "pre_tokenizer": {"type": "Whitespace"}})


def save(model, folder, name="model.onnx"):
    folder.mkdir(exist_ok=True, parents=True)
    (folder / "tokenizer.json").write_text(tokenizer(), "utf-8")
    onnx.save(model, folder / name)
    return folder / name


def _model(nodes, inputs, outputs, weights):
    model = model_of(nodes, {}, [], weights, opset=21)
    model.graph.input.extend(inputs)
    model.graph.output.extend(outputs)
    return model


def decoder(dtype=np.float32, layers=2, heads=4, kv_heads=2, size=16, inner=96, words=96, store=None):
    """As onnxruntime-genai builds one. `store(name, array)` keeps a weight elsewhere, and gives its TensorProto."""
    random, width, real = np.random.default_rng(0), heads * size, helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes, tensors, caches = [], [], ([], [])

    def keep(name, array):
        tensors.append(store(name, array) if store else numpy_helper.from_array(array, name))
        return name

    def weight(name, *shape, scale):
        return keep(name, (random.standard_normal(shape, np.float32) * np.float32(scale)).astype(dtype))

    def add(op, name, *inputs, outputs=(), **attributes):
        nodes.append(make_node(op, inputs, outputs or [name], name, **attributes))
        return name

    def dense(name, x, rows, columns):
        return add("MatMul", name, x, weight(f"{name}.weight", rows, columns, scale=rows**-0.5))

    def norm(name, x, skip):
        gain, outputs = keep(f"{name}.weight", np.ones(width, dtype)), [name, "", "", f"{name}/sum"]
        add("SkipSimplifiedLayerNormalization", name, x, skip, gain, outputs=outputs, domain="com.microsoft")
        return name, outputs[-1]

    keep("one", np.int64([1]))
    add("Sub", "seen", add("ReduceSum", "length", "attention_mask", "one", keepdims=0), "one")
    add("Gather", "total", add("Shape", "shape", "attention_mask"), keep("axis", np.array(1)))
    lengths = [add("Cast", f"{name}/int32", name, to=TensorProto.INT32) for name in ("seen", "total")]
    angles = np.outer(np.arange(128), 1e4 ** -np.linspace(0, 1, size // 2, endpoint=False))
    turns = [keep(f"{turn.__name__}_cache", turn(angles).astype(dtype)) for turn in (np.cos, np.sin)]
    total = add("Gather", "embed", weight("embed.weight", words, width, scale=1), "input_ids")
    x = add("SimplifiedLayerNormalization", "norm", total, keep("norm.weight", np.ones(width, dtype)), axis=-1)
    for layer in range(layers):
        at = f"layers.{layer}"
        pasts, presents = (
            [f"{side}.{layer}.{part}" for part in ("key", "value")] for side in ("past_key_values", "present")
        )
        for infos, names, length in zip(caches, (pasts, presents), ("past", "total"), strict=True):
            infos += [
                info(name, real, ["batch_size", kv_heads, f"{length}_sequence_length", "kv_cache_dim"])
                for name in names
            ]
        packed = dense(f"{at}/qkv", x, width, (heads + 2 * kv_heads) * size)
        settings = {"num_heads": heads, "kv_num_heads": kv_heads, "do_rotary": 1, "domain": "com.microsoft"}
        operands, outputs = (packed, "", "", *pasts, *lengths, *turns), [f"{at}/attention", *presents]
        attended = add("GroupQueryAttention", outputs[0], *operands, outputs=outputs, **settings)
        x, total = norm(f"{at}/norm", total, dense(f"{at}/out", attended, width, width))
        gate, up = (dense(f"{at}/{name}", x, width, inner) for name in ("gate", "up"))
        gated = add("Mul", f"{at}/mul", add("Mul", f"{at}/silu", gate, add("Sigmoid", f"{at}/sigmoid", gate)), up)
        x, total = norm(f"{at}/last_norm", total, dense(f"{at}/down", gated, inner, width))
    add("MatMul", "head", x, weight("head.weight", width, words, scale=3 * width**-0.5), outputs=["logits"])
    inputs = [
        info("input_ids", INT64, ["batch_size", "sequence_length"]),
        info("attention_mask", INT64, ["batch_size", "total_sequence_length"]),
    ]
    logits = info("logits", real, ["batch_size", "sequence_length", words])
    model = _model(nodes, [*inputs, *caches[0]], [logits, *caches[1]], {})
    model.graph.initializer.extend(tensors)
    return model


def int4(model):
    """With each MatMul as a MatMulNBits, in symmetric blocks of 32."""
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in (node for node in model.graph.node if node.op_type == "MatMul"):
        rows, columns = (weight := numpy_helper.to_array(tensor := stored[node.input[1]])).shape
        blocks = weight.T.reshape(columns, -1, 32)
        scales = np.abs(blocks).max(-1, keepdims=True) / 7
        codes = (np.rint(blocks / scales) + 8).astype(np.uint8)
        tensor.CopyFrom(numpy_helper.from_array(codes[..., ::2] | codes[..., 1::2] << 4, f"{tensor.name}_Q4"))
        model.graph.initializer.append(numpy_helper.from_array(scales[..., 0], f"{tensor.name}_scales"))
        inputs, sizes = [node.input[0], tensor.name, f"{tensor.name}_scales"], {"K": rows, "N": columns}
        settings = {"domain": "com.microsoft", "bits": 4, "block_size": 32, **sizes}
        node.CopyFrom(make_node("MatMulNBits", inputs, node.output, node.name, **settings))
    return model


def spoil_rotation(model, node_name, position):
    """One attention node gets a table of sines of its own, whose sign is wrong from that position on."""
    (node,) = (node for node in model.graph.node if node.name == node_name)
    (table,) = (tensor for tensor in model.graph.initializer if tensor.name == node.input[8])
    sines = numpy_helper.to_array(table).copy()
    sines[position:] *= -1
    model.graph.initializer.append(numpy_helper.from_array(sines, "spoiled_sin_cache"))
    node.input[8] = "spoiled_sin_cache"
    return model


def merged():
    """As Optimum exports a translation model's decoder: one If, with positions and a cache of the encoder's keys."""
    random, shape = np.random.default_rng(1), ["batch_size", 1, "past_decoder_sequence_length", 8]
    sizes = {"embed": (96, 8), "places": (64, 8), "cross": (8, 8), "head": (8, 96)}
    weights = {name: random.standard_normal(size, np.float32) for name, size in sizes.items()}
    weights |= {"one": np.int64([1]), "dummy": np.zeros((0, 1, 1, 8), np.float32)}
    own, other = (f"past_key_values.0.{half}.key" for half in ("decoder", "encoder"))

    def branch(tag, nodes, cross, kept):
        nodes += [
            make_node("Concat", [f"{tag}keys", cross], [f"{tag}all"], axis=2),
            make_node("Transpose", [f"{tag}all"], [f"{tag}turned"], perm=[0, 1, 3, 2]),
            make_node("MatMul", ["new", f"{tag}turned"], [f"{tag}scores"]),
            make_node("Sin", [f"{tag}scores"], [f"{tag}shares"]),
            make_node("MatMul", [f"{tag}shares", f"{tag}all"], [f"{tag}mixed"]),
            make_node("Identity", [kept], [f"{tag}kept"]),
        ]
        return helper.make_graph(nodes, tag, [], [info(tag + name, FLOAT, None) for name in ("mixed", "keys", "kept")])

    first = [
        make_node("Identity", ["new"], ["first_keys"]),
        make_node("MatMul", ["encoder_hidden_states", "cross"], ["projected"]),
        make_node("Unsqueeze", ["projected", "one"], ["encoded"]),
    ]
    branches = {
        "then_branch": branch("later_", [make_node("Concat", [own, "new"], ["later_keys"], axis=2)], other, "dummy"),
        "else_branch": branch("first_", first, "encoded", "encoded"),
    }
    presents = [name.replace("past_key_values", "present") for name in (own, other)]
    nodes = [
        make_node("Gather", ["embed", "input_ids"], ["words"]),
        make_node("Gather", ["places", "position_ids"], ["placed"]),
        make_node("Add", ["words", "placed"], ["sum"]),
        make_node("Unsqueeze", ["sum", "one"], ["new"]),
        make_node("If", ["use_cache_branch"], ["mixed", *presents], "branch", **branches),
        make_node("Squeeze", ["mixed", "one"], ["hidden"]),
        make_node("MatMul", ["hidden", "head"], ["logits"]),
    ]
    inputs = [info(name, INT64, ["batch_size", "decoder_sequence_length"]) for name in ("input_ids", "position_ids")]
    inputs += [
        info("encoder_hidden_states", FLOAT, ["batch_size", "encoder_sequence_length", 8]),
        info(own, FLOAT, shape),
    ]
    inputs += [info(other, FLOAT, ["batch_size", 1, "encoder_sequence_length_out", 8])]
    inputs += [info("use_cache_branch", TensorProto.BOOL, [1])]
    outputs = [info("logits", FLOAT, ["batch_size", "decoder_sequence_length", 96])]
    return _model(nodes, inputs, outputs + [info(name, FLOAT, None) for name in presents], weights)


def greedy(model, ids, frames, **others):
    """onnxruntime's own tokens and their scores, with the whole text run afresh for each, so that no cache is used."""
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session, ids, scores = onnxruntime.InferenceSession(source), list(ids), []
    for _ in range(frames):
        known = {"input_ids": [ids], "attention_mask": [[1] * len(ids)], "position_ids": [list(range(len(ids)))]}
        feeds = {"use_cache_branch": np.array([False]), **others} | {name: np.int64(row) for name, row in known.items()}
        for value in session.get_inputs():
            if value.name.startswith("past"):
                empty = (1, value.shape[1], 0, value.shape[3] if isinstance(value.shape[3], int) else 16)
                feeds[value.name] = np.zeros(empty, np.float16 if "16" in value.type else np.float32)
        scores.append(
            session.run(["logits"], {value.name: feeds[value.name] for value in session.get_inputs()})[0][0, -1]
        )
        ids.append(int(scores[-1].argmax()))
    return ids[-frames:], np.float32(scores)


def streaming(limit=1e9, decay=0.5):
    """A detector of speech. What it hears is kept in its state, clipped at `limit`, and shows one frame later."""
    random = np.random.default_rng(2)
    weights = {
        "filters": random.standard_normal((64, 8), np.float32),
        "head": random.standard_normal((8, 4), np.float32),
    }
    weights |= {name: np.float32(value) for name, value in {"limit": limit, "decay": decay, "unit": 16_000}.items()}
    steps = [
        ("MatMul", "listen", "audio", "filters"),
        ("Min", "clip", "listen", "limit"),
        ("Mul", "fade", "state", "decay"),
        ("Add", "stateN", "fade", "clip"),
        ("Div", "speed", "rate", "unit"),
        ("MatMul", "judge", "state", "head"),
        ("Add", "speech", "judge", "speed"),
    ]
    nodes = [make_node("Cast", ["sr"], ["rate"], "rate", to=FLOAT)]
    nodes += [make_node(op, inputs, [name], name) for op, name, *inputs in steps]
    inputs = [info("audio", FLOAT, ["batch", 64]), info("state", FLOAT, [None, 8]), info("sr", INT64, [])]
    return _model(nodes, inputs, [info("speech", FLOAT, ["batch", 4]), info("stateN", FLOAT, [None, 8])], weights)
