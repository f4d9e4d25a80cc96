"""`onnxscope run`."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope_app.cli import defaults, options
from onnxscope_app.job import Job

if TYPE_CHECKING:
    from onnxscope.backends import Execution
    from onnxscope.lanes.flow import Task
    from onnxscope.tensors import Summary

_ROWS = 20


@options.with_job(options.model, options.one_lane, options.running)
@click.option("--strict", is_flag=True, help="Make a fallback to the CPU an error.")
@click.option("--all", "everything", is_flag=True, help="With --save: every node's results.")
@options.path("--save", metavar="FILE.npz", help="Write the outputs, by name.")
def command(job: Job, strict: bool, everything: bool, save: Path | None) -> None:
    """Run a model on one backend."""
    from collections import Counter

    from onnxscope.analysis.frames import tokens
    from onnxscope.backends import Placement, Timing
    from onnxscope.formats.files import writing_npz
    from onnxscope.tensors import summarise, to_host
    from onnxscope_app.cli import terminal, verdict

    if everything and not save:
        raise InputError("--all says what --save writes. Add --save FILE.npz.")
    model = job.load()
    job.protect(model, save)
    feeds = job.feeds(model)
    job = job if strict else defaults.workable(job, model)
    timings: list[Timing] = []
    fallbacks: Counter[str] = Counter()
    with ExitStack() as stack:
        advance = stack.enter_context(terminal.progress(len(model.nodes)))
        lane = job.lane(model, feeds)
        stack.enter_context(closing(lane.backend))
        archive = stack.enter_context(writing_npz(save)) if save else None

        def observe(task: "Task", execution: "Execution") -> None:
            timings.append(execution.timing)
            if execution.placement is Placement.FALLBACK:
                fallbacks[f"{task.node.kind} ({execution.reason})"] += 1
            if archive and everything:
                prefix = f"frame {lane.frame}/" * (len(lane.frames.span) > 1) + "".join(
                    f"{level}/" for level in task.stack
                )
                for name, slot in zip(task.node.outputs, task.outputs, strict=True):
                    if lane.has(name):
                        archive.add(prefix + name, to_host(lane.history.value(slot)))
            advance("Running")

        outputs = lane.run_alone(strict=strict, observe=observe)
        rows = [(_row(name, summarise(value)), "") for name, value in list(outputs.items())[:_ROWS]]
        written = tokens.spelled(feeds, tokens.chosen(lane)) if feeds.series and feeds.series.decoder else None
        if archive:
            for name, value in outputs.items():
                archive.add(name, to_host(value))

    terminal.table(["output", "type", "min", "max", "mean", "NaN", "inf"], rows, left=2)
    if len(outputs) > _ROWS:
        terminal.say(f"… and {len(outputs) - _ROWS:,} more")
    if written is not None:
        terminal.say(("It writes: ", "bold"), f"“{written}”")
    where = f"{text.count(len(timings), 'step')} on {lane.name}, {lane.description}"
    terminal.say(f"{where}: {verdict.timing(Timing.total(timings))}")
    if fallbacks:
        terminal.say(
            (f"{text.count(fallbacks.total(), 'step')} fell back to the CPU: ", "yellow"), verdict.listing(fallbacks)
        )
    for note in lane.feeds.notes:
        terminal.say((note, "dim"))
    if archive:
        terminal.say(f"Saved {text.count(len(archive.names), 'array')} to {save}.")


def _row(name: str, summary: "Summary") -> list[str]:
    if not (found := summary.statistics):
        return [name, summary.description, *[""] * 5]
    numbers = (
        text.number(x) if found.count > found.nonfinite else "–" for x in (found.minimum, found.maximum, found.mean)
    )
    return [name, summary.description, *numbers, f"{found.nans:,}", f"{found.infs:,}"]
