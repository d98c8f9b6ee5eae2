"""How the work is cut up among tiles, and what that leaves on the busiest one."""

from functools import lru_cache
from math import isqrt, prod
from typing import NamedTuple

import numpy as np

from convlab.conv import Array
from convlab.planner.arithmetic import Amount, ceil_divide, product
from convlab.planner.rewriting.problem import Span
from convlab.planner.rewriting.rewritten import INPUT
from convlab.planner.schedule.scheme import Scheme, Work


class Partition(NamedTuple):
    """Into how many chunks each dimension of the rewritten convolution is cut.

    Chunks go to different tiles, except those of a serial split, which take turns on the same ones.
    """

    groups: Amount
    batch: Amount
    field: tuple[Amount, ...]
    kernel: tuple[Amount, ...]
    in_channels: Amount
    out_channels: Amount
    in_serial: Amount = 1
    out_serial: Amount = 1

    @property
    def tiles(self) -> Amount:
        return self.groups * self.positions * self.depth * self.out_channels

    @property
    def positions(self) -> Amount:
        """How many tiles use the same weights."""
        return self.batch * prod(self.field)

    @property
    def depth(self) -> Amount:
        """How many tiles hold partial sums of the same outputs."""
        return self.in_channels * prod(self.kernel)

    @property
    def steps(self) -> Amount:
        return self.in_serial * self.out_serial

    def sharers(self, role: int) -> Amount:
        """Among how many tiles one block of the input, or of the weights, is dealt out."""
        return product(self.out_channels, *self.kernel) if role == INPUT else self.positions

    def in_words(self) -> str:
        named = {
            "groups": (self.groups,),
            "batch": (self.batch,),
            "field": self.field,
            "kernel": self.kernel,
            "in channels": (self.in_channels,),
            "out channels": (self.out_channels,),
            "in channels serially": (self.in_serial,),
            "out channels serially": (self.out_serial,),
        }
        made = (f"{name} {'×'.join(map(str, by))}" for name, by in named.items() if prod(by) > 1)
        return ", ".join(made) or "none"

    def as_integers(self) -> "Partition":
        return Partition._make(
            tuple(map(int, split)) if isinstance(split, tuple) else int(split) for split in self
        )


def largest_work(scheme: Scheme, partition: Partition) -> Work:
    """The biggest chunk along every dimension."""
    whole = scheme.whole
    outputs = tuple(map(ceil_divide, whole.outputs, partition.field))
    taps = tuple(map(ceil_divide, whole.taps, partition.kernel))
    return Work(
        ceil_divide(whole.groups, partition.groups),
        ceil_divide(whole.batch, partition.batch),
        ceil_divide(whole.in_groups, partition.in_channels * partition.in_serial),
        ceil_divide(whole.out_groups, partition.out_channels * partition.out_serial),
        outputs,
        taps,
        tuple(map(_most_inputs, scheme.spans, outputs, taps)),
    )


def stored_grains(scheme: Scheme, partition: Partition, work: Work, role: int) -> Amount:
    """The most of an operand that a tile stores for one serial step."""
    if role == INPUT:
        block = (work.batch, *scheme.homes(work))
    else:
        block = (scheme.vertex.grouping.out_channels, work.out_groups, *work.taps)
    return ceil_divide(product(work.groups, work.in_groups, *block), partition.sharers(role))


def _most_inputs(span: Span, outputs: Amount, taps: Amount) -> Amount:
    """The most real inputs under the window of any one tile."""
    window = span.window(outputs, taps)
    if span.padding:
        # Windows start at multiples of `spacing`. The fullest is the last to start in the lower
        # padding, or the first to start after it.
        spacing = np.where(outputs == span.outputs, taps * span.tap_step, 1)
        spacing = np.where(taps == span.taps, outputs * span.stride, spacing)
        lost = span.padding % spacing
        extent = (span.inputs - 1) * span.input_step + 1
        window = np.maximum(window - lost, np.minimum(window, extent - (spacing - lost)))
    real = window if span.input_step == 1 else ceil_divide(window, span.input_step)
    return np.minimum(real, span.inputs)


@lru_cache(maxsize=4096)
def useful_splits(size: int, most: int) -> Array:
    """The splits, up to `most`, that are the smallest to give their chunk size.

    Ten splits 4 or 5 ways, but never 6: chunks of two would leave the sixth tile idle.
    """
    small = np.arange(1, min(isqrt(size) + 1, most, size) + 1, dtype=np.float64)
    # Above the square root the useful splits thin out, so find them from their small chunks.
    splits = np.union1d(small, np.ceil(size / small)) if most > len(small) else small
    splits = splits[(splits <= most) & (np.ceil(size / np.ceil(size / splits)) == splits)]
    splits.flags.writeable = False
    return splits


def is_useful(size: int, split: int) -> bool:
    return -(-size // -(-size // split)) == split
