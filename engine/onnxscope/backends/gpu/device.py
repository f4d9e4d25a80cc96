"""One OpenGL context as kernels use it: tensors, and launches of shaders over them."""

import math
import re
import sys
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import moderngl
import numpy as np
from numpy.typing import DTypeLike

from onnxscope import text
from onnxscope.backends.gpu import caller, gl
from onnxscope.backends.gpu.errors import Invalid, Unsupported
from onnxscope.backends.gpu.measure.reducer import Reducer
from onnxscope.backends.gpu.pool import Buffer, Pool, capacity
from onnxscope.backends.gpu.replay import Check, Recorder
from onnxscope.backends.gpu.shader import Dispatch, Program, Variant
from onnxscope.backends.gpu.staging import Staging
from onnxscope.backends.gpu.storage import storage
from onnxscope.backends.gpu.tensor import GpuTensor, Memory
from onnxscope.backends.gpu.timer import Timer
from onnxscope.backends.protocol import HOST_ELEMENTS
from onnxscope.errors import DeviceError
from onnxscope.tensors import Array

DISPATCH_STEPS = 1 << (30 if sys.platform == "win32" else 34)
"""A longer launch is split. A step is about one read of memory, of which a slow GPU does a few billion a second.
Windows resets a GPU that spends 2 s in one dispatch; elsewhere the limit is longer, or there is none."""

_MAX_GROUPS = 65_535
_MAX_BYTES = (1 << 31) - 1
"""Shaders index with 32-bit integers."""
_STAGED_FROM = 16 << 10
"""A smaller buffer is filled sooner by the driver, which need not be waited for."""
_REMEDIES = {
    "GL_OUT_OF_MEMORY": "Lower the memory budget, use smaller inputs, or close other programs that use the GPU."
}
_LOST = "The context may have been lost, as after a driver reset: start onnxscope again, or use the cpu backend."


class View(NamedTuple):
    """Binds a tensor with another element type than its own: `vec4`, TEXELS, or its storage's `bits`."""

    tensor: GpuTensor
    element: str


def bits(tensor: GpuTensor) -> View:
    return View(tensor, tensor.storage.bits)


Bindings = Mapping[str, GpuTensor | View]


class Device:
    def __init__(self, context: moderngl.Context, address_of: Callable[[str], int], *, headless: bool) -> None:
        self.context = context
        self.gl = gl.Functions(address_of)
        self.renderer: str = context.info["GL_RENDERER"]
        self.version: str = context.info["GL_VERSION"]
        self.software = bool(re.search("llvmpipe|softpipe|swiftshader|basic render", self.renderer, re.IGNORECASE))
        self.pool = Pool(context, self.gl)
        self.timer = Timer(self)
        self.programs: dict[Variant, Program] = {}
        self.launched: dict[Program, None] = {}
        """The programs of the node that is running."""
        self.rewrites: Mapping[str, str] = {}
        """The user's source in place of each of these, for the node that is running."""
        self.checks: list[Check] = []
        self.recorder: Recorder | None = None
        """Of its dispatches, for as long as they could be replayed."""
        self.staging = None if self.software else Staging.open(context, self.gl)
        self.reducer = Reducer(self)
        self._headless = headless
        self._crossings = caller.crossings
        self._dispatched = False
        self._thread = threading.get_ident()
        self._textures: dict[int, int] = {}
        self._reach: int = context.info["GL_MAX_SHADER_STORAGE_BLOCK_SIZE"] % (1 << 32)

    @cached_property
    def description(self) -> str:
        return f"{self.renderer}{', a software renderer' if self.software else ''}"

    @contextmanager
    def rewriting(self, sources: Mapping[str, str]) -> Iterator[None]:
        self.rewrites = sources
        try:
            yield
        finally:
            self.rewrites = {}

    def empty(self, shape: Iterable[int], dtype: DTypeLike) -> GpuTensor:
        """A tensor whose every element is still to be written."""
        dims, element = tuple(map(int, shape)), np.dtype(dtype)
        if any(dim < 0 for dim in dims):
            raise Invalid(f"its result would have the shape {text.shape(dims)}")
        nbytes = math.prod(dims) * storage(element).dtype.itemsize
        tensor = GpuTensor(Memory(self, nbytes), dims, element)
        if self.rewrites and nbytes:  # An edit may skip elements, and a pooled buffer may still hold the right ones.
            self.write(tensor.buffer, np.full(nbytes, 0xFF, np.uint8))
        return tensor

    def tensor(self, array: Array, *, constant: bool = False) -> GpuTensor:
        """A host array as a tensor. It is uploaded when a shader first needs it."""
        nbytes = array.size * storage(array.dtype).dtype.itemsize
        fixed = constant or array.size <= HOST_ELEMENTS
        memory = Memory(self, nbytes, sealed=True, host=array, constant=constant, fixed=fixed)
        return GpuTensor(memory, array.shape, array.dtype)

    def derive(self, source: GpuTensor, key: Hashable, make: Callable[[], GpuTensor]) -> GpuTensor:
        """A rearrangement of `source`. That of a weight is made once, and is timed as a transfer.

        Most weights are never read in any other form. So one that is uploaded only for this does not stay, if the
        host's array is a view of the model's and costs nothing to keep.
        """
        if not source.memory.constant or self.rewrites:
            return make()
        if self.recorder:
            self.recorder.see_constants()
        memory, key = source.memory, (source.shape, key)
        if key not in memory.derived:
            waiting = None if memory.buffer else memory.host
            with self.timer.apart("transfer"):
                made = make()
                self.wait()
            if made.memory is memory:
                return made
            if waiting is not None and waiting.base is not None and memory.buffer:
                self.pool.returned.append(memory.buffer)
                memory.buffer, memory.host = None, waiting
            made.memory.constant = made.memory.fixed = made.memory.sealed = True
            memory.derived[key] = made
        return memory.derived[key]

    def fault_flag(self, message: str, cause: GpuTensor | None = None) -> GpuTensor:
        """One zero. If a shader writes anything else to it, the node fails with `message`.

        If only the values of `cause` can raise it, a replay on the same ones need not wait to read it.
        """
        flag = self.empty((1,), np.uint32)
        self.write(flag.buffer, np.zeros(1, np.uint32))
        self.checks.append(Check(flag, message, settled=bool(cause and cause.memory.fixed)))
        if cause and cause.memory.fixed:
            self.see(cause.memory)
        return flag

    def see(self, memory: Memory) -> None:
        """The running kernel, if there is one, may plan by these values."""
        if self.recorder and not self.recorder.see(memory):
            self.recorder = None

    def launch(
        self,
        shader: str,
        *,
        reads: Bindings,
        writes: Bindings,
        threads: int | None = None,
        groups: int = 0,
        local_size: int = 128,
        steps: int = 32,
        defines: Mapping[str, object] | None = None,
        uniforms: Mapping[str, Any] | None = None,
    ) -> None:
        """Runs the shader's `void kernel(int item)` for each of `threads`, or in every invocation of each of `groups`.

        Each binding `x` is declared for it as an array `x` of `x_t`. `defines` make a new program for each distinct
        value; `uniforms`, which the shader declares, do not. `steps` is the most that one invocation loops, roughly.
        """
        items = groups if threads is None else threads
        if not items:
            return
        views = {
            name: bound if isinstance(bound, View) else View(bound, bound.storage.glsl)
            for name, bound in (*reads.items(), *writes.items())
        }
        buffers = [view.tensor.buffer.name for view in views.values()]
        bindings = tuple((name, view.element, name in writes) for name, view in views.items())
        variant = Variant(shader, bindings, tuple((defines or {}).items()), local_size, threads is None)
        if self.rewrites:
            variant = variant._replace(edited=self.rewrites.get(variant.source()))
        if (program := self.programs.get(variant)) is None:
            with self.timer.apart("compile"):
                program = Program(self.context, self.gl, variant)
                if variant.edited is not None:
                    program.require({*(uniforms or {}), "work_items"})
                # Drivers generate code at the first dispatch, so make that an idle one.
                self.submit(Dispatch(program, program.pack({**(uniforms or {}), "work_items": (0, 0)}), 1, 1), buffers)
                self.wait()
            self.programs[variant] = program
        self.launched[program] = None
        per_group = 1 if threads is None else local_size
        piece = max(DISPATCH_STEPS // (max(steps, 1) * local_size), 1) * per_group
        self.timer.stamp()
        for first in range(0, items, piece):
            span = first, min(piece, items - first)
            count = -(-span[1] // per_group)
            rows = -(-count // _MAX_GROUPS)
            dispatch = Dispatch(
                program, program.pack({**(uniforms or {}), "work_items": span}), -(-count // rows), rows
            )
            self.submit(dispatch, buffers)
            if items > piece:
                self.gl.flush()  # or the driver would hand the pieces to the system as one
                self.recorder = None
        self.timer.stamp()
        if self.recorder and self.timer.running:
            memories = [view.tensor.memory for view in views.values()]
            flags = [check.flag.memory for check in self.checks]
            if not self.recorder.note(dispatch, memories, flags):
                self.recorder = None

    def submit(self, dispatch: Dispatch, buffers: Sequence[int]) -> None:
        """`buffers` are the names of the program's bindings."""
        program, functions = dispatch.program, self.gl
        functions.use_program(program.name)
        if dispatch.uniforms != program.loaded:
            program.load(dispatch.uniforms)
        if program.pack_names:
            functions.bind_buffers_base(gl.STORAGE_BUFFER, 0, len(buffers), program.pack_names(*buffers))
        else:
            for slot, name in enumerate(buffers):
                if program.texels[slot]:
                    self._bind_texels(slot, name)
                else:
                    functions.bind_buffer_base(gl.STORAGE_BUFFER, slot, name)
        functions.dispatch_compute(dispatch.columns, dispatch.rows, 1)
        functions.memory_barrier(gl.TENSOR_BARRIERS)
        self._dispatched = True

    def wait(self) -> None:
        """For every dispatch so far."""
        if self._dispatched:
            self.gl.finish()
            self._dispatched = False

    def allocate(self, nbytes: int) -> Buffer:
        size = capacity(nbytes)
        if size > _MAX_BYTES:
            raise Unsupported(f"a tensor of {text.size(nbytes)} is past the engine's limit of 2 GB")
        buffer = self.pool.take(size)
        if size > self._reach and not self._reaches(buffer):
            raise Unsupported(f"a tensor of {text.size(nbytes)} is past this driver's {text.size(self._reach)}")
        return buffer

    def write(self, buffer: Buffer, array: Array, offset: int = 0) -> None:
        with self.timer.apart("transfer"):
            # On NVIDIA an upload can overtake a queued dispatch that has yet to read what the buffer held before.
            self.wait()
            array = np.ascontiguousarray(array)
            if self.staging and buffer.size > _STAGED_FROM:
                self.staging.write(buffer, array, offset)
            else:
                self.gl.bind_buffer(gl.COPY_BUFFER, buffer.name)
                self.gl.buffer_sub_data(gl.COPY_BUFFER, offset, array.nbytes, array.ctypes.data)

    def read(self, buffer: Buffer, into: Array, offset: int = 0) -> None:
        """Every read-back passes through here."""
        self.activate()
        if self.timer.running:
            self.recorder = None
        with self.timer.apart("transfer"):
            if self.staging:
                self.staging.read(buffer, into, offset)
            else:
                self.gl.bind_buffer(gl.COPY_BUFFER, buffer.name)
                self.gl.get_buffer_sub_data(gl.COPY_BUFFER, offset, into.nbytes, into.ctypes.data)
        self.check()

    def activate(self, *, surely: bool = False) -> None:
        """Makes a headless context current again, if the caller may have used another since, or else if `surely`."""
        if threading.get_ident() != self._thread:
            raise DeviceError("The GPU backends work only on the thread that opened them.")
        if self._headless and (surely or self._crossings != caller.crossings):
            self._crossings = caller.crossings
            self.context.__enter__()  # type: ignore[no-untyped-call]

    def check(self) -> None:
        """A GL error is the only sign of a dispatch or a copy that did not happen."""
        if (error := self.context.error) != "GL_NO_ERROR":
            raise DeviceError(f"The OpenGL driver reported {error} on {self.renderer}. {_REMEDIES.get(error, _LOST)}")

    def close(self) -> None:
        self.timer.settle()
        self.pool.trim()
        if self.staging:
            self.staging.close()
        for program in self.programs.values():
            program.linked.release()
        self.programs.clear()
        self.context.release()

    def _bind_texels(self, slot: int, buffer: int) -> None:
        if slot not in self._textures:
            self._textures[slot] = gl.generate(self.gl.gen_textures)
        self.gl.active_texture(gl.TEXTURE0 + slot)
        self.gl.bind_texture(gl.BUFFER_TEXTURE, self._textures[slot])
        self.gl.tex_buffer(gl.BUFFER_TEXTURE, gl.RGBA32F, buffer)

    def _reaches(self, buffer: Buffer) -> bool:
        """Whether shaders can address all of a buffer past the stated block size. llvmpipe states 128 MB, and can."""
        memory = Memory(self, buffer.size, buffer)
        whole, last = GpuTensor(memory, (buffer.size // 4,), np.dtype(np.uint32)), buffer.size // 4 - 1
        with self.timer.apart("transfer"):
            self.write(buffer, np.array([41], np.uint32), 4 * last)
            self.launch("probe.glsl", reads={}, writes={"words": whole}, threads=1, uniforms={"last": last})
            reached = self.context.error == "GL_NO_ERROR" and bool(whole.element(last) == 42)
        if reached:
            self._reach, memory.buffer = buffer.size, None
        return reached
