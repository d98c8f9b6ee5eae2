"""VMAC, the vertical multiply-accumulate: element-wise across groups, for depthwise layers."""

from collections.abc import Iterator

from convlab.planner.arithmetic import Amount, product, round_up_to
from convlab.planner.methods.base import Method, zeroing_cycles
from convlab.planner.request.request import Request
from convlab.planner.rewriting.problem import Problem
from convlab.planner.schedule.scheme import Grouping, Scheme, Vertex, Work

# By groups in a grouping: cycles to start one output on one row of the kernel, and for each tap.
ROW_AND_TAP_CYCLES = {4: (12, 2), 8: (22, 3), 16: (44, 6)}


class VMAC(Method):
    name = "VMAC"

    def objection(self, request: Request, problem: Problem) -> str | None:
        return (
            "needs half or quarter input, not float" if request.wide_input_type == "float" else None
        )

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


METHOD = VMAC()
