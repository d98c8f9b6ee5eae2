"""Chapter 19: Harder puzzles."""

from typing import Any

import numpy as np
from convolution_puzzles import convolution_task
from numpy.random import Generator

import convlab as cl

LEAP = 200  # one tile's numbers are sometimes so much larger that no other's maximum will do
OFFSETS = (-300, -150, 150, 300)  # two come with a leap, as one may fall on a lone tile
OVERFLOW = "A nan means that exp overflowed, or that all of it underflowed: subtract the maximum."


def blocks(matrix: Any, side: int) -> list[Any]:
    """In reading order, as the tiles of a grid are numbered."""
    return [block for band in np.split(matrix, side) for block in np.split(band, side, axis=1)]


def softmax(x: Any) -> Any:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


@cl.tile_puzzle(
    "19.1",
    "Halos with corners",
    drawn={"side": 2, "rows": 2, "columns": 3},
    scored={"side": 4, "rows": 32, "columns": 32},
    unseen={"side": (1, 2, 3, 3), "rows": range(2, 5), "columns": range(2, 5)},
    par=(24_566, 6_336, 13_516),
)
def corners(random: Generator, side: int, rows: int, columns: int) -> dict[str, Any]:
    return convolution_task(
        random,
        cl.convolution((side * rows, side * columns), 3, padding=1),
        lambda x, w: [{"x": own, "w": w.reshape(3, 3)} for own in blocks(x[0, 0], side)],
        lambda y: [{"y": own} for own in blocks(y[0, 0], side)],
        "A block needs an edge from four neighbours, and a corner from four more.",
    )


@cl.tile_puzzle(
    "19.2",
    "A matrix product on a grid",
    drawn={"side": 2, "n": 2},
    scored={"side": 4, "n": 32},
    unseen={"side": (1, 2, 3, 3), "n": range(1, 6)},
    par=(27_459, 393_216, 53_248),
)
def grid_product(random: Generator, side: int, n: int) -> dict[str, Any]:
    x, w = random.integers(1, 6, (2, side * n, side * n))
    return {
        "start": [{"x": left, "w": right} for left, right in zip(blocks(x, side), blocks(w, side))],
        "end": [{"y": own} for own in blocks(x @ w, side)],
        "hint": "Block (i, j) of y is the sum over k of block (i, k) of x @ block (k, j) of w.",
    }


@cl.tile_puzzle(
    "19.3",
    "Serial steps",
    drawn={"tiles": 2, "ins": 3, "outs": 2, "n": 2},
    scored={"tiles": 8, "ins": 128, "outs": 32, "n": 16},
    unseen={"tiles": (1, 3, 4), "ins": range(2, 5), "outs": (1, 2, 3), "n": range(2, 5)},
    par=(101_999, 917_504, 57_344),
    limit=98_304,
)
def serial_steps(random: Generator, tiles: int, ins: int, outs: int, n: int) -> dict[str, Any]:
    def start(x: Any, w: Any) -> list[dict[str, Any]]:
        parts = np.split(x[0], tiles, axis=1), w.reshape(tiles, outs, ins)
        return [{"x": inputs, "w": weights} for inputs, weights in zip(*parts)]

    return convolution_task(
        random,
        cl.convolution(tiles * n, 1, in_channels=ins, out_channels=tiles * outs),
        start,
        lambda y: [{"y": own} for own in np.split(y[0], tiles, axis=1)],
        "Tile t's weights make rows t * outs to (t + 1) * outs of every tile's y.",
    )


@cl.tile_puzzle(
    "19.4",
    "Two layers, fused",
    drawn={"tiles": 2, "ins": 2, "wide": 3, "n": 4},
    scored={"tiles": 4, "ins": 8, "wide": 128, "n": 254},
    unseen={"tiles": (1, 3, 4), "ins": (2, 3, 4), "wide": (5, 9, 37, 70), "n": range(3, 8)},
    par=(87_232, 192, 90_560),
    limit=122_880,
)
def fused(random: Generator, tiles: int, ins: int, wide: int, n: int) -> dict[str, Any]:
    x = random.integers(1, 6, (ins, tiles * n))
    w1, w2 = random.integers(-2, 4, (wide, ins)), random.integers(1, 4, (wide, 3))
    middle = np.pad(np.maximum(w1 @ x, 0), ((0, 0), (1, 1)))
    y = sum(np.correlate(channel, taps) for channel, taps in zip(middle, w2))
    return {
        "start": [{"x": own, "w1": w1, "w2": w2} for own in np.split(x, tiles, axis=1)],
        "end": [{"y": own} for own in np.reshape(y, (tiles, n))],
        "hint": "If only the ends of y are wrong, look at the halos. Otherwise see that the ReLU "
        "comes between the layers, and that every channel of the middle is used once.",
    }


@cl.tile_puzzle(
    "19.5",
    "Softmax across tiles",
    drawn={"tiles": 3, "n": 3, "offset": 0},
    scored={"tiles": 8, "n": 1024, "offset": 100},
    unseen={"tiles": (1, 2, 4, 5), "n": range(2, 7), "offset": OFFSETS},
    par=(10_075, 448, 12_292),
    limit=20_480,
)
def wide_softmax(random: Generator, tiles: int, n: int, offset: int) -> dict[str, Any]:
    x = random.integers(0, 4, (tiles, n)) + offset
    x[-1] += LEAP * (offset > 100)
    return {
        "start": [{"x": own} for own in x],
        "end": [{"y": own} for own in softmax(x.ravel()).reshape(tiles, n)],
        "hint": f"The maximum and the sum are those of all the tiles together. {OVERFLOW}",
    }


@cl.tile_puzzle(
    "19.6",
    "Attention",
    drawn={"tiles": 2, "n": 2, "d": 3, "offset": 0},
    scored={"tiles": 6, "n": 64, "d": 16, "offset": 100},
    unseen={"tiles": range(1, 5), "n": (2, 3, 5), "d": (2, 3, 4), "offset": OFFSETS},
    par=(219_016, 245_760, 46_080),
    limit=90_112,
)
def attention(random: Generator, tiles: int, n: int, d: int, offset: int) -> dict[str, Any]:
    q, k = random.integers(-1, 2, (2, tiles * n, d))
    v = random.integers(1, 10, (tiles * n, d))
    q[:, 0], k[:, 0] = 1, k[:, 0] + offset  # which adds the offset to every score
    k[-n:, 0] += LEAP * (offset > 100)
    return {
        "start": [dict(zip("qkv", own)) for own in zip(*np.reshape([q, k, v], (3, tiles, n, d)))],
        "end": [{"y": own} for own in np.split(softmax(q @ k.T) @ v, tiles)],
        "hint": f"When the maximum rises, scale down both of the sums so far. {OVERFLOW}",
    }


@cl.tile_puzzle(
    "19.7",
    "A whole layer",
    drawn={"tiles": 2, "ins": 1, "outs": 1, "rows": 2, "columns": 3},
    scored={"tiles": 8, "ins": 16, "outs": 4, "rows": 4, "columns": 32},
    unseen={"tiles": (1, 2, 3), "ins": (2, 3), "outs": (1, 2), "rows": (2, 3), "columns": (2, 4)},
    par=(58_884, 157_696, 58_368),
    limit=98_304,
)
def whole_layer(
    random: Generator, tiles: int, ins: int, outs: int, rows: int, columns: int
) -> dict[str, Any]:
    def start(x: Any, w: Any) -> list[dict[str, Any]]:
        parts = np.split(x[0], tiles, axis=1), w.reshape(tiles, outs, ins, 3, 3)
        return [{"x": inputs, "w": weights} for inputs, weights in zip(*parts)]

    field = (tiles * rows, columns)
    return convolution_task(
        random,
        cl.convolution(field, 3, in_channels=ins, out_channels=tiles * outs, padding=1),
        start,
        lambda y: [{"y": own} for own in np.split(y[0], tiles, axis=1)],
        "A tile needs one row of x from each neighbour, and the weights of every tile, in order.",
    )
