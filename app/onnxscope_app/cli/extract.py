"""`onnxscope extract`."""

import shlex
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from onnxscope import text
from onnxscope.lanes.spec import LaneSpec
from onnxscope_app.cli import options
from onnxscope_app.job import Job

_ROWS = 12


@options.with_job(options.model, options.running)
def command(
    job: Job,
    node: Annotated[str, typer.Option("--node", metavar="NODE", help="The node, by name or as #id.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FOLDER", help="Where to write the case.")],
    to: Annotated[str | None, typer.Option(metavar="NODE", help="The last node of a range, in running order.")] = None,
    iteration: Annotated[int, typer.Option(metavar="N", min=0, help="For a node in a Loop: which of its runs.")] = 0,
    on: Annotated[str, typer.Option("--on", metavar="BACKEND", help="What computes the expected values.")] = "cpu",
) -> None:
    """Write a node, or a range of nodes, as a test case with its real inputs."""
    from onnxscope.formats.models import DATA_SET, write_case
    from onnxscope.tensors.summary import describe
    from onnxscope_app.cli import terminal

    model, folder = job.load(), output.expanduser()
    job.protect(model)
    first, last = model.find(node), model.find(to or node)
    feeds = job.feeds(model)
    lane = replace(job, a=LaneSpec.parse(on)).lane(model, feeds)
    with closing(lane.backend), terminal.progress(len(model.nodes)) as advance:
        case = write_case(lane, first, last, folder, iteration, advance)

    what = str(case.nodes[0])
    if case.nodes[1:]:
        what = f"{text.count(len(case.nodes), 'node')}, from {what} to {case.nodes[-1]},"
    terminal.say(f"Wrote {what} to {folder}, with expected outputs from {on}.")
    rows = [
        ([f"{role}_{number}.pb", name, describe(value)], "")
        for role, values in (("input", case.inputs), ("output", case.outputs))
        for number, (name, value) in enumerate(values.items())
    ]
    terminal.table(["file", "tensor", "type"], rows[:_ROWS], left=3, names=1)
    if rows[_ROWS:]:
        terminal.say(f"… and {len(rows) - _ROWS:,} more")
    given = ["--inputs", str(folder / DATA_SET)] if case.inputs else []
    terminal.say("To run it: ", (shlex.join(["onnxscope", "compare", str(folder / "model.onnx"), *given]), "cyan"))
    if any(node.is_random for node in case.nodes):
        terminal.say(("It draws random numbers, so another run will not give these outputs.", "yellow"))
    for note in feeds.notes:
        terminal.say((note, "dim"))
