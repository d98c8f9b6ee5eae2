"""The three methods that need no convolution units."""

from collections.abc import Iterator

from convlab.planner.arithmetic import Amount, product, round_up_to
from convlab.planner.methods.base import Method, zeroing_cycles
from convlab.planner.request.request import Request
from convlab.planner.rewriting.problem import Problem
from convlab.planner.schedule.partition import useful_splits
from convlab.planner.schedule.scheme import Grouping, Scheme, Vertex, Work

ELEMENTS_PER_CYCLE = {"float": 2, "half": 4}
DOT_PRODUCT_CYCLES = 14  # to start one, and to store its sum
MOST_IN_GROUPS = 2**16
EVERY_LENGTH_UP_TO = 1024  # input channels
# By groups in a grouping: cycles to start one output on one row of the kernel, and for each tap.
ROW_AND_TAP_CYCLES = {4: (12, 2), 8: (22, 3), 16: (44, 6)}
CHANNELS = {"float": 2, "half": 4}
POSITION_CYCLES = 6


class HMAC(Method):
    """The horizontal multiply-accumulate: dot products along channels. It can run anything."""

    name = "HMAC"
    shares_positions = True

    def vertices(self, request: Request, problem: Problem) -> Iterator[Vertex]:
        target = request.target
        for in_channels in _dot_product_lengths(request, problem):
            for out_channels in (1, 2) if request.partials_type == "half" else (1,):
                multiplying = in_channels * out_channels / self.peak(request)
                yield Vertex(
                    self.name,
                    Grouping(1, in_channels, out_channels),
                    request.wide_input_type,
                    request.partials_type,
                    position_cycles=DOT_PRODUCT_CYCLES + multiplying,
                    pass_cycles=target.worker_cycles + target.row_cycles,  # it looks up its rows
                )

    def peak(self, request: Request) -> float:
        return ELEMENTS_PER_CYCLE[request.wide_input_type]


def _dot_product_lengths(request: Request, problem: Problem) -> list[int]:
    """For each number of groupings, the shortest length that covers the channels."""
    unit = 1 if request.wide_input_type == "float" else 2  # halves are read in pairs
    asked = request.options.plan_constraints.in_chans_per_group
    if asked and asked % unit == 0:
        return [asked]
    units = -(-problem.in_channels // unit)
    counts = [int(count) for count in useful_splits(units, MOST_IN_GROUPS)]
    if problem.in_channels > EVERY_LENGTH_UP_TO:  # too many to try: keep the exact fits, and a few
        counts = [count for count in counts if units % count == 0 or count.bit_count() == 1]
    return [unit * -(-units // count) for count in counts]


class VMAC(Method):
    """The vertical multiply-accumulate: element-wise across groups, for depthwise layers."""

    name = "VMAC"

    def objection(self, request: Request, problem: Problem) -> str | None:
        is_float = request.params.input_type == "float"
        return "needs half or quarter input, not float" if is_float else None

    def vertices(self, request: Request, problem: Problem) -> Iterator[Vertex]:
        width = problem.axes[-1].kernel.size
        for groups in (4, 8, 16) if request.partials_type == "half" else (4,):
            row, tap = ROW_AND_TAP_CYCLES[groups]
            grouping = Grouping(groups, 1, 1)
            yield Vertex(self.name, grouping, "half", request.partials_type, tap + row / width)

    def peak(self, request: Request) -> float:
        return max(groups / tap for groups, (_, tap) in ROW_AND_TAP_CYCLES.items())

    def one_per_tile(self, rank: int) -> dict[str, str]:
        return {"outChanSplit": "one output channel of each group on a tile"}

    def cycles(self, scheme: Scheme, work: Work) -> Amount:
        # Workers share out kernel rows as well as outputs. So each needs private partial sums,
        # which are zeroed first and added up afterwards.
        workers = scheme.request.target.workers
        *outer_taps, width = work.taps
        rows = product(work.batch, work.in_groups, *scheme.positions(work), *outer_taps)
        each_row = product(work.groups, work.out_groups, width, scheme.vertex.position_cycles)
        return round_up_to(rows, workers) * each_row + 2 * workers * zeroing_cycles(scheme, work)

    def scratch_bytes(self, scheme: Scheme, work: Work) -> Amount:
        one_grouping = scheme.partials_block(work) / work.groups * scheme.partials_bytes
        return scheme.request.target.workers * one_grouping


class OuterProduct(Method):
    """One row of input times one vector of weights, with nothing to add up."""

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
