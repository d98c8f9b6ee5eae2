import numpy as np


def program(*, halo=None, reduces=True):
    """A tile that sends `halo` columns each way, or just enough."""

    def tile(piece, chunk, pieces, chunks, x, w):
        reach = w.shape[1] // 2
        width = reach if halo is None else halo
        edges = {piece - 1: x[:, :width], piece + 1: x[:, -width:]} if width else {}
        inbox = yield {(to, chunk): edge for to, edge in edges.items() if 0 <= to < pieces}
        left, right = (inbox.get((piece + side, chunk), 0 * x) for side in (-1, 1))
        partials = sum(map(np.correlate, np.hstack([left[:, -reach:], x, right[:, :reach]]), w))
        inbox = yield {(piece, 0): partials} if reduces else {}
        return sum(inbox.values()) if reduces else partials

    return tile


def leaves_early(piece, chunk, pieces, chunks, x, w):
    if piece == 0:
        yield {}
    return sum(np.correlate(np.pad(row, len(taps) // 2), taps) for row, taps in zip(x, w))


def off_the_end(piece, chunk, pieces, chunks, x, w):
    yield {(piece + 1, chunk): x}


def never_stops(*_):
    while True:
        yield {}


def reads_nothing(*_):
    return (yield {})[0, 1]


def sends_to_itself(piece, chunk, pieces, chunks, x, w):
    sums = sum(np.correlate(np.pad(row, len(taps) // 2), taps) for row, taps in zip(x, w))
    inbox = yield {(piece, 0): sums}
    return sums + sum(inbox.values())


def unpadded(piece, chunk, pieces, chunks, x, w):
    yield {}
    return sum(map(np.correlate, x, w))


def ending(spoil):
    """A right program, but for what it returns."""

    def tile(*arguments):
        return spoil((yield from program()(*arguments)))

    return tile


WRONG = [
    ("6.1", lambda cycles: cycles.sum(), "at the same time"),
    ("6.1", lambda cycles: cycles.sum(axis=0).max(), "has to wait"),
    ("6.2", lambda n, k, down, across: n * (k - 1) * (down - 1 + across - 1), "corners"),
    ("6.3", program(halo=0), "look at the halos"),
    ("6.3", program(halo=99), "are enough"),
    ("6.3", program(reduces=False), "Add up the partial sums"),
    ("6.3", sends_to_itself, "count twice"),
    ("6.3", leaves_early, "waits for ever"),
    ("6.3", off_the_end, "is no tile"),
    ("6.3", never_stops, "still exchanging"),
    ("6.3", reads_nothing, "raised KeyError"),
    ("6.1", lambda cycles: cycles.max(), "longest step alone"),
    ("6.1", lambda cycles: cycles.max(axis=1), "Now add them up"),
    ("6.1", lambda cycles: cycles.sum(axis=1).max(), "not their sum"),
    (
        "6.2",
        lambda n, k, down, across: (n + (down - 1) * (k - 1)) * (n + (across - 1) * (k - 1)),
        "need not fetch",
    ),
    ("6.3", ending(lambda y: None), "must end with `return`"),
    ("6.3", ending(lambda y: 0 * y), "all taps of all channels"),
    ("6.3", ending(lambda y: np.roll(y, 1)), "all taps of all channels"),
    ("6.3", ending(lambda y: []), "should have shape"),
    (
        "6.3",
        lambda *tile: (yield from program()(*tile[:-1], tile[-1][:, ::-1])),
        "flips the kernel",
    ),
    ("6.3", unpadded, "on each side"),
]
