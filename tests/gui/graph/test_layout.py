import numpy as np
import pytest

from onnxscope_app.gui.panels.graph.layout import lay_out
from onnxscope_app.gui.panels.graph.layout.routes import flatten


def random_graph(seed):
    """From deep and narrow to flat and wide, with hubs, loose ends and boxes of several sizes."""
    random = np.random.default_rng(seed)
    count = int(random.integers(1, 260))
    reach, hubs = random.choice([0.9, 0.4, 0.05]), random.integers(0, count, 2)
    links = {(int(box - random.geometric(reach)), box) for box in range(count) for _ in range(random.integers(0, 4))}
    links |= {(box - 1, box) for box in range(count) if seed % 2}
    links |= {(int(hub), box) for hub in hubs for box in range(hub + 1, count) if random.random() < 0.05}
    sizes = random.choice([(204.0, 50.0), (136.0, 42.0), (80.0, 28.0)], count)
    return sizes, pairs(link for link in links if link[0] >= 0), random.random(count) < random.choice([0, 0.3])


def pairs(links):
    return np.array(sorted(links), np.intp).reshape(-1, 2)


def plain(links, minor=()):
    count = max(map(max, links)) + 1
    return lay_out(np.tile((200.0, 50.0), (count, 1)), pairs(links), np.isin(np.arange(count), minor))


def chain(first, last):
    return [(box, box + 1) for box in range(first, last)]


def centres(layout):
    return (layout.rects[:, 0] + layout.rects[:, 2]) / 2


def segments(layout):
    points = flatten(layout.routes)
    return points[:, :-1].reshape(-1, 2), points[:, 1:].reshape(-1, 2)


def crossings(layout):
    start, end = segments(layout)

    def side(point):
        along, to = (end - start)[:, None], point[None] - start[:, None]
        return np.sign(np.round(along[..., 0] * to[..., 1] - along[..., 1] * to[..., 0], 6))

    parts = side(start) * side(end) < 0
    return int((parts & parts.T).sum()) // 2


@pytest.mark.parametrize("seed", range(40))
def test_nothing_overlaps_and_no_edge_meets_a_box(seed):
    sizes, links, minor = random_graph(seed)
    layout = lay_out(sizes, links, minor)
    low, high = layout.rects[:, :2], layout.rects[:, 2:]
    np.testing.assert_allclose((high - low)[: len(sizes)], sizes)
    assert ((low[:, None] < high) & (high[:, None] > low)).all(2).sum() == len(low)

    # A segment lies within its bounding box, so that it is enough for those to miss.
    start, end = segments(layout)
    least, most = np.minimum(start, end)[:, None], np.maximum(start, end)[:, None]
    assert not ((least < high - 1e-6) & (most > low + 1e-6)).all(2).any()


@pytest.mark.parametrize("seed", range(20))
def test_every_edge_runs_down_from_its_source_or_stub_to_its_target(seed):
    sizes, links, minor = random_graph(seed)
    layout = lay_out(sizes, links, minor)
    sources = links[:, 0].copy()
    sources[layout.stubs] = len(sizes) + np.arange(len(layout.stubs))
    for point, box in ((layout.routes[:, 0], sources), (layout.routes[:, -1], links[:, 1])):
        assert ((layout.rects[box, :2] <= point) & (point <= layout.rects[box, 2:])).all()
    assert (np.diff(flatten(layout.routes)[..., 1]) > -1e-6).all()


@pytest.mark.parametrize("seed", range(20))
def test_the_longest_path_is_straight(seed):
    sizes, links, _ = random_graph(seed)
    layout = lay_out(sizes, links, np.zeros(len(sizes), bool))
    length = [1] * len(sizes)
    for source, target in links:
        length[target] = max(length[target], length[source] + 1)
    assert len(layout.trunk) == max(length)
    assert set(zip(layout.trunk, layout.trunk[1:], strict=False)) <= set(map(tuple, links.tolist()))
    assert not centres(layout)[layout.trunk].any()


def test_the_trunk_passes_shape_arithmetic_by():
    assert plain([*chain(0, 5), (0, 4)], minor=[1, 2, 3]).trunk == [0, 4, 5]


def test_nested_branches_do_not_cross():
    attention = [*chain(0, 4), (0, 5), (5, 6), (6, 9), (0, 7), (7, 10), (4, 8), *chain(8, 12), (0, 11), (2, 4)]
    assert crossings(plain(attention)) == 0
    assert crossings(plain([*chain(0, 20), *((box, 20 - box) for box in range(9))])) == 0
    assert crossings(plain([(source, target) for source in range(3) for target in range(3, 6)])) > 0


def test_a_weight_is_prepared_just_above_its_use():
    layout = plain([(0, 11), *chain(1, 11)])
    assert layout.rects[0, 1] == layout.rects[10, 1]


def test_only_long_edges_become_stubs():
    mask = [(0, box) for box in (1, 20, 40, 60)]
    links = [*chain(0, 200), *mask[1:], (2, 100), (3, 190)]
    assert pairs(links)[plain(links).stubs].tolist() == [[0, 40], [0, 60], [3, 190]]


def test_an_empty_graph():
    assert lay_out(np.zeros((0, 2)), pairs([]), np.zeros(0, bool)).rects.shape == (0, 4)
