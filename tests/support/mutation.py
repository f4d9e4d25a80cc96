"""Seeded damage to valid models, inputs, recordings, lanes, replies, tokenizers and frames, each as a command line."""

import io
import json
import os
import zipfile
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image
from tokenizers import Tokenizer, normalizers, pre_tokenizers, processors
from tokenizers import decoders as spellers
from tokenizers import models as vocabularies

from onnxscope_app import cli
from tests.support import control, decoders, recordings
from tests.support.control import node
from tests.support.feeding import safetensors, wav
from tests.support.graphs import model_of, ramp

INTEGERS = [0, 1, -1, 2, -2, 3, 5, 7, 16, 25, -100, 2**32 + 1, 2**40, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 3.0, 1e-30, 1e12, -3e38, float("inf"), float("nan")]
WORDS = ["", "x", "y", "Add", "Loop", "If", "Constant", "Reshape", "axis", "body", "../up", "<b>\x1b\n", "é\0"]
LANES = [
    "gpu-fp16",
    "file:dump.npz",
    "ort:CPU,optimisation=basic,disable=ConstantFolding+GeluFusion,timeout=30",
    "ort-fused:CPU,session.disable_prepacking=1",
    "py-fused:garbling.py,precision=f16,timeout=2.5",
]
GARBLING = """
from onnxscope.runtimes import wire

def prepare(model, reply=None, **_):
    def garbled(pipe, message):
        wire.send = send
        pipe.write(b"\\x1e" + open(reply, "rb").read().replace(b"\\n", b"") + b"\\n")
        pipe.flush()

    def run(inputs):
        wire.send = garbled if reply else send
        return [-inputs[0]]

    return type("Prepared", (), {"run": run})

send = wire.send
"""
"""A runtime that computes Neg, and answers each run with the file that its option `reply` names."""
REPLY = ["done", [[{"shape": [1, 3, 4, 4], "type": "<f4", "at": 0}], 192, 1e-5]]
PICTURE = ramp(1, 3, 4, 4)
PROMPTS = "the lighthouse keeper\nnaïve ships, counted\n".encode()
CONFIG = {
    "head_size": 16,
    "num_key_value_heads": 2,
    "inputs": {
        "input_ids": "input_ids",
        "attention_mask": "attention_mask",
        "past_key_names": "past_key_values.%d.key",
    },
    "outputs": {"logits": "logits", "present_key_names": "present.%d.key"},
}
"""The decoder's part of a genai_config.json."""
SERIES = {
    "decoder": {"--prompt": "ship", "--frames": "3", "--dim": "past_sequence_length=2"},
    "merged": {"--prompt": "ship", "--frames": "3"},
    "streaming": {"--input": "audio=speech.wav,chunk=64,rate=8k", "--frames": "2", "--carry": "stateN=state"},
}
"""The options that run each of these models frame by frame."""
KINDS = {"model": 50, "input": 16, "recording": 16, "lane": 6, "reply": 4, "tokenizer": 6, "prompts": 3, "frames": 9}


def models(conformance=False):
    """Their inputs are generated, so the operands that make them valid are weights."""
    values = numpy_helper.from_array(np.float32([5, 7]), "sparse")
    nodes = [
        node("Conv", ["x", "w"], ["a"], pads=[1, 1, 1, 1], strides=[1, 1]),
        node("Pad", ["a", "pads"], ["b"], mode="reflect"),
        node("Resize", ["b", "", "scales"], ["c"], mode="linear"),
        node("MaxPool", ["c"], ["d"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Constant", [], ["shape"], value_ints=[2, -1]),
        node("Reshape", ["d", "shape"], ["e"]),
        node("Gather", ["e", "rows"], ["f"], axis=1),
        node("Add", ["f", "sparse"], ["g"]),
        node("Softmax", ["g"], ["y"]),
    ]
    weights = {"w": ramp(2, 3, 3, 3), "pads": [0, 0, 1, 1] * 2, "scales": np.float32([1, 1, 2, 2]), "rows": [0, 3, 1]}
    layers = model_of(nodes, {"x": PICTURE}, ["y"], weights)
    layers.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([1, 5])), [2, 3])
    )
    own = [layers, control.looping()[0], control.deciding()[0], recordings.overflowing()[0]]
    return own, [_with_weights(case) for case in _node_tests()] if conformance else []


def _node_tests():
    from tests.support.conformance import cases

    return [case for case in cases().values() if len(case.model.graph.node) < 30]


def _with_weights(case):
    model = case.model
    for info, value in zip(model.graph.input, case.data_sets[0][0], strict=False):
        if isinstance(value, np.ndarray | np.generic) and value.size <= 16:
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), info.name))
    return model


def input_files():
    def saved(save):
        save(file := io.BytesIO())
        return file.getvalue()

    image = Image.fromarray(np.uint8(PICTURE[0].transpose(1, 2, 0)))
    (exif := Image.Exif())[0x112] = 6
    header = '{"x":{"dtype":"F32","shape":[1,3,4,4],"data_offsets":[0,192]}}'
    return {
        "npy": saved(lambda file: np.save(file, PICTURE)),
        "npz": saved(lambda file: np.savez_compressed(file, x=PICTURE)),
        "pb": numpy_helper.from_array(PICTURE, "x").SerializeToString(),
        "safetensors": safetensors(header, PICTURE.tobytes()),
        "json": json.dumps({"x": PICTURE.tolist()}).encode(),
        "csv": saved(lambda file: np.savetxt(file, PICTURE.reshape(-1, 4), "%.1f", ",", header="a,b,c,d", comments="")),
        "txt": str(PICTURE).encode(),
        "bin": PICTURE.tobytes(),
        "wav": wav(PICTURE.astype(np.int16), 1, 16),
        **{
            suffix: saved(lambda file, kind=kind: image.save(file, kind, exif=exif))
            for suffix, kind in {"png": "PNG", "jpg": "JPEG", "tif": "TIFF", "webp": "WEBP", "gif": "GIF"}.items()
        },
    }


def tokenizer_files():
    """As BERT's and GPT-2's are built, and the plainest kind."""
    words = {word: id for id, word in enumerate(["[UNK]", "[CLS]", "[SEP]", "the", "ship", "##s", "keeper", ","])}
    pieces = Tokenizer(vocabularies.WordPiece(words, unk_token="[UNK]"))
    pieces.normalizer, pieces.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    marks = [("[CLS]", 1), ("[SEP]", 2)]
    pieces.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", special_tokens=marks)
    pieces.decoder = spellers.WordPiece()
    pieces.enable_padding(length=8)
    pieces.enable_truncation(8)
    letters = {word: id for id, word in enumerate([*"Ġehipst", "th", "the", "sh"])}
    pairs = Tokenizer(vocabularies.BPE(letters, [("t", "h"), ("th", "e"), ("s", "h")]))
    pairs.pre_tokenizer, pairs.decoder = pre_tokenizers.ByteLevel(), spellers.ByteLevel()
    pairs.add_special_tokens(["<end>"])
    return [definition.encode() for definition in (pieces.to_str(), pairs.to_str(), decoders.tokenizer())]


def damage_word(word, random):
    """It stays one word of a command line."""
    return "".join(os.fsdecode(damage_bytes(word.encode(), random)).replace("\0", "").split()) or ","


def damage_bytes(data, random):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 5])):
        at, length = random.randrange(len(data) + 1), random.choice([1, 1, 2, 8])
        start, end, replacement = random.choice(
            [
                *[(at, at + length, random.randbytes(length))] * 3,
                (at, at + 1, bytes([random.choice(b'\0\1\2\x7f\xff-9,;[]\n"')])),
                (at, at + 1, bytes(byte ^ 1 << random.randrange(8) for byte in data[at : at + 1])),
                (at, at + length, b""),
                (at, at, data[max(at - length, 0) : at]),
                (at, len(data), b""),
            ]
        )
        data[start:end] = replacement
    return bytes(data)


def damage_proto(original, random):
    """Changes a field or two, so that the file still parses."""
    proto = type(original).FromString(original.SerializeToString())
    for _ in range(random.choice([1, 1, 2])):
        message, field = random.choice(list(_fields(proto)) or [(proto, proto.DESCRIPTOR.fields[0])])
        value = getattr(message, field.name)
        repeated = hasattr(value, "append")
        try:
            if repeated and (field.message_type or random.random() < 0.3):
                at = random.randrange(len(value))
                value.append(value[at]) if random.random() < 0.4 else value.pop(at)
            elif field.message_type or random.random() < 0.1:
                message.ClearField(field.name)
            elif field.name == "raw_data":
                array = numpy_helper.to_array(message).copy()
                with np.errstate(all="ignore"):
                    array.flat[random.randrange(array.size)] = _other(array.flat[0].item(), random)
                message.raw_data = array.tobytes()
            elif repeated:
                value[random.randrange(len(value))] = _other(value[0], random)
            else:
                setattr(message, field.name, _other(value, random))
        except (ValueError, OverflowError, TypeError, LookupError):  # the field cannot hold that value
            message.ClearField(field.name)
    return proto.SerializeToString()


def _fields(message):
    for field, value in message.ListFields():
        # What nodes are told, in attributes and weights, reaches further into a run than declarations do.
        yield from [(message, field)] * (5 if field.name in ("i", "ints", "f", "s", "raw_data", "dim_value") else 1)
        if field.message_type:
            for inner in value if hasattr(value, "append") else [value]:
                yield from _fields(inner)


def _other(value, random):
    if isinstance(value, bytes):
        return random.choice(WORDS).encode()
    return random.choice(WORDS if isinstance(value, str) else FLOATS if isinstance(value, float) else INTEGERS)


def damage_json(data, random):
    places, waiting = [], [document := json.loads(data)]
    for parent in waiting:
        for key in list(parent) if isinstance(parent, dict) else range(len(parent)):
            places.append((parent, key))
            waiting += [parent[key]] if isinstance(parent[key], dict | list) else []
    parent, key = random.choice(places)
    if random.random() < 0.2:
        del parent[key]
    else:
        parent[key] = random.choice([None, [], {}]) if random.random() < 0.2 else _other(parent[key], random)
    return json.dumps(document).encode()


def damage_recording(data, random):
    """Mostly inside one member, with valid checksums, since those would otherwise catch everything."""
    if random.random() < 0.2:
        return damage_bytes(data, random)
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        chosen = random.choice([random.choice(old.namelist()), "graph.onnx", *["recording.json"] * 3])
        for name in old.namelist():
            member = old.read(name)
            if name == chosen and member.startswith(b"{"):
                member = damage_json(member, random)
            elif name == chosen:
                kind = onnx.ModelProto if name.endswith(".onnx") else onnx.TensorProto
                member = damage_proto(kind.FromString(member), random)
            new.writestr(name, member)
    return file.getvalue()


class Corpus:
    def __init__(self, folder: Path, conformance=False, only=None):
        self.kinds = {only: 1} if only else KINDS
        self.own, self.others = models(conformance)
        self.inputs = input_files()
        onnx.save(model_of([node("Neg", ["x"], ["y"])], {"x": PICTURE}, ["y"]), folder / "sound.onnx")
        np.savez(folder / "dump.npz", x=PICTURE, y=-PICTURE)
        (folder / "garbling.py").write_text(GARBLING)
        self.recordings = []
        for model, feeds in (control.looping(), control.deciding()):
            stepper = recordings.finished(model, feeds, b="numpy")
            recordings.save_recording(stepper, folder / "sound.onnxscope")
            stepper.close()
            self.recordings.append((folder / "sound.onnxscope").read_bytes())
        self.tokenizers = tokenizer_files()
        self.series = {"decoder": decoders.decoder(layers=1), "merged": decoders.merged()}
        self.series["streaming"] = decoders.streaming()
        for name, model in self.series.items():
            decoders.save(model, folder / "series", f"{name}.onnx")
        decoders.save(self.series["decoder"], folder / "genai")
        (folder / "speech.wav").write_bytes(wav(np.int16(np.sin(ramp(400)) * 9000), 1, 16))
        line = "compare series/decoder.onnx -b cpu --prompt ship --frames 2 --record frames.onnxscope"
        with chdir(folder), redirect_stdout(io.StringIO()), suppress(SystemExit):
            cli.main(line.split())
        self.recordings.append((folder / "frames.onnxscope").read_bytes())

    def case(self, random):
        """A kind, a file's name and contents, and a command line that reads it."""
        kind = random.choices(list(self.kinds), self.kinds.values())[0]
        if kind == "lane":
            spec = damage_word(random.choice(LANES), random)
            return kind, "case.txt", os.fsencode(spec), f"compare sound.onnx -b{spec} --json out.json"
        if kind == "frames":
            return kind, *self._frames(random)
        if kind == "tokenizer":
            data = random.choice([damage_json, damage_json, damage_bytes])(random.choice(self.tokenizers), random)
            line = "compare series/decoder.onnx -b cpu --frames 2 --prompt the,ships --tokenizer case.json"
            return kind, "case.json", data, line + random.choice([" --json out.json", " --html out.html"])
        if kind == "prompts":
            line = "compare series/decoder.onnx -b cpu --prompt @case.txt --json out.json"
            return kind, "case.txt", damage_bytes(PROMPTS, random), line
        if kind == "reply":
            data = random.choice([damage_json, damage_json, damage_bytes])(json.dumps(REPLY).encode(), random)
            lane = f"{random.choice(['py', 'py-fused'])}:garbling.py,reply=case.json"
            command = random.choice(["run sound.onnx --on", "profile sound.onnx --on", "compare sound.onnx -b"])
            return kind, "case.json", data, f"{command} {lane}"
        if kind == "input":
            suffix = random.choice(list(self.inputs))
            data = damage_bytes(self.inputs[suffix], random)
            return kind, f"case.{suffix}", data, f"run sound.onnx --on numpy --inputs case.{suffix}"
        if kind == "recording":
            data = damage_recording(random.choice(self.recordings), random)
            line = "compare case.onnxscope --json out.json" + random.choice(["", "", " --html out.html"])
            return kind, "case.onnxscope", data, line
        model = random.choice(self.others if self.others and random.random() < 0.7 else self.own)
        structured = random.random() < 0.75
        data = damage_proto(model, random) if structured else damage_bytes(model.SerializeToString(), random)
        lines = [
            *["compare case.onnx -b gpu --json out.json"] * 2,
            "compare case.onnx -b gpu-fp16",
            "compare case.onnx -b numpy --record out.onnxscope",
            "run case.onnx --on gpu --all --save out.npz",
            "profile case.onnx --on cpu --json out.json",
            "compare case.onnx -b gpu-fp16 --html out.html",
            "fix-fp16 case.onnx -o out.onnx",
        ]
        return kind, "case.onnx", data, random.choice(lines)

    def _frames(self, random):
        """The damage is to a decoder's configuration, to the model, or to one of the options."""
        part, name = random.choice(["configuration", "model", "model", "option"]), random.choice(list(SERIES))
        command = random.choice(["compare -b cpu --json out.json", "compare -b cpu --html out.html", "run --on cpu"])
        if part == "configuration":
            sound = json.dumps({"model": {"decoder": CONFIG}}).encode()
            data = random.choice([damage_json, damage_json, damage_bytes])(sound, random)
            return "genai/genai_config.json", data, f"{command} genai/model.onnx --prompt ship --frames 3"
        options, model = dict(SERIES[name]), self.series[name]
        if part == "option":
            flag = random.choice([flag for flag in options if flag != "--frames"])  # which the parser holds to a number
            options[flag] = damage_word(options[flag], random)
        data = damage_proto(model, random) if part == "model" else model.SerializeToString()
        return "series/case.onnx", data, f"{command} series/case.onnx {' '.join(map('='.join, options.items()))}"
