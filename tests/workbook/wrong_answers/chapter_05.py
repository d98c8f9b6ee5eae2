import numpy as np


def rows_fastest(shape, splits, grouping):
    chunks = (index * split // size for index, split, size in zip(np.indices(shape), splits, shape))
    return np.ravel_multi_index(tuple(chunks), splits)


def in_proportion(shape, splits, grouping):
    channel, row, column = (
        index * split // size for index, split, size in zip(np.indices(shape), splits, shape)
    )
    return (row * splits[2] + column) * splits[0] + channel


def unpadded(x, grouping):
    whole = x[: len(x) // grouping * grouping]
    return whole.reshape(-1, grouping, *x.shape[1:]).transpose(0, 2, 3, 1)


def always_padded(x, grouping):
    padded = np.pad(x, [(0, grouping - len(x) % grouping), (0, 0), (0, 0)])
    return padded.reshape(-1, grouping, *x.shape[1:]).transpose(0, 2, 3, 1)


WRONG = [
    ("5.1", lambda channel, position, positions, _: channel * positions + position, "NumPy's own"),
    ("5.2", lambda x, grouping: x.reshape(-1, *x.shape[1:], grouping), "transpose too"),
    ("5.2", unpadded, "none is dropped"),
    ("5.2", always_padded, "need no zeros"),
    ("5.3", rows_fastest, "not their numbers"),
    ("5.3", in_proportion, "whole groupings"),
    ("5.3", lambda shape, *_: np.zeros(shape), "extra cycles"),
    ("5.3", lambda shape, *_: np.full(shape, 0.5), "Divide with //"),
    ("5.3", lambda *_: [0], "one tile for each element"),
    ("5.1", lambda c, p, n, size: c // size * n * size + p + c % size, "Each position"),
    ("5.1", lambda c, p, n, size: (c // size * n + p) * size, "Add the channel's place"),
    ("5.1", lambda c, p, n, size: (c // size * n + p) * size + c, "channel % grouping"),
    ("5.1", lambda c, p, n, size: (c / size * n + p) * size + c % size, "divide with //"),
    ("5.2", lambda x, size: x.reshape(-1, size, *x.shape[1:]), "the last axis"),
    (
        "5.2",
        lambda x, size: unpadded(np.pad(x, [(-len(x) % size, 0), (0, 0), (0, 0)]), size),
        "not before the first",
    ),
    (
        "5.2",
        lambda x, size: x.reshape(size, -1, *x.shape[1:]).transpose(1, 2, 3, 0),
        "neighbouring channels",
    ),
]
