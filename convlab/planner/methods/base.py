"""What the planner and the simulator need to know about a method."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from convlab.planner.arithmetic import Amount, ceil_divide, product, round_up_to
from convlab.planner.request.request import Request
from convlab.planner.rewriting.problem import Problem
from convlab.planner.schedule.scheme import Scheme, Vertex, Work

UNIT_MACS = {"float": 1, "half": 4, "quarter": 8}  # a cycle, in one convolution unit


class Method(ABC):
    """Legality, groupings and cost. Where sums are rounded follows from the vertex's passes."""

    name: str
    expands_on_tile = False  # whether it can treat taps as input channels by addressing alone
    shares_positions = False  # whether its workers share out just the positions of each pass

    def objection(self, request: Request, problem: Problem) -> str | None:
        """The rule that keeps this method from running `problem`, if there is one."""
        return None

    @abstractmethod
    def vertices(self, request: Request, problem: Problem) -> Iterator[Vertex]:
        """Its legal variants."""

    @abstractmethod
    def peak(self, request: Request) -> float:
        """Multiply-accumulates per cycle that no variant beats. The search prunes with this."""

    def peak_on(self, request: Request, problem: Problem) -> float:
        """A lower one, if the method knows that it cannot reach `peak` on this problem."""
        return self.peak(request)

    def one_per_tile(self, rank: int) -> dict[str, str]:
        """The splits that must leave a tile a single grouping, each with the rule in words."""
        return {}

    def cycles(self, scheme: Scheme, work: Work) -> Amount:
        """A tile's cycles for `work`. The workers share the positions of every pass."""
        target, vertex = scheme.request.target, scheme.vertex
        *outer, width = scheme.positions(work)
        rows = product(work.batch, *outer)
        streaming = round_up_to(rows * width, target.workers) * vertex.position_cycles
        changing_rows = ceil_divide(rows, target.workers) * target.row_cycles
        passes = scheme.passes(work) * (streaming + changing_rows + vertex.pass_cycles)
        return passes + zeroing_cycles(scheme, work)

    def least_pass_cycles(self, scheme: Scheme) -> float:
        """What `cycles` charges for any pass, besides streaming. The search prunes with this."""
        return scheme.vertex.pass_cycles

    def scratch_bytes(self, scheme: Scheme, work: Work) -> Amount:
        """Memory that it needs besides its operands and partial sums."""
        return 0


def unit_peak(request: Request, partials_type: str) -> int:
    """The most multiply-accumulates that a tile's convolution units can do in a cycle."""
    kinds = (request.params.input_type, request.wide_input_type)
    return max(request.target.units(kind, partials_type) * UNIT_MACS[kind] for kind in kinds)


def zeroing_cycles(scheme: Scheme, work: Work) -> Amount:
    rate = scheme.request.target.memory_bytes_per_cycle
    return scheme.partials_block(work) * (scheme.partials_bytes / rate)
