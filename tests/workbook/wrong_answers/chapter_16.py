import numpy as np

A, B = [[1, 1, 0], [0, 1, 1]], [[1, -1, 0], [0, 1, 0], [0, -1, 1]]


def blocks(step, filling):
    def answer(x, g, block):
        x = x + filling * (len(x) % 2)
        return [y for start in range(0, len(x) - 3, step) for y in block(x[start : start + 4], g)]

    return answer


def by_fft(spare=True, flip=-1, shift=True):
    def answer(x, g, circular):
        length = len(x) + (len(g) - 1) * spare
        full = circular((x + [0] * length)[:length], (g[::flip] + [0] * length)[:length])
        return np.roll(full, -(len(g) // 2) * shift)[: len(x)]

    return answer


WRONG = [
    ("16.1", lambda r, c, i, o, m: (r // m) * (c // m) * (m + 2) ** 2 * i * o, "round up"),
    ("16.1", lambda r, c, i, o, m: r * c * i * o * (m + 2) ** 2 / m**2, "on each axis"),
    ("16.1", lambda r, c, i, o, m: 9 * r * c * i * o, "plain way"),
    ("16.2", (A, [[0, 1], [1, 1], [1, 0]], B), "flips the kernel"),
    ("16.2", (A, [[1, 0], [1, 1], [0, 1]], np.abs(B)), "y0 has 2 × d1·g0"),
    ("16.2", (B, [[1, 0], [1, 1], [0, 1]], A), "in that order"),
    ("16.3", blocks(4, [0]), "step by 2"),
    ("16.3", blocks(2, []), "partial block"),
    ("16.3", blocks(2, [0]), "Cut off"),
    ("16.3", lambda x, g, block: np.correlate(x, g), "you made 0"),
    ("16.4", by_fft(spare=False), "wrapped round"),
    ("16.4", by_fft(flip=1), "flip it yourself"),
    ("16.4", by_fft(shift=False), "shifted"),
    ("16.4", lambda x, g, circular: circular(x, g), "Add zeros to match"),
]
