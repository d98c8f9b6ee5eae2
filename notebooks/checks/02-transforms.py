"""Chapter 02: Transforms."""

import numpy as np
from numpy.random import Generator

import convlab as cl
from convlab.exercises import Answer, Wrong, exercise, expect, expect_on_all

Pair = tuple[int, int]


@exercise("2.1", "How long is the output?")
def output_length(answer: Answer, random: Generator) -> None:
    def length(size: int, kernel: int, stride: int, padding: int, dilation: int) -> int:
        layer = cl.convolution(size, kernel, stride=stride, padding=padding, dilation=dilation)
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
        "The padding makes the input longer.": lambda n, k, s, p, d: length(n, k, s, 0, d),
        "The stride keeps only some of the windows.": lambda n, k, s, p, d: length(n, k, 1, p, d),
        "Part of a step gives no output: round down.": lambda n, k, s, p, d: length(
            n + s - 1, k, s, p, d
        ),
        "Add the first window after dividing, not before.": lambda n, k, s, p, d: (
            length(n, k, 1, p, d) // s
        ),
    }
    hint = "Find the padded input's length and the dilated kernel's, then count whole steps."
    expect_on_all(answer, length, cases, "output_length", hint, mistakes)


@exercise("2.2", "The four stages")
def transform(answer: Answer, random: Generator) -> None:
    if np.size(answer(np.arange(1.0, 6), (1, 0), 1, (0, 0), False)) == 0:
        raise Wrong("With a truncation of (1, 0) nothing is left: values[lower:-0] is empty.")
    cases = []
    for trial in range(16):
        values = random.integers(1, 10, random.integers(5, 8)).astype(float)
        truncation, padding = (tuple(random.integers(0, 3, 2).tolist()) for _ in range(2))
        cases.append((values, truncation, int(random.integers(1, 4)), padding, trial % 2 == 1))
    mistakes = {
        words: lambda *case, words=words: _slips(*case)[words] for words in _slips(*cases[0])
    }
    hint = "Truncate, dilate, pad and flip, in that order."
    expect_on_all(answer, _staged, cases, "transform", hint, mistakes)


def _staged(
    values: np.ndarray, truncation: Pair, dilation: int, padding: Pair, flip: bool
) -> np.ndarray:
    """A kernel that is a single 1 copies its input, once that has been through the stages."""
    layer = cl.ConvParams(
        len(values),
        1,
        input_truncation=truncation,
        input_dilation=dilation,
        input_padding=padding,
        input_flip=flip,
    )
    return cl.reference.forward(layer, [[values]], [[[[1]]]]).ravel()


def _slips(
    values: np.ndarray, cut: Pair, dilation: int, padding: Pair, flip: bool
) -> dict[str, np.ndarray]:
    padded = _staged(values, cut, 1, padding, False)
    dilated = _staged(values, (0, 0), dilation, (0, 0), False)
    longer = (padding[0], padding[1] + dilation - 1)
    return {
        "Reverse the result if flip is true.": _staged(values, cut, dilation, padding, False),
        "Flipping comes last, so it turns the padding round too.": _staged(
            values, cut, dilation, padding[::-1] if flip else padding, flip
        ),
        "Zeros go between elements, not after the last.": _staged(
            values, cut, dilation, longer, flip
        ),
        "A dilation of 1 adds no zeros, and a dilation of 2 adds one to each gap.": _staged(
            values, cut, dilation + 1, padding, flip
        ),
        "Dilate before you pad, or the padding is spread out too.": _staged(
            padded, (0, 0), dilation, (0, 0), flip
        ),
        "Truncate before you dilate.": _staged(dilated, cut, 1, padding, flip),
        "Reverse it only if flip is true.": _staged(values, cut, dilation, padding, True),
    }


@exercise("2.3", "A transposed convolution from its parts")
def upsample(answer: Answer, random: Generator) -> str:
    for trial in range(12):
        size, kernel, stride = random.integers((3, 3, 2), (9, 6, 5)).tolist()
        case = (size, kernel, stride, 0 if trial < 3 else int(random.integers(1, kernel)))
        wanted = cl.transposed_convolution(size, kernel, stride=stride, padding=case[3])
        layer = answer(*case)
        if not isinstance(layer, cl.ConvParams) or (layer.field, layer.kernel) != (
            (size,),
            (kernel,),
        ):
            raise Wrong(f"upsample{case} should return cl.ConvParams({size}, {kernel}, ...).")
        if layer.stride != (1,):
            raise Wrong("A stride drops outputs. To spread the inputs out, dilate the input.")
        if layer.kernel_dilation != (1,):
            raise Wrong("The stamps move apart, but each stays whole: dilate the input instead.")
        if layer.input_dilation != (stride,):
            raise Wrong("Stamps are `stride` places apart, so set input_dilation to that.")
        x = random.integers(1, 10, wanted.input_shape)
        w = random.permutation(kernel).reshape(wanted.weights_shape) + 1
        mistakes = {
            "The stamps are backwards: flip the kernel.": cl.reference.forward(
                wanted, x, w[..., ::-1]
            )[0, 0]
        }
        hint = "With no crop, the first window just reaches x[0]. How many zeros does that take?"
        if case[3]:  # the cases with no crop came first, and were right
            hint = "It is right with no crop. Cropping drops outputs, not inputs, from both ends."
        y, stamped = (cl.reference.forward(params, x, w)[0, 0] for params in (layer, wanted))
        expect(y, stamped, f"The output of upsample{case}", hint, mistakes)
    return "It equals stamping on 12 shapes that it had not seen."
