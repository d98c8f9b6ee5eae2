"""One request to the planner, and what follows from it before any choice is made."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

from convlab.conv import BYTES, TENSORS, ConvParams, shapes
from convlab.planner.request.options import LEAST, Options, read_options
from convlab.planner.rewriting.problem import Problem
from convlab.planner.rewriting.rewrites import DilatePostConv, ExtraFieldDims, Rewrite
from convlab.planner.rewriting.rewritten import Rewritten
from convlab.planner.target import Target

_RESULT_NAMES = {"forward": "output", "input_gradient": "input gradient"}


@dataclass(frozen=True)
class Request:
    params: ConvParams
    target: Target
    options: Options
    operation: str

    def with_options(self, **keywords: Any) -> "Request":
        return replace(self, options=read_options(self.options, **keywords))

    @cached_property
    def problem(self) -> Problem:
        """The operation as a forward convolution, before any rewrite."""
        return Rewritten(self.params, self.operation, ()).problem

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
    def elements(self) -> tuple[int, ...]:
        """Of the first operand, the second operand and the result."""
        return tuple(map(prod, shapes(self.params, self.operation)))

    @cached_property
    def idle(self) -> tuple[int, ...]:
        """Those that take part in no product. In the result, they are simply written as zeros."""
        problem = self._simplified
        used = problem.input_elements, problem.weight_elements, problem.output_elements
        return tuple(whole - part for whole, part in zip(self.elements, used))

    @cached_property
    def tensor_bytes(self) -> tuple[int, int, int]:
        first, second, result = self.elements
        return first * self.input_bytes, second * self.input_bytes, result * self.output_bytes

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

    @cached_property
    def names(self) -> tuple[str, str, str]:
        """What to call the first operand, the second operand and the result."""
        first, second = ("output gradient" if tensor == "output" else tensor
                         for tensor in TENSORS[self.operation][:2])  # fmt: skip
        return first, second, _RESULT_NAMES.get(self.operation, "weight gradient")

    @cached_property
    def input_bytes(self) -> int:
        return BYTES[self.params.input_type]

    @cached_property
    def output_bytes(self) -> int:
        return BYTES[self.params.output_type]

    @cached_property
    def partials_type(self) -> str:
        """Quarter input sums in half. Otherwise sums are no narrower than input or output."""
        if self.params.input_type == "quarter":
            return "half"
        if "float" in (self.params.input_type, self.params.output_type):
            return "float"
        return self.options.partials_type

    @cached_property
    def inter_tile_type(self) -> str:
        if self.params.output_type == "float":
            return "float"
        return self.options.inter_tile_partials_type

    @cached_property
    def units(self) -> dict[str, int]:
        """The convolution units that could do the work, by what they are fed.

        Quarter can always be cast to half, so that having quarter units never slows a chip.
        """
        kinds = (self.params.input_type, self.wide_input_type)
        counts = {kind: self.target.units(kind, self.partials_type) for kind in kinds}
        return {kind: count for kind, count in counts.items() if count}

    @cached_property
    def wide_input_type(self) -> str:
        return "half" if self.params.input_type == "quarter" else self.params.input_type

    @cached_property
    def transposes_weights(self) -> bool:
        return self.operation == "input_gradient" and self.options.pass_.endswith("TRAINING_BWD")

    @cached_property
    def updates_weights(self) -> bool:
        return self.operation == "weight_gradient" and self.options.pass_.endswith("TRAINING_WU")

    @cached_property
    def memory_limit(self) -> float:
        """The temporary bytes that the search may use. No plan needs 0, so the smallest wins."""
        proportion = self.options.available_memory_proportion
        return 0 if proportion == LEAST else proportion * self.target.bytes_per_tile
