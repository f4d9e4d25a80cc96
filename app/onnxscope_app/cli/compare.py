"""`onnxscope compare`."""

import gc
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import click

from onnxscope.errors import InputError
from onnxscope_app.cli import defaults, options, samples, sharing
from onnxscope_app.job import Job

_STATUS = {"match": 0, "mismatch": 1, "inconclusive": 4}


@options.with_job(options.model, options.two_lanes, options.running)
@options.path("--json", help="Also write every node's results as JSON.")
@options.path("--html", help="Also write a report that opens in a browser.")
@sharing.trace
@options.path("--record", help="Also write a recording, which `onnxscope FILE` opens.")
@click.option("--record-limit", default="256MB", metavar="SIZE", help="How much of the tensors a recording keeps.")
def command(
    job: Job, json: Path | None, html: Path | None, trace: Path | None, record: Path | None, record_limit: str
) -> None:
    """Run a model on two lanes, and say which node is to blame."""
    from onnxscope.analysis.report import finish
    from onnxscope_app.cli import terminal, verdict

    if job.b is None:
        raise InputError("compare needs two lanes. For one, use `onnxscope run` or `onnxscope profile`.")
    # Loading and stepping leave some fifty objects a node, none of them garbage, and a search would add a fifth.
    usual = gc.get_threshold()[0]
    gc.set_threshold(10 * usual)
    model = job.load()
    gc.set_threshold(max(100 * len(model.nodes), usual))
    job.protect(model, json, html, trace, record)
    files = sharing.Sharing(html, trace, record, record_limit)
    files.check(job, recorded=model.recorded)
    job, spread = samples.worst(defaults.workable(job, model), model)
    with ExitStack() as stack:
        with terminal.progress(len(model.nodes)) as advance:
            stepper = stack.enter_context(closing(replace(job, memory=job.memory or "0").run(model)))
            report = finish(stepper, advance)
        report = report.among(spread) if spread else report
        verdict.show(report)
        if json:
            from onnxscope.formats.json import write_report

            write_report(report, json)
        files.write(stepper, report)
    end = SystemExit(_STATUS[report.verdict])  # It and this frame keep each other, so the steps need not be freed.
    raise end
