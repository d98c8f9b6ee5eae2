"""Chapter 05: Layouts."""

import numpy as np
from numpy.random import Generator

import convlab as cl
from convlab.exercises import Answer, Wrong, exercise, expect, expect_on_all

Triple = tuple[int, ...]


def _grouped(x: np.ndarray, grouping: int) -> np.ndarray:
    padded = np.pad(x, [(0, -len(x) % grouping)] + [(0, 0)] * (x.ndim - 1))
    return cl.layouts.split_activations(np.moveaxis(padded, 0, -1)[None, None], 1, grouping)[
        0, :, 0, ..., 0, :
    ]


@exercise("5.1", "Find the address")
def address(answer: Answer, random: Generator) -> None:
    def found(channel: int, position: int, positions: int, grouping: int) -> int:
        x = np.zeros((channel + 1, positions))
        x[channel, position] = 1
        return int(_grouped(x, grouping).argmax())

    cases = random.integers((0, 0, 6, 2), (32, 6, 12, 9), (16, 4)).tolist()
    mistakes = {
        "That is NumPy's own order, a grouping of 1.": lambda c, p, count, _: c * count + p,
        "A whole grouping takes up positions × grouping addresses.": lambda c, p, count, size: (
            c // size * count + p * size + c % size
        ),
        "Each position takes up `grouping` addresses.": lambda c, p, count, size: (
            c // size * count * size + p + c % size
        ),
        "Add the channel's place within its grouping.": lambda c, *rest: (
            found(c, *rest) - c % rest[2]
        ),
        "Its place within its grouping is channel % grouping.": lambda c, *rest: (
            found(c, *rest) - c % rest[2] + c
        ),
        "Only whole groupings come before it: divide with //.": lambda c, p, count, size: (
            c * count + p * size + c % size
        ),
        "Addresses start at 0.": lambda *case: found(*case) + 1,
    }
    hint = (
        "Count the whole groupings before it, then the positions, then its place in its grouping."
    )
    expect_on_all(answer, found, cases, "address", hint, mistakes)


@exercise("5.2", "Group the channels")
def group_channels(answer: Answer, random: Generator) -> None:
    for is_ragged in (False, False, True, True, True):
        count, grouping, rows, columns = random.integers(2, 6, 4).tolist()
        channels = count * grouping - is_ragged * int(random.integers(1, grouping))
        x = random.integers(1, 100, (channels, rows, columns))
        wanted, case = _grouped(x, grouping), f"With {channels} channels in {grouping}s, the result"
        zeros = [(-channels % grouping, 0), (0, 0), (0, 0)]
        mistakes = {
            "Reshaping alone moves nothing in memory: transpose too.": np.resize(x, wanted.shape),
            "Pad the channels, so that none is dropped.": wanted[: channels // grouping],
            "Channels that fill their last grouping need no zeros.": np.concatenate(
                [wanted, 0 * wanted[:1]]
            ),
            "The channels of a grouping must be the last axis: transpose.": np.moveaxis(
                wanted, -1, 1
            ),
            "Rows come before columns, as they did in x.": wanted.swapaxes(1, 2),
            "The zeros go after the last channel, not before the first.": _grouped(
                np.pad(x, zeros), grouping
            ),
            "A grouping holds neighbouring channels: reshape to (-1, grouping, ...).": np.moveaxis(
                wanted, -1, 1
            )
            .reshape(grouping, -1, rows, columns)
            .transpose(1, 2, 3, 0),
        }
        hint = "Pad the channels at the end, cut their axis in two, and move the inner part last."
        expect(answer(x, grouping), wanted, case, hint, mistakes)


@exercise("5.3", "Map an input so that nothing moves")
def map_input(answer: Answer, random: Generator) -> str:
    cycles = in_runs = 0
    for is_ragged in (False, False, True, True, True):
        # A ragged last chunk is one short: of a grouping, of a row, or of a column.
        splits, grouping = tuple(random.integers(2, 4, 3).tolist()), int(random.choice([2, 4]))
        chunks = random.integers((2, 3, 3), (4, 5, 5)).tolist()
        groupings, *field = (split * chunk - is_ragged for split, chunk in zip(splits, chunks))
        shape = (groupings * grouping, *field)
        chosen = _planned(shape, splits, grouping)
        mapping = answer(shape, splits, grouping)
        tiles = mapping.tiles if isinstance(mapping, cl.Layout) else np.asarray(mapping)
        cycles += _price(chosen, tiles, f"map_input{shape, splits, grouping}", is_ragged)
        in_runs += _cycles(chosen, np.arange(tiles.size) * chosen.tiles_used // tiles.size)
    return (
        f"Nothing had to be rearranged: an estimated {cycles:,} cycles for 5 unseen layers, "
        f"against {in_runs:,} with the input in equal runs."
    )


def _planned(shape: Triple, splits: Triple, grouping: int) -> cl.Plan:
    return cl.plan(
        cl.convolution(shape[1:], 3, in_channels=shape[0], out_channels=8, padding=1),
        cl.Target.named("mk2", tiles=int(np.prod(splits))),
        method="AMP",
        disable_transformations=True,
        in_channels_per_group=grouping,
        in_channel_split=splits[0],
        field_split=splits[1:],
    )


def _cycles(chosen: cl.Plan, tiles: np.ndarray) -> int:
    x, w = cl.random_operands(chosen.params)
    return cl.simulate(chosen, cl.Tiled(x, cl.Layout(tiles.reshape(x.shape))), w).cycles


def _price(chosen: cl.Plan, tiles: np.ndarray, case: str, is_ragged: bool) -> int:
    wanted = cl.layouts.operand_layouts(chosen)[0].tiles[0].astype(int)
    if tiles.shape != wanted.shape:
        raise Wrong(f"{case} has shape {tiles.shape}; give one tile for each element.")
    if not np.isin(tiles, range(chosen.tiles_used)).all():
        raise Wrong(
            f"{case} uses tiles from {tiles.min():g} to {tiles.max():g}, but they are the whole "
            f"numbers from 0 to {chosen.tiles_used - 1}. Divide with //, and round chunk sizes up."
        )
    cycles, strays = _cycles(chosen, tiles), np.argwhere(tiles != wanted)
    if not len(strays):
        return cycles
    pairs = np.unique(wanted * chosen.tiles_used + tiles.astype(int))
    if len(pairs) == len(np.unique(tiles)) == chosen.tiles_used:
        hint = "The pieces are right, but not their numbers: channels change fastest, rows slowest."
    elif is_ragged:
        hint = "Round each chunk's size up, and count channels in whole groupings."
    else:
        hint = "Find each element's chunk along each axis, then combine the three numbers."
    first = strays[0].tolist()
    raise Wrong(
        f"{case} puts {len(strays)} of {tiles.size} elements on the wrong tile, which costs an "
        f"estimated {cycles - _cycles(chosen, wanted):,} extra cycles. Element {first} is on tile "
        f"{tiles[*first]:g}, but tile {wanted[*first]} works on it. {hint}"
    )
