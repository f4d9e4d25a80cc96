"""`onnxscope fix-fp16`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnxscope import text
from onnxscope_app.cli import options
from onnxscope_app.job import Job

if TYPE_CHECKING:
    from onnxscope.analysis.half.fix import Fix

_ROWS = 8


@options.with_job(options.model, options.running)
@options.path("-o", "--output", required=True, metavar="OUT.onnx", help="The model to write.")
@click.option("--tolerance", default=1e-2, metavar="X", help="Relative error allowed in the outputs.")
def command(job: Job, output: Path, tolerance: float) -> None:
    """Write a float16 model, with what float16 breaks kept in float32."""
    from onnxscope.formats.models import write_fix
    from onnxscope_app.cli import terminal

    model = job.load()
    job.protect(model, output.expanduser())
    with terminal.progress(len(model.nodes)) as advance:
        fix = write_fix(model, job.all_feeds(model), output.expanduser(), tolerance, advance)
    _show(fix, output)
    if skipped := job.samples(model)[0].skipped:
        terminal.say((skipped, "dim"))
    sys.exit(1 if fix.failure else 0)


def _show(fix: "Fix", output: Path) -> None:
    from onnxscope.analysis.half.search import BOUND
    from onnxscope_app.cli.terminal import say

    kept, clamped = fix.recipe.kept, fix.recipe.clamped
    say(("no fix", "bold red") if fix.failure else ("fixed", "bold green"), f": {fix.headline}")
    if not fix.plain.within(fix.tolerance):
        say(f"A plain cast fails: {fix.plain}{' at the outputs' * (not fix.plain.incomparable)}.")
    lines = [
        ("Clamp ", f"{name}: {text.number(value)} becomes {text.number(BOUND if value > 0 else -BOUND)}.")
        for name, value in clamped.items()
    ]
    harmed_first = sorted(kept, key=lambda node: not kept[node])
    lines += [("Keep ", f"{node}: {kept[node] or 'the rounding around it adds up'}.") for node in harmed_first]
    for verb, words in lines[:_ROWS]:
        say((verb, "bold"), words, indent=2)
    if lines[_ROWS:]:
        say(f"… and {len(lines) - _ROWS:,} more", indent=2)
    if fix.failure:
        say("Nothing was written. ", ("Allow more with --tolerance, or leave this model in fp32.", "cyan"))
    else:
        total = fix.float_bytes
        weights = f" and {fix.half_bytes / total:.1%} of its {text.size(total)} of weights" if total else ""
        nodes = f"{fix.convertible - len(kept):,} of {text.count(fix.convertible, 'float node')}"
        say(f"Wrote {output}, verified node by node: {nodes}{weights} are in fp16.")
        for title, names in (("Nodes to keep", [node.name for node in kept]), ("Constants to clamp", [*clamped])):
            if names:
                say(f"{title} in another converter: ", (json.dumps(names, ensure_ascii=False), "cyan"))
    for warning in fix.warnings:
        say((warning, "yellow"))
