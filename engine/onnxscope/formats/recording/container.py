"""The zip archive that a recording is. Its first member says what it is, and which format the others have."""

import hashlib
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from google.protobuf.message import DecodeError

from onnxscope.errors import InputError
from onnxscope.formats.recording.schema import Header

FORMAT = 1
SUFFIX = ".onnxscope"
HEADER = "onnxscope-recording"
DOCUMENT = "recording.json"
GRAPH = "graph.onnx"

_NAME_AT = 30
"""Where a zip file has its first member's name. That marks a recording even if the rest is cut off."""
_INFLATION = 256
"""The members may come to this many times the file's size."""
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, DecodeError, msgspec.MsgspecError),
    *(LookupError, ValueError, TypeError, OverflowError),
)


class _Version(msgspec.Struct):
    """All that a header of any format is sure to have."""

    format: int


def is_recording(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(_NAME_AT + len(HEADER))
            return start.startswith(b"PK") and start[_NAME_AT:] == HEADER.encode()
    return False


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """However the file breaks a decoder, the user gets one message."""
    try:
        yield
    except _DAMAGE as error:
        detail = " ".join(str(error).split())[:160] or type(error).__name__
        raise InputError(f"The recording {path} is truncated or damaged ({detail}). Copy it again.") from error


def open_archive(path: Path) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(path)
    try:
        _header(archive, path)
    except BaseException:
        archive.close()
        raise
    return archive


def read(archive: zipfile.ZipFile, name: str) -> bytes:
    """Never more than the member declares. Its checksum is verified."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)


def add(archive: zipfile.ZipFile, name: str, data: bytes, *, compress: bool = False) -> None:
    """What would shrink further than a reader accepts is stored as it is."""
    compress = compress and len(data) < len(zlib.compress(data)) * _INFLATION // 2
    entry = zipfile.ZipInfo(name)
    entry.external_attr = 0o644 << 16
    archive.writestr(entry, data, zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED)


def add_tensor(archive: zipfile.ZipFile, data: bytes) -> str:
    """Named by its contents, so that equal tensors are stored once."""
    name = f"tensors/{hashlib.sha256(data).hexdigest()[:32]}.pb"
    if name not in archive.NameToInfo:
        add(archive, name, data)
    return name


def _header(archive: zipfile.ZipFile, path: Path) -> Header:
    assert archive.fp
    members, size = archive.infolist(), os.fstat(archive.fp.fileno()).st_size
    if (
        sum(each.compress_size for each in members) > size
        or sum(each.file_size for each in members) > size * _INFLATION
    ):
        raise ValueError("it declares more bytes than it can hold")
    if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in members):
        raise ValueError("it has an unknown compression")
    data = read(archive, HEADER)
    if (version := msgspec.json.decode(data, type=_Version).format) > FORMAT:
        raise InputError(
            f"{path} is a recording of format {version}, and this onnxscope reads up to format {FORMAT}. "
            "Upgrade onnxscope to open it."
        )
    header = msgspec.json.decode(data, type=Header)
    if version < 1 or "a" not in header.backends:
        raise ValueError("its header is not valid")
    return header
