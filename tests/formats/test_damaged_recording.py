"""Whatever has happened to a recording, opening it works or gives one InputError."""

import struct
import zipfile
from collections import deque
from contextlib import closing, suppress

import numpy as np
import onnx
import pytest

from onnxscope.analysis.report import conclude
from onnxscope.errors import InputError
from onnxscope.formats.html.page import write_html
from onnxscope.formats.recording import container
from onnxscope.formats.recording.load import load_recording
from onnxscope.formats.recording.playback import Playback
from onnxscope.formats.recording.save import save_recording
from tests.support.control import looping
from tests.support.recordings import finished, rewrite


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    return save_recording(finished(*looping(), b="numpy"), tmp_path_factory.mktemp("good") / "good").path


@pytest.fixture
def bad(tmp_path):
    return tmp_path / "bad.onnxscope"


def read_all(path):
    with closing(Playback(load_recording(path))) as playback:
        outputs = [(name, record.index) for record in playback.run() for name in record.node.outputs]
        return conclude(playback).headline, [playback.value(name, "b", step).tobytes() for name, step in outputs]


def test_every_truncation_is_refused(good, bad):
    data = good.read_bytes()
    for length in [*np.linspace(60, len(data) - 1, 60, dtype=int), len(data) - 22]:
        bad.write_bytes(data[:length])
        assert container.is_recording(bad)
        with pytest.raises(InputError, match="truncated or damaged"):
            load_recording(bad)


def test_a_changed_byte_is_refused_or_harmless(good, bad):
    data, expected, random, refused = good.read_bytes(), read_all(good), np.random.default_rng(0), 0
    for at in random.integers(len(data), size=300):
        bad.write_bytes(data[:at] + bytes([data[at] ^ random.integers(1, 256)]) + data[at + 1 :])
        try:
            assert read_all(bad) == expected
        except InputError:
            refused += 1
    assert refused > 150


def test_a_document_with_any_one_value_wrong_is_refused_or_usable(good, bad):
    random = np.random.default_rng(0)

    def spoil(document):
        parent = document
        while True:
            key = random.choice(list(parent)) if isinstance(parent, dict) else random.integers(len(parent))
            if not (isinstance(parent[key], dict | list) and parent[key] and random.random() < 0.9):
                break
            parent = parent[key]
        parent[key] = [None, -1, 0, 3, 10**6, 10**30, "x", "nan", [], {}, [2**40] * 3][random.integers(11)]

    usable = 0
    for _ in range(200):
        with suppress(InputError):
            read_all(rewrite(good, bad, container.DOCUMENT, spoil))
            if (usable := usable + 1) % 3 == 0:
                deque((playback := Playback(load_recording(bad))).run(), maxlen=0)
                write_html(playback, conclude(playback), bad.with_suffix(".html"))
    assert 0 < usable < 100


def test_a_newer_format_says_so_whatever_else_has_changed(good, bad):
    rewrite(good, bad, container.HEADER, lambda header: header.update(format=2, backends=["new"]))
    with pytest.raises(InputError, match=r"format 2, and this onnxscope reads up to format 1\. Upgrade"):
        load_recording(bad)


def test_fields_that_a_later_release_adds_are_skipped(good, bad):
    rewrite(good, bad, container.DOCUMENT, lambda document: document["steps"][0].update(energy={"joules": 1}))
    assert read_all(bad) == read_all(good)


def test_sizes_are_checked_before_anything_is_allocated(good, bad):
    data = bytearray(good.read_bytes())
    struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, 2**32 - 2)
    bad.write_bytes(data)
    with pytest.raises(InputError, match="more bytes than it can hold"):
        load_recording(bad)
    vast = onnx.TensorProto(data_type=onnx.TensorProto.INT4, dims=[2**40], raw_data=b"x").SerializeToString()
    with pytest.raises(InputError, match="does not hold the elements"):
        read_all(rewrite(good, bad, "tensors/", lambda _: vast))


def test_a_document_that_compresses_very_well_still_opens(good, bad):
    with zipfile.ZipFile(good) as old, zipfile.ZipFile(bad, "w") as new:
        for name in old.namelist():
            document = name == container.DOCUMENT
            container.add(new, name, old.read(name) + b" " * (8 << 20) * document, compress=document)
    assert read_all(bad) == read_all(good)


def test_a_graph_cannot_point_at_another_file(good, bad):
    bad.with_name("neighbour").write_bytes(np.full(4, 7, np.float32).tobytes())

    def point(data):
        model = onnx.ModelProto.FromString(data)
        onnx.external_data_helper.set_external_data(model.graph.initializer[0], "neighbour")
        return model.SerializeToString()

    assert not load_recording(rewrite(good, bad, container.GRAPH, point)).graph.weights["w"].any()
