"""The steps that a program can have, in the order in which they run."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

PHASES = ("transpose", "rearrange", "exchange", "compute", "reduce", "serial", "cast", "update")
MOST_STAGES = 3


class Step(NamedTuple):
    """Something that all tiles do at once, before they wait for each other."""

    name: str
    kind: str  # "exchange", "compute" or "reduce"
    phase: str  # the heading under which its cycles are itemised


DILATE = Step("dilate input", "compute", "rearrange")
BROADCAST = Step("broadcast input", "exchange", "exchange")
SLICE = Step("slice operands", "compute", "serial")
SEND = Step("send operands", "exchange", "exchange")
CAST_OPERANDS = Step("cast operands", "compute", "cast")
CONVOLVE = Step("convolve", "compute", "compute")
STORE = Step("store slice", "compute", "serial")
ACCUMULATE = Step("accumulate", "reduce", "serial")
CAST_RESULT = Step("cast result", "compute", "cast")
WRITE_ZEROS = Step("write zeros", "compute", "rearrange")
UPDATE = Step("update weights", "compute", "update")


@cache
def rearranging(tensor: str, is_transpose: bool = False) -> tuple[Step, Step]:
    verb = "transpose" if is_transpose else "rearrange"
    return Step(f"move {tensor}", "exchange", verb), Step(f"{verb} {tensor}", "compute", verb)


@cache
def reducing(stage: int) -> tuple[Step, Step]:
    suffix = f", stage {stage + 1}" if stage else ""
    return (
        Step(f"send partials{suffix}", "exchange", "reduce"),
        Step(f"add partials{suffix}", "reduce", "reduce"),
    )


_REDUCTION = [step for stage in range(MOST_STAGES) for step in reducing(stage)]
IN_LOOP = (SLICE, SEND, CAST_OPERANDS, CONVOLVE, *_REDUCTION, ACCUMULATE, STORE)


def by_phase(costs: Iterable[tuple[Step, int]]) -> dict[str, int]:
    """Add up the cycles of steps, for each phase that has any."""
    totals = dict.fromkeys(PHASES, 0)
    for step, cycles in costs:
        totals[step.phase] += int(cycles)
    return {phase: cycles for phase, cycles in totals.items() if cycles}


def in_order(first: str, second: str, result: str) -> list[Step]:
    """Every step that a program might have, given the names of its three tensors."""
    before = [DILATE, *rearranging(first), *rearranging(second, True), *rearranging(second)]
    return [*before, BROADCAST, *IN_LOOP, CAST_RESULT, WRITE_ZEROS, *rearranging(result), UPDATE]
