"""The search for a few measures that together bring the outputs within a bound."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Generic, TypeVar

from onnxscope.analysis.repair.samples import Sample
from onnxscope.analysis.subsets import smallest
from onnxscope.tensors import Difference
from onnxscope.tensors.difference import worst

Measure = TypeVar("Measure", bound=Hashable)


class Trials(Generic[Measure]):
    """No set of measures is tried twice on a sample."""

    def __init__(self, samples: Sequence[Sample], attempt: Callable[[frozenset[Measure], Sample], Difference]) -> None:
        self.samples = samples
        self._attempt = attempt
        self._errors: dict[tuple[frozenset[Measure], Sample], Difference] = {}
        self._hard: list[Sample] = []
        """Those that some choice has failed on. Only these take part in choosing; the rest check the choice."""

    def __len__(self) -> int:
        return len(self._errors)

    def settle(
        self, first: Collection[Measure], choose: Callable[[], Collection[Measure]], bound: float
    ) -> Collection[Measure]:
        """Chooses again whenever a further sample fails, until all pass or the choice fails on the hard ones."""
        chosen = first
        while failed := self.first_failure(chosen, bound):
            self._hard = [failed, *(sample for sample in self._hard if sample is not failed)]
            chosen = choose()
            if not self.passes(chosen, bound):
                break
        return chosen

    def prune(
        self,
        required: Collection[Measure],
        optional: Sequence[Measure],
        bound: float,
        most: int,
        hopeful: Callable[[Collection[Measure]], bool] = lambda _: True,
    ) -> set[Measure]:
        """Drops what it can in `most` trials, from the front first. A set that is not `hopeful` is not tried."""
        limit = len(self) + most * len(self._hard)

        def holds(some: Collection[Measure]) -> bool:
            measures = [*required, *some]
            return len(self) < limit and hopeful(measures) and self.passes(measures, bound)

        return {*required, *(() if holds(()) else smallest(optional, holds))}

    def first_failure(self, measures: Collection[Measure], bound: float) -> Sample | None:
        return next((sample for sample in self.samples if not self.error(measures, sample).within(bound)), None)

    def passes(self, measures: Collection[Measure], bound: float) -> bool:
        return all(self.error(measures, sample).within(bound) for sample in self._hard)

    def worst(self, measures: Collection[Measure], bound: float) -> Difference:
        return worst((self.error(measures, sample) for sample in self.samples), bound)

    def error(self, measures: Collection[Measure], sample: Sample) -> Difference:
        if (key := (frozenset(measures), sample)) not in self._errors:
            self._errors[key] = self._attempt(*key)
        return self._errors[key]
