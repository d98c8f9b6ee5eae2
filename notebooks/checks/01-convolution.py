"""Chapter 01: Convolution."""

from numbers import Real

import numpy as np
from numpy.random import Generator

import convlab as cl
from convlab.exercises import Answer, Wrong, exercise, expect, expect_on_all

CORNER = "A weight in a corner moves it diagonally: {}. To stay level, use the middle row."
MOVES = [  # what a kernel does to the picture, by the place of its only weight
    [
        CORNER.format("down and to the right"),
        "That moves it down. The kernel's first index is the row.",
        CORNER.format("to the left, but also down"),
    ],
    [
        "That moves it right. An output must copy the input to its right.",
        "That leaves it where it was. Move the weight out of the centre.",
    ],
    [
        CORNER.format("up and to the right"),
        "That moves it up. The kernel's first index is the row.",
        CORNER.format("to the left, but also up"),
    ],
]


@exercise("1.1", "A kernel that moves the picture")
def shift_left(answer: Answer, random: Generator) -> None:
    kernel = np.asarray(answer, object)
    if kernel.shape != (3, 3) or not all(isinstance(weight, Real) for weight in kernel.flat):
        raise Wrong("Write 3 rows of 3 numbers, each row in brackets of its own.")
    places = np.argwhere(kernel != 0).tolist()
    if not places:
        raise Wrong("With every weight zero, the picture goes black. One weight must copy it.")
    if len(places) > 1:
        raise Wrong(
            f"That mixes {len(places)} inputs into each output. An output should copy just one, "
            "so how many weights can be other than zero?"
        )
    ((row, column),) = places
    if (row, column) != (1, 2):
        raise Wrong(MOVES[row][column])
    if (weight := kernel[row, column]) != 1:
        raise Wrong(
            f"That is the right place, but a weight of {weight} multiplies every pixel by "
            f"{weight}. Which weight leaves the brightness as it is?"
        )


@exercise("1.2", "Count the work")
def count_macs(answer: Answer, random: Generator) -> None:
    def macs(batch: int, ins: int, outs: int, groups: int, size: int, kernel: int) -> int:
        field = (size, size)
        return cl.convolution(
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
        "A kernel fits in size - kernel + 1 places: add the 1.": lambda b, i, o, g, n, k: (
            b * o * (n - k) ** 2 * (i // g) * k**2
        ),
        "The kernel is square: it has kernel × kernel taps.": lambda *case: macs(*case) // case[5],
        "The output is square: count its rows and its columns.": lambda *case: (
            macs(*case) // (case[4] - case[5] + 1)
        ),
        "Each output sums over the input channels of its group.": lambda *case: (
            macs(*case) // (case[1] // case[3])
        ),
        "Every output channel costs the same again.": lambda *case: macs(*case) // case[2],
        "A multiply and its add are one MAC together.": lambda *case: 2 * macs(*case),
        "In Python a square is ** 2; ^ means something else.": lambda b, i, o, g, n, k: (
            b * o * ((n - k + 1) ^ 2) * (i // g) * (k ^ 2)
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


def _random_layer(random: Generator, most: int, groups: int) -> cl.ConvParams:
    kernel = random.integers(2, 4, 2).tolist()
    batch, ins, outs = random.integers(min(most, 2), most + 1, 3)
    field = (kernel + random.integers(1, 4, 2)).tolist()
    return cl.ConvParams(
        field, kernel, batch=batch, in_channels=ins, out_channels=outs, groups=groups
    )


def _try_layer(answer: Answer, params: cl.ConvParams, random: Generator) -> None:
    x, w = (
        random.integers(-9, 10, shape) / 2 for shape in (params.input_shape, params.weights_shape)
    )

    def forward(x: np.ndarray, w: np.ndarray) -> np.ndarray:
        return cl.reference.forward(params, x, w)

    last_channel = np.arange(params.in_channels)[:, None, None] == params.in_channels - 1
    first_sample = np.arange(params.batch)[:, None, None, None] == 0
    first_group = np.tile(x[:, : params.in_channels], (1, params.groups, 1, 1))
    mistakes = {
        "You flipped the kernel; here it slides as it is.": forward(x, w[..., ::-1, ::-1]),
        "Only the last input channel counts: add to the sum with +=.": forward(x, w * last_channel),
        "Every group reads the first group's input channels.": forward(first_group, w),
        "Fractions were lost: make y an array of floats.": np.trunc(forward(x, w)),
        "Only the first sample is done: loop over the batch too.": forward(x * first_sample, w),
        "Every group uses the first group's weights.": forward(x, w[[0] * params.groups]),
        "It is all zeros: store each sum in y.": forward(x, 0 * w),
    }
    hint = "y[b, g * outs + o, r, c] sums w[g, o] times a window of group g's channels of x[b]."
    case = f"For x of shape {x.shape} and w of shape {w.shape}, your y"
    y = answer(x, w)
    if np.ndim(y) != 4 or np.shape(y)[:2] != params.output_shape[:2]:
        hint = "Its axes are the batch, groups × outs channels, the rows and the columns."
    elif np.shape(y) != params.output_shape:
        hint = "A kernel fits in height - tall + 1 rows, and in width - wide + 1 columns."
    expect(y, forward(x, w), case, hint, mistakes)
