"""AMP, the accumulating matrix product: positions stream past a resident matrix of weights."""

from collections.abc import Iterator

import numpy as np

from convlab.planner.arithmetic import Amount, ceil_divide, product
from convlab.planner.methods.base import Method
from convlab.planner.request.request import Request
from convlab.planner.rewriting.problem import Problem, is_padded
from convlab.planner.schedule.scheme import Grouping, Scheme, Vertex, Work

WEIGHTS_PER_UNIT = {"float": 8, "half": 16, "quarter": 32}
POSITION_CYCLES = {"float": 8, "half": 4, "quarter": 4}
LOADS_PER_UNIT = 4
CONTROL_CYCLES = 30
STACKED_CONTROL_CYCLES = 70


class AMP(Method):
    name = "AMP"
    expands_on_tile = True

    def objection(self, request: Request, problem: Problem) -> str | None:
        if not request.target.units(request.unit_input_type, request.partials_type):
            return (
                f"needs convolution units for {request.unit_input_type} input; this target has none"
            )
        return None

    def vertices(self, request: Request, problem: Problem) -> Iterator[Vertex]:
        for partials_type in _partials_types(request, problem):
            for units, out_channels in _unit_choices(request, partials_type):
                # Too few channels to fill a unit? Stack 2 or 4 rows of the kernel in it.
                for rows in (1, 2, 4):
                    yield _vertex(request, partials_type, units, out_channels, rows)

    def peak(self, request: Request) -> float:
        kind = request.unit_input_type
        units = max(request.target.units(kind, "half"), request.target.units(kind, "float"))
        return units * WEIGHTS_PER_UNIT[kind] / POSITION_CYCLES[kind]

    def cycles(self, scheme: Scheme, work: Work) -> Amount:
        general = super().cycles(scheme, work)
        if not _writes_each_output_once(scheme):
            return general
        # The 1x1 variant gives each worker a single row or part of one, and needs no zeroing.
        workers, vertex = scheme.request.target.workers, scheme.vertex
        rows = product(work.batch, *work.outputs[:-1])
        workers_per_row = np.maximum(np.floor(workers / rows), 1)
        streaming = (
            ceil_divide(work.outputs[-1], workers_per_row) * workers * vertex.position_cycles
        )
        short = scheme.passes(work) * (streaming + vertex.pass_cycles)
        return np.where(rows <= workers, np.minimum(short, general), general)


def _partials_types(request: Request, problem: Problem) -> list[str]:
    """A sum short enough for one pass loses little to half partials, which have more units."""
    is_one_pass = problem.taps == 1 and problem.in_channels <= WEIGHTS_PER_UNIT["half"]
    is_all_half = request.unit_input_type == request.params.output_type == "half"
    if (
        is_one_pass
        and is_all_half
        and request.partials_type == "float"
        and request.target.half_units
    ):
        return ["float", "half"]
    return [request.partials_type]


def _unit_choices(request: Request, partials_type: str) -> list[tuple[int, int]]:
    """Pairs of the units in use and the output channels that one pass computes."""
    units = request.target.units(request.unit_input_type, partials_type)
    choices = [(units, units)]
    if units == 16 and request.unit_input_type != "quarter":
        choices.append((8, 8))
    if (8, 8) in choices and request.unit_input_type == "half":
        choices.append((8, 16))  # two runs of eight units
    return choices


def _vertex(
    request: Request, partials_type: str, units: int, out_channels: int, rows: int
) -> Vertex:
    kind, runs = request.unit_input_type, out_channels // units
    loading = units * LOADS_PER_UNIT / (2 if request.options.use_128_bit_conv_unit_load else 1)
    control = CONTROL_CYCLES if rows == 1 else STACKED_CONTROL_CYCLES
    per_load = WEIGHTS_PER_UNIT[kind] // LOADS_PER_UNIT
    return Vertex(
        AMP.name,
        Grouping(1, WEIGHTS_PER_UNIT[kind] // rows, out_channels),
        kind,
        partials_type,
        position_cycles=runs * POSITION_CYCLES[kind],
        pass_cycles=runs * (loading + control + request.target.worker_cycles),
        outer_taps=rows,
        settings=(("convUnits", units), ("convInputLoadElems", per_load)),
    )


def _writes_each_output_once(scheme: Scheme) -> bool:
    """Whether no dim has taps left to slide, or zeros to skip, once the tile has expanded it."""
    return scheme.vertex.outer_taps == 1 and all(
        (axis.kernel.size == 1 or dim in scheme.tile_expand_dims) and not is_padded(axis)
        for dim, axis in enumerate(scheme.form.problem.axes)
    )


METHOD = AMP()
