"""Chapter 13: A whole network."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

import convlab as cl
from convlab.exercises import Answer, Wrong, exercise, expect, expect_on_all

Nodes = Sequence[tuple[str, Sequence[str]]]


@exercise("13.1", "The first difference")
def first_wrong(answer: Answer, random: Generator) -> None:
    names = ["stem", "block", "pool", "head"]
    # Each case: the size of the values, what is added to whose, the tolerance, and a hint.
    cases: list[tuple[float, dict[str, float], float, str]] = [
        (1, {"pool": 1}, 0.01, "Return the name of the tensor that differs."),
        (1, {"block": -1}, 0.01, "A difference may be negative; take its size."),
        (1, {"block": 0.5, "head": 3}, 0.01, "Go in the order of mine, and stop at the first."),
        (1000, {"stem": 0.5, "pool": 90}, 0.01, "The tolerance is a share of the largest value."),
        (0.001, {"stem": 0.0005}, 0.01, "The tolerance is a share of the largest value."),
        (-1, {"stem": 0.001}, 0.01, "Their largest value may be negative; take its size."),
        (1, {"block": 3}, 0.9, "Measure against their largest value, not yours."),
        (1, {"stem": 0.05, "head": 1}, 0.1, "Use the tolerance that you are given."),
        (
            1,
            {"pool": np.nan, "head": 1},
            0.01,
            "Ask whether it is within the tolerance: NaN is not.",
        ),
    ]
    for size, changes, tolerance, hint in cases:
        theirs = {name: size * random.uniform(1, 2, (4, 50)) for name in reversed(names)}
        mine = {name: theirs[name].copy() for name in (*names, "head")}
        mine = {"not captured": np.ones(3)} | mine
        for name, change in changes.items():
            mine[name][tuple(random.integers((4, 50)))] += change
        beyond = (name for name, change in changes.items() if not abs(change / size) < tolerance)
        wanted, got = next(beyond, "none"), answer(mine, theirs, tolerance)
        if not isinstance(got, str) or got != wanted:
            raise Wrong(
                f"With values of about {size:g}, a tolerance of {tolerance} and differences of "
                f"{changes}, you gave {got!r}, not {wanted!r}. {hint}"
            )


def _most_alive(nodes: Nodes, sizes: Mapping[str, int], from_now: int = 0) -> int:
    """`from_now` = 1 makes the mistake of freeing operands before the node has run."""
    made, totals = ["x"], []
    for now, (result, _) in enumerate(nodes):
        needed = {name for _, operands in nodes[now + from_now :] for name in operands}
        totals.append(sizes[result] + sum(sizes[name] for name in made if name in needed))
        made.append(result)
    return max(totals)


@exercise("13.2", "The fullest moment")
def most_alive(answer: Answer, random: Generator) -> None:
    shapes: list[tuple[Nodes, str]] = [
        ([("a", ["x"]), ("b", ["a"]), ("c", ["b"])], "x"),
        ([("a", ["x"]), ("b", ["a"]), ("c", ["b"]), ("d", ["c"]), ("e", ["d", "a"])], "c"),
        ([("a", ["x"]), ("b", ["a", "a"]), ("c", ["b"]), ("d", ["c", "x"])], "a"),
        ([("a", ["x"]), ("b", ["a"]), ("c", ["b"]), ("d", ["c", "b"]), ("e", ["d", "a"])], "e"),
    ]
    cases = []
    for nodes, largest in shapes:
        sizes = {name: 10 * int(random.integers(1, 20)) for name in ["x", *dict(nodes)]}
        cases.append((nodes, sizes | {largest: 100 * int(random.integers(10, 20))}))
    mistakes: dict[str, Any] = {
        "Free a tensor after the last node that reads it.": lambda _, sizes: sum(sizes.values()),
        "Several tensors are alive at once.": lambda _, sizes: max(sizes.values()),
        "A skip keeps its tensor alive through nodes that do not read it.": lambda nodes, sizes: (
            max(sum(sizes[name] for name in {result, *operands}) for result, operands in nodes)
        ),
        "A node's operands are still alive while it runs.": partial(_most_alive, from_now=1),
    }
    hint = "For each node, add its result to all earlier tensors that it or a later node reads."
    expect_on_all(answer, _most_alive, cases, "most_alive", hint, mistakes)


@exercise("13.3", "Fold a batch normalisation")
def folded(answer: Answer, random: Generator) -> None:
    for outs, ins, size in ((3, 3, 1e-5), (4, 2, 1), (2, 5, 1)):
        w = random.standard_normal((outs, ins, 3, 3))
        bias, mean, scale, shift = random.standard_normal((4, outs))
        variance = size * random.uniform(2, 5, outs)
        got = answer(*(each.copy() for each in (w, bias, mean, variance, scale, shift)))
        if not isinstance(got, tuple | list) or len(got) != 2:
            raise Wrong("Return two arrays: the weights, and then the bias.")
        factor = scale / np.sqrt(variance + 1e-5)
        mistakes: dict[str, Any] = {
            "Scale each output channel, which is the first axis.": w * np.resize(factor, 3),
            "Divide by the square root of the variance.": (w.T * scale / (variance + 1e-5)).T,
            "Add 1e-5 to the variance.": (w.T * scale / np.sqrt(variance)).T,
        }
        hint = "Each output channel is multiplied by one number."
        expect(got[0], (w.T * factor).T, "The first array", hint, mistakes)
        mistakes = {
            "The convolution's own bias goes through the normalisation too.": shift - mean * factor,
            "The mean is taken off before the scaling.": bias * factor - mean + shift,
        }
        hint = "It is what the normalisation makes of the old bias."
        expect(got[1], (bias - mean) * factor + shift, "The bias", hint, mistakes)


@exercise("13.4", "Find the dead tile")
def dead_tile(answer: Answer, random: Generator) -> None:
    model, images, _ = cl.digits()
    chip = cl.Target.named("mk2", tiles=12)
    sound = cl.run_network(model, images[:3], chip, progress=False)
    for tile in random.choice(np.unique(sound["conv3"].output.layout.tiles), 4, replace=False):
        faulty = cl.run_network(model, images[:3], chip, dead_tiles=[tile], progress=False)
        got = answer(sound, dict(list(faulty.tensors.items())[4:]))
        if np.ndim(got) or isinstance(got, str):
            raise Wrong(f"Return one tile's number, not {got!r:.40}.")
        if got != tile:
            raise Wrong(
                f"You blamed tile {got}, but it was tile {tile}. "
                "Sound tiles give wrong values too, if their operands are wrong. "
                "Look for the tile whose whole share is zero."
            )
