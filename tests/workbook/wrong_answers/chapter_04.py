import numpy as np

import convlab as cl


def backward(flip):
    def answer(size, kernel, stride, padding):
        outputs = (size + 2 * padding - kernel) // stride + 1
        settings = {"input_dilation": stride, "input_padding": kernel - 1 - padding}
        return cl.ConvParams(outputs, kernel, kernel_flip=flip, **settings)

    return answer


WRONG = [
    ("4.1", lambda x, dy, kernel, stride: np.correlate(x, dy)[:kernel], "every stride-th"),
    ("4.2", lambda n, lower, upper, stride: (n + lower + upper - 1) % stride, "the bug itself"),
    ("4.3", backward(flip=False), "flipped"),
    ("4.3", backward(flip=True), "unvisited at the upper end"),
    ("4.1", lambda x, dy, kernel, stride: np.convolve(x, dy, "valid"), "flips dy"),
    ("4.1", lambda x, dy, k, s: x[(len(dy) - 1) * s :][:k] * dy[-1], "with +="),
    ("4.2", lambda n, lower, upper, stride: (n - upper - 1) % stride, "lower truncation"),
    ("4.2", lambda n, lower, upper, stride: (n - lower - upper - 1) // stride + 1, "are visited"),
    (
        "4.3",
        lambda n, k, s, p: backward(flip=True)(n, k, s, p).replace(
            input_dilation=1, input_padding=k - 1 - p if s == 1 else k
        ),
        "becomes a dilation",
    ),
    (
        "4.3",
        lambda n, k, s, p: backward(flip=True)(n, k, s, p).replace(input_padding=(k, k - 2)),
        "just reach",
    ),
]
