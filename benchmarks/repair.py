"""`fix-quant` on real twins, beside NNCF. Prints the table of docs/quantised.md.

    python benchmarks/repair.py [CASE...] [--nncf PYTHON] [--smol FOLDER] [--keep FOLDER]

Each tool gets the same samples. Every figure is then measured here, by plain onnxruntime, on others that neither saw.
`resnet` needs scikit-image for its photographs. `smol` needs FOLDER/fp32 and FOLDER/int4, as onnxruntime-genai
builds them for HuggingFaceTB/SmolLM2-135M-Instruct. PYTHON is an interpreter that has nncf, onnx and onnxruntime.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.path.insert(0, str(Path(__file__).parent.parent))

import numpy as np
import onnx
import onnxruntime
from peers import header, judged, median, row, seconds
from PIL import Image
from tokenizers import Tokenizer

from tests.support import quantised, real_models

Feeds = dict[str, np.ndarray]
TOLERANCE = 0.05
SENTENCES = Path(__file__).with_name("sentences.txt").read_text().splitlines()
PHOTOS = ["astronaut.png", "coffee.png", "rocket.jpg", "ihc.png", "chelsea.png", "motorcycle_left.png", "retina.jpg"]
INTEGER_PRODUCTS = {"DynamicQuantizeMatMul", "MatMulInteger", "MatMulIntegerToFloat", "MatMulNBits", "QGemm"}
INTEGER_PRODUCTS |= {"ConvInteger", "QLinearConv", "QLinearMatMul"}


@dataclass(frozen=True)
class Figures:
    errors: list[float]
    """Of each sample."""
    divergence: float
    size: int
    share: float
    """Of the original's size."""
    integers: float
    latency: float


@dataclass(frozen=True)
class Case:
    title: str
    model: Path
    twin: Path
    given: list[Feeds]
    unseen: list[Feeds]
    target: str
    met: Callable[[Figures, Figures, float], bool]
    """From the twin's figures, the mended model's and the seconds that it took."""
    growth: float | None = None
    """If set, `--max-size` is this many times the twin's."""
    peer: bool = False


def sentences() -> list[Feeds]:
    tokenizer = Tokenizer.from_file(str(real_models.download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")))
    tokenizer.no_padding()
    rows = (np.array([tokenizer.encode(sentence).ids]) for sentence in SENTENCES)
    return [{"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids} for ids in rows]


def close_and_small(_: Figures, after: Figures, __: float) -> bool:
    return max(after.errors) <= TOLERANCE and after.share <= 0.3


def minilm(folder: Path, _: argparse.Namespace) -> Case:
    def met(before: Figures, after: Figures, time: float) -> bool:
        return close_and_small(before, after, time) and after.integers >= 0.6 and time < 120

    model, twin, samples = real_models.minilm()[0], real_models.minilm_int8()[0], sentences()
    target = "error 5%, size 0.30, 60% in integers, within 120 s"
    return Case("MiniLM, published", model, twin, samples[::2], samples[1::2], target, met, peer=True)


def minilm_static(folder: Path, _: argparse.Namespace) -> Case:
    model, samples = real_models.minilm()[0], sentences()
    onnx.save(quantised.quantised(model, samples[::2], "QDQ"), twin := folder / "twin.onnx")
    return Case("MiniLM, static QDQ", model, twin, samples[::2], samples[1::2], "error 5%, size 0.30", close_and_small)


def resnet(folder: Path, _: argparse.Namespace) -> Case:
    import skimage.data

    random = np.random.default_rng(0)

    def crop(name: str) -> Feeds:
        photo = Image.open(Path(skimage.data.data_dir, name)).convert("RGB")
        side = int(min(photo.size) * random.uniform(0.5, 1))
        left, top = (int(random.integers(length - side + 1)) for length in photo.size)
        pixels = np.asarray(photo.resize((224, 224), box=(left, top, left + side, top + side))) / 255
        normal = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        return {"pixel_values": np.ascontiguousarray(normal.transpose(2, 0, 1)[None], np.float32)}

    model = real_models.exported("resnet50")[0]
    given, unseen = ([crop(name) for name in PHOTOS * 3] for _ in range(2))
    onnx.save(quantised.quantised(model, given, "QDQ"), twin := folder / "twin.onnx")
    return Case("ResNet-50, static QDQ", model, twin, given, unseen, "error 5%", mended, peer=True)


def mended(_: Figures, after: Figures, __: float) -> bool:
    return max(after.errors) <= TOLERANCE


def detector(folder: Path, _: argparse.Namespace) -> Case:
    *models, samples = quantised.detector(12)
    for model, name in zip(models, ("model.onnx", "twin.onnx"), strict=True):
        onnx.save(model, folder / name)
    paths = folder / "model.onnx", folder / "twin.onnx"
    return Case("detector head, its scores", *paths, samples[:6], samples[6:], "error 5%", mended)


def smol(_: Path, options: argparse.Namespace) -> Case:
    def met(before: Figures, after: Figures, _: float) -> bool:
        return after.divergence <= before.divergence / 2 and after.size <= 1.25 * before.size

    model, twin = (options.smol / name / "model.onnx" for name in ("fp32", "int4"))
    tokenizer = Tokenizer.from_file(str(model.with_name("tokenizer.json")))
    decoder = json.loads(model.with_name("genai_config.json").read_text())["model"]["decoder"]
    names = [each.name for each in onnx.load(model, load_external_data=False).graph.input]
    empty, samples = np.zeros((1, decoder["num_key_value_heads"], 0, decoder["head_size"]), np.float32), []
    for start in range(0, len(SENTENCES), 2):
        ids = np.array([tokenizer.encode(" ".join(SENTENCES[start : start + 2])).ids])
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "position_ids": np.arange(ids.size)[None]}
        samples.append({name: known.get(name, empty) for name in names})
    target = "half the KL, at 1.25× the twin's size"
    return Case("SmolLM2-135M, int4", model, twin, samples[::2], samples[1::2], target, met, 1.25)


CASES = {"minilm": minilm, "minilm-static": minilm_static, "resnet": resnet, "detector": detector, "smol": smol}


def file_size(path: Path) -> int:
    return sum(each.stat().st_size for each in (path, path.with_name(f"{path.name}.data")) if each.exists())


def multiplications(path: Path, feeds: Feeds, folder: Path, kinds: set[str], *, fused: bool) -> int:
    """By the kernels that onnxruntime really runs, and the shapes that its profiler gives them."""
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED if fused else levels.ORT_DISABLE_ALL
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    options.add_session_config_entry("session.disable_prepacking", "1")
    session, total = onnxruntime.InferenceSession(path, options), 0
    session.run(None, feeds)
    for event in json.loads(Path(session.end_profiling()).read_text()):
        if (kind := event.get("args", {}).get("op_name")) in kinds:
            inputs, outputs = (
                [next(iter(x.values())) for x in event["args"][f"{io}_type_shape"]] for io in ("input", "output")
            )
            depth = math.prod(inputs[3 if kind == "QLinearConv" else 1][1:]) if "Conv" in kind else inputs[0][-1]
            total += math.prod(outputs[0]) * depth
    return total


def measure(case: Case, path: Path, folder: Path) -> Figures:
    def log_softmax(scores: np.ndarray) -> np.ndarray:
        return scores - np.logaddexp.reduce(scores, -1, keepdims=True)

    original, session = (onnxruntime.InferenceSession(each) for each in (case.model, path))
    errors, divergences, first = [], [], case.unseen[0]
    for feeds in case.unseen:
        a, b = (each.run(None, feeds)[0].astype(np.float64) for each in (original, session))
        a, b = (a[:, 4:], b[:, 4:]) if "boxes" in feeds else (a, b)
        errors.append(float(np.linalg.norm(b - a) / np.linalg.norm(a)))
        divergences += (np.exp(a := log_softmax(a)) * (a - log_softmax(b))).sum(-1).ravel().tolist()
    integers = multiplications(path, first, folder, INTEGER_PRODUCTS, fused=True)
    total = multiplications(case.model, first, folder, {"Conv", "Gemm", "MatMul"}, fused=False)
    latency, size = median(15, lambda: seconds(lambda: session.run(None, first))), file_size(path)
    share = size / file_size(case.model)
    return Figures(errors, float(np.mean(divergences)), size, share, integers / total if total else math.nan, latency)


def show(case: Case, title: str, found: Figures, time: str = "", verdict: str = "") -> None:
    error = f"{max(found.errors):.1%} ({np.mean(found.errors):.1%})" + f", KL {found.divergence:.3f}" * bool(
        case.growth
    )
    size = f"{found.size / 2**20:.1f} MB ({found.share:.3f})" if found.size > 2**20 else f"{found.size} B"
    integers = "" if math.isnan(found.integers) else f"{found.integers:.0%}"
    row(title, error, size, integers, f"{found.latency * 1e3:.3g} ms", time, verdict)


def run(case: Case, folder: Path, options: argparse.Namespace) -> None:
    def timed(command: list[object], log: str) -> tuple[float, int | None]:
        """The seconds and the exit status, which is None if it ran out of time."""
        statuses: list[int] = []
        with (folder / log).open("w") as file:
            settings = {"stdout": file, "stderr": subprocess.STDOUT, "timeout": options.patience}
            try:
                time = seconds(lambda: statuses.append(subprocess.call(list(map(str, command)), **settings)))
            except subprocess.TimeoutExpired:
                return options.patience, None
        return time, statuses[0]

    (samples := folder / "samples").mkdir(exist_ok=True)
    for number, feeds in enumerate(case.given):
        np.savez(samples / f"{number:02}.npz", **feeds)
    show(case, f"**{case.title}**", before := measure(case, case.twin, folder))
    target = ["--max-size", int(case.growth * before.size)] if case.growth else ["--tolerance", TOLERANCE]
    ours = [
        sys.executable,
        "-m",
        "onnxscope_app",
        "fix-quant",
        case.model,
        case.twin,
        "--inputs",
        samples,
        *target,
        "-o",
    ]
    tools = {"fix-quant": ours} if options.ours else {}
    if case.peer and options.nncf:
        tools["NNCF"] = [options.nncf, Path(__file__).with_name("repair_nncf.py"), case.model, samples, TOLERANCE]
    for name, command in tools.items():
        time, status = timed([*command, folder / f"{name}.onnx"], f"{name}.log")
        if status == 0:
            after = measure(case, folder / f"{name}.onnx", folder)
            show(case, name, after, *judged(f"{time:.0f} s", case.target, case.met(before, after, time)))
        else:
            ending = "stopped" if status is None else f"exit status {status}"
            row(name, ending, "", "", "", *judged(f"{time:.0f} s", case.target, False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--nncf", metavar="PYTHON")
    parser.add_argument("--only-nncf", dest="ours", action="store_false")
    parser.add_argument("--smol", type=Path, metavar="FOLDER")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to leave the models and each tool's output")
    parser.add_argument("--patience", type=float, default=3600, metavar="SECONDS", help="for each tool")
    options = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    header("model", "error: worst (mean)", "size (of fp32)", "in integers", "latency", "time", "target")
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.cases or [name for name in CASES if name != "smol" or options.smol]:
            (folder := (options.keep or Path(temporary)) / name).mkdir(parents=True, exist_ok=True)
            run(CASES[name](folder, options), folder, options)


if __name__ == "__main__":
    main()
