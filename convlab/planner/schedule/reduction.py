"""How partial sums from several tiles are added up.

Each stage cuts the number of copies of an output block. The tiles that made the block share
out every stage's work, so each adds up one piece of a few copies. A deep reduction takes
several stages, or a tile would get a tiny piece from each of very many tiles.
"""

from typing import NamedTuple

import numpy as np

from convlab.planner.arithmetic import Amount, ceil_divide

TWO_STAGES_FROM = 16
THREE_STAGES_FROM = 125
PIECE_GRAIN = 4  # elements that are added as one vector


class Stage(NamedTuple):
    copies_before: Amount
    copies_after: Amount

    @property
    def fan_in(self) -> Amount:
        """The most copies that go into one sum; none if there is only one left."""
        return ceil_divide(self.copies_before, self.copies_after) * (self.copies_before > 1)

    def helpers(self, depth: Amount) -> Amount:
        """How many tiles share the work on each new copy."""
        return np.floor(depth / self.copies_after)

    def piece(self, block: Amount, depth: Amount) -> Amount:
        """Elements that each of those tiles is given."""
        vectors = ceil_divide(block, self.helpers(depth) * PIECE_GRAIN)
        return np.minimum(vectors * PIECE_GRAIN, block)

    def room(self, piece: Amount) -> Amount:
        """Elements that a tile sets aside: for its piece of each copy, and for their sum."""
        return (self.fan_in + (self.copies_before > 1)) * piece


def stages(depth: Amount, multi_stage: bool) -> list[Stage]:
    """The stages for the deepest of `depth`. Shallower ones have nothing to do in the last few."""
    deepest = np.max(depth)
    copies = [depth]
    if multi_stage and deepest >= THREE_STAGES_FROM:
        root = np.where(depth >= THREE_STAGES_FROM, np.floor(np.cbrt(depth + 0.5)), 1)
        copies += [np.where(root > 1, root * root, _halfway(depth)), root]
    elif multi_stage and deepest >= TWO_STAGES_FROM:
        copies.append(_halfway(depth))
    return [Stage(*pair) for pair in zip(copies, [*copies[1:], 1])] if deepest > 1 else []


def stage_count(depth: Amount, multi_stage: bool) -> Amount:
    starts = (2, TWO_STAGES_FROM, THREE_STAGES_FROM) if multi_stage else (2,)
    return np.searchsorted(starts, depth, side="right")


def _halfway(depth: Amount) -> Amount:
    return np.where(depth >= TWO_STAGES_FROM, np.floor(np.sqrt(depth)), 1)
