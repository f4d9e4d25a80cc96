"""OpenGL as Qt provides it: one share group, so that the views draw the buffers that the engine writes."""

from collections.abc import Iterator
from contextlib import contextmanager

from PySide6.QtCore import QCoreApplication, Qt
from PySide6.QtGui import QGuiApplication, QOffscreenSurface, QOpenGLContext, QSurfaceFormat

from onnxscope.errors import DeviceError

VERSION = 4, 3


def prepare() -> None:
    """Must be called before the QApplication is made."""
    wanted = QSurfaceFormat()
    wanted.setVersion(*VERSION)
    wanted.setProfile(QSurfaceFormat.OpenGLContextProfile.CoreProfile)
    QSurfaceFormat.setDefaultFormat(wanted)
    QCoreApplication.setAttribute(Qt.ApplicationAttribute.AA_ShareOpenGLContexts)
    QCoreApplication.setAttribute(Qt.ApplicationAttribute.AA_DontCreateNativeWidgetSiblings)


def unavailable() -> str:
    """Why the engine cannot run here, or nothing if it can. Qt hands back an older version without complaint."""
    shared = QOpenGLContext.globalShareContext()
    if shared is None or not shared.isValid():
        return "This display has no OpenGL, and the gpu backends need version 4.3."
    if QGuiApplication.platformName() == "offscreen":
        return "Qt's offscreen platform cannot draw with OpenGL, which the gpu backends need. Use Xvfb."
    found = shared.format().majorVersion(), shared.format().minorVersion()
    if found < VERSION:
        kind = "OpenGL ES" if shared.isOpenGLES() else "OpenGL"
        return f"This display has {kind} {found[0]}.{found[1]}, and the gpu backends need OpenGL 4.3."
    return ""


def address_of(name: str) -> int:
    """Of a GL function in the context that is current in this thread."""
    return int(QOpenGLContext.currentContext().getProcAddress(name.encode()) or 0)


def offscreen_surface() -> QOffscreenSurface | None:
    """For `engine_context`. Only the GUI thread may make one."""
    if unavailable():
        return None
    surface = QOffscreenSurface()
    surface.create()
    return surface


@contextmanager
def engine_context(surface: QOffscreenSurface | None) -> Iterator[None]:
    """Gives the calling thread a device that shares with the views. Failing that, the gpu backends say why."""
    from onnxscope.backends.gpu import context as engine

    context = QOpenGLContext()
    try:
        if surface is None:
            raise DeviceError(unavailable())
        context.setShareContext(QOpenGLContext.globalShareContext())
        if not (context.create() and context.makeCurrent(surface)):
            raise DeviceError("The OpenGL driver refused a context for the gpu backends.")
        engine.attach(address_of)
    except DeviceError as error:
        engine.detach(str(error))
    try:
        yield
    finally:
        engine.detach()
        context.doneCurrent()
