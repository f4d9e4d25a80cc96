"""A real decoder over 32 frames: its tokens beside onnxruntime-genai's, a late fault, time and memory. Prints a table.

    python benchmarks/decoder.py FOLDER --genai PYTHON
    python benchmarks/decoder.py --billion      steps seeded weights on the GPU; needs no download

FOLDER has fp32, fp16 and int4, as onnxruntime-genai builds them for SmolLM2-135M-Instruct; docs/language.md
has the commands. PYTHON is an interpreter that has onnxruntime-genai.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from operator import itemgetter
from pathlib import Path
from time import perf_counter

import numpy as np
import onnx
from peers import header, judged, row
from tokenizers import Tokenizer

import onnxscope

sys.path.append(str(Path(__file__).parents[1]))
from tests.support import decoders

PROMPT, FRAMES = "The lighthouse keeper counted every ship", 32
RUNS, BUDGET = 3, 512 << 20
FAULT = "/model/layers.7/attn/GroupQueryAttention"
GENERATE = """
import json, resource, sys, time
start = time.perf_counter()
import onnxruntime_genai as genai
folder, ids, frames = sys.argv[1], json.loads(sys.argv[2]), int(sys.argv[3])
config = genai.Config(folder)
config.clear_providers()
model = genai.Model(config)
settings = genai.GeneratorParams(model)
settings.set_search_options(do_sample=False, max_length=len(ids) + frames, repetition_penalty=1.0)
generator = genai.Generator(model, settings)
generator.append_tokens(ids)
while not generator.is_done():
    generator.generate_next_token()
spent, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
print(json.dumps([generator.get_sequence(0)[len(ids):].tolist(), spent, peak]))
"""


def compare(*words: object) -> tuple[dict, float, int]:
    """The report, the seconds and the peak bytes of the whole command."""
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, "-m", "onnxscope_app", "compare", *words, "--prompt", PROMPT, "--json", f"{folder}/r"]
        start = perf_counter()
        child = subprocess.Popen(list(map(str, line)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        usage = os.wait4(child.pid, 0)[2]
        return json.loads(Path(folder, "r").read_bytes()), perf_counter() - start, usage.ru_maxrss << 10


def real(folder: Path, genai: str) -> None:
    paths = {form: folder / form / "model.onnx" for form in ("fp32", "fp16", "int4")}
    ids, spent, peaks = Tokenizer.from_file(str(folder / "fp32" / "tokenizer.json")).encode(PROMPT).ids, {}, {}
    for form, path in paths.items():
        line = [genai, "-c", GENERATE, str(path.parent), json.dumps(ids), str(FRAMES)]
        runs = [json.loads(subprocess.check_output(line).splitlines()[-1]) for _ in range(RUNS)]
        theirs, spent[form], peaks[form] = min(runs, key=itemgetter(1))
        ours = [frame["ids"]["a"] for frame in compare(path, "-b", "cpu", "--frames", FRAMES)[0]["frames"]]
        same = next((n for n, pair in enumerate(zip(ours, theirs, strict=True)) if len({*pair}) > 1), FRAMES)
        row(f"{form}: tokens equal to genai's", f"the first {same}", "", *judged("", f"all {FRAMES}", same == FRAMES))
        report = compare(path)[0]
        fallbacks = sum(node["placement"]["b"] == "fallback" for node in report["nodes"])
        told = f"{report['verdict']}, {fallbacks} fallbacks"
        row(f"{form}: the prompt on `gpu`", told, "", *judged("", "no fallback", not fallbacks))

    for form, frames in (("fp16", FRAMES), ("int4", 1)):
        words = paths["fp32"], paths[form], "--frames", frames
        _, seconds, peak = min((compare(*words) for _ in range(RUNS)), key=itemgetter(1))
        work = f"fp32 against {form}, {f'{frames} frames' if frames > 1 else 'the prompt, with blame'}"
        if frames > 1:
            ratio = seconds / (peer := spent["fp32"] + spent[form])
            row(
                work, f"{seconds:.1f} s", f"genai, both models {peer:.1f} s", *judged(f"{ratio:.1f}×", "4×", ratio <= 4)
            )
        else:
            row(work, f"{seconds:.1f} s", "", *judged("", "25 s", seconds <= 25))
        weights = sum(paths[each].with_suffix(".onnx.data").stat().st_size for each in ("fp32", form))
        beside = f"weights {weights >> 20:,} MB; genai, both models {peaks['fp32'] + peaks[form] >> 20:,} MB"
        for budget, used in ((0, peak), (BUDGET, compare(*words, "--memory", BUDGET)[2])):
            most = int(1.3 * weights) + budget
            verdict = judged(f"{used / weights:.2f}× the weights", f"{most >> 20:,} MB", used <= most)
            row(f"its peak memory, budget {budget >> 20} MB", f"{used >> 20:,} MB", beside, *verdict)

    # Last, as a child's peak memory starts at its parent's.
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(decoders.spoil_rotation(onnx.load(paths["fp32"]), FAULT, 20), twin := Path(scratch, "twin.onnx"))
        report, due = compare(paths["fp32"], twin, "--frames", FRAMES)[0], 21 - len(ids)
    found = report["first_bad_frame"], report["blame"]
    told = f"frame {found[0]}, {', '.join(found[1])}"
    row("a wrong rotation from position 20", told, "", *judged("", f"frame {due}", found == (due, [FAULT])))


def billion() -> None:
    with tempfile.TemporaryDirectory() as folder, Path(folder, "weights").open("wb") as file:

        def store(name: str, array: np.ndarray) -> onnx.TensorProto:
            if array.size < 1024:
                return onnx.numpy_helper.from_array(array, name)
            kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=kind, data_location=1)
            for key, value in (("location", "weights"), ("offset", file.tell()), ("length", array.nbytes)):
                tensor.external_data.add(key=key, value=str(value))
            file.write(array.tobytes())
            return tensor

        sizes = {"layers": 22, "heads": 32, "kv_heads": 4, "size": 64, "inner": 5632, "words": 32_000}
        path = decoders.save(decoders.decoder(**sizes, store=store), Path(folder))
        file.flush()
        start, steps = perf_counter(), []
        with onnxscope.Debugger(path, prompt=decoders.PROMPT, frames=4) as debugger:
            while not debugger.finished:
                debugger.step()
                steps.append(perf_counter() - start - sum(steps))
            report = debugger.report()
        work = f"{file.tell() / 4e9:.2f} billion parameters, 4 frames, `cpu` against `gpu`"
        times = f"{sum(steps):.1f} s; a step takes a median of {np.median(steps) * 1e3:.1f} ms"
        row(work, times, report.devices["b"], f"{report.verdict}, {len(report.fallbacks)} fallbacks", "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--genai", metavar="PYTHON", default=sys.executable)
    parser.add_argument("--billion", action="store_true")
    given = parser.parse_args()
    header("work", "onnxscope", "peer", "result", "target")
    billion() if given.billion else real(given.folder, given.genai)
