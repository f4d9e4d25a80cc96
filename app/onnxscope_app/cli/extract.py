"""`onnxscope extract`."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.lanes.spec import CPU, LaneSpec
from onnxscope_app.cli import defaults, options
from onnxscope_app.job import Job

if TYPE_CHECKING:
    from onnxscope.analysis.extract import Case
    from onnxscope.model import Model

_ROWS = 12


@options.with_job(options.model, options.two_lanes, options.running)
@options.path("-o", "--output", required=True, metavar="FOLDER", help="Where to write the case.")
@click.option("--node", metavar="NODE", help="The node, by name or as #id.")
@click.option("--to", metavar="NODE", help="The last node of a range, in running order.")
@click.option(
    "--iteration", type=click.IntRange(0), default=0, metavar="N", help="For a node in a Loop: which of its runs."
)
@click.option("--on", metavar="BACKEND", help="Another name for -a.")
def command(job: Job, output: Path, node: str | None, to: str | None, iteration: int, on: str | None) -> None:
    """Write nodes as a test case, with their real inputs and lane A's results.

    With no --node, the lanes are compared, and the case is the smallest part of the model that shows the worst fault.
    """
    from onnxscope.formats.models import DATA_SET, write_case
    from onnxscope.tensors.summary import describe
    from onnxscope_app.cli import terminal

    model, folder = job.load(), output.expanduser()
    job.protect(model)
    job = replace(job, a=LaneSpec.parse(on or job.a))
    if node is None and (to or iteration):
        raise InputError("--to and --iteration go with --node.")
    feeds, job = job.feeds(model), job if node else defaults.workable(job, model)
    with terminal.progress(len(model.nodes)) as advance:
        make = partial(_chosen, job, model, node, to or node, iteration) if node else partial(_blamed, job, model)
        case = write_case(partial(make, advance), folder)

    what = str(case.nodes[0])
    if case.nodes[1:]:
        what = f"{text.count(len(case.nodes), 'node')}, from {what} to {case.nodes[-1]},"
    terminal.say(f"Wrote {what} to {folder}, with expected outputs from {job.a}.")
    rows = [
        ([f"{role}_{number}.pb", name, describe(value)], "")
        for role, values in (("input", case.inputs), ("output", case.outputs))
        for number, (name, value) in enumerate(values.items())
    ]
    terminal.table(["file", "tensor", "type"], rows[:_ROWS], left=3, names=1)
    if rows[_ROWS:]:
        terminal.say(f"… and {len(rows) - _ROWS:,} more")
    given = ["--inputs", str(folder / DATA_SET)] if case.inputs else []
    given += [] if node else ["-b", str(job.b)] if job.a == CPU else ["-a", str(job.a), "-b", str(job.b)]
    terminal.say("To run it: ", (text.command(["onnxscope", "compare", str(folder / "model.onnx"), *given]), "cyan"))
    if any(node.is_random for node in case.nodes):
        terminal.say(("It draws random numbers, so another run will not give these outputs.", "yellow"))
    for note in feeds.notes:
        terminal.say((note, "dim"))


def _chosen(job: Job, model: "Model", first: str, last: str, visit: int, advance: Callable[[str], None]) -> "Case":
    from onnxscope.analysis.extract import extract

    ends = model.find(first), model.find(last)
    lane = job.lane(model, job.feeds(model))
    with closing(lane.backend):
        return extract(lane, *ends, visit, advance)


def _blamed(job: Job, model: "Model", advance: Callable[[str], None]) -> "Case":
    from onnxscope.analysis.extract import of_finding
    from onnxscope.analysis.report import conclude
    from onnxscope_app.cli import samples

    with closing(replace(samples.worst(job, model)[0], memory=job.memory or "0").stepper(model)) as stepper:
        for _ in stepper.run():
            advance("Comparing")
        report = conclude(stepper, advance)
        if not (finding := next((each for each in report.findings if each.nodes or each.case), None)):
            raise InputError(f"No node is to blame, so choose one with --node. {report.headline}")
        return finding.case or of_finding(stepper, finding.nodes, finding.step, advance)
