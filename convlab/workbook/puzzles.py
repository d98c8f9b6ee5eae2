"""Tile puzzles: exercises whose answer is a program for `run_tiles`, scored against par."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from convlab._support import ConvLabError, Drawable, some
from convlab.exercises import Answer, Correct, Exercise, NotTried, Wrong, exercise
from convlab.planner import Target
from convlab.simulator.tile_programs import Memories, TileRun, run_tiles
from convlab.views.pictures.tile_runs import draw_outputs
from convlab.workbook.checking import find

MEASURES = ("cycles", "bytes received", "peak bytes")
UNSEEN_CASES = 4


class Task(NamedTuple):
    """A puzzle at one size, with its data."""

    start: Memories
    end: Memories  # what else the tiles hold by then does not matter
    hint: str | Callable[[Answer], str] = ""  # for wrong outputs
    rule: Callable[[TileRun], str] = lambda run: ""  # says what a run does that it may not


@dataclass(eq=False, repr=False)
class Puzzle(Drawable):
    title: str
    deal: Callable[..., Mapping[str, Any]]
    drawn: Mapping[str, int]  # the sizes of the example
    scored: Mapping[str, int]
    unseen: Mapping[str, Sequence[int]]  # the choices for each size
    par: tuple[int, int, int]
    limit: int = Target().bytes_per_tile

    chip = property(lambda puzzle: Target.named("mk2", bytes_per_tile=puzzle.limit))

    def task(self, scored: bool = False) -> Task:
        return Task(**self.deal(np.random.default_rng(0), **self.scored if scored else self.drawn))

    def run(self, program: Answer, scored: bool = False) -> TileRun:
        """Run a program on the example in the picture, or at the size that is scored."""
        return run_tiles(program, self.task(scored).start, self.chip)

    def check(self, answer: Answer, random: Generator) -> Correct:
        self._attempt(answer, self.task(), "In the example")
        choices = [np.resize(random.permutation(n), UNSEEN_CASES) for n in self.unseen.values()]
        unseen = [dict(zip(self.unseen, map(int, sizes))) for sizes in zip(*choices)]
        for sizes in (*unseen, self.scored):
            run = self._attempt(answer, Task(**self.deal(random, **sizes)), _case(sizes))
        score: dict[str, float] = {}
        words = []
        amounts = run.cycles, int(run.trace.received.sum()), run.peak_bytes
        for measure, amount, par in zip(MEASURES, amounts, self.par):
            score |= {measure: amount, f"par {measure}": par}
            against = f"{abs(amount - par):,} {'over' if amount > par else 'under'} "
            words.append(f"{amount:,} {measure} ({against * (amount != par)}par)")
        return Correct(f"{_case(self.scored)}: {', '.join(words)}.", run, score)

    def _attempt(self, answer: Answer, task: Task, case: str) -> TileRun:
        try:
            run = run_tiles(answer, task.start, self.chip)
        except ConvLabError as error:
            raise Wrong(f"{case}: {error}.") from None
        if not run.cycles and list(map(set, run.memories)) == list(map(set, task.start)):
            raise NotTried
        side = isqrt(len(task.start)) if "side" in self.drawn else 0
        for tile, (got, end) in enumerate(zip(run.memories, task.end, strict=True)):
            for name, shape in zip(end, map(np.shape, end.values())):
                if name not in got or got[name].shape != shape:
                    found = f"its shape is {got[name].shape}" if name in got else "it has none"
                    hint = f"{case}, tile {tile} needs {name!r} of shape {shape}, but {found}."
                    raise Wrong(hint, draw_outputs(run, task.end, None, side))
        masks = [
            {n: _differ(got[n], end[n]) for n in end} for got, end in zip(run.memories, task.end)
        ]
        if wrong := [tile for tile, mask in enumerate(masks) if any(map(np.any, mask.values()))]:
            hint = task.hint if isinstance(task.hint, str) else task.hint(answer)
            where = f"{case}, outputs are wrong on tile{'s' * (len(wrong) > 1)} {some(wrong)}."
            raise Wrong(f"{where} {hint}".strip(), draw_outputs(run, task.end, masks, side))
        event, tile = divmod(int(run.trace.live.argmax()), len(task.start))
        excess = (
            f"tile {tile} needs {run.peak_bytes:,} bytes in step {event // 2}, over the limit of "
            f"{self.limit:,}. Work on smaller pieces, and free each with pop or del."
        )
        if complaint := task.rule(run) or excess * (not run.fits):
            raise Wrong(f"{case}, the outputs are right, but {complaint}", run)
        return run

    def __repr__(self) -> str:
        par = ", ".join(f"{amount:,} {measure}" for amount, measure in zip(self.par, MEASURES))
        limit = f" A tile holds only {self.limit:,} bytes." * (self.limit != Puzzle.limit)
        return f"Par, {_case(self.scored).replace('W', 'w', 1)}: {par}.{limit}"


def _case(sizes: Mapping[str, int]) -> str:
    return "With " + ", ".join(f"{name}={size}" for name, size in sizes.items())


def _differ(got: Any, wanted: Any) -> Any:
    """Integers must be met exactly, and other numbers to the precision of a long sum."""
    largest = np.abs(wanted).max(initial=0, where=np.isfinite(wanted))
    slack = largest / 1e4 + 1e-30 if largest.dtype.kind == "f" else 0.1
    return ~np.isclose(got, wanted, rtol=0, atol=slack)


def tile_puzzle(number: str, title: str, **terms: Any) -> Callable[[Callable], Exercise]:
    """Make a puzzle of the function below, which deals out a `Task` as a dict. See `Puzzle`."""

    def define(deal: Callable) -> Exercise:
        made = Puzzle(title, deal, **terms)
        check = wraps(deal)(lambda answer, random: made.check(answer, random))
        vars(check)["puzzle"] = made
        return exercise(number, title)(check)

    return define


def puzzle(number: str) -> Puzzle:
    """A puzzle, such as "18.1". It draws its example, and can `run` a program on it."""
    check = find(number, sys._getframe(1).f_globals).check
    if not hasattr(check, "puzzle"):
        raise ConvLabError(f"exercise {number} is not a tile puzzle; use cl.check")
    return check.puzzle
