"""OUTER_PRODUCT: one row of input times one vector of weights, with nothing to add up."""

from collections.abc import Iterator

from convlab.planner.arithmetic import Amount, round_up_to
from convlab.planner.methods.base import Method
from convlab.planner.request.request import Request
from convlab.planner.rewriting.problem import Problem
from convlab.planner.schedule.scheme import Grouping, Scheme, Vertex, Work

CHANNELS = {"float": 2, "half": 4}
POSITION_CYCLES = 6


class OuterProduct(Method):
    name = "OUTER_PRODUCT"
    shares_positions = True

    def objection(self, request: Request, problem: Problem) -> str | None:
        if request.params.input_type == "quarter":
            return "needs half or float input, not quarter"
        if any(axis.input.step != 1 or axis.output.step != 1 for axis in problem.axes):
            return "allows no stride, input dilation or input flip"
        if problem.axes[-1].kernel.size > 1:
            return "needs a kernel of one element on a tile, and the innermost dim cannot be split"
        has_sums = problem.in_channels * problem.taps > 1
        if has_sums and request.params.input_type != request.partials_type:
            return (
                "gives half products, so with float partials it needs one input channel "
                "and a kernel of one element"
            )
        return None

    def vertices(self, request: Request, problem: Problem) -> Iterator[Vertex]:
        kind = request.params.input_type
        partials_type = "float" if request.params.output_type == "float" else kind
        grouping, starting = Grouping(1, 1, CHANNELS[kind]), request.target.worker_cycles
        yield Vertex(self.name, grouping, kind, partials_type, POSITION_CYCLES, starting)

    def peak(self, request: Request) -> float:
        return CHANNELS[request.wide_input_type] / POSITION_CYCLES

    def one_per_tile(self, rank: int) -> dict[str, str]:
        outer = [f"{kind}Split.{dim}" for kind in ("field", "kernel") for dim in range(rank - 1)]
        rule = "one batch item, one input channel, one tap and one row on a tile"
        return dict.fromkeys(["batchSplit", "inChanSplit", *outer], rule)

    def cycles(self, scheme: Scheme, work: Work) -> Amount:
        positions = round_up_to(work.outputs[-1], scheme.request.target.workers)
        return scheme.passes(work) * (positions * POSITION_CYCLES + scheme.vertex.pass_cycles)


METHOD = OuterProduct()
