"""Every choice in a plan except the partition, and the work that one tile gets."""

from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod
from typing import NamedTuple

import numpy as np

from convlab._support.validation import WriteOnce
from convlab.conv import BYTES
from convlab.planner.arithmetic import Amount, ceil_divide, product, round_up_to
from convlab.planner.request.request import Request
from convlab.planner.rewriting import rewrites
from convlab.planner.rewriting.problem import Problem, Span
from convlab.planner.rewriting.rewrites import FREE, Effort, Efforts, Rewrite
from convlab.planner.rewriting.rewritten import INPUT, WEIGHTS
from convlab.planner.schedule import reduction
from convlab.planner.schedule.steps import Step, rearranging


class Grouping(NamedTuple):
    """How many groups and channels a method handles at once. Tensors are padded to fit."""

    groups: int
    in_channels: int
    out_channels: int


class Vertex(NamedTuple):
    """One variant of a method: the routine that runs on each tile.

    It works in passes. A pass loads one grouping of weights, for one tap or a few, and
    streams all of the tile's output positions past them.
    """

    method: str
    grouping: Grouping
    input_type: str
    partials_type: str
    position_cycles: float  # the least that one pass spends on one position
    pass_cycles: float = 0  # the least that one pass costs besides
    outer_taps: int = 1  # taps of the outermost dim that one pass covers
    inner_taps: int = 1  # and of the innermost dim
    settings: tuple[tuple[str, int], ...] = ()  # the `method` constraints that tell variants apart


class Form(NamedTuple):
    """The request's convolution after some rewrites."""

    rewrites: tuple[Rewrite, ...]
    problem: Problem
    efforts: Efforts  # by the role that each tensor has now

    @classmethod
    def of(cls, request: Request) -> "Form":
        """The starting point. In training, tensors arrive laid out for the forward pass."""
        efforts, problem = FREE, request.problem
        # The passes of a matrix product can agree on where the weights live, so tiles only
        # transpose their own. A vector is its own transpose.
        weights = Effort.COPY if problem.is_matmul else Effort.MOVE
        if request.transposes_weights and problem.in_channels * problem.out_channels > 1:
            efforts = (Effort.NONE, weights, Effort.NONE)
        if request.updates_weights:
            are_vectors = problem.is_matmul and problem.in_channels == 1
            operands = Effort.NONE if are_vectors else Effort.MOVE
            efforts = (operands, operands, weights)
        return reduce(cls.then, request.automatic_rewrites, cls((), problem, efforts))

    def then(self, rewrite: Rewrite, is_free: bool = False) -> "Form":
        efforts = FREE if is_free else rewrite.efforts(self.problem)
        inputs, weights, output = map(max, self.efforts, efforts)
        if isinstance(rewrite, rewrites.SwapOperands):
            inputs, weights = weights, inputs
        problem = rewrite.problem(self.problem)
        return Form((*self.rewrites, rewrite), problem, (inputs, weights, output))

    def has(self, *kinds: type[Rewrite]) -> bool:
        return any(isinstance(rewrite, kinds) for rewrite in self.rewrites)

    def outcome(self) -> tuple:
        """All that its cycles and bytes depend on, with any method that can run it."""
        *counts, axes = self.problem
        return *counts, *map(Span.of, axes), self.efforts, self.has(*rewrites.EXPANSIONS)


class Work(NamedTuple):
    """What one tile computes in one serial step. Groups and channels count whole groupings."""

    groups: Amount
    batch: Amount
    in_groups: Amount
    out_groups: Amount
    outputs: tuple[Amount, ...]
    taps: tuple[Amount, ...]
    inputs: tuple[Amount, ...]  # halo included


@dataclass(unsafe_hash=True)
class Scheme(WriteOnce):
    """Part of a plan, so it is never changed once it is made."""

    request: Request
    form: Form
    vertex: Vertex
    tile_expand_dims: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        request, problem, vertex = self.request, self.form.problem, self.vertex
        # The parts that the user's first and second operand play after the rewrites.
        self.roles = (WEIGHTS, INPUT) if self.form.has(rewrites.SwapOperands) else (INPUT, WEIGHTS)
        self.taps_per_pass = (vertex.outer_taps, *(1,) * (len(problem.axes) - 2), vertex.inner_taps)
        groups, in_channels, out_channels = vertex.grouping
        self.input_grain = groups * in_channels  # elements of an operand that always share a tile

        # For the rewritten input, weights and output: the efforts of the rewrites, and of padding.
        inputs, weights, output = self.form.efforts
        if problem.groups % groups or problem.in_channels % in_channels:
            inputs, weights = max(inputs, Effort.COPY), max(weights, Effort.COPY)
        if problem.out_channels % out_channels:
            weights = max(weights, Effort.COPY)
        self.efforts = inputs, weights, output

        self.casts_operands = vertex.input_type != request.params.input_type
        self.casts_result = vertex.partials_type != request.params.output_type
        self.partials_bytes = BYTES[vertex.partials_type]
        # Partial sums cross between tiles in the narrower of two types.
        self.travel_type = min(vertex.partials_type, request.inter_tile_type, key=BYTES.__getitem__)

    @cached_property
    def spans(self) -> tuple[Span, ...]:
        return tuple(Span.of(axis) for axis in self.form.problem.axes)

    @cached_property
    def whole(self) -> Work:
        """The work of a tile that did everything by itself."""
        problem, grouping = self.form.problem, self.vertex.grouping
        inputs, taps, outputs, *_ = zip(*self.spans)
        return Work(
            -(-problem.groups // grouping.groups),
            problem.batch,
            -(-problem.in_channels // grouping.in_channels),
            -(-problem.out_channels // grouping.out_channels),
            outputs,
            taps,
            inputs,
        )

    @cached_property
    def periods(self) -> tuple[int, ...]:
        """One output in this many costs a pass any time. Multi-tap passes cannot skip zeros."""
        pairs = zip(self.spans, self.taps_per_pass)
        return tuple(span.period if taps == 1 else 1 for span, taps in pairs)

    def rearranging_steps(self, which: int) -> tuple[Step, Step]:
        is_transpose = which == 1 and self.request.transposes_weights
        return rearranging(self.request.names[which], is_transpose)

    def most_real(self, role: int) -> int:
        """Merged groups scatter their zeros, so every grain gets room for this many elements."""
        channels, grouping = self.form.problem.in_channels, self.vertex.grouping
        for rewrite in self.form.rewrites:
            if isinstance(rewrite, rewrites.CombineGroups) and role == WEIGHTS:
                channels //= rewrite.factor
        return grouping.groups * min(grouping.in_channels, channels)

    def homes(self, work: Work, rounded: np.ufunc = np.ceil) -> list[Amount]:
        """Along each dim, the inputs stored with these outputs, halos aside: the most, or least."""
        return [
            count if span.inputs == span.outputs else rounded(count * span.inputs / span.outputs)
            for span, count in zip(self.spans, work.outputs)
        ]

    def stages(self, depth: Amount) -> list[reduction.Stage]:
        """Those that add up the partial sums of `depth` tiles."""
        return reduction.stages(depth, self.request.options.enable_multi_stage_reduce)

    def positions(self, work: Work) -> list[Amount]:
        """Along each dim, the outputs that one pass computes."""
        pairs = zip(work.outputs, self.periods)
        return [count if period == 1 else ceil_divide(count, period) for count, period in pairs]

    def tap_steps(self, work: Work) -> list[Amount]:
        """Along each dim, the passes that it takes to cover the taps."""
        pairs = zip(work.taps, self.taps_per_pass)
        return [count if step == 1 else ceil_divide(count, step) for count, step in pairs]

    def passes(self, work: Work) -> Amount:
        return product(work.groups, work.in_groups, work.out_groups, *self.tap_steps(work))

    def input_block(self, work: Work) -> Amount:
        """Elements of input that the tile holds, with any zeros that its method needs stored."""
        extents = [
            inputs if step == 1 else span.window(outputs, round_up_to(taps, step))
            for span, step, outputs, taps, inputs in zip(
                self.spans, self.taps_per_pass, work.outputs, work.taps, work.inputs
            )
        ]
        return product(self.input_grain, work.groups, work.batch, work.in_groups, *extents)

    def weights_block(self, work: Work) -> Amount:
        return self.passes(work) * (prod(self.vertex.grouping) * prod(self.taps_per_pass))

    def partials_block(self, work: Work) -> Amount:
        groups, _, channels = self.vertex.grouping
        return product(groups * channels, work.groups, work.batch, work.out_groups, *work.outputs)
