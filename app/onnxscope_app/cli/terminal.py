"""Printing. A model's names are never read as markup, and cannot send control codes to the terminal."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from time import monotonic
from typing import IO, TYPE_CHECKING

from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from onnxscope import text
from onnxscope.waiting import watching

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE = 1.0
"""Seconds before a progress bar appears."""
_LOG_EVERY = 10.0
"""Where there is no terminal for a bar, a line says what is being done after so many seconds."""

Styled = tuple[str, str]


def plain(words: str, style: str = "") -> Text:
    return Text(text.visible(words), style)


def say(*parts: str | Styled, indent: int = 0) -> None:
    """One paragraph. It is wrapped only on a terminal, so that a log keeps each sentence on a line."""
    console = _console()
    line = Text.assemble(*(plain(part) if isinstance(part, str) else plain(*part) for part in parts))
    if console.is_terminal:
        console.print(Padding.indent(line, indent))
    else:
        console.print(Text(" " * indent) + line, soft_wrap=True)


def complain(message: str) -> None:
    _console(stderr=True).print(plain("onnxscope: ", "bold red") + plain(message), soft_wrap=True)


def give_up(message: str) -> None:
    """On a full disk the streams fail too. Python would try them again as it exits, and change the status."""
    with suppress(OSError):
        complain(message)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            _discard(stream)


def table(header: Sequence[str], rows: Iterable[tuple[Sequence[str], str]], *, left: int, names: int = 0) -> None:
    """Rows with their styles. The first `left` columns are text; `names` loses its start if the screen is narrow."""
    console = _console()
    lines = [([plain(cell).plain for cell in cells], style) for cells, style in [(header, "dim"), *rows]]
    widths = [max(cell_len(cells[column]) for cells, _ in lines) for column in range(len(header))]
    spare = (console.width if console.is_terminal else 120) - sum(widths) - 2 * (len(widths) - 1)
    widths[names] = min(widths[names], max(widths[names] + spare, 12))
    for cells, style in lines:
        if len(cells[names]) > widths[names]:
            cells[names] = "…" + cells[names][1 - widths[names] :]
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
        padded = (cell + gaps[i] if i < left else gaps[i] + cell for i, cell in enumerate(cells))
        console.print(Text("  ".join(padded).rstrip(), style), soft_wrap=True)


@contextmanager
def progress(total: int) -> Iterator[Callable[[str], None]]:
    """Call the result after each node, with what is being done. A new label, or a full bar, starts the bar again."""
    console, start = _console(stderr=True), monotonic()
    bar: Progress | None = None
    label, done, waiting = "", 0, ("", -1)
    due = start + (_PATIENCE if console.is_terminal else _LOG_EVERY)

    def show(description: str) -> None:
        nonlocal bar, due
        if (now := monotonic()) <= due:
            return
        if console.is_terminal:
            due, bar = now + 0.05, bar or _bar(console, total, now - start)
            bar.update(bar.task_ids[0], description=description, completed=done)
            bar.start()
        else:
            console.print(plain(f"{description} ({now - start:.0f} s so far)"), soft_wrap=True)
            due = now + _LOG_EVERY

    def advance(doing: str) -> None:
        nonlocal label, done
        label, done = doing, done % max(total, 1) + 1 if doing == label else 1
        show(label)

    def wait(doing: str) -> None:
        nonlocal waiting
        waiting = doing, done
        show(f"{label or 'Starting'}: {plain(doing).plain}")

    try:
        with watching(wait):
            yield advance
    except KeyboardInterrupt:
        if waiting[1] == done:
            advice = " If that hangs, give the lane a timeout=SECONDS." * waiting[0].startswith("waiting for")
            complain(f"was {waiting[0]}.{advice}")
        raise
    finally:
        if bar:
            bar.stop()


def _bar(console: Console, total: int, elapsed: float) -> "Progress":
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.completed:,} nodes")
    bar = Progress(*columns, TimeElapsedColumn(), console=console, transient=True)
    bar.add_task("", total=total + 1)
    bar.tasks[0].start_time = bar.get_time() - elapsed
    return bar


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Under `| head` the command goes on. rich would end it with a mismatch's status, and its files unwritten."""
        _discard(self.file)


def _discard(stream: IO[str]) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _console(*, stderr: bool = False) -> Console:
    if not stderr and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    return _Console(stderr=stderr, highlight=False)
