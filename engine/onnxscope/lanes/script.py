"""What feeds each frame of a series, apart from the states, which every lane carries for itself."""

from collections.abc import Mapping, Sequence

import numpy as np

from onnxscope.inputs.series import Series
from onnxscope.tensors import Value


class Script:
    """One lane writes it as it goes, with the tokens that it chooses. The others follow, and so stay comparable."""

    def __init__(self, series: Series, frames: Sequence[Mapping[str, Value]]) -> None:
        self.series, self._frames = series, list(frames)

    def until(self, frame: int) -> "Script":
        """A copy that another lane may write on from there."""
        return Script(self.series, self._frames[: frame + 1])

    def __getitem__(self, frame: int) -> Mapping[str, Value]:
        """An input that is as it was, in the frame before or at an earlier writing, is the same object."""
        return self._frames[frame]

    def write(self, frame: int, logits: Value) -> None:
        """`logits` are those of the frame before."""
        before, old = self._frames[frame - 1], self._frames[frame] if frame < len(self._frames) else {}
        new = self.series.following(frame, before, logits)
        kept = {name: old[name] for name, value in new.items() if name in old and np.array_equal(old[name], value)}  # type: ignore[arg-type]
        self._frames[frame : frame + 1] = [{**before, **new, **kept}]
