"""A plan in words: each change with its reason, and where the model leaves the twin's format."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from onnxscope import text
from onnxscope.analysis.repair.quant.calibration import Calibration
from onnxscope.analysis.repair.quant.draft import Draft
from onnxscope.analysis.repair.quant.lifted import Op
from onnxscope.analysis.repair.quant.mends import Activations, Mend, Weights, describe, may_saturate
from onnxscope.analysis.repair.quant.options import Option, Options
from onnxscope.analysis.repair.quant.sites import Site

_OUTLYING = 8
_PAST = 1.5
"""A range is wrong if it is this many times too narrow, or the square of that too wide."""


@dataclass(frozen=True)
class Change:
    nodes: tuple[str, ...]
    """The original's."""
    what: str
    why: str
    before: float
    after: float
    """The outputs' error with only these nodes quantised, as they were and as they are."""
    size: int
    """The bytes that it adds."""
    per_channel: bool
    """It is no more than any quantiser does when asked for a scale for each channel."""


def explain(options: Options, calibration: Calibration, option: Option) -> Change:
    site, before = option.site, options.kept[option.site]
    curing = {each.mend for each in options.offered[site] if each.energy <= before.energy / 2}
    if site.weighted and Mend(activations=Activations.FLOAT) not in curing:
        why = _weights(site)
    elif may_saturate(site) and Mend(Weights.CHANNELS) in curing:  # Its weights are close, and yet new ones cure it.
        why = "Its 8-bit products saturate on this processor, which lacks VNNI."
    else:
        why = next(
            _activations(site, calibration), f"Its {'input' if site.products else 'result'} is rounded coarsely."
        )
    what, plain = describe(site, option.mend), option.mend == Mend(Weights.CHANNELS) and not may_saturate(site)
    return Change(tuple(site.nodes), what, why, before.harm**0.5, option.harm**0.5, option.size, plain)


def _weights(site: Site) -> str:
    errors = {}
    for weight in dict.fromkeys(op.weight for op in site.weighted if op.weight):
        exact = weight.exact.astype(np.float32, copy=False)
        gap = weight.coded.grid.decode(weight.coded.codes) - exact
        errors[weight] = float(np.linalg.norm(gap) / max(float(np.linalg.norm(exact)), 1e-30))
    weight = max(errors, key=errors.__getitem__)
    bits = f"{7 if weight.coded.reduced else weight.coded.grid.bits} bits{' and one scale' * weight.coded.grid.single}"
    return f"Its weights are off by {text.error(errors[weight])}, with {bits}."


def _activations(site: Site, calibration: Calibration) -> Iterator[str]:
    if site.concat:
        peaks = sorted(float(calibration.extents[name, None].peaks[0]) for name in site.concat.inputs)
        if peaks[-1] > _OUTLYING * peaks[0]:
            yield f"One scale serves parts that reach {text.number(peaks[-1])} and {text.number(peaks[0])}."
    for op in site.roundings[:1]:
        assert op.grid
        ends = op.grid.ends
        low, high = calibration.span(op.outputs[0])
        covers = f"Its range is {text.number(ends[0])} to {text.number(ends[1])}"
        if calibration.extents[op.outputs[0], None].masked:
            yield f"{covers}, and it holds an attention mask."
        width, used = ends[1] - ends[0], max(high, 0) - min(low, 0)
        if max(high, ends[1]) - min(low, ends[0]) > _PAST * width or width > _PAST**2 * used * (1 + op.grid.symmetric):
            yield f"{covers}, but the samples have {text.number(low)} to {text.number(high)}."
    for op in (op for op in site.products if op.input_axis is not None):
        sizes = calibration.extents[op.inputs[0], op.input_axis].peaks
        if sizes.any() and (times := float(sizes.max() / np.median(sizes[sizes > 0]))) >= _OUTLYING:
            worst = f"channel {sizes.argmax()} ({text.number(float(sizes.max()))})"
            yield f"Outliers in {worst} stretch its input's range {times:,.0f} times."


def departures(twin: Draft, mended: Draft, unfused: Collection[Op]) -> Iterator[str]:
    """What a device that runs the twin may not run, or not as fast."""
    for form in dict.fromkeys(op.form for op in unfused):
        ops = [op for op in unfused if op.form == form]
        yield f"{ops[0].kind} takes the place of {form} in {text.some(op.origin or op.name for op in ops)}."
    had, has = (
        Counter(f"{node.domain}.{node.op_type}".lstrip(".") for node in each.frame.graph.node)
        for each in (twin, mended)
    )
    if new := [f"{kind} ({count:,})" for kind, count in has.items() if kind not in had]:
        yield f"Operators that the twin did not have: {', '.join(new)}."
    if mended.opset != twin.opset:
        yield f"The opset goes from {twin.opset} to {mended.opset}, which has a scale for each channel."
