"""Reads what `--inputs FILE` and `--input NAME=FILE_OR_VALUE` name."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onnxscope.errors import InputError
from onnxscope.inputs import folders, stored
from onnxscope.model import Model
from onnxscope.tensors import Array

_SUFFIXES = (".npy", ".npz")


def read_inputs(model: Model, file: Path | None = None, named: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Values by input name, not yet checked against the model. Those in `named` override those in `file`."""
    named = named or {}
    values: dict[str, Any] = {}
    if file is not None:
        values = read_arrays(file)
        # np.save stores no name, and np.savez calls a lone positional array arr_0.
        if values.keys() in ({""}, {"arr_0"}):
            graph = model.graph
            open_inputs = [value.name for value in graph.inputs if value.name not in {*graph.weights, *named}]
            if len(open_inputs) != 1:
                raise InputError(
                    f"{file} holds one unnamed array, but the model's inputs are: {', '.join(open_inputs) or 'none'}. "
                    f"Say which it is with --input NAME={file}."
                )
            values = {open_inputs[0]: values.popitem()[1]}
    strings = {value.name for value in model.graph.inputs if value.dtype == object}
    return values | {name: read_value(name, source, name in strings) for name, source in named.items()}


def read_value(name: str, source: str, is_text: bool = False) -> Any:
    """From an `.npy` or `.npz` file, or from a literal such as `0.5` or `[[1, 2], [3, 4]]`."""
    if not source.lower().endswith(_SUFFIXES):
        try:
            return json.loads({"True": "true", "False": "false"}.get(source, source))
        except ValueError:
            if is_text:
                return source
            raise InputError(
                f"The value for {name!r} must be an .npy or .npz file, or a literal such as 0.5 or [1, 2], "
                f"but is {source!r}."
            ) from None
    arrays = read_arrays(Path(source).expanduser())
    if name not in arrays and len(arrays) != 1:
        raise InputError(f"{source} has no array {name!r}. It has: {', '.join(arrays) or 'none'}.")
    return arrays[name] if name in arrays else arrays.popitem()[1]


def read_arrays(path: Path) -> dict[str, Array]:
    """The tensors of a file or a folder, by name. A file's lone, unnamed tensor comes under the empty name."""
    if path.is_dir():
        return folders.read_folder(path)
    return stored.READERS.get(path.suffix.lower(), stored.read_numpy)(path)
