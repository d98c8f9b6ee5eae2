"""Chapter 11: Networks."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.random import Generator

import convlab as cl
from convlab.exercises import Answer, Wrong, exercise, expect_on_all

Layers = Sequence[Mapping[str, int]]
TARGET = cl.Target.named("mk2", tiles=4)
MOST_RUNS = 60
ALLOWED_ERROR = 0.01


@exercise("11.1", "Images a second")
def images_per_second(answer: Answer, random: Generator) -> None:
    def rate(cycles: int, batch: int, clock_ghz: float) -> float:
        return batch * clock_ghz * 1e9 / cycles

    settings = ((1, 1.0), (4, 1.33), (16, 1.6), (2, 1.85))
    cases = [(1000 * int(random.integers(100, 5000)), *each) for each in settings]
    mistakes = {
        "Those cycles do a whole batch.": lambda cycles, _, clock: rate(cycles, 1, clock),
        "A gigahertz is 1e9 cycles a second.": lambda *case: rate(*case) / 1e9,
        "That is seconds for each image.": lambda *case: 1 / rate(*case),
        "A gigahertz is 1e9 cycles a second, not 1e6.": lambda *case: rate(*case) / 1e3,
        "Multiply by the batch: it is more images.": lambda cycles, batch, clock: (
            rate(cycles, 1, clock) / batch
        ),
        "Do not round: divide with /.": lambda *case: rate(*case) // 1,
        "Do not round.": lambda *case: round(rate(*case)),
    }
    hint = "Work out the seconds for one batch first."
    expect_on_all(answer, rate, cases, "images_per_second", hint, mistakes)


@exercise("11.2", "What is a faster phase worth?")
def speedup(answer: Answer, random: Generator) -> None:
    def gain(layers: Layers, phase: str, factor: float) -> float:
        before = sum(sum(layer.values()) for layer in layers)
        affected = sum(layer.get(phase, 0) for layer in layers)
        return before / (before - affected + affected / factor)

    def made_up(*phases: str) -> dict[str, int]:
        return {phase: 100 * int(random.integers(1, 50)) for phase in phases}

    cases = [
        ([made_up("exchange", "compute"), made_up("exchange", "compute", "reduce")], phase, factor)
        for phase, factor in (("compute", 2), ("exchange", 4), ("reduce", 10), ("compute", 1.5))
    ]
    mistakes = {
        "The other phases take as long as before.": lambda layers, phase, factor: factor,
        "Divide the old cycles by the new.": lambda *case: 1 / gain(*case),
        "Add up the cycles first: a long layer counts for more.": lambda layers, *change: np.mean(
            [gain([layer], *change) for layer in layers]
        ),
        "That is the share of the time that is saved. How many times faster is it?": lambda *case: (
            1 - 1 / gain(*case)
        ),
        "A faster phase takes fewer cycles: divide by the factor.": lambda layers, phase, factor: (
            gain(layers, phase, 1 / factor)
        ),
        "The phase gets faster, but does not vanish.": lambda layers, phase, _: gain(
            layers, phase, np.inf
        ),
        "Add up the cycles of all the layers, not of one.": lambda layers, *change: gain(
            layers[-1:], *change
        ),
    }
    hint = "Total the cycles before and after. Only the named phase is divided by the factor."
    expect_on_all(answer, gain, cases, "speedup", hint, mistakes)


class Tiles:
    """One layer and its hidden input. It counts what the student's training costs."""

    def __init__(self, params: cl.ConvParams, x: np.ndarray) -> None:
        self.params, self.x, self.runs, self.cycles = params, x, 0, 0

    def run(self, operation: str, operand: np.ndarray) -> np.ndarray:
        self.runs += 1
        if self.runs > MOST_RUNS:
            raise Wrong(f"The tiles may be run only {MOST_RUNS} times; take better steps")
        run = cl.simulate(cl.plan(self.params, TARGET, operation=operation), self.x, operand)
        self.cycles += run.cycles
        return run.output


@exercise("11.3", "Train on the tiles")
def learn(answer: Answer, random: Generator) -> str:
    sizes = (1, 0.02, 30)  # of the inputs; no one learning rate suits them all
    done = [_train(answer, size * random.uniform(0.8, 1.2), random) for size in sizes]
    return (
        f"You learned {len(done)} hidden filters in {sum(tiles.runs for tiles in done)} runs on "
        f"the tiles, for an estimated {sum(tiles.cycles for tiles in done):,} cycles."
    )


def _train(answer: Answer, size: float, random: Generator) -> Tiles:
    taps, channels = random.integers((3, 1), (5, 3)).tolist()
    params = cl.ConvParams(96, taps, in_channels=channels, batch=2)
    hidden = random.standard_normal(params.weights_shape)
    tiles = Tiles(params, size * random.standard_normal(params.input_shape))
    with np.errstate(all="ignore"):
        got = answer(
            lambda w: tiles.run("forward", w),
            lambda dy: tiles.run("weight_gradient", dy),
            cl.reference.forward(params, tiles.x, hidden),
            params.weights_shape,
        )
        if np.shape(got) != hidden.shape:
            raise Wrong(f"Return the weights, of shape {hidden.shape}, not {np.shape(got)}.")
        error = np.linalg.norm(got - hidden) / np.linalg.norm(hidden)
    case = f"With inputs of about {size:.2g} in size, your weights"
    if not np.any(got):
        raise Wrong(
            f"{case} are still all zero. Take steps, and return the weights after the last."
        )
    if not error <= 1:
        raise Wrong(f"{case} moved away. Step against the gradient, and not so far.")
    if error > ALLOWED_ERROR:
        raise Wrong(
            f"{case} are off by {error:.0%}. No fixed rate suits every input: forward(gradient) "
            "tells you how far the output moves for a step of 1."
        )
    return tiles
