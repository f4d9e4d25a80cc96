"""Every file is written through here: whole or not at all, and never over one that the run reads."""

import os
import shutil
import signal
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from onnxscope import trail
from onnxscope.errors import InputError
from onnxscope.tensors import Array, is_float

# These are the process's, which has one run at a time, so that no writer can forget to pass them on.
_sources: Callable[[], Iterable[Path]] = tuple
_unfinished: set[Path] = set()


def protect(sources: Callable[[], list[Path]]) -> None:
    """Names the files that the run reads, in place of the last run's. They are listed only if a target exists."""
    global _sources
    _sources = cache(sources)


def check(*paths: Path | None) -> None:
    """Refuses what `writing` would. Call it before work that may be long."""
    for path in filter(None, paths):
        with explaining(path):
            if path.is_dir():
                raise InputError(f"Cannot write {path}: it is a folder.")
            if not path.exists() and not path.resolve().parent.is_dir():
                raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
            for source in _sources() if path.is_file() else ():
                with suppress(OSError):  # a source that has gone cannot be harmed
                    if path.samefile(source):
                        raise InputError(
                            f"Writing {path} would replace {source}, which this run reads. Choose another name."
                        )


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """The file takes its name only once complete. A device or a pipe, such as /dev/stdout, is written directly."""
    check(path)
    with explaining(path):
        if path.exists() and not path.is_file():
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        with unfinished(target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.partial")) as partial:
            trail.litter(partial)
            with partial.open("wb") as file:
                with suppress(OSError):  # A private file stays private.
                    shutil.copymode(target, partial)
                yield file
            partial.replace(target)


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def unfinished(path: Path) -> Iterator[Path]:
    """A new file or folder, which is removed unless the block reaches its end."""
    _unfinished.add(path)
    try:
        yield path
    except BaseException:
        _remove(path)
        raise
    finally:
        _unfinished.discard(path)


def tidy_up() -> None:
    """For a process that is about to end at once."""
    for path in list(_unfinished):
        _remove(path)


def tidy_up_on(*endings: signal.Signals) -> None:
    """Each still ends the process. An exception would not reach other threads, and Qt would swallow it."""

    def end(ending: int, _: object) -> None:
        tidy_up()
        trail.clear()
        signal.signal(ending, signal.SIG_DFL)
        signal.raise_signal(ending)

    for ending in endings:
        if signal.getsignal(ending) is not signal.SIG_IGN:  # as SIGHUP is under nohup
            signal.signal(ending, end)


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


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
