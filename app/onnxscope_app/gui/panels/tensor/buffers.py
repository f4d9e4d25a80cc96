"""Draws the engine's own buffers, in a context that shares them."""

from collections import deque
from collections.abc import Sequence
from importlib.resources import files
from itertools import groupby

from PySide6.QtCore import QTimer
from PySide6.QtGui import QColor
from PySide6.QtOpenGL import QOpenGLShader, QOpenGLShaderProgram, QOpenGLVertexArrayObject
from PySide6.QtOpenGLWidgets import QOpenGLWidget
from PySide6.QtWidgets import QWidget

from onnxscope.backends.gpu import gl
from onnxscope.backends.gpu.views.lease import Lease
from onnxscope.backends.gpu.views.planes import GpuPlanes
from onnxscope.errors import DeviceError
from onnxscope.tensors.colours import SHADES
from onnxscope_app.gui import opengl
from onnxscope_app.gui.panels.tensor.picture import Draw

_COLOUR_BUFFER = 0x4000
_TIMEOUT_EXPIRED = 0x911B
_TRIANGLES = 4


class BufferLayer(QOpenGLWidget):
    """A buffer that went back to the pool could be overwritten mid-draw, so leases outlive the frames that use them."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._draws: Sequence[Draw] = ()
        self._background = QColor()
        self._frames: deque[tuple[int, set[Lease]]] = deque()
        """Those that the GPU may still be drawing, each with the fence that follows it."""
        self._poll = QTimer(self, singleShot=True, interval=50)
        self._poll.timeout.connect(self._retire_now)

    def show_draws(self, draws: Sequence[Draw], background: QColor) -> None:
        if draws or self._draws or background != self._background:
            self._draws, self._background = draws, background
            self.update()

    def release(self) -> None:
        """Waits for the frames in flight, and ends their leases."""
        self._retire_now(wait=True)

    def initializeGL(self) -> None:
        self._gl = gl.Functions(opengl.address_of)
        self._array = QOpenGLVertexArrayObject(self)
        self._array.create()
        self._programs: dict[tuple[bool, bool], QOpenGLShaderProgram] = {}

    def paintGL(self) -> None:
        functions, colour = self.context().functions(), self._background
        functions.glClearColor(colour.redF(), colour.greenF(), colour.blueF(), 1.0)
        functions.glClear(_COLOUR_BUFFER)
        if not self._draws:
            return
        leases = {lease for draw in self._draws if (lease := draw.level.lease)}
        for lease in leases:
            self._gl.wait_sync(lease.fence, 0, gl.TIMEOUT_IGNORED)
        self._array.bind()
        for (rgb, log, _), group in groupby(self._draws, _style):
            alike = list(group)
            program = self._bind_program(rgb, log)
            colours = (alike[0].colouring.palette & 0xFFFFFF).tolist()
            functions.glUniform1iv(program.uniformLocation("palette"), SHADES, colours)
            for draw in alike:
                self._draw(program, draw)
            program.release()
        self._gl.bind_buffer_base(gl.STORAGE_BUFFER, 0, 0)
        self._array.release()
        self._frames.append((self._gl.fence_sync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0), leases))
        self._gl.flush()
        self._retire()

    def _bind_program(self, rgb: bool, log: bool) -> QOpenGLShaderProgram:
        """Compiled for the first tensor that needs it, to keep that out of the window's start."""
        if not (program := self._programs.get((rgb, log))):
            program = self._programs[rgb, log] = QOpenGLShaderProgram(self)
            header = f"#version 430\n#define RGB {str(rgb).lower()}\n#define LOGARITHMIC {str(log).lower()}"
            here, engine, stage = files(__package__), files("onnxscope.backends.gpu"), QOpenGLShader.ShaderTypeBit
            for kind, parts in (
                (stage.Vertex, [here / "heatmap.vert"]),
                (stage.Fragment, [engine / "common.glsl", engine / "views/scale.glsl", here / "heatmap.frag"]),
            ):
                source = "\n".join([header, *(part.read_text(encoding="utf-8") for part in parts)])
                program.addCacheableShaderFromSourceCode(kind, source)
        if not program.bind():
            raise DeviceError(f"The heatmap's shader did not compile: {program.log()}")
        return program

    def _draw(self, program: QOpenGLShaderProgram, draw: Draw) -> None:
        level, target, colouring = draw.level, draw.target, draw.colouring
        assert isinstance(level.planes, GpuPlanes) and level.lease
        # Whole cells are skipped here, as a float32 cannot count far into a long plane.
        (row, down), (column, across) = draw.sampling()
        part = level.planes.cut(slice(draw.plane, None), slice(int(row), None), slice(int(column), None))
        top = round(self.height() * self.devicePixelRatioF() + 1e-6) - target.top()
        integers = {
            "strides": part.layout,
            "last": (part.shape[1] - 1, part.shape[2] - 1),
            "odd": (int(colouring.nan[1:], 16), int(colouring.inf[1:], 16), int(colouring.outlier[1:] or "-1", 16)),
        }
        floats = {
            "corner": (target.left() + 0.5, top - 0.5),
            "levels": (colouring.scale.low, colouring.scale.high),
            "sampling": (row % 1, column % 1, down, across),
            **{name: (value,) for name, value in colouring.scale.uniforms.items()},
        }
        functions = self.context().functions()
        for suffix, uniforms in (("i", integers), ("f", floats)):
            for name, values in uniforms.items():
                getattr(functions, f"glUniform{len(values)}{suffix}")(program.uniformLocation(name), *values)
        # Binding after the wait is what makes another context's writes visible in this one.
        self._gl.bind_buffer_base(gl.STORAGE_BUFFER, 0, level.lease.name)
        functions.glViewport(target.left(), top - target.height(), target.width(), target.height())
        functions.glDrawArrays(_TRIANGLES, 0, 3)

    def _retire_now(self, wait: bool = False) -> None:
        if self._frames:
            self.makeCurrent()
            if wait:
                self._gl.finish()
            self._retire()
            self.doneCurrent()

    def _retire(self) -> None:
        while self._frames and self._gl.client_wait_sync(self._frames[0][0], 0, 0) != _TIMEOUT_EXPIRED:
            self._gl.delete_sync(self._frames.popleft()[0])
        if self._frames:
            self._poll.start()


def _style(draw: Draw) -> tuple[bool, bool, str]:
    return draw.count == 3, draw.colouring.scale.log, draw.colouring.map
