"""Folders: of one sample's tensors, a file for each, or of many samples."""

import os
import re
from collections.abc import Callable, Collection, Iterator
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


def samples(folder: Path, inputs: Collection[str], readable: Callable[[Path], bool]) -> tuple[list[Path], list[Path]]:
    """The samples in a folder and below it, and the files that are part of none. One sample's own folder has none."""
    found: list[Path] = []
    skipped: list[Path] = []
    seen: set[Path] = set()

    def visit(place: Path) -> None:
        seen.add(place.resolve())  # A link may lead back up.
        entries = _listing(place, "*")
        sets = [entry for entry in entries if re.fullmatch(r"test_data_set_\d+", entry.name) and entry.is_dir()]
        if own := set(sets or _named_for(place, inputs, readable)):
            found.extend(sets or [place] * (place != folder))
            skipped.extend(entry for entry in entries if not any(path.is_relative_to(entry) for path in own))
            return
        for entry in entries:
            if not entry.is_dir():
                (found if entry.is_file() and readable(entry) else skipped).append(entry)
            elif entry.resolve() not in seen:
                visit(entry)

    if os.path.isdir(folder):  # noqa: PTH112  (Path.is_dir may raise)
        with stored.reading(folder, "folder"):
            visit(folder)
    kept = [path for path in found if path.suffix.lower() not in _NOTES] or found
    return kept, [path for path in (*skipped, *sorted({*found} - {*kept})) if path.suffix != ".onnx"]


def _named_for(folder: Path, inputs: Collection[str], readable: Callable[[Path], bool]) -> Iterator[Path]:
    """The files that make it one sample."""
    for path in _listing(folder, "**/*" if any("/" in name for name in inputs) else "*"):
        numbered = path.suffix.lower() == ".pb" and path.parent == folder
        if (numbered or _input_named(path, folder, inputs)) and path.is_file() and readable(path):
            yield path


def input_files(
    folder: Path, inputs: Collection[str], order: list[str], readable: Callable[[Path], bool]
) -> dict[str, Path]:
    """One sample's file for each input: named after it, holding its name, or numbered as in a `test_data_set`."""
    found: dict[str, Path] = {}
    for path in _named_for(folder, inputs, readable):
        name = _input_named(path, folder, inputs)
        if path.suffix.lower() == ".pb" and path.parent == folder and not path.stem.startswith("output_"):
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
        shown = [path for path in folder.glob(pattern) if not path.name.startswith(".") and path.name != "__MACOSX"]
    return sorted(shown, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix()))
