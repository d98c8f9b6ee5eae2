"""Chapter 03: Ranges."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from numpy.random import Generator

import convlab as cl
from convlab.exercises import Answer, Wrong, exercise, expect_on_all


@exercise("3.1", "The inputs that a run of outputs needs")
def inputs_needed(answer: Answer, random: Generator) -> None:
    def needed(outputs: range, kernel: int, stride: int, beyond: int = 0) -> range:
        inputs = cl.convolution(200, kernel, stride=stride).input_range(0, outputs)
        return range(inputs.start, inputs.stop + beyond)

    drawn = random.integers((1, 1, 2, 1), (20, 9, 8, 5), (16, 4)).tolist()
    cases = [
        (range(start, start + count), kernel, stride) for start, count, kernel, stride in drawn
    ]
    mistakes: dict[str, Answer] = {
        "The last output is stop - 1, not stop.": lambda run, k, s: needed(run, k, s, beyond=s),
        "A range stops one after its last index.": lambda run, k, s: needed(run, k, s, beyond=-1),
        "Each output moves the window by the stride.": lambda run, k, _: needed(run, k, 1),
        "The ends are right: make a range of them.": lambda *case: (
            needed(*case).start,
            needed(*case).stop,
        ),
        "The last window is a whole kernel wide.": lambda run, _, s: needed(run, 1, s),
        "The first window moves by the stride too.": lambda run, k, s: range(
            run.start, needed(run, k, s).stop
        ),
        "That is one input too many: the last tap is kernel - 1.": lambda run, k, s: needed(
            run, k, s, beyond=1
        ),
    }
    hint = "Where does the first output's window start, and where does the last one's end?"
    expect_on_all(answer, needed, cases, "inputs_needed", hint, mistakes)


@exercise("3.2", "The receptive field of a stack")
def field_width(answer: Answer, random: Generator) -> None:
    stacks = (
        random.integers((2, 1, 1), (6, 4, 4), (depth, 3)) for depth in (1, 2, 2, 3, 3, 4, 5, 6)
    )
    cases = [([tuple(layer) for layer in stack.tolist()],) for stack in stacks]
    mistakes = {
        "A stride widens the layers after it, not those before.": lambda stack: _width(stack[::-1]),
        "Strides matter: they space out the next layer's taps.": lambda stack: _width(
            [(kernel, 1, dilation) for kernel, _, dilation in stack]
        ),
        "Dilation matters: it spreads the taps.": lambda stack: _width(
            [(kernel, stride, 1) for kernel, stride, _ in stack]
        ),
        "You have counted what the layers add. Start from a width of 1.": lambda stack: (
            _width(stack) - 1
        ),
        "Windows overlap: a layer adds only kernel - 1 taps.": lambda stack: sum(
            kernel for kernel, _, _ in stack
        ),
        "Kernels do not multiply: a layer adds kernel - 1 taps.": lambda stack: prod(
            kernel for kernel, _, _ in stack
        ),
    }
    hint = "Start from one output of the last layer, and work back as in exercise 3.1."
    expect_on_all(answer, _width, cases, "field_width", hint, mistakes)


def _width(layers: list[tuple[int, ...]]) -> int:
    needed = range(1)
    for kernel, stride, dilation in reversed(layers):
        needed = cl.ConvParams(10**6, kernel, stride=stride, kernel_dilation=dilation).input_range(
            0, needed
        )
    return len(needed)


@exercise("3.3", "The halo of a tile")
def halo(answer: Answer, random: Generator) -> str:
    cases = [case for trial in range(30) for case in _tiles(random, is_plain=trial < 5)]
    results = [{int(i) if i % 1 == 0 else i for i in answer(*case)} for case in cases]
    mistakes: dict[str, Answer] = {
        "The padding comes first, so it moves every window back: subtract it.": {"padding": 0},
        "The taps are `dilation` places apart.": {"dilation": 1},
        "The windows are `stride` places apart.": {"stride": 1},
    }
    named = (
        words
        for words, instead in mistakes.items()
        if results == [case._replace(**instead).halo() for case in cases]
    )
    for case, got in zip(cases, results):
        if got != case.halo():
            problem, hint = _fault(case, got)
            raise Wrong(f"halo{tuple(case)} {problem}. {next(named, hint)}".strip())
    fetched = sum(map(len, results))
    return f"Your tiles fetched {fetched} inputs for 30 unseen layers: all they need, and no more."


class Share(NamedTuple):
    """One tile's part of a layer: the arguments of `halo`."""

    outputs: range
    owned: range
    size: int
    kernel: int
    stride: int
    padding: int
    dilation: int

    def halo(self) -> set[int]:
        starts = (output * self.stride - self.padding for output in self.outputs)
        read = {start + tap * self.dilation for start in starts for tap in range(self.kernel)}
        return {index for index in read if 0 <= index < self.size and index not in self.owned}


def _tiles(random: Generator, is_plain: bool) -> Iterator[Share]:
    size, kernel, stride, dilation = random.integers((14, 2, 1, 1), (30, 5, 4, 4)).tolist()
    stride, dilation = (1, 1) if is_plain else (stride, dilation)
    padding = int(random.integers(0, (kernel - 1) * dilation + 1))
    layer = cl.convolution(size, kernel, stride=stride, padding=padding, dilation=dilation)
    count, tiles = layer.output_field[0], min(3, layer.output_field[0])
    for tile in range(tiles):
        outputs = range(count * tile // tiles, count * (tile + 1) // tiles)
        owned = range(size * tile // tiles, size * (tile + 1) // tiles)
        yield Share(outputs, owned, size, kernel, stride, padding, dilation)


def _fault(case: Share, got: set[int]) -> tuple[str, str]:
    """What is wrong with these indices, and a hint."""
    if missing := case.halo() - got:
        rule = "Tap k of output i reads i * stride + k * dilation - padding."
        return f"misses {sorted(missing)}", rule
    if outside := got - set(range(case.size)):
        return f"asks for {sorted(outside)}, which are not inputs", "Padding is made on the spot."
    if twice := got & set(case.owned):
        return f"asks for {sorted(twice)}, which the tile already owns", ""
    unread = sorted(got - case.halo())
    return f"asks for {unread}, which no tap reads", "Stride and dilation leave gaps."
