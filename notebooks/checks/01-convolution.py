"""Chapter 01: Convolution."""

import numpy as np
from numpy.random import Generator

from convlab.conv import reference
from convlab.conv.frameworks import convolution
from convlab.conv.operations import Array
from convlab.conv.params import ConvParams
from convlab.exercises import Answer, Wrong, exercise, expect, expect_on_all


@exercise("1.1", "A kernel that moves the picture")
def shift_left(answer: Answer, random: Generator) -> None:
    kernel = np.asarray(answer, float)
    if kernel.shape != (3, 3):
        raise Wrong(f"The kernel has shape {kernel.shape}; write 3 rows of 3 numbers.")
    for _ in range(3):
        x = random.integers(1, 99, random.integers(5, 9, 2))
        y = reference.forward(ConvParams(x.shape, 3), x[None, None], kernel[None, None, None])
        mistakes = {
            "That moves it right. An output must copy the input to its right.": x[1:-1, :-2],
            "That moves it up. The kernel's first index is the row.": x[2:, 1:-1],
            "That moves it down. The kernel's first index is the row.": x[:-2, 1:-1],
            "That leaves it where it was. Move the 1.": x[1:-1, 1:-1],
        }
        hint = "Each output copies one input, so how many weights can be other than zero?"
        expect(y[0, 0], x[1:-1, 2:], "A random image, filtered,", hint, mistakes)


@exercise("1.2", "Count the work")
def count_macs(answer: Answer, random: Generator) -> None:
    def macs(batch: int, ins: int, outs: int, groups: int, size: int, kernel: int) -> int:
        field = (size, size)
        return convolution(
            field, kernel, batch=batch, in_channels=ins, out_channels=outs, groups=groups
        ).macs

    cases = []
    for groups in (1, 1, 2, 3, 4, 8):
        batch, kernel, spare, ins, outs = random.integers(2, 6, 5).tolist()
        cases.append((batch, groups * ins, groups * outs, groups, kernel + spare, kernel))
    mistakes = {
        "An output reads only its own group's channels.": lambda *case: macs(*case) * case[3],
        "Groups divide the work only once.": lambda *case: macs(*case) // case[3],
        "Every sample costs the same again.": lambda *case: macs(*case) // case[0],
        "The output is smaller than the input.": lambda b, i, o, g, size, kernel: macs(
            b, i, o, g, size + kernel - 1, kernel
        ),
    }
    hint = "Count the outputs, then the products in the sum for one of them."
    expect_on_all(answer, macs, cases, "count_macs", hint, mistakes)


@exercise("1.3", "Write the whole convolution")
def convolve(answer: Answer, random: Generator) -> str:
    for most in (1, 1, 3, 3, 3, 3):
        for groups in (1, most):  # the simplest cases come first, as they give the best hints
            _try_layer(answer, _random_layer(random, most, groups), random)
    return "It matches the reference on 12 layers that it had not seen."


def _random_layer(random: Generator, most: int, groups: int) -> ConvParams:
    kernel = random.integers(2, 4, 2).tolist()
    batch, ins, outs = random.integers(min(most, 2), most + 1, 3)
    field = (kernel + random.integers(1, 4, 2)).tolist()
    return ConvParams(field, kernel, batch=batch, in_channels=ins, out_channels=outs, groups=groups)


def _try_layer(answer: Answer, params: ConvParams, random: Generator) -> None:
    x, w = (
        random.integers(-9, 10, shape) / 2 for shape in (params.input_shape, params.weights_shape)
    )

    def forward(x: Array, w: Array) -> Array:
        return reference.forward(params, x, w)

    last_channel = np.arange(params.in_channels)[:, None, None] == params.in_channels - 1
    first_group = np.tile(x[:, : params.in_channels], (1, params.groups, 1, 1))
    mistakes = {
        "You flipped the kernel; here it slides as it is.": forward(x, w[..., ::-1, ::-1]),
        "Only the last input channel counts: add to the sum with +=.": forward(x, w * last_channel),
        "Every group reads the first group's input channels.": forward(first_group, w),
        "Fractions were lost: make y an array of floats.": np.trunc(forward(x, w)),
    }
    hint = "y[b, g * outs + o, r, c] sums w[g, o] times a window of group g's channels of x[b]."
    case = f"For x of shape {x.shape} and w of shape {w.shape}, your y"
    expect(answer(x, w), forward(x, w), case, hint, mistakes)
