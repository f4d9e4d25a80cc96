"""ONNX's node conformance cases. `python -m tests.support.conformance [--on BACKEND] PATTERN` runs some by hand."""

import argparse
import re
import warnings
from functools import cache

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import onnxscope
from tests.support.graphs import assert_same


@cache
def cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return {case.name: case for case in load_model_tests(kind="node")}


def check(case, on, strict):
    """Raises OnnxscopeError if the case is refused, and AssertionError if a value is wrong."""
    for feeds, outputs in data_of(case):
        results = onnxscope.run(case.model, feeds, on=on, strict=strict)
        for info, expected in zip(case.model.graph.output, outputs, strict=True):
            _compare(results[info.name], expected, case)


def outcome(case, on, strict):
    """`passes`, `refused` or `differs`, and the message."""
    try:
        check(case, on, strict)
    except (onnxscope.OnnxscopeError, AssertionError) as error:
        return "differs" if isinstance(error, AssertionError) else "refused", " ".join(str(error).split())[:220]
    return "passes", ""


def data_of(case):
    """Each set of feeds, with the outputs that it should give."""
    for inputs, outputs in case.data_sets:
        yield (
            {info.name: _value(x) for info, x in zip(case.model.graph.input, inputs, strict=False)},
            _value([*outputs]),
        )


def _value(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return [_value(item) for item in value]
    return value if value is None else np.asarray(value)


def _compare(actual, expected, case):
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        assert isinstance(actual, list) and len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            _compare(*pair, case)
    else:
        # ONNX's own runner allows bfloat16 two units in the last place.
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        assert_same(actual, expected.astype(object) if expected.dtype.kind == "U" else expected, rtol, case.atol)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("pattern", help="a regular expression, searched for in the cases' names")
    parser.add_argument("--on", default="gpu")
    parser.add_argument("--fallback", action="store_true")
    options = parser.parse_args()
    chosen = [case for name, case in cases().items() if re.search(options.pattern, name)]
    failed = 0
    for case in chosen:
        verdict, message = outcome(case, options.on, not options.fallback)
        if verdict != "passes":
            failed += 1
            print(case.name, verdict, message)
    print(f"{len(chosen) - failed} of {len(chosen)} pass")


if __name__ == "__main__":
    main()
