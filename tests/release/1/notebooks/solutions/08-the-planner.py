"""Solutions to chapter 08."""

from itertools import product
from math import ceil, prod


# 8.1  A split is useful if it makes the largest chunk smaller.
def useful_splits(size: int) -> list[int]:
    return [1] + [n for n in range(2, size + 1) if ceil(size / n) < ceil(size / (n - 1))]


# 8.2
def tile_bytes(rows: int, columns: int, kernel: int, ins: int, outs: int) -> int:
    inputs = (rows + kernel - 1) * (columns + kernel - 1) * ins
    weights = kernel * kernel * ins * outs
    return 2 * inputs + 2 * weights + 4 * rows * columns * outs


# 8.3  A planner in miniature: list the legal splits, price the busiest tile, keep the cheapest.
def partition(size: int, kernel: int, ins: int, outs: int, tiles: int) -> dict[str, int]:
    counts = (size, size, ins // 16, outs // 8)

    def cycles(splits: tuple[int, ...]) -> float:
        rows, columns, in_groups, out_groups = (ceil(n / ways) for n, ways in zip(counts, splits))
        passes = kernel * kernel * in_groups * out_groups
        compute = passes * (200 + 4 * rows * columns + 100 * ceil(rows / 6))
        sums = 4 * rows * columns * 8 * out_groups
        fetched = tile_bytes(rows, columns, kernel, 16 * in_groups, 8 * out_groups) - sums
        reduce = 2 * sums / 4 if splits[2] > 1 else 0  # sent, and then added
        return compute + fetched / 4 + reduce

    legal = [splits for splits in product(*map(useful_splits, counts)) if prod(splits) <= tiles]
    return dict(zip(("rows", "columns", "ins", "outs"), min(legal, key=cycles)))
