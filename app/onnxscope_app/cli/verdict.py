"""A comparison on one screen."""

import heapq
from collections import Counter
from collections.abc import Sequence

from onnxscope import text
from onnxscope.analysis.findings import Finding
from onnxscope.analysis.frames import outcome
from onnxscope.analysis.nodes import NodeReport
from onnxscope.analysis.report import Report
from onnxscope.backends import Timing
from onnxscope_app.cli.terminal import say, table

_FINDINGS = 3
_ROWS = 6
_COLOURS = {"match": "green", "mismatch": "red", "inconclusive": "yellow"}


def show(report: Report) -> None:
    say((report.verdict, f"bold {_COLOURS[report.verdict]}"), f": {report.summary}")
    for name in sorted(report.meanings, key=lambda name: report.outputs[name].severity, reverse=True)[:_FINDINGS]:
        if report.meanings[name] not in report.summary:
            say((f"{name}: ", "bold"), report.meanings[name], indent=2)
    say((" ".join([report.coverage.summary, *report.coverage.gaps * (report.verdict == "mismatch")]), "dim"), indent=2)
    if report.frames:
        say(outcome.summary(report.frames))
    for lane, written in report.texts.items():
        say((f"{lane.upper()} writes: ", "bold"), f"“{written}”", indent=2)
    spread = report.samples and report.samples.summary
    if spread:
        say(spread)
    _findings("Blame" if report.confirmed else "Unconfirmed blame", report.findings)
    if any(finding.case for finding in report.findings):
        say("For a reproducer, run this command again with `extract -o FOLDER` in place of `compare`.", indent=2)
    if report.amplified:
        say(
            ("Amplified rounding: ", "bold"), "" if report.findings else "no node is at fault. ", report.amplified.cause
        )
        say((report.amplified.remedy, "cyan"), indent=2)
    if report.outside_cause:
        say(report.outside_cause)
    _findings("Harmless", report.harmless, shown=1 if report.findings else _FINDINGS)
    say()
    _table(report)
    say()
    for lane, backend in report.backends.items():
        total, places = report.total(lane), report.placements(lane)
        say((f"{lane.upper()} {backend}", "bold"), (f" on {report.devices[lane]}", "dim"))
        say(
            f"{', '.join(f'{n:,} {place}' for place, n in places.most_common()) or 'no node ran'}; {timing(total)}",
            indent=2,
        )
    if fallbacks := report.fallbacks:
        reasons = Counter(
            f"{node.op} ({lane.execution.reason})"
            for node in fallbacks
            for lane in next(step for step in node.steps if step.fell_back).lanes.values()
            if lane.execution.placement == "fallback"
        )
        warning = f"{text.count(len(fallbacks), 'node')} fell back to the CPU, unchecked: "
        say((warning, "yellow"), listing(reasons))
    for note in report.notes:
        if note != spread:
            say((note, "dim"))


def timing(total: Timing) -> str:
    parts = {"kernels": total.kernel, "compiling": total.compile, "transfers": total.transfer}
    shown = [f"{name} {text.duration(seconds)}" for name, seconds in parts.items() if seconds > 1e-3 * total.kernel]
    return ", ".join(shown) or "not timed"


def listing(counts: Counter[str], most: int = 3) -> str:
    shown = "; ".join(f"{n} × {what}" if n > 1 else what for what, n in counts.most_common(most))
    return f"{shown}{f'; and {len(counts) - most} other kinds' if len(counts) > most else ''}."


def _findings(title: str, findings: Sequence[Finding], shown: int = _FINDINGS) -> None:
    for rank, finding in enumerate(findings[:shown], 1):
        heading = title if finding.nodes or title == "Harmless" else "Cause"
        say((f"{heading}{f' {rank}' if findings[1:] else ''}: ", "bold"), finding.cause)
        if finding.effect or finding.remedy:
            alone = f"By itself: {finding.effect} at the outputs. " if finding.effect else ""
            say(alone, (finding.remedy, "cyan"), indent=2)
    if rest := findings[shown:]:
        names = ", ".join(node.name for finding in rest[:3] for node in finding.nodes[:1])
        say(f"… and {len(rest):,} more: {names}{'…' if rest[3:] else ''} (--json lists them all)", indent=2)


def _table(report: Report) -> None:
    """The blamed nodes, or the quantised ones by their effect; then the other suspects and the largest local errors."""
    blamed = [node.id for node in report.blamed]
    effects = {node.id: effect for node, effect in report.ranking.items()}
    order = {id: rank for rank, id in enumerate(effects or blamed)}

    def importance(node: NodeReport) -> tuple[object, ...]:
        step, time = node.worst, node.timing("b")
        rank, local = order.get(step.node.id, len(order)), step.local
        return -rank, step.suspect, local.severity if local else (), time.kernel if time else 0

    rows = []
    for node in heapq.nlargest(_ROWS, report.nodes, importance):
        times = [text.duration(spent.kernel) if spent else "–" for spent in (node.timing("a"), node.timing("b"))]
        errors = [str(node.worst.local or "–"), str(node.accumulated or "–")]
        last = [str(effects.get(node.id, "–"))] if effects else times
        style = "red" if node.id in blamed else "yellow" if node.suspect else ""
        name = f"{node.name} (edited)" if node.worst.edited else node.name
        rows.append(([f"#{node.id}", name, node.op, node.placement["b"] or "–", *errors, *last], style))
    header = ["id", "node", "op", "B on", "local", "accumulated", *(["by itself"] if effects else ["A time", "B time"])]
    table(header, rows, left=4, names=1)
    counts = f"{text.count(len(report.nodes), 'node')} and {text.count(len(report.suspects), 'suspect')}"
    measure = "effect on the outputs" if effects else "local errors"
    say((f"{report.model} has {counts}; these have the largest {measure}.", "dim"))
