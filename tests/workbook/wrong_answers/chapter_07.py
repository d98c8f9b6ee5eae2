import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def windows(x, kernel, stride):
    """(channel, output row, output column, kernel row, kernel column)"""
    return sliding_window_view(x, kernel, axis=(1, 2))[:, ::stride, ::stride]


def arranged(order, stride=None):
    def im2col(x, kernel, given_stride):
        blocks = windows(x, kernel, stride or given_stride).transpose(order)
        return blocks.reshape(len(x) * kernel[0] * kernel[1], -1)

    return im2col


def repeated(w):
    groups, outs, ins, taps = w.shape
    return np.tile(w.reshape(1, groups * outs, ins, taps), (1, 1, groups, 1))


WRONG = [
    ("7.1", lambda ins, outs: ins * outs / 128, "take several"),
    ("7.1", lambda i, o: i * o / ((i // 16 + 1) * (o // 8 + 1) * 128), "already a multiple"),
    ("7.2", repeated, "must be zero"),
    ("7.2", lambda w: w.reshape(1, -1, *w.shape[2:]), "should have shape"),
    ("7.3", lambda *case: arranged((0, 3, 4, 1, 2))(*case).T, "Transpose it"),
    ("7.3", arranged((3, 4, 0, 1, 2)), "channel, then kernel row"),
    ("7.3", arranged((0, 3, 4, 1, 2), stride=1), "`stride` places apart"),
    ("7.1", lambda i, o: o / (np.ceil(o / 8) * 8), "Input channels are padded"),
    ("7.1", lambda i, o: i * o / (np.ceil(i / 8) * np.ceil(o / 16) * 128), "not 8 and 16"),
    ("7.1", lambda i, o: i * o // (np.ceil(i / 16) * np.ceil(o / 8) * 128), "Divide with /"),
    ("7.2", lambda w: 0 * repeated(w), "all zeros"),
    ("7.2", lambda w: w.reshape(1, -1, *w.shape[2:]), "reshaping is not enough"),
    ("7.3", arranged((0, 3, 4, 2, 1)), "reading order"),
]
