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
]
