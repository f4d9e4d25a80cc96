"""What the user asked to debug, as the command line hands it to a command or to the window."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from onnxscope.lanes.spec import CPU, GPU, LaneSpec

if TYPE_CHECKING:
    from onnxscope.debugger import Run, Stepper
    from onnxscope.inputs import Feeds
    from onnxscope.lanes.lane import Lane
    from onnxscope.model import Model

DEMO = "demo"


@dataclass(frozen=True)
class Job:
    """The methods import the engine late, to keep `--help` quick."""

    model: str = DEMO
    a: LaneSpec = CPU
    b: LaneSpec | None = GPU
    inputs_file: Path | None = None
    inputs: Mapping[str, str] = field(default_factory=dict)
    """For each named input, a file or a literal."""
    dims: Mapping[str, int] = field(default_factory=dict)
    seed: int = 0
    memory: str | None = None
    tolerance: float | None = None
    node_tolerance: float | None = None
    model_b: str | None = None
    """A second model for lane B."""
    sample_name: str = field(default="", compare=False, kw_only=True)
    """Its path within the folder of samples that it is from."""
    skipped: str = field(default="", compare=False, kw_only=True)
    """A note on the files of that folder that are in no sample."""
    lane_named: bool = field(default=True, compare=False, kw_only=True)
    """The user chose the lane under test, so no other may stand in for it."""
    sample: int = 0
    """Which one to run, where `inputs_file` is a folder of samples or `prompt` a file."""
    prompt: str | None = None
    """Text, or `@FILE`."""
    prompt_number: int = 0
    """Which of a file's prompts it is, from 1."""
    tokenizer: Path | None = None
    frames: int | None = None
    carry: Mapping[str, str] = field(default_factory=dict)
    """For each output that is a state, the input that takes it."""

    def load(self) -> Model:
        from onnxscope.formats.recording.container import is_recording
        from onnxscope.model import load
        from onnxscope_resources import demo

        if self.model != DEMO and is_recording(path := Path(self.model).expanduser()):
            from onnxscope.formats.recording.load import load_recording

            return load_recording(path)
        return load(demo.build() if self.model == DEMO else Path(self.model).expanduser())

    def files(self, model: Model) -> list[Path]:
        """All that a run of `model` may read."""
        from onnxscope.errors import InputError
        from onnxscope.inputs import states, tokens
        from onnxscope.inputs.files import files_at
        from onnxscope.inputs.options import Source

        models = [name for name in (self.model, self.model_b) if name and name != DEMO]
        lanes = [lane.target for lane in (self.a, self.b) if lane and lane.is_file]
        inputs = [*self.inputs.values(), *(sample.inputs_file for sample in self.samples(model))]
        paths = [Path(name).expanduser() for name in (*models, *lanes)]
        paths += [Source.parse(words).path for words in (self.inputs_file, *inputs) if words]
        paths += model.data_files
        paths += [file for lane in (self.a, self.b) if lane for file in lane.code]
        config = model.path and model.path.with_name(states.CONFIG)
        texts = self.tokenizer or tokens.find(model), tokens.prompt_file(self.prompt or ""), config
        paths += [path for path in texts if path and path.exists()]
        with suppress(InputError):  # the run itself says why a second model does not load
            paths += Job(self.model_b).load().data_files if self.model_b else ()
        return [file for path in paths for file in files_at(path)]

    def protect(self, model: Model, *targets: Path | None) -> None:
        """From now on nothing is written over this job's files. Refuses at once any of `targets` that would be."""
        from onnxscope.errors import InputError
        from onnxscope.formats import files

        files.protect(lambda: self.files(model))
        files.check(*targets)
        named = [target.resolve() for target in targets if target and (target.is_file() or not target.exists())]
        if len(set(named)) < len(named):
            raise InputError(f"Two results would be written to {max(named, key=named.count)}. Name each its own file.")

    @property
    def label(self) -> str:
        """Tells one sample from another."""
        from onnxscope.inputs.options import Source
        from onnxscope.inputs.tokens import prompt_file

        if self.prompt is not None and (self.prompt_number or not self.inputs_file):
            quoted = f"“{textwrap.shorten(self.prompt.removeprefix('@'), 40, placeholder='…')}”"
            file = prompt_file(self.prompt)
            return file.name if file else f"prompt {self.prompt_number}, {quoted}" if self.prompt_number else quoted
        if self.inputs_file:
            return self.sample_name or Source.parse(self.inputs_file).path.name
        return "given inputs" if self.inputs else f"seed {self.seed}"

    def samples(self, model: Model) -> list[Job]:
        """A job for each sample in a folder of samples or a file of prompts; otherwise this one."""
        from onnxscope.errors import InputError
        from onnxscope.inputs.files import find_samples
        from onnxscope.inputs.tokens import prompt_file, read_prompts

        paths, skipped = find_samples(model, self.inputs_file) if self.inputs_file else ({}, "")
        whole = replace(self, skipped=self.skipped or skipped)
        if not (self.prompt and prompt_file(self.prompt)):
            return [replace(whole, inputs_file=path, sample_name=name) for name, path in paths.items()] or [whole]
        if paths:
            raise InputError("Samples come either from a folder or from a file of prompts, not from both.")
        lines = (f"@{line}" if line.startswith("@") else line for line in read_prompts(self.prompt))
        return [replace(self, prompt=line, prompt_number=number) for number, line in enumerate(lines, 1)]

    def feeds(self, model: Model) -> Feeds:
        from onnxscope.inputs import prepare, read_inputs
        from onnxscope.inputs.tokens import read_prompts
        from onnxscope_resources import demo

        model.require_weights()
        samples = self.samples(model)
        chosen = samples[place := min(self.sample, len(samples) - 1)]
        which = f"number {place + 1:,}" if place else "the first"
        remarks = [f"Used {chosen.label}, {which} of {len(samples):,} samples in {self.label}."] if samples[1:] else []
        remarks += filter(None, [chosen.skipped])
        given = read_inputs(model, chosen.inputs_file, self.inputs, self.dims, remarks.append)
        feeds = prepare(
            model,
            {**demo.inputs(), **given} if self.model == DEMO else given,
            self.dims,
            self.seed,
            prompt=None if chosen.prompt is None else read_prompts(chosen.prompt)[0],
            tokenizer=self.tokenizer,
            frames=self.frames,
            carry=self.carry,
        )
        return replace(feeds, remarks=(*remarks, *feeds.remarks))

    def all_feeds(self, model: Model) -> dict[str, Feeds]:
        """Those of each sample, by its label. Of a series, each frame is one, with the state that the CPU comes to."""
        from onnxscope import waiting
        from onnxscope.analysis.samples import naming, unrolled

        samples, found = self.samples(model), dict[str, "Feeds"]()
        for sample in samples:
            waiting.tell("reading the samples")
            with naming(sample.label if samples[1:] else ""):
                each = list(unrolled(model, sample.feeds(model)))
            found |= {sample.label + f", frame {n}" * bool(each[1:]): feeds for n, feeds in enumerate(each)}
        return found

    def lane(self, model: Model, feeds: Feeds) -> Lane:
        """Lane A by itself, keeping no past tensors unless a budget is given."""
        from onnxscope.lanes import budget
        from onnxscope.lanes.opening import open_lane

        return open_lane(model, feeds, self.a, budget.parse(self.memory or 0))

    def run(self, model: Model) -> Run:
        """A recording plays as it was made, and any other model is computed."""
        fed = self.inputs_file or self.inputs or self.dims or self.prompt or self.frames or self.carry
        if model.recorded and not (fed or self.model_b):
            from onnxscope.formats.recording.load import Recording
            from onnxscope.formats.recording.playback import Playback

            assert isinstance(model, Recording)
            return Playback(model)
        return self.stepper(model)

    def stepper(self, model: Model) -> Stepper:
        from onnxscope.debugger import Stepper
        from onnxscope.lanes import budget

        return Stepper(
            model,
            self.feeds(model),
            self.a,
            self.b,
            model_b=None if self.model_b is None else Job(self.model_b).load(),
            memory=budget.parse(self.memory),
            tolerance=self.tolerance,
            node_tolerance=self.node_tolerance,
        )
