"""`onnxscope MODEL`: the window."""

import os
import sys
from pathlib import Path

import click

from onnxscope import text
from onnxscope.errors import DeviceError
from onnxscope_app.cli import options
from onnxscope_app.job import Job


@options.with_job(options.model_or_demo, options.two_lanes, options.running)
@click.option("--run", is_flag=True, help="Run to the end at once.")
@click.option("--select", metavar="NODE", help="Select a node, by name or as #id.")
@options.path("--screenshot", help="Save a picture of the window once it is idle, and quit.")
def command(job: Job, run: bool, select: str | None, screenshot: Path | None) -> None:
    """Open a model in the window."""
    if not has_display():
        if not (model := job.load()).recorded:  # a bad file is the more useful thing to hear of
            job.feeds(model)
        line = text.command(["onnxscope", "compare", job.model])
        raise DeviceError(f"There is no display for the window. Without one, use `{line}`.")
    try:
        from onnxscope_app.gui.launch import launch
    except ImportError as error:
        raise DeviceError(f"Qt cannot be loaded ({error}). See `onnxscope doctor`.") from error
    sys.exit(launch(job, run=run, select=select, screenshot=screenshot))


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")))
