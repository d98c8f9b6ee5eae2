"""Chapter 06: The machine."""

from inspect import isgenerator
from math import ceil
from typing import Any

import numpy as np
from numpy.random import Generator

import convlab as cl
from convlab.exercises import Answer, Wrong, exercise, expect, expect_on_all

CHIP = cl.Target.named("mk2")
FLOAT_BYTES = 4
MOST_EXCHANGES = 20
Tile = tuple[int, ...]  # its piece of the field, and its chunk of the channels
Mail = dict[Tile, dict[Tile, Any]]


@exercise("6.1", "How long does a run take?")
def run_cycles(answer: Answer, random: Generator) -> None:
    cases = [(random.integers(0, 100, (size, size + 1)),) for size in (2, 3, 4, 5, 9)]
    mistakes = {
        "Tiles work at the same time, so their cycles do not add up.": lambda cycles: cycles.sum(),
        "Even the busiest tile has to wait in steps where another is slower.": lambda cycles: (
            cycles.sum(axis=0).max()
        ),
        "Steps are the rows, and tiles the columns.": lambda cycles: cycles.max(axis=0).sum(),
        "That is the longest step alone. Steps follow one another.": lambda cycles: cycles.max(),
        "Those are the lengths of the steps. Now add them up.": lambda cycles: cycles.max(axis=1),
        "A step waits for its slowest tile, not for an average one.": lambda cycles: cycles.mean(
            axis=1
        ).sum(),
        "Take the slowest tile of each step, not their sum.": lambda cycles: cycles.sum(
            axis=1
        ).max(),
    }
    hint = "A step lasts as long as its slowest tile, and steps follow one another."
    expect_on_all(answer, lambda cycles: cycles.max(1).sum(), cases, "run_cycles", hint, mistakes)


@exercise("6.2", "Count the halo traffic")
def halo_traffic(answer: Answer, random: Generator) -> None:
    def fetched(size: int, kernel: int, *splits: int) -> int:
        line, read = cl.convolution(size, kernel, padding=kernel // 2), 1
        for step in (size // split for split in splits):
            pieces = (range(start, start + step) for start in range(0, size, step))
            read *= sum(len(line.input_range(0, piece)) for piece in pieces)
        return read - size * size

    drawn = random.integers((3, 1, 2, 1), (6, 4, 5, 5), (12, 4)).tolist()
    cases = [(12 * twelves, 2 * reach + 1, *splits) for twelves, reach, *splits in drawn]
    mistakes = {
        "Tiles also fetch corners from their diagonal neighbours.": lambda n, k, down, across: (
            n * (k - 1) * (down + across - 2)
        ),
        "Beyond the picture's edge is padding, which is not fetched.": lambda n, k, down, across: (
            (n + down * (k - 1)) * (n + across * (k - 1)) - n * n
        ),
        "That is all that they read. What a tile stores, it need not fetch.": lambda n, *rest: (
            fetched(n, *rest) + n * n
        ),
        "Inputs cross each cut in both directions.": lambda n, k, down, across: (
            (n + (down - 1) * (k // 2)) * (n + (across - 1) * (k // 2)) - n * n
        ),
    }
    hint = "Count all that the tiles read, one axis at a time, and take away what they store."
    expect_on_all(answer, fetched, cases, "halo_traffic", hint, mistakes)


@exercise("6.3", "Be the tile")
def tile_program(answer: Answer, random: Generator) -> str:
    grids = [(1, 1), (2, 1), (1, 2), (3, 2), *random.integers(2, 6, (4, 2)).tolist()]
    cycles = sum(_try_layer(answer, pieces, chunks, random) for pieces, chunks in grids)
    return (
        f"Your tiles got {len(grids)} unseen layers right, and sent nothing needless. "
        f"Their exchanges took an estimated {cycles:,} cycles."
    )


def _try_layer(answer: Answer, pieces: int, chunks: int, random: Generator) -> int:
    channels, length, reach = random.integers((2, 8, 1), (5, 13, 4)).tolist()
    kernel = 2 * reach + 1
    params = cl.convolution(pieces * length, kernel, in_channels=chunks * channels, padding=reach)
    x = random.integers(1, 9, (chunks, channels, pieces, length))
    w = random.integers(1, 9, (chunks, channels, kernel))
    y, flipped = (
        cl.reference.forward(
            params, x.reshape(params.input_shape), taps.reshape(params.weights_shape)
        ).reshape(pieces, length)
        for taps in (w, w[..., ::-1])
    )
    case = f"With pieces={pieces}, chunks={chunks} and a kernel of {kernel},"
    programs: dict[Tile, Any] = {
        (piece, chunk): answer(piece, chunk, pieces, chunks, x[chunk, :, piece], w[chunk])
        for piece, chunk in np.ndindex(pieces, chunks)
    }
    results, cycles, received = _in_lockstep(programs, case)
    for piece, wanted in enumerate(y):
        got, hint = results[piece, 0], "Each output sums all taps of all channels, unflipped."
        if got is None:
            hint = "It must end with `return`, and the finished outputs of its piece."
        elif np.shape(got) == (length - 2 * reach,):
            hint = "Put a halo, or zeros at the field's two ends, on each side before you convolve."
        elif np.shape(got) == (channels, length):
            hint = "Add up the channels: there is one output for each place."
        elif np.array_equal(got, flipped[piece]):
            hint = "np.convolve flips the kernel; np.correlate does not."
        elif np.array_equal(got, 2 * wanted):
            hint = "A tile's own sums count twice: need it send them to itself?"
        elif np.shape(got) == wanted.shape and np.array_equal(
            got[reach:-reach], wanted[reach:-reach]
        ):
            hint = "Only the ends are wrong, so look at the halos."
        elif chunks > 1:  # layers with one chunk came first, and were right
            hint = "Add up the partial sums of every chunk of channels."
        expect(got, wanted, f"{case} tile ({piece}, 0)", hint)
    needed = 2 * reach * channels * chunks * (pieces - 1) + (chunks - 1) * pieces * length
    if received > needed:
        raise Wrong(
            f"{case} the answer is right, but {received} values travelled, in an estimated "
            f"{cycles:,} cycles, where {needed} are enough. Send only halos and partial sums."
        )
    return cycles


def _in_lockstep(programs: dict[Tile, Any], case: str) -> tuple[dict[Tile, Any], int, int]:
    """What each tile returns, the cycles of the exchanges, and how many values were received."""
    if not all(map(isgenerator, programs.values())):
        raise Wrong("Your function never exchanges anything. Use `inbox = yield {...}`.")
    inboxes: dict[Tile, Any] = dict.fromkeys(programs)
    cycles = received = 0
    for _ in range(MOST_EXCHANGES + 1):
        outboxes, results = {}, {}
        for tile, program in programs.items():
            try:
                outboxes[tile] = program.send(inboxes[tile])
            except StopIteration as end:
                results[tile] = end.value
            except Exception as error:
                hint = " An inbox holds only what was sent to it." * isinstance(error, KeyError)
                raise Wrong(f"{case} tile {tile} raised {error!r:.200}.{hint}") from None
        if not outboxes:
            return results, cycles, received
        if results:
            raise Wrong(
                f"{case} tile {min(outboxes)} waits for ever, because tile {min(results)} has "
                "finished. Every tile must yield equally often."
            )
        inboxes = _delivered(outboxes, case)
        sent, got = _bytes(outboxes), _bytes(inboxes)
        if busiest := max(sent.max(), got.max()):
            cycles += ceil(CHIP.sync_cycles + busiest / CHIP.exchange_bytes_per_cycle)
        received += got.sum() // FLOAT_BYTES
    raise Wrong(
        f"{case} the tiles were still exchanging after {MOST_EXCHANGES} steps; two will do."
    )


def _delivered(outboxes: Mail, case: str) -> Mail:
    inboxes: Mail = {tile: {} for tile in outboxes}
    for sender, outbox in outboxes.items():
        if not isinstance(outbox, dict):
            raise Wrong(f"Yield a dictionary of arrays by tile, not a {type(outbox).__name__}.")
        for receiver, values in outbox.items():
            if receiver not in inboxes:
                raise Wrong(
                    f"{case} tile {sender} sends to {receiver!r:.40}, which is no tile. "
                    "Tiles are (piece, chunk), and beyond the first and last piece is only padding."
                )
            inboxes[receiver][sender] = np.array(values)
    return inboxes


def _bytes(mail: Mail) -> Any:
    """For each tile. What it sends to itself does not travel."""
    sizes = [
        sum(np.size(values) for other, values in box.items() if other != tile)
        for tile, box in mail.items()
    ]
    return np.array(sizes) * FLOAT_BYTES
