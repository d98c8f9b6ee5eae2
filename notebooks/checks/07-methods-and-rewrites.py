"""Chapter 07: Methods and rewrites."""

from collections.abc import Callable
from math import prod

import numpy as np
from numpy.random import Generator

import convlab as cl
from convlab.exercises import Answer, Wrong, exercise, expect, expect_on_all


@exercise("7.1", "How much of the work is real?")
def real_share(answer: Answer, random: Generator) -> None:
    def share(ins: int, outs: int, *, pad: Callable[[int, int], int] = _rounded_up) -> float:
        return ins * outs / (pad(ins, 16) * pad(outs, 8))

    cases = [(3, 8), (16, 8), (17, 9), *map(tuple, random.integers(1, 100, (12, 2)).tolist())]
    mistakes = {
        "That is the share that is wasted.": lambda *case: 1 - share(*case),
        "Give a fraction of 1, not a percentage.": lambda *case: 100 * share(*case),
        "More channels than fit in one pass take several.": lambda ins, outs: ins * outs / 128,
        "A count that is already a multiple needs no padding.": lambda *case: share(
            *case, pad=lambda count, grain: _rounded_up(count + 1, grain)
        ),
        "Output channels are padded too.": lambda ins, _: share(ins, 8),
        "Input channels are padded too.": lambda _, outs: share(16, outs),
        "A pass takes 16 input channels and 8 output channels, not 8 and 16.": lambda ins, outs: (
            share(outs, ins)
        ),
        "Divide with /, since // leaves only 0 or 1.": lambda *case: share(*case) // 1,
    }
    hint = "Round each count up to a whole number of passes, and compare the two products."
    expect_on_all(answer, share, cases, "real_share", hint, mistakes)


def _rounded_up(count: int, grain: int) -> int:
    return -(-count // grain) * grain


@exercise("7.2", "Merge the groups")
def merge_groups(answer: Answer, random: Generator) -> None:
    for trial in range(8):
        groups, outs, ins, taps = random.integers((2, 1, 1, 2), (5, 4, 4, 4)).tolist()
        outs, ins = (1, 1) if trial == 0 else (2, 3) if trial == 1 else (outs, ins)
        params = cl.ConvParams(taps, taps, groups=groups, in_channels=ins, out_channels=outs)
        w = random.integers(1, 10, params.weights_shape).astype(float)
        _, wanted = cl.rewrite(params, cl.rewrites.CombineGroups(groups)).operands(
            np.zeros(params.input_shape), w
        )
        mistakes = {
            "Keep an axis for the one group that is left.": wanted[0],
            "Where two channels were in different groups, the weight must be zero.": np.tile(
                w.reshape(1, -1, ins, taps), (1, 1, groups, 1)
            ),
            "Output channels come before input channels.": wanted.swapaxes(1, 2),
            "It is all zeros: copy each group's weights on to the diagonal.": 0 * wanted,
            "The new group has groups * ins input channels, so reshaping is not enough.": w.reshape(
                1, -1, ins, taps
            ),
        }
        hint = "Group g has out channels from g * outs on, and in channels from g * ins on."
        expect(answer(w), wanted, f"For w of shape {w.shape}, the result", hint, mistakes)


@exercise("7.3", "Write im2col")
def im2col(answer: Answer, random: Generator) -> str:
    for trial in range(10):
        channels, *kernel, stride = random.integers((2, 2, 2, 2), (4, 5, 5, 4)).tolist()
        channels, stride = (1 if trial == 0 else channels), (1 if trial < 3 else stride)
        field = random.integers(7, 13, 2).tolist()
        _try_layer(
            answer, cl.convolution(field, kernel, in_channels=channels, stride=stride), random
        )
    return _priced(answer, random)


def _try_layer(
    answer: Answer, params: cl.ConvParams, random: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return an input, and the student's matrix for it."""
    x = random.integers(-9, 10, params.input_shape).astype(float)
    # A kernel with a single 1 picks out what that weight meets: one row of the matrix.
    shape = params.weights_shape[2:]
    picks = np.eye(prod(shape)).reshape(1, -1, *shape)
    rows = cl.reference.forward(params.replace(out_channels=picks.shape[1]), x, picks)[0]
    wanted = rows.reshape(len(rows), -1)
    taps_first = wanted.reshape(params.in_channels, -1, wanted.shape[1]).swapaxes(0, 1)
    unstrided = params.replace(stride=1, out_channels=len(rows))
    mistakes = {
        "Transpose it: a row for each weight, and a column for each output.": wanted.T,
        "Order the rows as the weights are: channel, then kernel row, then kernel column.": (
            taps_first.reshape(wanted.shape)
        ),
        "The columns go in reading order: along each row of outputs first.": rows.swapaxes(
            1, 2
        ).reshape(wanted.shape),
        "Windows start `stride` places apart, on both axes.": cl.reference.forward(
            unstrided, x, picks
        ).reshape(len(rows), -1),
        "Flatten the outputs of each weight into one row.": rows,
    }
    hint = "Row (c, i, j) holds x[c, r * stride + i, s * stride + j] for every output (r, s)."
    stride = params.stride[0]
    got = answer(x[0], params.kernel, stride)
    case = f"For x of shape {x[0].shape}, kernel {params.kernel} and stride {stride}, the matrix"
    expect(got, wanted, case, hint, mistakes)
    return x, np.asarray(got, float)


def _priced(answer: Answer, random: Generator) -> str:
    """Run a layer on tiles twice: as it is, and as a product with the student's matrix."""
    size, chip = int(random.integers(36, 48)), cl.Target.named("mk2", tiles=4)
    layer = cl.convolution((size, size), 5, out_channels=32, dtype="half")
    x, matrix = _try_layer(answer, layer, random)
    w = random.integers(-1, 2, layer.weights_shape)
    product = cl.matmul(matrix.shape[1], len(matrix), 32, dtype="half")
    sliding = cl.simulate(cl.plan(layer, chip, method="AMP", disable_transformations=True), x, w)
    unrolled = cl.simulate(
        cl.plan(product, chip, method="AMP"), matrix.T[..., None], w.reshape(product.weights_shape)
    )
    if not np.array_equal(unrolled.output.T.ravel(), sliding.output.ravel()):
        raise Wrong("On the simulated tiles, your matrix does not give the convolution.")
    return (
        f"On 4 simulated tiles, a 5×5 layer takes an estimated {sliding.cycles:,} cycles as it is, "
        f"and {unrolled.cycles:,} once you have made your matrix, which holds "
        f"{matrix.size / x.size:.0f} times as many numbers as x."
    )
