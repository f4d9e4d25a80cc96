"""The options that commands share. Each group is a function, whose parameters become the command's own."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from onnxscope.errors import InputError
from onnxscope.lanes.registry import CHOICES
from onnxscope.lanes.spec import GPU, LaneSpec, default_b
from onnxscope_app import endings
from onnxscope_app.job import DEMO, Job

_LANE = f"{CHOICES}. By default gpu, or cpu without OpenGL 4.3."
_LANE_B = "The lane under test: the same choices, or none. By default gpu; ort-fused without it; cpu with MODEL_B."
_MODEL = Argument(metavar="MODEL", help=f"An .onnx file, or `{DEMO}` for the built-in model.", show_default=False)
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
Command = Callable[..., None]


def model(model: Annotated[str, _MODEL]) -> Fields:
    return {"model": model}


def model_or_demo(model: Annotated[str, _MODEL] = DEMO) -> Fields:
    return {"model": model}


def one_lane(on: Annotated[str | None, Option("--on", metavar="BACKEND", help=_LANE)] = None) -> Fields:
    return {"a": LaneSpec.parse(on or GPU), "b": None, "lane_named": bool(on)}


def two_lanes(
    model_b: Annotated[
        str | None, Argument(metavar="MODEL_B", help="Its fp16, quantised or re-exported twin, for lane B.")
    ] = None,
    a: Annotated[str, Option("-a", metavar="BACKEND", help=f"The reference lane: {CHOICES}.")] = "cpu",
    b: Annotated[str | None, Option("-b", metavar="BACKEND", help=_LANE_B)] = None,
    tolerance: Annotated[
        float | None, Option(metavar="X", help="Relative error allowed in the outputs: 1e-3 in fp32, 1e-2 in fp16.")
    ] = None,
    node_tolerance: Annotated[
        float | None, Option(metavar="X", help="Local error allowed in a node: 1e-4 in fp32, 5e-3 in fp16.")
    ] = None,
) -> Fields:
    tested = None if b == "none" else LaneSpec.parse(b or default_b(twin=bool(model_b)))
    lanes = {"a": LaneSpec.parse(a), "b": tested, "model_b": model_b, "lane_named": bool(b)}
    return {**lanes, "tolerance": tolerance, "node_tolerance": node_tolerance}


def running(
    inputs: Annotated[Path | None, Option(metavar="FILE", help=_INPUTS)] = None,
    input: Annotated[list[str] | None, Option(metavar="NAME=FILE_OR_VALUE", help=_INPUT)] = None,
    prompt: Annotated[str | None, Option(metavar="TEXT|@FILE", help=_PROMPT)] = None,
    tokenizer: Annotated[Path | None, Option(metavar="FILE", help=_TOKENIZER)] = None,
    frames: Annotated[int | None, Option(metavar="N", min=1, help=_FRAMES)] = None,
    carry: Annotated[list[str] | None, Option(metavar="OUTPUT=INPUT", help=_CARRY)] = None,
    dim: Annotated[list[str] | None, Option(metavar="NAME=N", help="The size of a symbolic dimension.")] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="For generated inputs and random operators.")] = 0,
    memory: Annotated[str | None, Option(metavar="SIZE", help="Budget for past tensors, such as 512MB.")] = None,
) -> Fields:
    dims = _assignments("--dim", dim, "batch=2")
    for name, size in dims.items():
        if not size.isdecimal():
            raise InputError(f"--dim {name} must be a whole number, not {size!r}.")
    return {
        "inputs_file": inputs,
        "inputs": _assignments("--input", input, "image=photo.npy"),
        "prompt": prompt,
        "tokenizer": tokenizer and tokenizer.expanduser(),
        "frames": frames,
        "carry": _assignments("--carry", carry, "state_out=state_in"),
        "dims": {name: int(size) for name, size in dims.items()},
        "seed": seed,
        "memory": memory,
    }


def with_job(*groups: Callable[..., Fields]) -> Callable[[Command], Command]:
    """Replaces a command's first parameter, a Job, with the options of `groups`."""

    def decorate(command: Command) -> Command:
        shared = [inspect.signature(group).parameters for group in groups]

        def wrapped(**given: Any) -> None:
            from onnxscope.formats.files import tidy_up_on

            tidy_up_on(*endings.SIGNALS)
            fields: Fields = {}
            for group, names in zip(groups, shared, strict=True):
                fields |= group(**{name: given.pop(name) for name in names})
            command(Job(**fields), **given)

        own = list(inspect.signature(command).parameters.values())[1:]
        parameters = [*(parameter for names in shared for parameter in names.values()), *own]
        by_keyword = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
        wrapped.__signature__ = inspect.Signature(by_keyword)  # type: ignore[attr-defined]
        wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        wrapped.__doc__ = command.__doc__
        return wrapped

    return decorate


def _assignments(option: str, given: list[str] | None, example: str) -> dict[str, str]:
    found = {}
    for item in given or ():
        name, equals, value = (part.strip() for part in item.partition("="))
        if not (name and equals):
            raise InputError(f"{option} takes NAME=VALUE, as in {option} {example}, but was given {item!r}.")
        if name in found:
            raise InputError(f"{option} gives {name!r} twice.")
        found[name] = value
    return found
