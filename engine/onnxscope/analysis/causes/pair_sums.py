"""One lane has what onnxruntime gives on a processor where its 8-bit products saturate."""

from contextlib import closing, suppress

import numpy as np

from onnxscope.analysis import operands
from onnxscope.analysis.causes.case import Case, Words
from onnxscope.backends.cpu import pairs
from onnxscope.backends.cpu.runtime import Refused, Runtime
from onnxscope.debugger import LaneName
from onnxscope.tensors import Array


def explain(case: Case) -> Words | None:
    node, values = case.node, case.a_inputs[: len(case.node.inputs)]
    if not pairs.at_risk(node, values):
        return None
    with suppress(Refused), closing(Runtime()) as runtime:
        plain = runtime.run(node, values)[0]
        results: dict[LaneName, Array] = {"b": case.actual, "a": case.expected}
        wrong = next((lane for lane, result in results.items() if np.array_equal(result, plain[case.output])), None)
        if wrong and pairs.exact(runtime, node, values, plain):
            a, b = case.values()
            cause = (
                f"saturates in lane {wrong.upper()}, as a processor without VNNI adds pairs of 8-bit products in 16 "
                f"bits: the result{operands.place(case.index)} is {a} in A and {b} in B."
            )
            return Words(cause, pairs.REMEDY, wrong)
    return None
