"""`onnxscope doctor`: what is installed, whether it works, and how to mend it."""

import importlib
import platform
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec

import click

import onnxscope
from onnxscope import text
from onnxscope_app.cli.window import has_display

_PACKAGES = "onnx", "numpy", "moderngl", "PySide6"
_GL_ADVICE = {
    "linux": "Install your GPU's driver, or Mesa: `sudo apt-get install libegl1 libgl1 libgl1-mesa-dri`.",
    "darwin": "macOS stops at OpenGL 4.1. Everything but the gpu backends works: try `-b ort:CoreML`.",
}
_QT_ADVICE = (
    "On Debian or Ubuntu: `sudo apt-get install libegl1 libgl1 libdbus-1-3 libfontconfig1 libglib2.0-0 "
    "libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0 libxkbcommon-x11-0`."
)

Check = tuple[str, bool, str]
"""What was checked, whether it is in order, and what was found."""


@click.command()
def command() -> None:
    """Check the installation, the OpenGL driver and the window."""
    from onnxscope_app.cli.terminal import say

    healthy = True
    for checks in (_versions, _runtimes, _gpu, _window):
        for subject, good, found in checks():
            say(("ok   ", "green") if good else ("FAIL ", "bold red"), (f"{subject:<10}", "bold"), found)
            healthy &= good
    sys.exit(0 if healthy else 3)


def _versions() -> Iterator[Check]:
    yield "onnxscope", True, f"{onnxscope.__version__} on Python {platform.python_version()}, {platform.platform()}"
    versions = (f"{name} {importlib.import_module(name).__version__}" for name in _PACKAGES if find_spec(name))
    yield "packages", True, ", ".join(versions)


def _runtimes() -> Iterator[Check]:
    """By the module that is really imported. Several distributions install one named onnxruntime, over one another."""
    from onnxscope.lanes.deployment import installed
    from onnxscope.lanes.registry import RUNTIMES

    for name, runtime in RUNTIMES.items():
        if runtime.default:
            try:
                version, targets = installed(name)
                yield name, True, f"{runtime.title} {version}: {', '.join(targets)}"
            except onnxscope.InputError as error:
                yield name, "needs the module" in str(error), str(error)


def _gpu() -> Iterator[Check]:
    from onnxscope.backends.gpu import coverage
    from onnxscope.backends.gpu.context import current_device
    from onnxscope_resources import demo

    try:
        device = current_device()
    except onnxscope.DeviceError as error:
        advice = _GL_ADVICE.get(sys.platform, "Install or update your GPU's driver; remote desktops may hide it.")
        yield "gpu", False, f"No OpenGL 4.3: {error.__cause__}. {advice}"
        return
    yield "gpu", True, f"{device.description}; OpenGL {device.version}; {coverage.summary()}"
    match = onnxscope.compare(demo.build(), demo.inputs())
    if match.verdict == "match" and not match.suspects and not match.fallbacks:
        yield "self-test", True, f"the demo's {text.count(len(match.nodes), 'node')} agree with the CPU"
    else:
        yield "self-test", False, f"{match.headline} Update the driver; `onnxscope compare demo` shows more."
    overflow = onnxscope.compare(demo.build(), demo.inputs(), b="gpu-fp16")
    found = overflow.blame == [demo.FAULT]
    yield "fp16", found, "the demo's overflow is found" if found else "the driver hides the demo's overflow"


def _window() -> Iterator[Check]:
    if not has_display():
        yield "window", True, "no display here; compare, run and profile need none"
        return
    # Qt aborts the process if it cannot load its platform plugin, so it is tried in another.
    program = "from PySide6.QtWidgets import QApplication; print(QApplication([]).platformName())"
    trial = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    if trial.returncode:
        lines = trial.stderr.strip().splitlines() or ["no message"]
        cause = lines[-1] if lines[0].startswith("Traceback") else lines[0]
        yield "window", False, f"Qt does not start: {cause} {_QT_ADVICE if sys.platform == 'linux' else ''}"
    else:
        yield "window", True, f"Qt starts on {trial.stdout.strip()}"
