"""`onnxscope profile`."""

from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

import click

from onnxscope import text
from onnxscope_app.cli import defaults, options, sharing
from onnxscope_app.job import Job

if TYPE_CHECKING:
    from onnxscope.analysis.profile import Profile


@options.with_job(options.model, options.one_lane, options.running)
@options.path("--json", help="Also write every node's time as JSON.")
@sharing.trace
@click.option("--warmup", type=click.IntRange(0), default=1, metavar="N", help="Untimed runs first.")
@click.option("--repeats", type=click.IntRange(1), default=5, metavar="N", help="Timed runs.")
def command(job: Job, json: Path | None, trace: Path | None, warmup: int, repeats: int) -> None:
    """Time every node of a model."""
    from onnxscope.analysis.profile import profile
    from onnxscope.formats.json import write_profile
    from onnxscope.formats.trace import write_profile_trace
    from onnxscope_app.cli import terminal

    model = job.load()
    job.protect(model, json, trace)
    feeds, job = job.feeds(model), defaults.workable(job, model)
    with terminal.progress(len(model.nodes)) as advance, closing((lane := job.lane(model, feeds)).backend):
        result = profile(lane, warmup, repeats, advance)
    _show(result)
    for note in feeds.notes:
        terminal.say((note, "dim"))
    if json:
        write_profile(result, json)
    if trace:
        write_profile_trace(result, trace)


def _show(result: "Profile") -> None:
    from onnxscope_app.cli.terminal import say, table

    def share(seconds: float) -> str:
        return f"{seconds / (result.total or 1):.1%}"

    say((f"{result.model} on {result.backend}", "bold"), f", {result.device}")
    wall, runs = text.duration(median(result.walls)), text.count(len(result.walls), "run")
    if not result.nodes:
        say(f"A pass takes {wall}, the median of {runs}. This runtime does not tell its kernels' times.")
        return
    say(f"Kernels take {text.duration(result.total)} of a pass of {wall}: medians of {runs}.")
    if result.total > median(result.walls):
        say("The runtime's profiler slows small kernels, and the pass was timed without it. Go by the shares.")
    first, transfers = text.duration(result.first.compile), text.duration(result.first.transfer)
    say(f"The first pass also spent {first} preparing kernels and {transfers} on transfers.")
    if fallbacks := [entry for entry in result.nodes if entry.placement == "fallback"]:
        say((f"{text.count(len(fallbacks), 'node')} fell back, with the CPU's time in the total.", "yellow"))
    if skipped := sum(entry.skipped for entry in result.nodes):
        say(f"The timed runs skipped {text.count(skipped, 'node')} whose inputs were unchanged.")
    say()
    rows = []
    for entry in sorted((entry for entry in result.nodes if not entry.skipped), key=lambda entry: -entry.median)[:8]:
        times = text.duration(entry.median), text.duration(entry.spread), share(entry.median)
        rows.append(([f"#{entry.node.id}", entry.node.name, entry.node.kind, entry.placement, *times], ""))
    table(["id", "node", "op", "ran on", "median", "spread", "share"], rows, left=4, names=1)
    say()
    seconds: defaultdict[str, float] = defaultdict(float)
    for entry in result.nodes:
        seconds[entry.node.kind] += entry.median
    counts = Counter(entry.node.kind for entry in result.nodes)
    slowest = sorted(seconds, key=lambda op: -seconds[op])[:5]
    rows = [([op, f"{counts[op]:,}", text.duration(seconds[op]), share(seconds[op])], "") for op in slowest]
    table(["op", "nodes", "time", "share"], rows, left=1)
