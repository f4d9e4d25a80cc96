"""Steps as the window takes them. The graph folds a Constant into the nodes that use it, so none stops on one."""

from collections.abc import Callable

from onnxscope.debugger.stepper import Motion, Stepper

Move = Callable[[Stepper], Motion]


def step_over(stepper: Stepper) -> Motion:
    return _past_constants(stepper, stepper.step_over)


def step_into(stepper: Stepper) -> Motion:
    return _past_constants(stepper, stepper.step_into)


def step_back(stepper: Stepper) -> Motion:
    stepper.step_back()
    while _on_constant(stepper):
        stepper.step_back()
    return iter(())


def _past_constants(stepper: Stepper, step: Callable[[], Motion]) -> Motion:
    yield from step()
    while _on_constant(stepper) and not (stepper.hit or stepper.finished):
        yield from step()


def _on_constant(stepper: Stepper) -> bool:
    return stepper.current is not None and stepper.current.node.is_constant
