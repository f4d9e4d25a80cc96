"""Runs a node of model A as the stretch of model B that makes the same tensors."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from onnxscope import text
from onnxscope.backends import Backend, Execution, Placement, Timing
from onnxscope.backends.protocol import UNCHANGED, Result
from onnxscope.errors import InputError
from onnxscope.inputs import Feeds
from onnxscope.lanes.history import History, Slot
from onnxscope.lanes.lane import Lane
from onnxscope.lanes.matching import LARGE, Matching, PartialBackend, twin_feeds
from onnxscope.lanes.twin.checks import twin_gaps
from onnxscope.lanes.twin.codec import Decoded
from onnxscope.lanes.twin.matcher import Match, Matcher
from onnxscope.lanes.twin.probe import Fingerprint, probe, under_way
from onnxscope.lanes.twin.stretch import cut
from onnxscope.model import Graph, Model, Node
from onnxscope.tensors import Array, Precision, Value, is_float, is_numeric, to_host

_RECODED = (
    "The models are quantised with different types or scales, so their integers are not compared. "
    "For a sharper blame, compare each with the float original."
)


class TwinBackend(PartialBackend):
    def __init__(self, model: Model, twin: Model, feeds: Feeds, backend: Backend) -> None:
        inputs, theirs = twin_feeds(model, twin, feeds)
        mine, trips = probe(model, probed := under_way(model, feeds))
        fingerprints = probe(twin, theirs if probed is feeds else twin_feeds(model, twin, probed)[1], trips)[0]
        matcher = Matcher(model.graph, twin.graph, mine, fingerprints)
        self._matches = matcher.match(inputs)
        self._forerunners = matcher.forerunners()
        self._stretches = self._cut(model.graph, twin.graph, inputs)
        forms = (*self._forerunners.items(), *self._matches.items())
        self._mine = {match.tensor: name for name, match in forms}
        self._codecs = {match.tensor: match.codec for _, match in forms}
        quantised = {name for name, codec in self._codecs.items() if codec and codec.scale is not None}
        precisions = {node: _precision(stretch, fingerprints, quantised) for node, stretch in self._stretches.items()}
        context = {
            node: tuple({name: None for s in stretch.inputs if (name := self._mine[s.name]) not in node.inputs})
            for node, stretch in self._stretches.items()
        }
        constants = (node for node in model.graph.nodes if node.is_constant and node.outputs[0] in self._matches)
        nodes = frozenset((*self._stretches, *constants))
        notes = (
            _summary(model.graph, self._matches),
            *_check_order(self._matches, twin.graph),
            *[_RECODED] * matcher.recoded,
        )
        alone = Lane(twin, backend, theirs, History(0))
        alone.follow(trips)
        own = alone.results(lambda *_: None) if matcher.passed else {}
        passed = {mine: to_host(own[other]) for mine, other in matcher.passed.items()}
        self._passing = {
            mine: cut(twin.graph, [other], inputs.values()) for mine, other in matcher.passed.items() if mine in inputs
        }
        """For each input that A gives out again, the part of B that makes that output."""
        gaps = twin_gaps(model, twin, inputs)
        super().__init__(
            model, Matching(frozenset(self._matches), nodes, context, precisions, notes, passed, gaps, matcher.outputs)
        )

        for name, codec in ((name, found.codec) for name, found in self._matches.items()):
            if codec and codec.stored != codec.shown and name not in model.graph.constants:
                verb = "Cast" if codec.scale is None else "Dequantised"
                self.matching.changed(f"{verb} from {codec.stored} to {codec.shown}", name)
        self.placement = backend.placement
        self.description = f"{backend.description}, running {twin.name}"
        self.precision = backend.precision
        self._backend = backend
        self.inner: Lane = Lane(twin, backend, replace(theirs, values={}), History(0))
        self._weights: dict[int, tuple[Value, Array]] = {}
        """By the identity of a constant of A's: its match in A's type, and as B stores it."""
        for name, array in model.graph.constants.items():
            if match := self._matches.get(name):
                stored = twin.graph.constants[match.tensor]
                self._weights[id(array)] = _decode(match, stored, lazily=True), stored

    def hold(self, array: Array, *, constant: bool = False) -> Value:
        return self._weights[id(array)][0] if id(array) in self._weights else array

    def stored(self, name: str, array: Array) -> Value:
        codec = self._matches[name].codec if name in self._matches else None
        held = codec.encode(array) if codec else array
        held = held if name in self.model.graph.sizing else to_host(self._backend.hold(to_host(held)))
        return codec.decode(held) if codec else held

    def passed(self, fed: Callable[[str], Value]) -> Mapping[str, Value]:
        found = dict(self.matching.passed)
        for name, part in self._passing.items():
            arguments = {s.name: self._argument(s.name, fed(self._mine[s.name])) for s in part.inputs}
            (found[name],) = map(to_host, self.inner.evaluate(part, arguments, lambda *_: None).values())
        return found

    def forms(self, name: str) -> list[Match]:
        """The match in model B of this tensor of A's, and then its forerunner, if it has them."""
        return [each[name] for each in (self._matches, self._forerunners) if name in each]

    def stretch(self, node: Node) -> Graph | None:
        """The part of model B that makes this node's results."""
        return self._stretches.get(node)

    def borrow(self, node: Node, inputs: Sequence[Value]) -> Result:
        constants = self.model.graph.constants
        own = [
            constants[name] if name in constants and value is self.hold(constants[name]) else value
            for name, value in zip(node.inputs, inputs, strict=False)
        ]
        return super().borrow(node, own)

    def supply(self, node: Node, inputs: Sequence[Value], changed: Graph | None = None) -> Result:
        """`changed` is run in place of the node's stretch."""
        stretch = changed or self._stretches[node]
        given = dict(zip(self.matching.operands(node), inputs, strict=True))
        arguments = {s.name: self._argument(s.name, given[self._mine[s.name]]) for s in stretch.inputs}
        runs: list[tuple[Node, Execution]] = []
        results = self.inner.evaluate(stretch, arguments, lambda task, execution: runs.append((task.node, execution)))
        complete = all(name in self._matches for name in node.outputs if name)
        borrowed = [None] * len(node.outputs) if complete else self.borrow(node, inputs)[0]
        outputs = list(borrowed)
        for position, name in enumerate(node.outputs):
            if match := self._matches.get(name):
                made = results[match.tensor]
                outputs[position] = _decode(match, made, lazily=node.static and getattr(made, "size", 0) >= LARGE)
        return outputs, self._execution(node, runs)

    def wake(self) -> None:
        self._backend.wake()

    def close(self) -> None:
        super().close()
        self._backend.close()

    def _cut(self, a: Graph, b: Graph, inputs: Mapping[str, str]) -> dict[Node, Graph]:
        """A stretch starts only from tensors that lane B has by then, in A's order."""
        known = {self._matches[name].tensor for name in (*inputs, *a.weights) if name in self._matches}
        stretches = {}
        for node in a.nodes:
            made = [self._matches[name].tensor for name in node.outputs if name in self._matches]
            if made and not node.is_constant:
                stretches[node] = cut(b, made, known)
            known.update(form.tensor for name in node.outputs for form in self.forms(name))
        return stretches

    def _argument(self, theirs: str, value: Value) -> Slot:
        name, codec = self._mine[theirs], self._codecs[theirs]
        shown, stored = self._weights.get(id(self.model.graph.constants.get(name)), (None, None))
        if stored is not None and value is shown:
            return self.inner.constant(stored)
        value = codec.encode(value) if codec else value
        fed = isinstance(value, np.ndarray) and name not in self.model.graph.producers
        return Slot(self._backend.hold(to_host(value)) if fed and name not in self.model.graph.sizing else value)

    def _execution(self, node: Node, runs: Sequence[tuple[Node, Execution]]) -> Execution:
        if len(runs) == 1 and runs[0][0].op == node.op:
            return runs[0][1]
        places = {execution.placement for _, execution in runs}
        place = next((p for p in (Placement.FALLBACK, self.placement, Placement.HOST) if p in places), self.placement)
        ops = [other.op for other, _ in runs]
        reasons = [f"model B runs {text.some(ops, 8) or 'no node'} for it"]
        reasons += [execution.reason for _, execution in runs if execution.reason not in ("", UNCHANGED)]
        timing = Timing.total(execution.timing for _, execution in runs)
        shaders = dict.fromkeys(shader for _, execution in runs for shader in execution.shaders)
        return Execution(place, timing, "; ".join(dict.fromkeys(reasons)), tuple(shaders))


def _decode(match: Match, value: Value, *, lazily: bool) -> Value:
    if not (codec := match.codec):
        return value
    if lazily and codec.stored != codec.shown and is_float(codec.shown):
        return Decoded(codec, to_host(value))
    return codec.decode(value)


def _precision(stretch: Graph, fingerprints: Mapping[str, Fingerprint], quantised: set[str]) -> Precision:
    if any(node.is_quantised or quantised.intersection(node.inputs) for node in stretch.nodes):
        return Precision.COARSE
    dtypes = (fingerprints[name].dtype for name in (*stretch.producers, *stretch.consumers) if name in fingerprints)
    return reduce(Precision.lower, (Precision.of(dtype) for dtype in dtypes if is_numeric(dtype)), Precision.FP32)


def _check_order(matches: Mapping[str, Match], twin: Graph) -> list[str]:
    """Lane B is held in A's types, so a B that is the more precise would get A's overflows, and seem to agree."""
    codecs = {name: m.codec for name, m in matches.items() if m.codec and is_float(m.codec.stored)}
    narrowed = [name for name, c in codecs.items() if c.shown.itemsize < min(c.stored.itemsize, 4)]
    wider = all(codec.stored.itemsize >= codec.shown.itemsize for codec in codecs.values())
    if narrowed and wider and any(node.is_quantised for node in twin.nodes):
        raise InputError(
            "The second model has float32 tensors where the first has narrower ones, whose overflows would be missed. "
            "Compare each with the float32 original."
        )
    if narrowed and wider:
        raise InputError("The second model is more precise than the first, which is the reference. Swap them.")
    return [f"Rounded to model A's lower precision, which can hide a fault: {text.some(narrowed)}."] if narrowed else []


def _summary(graph: Graph, matches: Mapping[str, Match]) -> str:
    methods = Counter(
        matches[name].method for name in graph.producers if name in matches and name not in graph.constants
    )
    counts = ", ".join(f"{method} ({n:,})" for method, n in methods.most_common())
    return f"Matched by {counts}." if counts else "No computed tensor is matched."
