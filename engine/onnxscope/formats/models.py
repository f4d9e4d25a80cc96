"""The models that onnxscope writes: a fix, and a test case."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

import onnx
from onnx import external_data_helper, numpy_helper

from onnxscope.analysis.extract import Case
from onnxscope.analysis.half.fix import Fix, find_fix
from onnxscope.errors import InputError
from onnxscope.formats.files import check, explaining, unfinished, writing
from onnxscope.inputs import Feeds
from onnxscope.model import Model

INLINE_BYTES = 3 << 29
"""A protobuf ends at 2 GB. Weights larger than this in all go to a file of their own."""
DATA_SET = "test_data_set_0"

Progress = Callable[[str], None]


def write_fix(
    model: Model,
    inputs: Mapping[str, Feeds],
    path: Path,
    tolerance: float | None = None,
    progress: Progress = lambda _: None,
) -> Fix:
    """Finds and verifies a fix. It is written unless its `failure` says why it is none."""
    check_model_path(path)
    fix = find_fix(model, inputs, tolerance, progress)
    if not fix.failure:
        write_model(fix.proto, path)
    return fix


def write_case(make: Callable[[], Case], folder: Path) -> Case:
    """`model.onnx` and `test_data_set_0/`, as in ONNX's own tests. `make` is called once the folder is found fit."""
    model, data = folder / "model.onnx", folder / DATA_SET
    if taken := [path.name for path in (model, _data_file(model), data) if path.exists()]:
        raise InputError(f"{folder} already has a {taken[0]}. Choose a new folder.")
    if folder.is_file():
        raise InputError(f"Cannot write {folder}: it is a file.")
    case = make()
    with explaining(folder):
        new = data if folder.exists() else folder
        data.mkdir(parents=True)
    with unfinished(new):
        for role, values in (("input", case.inputs), ("output", case.outputs)):
            for number, (name, value) in enumerate(values.items()):
                encode = numpy_helper.from_list if isinstance(value, list) else numpy_helper.from_array
                with writing(data / f"{role}_{number}.pb") as file:
                    file.write(encode(value, name).SerializeToString())
        write_model(case.proto, model)
    return case


def check_model_path(path: Path) -> None:
    """Refuses what `write_model` would. Call it before the search for a fix."""
    check(path, _data_file(path))


def write_model(proto: onnx.ModelProto, path: Path) -> None:
    """If the weights are too large for one file, `proto` is changed to point to `PATH.data`."""
    tensors = [attribute.t for node in proto.graph.node for attribute in node.attribute if attribute.HasField("t")]
    sizes = [(tensor, len(tensor.raw_data)) for tensor in (*proto.graph.initializer, *tensors)]
    with writing(path) as file, ExitStack() as stack:
        if sum(size for _, size in sizes) > INLINE_BYTES:
            data = stack.enter_context(writing(_data_file(path)))
            for tensor in (tensor for tensor, size in sizes if size >= 1024):
                offset = data.tell() + data.write(bytes(-data.tell() % 4096))  # aligned, to be memory-mapped
                length = data.write(tensor.raw_data)
                external_data_helper.set_external_data(tensor, _data_file(path).name, offset, length)
                tensor.ClearField("raw_data")
        file.write(proto.SerializeToString())
        file.flush()  # a full disk must show before either file takes its name


def _data_file(path: Path) -> Path:
    return path.parent / f"{path.name}.data"
