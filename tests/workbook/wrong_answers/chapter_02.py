import numpy as np

import convlab as cl


def stages(keep, flip_first=False):
    def answer(values, truncation, dilation, padding, flip):
        kept = keep(values, *truncation)
        dilated = np.zeros(max((len(kept) - 1) * dilation + 1, 0))
        dilated[::dilation] = kept
        step = -1 if flip else 1
        return np.pad(dilated[::step], padding) if flip_first else np.pad(dilated, padding)[::step]

    return answer


right = stages(lambda x, lower, upper: x[lower : len(x) - upper])

WRONG = [
    ("2.1", lambda n, k, s, p, d: (n + p - (k - 1) * d - 1) // s + 1, "both sides"),
    ("2.1", lambda n, k, s, p, d: (n + 2 * p - k * d) // s + 1, "after the last"),
    ("2.1", lambda n, k, s, p, d: (n + 2 * p - (k - 1) * d - 1) / s + 1, "divide with //"),
    (
        "2.3",
        lambda n, k, s, _: cl.ConvParams(
            n, k, input_dilation=s, input_padding=k - 1, kernel_flip=True
        ),
        "Cropping drops outputs",
    ),
    ("2.2", stages(lambda values, lower, upper: values[lower:-upper]), "is empty"),
    ("2.2", stages(lambda x, lower, upper: x[lower : len(x) - upper], True), "Flipping comes last"),
    (
        "2.3",
        lambda n, k, s, c: cl.ConvParams(n, k, input_dilation=s, input_padding=k - 1 - c),
        "flip",
    ),
    (
        "2.3",
        lambda n, k, s, c: cl.ConvParams(n, k, stride=s, input_padding=k - 1),
        "dilate the input",
    ),
    ("2.1", lambda n, k, s, p, d: (n - (k - 1) * d - 1) // s + 1, "makes the input longer"),
    ("2.1", lambda n, k, s, p, d: n + 2 * p - (k - 1) * d, "only some of the windows"),
    ("2.1", lambda n, k, s, p, d: (n + 2 * p - (k - 1) * d) // s, "after dividing"),
    ("2.1", lambda n, k, s, p, d: np.ceil((n + 2 * p - (k - 1) * d - 1) / s) + 1, "round down"),
    ("2.2", lambda x, cut, d, pad, flip: right(x, cut, d, pad, False), "if flip is true"),
    ("2.2", lambda x, cut, d, pad, flip: right(x, cut, d + 1, pad, flip), "adds no zeros"),
    (
        "2.2",
        lambda x, cut, d, pad, flip: right(right(x, cut, 1, pad, False), (0, 0), d, (0, 0), flip),
        "Dilate before you pad",
    ),
    (
        "2.3",
        lambda n, k, s, c: cl.ConvParams(n, k, kernel_dilation=s, input_padding=k * s),
        "stays whole",
    ),
    ("2.3", lambda n, k, s, c: cl.ConvParams(n, k, input_padding=k - 1), "set input_dilation"),
    (
        "2.3",
        lambda n, k, s, c: cl.ConvParams(
            n, k, input_dilation=s, input_padding=(k, k - 2), kernel_flip=True
        ),
        "just reaches",
    ),
]
