"""A lane that works here, where the user has named none and the usual one cannot run."""

from dataclasses import replace
from typing import TYPE_CHECKING

from onnxscope.errors import DeviceError
from onnxscope.lanes.spec import CPU, LaneSpec
from onnxscope_app.job import Job

if TYPE_CHECKING:
    from onnxscope.model import Model

_DEPLOYED = LaneSpec("ort-fused")


def workable(job: Job, model: "Model") -> Job:
    """Says what it chose."""
    if job.lane_named or model.recorded or not (job.b or job.a).can.needs_opengl:
        return job
    from onnxscope.backends.gpu.context import current_device
    from onnxscope_app.cli import terminal

    try:
        current_device()
    except DeviceError:
        chosen = f"-b {_DEPLOYED}: onnxruntime on the CPU, with its optimisations" if job.b else f"--on {CPU}"
        advice = "`onnxscope doctor` lists the other lanes."
        terminal.say((f"The gpu lane needs OpenGL 4.3, which is missing here, so this is {chosen}. {advice}", "yellow"))
        return replace(job, b=_DEPLOYED) if job.b else replace(job, a=CPU)
    return job
