"""Why candidates were turned away, kept in case that no plan is left at all."""

from enum import IntEnum

from convlab._support.errors import ConvLabError


class Hurdle(IntEnum):
    """The tests that a candidate must pass, in order."""

    REWRITE = 0
    METHOD = 1
    GROUPING = 2
    TILE_REWRITE = 3
    SPLIT = 4
    TILES = 5


class Obstacles:
    """The candidates that got furthest come closest to what the user meant, so they explain."""

    def __init__(self) -> None:
        self._furthest = Hurdle.REWRITE
        self._reasons: dict[str, str] = {}

    def note(self, hurdle: Hurdle, source: str, reason: str) -> None:
        """Keep the first reason from each source: the least rewritten candidate comes first."""
        if hurdle > self._furthest:
            self._furthest, self._reasons = hurdle, {}
        if hurdle == self._furthest:
            self._reasons.setdefault(source, reason)

    def reasons(self) -> str:
        return "; ".join(list(dict.fromkeys(self._reasons.values()))[:5])

    def error(self) -> ConvLabError:
        return ConvLabError(
            f"planConstraints cannot be met: {self.reasons()}. Change or drop the constraint"
        )
