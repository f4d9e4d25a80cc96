"""How the process ends early: within a second of a signal whatever it is doing, and never without a word."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

INTERRUPTED = 130
SIGNALS = [signal.Signals[name] for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
"""Those that end the process, besides Ctrl-C."""

_GRACE = 0.6
"""Seconds for the main thread to answer a signal in its own way. It cannot while it is in native code."""
_WITNESS = """
import os, sys
sys.stdin.buffer.read()
os.lseek(1, 0, 0)
trail = os.read(1, 1 << 20)
for litter in filter(os.path.isfile, trail[512:].split(b"\\0")):
    os.remove(litter)
node = trail.partition(b"\\0")[0].decode(errors="replace")
if node:
    node = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in node)
    sys.stderr.write(
        f"onnxscope: died while running {node}. Native code crashed, or the system ended the process, as it does when "
        "out of memory. Try the model with `onnxscope run --on numpy`.\\n"
    )
"""
"""Its input ends when its parent does, and its output is the parent's trail."""


@contextmanager
def prompt() -> Iterator[None]:
    """Ctrl-C raises KeyboardInterrupt where that is safe and can be heard. Elsewhere it ends the process."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    import threading

    heard, told = os.pipe()
    if sys.platform != "win32":
        os.set_blocking(told, False)
    signal.set_wakeup_fd(told)
    threading.Thread(target=_insist, args=(heard,), daemon=True).start()
    try:
        yield
    except KeyboardInterrupt:
        _end(signal.SIGINT)
    except SystemExit as end:
        if end.code == INTERRUPTED:  # A thread may be left in onnxruntime, which an orderly exit would tear down.
            _exit(INTERRUPTED)
        raise
    finally:
        if signal.getsignal(signal.SIGINT) is _interrupt:  # Only the interpreter's own tidying is left.
            signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def witnessed() -> Iterator[None]:
    """A small second process names the node that was running if this one dies. No handler of our own could safely."""
    import subprocess
    import tempfile

    from onnxscope import trail

    with ExitStack() as stack:
        with suppress(OSError, ValueError):  # as on a full disk, where the run matters more
            file = stack.enter_context(tempfile.TemporaryFile())
            stack.enter_context(trail.keeping(file))
            command = [sys.executable, "-I", "-S", "-c", _WITNESS]
            # Apart from the terminal's signals, on either kind of system.
            flags = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
            witness = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=file, start_new_session=True, creationflags=flags
            )
            stack.enter_context(witness)
            stack.callback(witness.kill)
        yield


def _interrupt(number: int, frame: FrameType | None) -> None:
    """An import would turn the exception into another or abort on it, and a finaliser would print it."""
    while frame:
        if frame.f_code.co_name == "__del__" or frame.f_globals.get("__name__") in ("importlib._bootstrap", "weakref"):
            _end(number)
        frame = frame.f_back
    raise KeyboardInterrupt


def _insist(heard: int) -> None:
    """Python writes each signal's number here at once, though it runs the handler only between bytecodes."""
    while (number := os.read(heard, 1)[0]) not in (signal.SIGINT, *SIGNALS):
        pass
    time.sleep(_GRACE)
    _end(number)


def _end(number: int) -> None:
    with suppress(AttributeError, KeyError):  # Nothing is being written, if that module has yet to load.
        sys.modules["onnxscope.formats.files"].tidy_up()
    with suppress(OSError):
        if os.isatty(2):
            os.write(2, b"\x1b[?25h\n")  # A progress bar hides the cursor.
        if number == signal.SIGINT:
            os.write(2, b"onnxscope: interrupted.\n")
    _exit(128 + number)


def _exit(status: int) -> None:
    with suppress(AttributeError, KeyError):
        sys.modules["onnxscope.trail"].clear()
    os._exit(status)
