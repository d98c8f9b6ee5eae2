"""Chapter 10: Multi-convolutions."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations, pairwise

import numpy as np
from numpy.random import Generator

import convlab as cl
from convlab.exercises import Answer, Wrong, exercise, expect, expect_on_all

Cost = Callable[[int], int]
TARGET = cl.Target.named("mk2", tiles=16)


@exercise("10.1", "Price a parallel plan")
def parallel_cycles(answer: Answer, random: Generator) -> None:
    cases = [(np.array([[1, 5], [4, 3]]),)]
    cases += [(random.integers(1, 99, (count, 4)),) for count in (2, 3, 3, 5)]
    mistakes = {
        "That is the serial plan: here they run at the same time.": lambda table: table.sum(),
        "They wait for each other after every step, not only at the end.": lambda table: table.sum(
            axis=1
        ).max(),
        "A row is a convolution, and a column is a step.": lambda table: table.max(axis=1).sum(),
        "That is the longest step alone. Steps follow one another.": lambda table: table.max(),
        "Those are the lengths of the steps. Now add them up.": lambda table: table.max(axis=0),
        "A step waits for its slowest convolution, not for an average one.": lambda table: (
            table.mean(axis=0).sum()
        ),
    }
    hint = "How long does each step last?"
    expect_on_all(
        answer, lambda table: table.max(axis=0).sum(), cases, "parallel_cycles", hint, mistakes
    )


@exercise("10.2", "Many layers, one call")
def all_at_once(answer: Answer, random: Generator) -> None:
    for groups in ((1, 1), (1, 1, 1), (1, 3, 2)):
        batch, ins, outs, spare = random.integers(2, 5, 4).tolist()
        one = cl.ConvParams(3 + spare, 3, batch=batch, in_channels=ins, out_channels=outs)
        _try_layers(answer, [one.replace(groups=count) for count in groups], random)


def _try_layers(answer: Answer, layers: list[cl.ConvParams], random: Generator) -> None:
    xs = [random.integers(-9, 10, layer.input_shape) for layer in layers]
    ws = [random.integers(-9, 10, layer.weights_shape) for layer in layers]
    calls = 0

    def convolve(x: np.ndarray, w: np.ndarray) -> np.ndarray:
        nonlocal calls
        calls += 1
        whole = layers[0].replace(groups=len(w))
        if (np.shape(x), np.shape(w)) != (whole.input_shape, whole.weights_shape):
            raise Wrong(
                f"convolve cannot take x of shape {np.shape(x)} with w of shape {np.shape(w)}. "
                "Join the inputs along their channels, and the weights along their groups"
            )
        return cl.reference.forward(whole, x, w)

    got = answer(xs, ws, convolve)
    if calls != 1:
        raise Wrong(f"You called convolve {calls} times. Join the operands, and call it once.")
    if not isinstance(got, list | tuple) or len(got) != len(layers):
        raise Wrong(f"Return a list with an output for each of the {len(layers)} layers.")
    for number, (y, own, x, w) in enumerate(zip(got, layers, xs, ws)):
        case = f"For layers with {[layer.groups for layer in layers]} groups, output {number}"
        hint = "Cut the channels of y: a layer has w.shape[0] * w.shape[1] of them."
        expect(y, cl.reference.forward(own, x, w), case, hint)


@exercise("10.3", "Share out the tiles")
def share_out(answer: Answer, random: Generator) -> str:
    for count in (2, 3, 3, 4, 4):
        costs = [_made_up_cost(random) for _ in range(count)]
        _best_shares(answer, costs, 2 * int(random.integers(10, 16)))
    layers = [
        cl.convolution((size, size), kernel, in_channels=32, out_channels=32, dtype="half")
        for size, kernel in zip(random.permutation([8, 12, 20]).tolist(), (1, 1, 3))
    ]
    shares = _best_shares(answer, [_planned_cost(layer) for layer in layers], TARGET.tiles)
    runs = [
        cl.simulate(_plan(layer, share), *cl.random_operands(layer))
        for layer, share in zip(layers, shares)
    ]
    return (
        f"No shares beat yours. Of three real layers, simulated on {shares} tiles, the slowest "
        f"took an estimated {max(run.cycles for run in runs):,} cycles."
    )


def _made_up_cost(random: Generator) -> Cost:
    """Whole chunks of work, so that another pair of tiles sometimes gains nothing."""
    overhead, chunks, each = random.integers((100, 4, 50), (900, 60, 300)).tolist()
    return lambda tiles: overhead + each * -(-chunks // tiles)


def _planned_cost(layer: cl.ConvParams) -> Cost:
    return lambda tiles: _plan(layer, min(int(tiles), TARGET.tiles)).cycles


def _plan(layer: cl.ConvParams, tiles: int) -> cl.Plan:
    """The best on at most this many tiles. A share may be left partly idle."""
    plans = (cl.plan(layer, TARGET.replace(tiles=used)) for used in range(1, max(tiles, 1) + 1))
    return min(plans, key=lambda plan: plan.cycles)


def _best_shares(answer: Answer, costs: Sequence[Cost], tiles: int) -> list[int]:
    """The student's shares, provided that no others let the slowest finish sooner."""
    given = np.asarray(answer(list(costs), tiles))
    case = f"For {len(costs)} convolutions on {tiles} tiles you gave {given.tolist()!r:.80}"
    if given.shape != (len(costs),) or given.dtype.kind not in "iuf":
        raise Wrong(f"{case}. Return a list with a number of tiles for each.")
    if np.any(given % 2 != 0):
        raise Wrong(f"{case}. Tiles go in pairs, so every share is an even integer.")
    if given.min() < 2:
        raise Wrong(f"{case}. Every convolution needs at least 2 tiles.")
    if given.sum() > tiles:
        raise Wrong(f"{case}. The shares must add up to at most {tiles}.")
    remembered = list(map(cache, costs))

    def slowest(shares: Sequence[int]) -> int:
        return max(cost(share) for cost, share in zip(remembered, shares))

    cuts = combinations(range(2, tiles, 2), len(costs) - 1)
    best = min(slowest([b - a for a, b in pairwise((0, *cut, tiles))]) for cut in cuts)
    shares = given.astype(int).tolist()
    if (took := slowest(shares)) > best:
        hint = "Only one convolution is worth another pair of tiles at any moment. Which?"
        if spare := tiles - sum(shares):
            hint = f"You left {spare} tiles unused. A pair may gain nothing, and the next one help."
        raise Wrong(f"{case}, and the slowest takes {took:,} cycles; {best:,} is possible. {hint}")
    return shares
