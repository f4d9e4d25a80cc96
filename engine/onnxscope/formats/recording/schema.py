"""Format 1 of `recording.json`. These classes are the file's layout, and nothing else depends on their shape.

Stored recordings must open in every later release. So never rename, retype or remove a field: add one with a default,
which older readers skip. Whatever they would misread needs a new format number, and a reader for each.
"""

from __future__ import annotations

from typing import Annotated, Literal, TypeAlias

import msgspec

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Amount = Annotated[float, msgspec.Meta(ge=0)]
Real: TypeAlias = int | float | Literal["nan", "inf", "-inf"]
"""JSON has no NaN. The extremes of an integer tensor stay whole numbers, exact past 2⁵³."""
LaneKey: TypeAlias = Literal["a", "b"]
Precision: TypeAlias = Literal["fp32", "tf32", "fp16", "bf16", "coarse"]
Placement: TypeAlias = Literal["cpu", "gpu", "host", "fallback", "supplied"]


class Entry(msgspec.Struct, omit_defaults=True):
    """A field at its default is not written, so the defaults are part of the format too."""


class Header(Entry):
    format: int
    writer: str = ""
    backends: dict[LaneKey, str] = {}


class TensorData(Entry, tag="tensor"):
    member: str


class SequenceData(Entry, tag="sequence"):
    items: list[Data]


class MapData(Entry, tag="map"):
    keys: list[int | str]
    values: TensorData


class EmptyData(Entry, tag="empty"):
    pass


Data: TypeAlias = TensorData | SequenceData | MapData | EmptyData


class Statistics(Entry):
    minimum: Real
    maximum: Real
    mean: Real
    deviation: Real
    nans: Count = 0
    positive_infs: Count = 0
    negative_infs: Count = 0
    zeros: Count = 0
    minimum_at: Count | None = None
    maximum_at: Count | None = None
    first_nonfinite_at: Count | None = None


class Summary(Entry):
    description: str
    element_type: Count | None = None
    """ONNX's number for it."""
    shape: list[Count] | None = None
    statistics: Statistics | None = None


class Part(Entry):
    axis: Count
    indices: list[Count]
    error: Real
    words: str
    worst_at: Count


class Difference(Entry):
    error: Real = 0.0
    max_abs: Real = 0.0
    cosine: Real = 1.0
    nonfinite: Count = 0
    unequal: Count = 0
    exact: bool = False
    worst_at: Count | None = None
    incomparable: str = ""
    part: Part | None = None
    tolerance: Amount | None = None


class Frame(Entry):
    """One level of the call stack."""

    node: Count
    body: str
    iteration: Count | None = None


class Side(Entry):
    summary: Summary
    data: Data | None = None
    """None if it was left out."""


class Tensor(Entry):
    name: str
    since: Count
    """How many steps are done when it comes to be."""
    lanes: dict[LaneKey, Side]
    stack: list[Frame] = []
    difference: Difference | None = None


class Run(Entry):
    """One lane's part in a step."""

    placement: Placement
    kernel_seconds: Amount
    outputs: list[Summary | None]
    compile_seconds: Amount = 0.0
    transfer_seconds: Amount = 0.0
    reason: str = ""
    shaders: list[Count] = []
    """Positions in the document's `shaders`."""
    new_nan: bool = False
    new_inf: bool = False


class Step(Entry):
    node: Count
    lanes: dict[LaneKey, Run]
    precision: Precision
    tolerance: Amount
    stack: list[Frame] = []
    local: Difference | None = None
    accumulated: Difference | None = None
    incoming: Difference | None = None
    differences: list[Difference | None] = []
    note: str = ""
    edited: bool = False
    frame: Count = 0


class Finding(Entry):
    nodes: list[Count]
    step: Count
    cause: str
    remedy: str = ""
    effect: Difference | None = None
    wrong: LaneKey | None = None


class Ranked(Entry):
    node: Count
    effect: Difference


class Sample(Entry):
    label: str
    error: Difference
    matches: bool
    top1: dict[str, tuple[Count, Annotated[int, msgspec.Meta(ge=1)]]] = {}
    """By output: the rows in which the lanes pick the same class, and all rows."""
    conclusive: bool = True


class FrameResult(Entry):
    error: Difference
    matches: bool
    divergence: Amount | None = None
    ids: dict[LaneKey, Count] = {}
    tokens: dict[LaneKey, str] = {}


class Coverage(Entry):
    outputs: Count = 0
    outputs_compared: Count = 0
    nodes: Count = 0
    nodes_checked: Count = 0
    gaps: list[str] = []


class Report(Entry):
    outputs: Annotated[dict[str, Difference], msgspec.Meta(min_length=1)]
    blame: list[Finding] = []
    amplified: Finding | None = None
    foreign: str = ""
    """What makes the outputs mismatch if no node does."""
    harmless: list[Finding] = []
    notes: list[str] = []
    confirmed: bool = True
    ranking: list[Ranked] = []
    unmatched: list[Count] = []
    samples: list[Sample] = []
    coverage: Coverage | None = None
    meanings: dict[str, str] = {}
    judged: dict[str, Difference] | None = None
    """Takes the place of `outputs`, which then only keep a reader that knows no parts or gaps from saying `match`."""
    frames: list[FrameResult] = []
    texts: dict[LaneKey, str] = {}


class Lane(Entry):
    backend: str
    device: str


class Inputs(Entry):
    values: dict[str, Data]
    seed: Count = 0
    generated: dict[str, str] = {}
    assumed: dict[str, int] = {}
    remarks: list[str] = []
    tokenizer: TensorData | None = None
    """The bytes of its `tokenizer.json`."""
    rates: dict[str, Annotated[int, msgspec.Meta(ge=1)]] = {}


class View(Entry):
    """Where the window was. A reader ignores what does not fit the run."""

    cursor: Count
    node: Count | None = None
    step: Count | None = None
    """The selection."""
    tensor: str = ""
    tensor_step: Count | None = None
    """The tensor on show, and the step whose node it belongs to."""
    pinned: bool = False


class Document(Entry):
    model: str
    lanes: dict[LaneKey, Lane]
    precision: Precision
    tolerance: Amount
    inputs: Inputs
    limit_bytes: Count
    steps: list[Step]
    tensors: list[Tensor]
    shaders: list[str] = []
    warnings: list[str] = []
    edits: list[str] = []
    failure: str = ""
    """Why lane B stopped early."""
    complete: bool = True
    """False if it was saved before the last node had run."""
    report: Report | None = None
    view: View | None = None
