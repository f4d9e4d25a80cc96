import numpy as np
import pytest

from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, run_node
from tests.support.products import whole


def check(equation, *operands):
    expected = np.einsum(equation, *operands)
    assert_same(run_node("Einsum", *operands, equation=equation), expected, 0, 0)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("->", [()]),
        (",i", [(), (3,)]),
        ("ii", [(4, 4)]),
        ("aB", [(2, 3)]),
        ("...ii -> ...i", [(2, 3, 3)]),
        ("b...ij,...jk", [(2, 3, 1, 4, 5), (1, 2, 5, 3)]),
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,kl,jk->il", [(2, 3), (4, 5), (3, 4)]),
        ("ij,jk->ik", [(2, 1), (3, 4)]),
        ("ij,jk->ik", [(2, 0), (0, 4)]),
        ("ij,jk->ki", [(0, 3), (3, 4)]),
        ("i->", [(1_000_000,)]),
    ],
)
def test_equations(equation, shapes):
    rng = np.random.default_rng(0)
    check(equation, *(whole(rng, *shape) for shape in shapes))


def test_random_equations():
    rng = np.random.default_rng(1)
    for _ in range(80):
        sizes = dict(zip("abcdE", rng.integers(1, 5, 5), strict=True))
        terms = ["".join(rng.choice(list(sizes), rng.integers(0, 5))) for _ in range(rng.integers(1, 5))]
        output = "".join(letter for letter in rng.permutation(sorted({*"".join(terms)})) if rng.random() < 0.5)
        check(f"{','.join(terms)}->{output}", *(whole(rng, *map(sizes.get, term), bound=2) for term in terms))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64, np.float64])
def test_types(dtype):
    rng = np.random.default_rng(2)
    check(
        "ijk,jl->li", *(whole(rng, *shape, dtype=np.int64, bound=10**6).astype(dtype) for shape in [(2, 3, 4), (3, 5)])
    )


@pytest.mark.parametrize(
    ("equation", "reason"),
    [
        ("ij", "a term for each"),
        ("ijk,jk", "does not fit"),
        ("i1,jk", "not letters"),
        ("ij,ik", "length of 'i'"),
        ("ii,jk", "length of 'i'"),
        ("ij,jk->iz", "no input has"),
        ("ij,jk->ii", "repeats a letter"),
    ],
)
def test_invalid_equations(equation, reason):
    with pytest.raises(NodeError, match=reason):
        run_node("Einsum", np.ones((2, 3), np.float32), np.ones((3, 4), np.float32), equation=equation)
