"""Folders: of one sample's tensors, a file for each, or of many samples."""

import re
from pathlib import Path

from onnxscope.errors import InputError
from onnxscope.inputs import stored
from onnxscope.model import Model
from onnxscope.tensors import Array

_TENSORS = (".npy", ".pb")
_SAMPLES = (".npy", ".npz", ".safetensors", ".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".wav")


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
        raise InputError(f"{folder} has no .npy or .pb files.")
    return arrays


def samples(model: Model, path: Path) -> list[Path]:
    """What `path` holds, where it is a folder of samples; otherwise nothing."""
    entries = _listing(path, "*") if path.is_dir() else []
    if sets := [entry for entry in entries if re.fullmatch(r"test_data_set_\d+", entry.name) and entry.is_dir()]:
        return sets
    inputs = {signature.name for signature in model.graph.inputs}
    if any(entry.stem in inputs or entry.suffix.lower() == ".pb" for entry in entries):
        return []
    return [entry for entry in entries if entry.suffix.lower() in _SAMPLES and entry.is_file()]


def _listing(folder: Path, pattern: str) -> list[Path]:
    """With 2 before 10, and without hidden files, such as the ._ twins that macOS leaves."""
    with stored.reading(folder, "folder"):
        shown = [path for path in folder.glob(pattern) if not path.name.startswith(".")]
    return sorted(shown, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix()))
