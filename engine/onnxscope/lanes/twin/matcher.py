"""Which tensor of model A is which of model B: by name, then by structure, then by shape and value."""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from onnxscope.lanes.matching import pair_by_name_or_position
from onnxscope.lanes.twin.codec import Codec
from onnxscope.lanes.twin.conversions import CONVERSIONS, UNSEEN, as_far, clips, following, recoded, source
from onnxscope.lanes.twin.grids import codec_for, misread, undoing
from onnxscope.lanes.twin.probe import Fingerprint
from onnxscope.model import Graph, Node
from onnxscope.tensors import Shape, is_float

Method = Literal["position", "name", "structure", "value"]

_FAMILIES = {"Gemm": "MatMul", "QGemm": "MatMul", "FusedGemm": "MatMul", "FusedMatMul": "MatMul", "FusedConv": "Conv"}
_SAME = 1e-3
"""Samples this close are the same tensor."""
_SIMILAR = 0.1
"""Samples this close may be, after rounding or quantisation."""


@dataclass(frozen=True)
class Match:
    tensor: str
    """In model B."""
    codec: Codec | None
    """None for a value that is no tensor."""
    method: Method


def pair_outputs(
    a: Graph, b: Graph, a_fingerprints: Mapping[str, Fingerprint], b_fingerprints: Mapping[str, Fingerprint]
) -> dict[str, tuple[str, Method]]:
    """By name, then by value, as an exporter that renames outputs may reorder or drop some, and then by position."""
    mine, theirs = (list(dict.fromkeys(output.name for output in graph.outputs)) for graph in (a, b))
    pairs: dict[str, tuple[str, Method]] = {name: (name, "name") for name in mine if name in theirs}
    candidates = sorted(
        (a_fingerprints[x].distance(b_fingerprints[y]), i != j, x, y)
        for (i, x), (j, y) in itertools.product(enumerate(mine), enumerate(theirs))
        if x in a_fingerprints
        and y in b_fingerprints
        and a_fingerprints[x].distinctive
        and x not in pairs
        and y not in pairs
    )
    free = [name for name in theirs if name not in pairs]
    for distance, moved, x, y in candidates:
        if distance < _SIMILAR and x not in pairs and y in free:
            pairs[x] = y, "value" if moved else "position"
            free.remove(y)
    rest = pair_by_name_or_position([name for name in mine if name not in pairs], free, "outputs")
    return pairs | {x: (y, "position") for x, y in rest.items()}


class Matcher:
    def __init__(
        self, a: Graph, b: Graph, a_fingerprints: Mapping[str, Fingerprint], b_fingerprints: Mapping[str, Fingerprint]
    ) -> None:
        self._a, self._b = a, b
        self._a_fingerprints, self._b_fingerprints = a_fingerprints, b_fingerprints
        self._matches: dict[str, Match] = {}
        self.passed: dict[str, str] = {}
        """B's outputs for those of A that no node computes."""
        self.outputs = pair_outputs(a, b, a_fingerprints, b_fingerprints)
        self.recoded = False
        """Some tensor is unmatched because the models quantise it differently."""
        self._taken: set[str] = set()
        self._claimed: dict[str, str] = {}
        """For a computed tensor of B's, the one of A's that it or a conversion of it is matched with."""
        self._fused: dict[str, Node] = {}
        """Results of A that B's node goes on from, as a Conv does that has its BatchNormalization folded in."""
        self._both_quantised = any(node.op == "QuantizeLinear" for node in a.nodes)
        self._a_shapes, self._b_shapes = _by_shape(a, a_fingerprints), _by_shape(b, b_fingerprints)

    def match(self, inputs: Mapping[str, str]) -> dict[str, Match]:
        """By the names of A. The models' inputs and outputs match whatever their shapes."""
        for mine, (theirs, method) in self.outputs.items():
            if mine in self._a.passed:
                self.passed[mine] = theirs
            else:
                self._accept(mine, theirs, method, regardless=True)
        for mine, theirs in inputs.items():
            self._accept(mine, theirs, "name" if mine == theirs else "position", regardless=True)
        nodes = [node for node in self._a.nodes if not node.is_constant]
        for node in nodes:
            for name in filter(None, node.outputs):
                self._by_name(node, name)
        for node in nodes:
            if not any(name in self._matches for name in node.outputs) and not self._by_structure(node):
                for name in filter(None, node.outputs):
                    self._by_value(node, name)
        for node in nodes:
            self._match_constants(node)
        return self._matches

    def forerunners(self) -> dict[str, Match]:
        """By the names of A: what a match is converted from without loss, where other nodes of B read that.

        So it is with an output of a float16 or quantised model that is also used inside. If its readers could not have
        it back from the match, each would run the node that makes it again, and share the blame for that node's fault.
        """
        found, taken = {}, set(self._taken)
        for mine, match in self._matches.items():
            earlier, codec = match.tensor, match.codec
            while codec and codec.scale is None and (maker := self._b.producers.get(earlier)) and maker.inputs:
                earlier, stored = maker.inputs[0], codec.stored
                if earlier in taken or earlier in self._b.constants or earlier not in self._b_fingerprints:
                    break
                codec = undoing(self._b, maker, self._b_fingerprints[earlier].dtype, stored, codec.shown)
                if codec and self._b.consumers[earlier][1:]:
                    found[mine] = Match(earlier, codec, match.method)
                    taken.add(earlier)
                    break
        return found

    def _by_name(self, node: Node, name: str) -> None:
        for theirs in (name, f"{name}_quantized"):
            other = self._b.producers.get(theirs)
            if name in self._matches or not other or self._has_closer(name, theirs):
                continue
            # Exporters number tensors, and two exports use the same numbers for different things.
            numbered = re.fullmatch(r"(onnx::\w+_|val_|input\.)?\d+", name)
            readers = {(each.name, each.op) for each in self._a.consumers.get(name, ())}
            same_place = node.name == other.name or any((n.name, n.op) in readers for n in following(self._b, theirs))
            if not numbered or self._distance(name, theirs) < _SIMILAR or same_place:
                self._accept(name, self._quantised(name, self._uncast(node, theirs)), "name")

    def _by_structure(self, node: Node) -> bool:
        first = node.outputs[0] if node.outputs else ""
        other = next((self._fused[name] for name in node.inputs if name in self._fused), None)
        if other is None:
            # Siblings, such as the three projections of an attention, are told apart by their weights and values.
            siblings = [
                s for name in node.inputs[:2] for s in self._a.consumers.get(name, ()) if self._is_sibling(s, node)
            ]
            wanted = {sibling: self._best(sibling) for sibling in siblings}
            other = self._best(node, [w for s, w in wanted.items() if w and self._cost(s, w) < self._cost(node, w)])
        if other is None or self._distance(first, other.outputs[0]) == float("inf"):
            return False
        followers = {_family(follower) for follower in self._a.consumers.get(first, ())} - CONVERSIONS
        alike = followers & {_family(follower) for follower in following(self._b, other.outputs[0])}
        settled = alike or not followers or self._distance(first, other.outputs[0]) < _SAME
        if not settled or self._has_closer(first, other.outputs[0]):
            self._fused[first] = other
            return False
        pairs = zip(node.outputs, other.outputs, strict=False)
        for mine, theirs in pairs:
            self._accept(mine, self._quantised(mine, theirs), "structure")
        return first in self._matches

    def _by_value(self, node: Node, name: str) -> None:
        mine = self._a_fingerprints.get(name)
        if node.static or not mine or not mine.distinctive:
            return
        free = [each for each in self._b_shapes[mine.shape] if each not in self._taken and self._is_free(name, each)]
        theirs = min(free, key=lambda theirs: round(self._distance(name, theirs), 6), default="")
        # Error that has come in from the inputs makes even the right tensor look less alike.
        incoming = (self._distance(n, self._matches[n].tensor) for n in node.inputs if n in self._matches)
        bound = min(max(_SIMILAR, 2 * max(incoming, default=0)), 0.7)
        if theirs and self._distance(name, theirs) < bound and not self._has_closer(name, theirs, by=1.001):
            self._accept(name, self._quantised(name, theirs), "value")

    def _match_constants(self, node: Node) -> None:
        """Those in the same place of the same operator. A trip count stays A's, for a repaired Loop to read."""
        if node.bodies or not node.outputs or not (match := self._matches.get(node.outputs[0])):
            return
        if node.is_quantised and any(n not in self._matches and n not in self._a.constants for n in node.reads):
            return  # Its scales belong to codes that B does not have.
        other = self._b.producers.get(match.tensor)
        if other and _family(other) != _family(node):
            other = self._b.producers.get(self._origin(match.tensor))
        if other and other.op == node.op:
            for mine, theirs in zip(node.inputs, map(self._origin, other.inputs), strict=False):
                if mine in self._a.constants and mine not in self._matches and theirs in self._b.constants:
                    self._accept(mine, theirs, "structure")

    def _accept(self, mine: str, theirs: str, method: Method, regardless: bool = False) -> None:
        mine = mine if regardless else as_far(self._a, self._b, mine, theirs)
        a, b = self._a_fingerprints.get(mine), self._b_fingerprints.get(theirs)
        codec = codec_for(self._b, theirs, b.dtype, a.dtype) if a and b else None
        free = (
            mine not in self._matches
            and theirs not in self._taken
            and (method == "name" or self._is_free(mine, theirs))
        )
        if regardless or (a and b and a.shape == b.shape and free and codec and self._stands_for(mine, theirs, codec)):
            self._matches[mine] = Match(theirs, codec, method)
            self._taken.add(theirs)
            if mine not in self._a.constants:
                self._claimed.setdefault(self._origin(theirs), source(self._a, mine, UNSEEN))

    def _is_free(self, mine: str, theirs: str) -> bool:
        """A product looks much like its sum with a bias, but conversions of one tensor of B's cannot be both."""
        own = source(self._a, mine, UNSEEN)
        return self._claimed.get(self._origin(theirs), own) == own

    def _stands_for(self, mine: str, theirs: str, codec: Codec) -> bool:
        """Where a writer and a reader differ on a scale, either may be wrong, so they are judged together."""
        if clips(self._a, self._b, mine, theirs, codec) or misread(self._b, theirs):
            return False
        differ = recoded(self._a, self._b, mine, theirs, codec)
        self.recoded |= differ
        return not differ

    def _best(self, node: Node, excluded: Sequence[Node] = ()) -> Node | None:
        """The free node of B that does the same to the same tensors."""
        anchors = [self._matches[n].tensor for n in node.inputs if n in self._matches and n not in self._a.constants]
        readers = [following(self._b, anchor, conversions=node.op in CONVERSIONS) for anchor in anchors]
        candidates = [
            other
            for other in (readers[0] if readers else ())
            if _family(other) == _family(node) and other not in excluded and other not in self._fused.values()
            if self._taken.isdisjoint((other.outputs[0], self._quantised(node.outputs[0], other.outputs[0])))
            if all(other in others for others in readers[1:])
        ]
        return min(candidates, key=lambda other: self._cost(node, other), default=None)

    def _is_sibling(self, other: Node, node: Node) -> bool:
        return other is not node and other.op == node.op and other.outputs[0] not in self._matches and not node.static

    def _cost(self, node: Node, other: Node) -> float:
        theirs = [name for name in map(self._origin, other.inputs) if name in self._b.constants]
        weights = (
            min((self._distance(name, their) for their in theirs), default=0)
            for name in node.inputs
            if name in self._a.constants
        )
        return self._distance(node.outputs[0], other.outputs[0]) + sum(min(distance, 2) for distance in weights)

    def _distance(self, mine: str, theirs: str) -> float:
        a, b = self._a_fingerprints.get(mine), self._b_fingerprints.get(theirs)
        return a.distance(b) if a and b else float("inf")

    def _has_closer(self, mine: str, theirs: str, by: float = 4) -> bool:
        """Whether B's tensor is much more like another unmatched tensor of A's."""
        theirs = self._quantised(mine, theirs)
        distance = self._distance(mine, theirs)
        if distance < 1e-6 or theirs not in self._b_fingerprints:
            return False
        others = (name for name in self._a_shapes[self._b_fingerprints[theirs].shape] if name not in self._matches)
        return any(self._distance(name, theirs) < min(distance / by, _SIMILAR if by > 2 else 1) for name in others)

    def _quantised(self, mine: str, theirs: str) -> str:
        """What later nodes get. Quantisers fold a Relu into the range, so the float tensor may be without it."""
        readers: Sequence[Node] = self._b.consumers.get(theirs, ())
        quantises = len(readers) == 1 and readers[0].op == "QuantizeLinear" and readers[0].inputs[0] == theirs
        coded = mine in self._a_fingerprints and not is_float(self._a_fingerprints[mine].dtype)
        return readers[0].outputs[0] if quantises and (coded or not self._both_quantised) else theirs

    def _uncast(self, node: Node, theirs: str) -> str:
        """A converter may give A's name to a cast of the result, and let some nodes read the result itself."""
        cast = self._b.producers[theirs]
        if cast.op != "Cast" or node.op in CONVERSIONS or (result := cast.inputs[0]) in self._taken:
            return theirs
        maker, shared = self._b.producers.get(result), self._b.consumers[result][1:]
        return result if maker and shared and (maker.op == node.op or maker.name == node.name) else theirs

    def _origin(self, theirs: str) -> str:
        return source(self._b, theirs, CONVERSIONS)


def _family(node: Node) -> str:
    op = node.op.removeprefix("QLinear")
    return _FAMILIES.get(op, op)


def _by_shape(graph: Graph, fingerprints: Mapping[str, Fingerprint]) -> defaultdict[Shape, list[str]]:
    found = defaultdict(list)
    for name, fingerprint in fingerprints.items():
        if name in graph.producers and not graph.producers[name].static:
            found[fingerprint.shape].append(name)
    return found
