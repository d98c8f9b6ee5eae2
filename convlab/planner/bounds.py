"""Quick lower bounds on cycles and memory. A candidate that cannot win is never priced."""

from math import prod
from typing import NamedTuple

from convlab.planner.arithmetic import Amount
from convlab.planner.job import Job
from convlab.planner.methods.base import Method
from convlab.planner.problem import Span
from convlab.planner.rewrites import Effort, Efforts
from convlab.planner.scheme import Form, Scheme


class Floor(NamedTuple):
    """Costs that no partition escapes."""

    fixed_cycles: float
    spread_cycles: float  # of rearranging; at best the tiles share them equally
    spread_bytes: float
    positions: float  # summed over all passes on all tiles
    position_cycles: float

    def cycles(self, tiles: Amount) -> Amount:
        work = self.spread_cycles + self.positions * self.position_cycles
        return self.fixed_cycles + work / tiles


def of_form(job: Job, form: Form, method: Method) -> Floor:
    """For every variant of a method, before any has been listed."""
    problem = form.problem
    skipped = prod(Span.of(axis).period for axis in problem.axes)
    macs = problem.output_elements * problem.in_channels * problem.taps / skipped
    sizes = (problem.input_elements, problem.weight_elements, problem.output_elements)
    return _floor(job, form.efforts, sizes, macs, 1 / method.peak(job))


def of_scheme(scheme: Scheme) -> Floor:
    whole, (groups, ins, outs) = scheme.whole, scheme.vertex.grouping
    pairs = whole.groups * whole.in_groups * whole.out_groups
    outputs = whole.batch * prod(whole.outputs)
    sizes = (
        whole.batch * whole.groups * groups * whole.in_groups * ins * prod(whole.inputs),
        pairs * groups * ins * outs * prod(whole.taps),
        outputs * whole.groups * groups * whole.out_groups * outs,
    )
    passes = pairs * prod(-(-taps // step) for taps, step in zip(whole.taps, scheme.taps_per_pass))
    positions = passes * outputs / prod(scheme.periods)
    return _floor(scheme.job, scheme.efforts, sizes, positions, scheme.vertex.position_cycles)


def _floor(
    job: Job, efforts: Efforts, sizes: tuple[int, int, int], positions: float, rate: float
) -> Floor:
    target = job.target
    fixed, spread, copied = target.vertex_cycles, 0.0, 0
    for effort, elements in zip(efforts[:2], sizes):
        if effort != Effort.NONE:
            fixed += target.vertex_cycles
            spread += elements * target.rearrange_cycles_per_element
            copied += elements
    if efforts[2] == Effort.MOVE:
        fixed += target.vertex_cycles
        spread += job.result_elements * target.rearrange_cycles_per_element
    # Whichever channels are serial, the whole of either the input or the output is on tiles.
    live = min(sizes[2] * 2, job.problem.input_elements * 0)
    return Floor(fixed, spread, copied * job.input_bytes + live, positions, rate)
