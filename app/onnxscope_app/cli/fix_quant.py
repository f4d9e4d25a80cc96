"""`onnxscope fix-quant`."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope_app.cli import options
from onnxscope_app.job import Job

if TYPE_CHECKING:
    from onnxscope.analysis.repair.quant.result import QuantFix


@options.with_job(options.model, options.running)
@click.argument("twin", help="Its quantised form.")
@options.path("-o", "--output", required=True, metavar="OUT.onnx", help="The model to write.")
@click.option("--tolerance", type=float, metavar="X", help="Relative error to reach in the outputs, by default 0.05.")
@click.option("--max-size", metavar="SIZE", help="Seek the least error within this size instead, such as 30MB.")
def command(job: Job, twin: str, output: Path, tolerance: float | None, max_size: str | None) -> None:
    """Mend a quantised model, with its harmful nodes changed as cheaply as will do."""
    from onnxscope.analysis.repair.quant.fix import find_quant_fix
    from onnxscope.formats.models import check_model_path, write_model
    from onnxscope.lanes import budget
    from onnxscope_app.cli import terminal

    if tolerance is not None and max_size is not None:
        raise InputError("Give --tolerance or --max-size, not both.")
    size = None if max_size is None else budget.parse(max_size, "--max-size")
    model, path = job.load(), output.expanduser()
    replace(job, model_b=twin).protect(model)
    check_model_path(path)
    with terminal.progress(len(model.nodes)) as advance:
        fix = find_quant_fix(model, Job(twin).load(), job.all_feeds(model), tolerance, size, advance)
    if not fix.failure:
        write_model(fix.after.draft.proto(), path)
    _show(fix, output)
    if skipped := job.samples(model)[0].skipped:
        terminal.say((skipped, "dim"))
    sys.exit(1 if fix.failure else 0)


def _show(fix: "QuantFix", output: Path) -> None:
    from onnxscope_app.cli.terminal import say, table

    after = fix.after
    say(("no fix", "bold red") if fix.failure else ("fixed", "bold green"), f": {fix.headline}")
    for change in after.changes:
        effect = f"By itself: {text.error(change.before)}, now {text.error(change.after)}."
        say((text.some(change.nodes), "bold"), f": {change.what}. ", (f"{change.why} {effect}", "dim"), indent=2)
    table(["", "before", "best" if fix.failure else "after"], ((row, "") for row in fix.table(after)), left=1)
    for words in after.departures:
        say(words)
    if fix.failure:
        say("Nothing was written. ", ("Allow more with --tolerance, or set a --max-size.", "cyan"))
    else:
        stays = " It has the twin's own format and operators." * (not after.departures)
        say(f"Wrote {output}, verified by onnxruntime.{stays}")
    if after.excluded:
        per_channel = ", with a scale for each channel in the rest" * any(each.per_channel for each in after.changes)
        say(
            f"Nodes to exclude in another quantiser{per_channel}: ",
            (json.dumps(after.excluded, ensure_ascii=False), "cyan"),
        )
    for warning in fix.warnings:
        say((warning, "yellow"))
