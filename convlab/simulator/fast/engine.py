"""Take the values through a plan's steps: rewrite, gather, multiply, reduce and round."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from convlab.conv.operations import Array, with_special_values
from convlab.planner import INPUT, WEIGHTS
from convlab.simulator.fast import traffic
from convlab.simulator.fast.compute import Tiles
from convlab.simulator.fast.rounding import Rounding
from convlab.simulator.layouts.tiling import OUTPUT, Extent, Tiling


class Engine:
    def __init__(
        self,
        tiling: Tiling,
        rounding: Rounding,
        dead_tiles: Sequence[int] = (),
        reduces: bool = True,
    ) -> None:
        self.tiling, self.plan, self.rounding, self.reduces = tiling, tiling.plan, rounding, reduces
        self.dead_tiles = [tile for tile in dead_tiles if tile < self.plan.tiles_used]

    def execute(self, first: Array, second: Array) -> Array:
        """The result as float64, from float32 operands that are already rounded to their type."""
        return with_special_values(self._execute, first, second)

    def _execute(self, *operands: Array) -> Array:
        plan, rounded = self.plan, self.rounding.to
        by_role = dict(self._rewritten(which, values) for which, values in enumerate(operands))
        tiles = Tiles(self.tiling, by_role.pop(INPUT), by_role.pop(WEIGHTS), self.rounding)
        slices: list[Array] = []
        for step in range(plan.partition.steps):
            total = self._reduce(tiles.partial_sums(step), step)
            if plan.partition.in_serial > 1:
                total = rounded(plan.partials_type, total)
                total = rounded(plan.partials_type, slices.pop() + total) if slices else total
            slices.append(total)
        output = np.concatenate(slices, axis=2) if len(slices) > 1 else slices[0]
        result = plan.rewritten.carry_back(rounded(plan.params.output_type, output), 0)
        return result.astype(np.float64, order="C")

    def _rewritten(self, which: int, values: Array) -> tuple[int, Array]:
        if self.plan.scheme.casts_operands:
            values = self.rounding.to(self.plan.scheme.vertex.input_type, values)
        return self.tiling.carry(which, values, 0)

    def _reduce(self, copies: list[Array], step: int) -> Array:
        """Add up the copies in float32, stage by stage. What travels is rounded first."""
        scheme = self.plan.scheme
        stages = scheme.stages(len(copies)) if self.reduces else []
        self._silence(copies, step, 0)
        for done, stage in enumerate(stages):
            if done or self.plan.partials_type != scheme.travel_type:
                copies = [self.rounding.to(scheme.travel_type, copy) for copy in copies]
            edges = traffic.sum_edges(stage)
            for start, stop in pairwise(edges):
                for other in copies[start + 1 : stop]:
                    copies[start] += other
            copies = [copies[start] for start in edges[:-1]]
            self._silence(copies, step, done + 1)
        return copies[0]

    def _silence(self, copies: list[Array], step: int, stages_done: int) -> None:
        """Zero what the dead tiles have just worked out: a piece of one copy of their block."""
        if not self.dead_tiles:
            return
        start, stop = self.tiling.box(OUTPUT, step).swapaxes(0, 1)
        block = (stop - start).prod(axis=0)
        copy, piece = self.tiling.slot, Extent(0 * block, block)
        if stages_done:
            addition = list(traffic.additions(self.tiling, block))[stages_done - 1]
            copy, piece = addition.copy, addition.piece
        for tile in self.dead_tiles:
            starts = start[:, tile] - start[:, 0]  # tile 0 has this serial step's first channels
            lost = np.zeros(stop[:, tile] - start[:, tile], bool)
            lost.flat[piece.start[tile] : piece.stop[tile]] = True
            sums = copies[copy[tile]][tuple(map(slice, starts, starts + lost.shape))]
            sums[lost[tuple(map(slice, sums.shape))]] = 0  # padding channels are not kept
