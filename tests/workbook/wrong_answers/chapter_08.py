from math import ceil


def splits(rows=1, columns=1, ins=1, outs=1):
    return {"rows": rows, "columns": columns, "ins": ins, "outs": outs}


def field_only(size, kernel, ins, outs, tiles):
    rows = ceil(size / ceil(size / tiles))
    return splits(rows, ceil(size / ceil(size / (tiles // rows))))


WRONG = [
    ("8.1", lambda size: [n for n in range(1, size + 1) if size % n == 0], "need not divide"),
    ("8.1", lambda size: list(range(1, size + 1)), "Not every split helps"),
    ("8.2", lambda r, c, k, i, o: 2 * (r * c * i + k * k * i * o) + 4 * r * c * o, "halo of"),
    ("8.3", field_only, "slower than the planner's"),
    ("8.3", lambda size, *_: splits(size, size), "the splits multiply"),
    ("8.3", lambda size, kernel, ins, outs, tiles: splits(outs=outs), "groupings of 8"),
    ("8.3", lambda *_: (1, 1, 1, 1), "a dict with the keys"),
    (
        "8.1",
        lambda size: [n for n in range(2, size + 1) if ceil(size / n) < ceil(size / (n - 1))],
        "A split of 1",
    ),
    ("8.1", lambda size: {ceil(size / n) for n in range(1, size + 1)}, "as a list"),
    (
        "8.2",
        lambda r, c, k, i, o: 2 * ((r + k) * (c + k) * i + k * k * i * o) + 4 * r * c * o,
        "not kernel",
    ),
    (
        "8.2",
        lambda r, c, k, i, o: 2 * (r + k - 1) * (c + k - 1) * i + 4 * r * c * o,
        "its weights too",
    ),
    ("8.3", lambda *_: splits(), "slower than the planner's"),
]
