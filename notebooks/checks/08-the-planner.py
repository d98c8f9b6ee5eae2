"""Chapter 08: The planner."""

from collections.abc import Mapping
from math import ceil, prod
from typing import Any

import numpy as np
from numpy.random import Generator

import convlab as cl
from convlab.exercises import Answer, Wrong, exercise, expect_on_all

MARGIN = 0.1  # how much slower than the planner a partition may be
IN_GROUPING, OUT_GROUPING = 16, 8
SPLITS = ("rows", "columns", "ins", "outs")
_ADVICE = {
    "compute": "Use all the tiles you can, in even chunks, and keep each tile's rows long.",
    "exchange": "Count the inputs and weights that each tile must fetch.",
    "reduce": "Splitting ins leaves partial sums to send and add.",
}


@exercise("8.1", "The splits worth trying")
def useful_splits(answer: Answer, random: Generator) -> None:
    def by_rounding_down(size: int) -> list[int]:
        return [n for n in range(1, size + 1) if n == 1 or size // n < size // (n - 1)]

    cases = [(size,) for size in (10, 1, 7, *random.integers(11, 60, 8).tolist())]
    mistakes = {
        "A split need not divide evenly: its last chunk may be short.": lambda size: [
            ways for ways in range(1, size + 1) if size % ways == 0
        ],
        "The largest chunk sets the time, so round the chunk size up.": by_rounding_down,
        "Splitting `size` ways is useful too.": lambda size: _useful(size)[:-1],
        "A split of 1, which cuts nothing, is useful too.": lambda size: _useful(size)[1:],
        "List them in rising order, and list the splits, not their chunks.": lambda size: _useful(
            size
        )[::-1],
        "Return them as a list, in rising order.": lambda size: set(_useful(size)),
        "Not every split helps: 6 ways leaves 10 in chunks of 2, as 5 ways did.": lambda size: (
            range(1, size + 1)
        ),
    }
    hint = "Keep a split only if its largest chunk is smaller than that of the split before."
    expect_on_all(answer, _useful, cases, "useful_splits", hint, mistakes)


def _useful(size: int) -> list[int]:
    """For each length of chunk, the fewest chunks that cover `size`."""
    return sorted({ceil(size / chunk) for chunk in range(1, size + 1)})


@exercise("8.2", "The memory of a tile")
def tile_bytes(answer: Answer, random: Generator) -> None:
    def total(
        rows: int, columns: int, kernel: int, ins: int, outs: int, *, halo: int = 1, sums: int = 4
    ) -> int:
        more = halo * (kernel - 1)
        operands = (rows + more) * (columns + more) * ins + kernel**2 * ins * outs
        return 2 * operands + sums * rows * columns * outs

    drawn = random.integers((2, 2, 2, 1, 1), (15, 29, 6, 5, 5), (10, 5))
    cases = [tuple(case) for case in (drawn * (1, 1, 1, IN_GROUPING, OUT_GROUPING)).tolist()]
    mistakes = {
        "The input block includes a halo of kernel - 1 on each axis.": lambda *case: total(
            *case, halo=0
        ),
        "Partial sums are floats, of 4 bytes each.": lambda *case: total(*case, sums=2),
        "The tile holds its partial sums too.": lambda *case: total(*case, sums=0),
        "That counts numbers, not bytes.": lambda *case: total(*case, sums=2) // 2,
        "The halo is kernel - 1 wide, not kernel.": lambda r, c, k, i, o: (
            total(r, c, k, i, o) + 2 * i * (r + c + 2 * k - 1)
        ),
        "The tile holds its weights too.": lambda r, c, k, i, o: (
            total(r, c, k, i, o) - 2 * k * k * i * o
        ),
        "The kernel has kernel × kernel taps.": lambda r, c, k, i, o: (
            total(r, c, k, i, o) - 2 * (k * k - k) * i * o
        ),
        "Inputs and weights are halves, of 2 bytes each.": lambda *case: 2 * total(*case, sums=2),
    }
    hint = "Add up three blocks: the input with its halo, the weights, and the partial sums."
    expect_on_all(answer, total, cases, "tile_bytes", hint, mistakes)


@exercise("8.3", "Write a planner")
def partition(answer: Answer, random: Generator) -> str:
    ratios = []
    for size, kernel, ins, outs, tiles in _layers(random):
        arguments = (size, kernel, ins, outs, tiles)
        chosen = _checked(answer(*arguments), *arguments)
        layer = cl.convolution(
            (size + kernel - 1,) * 2, kernel, in_channels=ins, out_channels=outs, dtype="half"
        )
        yours, best = _planned(layer, tiles, chosen), _planned(layer, tiles, {})
        zeros = np.zeros(layer.input_shape), np.zeros(layer.weights_shape)
        ratios.append(cl.simulate(yours, *zeros).cycles / cl.simulate(best, *zeros).cycles)
        if ratios[-1] > 1 + MARGIN:
            phase = cl.difference(best, yours).deciding_phase
            raise Wrong(
                f"partition{arguments} gave {chosen}. The simulator estimates that to be "
                f"{ratios[-1] - 1:.0%} slower than the planner's splits, and the margin is "
                f"{MARGIN:.0%}. You lose most in {phase}. {_ADVICE.get(str(phase), '')}".strip()
            )
    return (
        f"On {len(ratios)} unseen layers, the simulator estimates {np.mean(ratios):.2f} times the "
        f"planner's cycles on average, and {max(ratios):.2f} times at worst."
    )


def _layers(random: Generator) -> list[tuple[int, int, int, int, int]]:
    """Each kind has its own way to go wrong: too little field, too few channels, odd tiles."""
    kinds = [  # lowest and highest size, in groupings, out groupings and tiles
        ((12, 2, 4, 12), (20, 4, 8, 20)),
        ((30, 1, 1, 14), (44, 1, 2, 24)),
        ((5, 8, 2, 24), (7, 12, 3, 40)),
        ((6, 1, 12, 24), (10, 2, 16, 48)),
        ((13, 2, 3, 50), (19, 4, 6, 90)),
    ]
    drawn = (random.integers(*ends, endpoint=True).tolist() for ends in kinds)
    return [
        (size, int(random.choice((3, 5))), ins * IN_GROUPING, outs * OUT_GROUPING, tiles)
        for size, ins, outs, tiles in drawn
    ]


def _checked(
    chosen: Any, size: int, kernel: int, ins: int, outs: int, tiles: int
) -> dict[str, int]:
    case = f"partition{size, kernel, ins, outs, tiles} gave {chosen!r:.100}"
    if not isinstance(chosen, Mapping) or set(chosen) != set(SPLITS):
        raise Wrong(f"{case}, but should give a dict with the keys {', '.join(SPLITS)}.")
    counts = (size, size, ins // IN_GROUPING, outs // OUT_GROUPING)
    units = ("rows", "columns", f"groupings of {IN_GROUPING}", f"groupings of {OUT_GROUPING}")
    for name, count, unit in zip(SPLITS, counts, units):
        useful = _useful(count)
        if chosen[name] not in useful:
            raise Wrong(f"{case}, but the useful splits of {name} ({count} {unit}) are {useful}.")
    if prod(chosen.values()) > tiles:
        raise Wrong(f"{case}, which needs {prod(chosen.values())} tiles: the splits multiply.")
    return {name: int(chosen[name]) for name in SPLITS}


def _planned(layer: cl.ConvParams, tiles: int, chosen: dict[str, int]) -> cl.Plan:
    """The best plan with these splits, among only those choices that the student has too."""
    return cl.plan(
        layer,
        cl.Target.named("mk2", tiles=tiles),
        {"disableTransformations": True, "availableMemoryProportion": 1},
        method="AMP",
        in_channels_per_group=IN_GROUPING,
        out_channels_per_group=OUT_GROUPING,
        kernel_split=(1, 1),
        field_split=(chosen["rows"], chosen["columns"]) if chosen else None,
        in_channel_split=chosen.get("ins"),
        out_channel_split=chosen.get("outs"),
    )
