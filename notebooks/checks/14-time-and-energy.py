"""Chapter 14: Time and energy."""

from collections.abc import Sequence
from itertools import product
from math import ceil, inf

import numpy as np
from numpy.random import Generator

import convlab as cl
from convlab.exercises import Answer, Wrong, exercise, expect_on_all

Menus = Sequence[Sequence[tuple[int, int]]]


@exercise("14.1", "The least time")
def least_cycles(answer: Answer, random: Generator) -> None:
    def case(computing: int, moving: int) -> tuple[int, ...]:
        peak, bandwidth = 64 * int(random.integers(4, 40)), 4 * int(random.integers(2, 30))
        return computing * peak + 16, moving * bandwidth + 2, peak, bandwidth

    def right(macs: int, moved: int, peak: int, bandwidth: int) -> float:
        return max(macs / peak, moved / bandwidth)

    short, long = random.integers((10, 200), (100, 900)).tolist()
    cases = [case(short, long), case(long, short), case(long, 2 * long), case(3 * long, long)]
    mistakes = {
        "The roofline lets computing and moving overlap, so their times do not add.": (
            lambda macs, moved, peak, bandwidth: macs / peak + moved / bandwidth
        ),
        "The lower speed is the longer time: wait for the slower of the two.": (
            lambda macs, moved, peak, bandwidth: min(macs / peak, moved / bandwidth)
        ),
        "The bytes take time too.": lambda macs, moved, peak, bandwidth: macs / peak,
        "The MACs take time too.": lambda macs, moved, peak, bandwidth: moved / bandwidth,
        "That is the roof, in MACs a cycle. How long do all the MACs take at that speed?": (
            lambda *case: case[0] / right(*case)
        ),
        "Do not round: divide with /.": lambda *case: int(right(*case)),
        "Do not round up.": lambda *case: ceil(right(*case)),
    }
    hint = "Work out the cycles for the MACs alone, and for the bytes alone."
    expect_on_all(answer, right, cases, "least_cycles", hint, mistakes)


def _batch(ins: int, outs: int, ridge: float, size: int = 2) -> float:
    gained = ins * outs - ridge * size * (ins + outs)  # by each item, towards paying for weights
    return ceil(ridge * size * ins * outs / gained) if gained > 0 else inf


@exercise("14.2", "Batch up to the ridge")
def batch_for_ridge(answer: Answer, random: Generator) -> None:
    def case(low: int, high: int, ridge: int) -> tuple[int, int, int]:
        while True:  # a batch that lands exactly on the ridge would test only rounding error
            ins, outs = random.integers(low, high, 2).tolist()
            gained = ins * outs - 2 * ridge * (ins + outs)
            if gained and 2 * ridge * ins * outs % gained:
                return ins, outs, ridge

    cases = [case(900, 4000, ridge) for ridge in (8, 60, 150)] + [case(300, 500, 50)]
    mistakes = {
        "The inputs and outputs are bytes too, and they grow with the batch.": (
            lambda ins, outs, ridge: 2 * ridge
        ),
        "Every value is two bytes.": lambda ins, outs, ridge: _batch(ins, outs, ridge, size=1),
        "That batch falls just short of the ridge. Round up.": (lambda *case: _batch(*case) - 1),
    }
    hint = (
        "Write the intensity of a batch: its MACs, over the bytes of weights, inputs and outputs."
    )
    expect_on_all(answer, _batch, cases, "batch_for_ridge", hint, mistakes)
    # Powers of two land on the ridge with no rounding error.
    hint = "A batch that is exactly on the ridge is enough: round up only a fraction."
    expect_on_all(answer, _batch, [(512, 512, 64)], "batch_for_ridge", hint)
    hint = "Each item brings bytes of its own, so intensity has a ceiling. Is the ridge above it?"
    expect_on_all(answer, _batch, [case(20, 90, 100), case(100, 200, 600)], "batch_for_ridge", hint)


@exercise("14.3", "Meet the deadline cheaply")
def choose_plans(answer: Answer, random: Generator) -> str:
    for number in range(24):
        menus = [_made_up_menu(random) for _ in range(2 + number % 3)]
        # Every other deadline is met exactly by the best choice.
        deadline = _between_extremes(menus, random.uniform(0.15, 0.7))
        _judge(answer, menus, _totals(menus, _best(menus, deadline))[0] if number % 2 else deadline)
    menus = [_real_menu(kernel, channels) for kernel, channels in ((3, 32), (1, 64), (3, 16))]
    fastest = _totals(menus, [menu.index(min(menu)) for menu in menus])
    spent = _judge(answer, menus, 2 * fastest[0])
    return (
        f"Given twice the least time, three real layers take {1 - spent / fastest[1]:.0%} less "
        "energy on your plans than on the fastest."
    )


def _made_up_menu(random: Generator) -> list[tuple[int, int]]:
    cycles = np.sort(random.choice(np.arange(1, 40), 4, replace=False)) * random.integers(1, 5)
    picojoules = np.sort(random.choice(np.arange(10, 99), 4, replace=False))[::-1]
    return [(int(cycles[place]), int(picojoules[place])) for place in random.permutation(4)]


def _real_menu(kernel: int, channels: int) -> list[tuple[int, int]]:
    layer = cl.convolution((14, 14), kernel, in_channels=channels, out_channels=32, dtype="half")
    plans = [cl.plan(layer, cl.Target.named("mk2", tiles=tiles)) for tiles in (4, 16, 64, 256)]
    return [(plan.cycles, round(cl.energy(plan).picojoules)) for plan in plans]


def _between_extremes(menus: Menus, share: float) -> int:
    least, most = (sum(pick(menu)[0] for menu in menus) for pick in (min, max))
    return round(least + share * (most - least))


def _totals(menus: Menus, chosen: Sequence[int]) -> tuple[int, int]:
    cycles, picojoules = zip(*(menu[place] for menu, place in zip(menus, chosen)))
    return sum(cycles), sum(picojoules)


def _best(menus: Menus, deadline: int) -> Sequence[int]:
    every = product(*(range(len(menu)) for menu in menus))
    in_time = (chosen for chosen in every if _totals(menus, chosen)[0] <= deadline)
    return min(in_time, key=lambda chosen: _totals(menus, chosen)[1])


def _judge(answer: Answer, menus: Menus, deadline: int) -> int:
    """Return the energy of the student's choice, if no other is better."""
    got = answer([list(menu) for menu in menus], deadline)
    case = f"choose_plans({menus}, {deadline}) gave {got!r:.80}"
    chosen = list(got) if isinstance(got, list | tuple | np.ndarray) else []
    if len(chosen) != len(menus) or not all(
        isinstance(place, int | np.integer) and 0 <= place < len(menu)
        for place, menu in zip(chosen, menus)
    ):
        raise Wrong(f"{case}. Return one position for each menu, counting from 0.")
    cycles, picojoules = _totals(menus, chosen)
    if cycles > deadline:
        raise Wrong(
            f"{case}, which takes {cycles:,} cycles. The deadline is for all layers together."
        )
    best_cycles, least = _totals(menus, _best(menus, deadline))
    if picojoules > least:
        hint = (
            "Time that one layer saves, another can spend, so choose them together: try every way."
        )
        if all(menu[place] == min(menu) for menu, place in zip(menus, chosen)):
            hint = "Those are the fastest plans. Finishing early earns nothing."
        elif best_cycles == deadline:
            hint += " Finishing exactly at the deadline is in time."
        raise Wrong(f"{case}, which takes {picojoules:,} pJ where {least:,} would do. {hint}")
    return picojoules
