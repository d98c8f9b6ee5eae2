import numpy as np


def cuts_evenly(xs, ws, convolve):
    return np.split(convolve(np.concatenate(xs, axis=1), np.concatenate(ws)), len(xs), axis=1)


def equal_shares(costs, tiles):
    return [tiles // len(costs) // 2 * 2] * len(costs)


WRONG = [
    ("10.1", lambda table: table.sum(), "serial plan"),
    ("10.1", lambda table: table.sum(axis=1).max(), "after every step"),
    ("10.2", lambda xs, ws, convolve: list(map(convolve, xs, ws)), "call it once"),
    ("10.2", cuts_evenly, "Cut the channels"),
    ("10.2", lambda xs, ws, f: f(np.concatenate(xs), np.concatenate(ws)), "along their channels"),
    ("10.3", equal_shares, "is possible"),
    ("10.3", lambda costs, tiles: [tiles] * len(costs), "add up to at most"),
    ("10.1", lambda table: table.max(), "longest step alone"),
    ("10.1", lambda table: table.max(axis=0), "Now add them up"),
    ("10.3", lambda costs, tiles: [3] * len(costs), "go in pairs"),
    ("10.3", lambda costs, tiles: [0] * len(costs), "at least 2"),
    ("10.3", lambda costs, tiles: [2] * len(costs), "tiles unused"),
]
