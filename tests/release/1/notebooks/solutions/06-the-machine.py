"""Solutions to chapter 06."""

from collections.abc import Generator

import numpy as np


# 6.1  Each step lasts as long as its slowest tile.
def run_cycles(cycles: np.ndarray) -> int:
    return cycles.max(axis=1).sum()


# 6.2  Along an axis, each cut makes kernel - 1 inputs be read twice. Corners follow by multiplying.
def halo_traffic(size: int, kernel: int, row_split: int, column_split: int) -> int:
    rows_read = size + (row_split - 1) * (kernel - 1)
    columns_read = size + (column_split - 1) * (kernel - 1)
    return rows_read * columns_read - size * size


# 6.3  Exchange halos, compute, exchange partial sums, reduce.
def tile_program(
    piece: int, chunk: int, pieces: int, chunks: int, x: np.ndarray, w: np.ndarray
) -> Generator[dict, dict, np.ndarray]:
    reach = w.shape[1] // 2
    left, right = (piece - 1, chunk), (piece + 1, chunk)
    edges = {left: x[:, :reach], right: x[:, -reach:]}
    halos = yield {tile: edge for tile, edge in edges.items() if 0 <= tile[0] < pieces}

    padding = np.zeros((len(x), reach))
    block = np.hstack([halos.get(left, padding), x, halos.get(right, padding)])
    partials = sum(np.correlate(inputs, taps) for inputs, taps in zip(block, w))

    others = yield {(piece, 0): partials} if chunk > 0 else {}
    return partials + sum(others.values())
