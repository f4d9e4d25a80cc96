"""A model on somebody else's runtime, as it is shipped: whole, with the runtime's optimisations on."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import onnx

from onnxscope.backends import Placement
from onnxscope.errors import DeviceError, InputError
from onnxscope.inputs import Feeds
from onnxscope.lanes.kernels import Cover, covers
from onnxscope.lanes.matching import pair_by_name_or_position, twin_feeds
from onnxscope.lanes.registry import RUNTIMES
from onnxscope.lanes.spec import LaneSpec
from onnxscope.model import Model, Node
from onnxscope.runtimes.child import Child, Failure
from onnxscope.runtimes.interface import OWN, Options
from onnxscope.tensors import Precision, difference
from onnxscope.tensors.difference import worst

_PRECISIONS = {"tf32": Precision.TF32, "f16": Precision.FP16, "bf16": Precision.BF16}
_SERIES = "series"

Outcome = dict[str, Any] | Failure


def installed(name: str, python: str = "") -> tuple[str, list[str]]:
    """A runtime's version and place, and its targets. Raises InputError, with the line to paste, if it is missing."""
    return Child(RUNTIMES[name].title, RUNTIMES[name].module, "", {}, python).installed()


class Deployment:
    """It owns the child process, which the lane's single nodes run in too."""

    def __init__(self, spec: LaneSpec, model: Model, twin: Model | None, feeds: Feeds) -> None:
        assert spec.runtime
        self.model = twin or model
        """The one that is run."""
        feeds = replace(feeds, series=None)  # It is fed one frame at a time.
        self.input_names, self.feeds = twin_feeds(model, twin, feeds) if twin else ({}, feeds)
        self.failures: dict[Node, Failure] = {}
        """The nodes that it would not run alone."""
        self.setbacks: dict[str, str] = {}
        """By node name: what happened at a first try, though a fresh process then ran the node."""
        self._shown = model
        options, name = dict(spec.options), str(LaneSpec(spec.name, spec.target))
        python, _ = options.pop("python", ""), options.pop("timeout", "")
        self.options: Options = options
        self.child = Child(
            name, spec.runtime.module, spec.target or spec.runtime.default, options, python, spec.timeout
        )
        self.child.open()
        self.facts = self.child.facts
        self.precision = _PRECISIONS.get(self.facts.precision, Precision.FP32)
        self.placement = Placement.GPU if self.facts.on_gpu else Placement.CPU
        reduced = "" if self.precision is Precision.FP32 else f", in {self.facts.precision}"
        self.description = self.facts.description + reduced

    @cached_property
    def output_names(self) -> Mapping[str, str]:
        """For each output of model A, that of the model that is run."""
        mine, theirs = ([output.name for output in each.graph.outputs] for each in (self._shown, self.model))
        return pair_by_name_or_position(mine, theirs, "outputs")

    @cached_property
    def untouched(self) -> Outcome:
        """A runtime may plan or reuse its memory only from the second run on, so that must agree with the first."""
        try:
            first, *later = self.child.run_anew(
                *self.prepared(), "the whole model", OWN, 1 if self.model.random_nodes else 2
            )
        except Failure as failure:
            return failure.with_traceback(None)
        gaps = (difference(first[name], value) for run in later for name, value in run.items())
        if not (gap := worst(gaps, bound := 2 * self.precision.tolerance)).within(bound):
            return Failure("refused", f"its second run differs from its first by {gap}")
        return first

    def feed(self, values: Mapping[str, Any]) -> None:
        """From now on it runs on these, which go by model A's names."""
        feeds = replace(self.feeds, values=values)
        self.feeds = feeds if self.model is self._shown else twin_feeds(self._shown, self.model, feeds)[1]
        self.__dict__.pop("untouched", None)

    def run_on(self) -> Outcome:
        """One frame of a series, by a model that stays compiled. The outputs go by model A's names."""
        weights = self.model.graph.weights
        names = [each.name for each in self.model.graph.inputs if each.name not in weights]
        try:
            # An input that has a default is compiled in, so a state that has one needs a new model in each frame.
            if not (self.child.has(_SERIES) and weights.keys().isdisjoint(self.feeds.values)):
                self.child.forget(_SERIES)
                self.child.compile(_SERIES, self.prepared()[0], "the whole model")
            results = self.child.run(_SERIES, {name: self.feeds.values[name] for name in names}, "the whole model")[0]
        except Failure as failure:
            return failure.with_traceback(None)
        found = dict(zip((output.name for output in self.model.graph.outputs), results, strict=False))
        return {mine: found[theirs] for mine, theirs in self.output_names.items() if theirs in found}

    def run(self, exposed: Collection[str] = (), options: Options = OWN) -> Outcome:
        """The outputs and the `exposed` tensors. `options` replace the lane's own."""
        proto, feeds = self.prepared()
        known = self._declared if exposed else {}
        proto.graph.output.extend(known.get(name) or onnx.ValueInfoProto(name=name) for name in exposed)
        return self.attempt(proto, feeds, "the whole model", options)

    def attempt(self, proto: onnx.ModelProto, feeds: Mapping[str, Any], what: str, options: Options = OWN) -> Outcome:
        try:
            return self.child.run_anew(proto, feeds, what, options, 1)[0]
        except Failure as failure:
            return failure.with_traceback(None)

    def covers(self, runs: int) -> Mapping[Node, Cover]:
        """The kernel of each of model A's nodes, with its times, by the runtime's own profiler if it has one."""
        with suppress(Failure):
            if self.facts.profiles:
                proto, feeds = self.prepared()
                for position, node in enumerate(proto.graph.node):  # The profiler knows nodes only by their names.
                    node.name = node.name or f"{node.op_type}#{position}"
                return covers(self._shown.graph, self.child.profile(proto, feeds, runs))
        return {}

    def walls(self, runs: int) -> list[float]:
        """The seconds of each of so many runs, with no profiler."""
        proto, feeds = self.prepared()
        try:
            self.child.compile(None, proto, "the whole model")
            return [self.child.run(None, feeds, "the whole model")[1] for _ in range(runs)]
        except Failure as failure:
            raise DeviceError(f"{self.child.name} fails when it runs {self.model.name} again: {failure}.") from failure

    def check(self, node: Node | None = None) -> None:
        """Raises if the runtime has died on the node, or with no node, if it cannot run the whole model."""
        failure, name = self.failures.get(node) if node else self.untouched, self.child.name
        if isinstance(failure, Failure) and (failure.fatal or not node):
            advice = "`onnxscope compare` and `onnxscope extract` with this lane as -b give the nodes and a reproducer."
            if failure.fatal:
                raise DeviceError(f"On {node or self.model.name}, {name} {failure}. {advice}")
            raise InputError(f"{name} cannot run {self.model.name}: {failure}. {advice}")

    def prepared(self) -> tuple[onnx.ModelProto, dict[str, Any]]:
        """A copy of the model, and its feeds in the order of its inputs."""
        proto = self.model.proto(self.feeds.values)
        return proto, {info.name: self.feeds.values[info.name] for info in proto.graph.input}

    @cached_property
    def _declared(self) -> Mapping[str, onnx.ValueInfoProto]:
        """An engine that checks its models wants every output to have a type."""
        return {
            name: onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(found.dtype), found.shape and [None] * len(found.shape)
            )
            for name, found in self.model.infer_signatures().items()
            if found.dtype is not None
        }
