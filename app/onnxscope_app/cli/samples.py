"""`compare` on a folder of samples."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from onnxscope_app.job import Job

if TYPE_CHECKING:
    from onnxscope.analysis.samples import Spread
    from onnxscope.model import Model


def worst(job: Job, model: "Model") -> "tuple[Job, Spread | None]":
    """The job of the sample to look into, and how all of them fare if there are several."""
    from onnxscope.analysis.samples import survey
    from onnxscope_app.cli import terminal

    jobs = {sample.label: sample for sample in job.samples(model)}
    # A dump holds the tensors of one run.
    if len(jobs) == 1 or any(lane and not lane.can.any_inputs for lane in (job.a, job.b)):
        return job, None
    # A runtime compiles every node anew for each sample, so only the worst is run on it node by node.
    a, b = (job.a, job.b) if model.random_nodes or job.model_b or job.frames else (job.a.fused, job.b and job.b.fused)
    openers = {label: partial(replace(sample, memory="0", a=a, b=b).stepper, model) for label, sample in jobs.items()}
    with terminal.progress(len(model.nodes)) as advance:
        spread = survey(openers.items(), advance)
    return jobs[spread.worst.label], spread
