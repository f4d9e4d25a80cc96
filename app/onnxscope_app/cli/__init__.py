"""The `onnxscope` command. Its modules import the engine only once a command runs, to keep `--help` quick."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import onnxscope
from onnxscope_app.cli import compare, doctor, extract, fix_fp16, fix_quant, profile, run, window
from onnxscope_app.endings import INTERRUPTED

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("open", hidden=True)(window.command)
app.command("compare")(compare.command)
app.command("run")(run.command)
app.command("profile")(profile.command)
app.command("fix-fp16")(fix_fp16.command)
app.command("fix-quant")(fix_quant.command)
app.command("extract")(extract.command)
app.command("doctor")(doctor.command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"onnxscope {onnxscope.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """A step debugger for ONNX models.

    \b
    onnxscope MODEL     opens the window; `onnxscope open --help` lists its options
    onnxscope           opens the built-in model, which is named `demo`

    Exit status: 0 done or match, 1 mismatch, 2 bad input or usage, 3 a device or internal failure, 4 inconclusive.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # or numpy's idle threads would spin for 0.1 s
    gc.set_threshold(10_000)  # Searches for garbage would take a fifth of a large graph's run.
    atexit.register(gc.freeze)  # which spares a last search for garbage, of as long again
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words or words[0] not in {"-h", "--help", "--version", *(entry.name for entry in app.registered_commands)}:
        words.insert(0, "open")
    try:
        app(words, prog_name="onnxscope")
    except SystemExit as end:
        if end.code == INTERRUPTED:
            print("onnxscope: interrupted.", file=sys.stderr)
        raise
    except Exception as error:
        from onnxscope_app.cli.terminal import complain

        complain(_explain(error))
        sys.exit(2 if isinstance(error, onnxscope.InputError) else 3)


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "Out of memory. Lower --memory, or use smaller inputs."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'Cannot go on'}: {error.strerror}."
    known = isinstance(error, onnxscope.OnnxscopeError)
    return str(error) if known else f"internal failure, {type(error).__name__}: {error}"
