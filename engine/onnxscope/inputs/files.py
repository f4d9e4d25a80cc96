"""Reads what `--inputs FILE` and `--input NAME=FILE_OR_VALUE` name."""

import json
import os
import re
import stat
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.inputs import binary, folders, generate, images, sound, stored, tables
from onnxscope.inputs.options import Source
from onnxscope.model import Model, Signature
from onnxscope.tensors import Array

Note = Callable[[str], None]
Reader = Callable[[Path, Signature, Mapping[str, Any], Note], Any]

_SHAPELESS: dict[str, tuple[Reader, Collection[str]]] = {
    **dict.fromkeys(images.SUFFIXES, (images.read_image, images.OPTIONS)),
    **dict.fromkeys(tables.SUFFIXES, (tables.read_table, tables.OPTIONS)),
    **dict.fromkeys((".bin", ".raw", ".dat"), (binary.read_raw, ("shape", "dtype"))),
    **dict.fromkeys(sound.SUFFIXES, (sound.read_sound, sound.OPTIONS)),
}
"""Files that are read for one input, whose type and shape say how, each with the options that it takes."""

SUFFIXES = (*stored.READERS, *_SHAPELESS)
_KINDS = f"{' '.join(SUFFIXES)}, or any other picture that Pillow opens"


def _unheard(remark: str) -> None:
    pass


def read_inputs(
    model: Model,
    file: Path | None = None,
    named: Mapping[str, str] | None = None,
    dims: Mapping[str, int] | None = None,
    note: Note = _unheard,
) -> dict[str, Any]:
    """Values by input name, not yet checked against the model. Those in `named` override those in `file`.

    `note` is told what was chosen on the user's behalf.
    """
    named, graph = named or {}, model.graph
    signatures = {signature.name: generate.sized(signature, dims or {}) for signature in graph.inputs}
    required = [name for name in signatures if name not in graph.weights]
    if unknown := named.keys() - signatures.keys():
        raise InputError(
            f"{model.name} has no input {min(unknown)!r}. Its inputs are: {', '.join(required) or 'none'}."
        )
    values = {name: _read_named(words, signatures[name], note) for name, words in named.items()}
    if file is None:
        return values
    source, wanted = Source.parse(file), [name for name in required if name not in named]
    if os.path.isdir(source.path):  # noqa: PTH112  (Path.is_dir may raise)
        files = folders.input_files(source.path, signatures, required, _readable)
        suffixes = {path.suffix.lower() for path in files.values()}
        medium = next((each for each in (images, sound) if suffixes.intersection(each.SUFFIXES)), None)
        source.settings(medium.OPTIONS if medium else ())
        meant = {path for path in files.values() if medium and path.suffix.lower() in medium.SUFFIXES}
        return values | {
            name: _read_file(Source(path, source.options if path in meant else ""), signatures[name], note)
            for name, path in files.items()
            if name not in named
        }
    if (kind := _kind(source.path)) in tables.SUFFIXES and wanted[1:]:
        columns = [signatures[name] for name in wanted]
        if found := tables.read_columns(source.path, columns, source.settings(tables.OPTIONS), note):
            return values | found
    if kind in _SHAPELESS:
        name = _only(wanted, source)
        return values | {name: _read_file(source, signatures[name], note)}
    if source.exists and kind not in SUFFIXES:
        raise InputError(f"{source.path} is not a kind of file that can be an input: {_KINDS}.")
    return _match(_stored(source), signatures.keys(), wanted, source, note) | values


def read_value(name: str, source: str, is_text: bool = False) -> Any:
    """From a file, or from a literal such as `0.5` or `[[1, 2], [3, 4]]`."""
    return _read_named(source, Signature(name, stored.TEXT if is_text else None, None), _unheard)


def read_arrays(path: Path) -> dict[str, Array]:
    """The tensors of a file or a folder, by name. A file's lone, unnamed tensor comes under the empty name."""
    with stored.reading(path, "tensor"):
        if stat.S_ISDIR(path.stat().st_mode):
            return folders.read_folder(path)
    if (suffix := path.suffix.lower()) not in stored.READERS:
        raise InputError(f"{path} is not a kind of file that holds named tensors: {' '.join(stored.READERS)}.")
    return stored.READERS[suffix](path)


def find_samples(model: Model, folder: Path) -> tuple[dict[str, Path], str]:
    """For a folder of samples, what to pass to `read_inputs` for each by name; and a note on the files not used."""
    source, names = Source.parse(folder), [signature.name for signature in model.graph.inputs]
    found, skipped = (
        {path.relative_to(source.path).as_posix(): replace(source, path=path).spelled for path in paths}
        for paths in folders.samples(source.path, names, _readable)
    )
    return found, f"Skipped in {source.path.name or 'the folder'}: {text.some(skipped, 20)}." if skipped else ""


def files_at(path: Path) -> list[Path]:
    """The file itself, or all in a folder that are of a kind that can be read."""
    if not os.path.isdir(path):  # noqa: PTH112  (Path.is_dir may raise)
        return [path]
    return [file for file in path.glob("**/*") if _readable(file)]


def options_of(path: Path) -> Collection[str]:
    """Those that may follow its name. A folder takes those of its first file that takes any."""
    with suppress(OSError):
        files = chain(sorted(path.iterdir()), path.glob("*/*")) if path.is_dir() else [path]
        return next((_SHAPELESS[kind][1] for file in files if (kind := _kind(file)) in _SHAPELESS), ())
    return ()


def _kind(path: Path) -> str:
    """Its suffix, or for a picture with an unusual one, that of any picture."""
    if (suffix := path.suffix.lower()) in SUFFIXES or not os.path.isfile(path):  # noqa: PTH113  (Path.is_file may raise)
        return suffix
    from onnxscope.inputs.pictures import is_picture

    # The system's own files claim to be empty, and reading one may never end.
    return images.SUFFIXES[0] if path.stat().st_size and is_picture(path) else suffix


def _readable(path: Path) -> bool:
    return _kind(path) in SUFFIXES


def _read_named(words: str, signature: Signature, note: Note) -> Any:
    source = Source.parse(words)
    if _readable(source.path):
        return _read_file(source, signature, note)
    if signature.dtype is None and words.startswith(("{", "null")):  # a map, or an empty optional
        with stored.reading(Path(words), "JSON"):
            return json.loads(words)
    if (value := tables.literal(words, signature)) is not None:
        return value
    if missing := re.match(rf"(?i).*({'|'.join(map(re.escape, SUFFIXES))})(?=[,\"'])", words):
        raise InputError(f"Cannot open {missing[0]}: there is no such file.")
    raise InputError(
        f"The value for {signature.name!r} must be a literal such as 0.5 or [1, 2], or a file "
        f"({_KINDS}), but is {words!r}."
    )


def _read_file(source: Source, signature: Signature, note: Note) -> Any:
    if (suffix := _kind(source.path)) in _SHAPELESS:
        read, options = _SHAPELESS[suffix]
        settings = source.settings(options)
        return read(source.path, replace(signature, shape=settings.get("shape", signature.shape)), settings, note)
    arrays = _stored(source)
    if signature.name not in arrays and len(arrays) != 1:
        raise InputError(f"{source.path} has no array {signature.name!r}. It has: {text.some(arrays) or 'none'}.")
    return arrays[signature.name] if signature.name in arrays else arrays.popitem()[1]


def _stored(source: Source) -> dict[str, Array]:
    source.settings(())
    return read_arrays(source.path)


def _match(
    arrays: dict[str, Array], inputs: Collection[str], wanted: list[str], source: Source, note: Note
) -> dict[str, Array]:
    """Finds the inputs among a file's arrays. A name that is no input's is left for `prepare` to refuse."""
    if not arrays:
        raise InputError(f"{source.path} holds no arrays.")
    # np.save stores no name, and np.savez calls positional arrays arr_0, arr_1…
    if list(arrays) == [f"arr_{i}" for i in range(len(wanted))]:
        return dict(zip(wanted, arrays.values(), strict=True))
    if arrays.keys() in ({""}, {"arr_0"}):
        return {_only(wanted, source): arrays.popitem()[1]}
    if (others := [name for name in arrays if name not in inputs]) and wanted and arrays.keys() >= set(wanted):
        note(f"{source.path.name}: not used, as the model has no such input: {text.some(others)}.")
        return {name: array for name, array in arrays.items() if name in inputs}
    return arrays


def _only(wanted: list[str], source: Source) -> str:
    if len(wanted) != 1:
        table = " Name its columns after them, or say" if _kind(source.path) in tables.SUFFIXES else " Say"
        raise InputError(
            f"{source.path} holds one unnamed array, but the model's inputs are: {', '.join(wanted) or 'none'}."
            f"{table} which it is with {text.control(f'--input NAME={source.spelled}')}."
        )
    return wanted[0]
