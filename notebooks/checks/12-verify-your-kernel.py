"""Chapter 12: Verify your kernel."""

from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from convlab import Supports, Verdict, verify
from convlab.conv import reference
from convlab.conv.operations import Array
from convlab.conv.params import ConvParams
from convlab.exercises import Answer, Wrong, exercise

MOST_MACS = 100
LARGEST_PROBE = 2000  # outputs, so that a kernel made of Python loops is checked in seconds


@exercise("12.1", "One test for three mistakes")
def telling_layer(answer: Answer, random: Generator) -> str:
    if not isinstance(answer, ConvParams) or answer.rank != 2:
        raise Wrong("Give a 2-D layer, such as cl.ConvParams(field=(4, 4), kernel=(3, 3)).")
    if not 0 < answer.macs <= MOST_MACS:
        raise Wrong(f"It takes {answer.macs:,} MACs; keep it from 1 to {MOST_MACS}.")
    mistakes: dict[str, dict[str, Any]] = {
        "A flipped kernel would pass. One tap is its own mirror image.": {
            "kernel_flip": [not flip for flip in answer.kernel_flip]
        },
        "Padding on the wrong side would pass. Make the two sides differ.": {
            "input_padding": [pair[::-1] for pair in answer.input_padding]
        },
        "Exchanged strides would pass. Make the two axes differ.": {"stride": answer.stride[::-1]},
    }
    x, w = (random.standard_normal(shape) for shape in (answer.input_shape, answer.weights_shape))
    right = reference.forward(answer, x, w)
    for hint, change in mistakes.items():
        mistaken = reference.forward(answer.replace(**change), x, w)
        if mistaken.shape == right.shape and np.allclose(mistaken, right):
            raise Wrong(hint)
    return f"It catches all three, in {answer.macs} MACs."


@exercise("12.2", "Cut a sum into blocks")
def blocks(answer: Answer, random: Generator) -> str:
    size = int(random.choice([4, 8, 16]))
    for count in (2 * size, 0, 1, *random.integers(size, 9 * size, 4).tolist()):
        for start, stop in answer(count, size):
            if not 0 <= start < stop <= min(start + size, count):
                raise Wrong(
                    f"blocks({count}, {size}) has the block ({start}, {stop}). Each must hold "
                    f"1 to {size} channels, and stop at {count} or before."
                )

    def kernel(params: ConvParams, x: Array, w: Array) -> Array:
        y = np.zeros(params.output_shape)
        for start, stop in answer(params.in_channels, size):
            part = params.replace(in_channels=stop - start)
            y += reference.forward(part, x[:, start:stop], w[:, :, start:stop])
        return y

    supports = Supports(rank=1, only=["batch"], where=lambda params: params.in_channels <= 300)
    verdict = verify(kernel, seed=_seed(random), supports=supports, progress=False)
    return _judged(verdict, f"With your blocks of {size}, the kernel")


@exercise("12.3", "A kernel that passes")
def my_kernel(answer: Answer, random: Generator) -> str:
    # The verifier would report a blank, or a plain crash, as hundreds of failures.
    plain = ConvParams((3, 4), (2, 2))
    answer(plain, np.ones(plain.input_shape), np.ones(plain.weights_shape))
    supports = Supports(
        rank=2,
        only=["batch", "groups", "stride", "input_padding", "uneven_padding", "kernel_dilation"],
        where=lambda params: prod(params.output_shape) <= LARGEST_PROBE and params.macs < 20_000,
    )
    verdict = verify(answer, seed=_seed(random), supports=supports, progress=False)
    return _judged(verdict, "Your kernel")


def _seed(random: Generator) -> int:
    return int(random.integers(2**31))


def _judged(verdict: Verdict, subject: str) -> str:
    if verdict.ok:
        return f"{subject} is right on {verdict.passed} layers that it had not seen."
    names = [f"Diagnosis: {each.name}. {each.advice}" for each in verdict.explanations]
    raise Wrong(" ".join([f"{subject} fails. The smallest case: {verdict.smallest!r}", *names]))
