from math import ceil


def splits(rows=1, columns=1, ins=1, outs=1):
    return {"rows": rows, "columns": columns, "ins": ins, "outs": outs}


def field_only(size, kernel, ins, outs, tiles):
    rows = ceil(size / ceil(size / tiles))
    return splits(rows, ceil(size / ceil(size / (tiles // rows))))


WRONG = [
    ("8.1", lambda size: [n for n in range(1, size + 1) if size % n == 0], "need not divide"),
    ("8.1", lambda size: list(range(1, size + 1)), "largest chunk is smaller"),
    ("8.2", lambda r, c, k, i, o: 2 * (r * c * i + k * k * i * o) + 4 * r * c * o, "halo of"),
    ("8.3", field_only, "slower than the planner's"),
    ("8.3", lambda size, *_: splits(size, size), "the splits multiply"),
    ("8.3", lambda size, kernel, ins, outs, tiles: splits(outs=outs), "groupings of 8"),
    ("8.3", lambda *_: (1, 1, 1, 1), "a dict with the keys"),
]
