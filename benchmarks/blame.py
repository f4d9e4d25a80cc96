"""Plants seeded faults in real models, and counts false matches, false alarms and exact blame. Prints markdown tables.

python benchmarks/blame.py [--models NAME...] [--seed N] [--rounds N]

Needs the development install with its `export` extra, and `pip install polygraphy`. Plain onnxruntime decides whether a
fault matters, and whether a twin is healthy. Each case is also printed as it ends, on standard error.
"""

import argparse
import itertools
import json
import logging
import sys
import tempfile
import warnings
import zlib
from collections import Counter, OrderedDict
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException
from onnxruntime.transformers.float16 import convert_float_to_float16
from peers import header, row
from polygraphy.comparator import IterationResult, SimpleCompareFunc
from polygraphy.logger import G_LOGGER

import onnxscope

sys.path.append(str(Path(__file__).parents[1]))
from tests.support import faults, real_models

Arrays = Mapping[str, Any]
FORMS = ("twin", "dump", "py:")
TOLERANCES = {"fp32": 1e-3, "fp16": 1e-2, "int8": 5e-2}


def batched(model: Any, feeds: Arrays, samples: int) -> tuple[Any, Arrays]:
    """More sentences, with the first one's words in another order."""
    ids, random = np.repeat(feeds["input_ids"], samples, 0), np.random.default_rng(0)
    ids[1:, 1:9] = random.permuted(ids[1:, 1:9], axis=1)
    return model, {name: np.repeat(value, samples, 0) for name, value in feeds.items()} | {"input_ids": ids}


MODELS = {
    "piper": lambda: real_models.piper(noise=False),
    "DINOv2": lambda: real_models.exported("dinov2"),
    "ResNet-50": lambda: real_models.exported("resnet50"),
    "MiniLM": lambda: batched(*real_models.minilm(), 4),
    "Inception v2": lambda: real_models.classic("inception_v2"),
    "ShuffleNet": lambda: real_models.classic("shufflenet"),
    "SqueezeNet": lambda: real_models.classic("squeezenet"),
}


@dataclass(frozen=True)
class Outcome:
    form: str
    """Of a fault, or `healthy`."""
    kind: str
    matters: bool
    """An output is past tolerance, or a slice of it that has at least eight elements."""
    alarms: tuple[bool, bool]
    """Ours, and Polygraphy's."""
    exact: tuple[bool, bool] = (False, False)
    innocent: tuple[bool, bool] = (False, False)
    faint: bool = False
    """Only smaller slices are, such as single scores, each against its own value."""


class Subject:
    def __init__(self, name: str, folder: Path) -> None:
        source, self.feeds = MODELS[name]()
        self.name, self.folder = name, folder
        self.model = source if isinstance(source, onnx.ModelProto) else onnx.load(source)
        for position, node in enumerate(self.model.graph.node):
            node.name = node.name or f"{node.op_type}_{position}"
        onnx.save(self.model, folder / "a.onnx")
        onnxruntime.set_seed(0)
        self.tensors = faults.every_tensor(self.model, self.feeds)
        self.outputs = [output.name for output in self.model.graph.output]
        self.makers = {name: node.name for node in self.model.graph.node for name in node.output}

    def faults(self, seed: int, rounds: int) -> Iterator[Outcome]:
        nodes, known = self.model.graph.node, faults.constants(self.model)
        signatures = [faults.signature(node, known) for node in nodes]
        counts = Counter(signatures)
        for turn, (kind, (ops, _)), form in itertools.product(range(rounds), faults.KINDS.items(), FORMS):
            random = np.random.default_rng([seed, turn, zlib.crc32(f"{self.name}{kind}{form}".encode())])
            for position in random.permutation(len(nodes)).tolist():
                node, result = nodes[position], self.tensors.get(nodes[position].output[0])
                if node.op_type not in ops or result.dtype != np.float32 or result.ndim < 2 or result.size < 64:
                    continue
                # A runtime is not told a node's name, so its fault needs a node that is like no other.
                if form == "py:" and counts[signatures[position]] > 1:
                    continue
                size = float(np.sqrt(np.mean(np.square(result, dtype=np.float64))))
                fault = {"kind": kind, "shape": result.shape, "size": size, "seed": int(random.integers(1 << 30))}
                try:
                    twin = faults.planted(self.model, position, **fault)
                    onnxruntime.set_seed(0)
                    theirs = faults.every_tensor(twin, self.feeds)
                except (faults.Unfit, Fail, InvalidArgument, RuntimeException):  # or it leaves no result to judge
                    continue
                fault |= {"op": node.op_type, "signature": signatures[position]}
                yield self._fault(form, twin, node, fault, {name: theirs[name] for name in self.tensors})
                break

    def _fault(self, form: str, twin: onnx.ModelProto, node: onnx.NodeProto, fault: Arrays, theirs: Arrays) -> Outcome:
        if form == "twin":
            onnx.save(twin, self.folder / "b.onnx")
            lane = {"model_b": self.folder / "b.onnx"}
        elif form == "dump":
            np.savez(self.folder / "b.npz", **theirs)
            lane = {"b": f"file:{self.folder / 'b.npz'}"}
        else:
            (self.folder / "b.json").write_text(json.dumps(fault))
            lane = {"b": f"py:{faults.__file__},fault={self.folder / 'b.json'}"}
        matters, moves = (
            any(_worst_slice(self.tensors[name], theirs[name], least) > TOLERANCES["fp32"] for name in self.outputs)
            for least in (8, 1)
        )
        report, (alarm, first) = self._compare(f"{form} {fault['kind']} in {node.name}", lane), self._peer(theirs)
        blames = (report.blame, [first] if alarm else [])
        exact, innocent = [blame == [node.name] for blame in blames], [bool({*blame} - {node.name}) for blame in blames]
        if innocent[0] or (matters and not exact[0]):
            print("  ^ MISSED", file=sys.stderr)
        alarms = report.verdict != "match", alarm
        return Outcome(form, fault["kind"], matters, alarms, (*exact,), (*innocent,), moves and not matters)

    def healthy(self) -> Iterator[Outcome]:
        """A twin counts if plain onnxruntime puts its outputs within the tolerance of its precision."""
        for kind, precision in self._twins():
            try:
                theirs = faults.every_tensor(onnx.load(self.folder / "b.onnx"), self.feeds)
            except Exception:
                continue
            if all(_error(self.tensors[name], theirs[name]) <= TOLERANCES[precision] for name in self.outputs):
                report = self._compare(f"healthy {kind}", {"model_b": self.folder / "b.onnx"})
                alarms = report.verdict != "match", self._peer(theirs, TOLERANCES[precision])[0]
                if alarms[0]:
                    print("  ^ FALSE ALARM", file=sys.stderr)
                yield Outcome("healthy", kind, False, alarms)

    def _twins(self) -> Iterator[tuple[str, str]]:
        """Writes each in turn to b.onnx, with onnxruntime's own tools."""
        source, target, levels = self.folder / "a.onnx", self.folder / "b.onnx", onnxruntime.GraphOptimizationLevel
        for kind, level in (("simplified", levels.ORT_ENABLE_BASIC), ("fused", levels.ORT_ENABLE_EXTENDED)):
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level, options.optimized_model_filepath = level, str(target)
            onnxruntime.InferenceSession(source, options)
            yield kind, "fp32"
            if kind == "simplified":
                source = target.replace(self.folder / "simplified.onnx")
        half = convert_float_to_float16(onnx.load(source), keep_io_types=True)
        quantization.onnx_model.ONNXModel(half).topological_sort()
        onnx.save(half, target)
        yield "fp16", "fp16"
        products = [node.name for node in onnx.load(source).graph.node if node.op_type in faults.PRODUCTS]
        for share, names in (("all", products), ("a quarter", products[::4])):
            settings = {"per_channel": True, "nodes_to_quantize": names}
            quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QUInt8, **settings)
            yield f"dynamic int8, {share}", "int8"
            reader = type("Reader", (), {"get_next": staticmethod(iter([self.feeds, None]).__next__)})()
            quantization.quantize_static(source, target, reader, **settings)
            yield f"static int8, {share}", "int8"

    def _compare(self, case: str, lane: Arrays) -> Any:
        start = perf_counter()
        report = onnxscope.compare(self.folder / "a.onnx", self.feeds, **{"b": "cpu", **lane})
        seconds, said = perf_counter() - start, f"{report.verdict} {report.blame[:5]} {report.summary}"
        print(f"{self.name} {case} ({seconds:.0f} s): {said}", file=sys.stderr, flush=True)
        return report

    def _peer(self, theirs: Arrays, tolerance: float = TOLERANCES["fp32"]) -> tuple[bool, str]:
        """Whether Polygraphy fails an output, and the node of its first failing tensor, at our tolerance."""
        compare = SimpleCompareFunc(rtol=tolerance, atol=tolerance)

        def fails(name: str) -> bool:
            runs = [IterationResult(OrderedDict({name: run[name]})) for run in (self.tensors, theirs)]
            return not (np.array_equal(self.tensors[name], theirs[name]) or compare(*runs)[name])

        first = next((self.makers[name] for name in self.tensors if name in theirs and fails(name)), "")
        return any(map(fails, self.outputs)), first


def _error(a: Any, b: Any) -> float:
    return float(np.linalg.norm(b - a.astype(np.float64)) / np.linalg.norm(a)) if a.shape == b.shape else np.inf


def _worst_slice(a: Any, b: Any, least: int) -> float:
    """The largest error of the whole, or of any slice of `least` elements or more, relative to that slice alone."""
    if a.shape != b.shape or not np.isfinite(b).all():
        return np.inf
    a, errors = a.astype(np.float64), [_error(a, b)]
    for axis in (axis for axis, length in enumerate(a.shape) if a.size >= least * length):
        gaps, sizes = (np.linalg.norm(np.moveaxis(x, axis, 0).reshape(a.shape[axis], -1), axis=1) for x in (b - a, a))
        errors.append(float(np.max(gaps / np.maximum(sizes, 1e-300))))
    return max(errors)


def measure(name: str, seed: int, rounds: int) -> list[Outcome]:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(4)
    G_LOGGER.module_severity = G_LOGGER.CRITICAL + 1
    with tempfile.TemporaryDirectory() as folder:
        subject = Subject(name, Path(folder))
        return [*subject.healthy(), *subject.faults(seed, rounds)]


def tabulate(outcomes: list[Outcome]) -> None:
    planted = [each for each in outcomes if each.form != "healthy"]
    counted, healthy = [each for each in planted if each.matters], [each for each in outcomes if each.form == "healthy"]
    kinds = len({each.kind for each in counted})
    print(f"{len(planted)} faults were planted. {len(counted)}, of {kinds} kinds, move some part of an output.\n")
    header("", "of", "onnxscope", "Polygraphy")

    def line(title: str, cases: list[Outcome], holds: Any) -> None:
        counts = (sum(holds(case, tool) for case in cases) for tool in (0, 1))
        row(title, str(len(cases)), *(f"{count} ({count / max(len(cases), 1):.1%})" for count in counts))

    line("false matches", counted, lambda case, tool: not case.alarms[tool])
    line("false alarms on healthy twins", healthy, lambda case, tool: case.alarms[tool])
    line("an innocent node accused", planted, lambda case, tool: case.innocent[tool])
    line("exact blame", counted, lambda case, tool: case.exact[tool])
    faint = [each for each in planted if each.faint]
    line("`match` where only single values are past tolerance", faint, lambda case, tool: not case.alarms[tool])
    for form in FORMS:
        line(f"exact blame: {form}", [each for each in counted if each.form == form], lambda case, i: case.exact[i])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=1, help="faults for each model, kind and form")
    given = parser.parse_args()
    with ProcessPoolExecutor(2) as pool:
        each_model = pool.map(measure, given.models, itertools.repeat(given.seed), itertools.repeat(given.rounds))
        tabulate(list(itertools.chain.from_iterable(each_model)))
