"""The options that commands share. Each group is a small command, whose parameters become the real one's own."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
from click import IntRange, argument, option

from onnxscope.errors import InputError
from onnxscope.lanes.registry import CHOICES
from onnxscope.lanes.spec import GPU, LaneSpec, default_b
from onnxscope_app import endings
from onnxscope_app.job import DEMO, Job

_LANE = f"{CHOICES}. By default gpu, or cpu without OpenGL 4.3."
_LANE_B = "The lane under test: the same choices, or none. By default gpu; ort-fused without it; cpu with MODEL_B."
_MODEL = f"An .onnx file, or `{DEMO}` for the built-in model."
_INPUTS = "Inputs by name (.npz, .safetensors, .json, a folder), a folder of samples, or the only input's file."
_INPUT = (
    "One input: a literal, or an array, table, image, sound or raw file. Options follow its name, as in "
    "photo.jpg,imagenet or photo.jpg,bgr,nhwc,size=480x640,scale=1/255,mean=0.5,std=0.5 or data.bin,shape=2x8 or "
    "speech.wav,rate=16000,chunk=512."
)
_PROMPT = "Text for a language model. @FILE is a sample for each line."
_FRAMES = "Run the model this many times in a row: a token or a chunk of sound in each."
_CARRY = "An output that feeds an input in the next frame. Key-value caches are paired without it."
_TOKENIZER = "By default the tokenizer.json beside or above the model."

Fields = dict[str, Any]

path = partial(option, type=Path, metavar="FILE")


@click.command()
@argument("model", help=_MODEL)
def model(model: str) -> Fields:
    return {"model": model}


@click.command()
@argument("model", default=DEMO, help=_MODEL)
def model_or_demo(model: str) -> Fields:
    return {"model": model}


@click.command()
@option("--on", metavar="BACKEND", help=_LANE)
def one_lane(on: str | None) -> Fields:
    return {"a": LaneSpec.parse(on or GPU), "b": None, "lane_named": bool(on)}


@click.command()
@argument("model_b", required=False, help="Its fp16, quantised or re-exported twin, for lane B.")
@option("-a", default="cpu", metavar="BACKEND", help=f"The reference lane: {CHOICES}.")
@option("-b", metavar="BACKEND", help=_LANE_B)
@option("--tolerance", type=float, metavar="X", help="Relative error allowed in outputs: 1e-3 in fp32, 1e-2 in fp16.")
@option("--node-tolerance", type=float, metavar="X", help="Local error allowed in a node: 1e-4 in fp32, 5e-3 in fp16.")
def two_lanes(model_b: str | None, a: str, b: str | None, **tolerances: float | None) -> Fields:
    tested = None if b == "none" else LaneSpec.parse(b or default_b(twin=bool(model_b)))
    return {"a": LaneSpec.parse(a), "b": tested, "model_b": model_b, "lane_named": bool(b), **tolerances}


@click.command()
@path("--inputs", "inputs_file", help=_INPUTS)
@option("--input", multiple=True, metavar="NAME=FILE_OR_VALUE", help=_INPUT)
@option("--prompt", metavar="TEXT|@FILE", help=_PROMPT)
@path("--tokenizer", help=_TOKENIZER)
@option("--frames", type=IntRange(1), metavar="N", help=_FRAMES)
@option("--carry", multiple=True, metavar="OUTPUT=INPUT", help=_CARRY)
@option("--dim", multiple=True, metavar="NAME=N", help="The size of a symbolic dimension.")
@option("--seed", type=IntRange(0), default=0, metavar="N", help="For generated inputs and random operators.")
@option("--memory", metavar="SIZE", help="Keep past tensors up to this size, such as 512MB. Weights come on top.")
def running(
    input: Sequence[str], tokenizer: Path | None, carry: Sequence[str], dim: Sequence[str], **plain: object
) -> Fields:
    dims = _assignments("--dim", dim, "batch=2")
    for name, size in dims.items():
        if not size.isdecimal():
            raise InputError(f"--dim {name} must be a whole number, not {size!r}.")
    return {
        **plain,
        "inputs": _assignments("--input", input, "image=photo.npy"),
        "tokenizer": tokenizer and tokenizer.expanduser(),
        "carry": _assignments("--carry", carry, "state_out=state_in"),
        "dims": {name: int(size) for name, size in dims.items()},
    }


def with_job(*groups: click.Command) -> Callable[[Callable[..., None]], click.Command]:
    """Makes a command of a function, whose first parameter, a Job, is given by the options of `groups`."""

    def decorate(function: Callable[..., None]) -> click.Command:
        def perform(**given: Any) -> None:
            from onnxscope.formats.files import tidy_up_on

            tidy_up_on(*endings.SIGNALS)
            fields: Fields = {}
            for group in groups:
                assert group.callback
                fields |= group.callback(**{str(each.name): given.pop(str(each.name)) for each in group.params})
            function(Job(**fields), **given)

        command = click.command(params=[each for group in groups for each in group.params])(function)
        command.callback = perform
        return command

    return decorate


def _assignments(option: str, given: Sequence[str], example: str) -> dict[str, str]:
    found = {}
    for item in given:
        name, equals, value = (part.strip() for part in item.partition("="))
        if not (name and equals):
            raise InputError(f"{option} takes NAME=VALUE, as in {option} {example}, but was given {item!r}.")
        if name in found:
            raise InputError(f"{option} gives {name!r} twice.")
        found[name] = value
    return found
