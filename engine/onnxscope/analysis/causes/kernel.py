"""The two lanes compute different things from the same operands."""

from onnxscope import text
from onnxscope.analysis import operands, referee
from onnxscope.analysis.causes import structure
from onnxscope.analysis.causes.case import Case, Words
from onnxscope.debugger import LaneName


def explain(case: Case) -> Words:
    (a, b), gap = case.values(), case.gap
    computed = case.computation(case.b_inputs) or "the result"
    size = text.count(gap.nonfinite, "NaN or inf element") if gap.nonfinite else f"local error {gap}"
    size = gap.part.words if gap.part else size
    cause = f"disagrees on equal inputs ({size}): {computed}{operands.place(case.index)} is {a} in A and {b} in B."
    wrong, sentence = None, ""
    if not case.hidden():
        truth = referee.result(case.node, case.a_inputs, case.output)
        wrong, sentence = referee.decide(truth, case.expected, case.actual, case.differ)
    return Words(f"{cause}{structure.described(case)}{sentence}", where_to_look(case, wrong or "b"), wrong)


def where_to_look(case: Case, name: LaneName = "b") -> str:
    stepper, op = case.stepper, case.node.op
    lane = stepper.lanes[name]
    if stepper.feeds.generated and not all(each.can.any_inputs for each in stepper.lanes.values()):
        flag = text.control("--inputs")
        return f"The inputs were generated. Unless the dump was made from them, first give its own with {flag}."
    if not lane.matching:
        return f"Check the {op} kernel of {lane.name}."
    hidden = [str(node) for node in case.hidden() if not set(node.outputs).isdisjoint(case.node.inputs)]
    before = f", and the unmatched nodes before it, from {text.some(hidden, 2)} back" if hidden else ""
    return f"Check how {'model B' if lane.can.reruns else lane.name} computes this {op}{before}."
