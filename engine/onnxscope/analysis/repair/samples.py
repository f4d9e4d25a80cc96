"""The inputs that a repair is held to, each with a judge of the outputs."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from onnxscope import text
from onnxscope.analysis.samples import naming
from onnxscope.analysis.verdict.judge import Judge
from onnxscope.analysis.verdict.scales import near_outputs
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.backends.protocol import Execution, Result
from onnxscope.errors import NodeError
from onnxscope.inputs import Feeds
from onnxscope.lanes.flow import Task
from onnxscope.lanes.history import History
from onnxscope.lanes.lane import Lane
from onnxscope.model import Model, Node
from onnxscope.tensors import Difference, Precision, Value, summarise

_KEPT_BYTES = 1 << 30
"""Of the tensors that the judges look at besides the outputs. Any more are computed again."""

Progress = Callable[[str], None]
"""Is told what is being done, often, and may raise to cancel."""


@dataclass(frozen=True, eq=False)
class Sample:
    label: str
    feeds: Feeds
    judge: Judge

    def error(self, outputs: Mapping[str, Value]) -> Difference:
        """That of the worst output. If it passes, it can be held to a tighter bound than the judge's."""
        gap = self.judge.worst(outputs)
        return replace(gap, tolerance=None) if gap.within(self.judge.tolerance) else gap


class Runner(CpuBackend):
    """The nth random node of a run gets the same numbers, whichever form of the model it is in."""

    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress = progress
        self._seed = 0

    def samples(
        self, model: Model, inputs: Mapping[str, Feeds], precisions: Mapping[str, Precision], tolerance: float | None
    ) -> list[Sample]:
        """They hold other forms of the model to this one, as `compare` would."""
        samples, near = [], near_outputs(model.graph)
        for label, feeds in inputs.items():
            with naming(label if len(inputs) > 1 else ""):
                lane = self._reference(model, feeds, near, _KEPT_BYTES // len(inputs))
            samples.append(Sample(label, feeds, Judge(lane, precisions, tolerance)))
        return samples

    def _reference(self, model: Model, feeds: Feeds, near: Collection[Node], room: int) -> Lane:
        self._seed, lane = feeds.seed, Lane(model, self, feeds, History(0))

        def observe(task: Task, _: Execution) -> None:
            nonlocal room
            self._progress("Running the original")
            for slot in filter(None, task.outputs if task.node in near else ()):
                if slot.present and (room := room - getattr(slot.value, "nbytes", 0)) > 0:
                    lane.history.retain(slot)

        lane.run(observe=observe)
        return lane

    def outputs(self, model: Model, feeds: Feeds, doing: str) -> dict[str, Value]:
        self._seed = feeds.seed
        return Lane(model, self, feeds, History(0)).results(lambda *_: self._progress(doing))

    def error(self, model: Model, sample: Sample, doing: str) -> Difference:
        try:
            outputs = self.outputs(model, sample.feeds, doing)
        except NodeError as error:
            return Difference(1.0, incomparable=str(error).rstrip("."))
        return sample.error(outputs)

    def run(self, node: Node, inputs: Sequence[Value]) -> Result:
        if node.is_random:
            self._seed += 1
            node = replace(node, attributes={**node.attributes, "seed": self._seed})
        return super().run(node, inputs)


def doubts(model: Model, samples: Sequence[Sample]) -> Iterator[str]:
    """Why a fix that holds on these samples may prove little."""
    generated = dict.fromkeys(name for sample in samples for name in sample.feeds.generated or ())
    if generated:
        yield (
            f"The values of {', '.join(generated)} were only generated, and real ones may fail where these do not. "
            f"Give real samples with {text.control('--inputs')}."
        )
    for sample in samples:
        found = (summarise(value).statistics for value in sample.judge.expected.values())
        if any(statistics and statistics.nans for statistics in found):
            yield f"{model.name} gives NaN in fp32 too{f' on {sample.label}' if samples[1:] else ''}."
            break
