"""Chapter 02: Transforms."""

import numpy as np
from numpy.random import Generator

from convlab.conv import plain, reference
from convlab.conv.frameworks import convolution, transposed_convolution
from convlab.conv.params import ConvParams
from convlab.conv.transforms import Transform
from convlab.exercises import Answer, Wrong, exercise, expect, expect_on_all


@exercise("2.1", "How long is the output?")
def output_length(answer: Answer, random: Generator) -> None:
    def length(size: int, kernel: int, stride: int, padding: int, dilation: int) -> int:
        layer = convolution(size, kernel, stride=stride, padding=padding, dilation=dilation)
        return layer.output_field[0]

    cases = [
        tuple(case)
        for case in random.integers((20, 2, 1, 0, 1), (99, 6, 5, 4, 4), (30, 5)).tolist()
    ]
    mistakes = {
        "Padding goes on both sides.": lambda n, k, s, p, d: length(n - p, k, s, p, d),
        "Dilation puts no zeros after the last tap.": lambda n, k, s, p, d: length(
            n, k * d, s, p, 1
        ),
        "A dilated kernel is wider.": lambda n, k, s, p, d: length(n, k, s, p, 1),
        "The first window counts, before any step is taken.": lambda *case: length(*case) - 1,
        "Part of a step gives no output: divide with //.": lambda n, k, s, p, d: (
            (length(n, k, 1, p, d) - 1) / s + 1
        ),
    }
    hint = "Find the padded input's length and the dilated kernel's, then count whole steps."
    expect_on_all(answer, length, cases, "output_length", hint, mistakes)


@exercise("2.2", "The four stages")
def transform(answer: Answer, random: Generator) -> None:
    for trial in range(16):
        values = random.integers(1, 10, random.integers(5, 8)).astype(float)
        truncation, padding = (tuple(random.integers(0, 3, 2).tolist()) for _ in range(2))
        if trial == 2:
            truncation = (1, 0)  # the trap in values[lower:-upper]
        how = Transform(truncation, int(random.integers(1, 4)), padding, trial % 2 == 1)
        wanted = plain.transform(values, 0, how)
        unevenly = how._replace(padding=(padding[0], padding[1] + how.dilation - 1))
        mistakes = {
            "Flipping comes last, so it turns the padding round too.": plain.transform(
                values, 0, how._replace(padding=padding[::-1])
            ),
            "Zeros go between elements, not after the last.": plain.transform(values, 0, unevenly),
            "Nothing is left: values[lower:-0] is empty.": np.zeros(sum(padding)),
        }
        case = f"transform({values.astype(int).tolist()}, {', '.join(map(str, how))})"
        hint = "Truncate, dilate, pad and flip, in that order."
        expect(answer(values, *how), wanted, case, hint, mistakes)


@exercise("2.3", "A transposed convolution from its parts")
def upsample(answer: Answer, random: Generator) -> str:
    for trial in range(12):
        size, kernel, stride = random.integers((3, 3, 2), (9, 6, 5)).tolist()
        case = (size, kernel, stride, 0 if trial < 3 else int(random.integers(1, kernel)))
        wanted = transposed_convolution(size, kernel, stride=stride, padding=case[3])
        layer = answer(*case)
        if not isinstance(layer, ConvParams) or (layer.field, layer.kernel) != ((size,), (kernel,)):
            raise Wrong(f"upsample{case} should return cl.ConvParams({size}, {kernel}, ...).")
        if layer.stride != (1,):
            raise Wrong("A stride drops outputs. To spread the inputs out, dilate the input.")
        x = random.integers(1, 10, wanted.input_shape)
        w = random.permutation(kernel).reshape(wanted.weights_shape) + 1
        mistakes = {
            "The stamps are backwards: flip the kernel.": reference.forward(
                wanted, x, w[..., ::-1]
            )[0, 0]
        }
        hint = "With no crop, the first window just reaches x[0]. How many zeros does that take?"
        if case[3]:  # the cases with no crop came first, and were right
            hint = "It is right with no crop. Cropping drops outputs, not inputs, from both ends."
        y, stamped = (reference.forward(params, x, w)[0, 0] for params in (layer, wanted))
        expect(y, stamped, f"The output of upsample{case}", hint, mistakes)
    return "It equals stamping on 12 shapes that it had not seen."
