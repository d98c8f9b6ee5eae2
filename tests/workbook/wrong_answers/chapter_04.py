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
]
