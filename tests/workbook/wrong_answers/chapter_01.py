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


def only(row, column, weight=1):
    kernel = np.zeros((3, 3), int)
    kernel[row, column] = weight
    return kernel.tolist()


right = layer(correlate, lambda group, ins: group * ins)

WRONG = [
    ("1.1", [[0, 0, 0], [1, 0, 0], [0, 0, 0]], "moves it right"),
    ("1.1", [0, 0, 1], "3 rows of 3"),
    ("1.2", lambda b, i, o, g, n, k: b * i * o * (n - k + 1) ** 2 * k**2, "its own group"),
    ("1.2", lambda b, i, o, g, n, k: b * i * o * n**2 * k**2 // g, "smaller than the input"),
    ("1.3", layer(convolve, lambda group, ins: group * ins), "flipped"),
    ("1.3", layer(correlate, lambda group, ins: 0), "first group's"),
    ("1.3", lambda x, w: x, "should have shape"),
    ("1.1", only(0, 0), "down and to the right"),
    ("1.1", only(0, 2), "but also down"),
    ("1.1", only(2, 0), "up and to the right"),
    ("1.1", only(2, 2), "but also up"),
    ("1.1", only(0, 1), "moves it down"),
    ("1.1", only(2, 1), "moves it up"),
    ("1.1", only(1, 1), "where it was"),
    ("1.1", only(1, 2, weight=2), "right place, but a weight of 2"),
    ("1.1", only(1, 2, weight=-1), "a weight of -1"),
    ("1.1", only(1, 2, weight=0), "goes black"),
    ("1.1", [[0, 0, 1]] * 3, "mixes 3 inputs"),
    ("1.1", [[0, 0, 0], [0, 1], [0, 0, 0]], "3 rows of 3"),
    ("1.2", lambda b, i, o, g, n, k: b * i * o * (n - k) ** 2 * k * k / g, "add the 1"),
    ("1.2", lambda b, i, o, g, n, k: b * i * o * (n - k + 1) ** 2 * k / g, "kernel × kernel"),
    ("1.2", lambda b, i, o, g, n, k: b * i * o * (n - k + 1) * k * k / g, "rows and its columns"),
    (
        "1.2",
        lambda b, i, o, g, n, k: b * o * (n - k + 1) ** 2 * k * k,
        "input channels of its group",
    ),
    ("1.2", lambda b, i, o, g, n, k: b * i * (n - k + 1) ** 2 * k * k / g, "Every output channel"),
    (
        "1.2",
        lambda b, i, o, g, n, k: 2 * b * i * o * (n - k + 1) ** 2 * k * k / g,
        "one MAC together",
    ),
    ("1.3", lambda x, w: x, "height - tall + 1"),
    ("1.3", lambda x, w: right(x, w)[0, 0], "Its axes are"),
    ("1.3", lambda x, w: 0 * right(x, w), "all zeros"),
    ("1.3", lambda x, w: right(x, w[[0] * len(w)]), "first group's weights"),
    ("1.3", lambda x, w: np.concatenate([right(x[:1], w), 0 * right(x, w)[1:]]), "over the batch"),
]
