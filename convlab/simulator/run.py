"""The simulator's front doors, for a plan or a matrix product, and the runs that they hand back."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from convlab._support import ConvLabError, ConvLabWarning, Drawable, counted, one_of
from convlab._support.validation import flag, require, require_memory, validate, whole_number
from convlab.conv import matmul
from convlab.conv.formats import Format, quarter_formats
from convlab.conv.operations import TENSORS, Array, checked, operand_formats, shapes
from convlab.planner import GivenOptions, Plan, Target, planning
from convlab.planner.request.options import MatmulOptions
from convlab.simulator.fast.engine import Engine
from convlab.simulator.fast.program import trace_of
from convlab.simulator.fast.rounding import Rounding, convert
from convlab.simulator.layouts import placement
from convlab.simulator.layouts.layout import Tiled
from convlab.simulator.layouts.tiling import Tiling
from convlab.simulator.refusals import host_bytes, listed
from convlab.simulator.trace import Entry, Trace, write_trace

ArrayOrTiled = ArrayLike | Tiled
AS_PLANNED = ". Its plan fits with operands that are laid out as layouts.operand_layouts says"


class Overflow(NamedTuple):
    tile: int
    needed: int  # bytes, resident and temporary
    available: int

    def __str__(self) -> str:
        return (
            f"tile {self.tile} overflows: it needs {self.needed:,} bytes, resident tensors "
            f"included, and has {self.available:,}; use more tiles, or a smaller layer"
        )


class Traced(Drawable):
    """What a trace tells of anything that has run. Cycles are estimates, counted from its steps."""

    trace: Trace

    @property
    def target(self) -> Target:
        return self.plan.target  # type: ignore[attr-defined]

    @property
    def cycles(self) -> int:
        return self.trace.total_cycles

    @property
    def temp_bytes(self) -> int:
        """The most on any tile, without the resident operands and result."""
        return self.trace.temp_bytes

    @property
    def peak_bytes(self) -> int:
        """All that the fullest tile held at its fullest moment."""
        return self.trace.peak_bytes

    @property
    def fits(self) -> bool:
        return self.peak_bytes <= self.target.bytes_per_tile

    @property
    def overflow(self) -> Overflow | None:
        """The fullest tile, if it needed more memory than it has."""
        tile = int(self.trace.held.argmax())
        return None if self.fits else Overflow(tile, self.peak_bytes, self.target.bytes_per_tile)

    def _warned(self, advice: str = "") -> Self:
        if self.overflow:
            warnings.warn(f"{self.overflow}{advice}", ConvLabWarning, stacklevel=3)
        return self

    def _in_words(self, what: str) -> str:
        overflow = f"; {self.overflow}" if self.overflow else ""
        return f"<{type(self).__name__}: {what}, an estimated {self.cycles:,} cycles{overflow}>"


@dataclass(frozen=True, eq=False, repr=False)
class Run(Traced):
    """What came of simulating a plan."""

    plan: Plan
    operands: tuple[Array, Array]  # as the tiles held them, rounded to the input type
    output: Array
    trace: Trace
    dead_tiles: tuple[int, ...] = ()
    rounding: Rounding = field(default_factory=Rounding)  # so that `compare` can replay it
    vanished: str = ""  # names an operand that was too small for its type, and became all zeros

    @property
    def tiled_output(self) -> Tiled:
        """The output with its layout, ready to be another plan's operand."""
        return Tiled(self.output, placement.result_layout(self.plan))

    def save_trace(self, path: str | PathLike[str]) -> None:
        """Write the steps in Chrome's trace format, which Perfetto opens."""
        entry = Entry(self.plan.operation, self.trace)
        write_trace(path, [entry], self.plan.target, repr(self.plan.params))

    def __repr__(self) -> str:
        tiles, steps = counted(self.plan.tiles_used, "tile"), counted(len(self.trace.steps), "step")
        return self._in_words(f"{self.plan.operation} on {tiles} in {steps}")


def simulate(
    plan: Plan,
    first: ArrayOrTiled,
    second: ArrayOrTiled,
    /,
    *,
    dead_tiles: Iterable[int] = (),
    drop_halos: bool = False,
    skip_reduction: bool = False,
    stochastic_seed: int | None = None,
    overflow: str | None = None,
    formats: tuple[Format | str, Format | str] | None = None,
) -> Run:
    """Run `plan` on the operands that its operation's reference function takes.

    A plain array counts as laid out for the plan; `Tiled` values in any other layout are moved.
    Three faults can be injected: all arithmetic on `dead_tiles` gives zeros, `drop_halos`
    keeps back inputs that are stored with another chunk of the field, and `skip_reduction` keeps
    only the first tile's partial sums. A `stochastic_seed` turns stochastic rounding on.
    `overflow` is "nan" or "saturate". `formats` gives quarter operands their formats and scales;
    the default is the layer's own, or F143.
    """
    require(Plan, plan, "convlab.plan")
    require_memory("simulating this plan", host_bytes(plan))
    dead = tuple(sorted({placement.check_tile(plan, tile) for tile in listed(dead_tiles)}))
    rounding = _rounding(stochastic_seed, overflow)
    with_halos = not flag("drop_halos", drop_halos)
    reduces = not flag("skip_reduction", skip_reduction)
    with np.errstate(over="ignore", invalid="ignore"):  # on a tile, overflow is just a value
        operands, vanished = _load(plan, (first, second), formats, rounding)
        layouts = [each.layout if isinstance(each, Tiled) else None for each in (first, second)]
        for layout in filter(None, layouts):
            placement.check_tile(plan, layout.tiles.max(initial=0))
        trace = trace_of(plan, *layouts, with_halos=with_halos, reduces=reduces)
        if plan.is_empty:
            output = np.zeros(shapes(plan.params, plan.operation)[2])
        else:
            engine = Engine(Tiling(plan, with_halos=with_halos), replace(rounding), dead, reduces)
            output = engine.execute(*operands)
    run = Run(plan, operands, output, trace, dead, rounding, vanished)
    return run._warned(AS_PLANNED * plan.fits)


def _rounding(seed: int | None, overflow: str | None) -> Rounding:
    if overflow is not None:
        one_of("overflow", overflow, ("nan", "saturate"))
    return Rounding(overflow, None if seed is None else whole_number("stochastic_seed", seed))


def _load(
    plan: Plan, given: tuple, formats: Any, rounding: Rounding
) -> tuple[tuple[Array, Array], str]:
    """The operands as they are stored on tiles, and the name of one that rounded to all zeros."""
    chosen = operand_formats(plan.params, plan.operation)
    if formats is not None:
        if plan.params.input_type != "quarter":
            raise ConvLabError(
                f"formats is for a plan with quarter input, not {plan.params.input_type}; "
                "leave it out"
            )
        chosen = list(quarter_formats(formats, 2))
    held, vanished = [], ""
    for tensor, name, operand, form in zip(
        TENSORS[plan.operation], plan.request.names, given, chosen
    ):
        values = checked(plan.params, tensor, operand, dtype=None)
        stored = convert(values, replace(form, overflow=rounding.overflow or form.overflow))
        # A glance at the first few is nearly always enough.
        if not (stored.flat[:64].any() or stored.any()) and values.any():
            vanished = name
        held.append(stored)
    return (held[0], held[1]), vanished


@dataclass(frozen=True, eq=False, repr=False)
class MatmulRun:
    output: Array
    run: Run  # of the convolution
    without_effect: tuple[str, ...]  # options that were accepted but change nothing here

    def __repr__(self) -> str:
        ignored = f"; no effect: {', '.join(self.without_effect)}" if self.without_effect else ""
        return f"<MatmulRun of shape {self.output.shape}: {self.run!r}{ignored}>"


def simulate_matmul(
    left: ArrayLike,
    right: ArrayLike,
    target: Target | str = "mk2",
    options: GivenOptions = None,
    *,
    dtype: str = "float",
    **settings: Any,
) -> MatmulRun:
    """Multiply [G, M, K] by [G, K, N], or [M, K] by [K, N], on tiles, as a convolution.

    `options` has the keys of PopLibs' matmul. Other settings go to `simulate`.
    """
    given = validate(MatmulOptions, options or {}, "matmul options")
    left, right = np.asarray(left), np.asarray(right)
    if not (2 <= left.ndim <= 3 and right.shape[:-1] == (*left.shape[:-2], left.shape[-1])):
        raise ConvLabError(
            f"cannot multiply shapes {left.shape} and {right.shape}; "
            "give [G, M, K] and [G, K, N], or [M, K] and [K, N]"
        )
    is_grouped = left.ndim == 3
    left, right = (left, right) if is_grouped else (left[None], right[None])
    (groups, rows, inner), columns = left.shape, right.shape[-1]
    params = matmul(rows, inner, columns, groups=groups, dtype=dtype)
    chosen = planning.plan(params, target, given.for_convolution())
    x, w = left.swapaxes(0, 1).reshape(params.input_shape), right.swapaxes(1, 2)[..., None]
    run = simulate(chosen, x, w, **settings)
    output = run.output.reshape(rows, groups, columns).swapaxes(0, 1)
    ignored = chosen.request.options.without_effect()
    ignored += ["inputRHSIsPreArranged"] * ("input_rhs_is_pre_arranged" in given.model_fields_set)
    return MatmulRun(output if is_grouped else output[0], run, tuple(ignored))
