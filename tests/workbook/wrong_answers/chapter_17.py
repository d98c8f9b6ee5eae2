import numpy as np


def grid(steps=255, lowest=-128, with_zero=True):
    def answer(values):
        values = np.append(values, [0] * with_zero)
        scale = np.ptp(values) / steps
        return scale, round(-values.min() / scale) + lowest

    return answer


def rounded(sums, x_scale, w_scale, y_scale, zero_point):
    return np.rint(sums * x_scale * w_scale / y_scale).astype(int) + zero_point


WRONG = [
    ("17.1", grid(lowest=0), "unsigned"),
    ("17.1", grid(steps=256), "255 steps"),
    ("17.1", grid(with_zero=False), "take in zero"),
    ("17.2", rounded, "saturate"),
    ("17.2", lambda *given: rounded(*given).astype(np.uint8), "wrapped round"),
    ("17.2", lambda s, x, w, y, z: np.rint(s * x * w / y + z).clip(0, 255), "Round before"),
    ("17.2", lambda s, x, w, y, z: (s * x * w / y + z).clip(0, 255).astype(np.uint8), "nearest"),
    ("17.3", lambda b, w, scales, x, z: np.rint(b / x / scales), "still holds"),
    ("17.3", lambda b, w, scales, x, z: np.rint(b / x / scales) + z * w.sum(1), "take it off"),
    ("17.3", lambda b, w, scales, x, z: np.rint(b / x / scales) - z * w.sum(), "own row"),
    ("17.3", lambda b, w, scales, x, z: (b / x / scales - z * w.sum(1)).astype(int), "before you"),
    ("17.4", lambda values, bits: values.max(), "too wide"),
    ("17.4", lambda values, bits: np.percentile(values, 80), "clips too much"),
    ("17.4", lambda values, bits: (0, values.max()), "one number"),
]
