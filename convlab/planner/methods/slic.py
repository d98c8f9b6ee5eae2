"""SLIC, the slim convolution: a window of four taps slides along a row of few channels."""

from collections.abc import Iterator

from convlab.planner.arithmetic import Amount
from convlab.planner.methods.base import Method
from convlab.planner.request.request import Request
from convlab.planner.rewriting.problem import Problem
from convlab.planner.schedule.scheme import Grouping, Scheme, Vertex, Work

WINDOW = 4
WIDE_LOADING_CYCLES = 35  # weights of 4 or 8 channels load as they are stored
NARROW_LOADING_CYCLES = 105  # fewer have to be spread out first
EXTRA_ROW_CYCLES = 65  # for filling the window at the start of a row


class SLIC(Method):
    name = "SLIC"

    def objection(self, request: Request, problem: Problem) -> str | None:
        stride = problem.axes[-1].output.step
        if request.unit_input_type == "float":
            return "needs half or quarter input, not float"
        if not request.target.units(request.unit_input_type, request.partials_type):
            return "needs convolution units; this target has none"
        if request.options.pass_.startswith("FC_"):
            return f"is not used when pass is {request.options.pass_}"
        if stride > 2:
            return f"needs a stride of 1 or 2 on the innermost dim, not {stride}"
        if any(axis.input.step < 0 or axis.kernel.step != 1 for axis in problem.axes):
            return "allows no flips and no kernel dilation"
        return None

    def vertices(self, request: Request, problem: Problem) -> Iterator[Vertex]:
        is_double = (
            request.unit_input_type == request.partials_type and request.target.half_units >= 16
        )
        groupings = [Grouping(1, 4, 4), Grouping(2, 2, 2), Grouping(4, 1, 1)]
        if is_double:
            groupings += [Grouping(8, 1, 1), Grouping(16, 1, 1)]
        if request.unit_input_type == "quarter":
            groupings = [Grouping(1, 8, 8)]
        for grouping in groupings:
            runs = max(grouping.groups // 4, 1)
            loading = WIDE_LOADING_CYCLES if grouping.in_channels >= 4 else NARROW_LOADING_CYCLES
            yield Vertex(
                self.name,
                grouping,
                request.unit_input_type,
                request.partials_type,
                position_cycles=runs * (1 if is_double else 2) * problem.axes[-1].output.step,
                pass_cycles=runs * (loading + request.target.worker_cycles),
                inner_taps=WINDOW,
                settings=(("windowWidth", WINDOW),),
            )

    def peak(self, request: Request) -> float:
        return 128 if request.unit_input_type == "quarter" else 64

    def one_per_tile(self, rank: int) -> dict[str, str]:
        rule = "one grouping of input channels and one of output channels on a tile"
        return {"inChanSplit": rule, "outChanSplit": rule}

    def row_cycles(self, scheme: Scheme) -> float:
        return scheme.request.target.row_cycles + EXTRA_ROW_CYCLES

    def scratch_bytes(self, scheme: Scheme, work: Work) -> Amount:
        # It reads partial sums from one buffer and writes them to another.
        return scheme.partials_block(work) / work.groups * scheme.partials_bytes


METHOD = SLIC()
