"""Finds a mixed-precision form of a model whose outputs are within tolerance, and proves it by running it."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import onnx

from onnxscope import text
from onnxscope.analysis.half.convert import rewrite
from onnxscope.analysis.half.plan import Halving, plan
from onnxscope.analysis.half.search import BOUND, Recipe, Search
from onnxscope.analysis.repair.samples import Progress, Runner, Sample, doubts
from onnxscope.analysis.repair.validity import objections
from onnxscope.debugger.stepper import check_tolerance
from onnxscope.errors import InputError
from onnxscope.inputs import Feeds
from onnxscope.model import Model, load
from onnxscope.tensors import Difference, Precision
from onnxscope.tensors.difference import worst

_MARGINS = 0.8, 0.4, 0.1
"""The shares of the tolerance that a search aims for, in turn: real kernels may round more than simulated ones."""
_FEW_BYTES = 1024
"""Weights this small say nothing about how much of a model is converted."""


@dataclass(frozen=True)
class Fix:
    recipe: Recipe
    tolerance: float
    plain: Difference
    """The outputs' error after a plain cast, on the worst sample."""
    errors: Mapping[str, Difference]
    """Of the converted model, for each sample."""
    convertible: int
    """How many nodes could be in float16."""
    half_bytes: int
    float_bytes: int
    """Of all the converted model's float16 and float32 weights."""
    failure: str
    """Why this is no fix, if it is none."""
    warnings: tuple[str, ...]
    proto: onnx.ModelProto = field(repr=False)

    @property
    def error(self) -> Difference:
        return worst(self.errors.values(), self.tolerance)

    @property
    def headline(self) -> str:
        if self.failure:
            return self.failure
        counts = (len(self.recipe.kept), "node", "kept in fp32"), (len(self.recipe.clamped), "constant", "clamped")
        done = [f"{text.count(n, noun)} {verb}" for n, noun, verb in counts if n]
        samples = f" on all {len(self.errors):,} samples" if len(self.errors) > 1 else ""
        closeness = f"within {text.error(self.error.error)} (tolerance {text.error(self.tolerance)})"
        return f"With {' and '.join(done) or 'a plain cast'}, the outputs are {closeness}{samples}."


def find_fix(
    model: Model,
    inputs: Mapping[str, Feeds],
    tolerance: float | None = None,
    progress: Progress = lambda _: None,
) -> Fix:
    """`inputs` has each sample by its name. `progress` is called after every node, and may raise to cancel."""
    tolerance = Precision.FP16.tolerance if tolerance is None else tolerance
    check_tolerance(tolerance)
    halves = plan(model)
    if _weight_bytes(model, np.float16) > _weight_bytes(model, np.float32):
        raise InputError(f"{model.name} is in float16 already, and what that lost is gone. Give its float32 original.")
    if not halves:
        raise InputError(f"{model.name} has no float32 node that could be float16.")
    with closing(Runner(progress)) as runner:
        precisions = {output.name: Precision.FP16 for output in model.graph.outputs}
        samples = runner.samples(model, inputs, precisions, tolerance)
        plain = None
        for recipe in _recipes(model, halves, samples, tolerance, progress):
            remaining = {node: halved for node, halved in halves.items() if node not in recipe.kept}
            proto = rewrite(model, remaining, dict.fromkeys(recipe.clamped, BOUND))
            converted = load(proto)
            doing = "Verifying the converted model" if plain else "Trying a plain cast"
            errors = {s.label: runner.error(converted, s, doing) for s in samples}
            error = worst(errors.values(), tolerance)
            plain = plain or error
            half, single = (_weight_bytes(converted, dtype) for dtype in (np.float16, np.float32))
            pointless = not remaining or (bool(recipe.kept) and single > max(half, _FEW_BYTES))
            if pointless or error.within(tolerance):
                break
    assert plain
    failure, aim = "", f"To be safely within {text.error(tolerance)}"
    if pointless:
        share = f", with {single / (half + single):.0%} of the float weights," if half + single > _FEW_BYTES else ""
        failure = f"{aim}, {len(recipe.kept):,} of {text.count(len(halves), 'node')}{share} would stay in fp32."
    elif not error.within(tolerance):
        failure = f"The closest model, with {text.count(len(recipe.kept), 'node')} in fp32, is still off: {error}."
    invalid, remarks = objections(model, converted)
    warnings = *doubts(model, samples), *remarks
    return Fix(recipe, tolerance, plain, errors, len(halves), half, half + single, invalid or failure, warnings, proto)


def _recipes(
    model: Model, halves: Halving, samples: list[Sample], tolerance: float, progress: Progress
) -> Iterator[Recipe]:
    """The plain cast, and then ever more careful ones."""
    tried = [Recipe()]
    yield tried[0]
    search = Search(model, halves, samples, progress)
    with closing(search.simulator):
        for margin in _MARGINS:
            if (recipe := search.recipe(tolerance * margin)) not in tried:
                tried.append(recipe)
                yield recipe


def _weight_bytes(model: Model, dtype: type) -> int:
    return sum(array.nbytes for graph in model.graphs for array in graph.constants.values() if array.dtype == dtype)
