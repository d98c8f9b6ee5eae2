"""One request to the planner, and what follows from it before any choice is made."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

from convlab._support import ConvLabError
from convlab._support.validation import WriteOnce
from convlab.conv import BYTES, ConvParams, shapes
from convlab.planner.request.options import LEAST, TRAINING_PASSES, Options, read_options
from convlab.planner.rewriting.problem import Problem
from convlab.planner.rewriting.rewrites import DilatePostConv, ExtraFieldDims, Rewrite
from convlab.planner.rewriting.rewritten import Rewritten
from convlab.planner.target import Target

MOST_FIELD_DIMS = 6  # each one that is longer than 1 multiplies the rewrites to try by four
MOST_ELEMENTS = 2**50
# What to call the first operand, the second operand and the result.
NAMES = {
    "forward": ("input", "weights", "output"),
    "input_gradient": ("output gradient", "weights", "input gradient"),
    "weight_gradient": ("input", "output gradient", "weight gradient"),
}


@dataclass(unsafe_hash=True)
class Request(WriteOnce):
    """The key to the cache of plans, so it is never changed once it is made."""

    params: ConvParams
    target: Target
    options: Options
    operation: str

    def __post_init__(self) -> None:
        params, options, operation = self.params, self.options, self.operation
        self.problem = Rewritten(params, operation, ()).problem  # as a forward convolution
        self.names = NAMES[operation]
        self.elements = first, second, result = tuple(map(prod, shapes(params, operation)))
        self.input_bytes = size = BYTES[params.input_type]
        self.output_bytes = BYTES[params.output_type]
        self.tensor_bytes = first * size, second * size, result * self.output_bytes

        # Sums are no narrower than the input or the output, except that quarter sums in half.
        input_type, output_type = params.input_type, params.output_type
        is_quarter = input_type == "quarter"
        partials_type = "float" if "float" in (input_type, output_type) else options.partials_type
        self.partials_type: str = "half" if is_quarter else partials_type
        self.wide_input_type = "half" if is_quarter else input_type
        between_tiles = options.inter_tile_partials_type
        self.inter_tile_type = "float" if output_type == "float" else between_tiles
        # The convolution units that could do the work, by what they are fed. Quarter can always be
        # cast to half, so that having quarter units never slows a chip.
        kinds = (input_type, self.wide_input_type)
        counts = {kind: self.target.units(kind, self.partials_type) for kind in kinds}
        self.units = {kind: count for kind, count in counts.items() if count}

        is_training = options.pass_.endswith(TRAINING_PASSES[operation])
        self.transposes_weights = is_training and operation == "input_gradient"
        self.updates_weights = is_training and operation == "weight_gradient"
        # The temporary bytes that the search may use. No plan needs 0, so the smallest wins.
        proportion = options.available_memory_proportion
        self.memory_limit = 0 if proportion == LEAST else proportion * self.target.bytes_per_tile

    def with_options(self, **keywords: Any) -> "Request":
        """The same request, with more of `convlab.plan`'s keywords."""
        return replace(self, options=read_options(self.options, **keywords)).checked()

    def checked(self) -> "Request":
        """Itself, unless it is clear without a search that it cannot be planned."""
        problem, splits = self.problem, self.options.plan_constraints.chip.partition
        if self.params.output_type == "quarter":
            raise ConvLabError(
                "outputType is quarter, which cannot hold sums; make it half or float"
            )
        if (splits.in_chan_split.serial or 1) > 1 and (splits.out_chan_split.serial or 1) > 1:
            raise ConvLabError(
                "planConstraints cannot be met: inChanSplit.serial and outChanSplit.serial are "
                "both above 1, but only one kind of channel can be split serially; set one to 1"
            )
        rank = sum(any(line.size > 1 for line in axis) for axis in problem.axes)
        if rank > MOST_FIELD_DIMS:
            raise ConvLabError(
                f"the field has {rank} dims longer than 1; the planner's limit is {MOST_FIELD_DIMS}"
            )
        largest = max(problem.input_elements, problem.weight_elements, self.elements[2])
        if largest > MOST_ELEMENTS:
            raise ConvLabError(
                f"a tensor has {largest:,} elements, over the planner's limit of {MOST_ELEMENTS:,}"
            )
        return self

    @cached_property
    def automatic_rewrites(self) -> tuple[Rewrite, ...]:
        """The rewrites that are always worth making. Methods expect at least two field dims."""
        extra = max(2 - self.params.rank, 0)
        dilated = tuple(
            dim
            for dim, axis in enumerate(self.problem.axes, start=extra)
            if abs(axis.input.step) > 1 and not DilatePostConv.objection(axis)
        )
        rewrites = [(ExtraFieldDims(extra), extra), (DilatePostConv(dilated), dilated)]
        return tuple(rewrite for rewrite, is_needed in rewrites if is_needed)

    @cached_property
    def idle(self) -> tuple[int, ...]:
        """The elements that take part in no product. In the result, they are written as zeros."""
        problem = self._simplified
        used = problem.input_elements, problem.weight_elements, problem.output_elements
        return tuple(whole - part for whole, part in zip(self.elements, used))

    @cached_property
    def dilated(self) -> tuple[int, int]:
        """In all groups: the rows of a dilated input, and the positions that they spread over."""
        problem = self._simplified
        if all(abs(axis.input.step) == 1 for axis in problem.axes):
            return 0, 0
        fields = problem.batch * problem.groups
        rows = prod(axis.input.size for axis in problem.axes[:-1])
        return fields * rows, fields * prod(axis.output.size for axis in problem.axes)

    @cached_property
    def _simplified(self) -> Problem:
        problem = self.problem
        for rewrite in self.automatic_rewrites:
            problem = rewrite.problem(problem)
        return problem
