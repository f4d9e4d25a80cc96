"""The `onnxscope` command. Its modules import the engine only once a command runs, to keep `--help` quick."""

import atexit
import errno
import gc
import os
import sys
from collections.abc import Sequence
from typing import Any

import click

import onnxscope
from onnxscope_app.cli import compare, doctor, extract, fix_fp16, fix_quant, profile, run, window
from onnxscope_app.endings import INTERRUPTED


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in self.commands if name != "open"]

    def invoke(self, ctx: click.Context) -> Any:
        """click would take these two for the user's answer to a prompt, and exit with the status of a mismatch."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            print("onnxscope: interrupted.", file=sys.stderr)
            sys.exit(INTERRUPTED)
        except EOFError as error:
            raise RuntimeError(error) from error


@click.group(
    cls=_Commands,
    commands={
        "open": window.command,
        "compare": compare.command,
        "run": run.command,
        "profile": profile.command,
        "fix-fp16": fix_fp16.command,
        "fix-quant": fix_quant.command,
        "extract": extract.command,
        "doctor": doctor.command,
    },
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(onnxscope.__version__, message="onnxscope %(version)s", help="Show the version.")
def app() -> None:
    """A step debugger for ONNX models.

    \b
    onnxscope MODEL     opens the window; `onnxscope open --help` lists its options
    onnxscope           opens the built-in model, which is named `demo`

    Exit status: 0 done or match, 1 mismatch, 2 bad input or usage, 3 a device or internal failure, 4 inconclusive.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # or numpy's idle threads would spin for 0.1 s
    gc.set_threshold(100_000)  # Searches for garbage would take a fifth of a large graph's run.
    atexit.register(gc.freeze)  # which spares a last search for garbage, of as long again
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words or words[0] not in {"-h", "--help", "--version", *app.commands}:
        words.insert(0, "open")
    try:
        app(words, prog_name="onnxscope")
    except Exception as error:
        from onnxscope_app.cli.terminal import give_up

        give_up(_explain(error))
        full = isinstance(error, OSError) and error.errno == errno.ENOSPC
        sys.exit(2 if full or isinstance(error, onnxscope.InputError) else 3)


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "Out of memory. Lower --memory, or use smaller inputs."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'Cannot go on'}: {error.strerror}."
    known = isinstance(error, onnxscope.OnnxscopeError)
    return str(error) if known else f"internal failure, {type(error).__name__}: {error}"
