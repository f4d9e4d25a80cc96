"""Mends in the order in which they pay: each takes away the most harm for its cost."""

from collections.abc import Collection, Iterable

from onnxscope.analysis.repair.quant.mends import Plan, Weights
from onnxscope.analysis.repair.quant.options import Option, Options
from onnxscope.analysis.repair.quant.sites import Site

_NEGLIGIBLE = 0.03
"""All the sites and steps that are passed over have at most this share of the harm that is aimed for."""


class Path:
    """It is worked out only as far as it is asked for. A later step on a site takes the place of an earlier one."""

    def __init__(self, options: Options, aim: float, room: int | None) -> None:
        """`room` is the bytes that may be added. Without it, half of the quantised weights may go back to float."""
        self.options, self._room = options, room
        self.steps: list[Option] = []
        self._current = dict(options.kept)
        self._least = _NEGLIGIBLE * min(aim, self.harm(())) / len(options.kept)
        for site, kept in options.kept.items():
            if kept.harm > self._least:
                options.examine(site)

    def chosen(self, steps: Collection[Option]) -> dict[Site, Option]:
        wanted = set(steps)
        return {step.site: step for step in self.steps if step in wanted}

    def plan(self, steps: Collection[Option]) -> Plan:
        return {site: step.mend for site, step in self.chosen(steps).items()}

    def harm(self, steps: Collection[Option]) -> float:
        return sum(option.harm for option in (self.options.kept | self.chosen(steps)).values())

    def reach(self, harm: float, least: int = 0) -> int:
        """How many steps bring the harm down to this, but `least` at any rate. All there are, if it cannot be done."""
        current, count = dict(self.options.kept), 0
        while count < least or sum(option.harm for option in current.values()) > harm:
            if count == len(self.steps) and not self._extend():
                break
            current[self.steps[count].site] = self.steps[count]
            count += 1
        return count

    def _extend(self) -> bool:
        while best := max(self._open(), key=self._worth, default=None):
            if best.measured:
                self._current[best.site] = best
                self.steps.append(best)
                return True
            self.options.measure(best)
        return False

    def _worth(self, option: Option) -> tuple[float, float]:
        now = self._current[option.site]
        return (now.harm - option.harm) / max(option.cost - now.cost, 1e-9), -option.cost

    def _open(self) -> Iterable[Option]:
        size = sum(option.size for option in self._current.values())
        floats = sum(site.elements for site, each in self._current.items() if each.mend.weights is Weights.FLOAT)
        half, left = (
            sum(site.elements for site in self._current) / 2,
            sum(not each.exact for each in self._current.values()),
        )
        for site, options in self.options.offered.items():
            now = self._current[site]
            for option in options:
                if now.harm - option.harm <= self._least or (option.exact and left == 1):
                    continue
                if self._room is not None:
                    yield from [option] * (size - now.size + option.size <= self._room)
                elif option.mend.weights is not Weights.FLOAT or floats + site.elements <= half:
                    yield option
