"""Why a plan won, and what else there was. Each answer is a few more searches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple

import numpy as np

from convlab._support import ConvLabError, Drawable, require, whole_number
from convlab.planner.methods import METHODS
from convlab.planner.methods.base import Method
from convlab.planner.plan import Plan, found_by
from convlab.planner.planning import best_plan
from convlab.planner.request.options import NO_LIMIT
from convlab.planner.request.request import Request
from convlab.planner.rewriting.rewrites import EXPANSIONS, CombineGroups, Rewrite, SwapOperands
from convlab.planner.schedule.scheme import Form
from convlab.planner.schedule.steps import PHASES
from convlab.planner.search.search import Goal, Search


@dataclass(frozen=True, repr=False)
class Difference(Drawable):
    """Two plans side by side."""

    first: Plan
    second: Plan

    @property
    def phases(self) -> dict[str, int]:
        """How many more cycles the second plan spends, in each phase that either has."""
        first, second = self.first.phases, self.second.phases
        names = (name for name in PHASES if name in first or name in second)
        return {name: second.get(name, 0) - first.get(name, 0) for name in names}

    @property
    def deciding_phase(self) -> str | None:
        """Where the slower plan loses most, or None if they take equally long."""
        sign, phases = np.sign(self.second.cycles - self.first.cycles), self.phases
        return max(phases, key=lambda name: sign * phases[name]) if sign else None

    def summary(self) -> str:
        """The second plan against the first, in a phrase."""
        if not self.second.fits:
            nor = ", and nor does the first" * (not self.first.fits)
            return f"too big: it does not fit{nor}"
        if not self.first.fits:
            return "the only one that fits: the first does not fit"
        gap = self.second.cycles - self.first.cycles
        if not gap:
            return "just as fast"
        amount = f"{abs(gap):,} cycles {'slower' if gap > 0 else 'faster'}"
        percentage = f" ({abs(gap) / self.first.cycles:.0%})" if self.first.cycles else ""
        return f"{amount}{percentage}, mostly in {self.deciding_phase}"

    def rows(self) -> list[tuple[str, str, str]]:
        """A heading, and what each plan has under it."""
        first, second = (
            plan.choices()
            | {"tiles": f"{plan.tiles_used:,}"}
            | {name: f"{plan.phases.get(name, 0):,}" for name in self.phases}
            | {"estimated cycles": f"{plan.cycles:,}", "peak bytes": f"{plan.peak_bytes:,}"}
            for plan in (self.first, self.second)
        )
        return [(heading, first[heading], second[heading]) for heading in first]

    def __repr__(self) -> str:
        width = max(len(first) for _, first, _ in self.rows()) + 3
        lines = [f"{heading:<18}{first:<{width}}{second}" for heading, first, second in self.rows()]
        return "\n".join([*lines, f"The second is {self.summary()}."])


class Rival(NamedTuple):
    """The best plan that makes one choice differently, or why there is none."""

    choice: str  # such as "HMAC" or "without swapOperands"
    plan: Plan | None
    lost_in: str | None  # a phase, or "memory"; None unless it exists and is worse
    reason: str


@dataclass(frozen=True, repr=False)
class Rivals(Drawable):
    plan: Plan
    rivals: tuple[Rival, ...]

    def __iter__(self) -> Iterator[Rival]:
        return iter(self.rivals)

    def __getitem__(self, choice: str) -> Rival:
        return {rival.choice: rival for rival in self}[choice]

    def __repr__(self) -> str:
        lines = [f"  {rival.choice:<33}{rival.reason}" for rival in self]
        return "\n".join([f"Rivals of {self.plan.headline()}", *lines])


@dataclass(frozen=True, repr=False)
class Curve(Drawable, Sequence[Plan]):
    """The best plans as memory or tiles vary, and the plan that was asked about."""

    plan: Plan
    against: str  # "memory" or "tiles"
    plans: tuple[Plan, ...]

    @property
    def amounts(self) -> list[int]:
        """Each plan's peak bytes, or the tiles that its target has."""
        return [each.peak_bytes if self.against == "memory" else each.target.tiles for each in self]

    def __getitem__(self, index: Any) -> Any:
        return self.plans[index]

    def __len__(self) -> int:
        return len(self.plans)

    def __repr__(self) -> str:
        heading = "peak bytes" if self.against == "memory" else "tiles"
        lines = [
            f"{amount:>16,}{each.cycles:>18,}{'' if each.fits else '  does not fit'}"
            for amount, each in zip(self.amounts, self)
        ]
        return "\n".join([f"{heading:>16}{'estimated cycles':>18}", *lines])


def difference(first: Plan, second: Plan) -> Difference:
    """Set any two plans side by side."""
    for plan in (first, second):
        require(Plan, plan, "convlab.plan")
    return Difference(first, second)


def rivals(plan: Plan) -> Rivals:
    """The best plan with each other method, and with each rewrite turned the other way.

    Rivals have the plan's options, but are free of its constraints.
    """
    require(Plan, plan, "convlab.plan")
    if plan.is_empty:
        return Rivals(plan, ())
    request = plan.request.with_options(plan_constraints={})
    goals = {name: _Only(method=name) for name in METHODS if name != plan.method}
    for kind in (SwapOperands, *EXPANSIONS, CombineGroups):
        is_wanted = not plan.scheme.form.has(kind)
        goals[f"{'with' if is_wanted else 'without'} {kind.name}"] = _Only(None, (kind,), is_wanted)
    return Rivals(plan, tuple(_rival(plan, request, *each) for each in goals.items()))


def frontier(plan: Plan, points: int = 10) -> Curve:
    """Plans that nothing beats on both cycles and memory, from the smallest to the fastest.

    Both ends are found, and the fastest plan under `points` limits between them.
    """
    require(Plan, plan, "convlab.plan")
    points = whole_number("points", points)
    free = plan.request.with_options(available_memory_proportion=NO_LIMIT)
    smallest, fastest = best_plan(free, 0), best_plan(free, inf)
    rooms = np.geomspace(max(smallest.peak_bytes, 1), max(fastest.peak_bytes, 1), points + 2)
    found = [smallest, *(best_plan(free, round(room)) for room in rooms[1:-1]), fastest]
    distinct = {each.peak_bytes: each.under(plan.request) for each in found}
    return Curve(plan, "memory", tuple(distinct.values()))


def scaling(plan: Plan, tiles: Iterable[int] | None = None) -> Curve:
    """The best plan, free of constraints, for each tile count: by default, powers of two."""
    require(Plan, plan, "convlab.plan")
    request, most = plan.request.with_options(plan_constraints={}), plan.target.tiles
    if tiles is None:
        tiles = sorted({most, *(2**power for power in range(most.bit_length()))})
    requests = (replace(request, target=request.target.replace(tiles=count)) for count in tiles)
    return Curve(plan, "tiles", tuple(map(best_plan, requests)))


@dataclass
class _Only(Goal):
    """Plans with this method, if one is named, and with or without these rewrites."""

    method: str | None
    kinds: tuple[type[Rewrite], ...] = ()
    is_wanted: bool = False

    def admits(self, form: Form, method: Method) -> bool:
        return self.method in (None, method.name) and form.has(*self.kinds) == self.is_wanted


def _rival(plan: Plan, request: Request, choice: str, goal: Goal) -> Rival:
    search = Search(request, request.target.tiles, goal)
    try:
        rival = found_by(search)
    except ConvLabError:
        rule = search.obstacles.reasons() or "the rewrite does not apply to this layer"
        return Rival(choice, None, None, f"impossible: {rule}")
    if not rival.fits:
        lost_in = "memory" if plan.fits or rival.peak_bytes > plan.peak_bytes else None
        return Rival(choice, rival, lost_in, f"does not fit: needs {rival.need()}")
    if not plan.fits:
        return Rival(choice, rival, None, "fits, where this plan does not fit")
    gap = Difference(plan, rival)
    lost_in = gap.deciding_phase if rival.cycles > plan.cycles else None
    return Rival(choice, rival, lost_in, gap.summary())
