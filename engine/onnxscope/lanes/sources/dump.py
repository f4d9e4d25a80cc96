"""`file:PATH`: tensors that another engine, or a PyTorch hook, dumped."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.inputs import Feeds
from onnxscope.inputs.feeds import convert
from onnxscope.inputs.files import read_arrays
from onnxscope.inputs.stored import reading
from onnxscope.lanes.sources.source import Source
from onnxscope.model import Graph, Model, Node
from onnxscope.tensors import Array, difference, to_host

_FOLDING = ("Conv", "ConvTranspose", "Gemm")
_LISTED = re.compile(r'"name":\s*"([^"]*)"(?:(?!"name":).)*?"numpy":\s*"([^"]*)\.npy"', re.DOTALL)
_TRTEXEC = re.compile(r"\d{4,}_(.+?)(_to_float|_to_int8)?")


def open_dump(target: str, model: Model, feeds: Feeds) -> tuple[Source, Feeds]:
    """The backend, and the feeds with the dump's own inputs in place of generated ones."""
    path, graph = Path(target).expanduser(), model.graph
    arrays = read_arrays(path)
    found = _resolve(arrays, graph)
    if path.is_dir() and sum(bool(_TRTEXEC.fullmatch(key)) for key in arrays) > len(found):
        arrays = _from_trtexec(arrays, path)
        found = _resolve(arrays, graph)
    tensors = {tensor: arrays[key] for key, tensor in reversed(found.items())}
    folded = _folded(arrays, found, graph)
    results = {
        tensor: array for tensor, array in tensors.items() if tensor in graph.producers or tensor in graph.passed
    }
    if not results:
        raise InputError(
            f"No array in {path} is named after a tensor, node or module of {model.name}. It has "
            f"{text.some(arrays) or 'no arrays'}; the model has {text.some(graph.producers)}."
        )

    generated = dict(feeds.generated or {})
    taken = {s.name: convert(s, tensors[s.name]) for s in graph.inputs if s.name in tensors and s.name in generated}
    generated = {name: kind for name, kind in generated.items() if name not in taken}
    assumed = feeds.assumed if generated else {}
    feeds = replace(feeds, values={**feeds.values, **taken}, generated=generated, assumed=assumed)
    notes = [f"Taken from the dump: {text.some(taken)}."] if taken else []
    given = {name: value for name, value in feeds.values.items() if name in tensors and name not in taken}
    if other := [
        name for name, x in given.items() if not difference(np.ravel(to_host(x)), tensors[name].ravel()).within(3e-3)
    ]:
        notes.append(f"The dump was made from another {text.some(other)} than the one that is used here.")
    if generated:
        notes.append(
            "The dump is only comparable if it was made from these generated inputs; "
            f"give its own with {text.control('--inputs')}."
        )
    placed = {*found, *itertools.chain(*folded.values())}
    if unknown := [key for key in arrays if key not in placed]:
        notes.append(f"{text.count(len(unknown), 'array')} of the dump matched no tensor: {text.some(unknown)}.")
    alternatives = {tensor: {key: arrays[key] for key in keys} for tensor, keys in folded.items()}
    return Source(path.name, model, tensors, notes, alternatives=alternatives), feeds


def _from_trtexec(arrays: Mapping[str, Array], folder: Path) -> dict[str, Array]:
    """By the names in its summary, or else by what is left of them in the files' names. Its first run counts."""
    summary, names = folder / "tensor_summary.json", {}
    if summary.exists():
        with reading(summary, "trtexec summary"):  # It is not always JSON: trtexec writes inf and nan bare.
            listed = _LISTED.findall(summary.read_text("utf-8"))
        names = {file: name for name, file in listed}
    renamed: dict[str, Array] = {}
    for key, array in arrays.items():
        numbered = _TRTEXEC.fullmatch(key)
        renamed.setdefault(names.get(key) or (numbered[1] if numbered else key), array)
    return renamed


def _folded(arrays: Mapping[str, Array], found: dict[str, str], graph: Graph) -> dict[str, list[str]]:
    """For each convolution, the modules beside it that have no node of their own and results of its shape.

    PyTorch folds a BatchNorm into the Conv before it, which keeps its name but gives the BatchNorm's result.
    """
    orphans = defaultdict(list)
    for key, array in arrays.items():
        if key not in found:
            orphans[key.rpartition(".")[0], array.shape].append(key)
    return {
        tensor: orphans[key.rpartition(".")[0], arrays[key].shape]
        for key, tensor in reversed(found.items())
        if key != tensor and tensor in graph.producers and graph.producers[tensor].op in _FOLDING
        if orphans[key.rpartition(".")[0], arrays[key].shape]
    }


def _resolve(keys: Iterable[str], graph: Graph) -> dict[str, str]:
    """The tensor that each key names, however punctuated: itself, or the result of that node or module.

    Nested modules may end in the same tensor. The key that names it most directly comes first.
    """
    tensors = {name: name for name in (*graph.producers, *(each.name for each in (*graph.inputs, *graph.outputs)))}
    nodes = {node.name: node.outputs[0] for node in graph.nodes if node.outputs and node.outputs[0]}
    # A module's result is that of the last node in its scope.
    modules = {
        module: node.outputs[0]
        for node in graph.nodes
        if node.outputs and node.outputs[0] and not node.static
        for module in _modules(node)
    }
    found: dict[str, str] = {}
    for spell in (str, _bare):
        for table in (tensors, nodes, modules):
            spelled = _unambiguous({(spell(name), tensor) for name, tensor in table.items()})
            found |= {key: spelled[spell(key)] for key in keys if key not in found and spell(key) in spelled}
    return found


def _unambiguous(pairs: set[tuple[str, str]]) -> Mapping[str, str]:
    counts = Counter(name for name, _ in pairs)
    return {name: tensor for name, tensor in pairs if counts[name] == 1}


def _bare(name: str) -> str:
    """What is left of a name in a file name."""
    return re.sub(r"[\W_]+", "_", name).strip("_")


def _modules(node: Node) -> list[str]:
    """The PyTorch modules that a node lies in, by the names that `named_modules` gives them."""
    for entry in node.proto.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes":
            return re.findall(r"'([^']+)'", entry.value)[:-1]
    # The TorchScript exporter repeats a container's name in its members', as in /layer1/layer1.0/conv1/Conv.
    scopes = node.name.strip("/").split("/")[:-1]
    parts = [scope.removeprefix(f"{parent}.") for parent, scope in itertools.pairwise(["", *scopes])]
    return list(itertools.accumulate(parts, "{}.{}".format))
