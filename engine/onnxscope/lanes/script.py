"""What feeds each frame of a series, apart from the states, which every lane carries for itself."""

from collections.abc import Mapping

import numpy as np

from onnxscope.inputs import Feeds
from onnxscope.inputs.series import Series
from onnxscope.tensors import Value


class Script:
    """One lane writes it as it goes, with the tokens that it chooses. The others follow, and so stay comparable."""

    def __init__(self, feeds: Feeds, series: Series) -> None:
        self.feeds, self.series = feeds, series
        self._frames: list[Mapping[str, Value]] = [feeds.values]

    def __getitem__(self, frame: int) -> Mapping[str, Value]:
        """An input that is as it was, in the frame before or at an earlier writing, is the same object."""
        return self._frames[frame]

    def write(self, frame: int, logits: Value) -> None:
        """`logits` are those of the frame before."""
        before, old = self._frames[frame - 1], self._frames[frame] if frame < len(self._frames) else {}
        new = self.series.following(frame, before, logits)
        kept = {name: old[name] for name, value in new.items() if name in old and np.array_equal(old[name], value)}  # type: ignore[arg-type]
        self._frames[frame : frame + 1] = [{**before, **new, **kept}]
