import numpy as np
from scipy.signal import convolve, correlate


def layer(slide, first_channel):
    def answer(x, w):
        groups, _, ins = w.shape[:3]
        return np.array(
            [
                [
                    slide(sample[first_channel(group, ins) :][:ins], kernel, "valid")[0]
                    for group in range(groups)
                    for kernel in w[group]
                ]
                for sample in x
            ]
        )

    return answer


WRONG = [
    ("1.1", [[0, 0, 0], [1, 0, 0], [0, 0, 0]], "moves it right"),
    ("1.1", [0, 0, 1], "3 rows of 3"),
    ("1.2", lambda b, i, o, g, n, k: b * i * o * (n - k + 1) ** 2 * k**2, "its own group"),
    ("1.2", lambda b, i, o, g, n, k: b * i * o * n**2 * k**2 // g, "smaller than the input"),
    ("1.3", layer(convolve, lambda group, ins: group * ins), "flipped"),
    ("1.3", layer(correlate, lambda group, ins: 0), "first group's"),
    ("1.3", lambda x, w: x, "should have shape"),
]
