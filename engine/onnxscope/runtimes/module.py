"""A user's module with ONNX's backend interface: `prepare(model)` gives an object with `run(inputs)`.

`precision=` says what it computes in. Other options are passed to `prepare` as keywords.
"""

from __future__ import annotations

import copy
import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import onnx

from onnxscope.runtimes.interface import Compiled, Facts, Feeds, Options, Runtime, Source, Unusable

_PRECISIONS = ("f32", "tf32", "f16", "bf16")


class Module(Runtime):
    def __init__(self, target: str, options: Options, probe: Callable[[Compiled], float], sample: Source) -> None:
        if (precision := options.get("precision", "f32")) not in _PRECISIONS:
            raise Unusable(f"precision must be one of {', '.join(_PRECISIONS)}, not {precision!r}")
        module = _imported(target)
        own = (each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__)
        backends = [module] if hasattr(module, "prepare") else [each for each in own if hasattr(each, "prepare")]
        if len(backends) != 1:
            raise Unusable(f"{target} needs a function prepare(model), or one class that has it")
        self._prepare = backends[0].prepare
        on_gpu = options.get("device", "CPU").upper().startswith(("CUDA", "GPU"))
        self.facts = Facts(Path(target).name, on_gpu, precision, by_default=False, times_copies=on_gpu, profiles=False)

    def compile(self, model: Source, options: Options, op: str = "") -> Compiled:
        proto = onnx.load(model) if isinstance(model, str) else onnx.ModelProto.FromString(model)
        prepared = self._prepare(proto, **{key: value for key, value in options.items() if key != "precision"})

        def run(feeds: Feeds) -> tuple[Sequence[Any], float]:
            inputs, start = copy.deepcopy(list(feeds.values())), perf_counter()  # It may keep them, or write to them.
            results = prepared.run(inputs)
            seconds = perf_counter() - start
            if not isinstance(results, list | tuple):
                raise TypeError(f"run must return a list of arrays, not a {type(results).__name__}")
            return list(results), seconds

        return run


def _imported(target: str) -> Any:
    path = Path(target).expanduser().absolute()
    if not target:
        raise Unusable("Name the engine, as in py:my_engine.py or py:package.module")
    if not (path.is_file() or path.suffix == ".py"):
        sys.path.insert(0, str(Path.cwd()))
        return importlib.import_module(target)
    spec = importlib.util.spec_from_file_location(f"{path.stem}_engine", path)
    if not (path.is_file() and spec and spec.loader):
        raise Unusable(f"Cannot open {target}: there is no such Python file")
    sys.path.insert(0, str(path.parent))
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


RUNTIME = Module
