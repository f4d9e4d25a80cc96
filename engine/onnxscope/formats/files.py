"""Writes a file whole or not at all."""

import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from onnxscope.errors import InputError
from onnxscope.tensors import Array, is_float


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """The file takes its name only once complete. A device or a pipe, such as /dev/stdout, is written directly."""
    direct = path.exists() and not path.is_file()
    target = path if direct else path.resolve()
    partial = target if direct else target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        try:
            with partial.open("wb") as file:
                yield file
            if not direct:
                partial.replace(target)
        finally:
            if not direct:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


class Archive:
    """An `.npz` file that takes one value at a time. np.savez needs them all at once, and has reserved names."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.names: set[str] = set()

    def add(self, name: str, value: Any) -> None:
        """A sequence's items are saved as `name/0`, `name/1`…, and a map's as `name/key`."""
        if isinstance(value, list | Mapping):
            for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
                self.add(f"{name}/{key}", item)
        elif value is not None and name not in self.names:
            self.names.add(name)
            member_name = name.replace("\0", "\\0") + ".npy"  # zipfile would end the name at a NUL
            with self._archive.open(member_name, "w", force_zip64=True) as member:
                np.save(member, portable(np.asarray(value)), allow_pickle=False)


@contextmanager
def writing_npz(path: Path) -> Iterator[Archive]:
    with writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        yield Archive(archive)


def portable(array: Array) -> Array:
    """The same values in a type that plain numpy reads back, without pickles."""
    if array.dtype == object:
        return array.astype(str)
    if array.dtype.type.__module__ == "numpy":
        return array
    return array.astype(np.float32 if is_float(array.dtype) else np.int8)
