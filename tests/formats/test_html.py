import base64
import hashlib
import io
import re
from collections import deque
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from onnxscope.analysis.report import conclude
from onnxscope.formats.html.page import write_html
from tests.support.control import looping, node
from tests.support.graphs import model_of, on_onnxruntime, ramp
from tests.support.planting import plant
from tests.support.recordings import concluded, overflowing, played

WHITE, MAGENTA = (255, 255, 255), (255, 0, 204)


class Page(HTMLParser):
    def __init__(self, stepper, report, path):
        super().__init__()
        self.tags, self.text = [], ""
        write_html(stepper, report, path)
        self.source = path.read_text("utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]

    @property
    def pictures(self):
        return [np.array(Image.open(io.BytesIO(base64.b64decode(src.partition(",")[2])))) for src in self.values("src")]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


def test_the_page_has_the_verdict_the_sentences_and_inf_where_it_is(path):
    model, feeds = overflowing()
    stepper, report = concluded(model, feeds, b="gpu-fp16")
    page = Page(stepper, report, path)
    assert "Mismatch" in page.text and report.findings[0].cause in page.text and report.findings[0].remedy in page.text
    overflows = np.square(on_onnxruntime(model, feeds)[0][1].astype(np.float64)) > 65519
    a, b, gap, *outputs = ((picture == MAGENTA).all(-1) for picture in page.pictures)
    assert overflows.any() and np.array_equal(b, overflows) and np.array_equal(gap, overflows) and not a.any()
    assert len(outputs) == 3
    assert [name for name in page.values("id") if name.startswith("node-")] == [f"node-{i}" for i in range(7)]


def test_one_nan_in_a_large_plane_stays_visible(path, monkeypatch):
    def spoil(array):
        array[2, 701, 333] = np.nan
        return array

    plant(monkeypatch, {"neg": spoil})
    feeds = {"x": ramp(3, 1000, 600)}
    page = Page(*concluded(model_of([node("Neg", ["x"], ["y"], "neg")], feeds, ["y"]), feeds), path)
    whites = [np.argwhere((picture == WHITE).all(-1)).tolist() for picture in page.pictures[:3]]
    assert whites == [[], [[701 // 8, 333 // 4]], [[701 // 8, 333 // 4]]] and "y[2, :, :]" in page.text


def test_an_outlier_survives_shrinking_in_both_lanes(path, monkeypatch):
    plant(monkeypatch, {"neg": lambda array: array * 1.1})
    feeds = {"x": np.zeros((4, 700), np.float32)}
    feeds["x"][1, 99] = -200
    page = Page(*concluded(model_of([node("Neg", ["x"], ["y"], "neg")], feeds, ["y"]), feeds), path)
    for picture in page.pictures[:3]:
        assert np.argwhere((picture != picture[0, 0]).any(-1)).tolist() == [[1, 99 // 4]]


def test_names_stay_text_and_nothing_is_fetched(path):
    name = "</title></script><img src=x onerror='1'>\"{{ 7 * 7 }}<!--"
    model, feeds = overflowing(name)
    model.graph.name = model.graph.output[0].name = model.graph.node[-1].output[0] = name
    page = Page(*concluded(model, feeds, b="gpu-fp16"), path)
    usual = Page(*concluded(*overflowing(), b="gpu-fp16"), path)
    assert [(tag, *attributes) for tag, attributes in page.tags] == [
        (tag, *attributes) for tag, attributes in usual.tags
    ]
    assert name in page.text and any(title.startswith(name) for title in page.values("title"))
    assert all(link.startswith(("data:", "#")) for link in page.values("src") + page.values("href"))
    assert {link[1:] for link in page.values("href") if link[0] == "#"} <= set(page.values("id"))
    assert not re.search(r"://|url\(|@import", page.source)
    script = re.search("<script>(.*)</script>", page.source, re.DOTALL)[1]
    assert base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() in page.values("content")[0]


def test_a_match_with_outputs_of_every_shape(path):
    feeds = {"scalar": np.array(1.5, np.float32), "none": ramp(0, 2), "text": np.array(["a"], object)}
    feeds["flags"] = ramp(2, 3) > 2
    nodes = [node("Identity", [name], [f"{name}'"], name) for name in feeds]
    nodes.append(node("SequenceConstruct", ["scalar"], ["list"], "list"))
    for outputs, pictures in ((["scalar'", "flags'", "scalar"], 9), (["none'", "text'", "list"], 0)):
        page = Page(*concluded(model_of(nodes, feeds, outputs), feeds, b="numpy"), path)
        assert "The outputs are identical." in page.text and len(page.pictures) == pictures


def test_lanes_of_different_shapes_have_no_difference_picture(path, monkeypatch):
    plant(monkeypatch, {"neg": lambda array: array[:1]})
    feeds = {"x": ramp(4, 5)}
    page = Page(*concluded(model_of([node("Neg", ["x"], ["y"], "neg")], feeds, ["y"]), feeds), path)
    assert [picture.shape[:2] for picture in page.pictures] == [(4, 5), (1, 5)] * 2


def test_a_recording_gives_the_same_page_less_the_tensors_it_lacks(path, tmp_path, monkeypatch):
    plant(monkeypatch, {"add": lambda array: array * 2})
    stepper, report = concluded(*looping())
    live = Page(stepper, report, path)
    assert "in loop iteration" in live.text or "in branch" in live.text
    whole, empty = (played(stepper, tmp_path / f"{limit}", report=report, limit=limit) for limit in (1 << 20, 0))
    for playback in (whole, empty):
        deque(playback.run(), maxlen=0)
    assert Page(whole, conclude(whole), path).source == live.source
    page = Page(empty, conclude(empty), path)
    assert not page.pictures and "No picture of" in page.text and report.headline in page.text
