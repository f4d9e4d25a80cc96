import numpy as np
import pytest
from onnx import helper

from onnxscope.model import load
from onnxscope_app.gui.panels.graph import captions, folding
from onnxscope_app.gui.panels.graph.diagram import Folding, Role, build
from onnxscope_app.gui.panels.graph.scene import compose
from onnxscope_app.gui.panels.graph.search import Index
from tests.support import real_models, views
from tests.support.graphs import model_of
from tests.support.views import node


def edges(diagram):
    return {(diagram.boxes[source].title, diagram.boxes[target].title) for source, target in diagram.links}


def reshaping():
    return views.model(
        node("Constant", value_float=2.0),
        node("Mul", "x", "Constant"),
        node("Shape", "x"),
        node("Reshape", "Mul", "Shape"),
    )


def test_a_constant_is_folded_into_its_user():
    model = reshaping()
    diagram = build(model, Folding())
    assert [box.title for box in diagram.boxes] == ["x", "Mul", "Shape", "Reshape", "Reshape"]
    assert captions.detail(diagram.boxes[diagram.home[model.find("Constant").id]]) == "× 2"


def test_hidden_shape_arithmetic_belongs_to_the_node_it_feeds():
    model = reshaping()
    diagram = build(model, Folding(hide_static=True))
    assert edges(diagram) == {("x", "Mul"), ("Mul", "Reshape"), ("Reshape", "Reshape")}
    assert diagram.home[model.find("Shape").id] == diagram.home[model.find("Reshape").id]


def test_a_constant_that_is_an_output_is_drawn():
    diagram = build(views.model(node("Constant", value_ints=[1, 2])), Folding(hide_static=True))
    assert captions.detail(diagram.boxes[1]) == "1, 2"


@pytest.mark.parametrize(
    ("proto", "weight", "expected"),
    [
        (node("Conv", "x", "w"), np.zeros((8, 3, 5, 5), np.float32), "W 8×3×5×5"),
        (node("Pow", "x", "w"), np.float32(2), "Y = 2"),
        (node("Sub", "w", "x"), np.float32(1), "1 − x"),
        (node("Pad", "x", "w", mode="reflect"), np.arange(4), "reflect"),
        (node("Transpose", "x", perm=[1, 0]), 0, "perm 1, 0"),
        (node("Cast", "x", to=10), 0, "to float16"),
        (node("Odd", "x", "w", domain="custom", to=999, axes=["a"]), np.array(["text"]), "to 999, input 1 [1]"),
    ],
)
def test_captions(proto, weight, expected):
    assert captions.detail(build(views.model(proto, weights={"w": weight}), Folding()).boxes[1]) == expected


def test_a_body_is_wired_to_what_it_reads():
    model = views.looping()
    assert edges(build(model, Folding())) == {("x", "Neg"), ("x", "Loop"), ("Neg", "Loop"), ("Loop", "Loop")}
    opened = folding.revealing(Folding(), model, model.find("body/Add"))
    assert edges(build(model, opened)) >= {("x", "sum"), ("sum", "Add"), ("Neg", "Add"), ("Add", "Loop")}


def test_each_call_of_a_function_opens_by_itself():
    twice = helper.make_function("f", "Twice", ["a"], ["Add"], [node("Add", "a", "a")], [helper.make_opsetid("", 18)])
    calls = [node("1/Twice", "x", domain="f"), node("2/Twice", "1/Twice", domain="f")]
    model = load(model_of(calls, views.FEEDS, ["2/Twice"], functions=[twice]))
    diagram = build(model, Folding(opened=frozenset({1})))
    assert [box.title for box in diagram.boxes] == ["x", "Twice", "a", "Add", "Twice", "2/Twice"]
    assert diagram.links.tolist() == [[box, box + 1] for box in range(5)]


def test_a_scope_that_data_leaves_and_comes_back_to_is_drawn_in_parts():
    names = ["x", "/a/Neg", "/a/Abs", "/b/Neg", "/b/Abs", "/a/Exp", "/a/Log"]
    diagram = build(views.model(*map(node, names[1:], names)), Folding(closed=frozenset({"/a", "/b"})))
    assert [box.title for box in diagram.boxes if box.role is Role.SCOPE] == ["/a", "/b", "/a"]


@pytest.mark.parametrize("seed", range(25))
def test_closing_scopes_keeps_every_node_and_edge_and_makes_no_cycle(seed):
    random = np.random.default_rng(seed)
    names = ["x", *(f"/{random.integers(3)}/{random.integers(3)}/{i}/Add" for i in range(60))]
    model = views.model(*(node(name, *random.choice(names[: i + 1][-8:], 2)) for i, name in enumerate(names[1:])))
    diagram = build(model, Folding(closed=folding.scopes_from(model, 1 + seed % 2)))
    assert (diagram.links[:, 0] < diagram.links[:, 1]).all()
    assert sorted(member.id for box in diagram.boxes for member in box.nodes) == list(range(60))
    home = {"x": 0} | {member.name: diagram.home[member.id] for member in model.graph.nodes}
    wired = {(home[name], home[user.name]) for user in model.graph.nodes for name in user.inputs}
    drawn = {(source, target) for source, target in diagram.links if diagram.boxes[target].nodes}
    assert drawn == {(source, target) for source, target in wired if source != target}


def test_minilm_collapses_to_its_layers():
    model = load(real_models.minilm()[0])
    scene = compose(model, Folding(True, folding.scopes_from(model, 2)))
    layers = [box.title for box in scene.boxes if box.role is Role.SCOPE and "layer" in box.title]
    assert layers == [f"/encoder/layer.{i}" for i in range(6)]
    assert (scene.home >= 0).all()


def test_search_puts_the_best_match_first():
    model = views.model(
        node("relu/Neg", "x"), node("b/Relu", "relu/Neg"), node("Add", "b/Relu", "w"), weights={"w": 1.0}
    )
    index = Index(model)
    found = {text: [node.id for node in index.search(text)] for text in ("RELU", "b/relu", "w", "#2", "neg b/", " ")}
    assert found == {"RELU": [1, 0, 2], "b/relu": [1, 2], "w": [2], "#2": [2], "neg b/": [1], " ": []}
