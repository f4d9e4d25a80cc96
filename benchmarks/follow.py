"""Plants seeded faults in real models, and follows each back from the worst element of an output. Prints a table.

python -m benchmarks.follow [--models NAME...] [--faults N] [--seed N] [-b LANE]

Needs the development install with its `export` extra. Each case is also printed as it ends, on standard error.
"""

import argparse
import statistics
import sys

import onnx

from tests.support import real_models, tracing

MODELS = {
    "ResNet-50": lambda: real_models.exported("resnet50"),
    "MiniLM": real_models.minilm,
    "DINOv2": lambda: real_models.exported("dinov2"),
    "ShuffleNet": lambda: real_models.classic("shufflenet"),
    "SqueezeNet": lambda: real_models.classic("squeezenet"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--faults", type=int, default=20, help="for each model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-b", default="cpu", help="the lane that runs the faulty model")
    given = parser.parse_args()
    print("| model | faults | reached | longest path | median time | longest time |\n" + "| --- " * 6 + "|")
    for name in given.models:
        source, feeds = MODELS[name]()
        model = source if isinstance(source, onnx.ModelProto) else onnx.load(source)
        cases = []
        for trail in tracing.trails(model, feeds, given.faults, given.seed, given.b):
            cases.append((trail.reached, len(trail.path.hops), trail.seconds))
            said = f"{trail.kind} in {trail.node} ({trail.seconds:.2f} s): {trail.path.ending}"
            print(f"{'' if trail.reached else 'MISSED '}{name} {said}", file=sys.stderr, flush=True)
        reached, hops, seconds = zip(*cases, strict=True)
        times = f"{statistics.median(seconds):.2f} s | {max(seconds):.2f} s"
        print(f"| {name} | {len(cases)} | {sum(reached)} | {max(hops)} nodes | {times} |", flush=True)


if __name__ == "__main__":
    main()
