"""Steps as the window takes them. The graph folds a Constant into the nodes that use it, so none stops on one."""

from collections.abc import Callable

from onnxscope.debugger.run import Motion, Run


def step_over(run: Run) -> Motion:
    return _past_constants(run, run.step_over)


def step_into(run: Run) -> Motion:
    return _past_constants(run, run.step_into)


def step_back(run: Run) -> Motion:
    run.step_back()
    while _on_constant(run):
        run.step_back()
    return iter(())


def _past_constants(run: Run, step: Callable[[], Motion]) -> Motion:
    yield from step()
    while _on_constant(run) and not (run.hit or run.finished):
        yield from step()


def _on_constant(run: Run) -> bool:
    return run.current is not None and run.current.node.is_constant
