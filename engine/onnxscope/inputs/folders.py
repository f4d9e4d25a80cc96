"""Folders: of one sample's tensors, a file for each, or of many samples."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.inputs import stored
from onnxscope.tensors import Array

_TENSORS = (".npy", ".pb", ".tensorproto")
_NOTES = (".txt", ".json", ".csv")
"""Beside files of other kinds, these are labels and the like."""


def read_folder(folder: Path) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for path in _listing(folder, "**/*"):
        if (suffix := path.suffix.lower()) in _TENSORS and path.is_file():
            for name, array in stored.READERS[suffix](path).items():
                name = name or path.relative_to(folder).with_suffix("").as_posix()
                if name in arrays:
                    raise InputError(f"Two files in {folder} hold a tensor named {name!r}. Name a folder with one run.")
                arrays[name] = array
    if not arrays:
        raise InputError(f"{folder} has no .npy, .pb or .tensorproto files.")
    return arrays


def samples(folder: Path, inputs: Collection[str], suffixes: Collection[str]) -> list[Path]:
    """What `folder` holds, where it is a folder of samples; otherwise nothing."""
    entries = _listing(folder, "*") if os.path.isdir(folder) else []  # noqa: PTH112  (Path.is_dir may raise)
    if sets := [entry for entry in entries if re.fullmatch(r"test_data_set_\d+", entry.name) and entry.is_dir()]:
        return sets
    files = [entry for entry in entries if entry.suffix.lower() in suffixes and entry.is_file()]
    if any(file.suffix.lower() == ".pb" or _input_named(file, folder, inputs) for file in files):
        return []
    return [file for file in files if file.suffix.lower() not in _NOTES] or files


def input_files(folder: Path, inputs: Collection[str], order: list[str], suffixes: Collection[str]) -> dict[str, Path]:
    """One sample's file for each input: named after it, holding its name, or numbered as in a `test_data_set`."""
    found: dict[str, Path] = {}
    for path in _listing(folder, "**/*"):
        if (suffix := path.suffix.lower()) not in suffixes or not path.is_file():
            continue
        name = _input_named(path, folder, inputs)
        if suffix == ".pb" and path.parent == folder and not path.stem.startswith("output_"):
            (own,), place = stored.read_proto(path), re.fullmatch(r"input_(\d+)", path.stem)
            name = own if own in inputs else name
            if place and not name:
                if int(place[1]) >= len(order):
                    raise InputError(f"{path} is one too many: the model has {text.count(len(order), 'input')}.")
                name = order[int(place[1])]
        if name and found.setdefault(name, path) != path:
            raise InputError(f"Both {found[name]} and {path} hold the input {name!r}. Keep one.")
    if not found:
        raise InputError(f"{folder} has no samples, and no file named after an input: {text.some(order) or 'none'}.")
    return found


def _input_named(path: Path, folder: Path, inputs: Collection[str]) -> str | None:
    """A file's name cannot have every character that an input's can, as in `input:0`."""
    stem = path.relative_to(folder).with_suffix("").as_posix()
    alike = [name for name in inputs if re.sub(r"[^\w.-]", "_", name) == stem]
    return stem if stem in inputs else alike[0] if len(alike) == 1 else None


def _listing(folder: Path, pattern: str) -> list[Path]:
    """With 2 before 10, and without hidden files, such as the ._ twins that macOS leaves."""
    with stored.reading(folder, "folder"):
        shown = [path for path in folder.glob(pattern) if not path.name.startswith(".")]
    return sorted(shown, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix()))
