"""Compute shaders: from a `.glsl` file and its bindings to a linked program."""

import re
import struct
from collections.abc import Collection, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import moderngl
import numpy as np
from msgspec import Struct

from onnxscope.backends.gpu.errors import Unsupported
from onnxscope.backends.gpu.gl import Functions
from onnxscope.errors import ShaderError

LOOP_BUDGET = 60_000
"""Iterations that all loops of one invocation may take together. At 65,535 Mesa 22 silently ends them."""

TEXELS = "samplerBuffer"
"""As a binding's type: read as RGBA32F texels, which is the fast way to load on llvmpipe."""

_SPAN = struct.Struct("2i")
_ROOT = Path(__file__).parent
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_INT64 = "GL_ARB_gpu_shader_int64"
_COMPLAINT = re.compile(
    r"^(?:ERROR: \d+:(\d+):|\d+(?::(\d+)\(\d+\)|\((\d+)\)) ?:[\w ]*error[^:]*:) *(.+)", re.MULTILINE
)
"""An error with its line, as AMD and Intel, Mesa and NVIDIA write it."""
_MOST_BINDINGS = 8
"""All that OpenGL 4.3 promises. It holds on every driver, so that the tests show a kernel which needs more."""


class Variant(NamedTuple):
    """Everything that decides a program's source, and so the key of the program cache."""

    file: str
    """Relative to this package, as in an `#include`."""
    bindings: tuple[tuple[str, str, bool], ...]
    """Name, element type, and whether it is written."""
    defines: tuple[tuple[str, object], ...]
    local_size: int
    by_group: bool
    edited: str | None = None
    """The user's text, in place of all of that."""

    def source(self) -> str:
        if self.edited is not None:
            return self.edited
        lines = [f"#define LOCAL_SIZE {self.local_size}", f"#define BY_GROUP {int(self.by_group)}"]
        lines += [f"#define {name} {int(value) if isinstance(value, bool) else value}" for name, value in self.defines]
        for slot, (name, element, written) in enumerate(self.bindings):
            if element == TEXELS:
                lines.append(f"layout(binding = {slot}) uniform {TEXELS} {name};")
            else:
                access = "" if written else "readonly "
                lines.append(f"#define {name}_t {element}")
                lines.append(f"layout(std430, binding = {slot}) {access}buffer {name}_block {{ {element} {name}[]; }};")
        seen: set[str] = set()
        body = "\n".join([*lines, "", *(_expand(file, seen) for file in ("common.glsl", self.file, "main.glsl"))])
        extension = f"#extension {_INT64} : enable\n" if "int64_t" in body else ""
        return f"#version 430\n{extension}{body}"


class Program:
    def __init__(self, context: moderngl.Context, functions: Functions, variant: Variant) -> None:
        if len(variant.bindings) > _MOST_BINDINGS:
            raise Unsupported(f"{variant.file} needs more than {_MOST_BINDINGS} buffers")
        self.source = variant.source()
        self.written = [written for _, _, written in variant.bindings]
        self.texels = [element == TEXELS for _, element, _ in variant.bindings]
        at_once = "GL_ARB_multi_bind" in context.extensions and not any(self.texels)
        self.pack_names = struct.Struct(f"{len(self.texels)}I").pack if at_once else None
        """If its buffers can be bound in one call, what packs their names for it."""
        try:
            self.linked = context.compute_shader(self.source)
        except moderngl.Error as error:
            if variant.edited is not None:
                raise ShaderError(self.source, complaints(str(error))) from error
            if _INT64 in self.source and _INT64 not in context.extensions:
                raise Unsupported("this driver has no 64-bit integers") from error
            detail = next((line for line in str(error).splitlines() if "error" in line), str(error))
            raise Unsupported(f"{variant.file} did not compile: {detail.strip()}") from error
        textures = {name for name, element, _ in variant.bindings if element == TEXELS}
        members: dict[str, Any] = {name: self.linked[name] for name in self.linked if name not in textures}
        self._uniforms = {
            name: (member, np.dtype(member.fmt[-1]), member.array_length * member.element_size)
            for name, member in members.items()
            if hasattr(member, "fmt")
        }
        self.name: int = self.linked.glo
        self._writers = [
            partial(functions.quick(f"Uniform{u.fmt.replace('I', 'ui')}v"), u.location, u.array_length)
            for u, _, _ in self._uniforms.values()
        ]
        self._span = [*self._uniforms, "work_items"].index("work_items")
        self.loaded = (b"",) * len(self._writers)

    def pack(self, values: Mapping[str, Any]) -> tuple[bytes, ...]:
        """The bytes of every uniform that the driver kept. It may have dropped some, or the end of an array."""
        return tuple(
            np.asarray(values[name], dtype).tobytes()[:nbytes].ljust(nbytes, b"\0")
            for name, (_, dtype, nbytes) in self._uniforms.items()
        )

    def spanning(self, packed: tuple[bytes, ...], first: int, count: int) -> tuple[bytes, ...]:
        """The same uniforms, but for `work_items`."""
        return *packed[: self._span], _SPAN.pack(first, count), *packed[self._span + 1 :]

    def require(self, given: Collection[str]) -> None:
        """An edited shader may use a uniform that its kernel has no value for."""
        for name in self._uniforms.keys() - given:
            line = self.source.partition(f" {name}")[0].count("\n") + 1
            raise ShaderError(self.source, {line: f"the kernel gives no value to the uniform {name}"})

    def load(self, packed: tuple[bytes, ...]) -> None:
        """The program must be in use."""
        for place, new in enumerate(packed):
            if new != self.loaded[place]:
                self._writers[place](new)
        self.loaded = packed


class Dispatch(Struct, frozen=True):
    program: Program
    uniforms: tuple[bytes, ...]
    columns: int
    rows: int


def complaints(log: str) -> dict[int, str]:
    """The first error on each line. One that names no line, as the linker's do not, stands at the first."""
    found: dict[int, str] = {}
    for *numbers, message in _COMPLAINT.findall(log):
        found.setdefault(int("".join(numbers)), message.strip())
    return found or {1: log.strip().splitlines()[-1]}


@cache
def _read(file: str) -> str:
    return (_ROOT / file).read_text(encoding="utf-8")


def _expand(file: str, seen: set[str]) -> str:
    if file in seen:
        return ""
    seen.add(file)
    return _INCLUDE.sub(lambda match: _expand(match[1], seen), _read(file))
