"""The two methods that run on the convolution units."""

from collections.abc import Iterator

import numpy as np

from convlab.planner.arithmetic import Amount, ceil_divide, product
from convlab.planner.methods.base import UNIT_MACS, Method, unit_peak
from convlab.planner.request.request import Request
from convlab.planner.rewriting.problem import Problem, is_padded, is_pointwise
from convlab.planner.schedule.scheme import Grouping, Scheme, Vertex, Work

WEIGHTS_PER_UNIT = {"float": 8, "half": 16, "quarter": 32}
LOADS_PER_UNIT = 4
CONTROL_CYCLES = 30
STACKED_CONTROL_CYCLES = 70
WINDOW = 4  # SLIC's, in taps
WIDE_LOADING_CYCLES = 35  # weights of 4 or 8 channels load as they are stored
NARROW_LOADING_CYCLES = 105  # fewer have to be spread out first
MOST_UNITS = 16  # the window has work for no more


class AMP(Method):
    """The accumulating matrix product: positions stream past a resident matrix of weights."""

    name = "AMP"
    shares_positions = True
    expands_on_tile = True

    def objection(self, request: Request, problem: Problem) -> str | None:
        rule = f"needs convolution units for {request.wide_input_type} input; this target has none"
        return None if request.units else rule

    def vertices(self, request: Request, problem: Problem) -> Iterator[Vertex]:
        for kind, partials_type in _types(request, problem):
            for units, out_channels in _unit_choices(request, problem, kind, partials_type):
                # Too few channels to fill a unit? Stack 2 or 4 rows of the kernel in it.
                for rows in (1, 2, 4):
                    if rows > 1 or not _is_redundant(request, problem, units, out_channels):
                        yield _vertex(request, kind, partials_type, units, out_channels, rows)

    def peak(self, request: Request) -> float:
        return max(unit_peak(request, partials_type) for partials_type in ("half", "float"))

    def peak_on(self, request: Request, problem: Problem) -> float:
        types = _types(request, problem)
        return max(request.target.units(*pair) * UNIT_MACS[pair[0]] for pair in types)

    def least_pass_cycles(self, scheme: Scheme) -> float:
        rows = 0 if _writes_each_output_once(scheme) else 2
        return scheme.vertex.pass_cycles + rows * scheme.request.target.row_cycles

    def cycles(self, scheme: Scheme, work: Work) -> Amount:
        # In every pass a worker first looks up which rows are its own.
        looking_up = scheme.passes(work) * scheme.request.target.row_cycles
        general = super().cycles(scheme, work) + looking_up
        if not _writes_each_output_once(scheme):
            return general
        # The 1x1 variant gives each worker a single row or part of one, and needs no zeroing.
        workers, vertex = scheme.request.target.workers, scheme.vertex
        rows = product(work.batch, *work.outputs[:-1])
        workers_per_row = np.maximum(np.floor(workers / rows), 1)
        positions = ceil_divide(work.outputs[-1], workers_per_row) * workers
        short = scheme.passes(work) * (positions * vertex.position_cycles + vertex.pass_cycles)
        return np.where(rows <= workers, np.minimum(short, general), general)


def _types(request: Request, problem: Problem) -> list[tuple[str, str]]:
    """Pairs of an input type and a partials type that the target has units for."""
    pairs = [(kind, request.partials_type) for kind in request.units]
    # A sum short enough for one pass loses little to half partials, which may have more units.
    is_one_pass = problem.taps == 1 and problem.in_channels <= WEIGHTS_PER_UNIT["half"]
    is_all_half = request.params.input_type == request.params.output_type == "half"
    if is_one_pass and is_all_half and request.target.half_units:
        pairs.append(("half", "half"))
    return list(dict.fromkeys(pairs))


def _unit_choices(
    request: Request, problem: Problem, kind: str, partials_type: str
) -> list[tuple[int, int]]:
    """Pairs of the units in use and the output channels that one pass computes.

    The channels are a power of two, whatever the units. So a chip with more units has every
    choice of a chip with fewer, at no greater cost.
    """
    units = request.target.units(kind, partials_type)
    asked = request.options.plan_constraints.partial_chans_per_group
    widths = [16 if kind == "quarter" else 8]
    # Once a pass has room for every channel, a wider one would only add padding.
    while widths[-1] < min(units, max(problem.out_channels, asked or 0, 16)):
        widths.append(2 * widths[-1])
    if asked == units and asked not in widths:  # a constraint may ask for one channel a unit
        widths.append(asked)
    choices = [(min(units, width), width) for width in reversed(widths)]
    if kind == "half":
        choices.append((min(units, 8), 16))  # two runs of eight units, on each row in turn
    return choices


def _is_redundant(request: Request, problem: Problem, units: int, out_channels: int) -> bool:
    """Two runs in a pass only save changing rows, and an unstacked pointwise pass has one row."""
    is_asked_for = request.options.plan_constraints.partial_chans_per_group
    is_even = (units, out_channels) == (8, 16) and problem.out_channels % 16 == 0
    has_single_runs = request.params.input_type != "quarter"
    return is_even and has_single_runs and not is_asked_for and all(map(is_pointwise, problem.axes))


def _vertex(
    request: Request, kind: str, partials_type: str, units: int, out_channels: int, rows: int
) -> Vertex:
    runs = -(-out_channels // units)  # with too few units, the channels take turns on them
    loading = out_channels * LOADS_PER_UNIT / (1 + request.options.use_128_bit_conv_unit_load)
    control = CONTROL_CYCLES if rows == 1 else STACKED_CONTROL_CYCLES
    weights = WEIGHTS_PER_UNIT[kind]
    return Vertex(
        AMP.name,
        Grouping(1, weights // rows, out_channels),
        kind,
        partials_type,
        position_cycles=weights * out_channels / (units * UNIT_MACS[kind]),
        pass_cycles=loading + runs * (control + request.target.worker_cycles),
        outer_taps=rows,
        settings=(("convUnits", units), ("convInputLoadElems", weights // LOADS_PER_UNIT)),
    )


def _writes_each_output_once(scheme: Scheme) -> bool:
    """Whether no dim has taps left to slide, or zeros to skip, once the tile has expanded it."""
    return scheme.vertex.outer_taps == 1 and all(
        (axis.kernel.size == 1 or dim in scheme.tile_expand_dims) and not is_padded(axis)
        for dim, axis in enumerate(scheme.form.problem.axes)
    )


class SLIC(Method):
    """The slim convolution: a window of four taps slides along a row of few channels."""

    name = "SLIC"
    shares_positions = True

    def objection(self, request: Request, problem: Problem) -> str | None:
        stride = problem.axes[-1].output.step
        if request.params.input_type == "float":
            return "needs half or quarter input, not float"
        if not request.units:
            return "needs convolution units; this target has none"
        if request.options.pass_.startswith("FC_"):
            return f"is not used when pass is {request.options.pass_}"
        if stride > 2:
            return f"needs a stride of 1 or 2 on the innermost dim, not {stride}"
        if any(axis.input.step < 0 or axis.kernel.step != 1 for axis in problem.axes):
            return "allows no flips and no kernel dilation"
        return None

    def vertices(self, request: Request, problem: Problem) -> Iterator[Vertex]:
        for kind, units in request.units.items():
            for grouping in _groupings(kind, request.partials_type, units):
                runs = max(grouping.groups // 4, 1)
                is_wide = grouping.in_channels >= 4
                loading = WIDE_LOADING_CYCLES if is_wide else NARROW_LOADING_CYCLES
                # The units multiply as if the groups were dense, zeros between them and all.
                macs = runs * WINDOW * (64 if kind == "quarter" else 16)
                yield Vertex(
                    self.name,
                    grouping,
                    kind,
                    request.partials_type,
                    position_cycles=macs / _rate(kind, units) * problem.axes[-1].output.step,
                    pass_cycles=runs * (loading + request.target.worker_cycles),
                    inner_taps=WINDOW,
                    settings=(("windowWidth", WINDOW),),
                )

    def peak(self, request: Request) -> float:
        return max((_rate(*each) for each in request.units.items()), default=0)

    def least_pass_cycles(self, scheme: Scheme) -> float:
        return scheme.vertex.pass_cycles + scheme.request.target.row_cycles

    def peak_on(self, request: Request, problem: Problem) -> float:
        _, kernel, output = problem.axes[-1]
        in_use = kernel.size / (kernel.size + -kernel.size % WINDOW) / output.step
        return self.peak(request) * in_use

    def one_per_tile(self, rank: int) -> dict[str, str]:
        rule = "one grouping of input channels and one of output channels on a tile"
        return {"inChanSplit": rule, "outChanSplit": rule}

    def scratch_bytes(self, scheme: Scheme, work: Work) -> Amount:
        # It reads partial sums from one buffer and writes them to another.
        return scheme.partials_block(work) / work.groups * scheme.partials_bytes


def _groupings(kind: str, partials_type: str, units: int) -> list[Grouping]:
    if kind == "quarter":
        return [Grouping(1, 8, 8)]
    many_groups = (8, 16) if partials_type == "half" and units >= MOST_UNITS else ()
    depthwise = [Grouping(groups, 1, 1) for groups in (4, *many_groups)]
    return [Grouping(1, 4, 4), Grouping(2, 2, 2), *depthwise]


def _rate(kind: str, units: int) -> int:
    return min(units, MOST_UNITS) * UNIT_MACS[kind]
