"""What rewrites do: where each element goes, and how much of a method's work is padding."""

from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from convlab._support import counted, grouped
from convlab.conv import TENSORS, Array, shapes
from convlab.planner import INPUT, WEIGHTS, Plan, Request, Target, read_options
from convlab.planner.methods import METHODS
from convlab.planner.rewriting.problem import Problem
from convlab.planner.rewriting.rewrites import FREE, ExtraFieldDims
from convlab.planner.rewriting.rewritten import Rewritten
from convlab.planner.schedule.partition import Partition
from convlab.planner.schedule.scheme import Form, Scheme
from convlab.views.pictures.gauges import SideBySide
from convlab.views.pictures.strips import COLOURS, SYMBOLS, by, subscript
from convlab.views.scene import Cell, Column, Grid, Part, Picture, Row, Swatch, Text, small
from convlab.views.scene.parts import PAGE_WIDTH

MOST_ELEMENTS = 300  # in a tensor that is drawn element by element
MOST_ROWS = 24
NARROWEST, HEIGHT = 230, 260  # of a tensor's panel
SMALLEST_CELL, LARGEST_CELL = 15, 28
GAP, ZERO = -1, 0  # in arrays that otherwise number the original elements from 1
CARD_WIDTH = 245
MOST_WEIGHTS = 5_000_000  # followed through the rewrites, to see which places stay empty
MOST_COLUMNS = 32
CELL = 10
PALE = 0.45
LEGEND: dict[str, str | Swatch] = {
    "weight": Swatch("kernel", 0.8),
    "zero, multiplied all the same": Swatch("rule", PALE),
}


class Plane(NamedTuple):
    """A tensor of one of the two convolutions, laid flat."""

    title: str
    which: int  # of the operation's two operands and result
    numbers: Array
    axes: str  # what runs down, and what across


def draw_rewritten(rewritten: Rewritten) -> Picture:
    """A convolution before and after its rewrites: where each element goes, and what AMP wastes."""
    names = ", ".join(map(str, rewritten.rewrites)) or "no rewrite"
    if rewritten.problem.is_empty:
        return Picture(repr(rewritten), Text("This convolution multiplies nothing."))
    plain = Rewritten(rewritten.original, rewritten.operation, ())
    stages = {"Before": plain, f"After {names}": rewritten}
    drawn, links = _elements(stages)
    most_copied = max(links, key=len, default=[])
    return Picture(
        repr(rewritten),
        *(drawn or [Text(f"Before and after {names}", 16, bold=True)]),
        before_and_after(_on_amp(plain), _on_amp(rewritten), plain, rewritten),
        legend=LEGEND,
        caption="A number names an element, and a colour its tensor."
        if drawn
        else "The tensors are too large to draw element by element.",
        invitation="Hover on one to see where it goes." * bool(drawn),
        lit=most_copied if len(most_copied) > 2 else [],
        links=links,
    )


def _on_amp(rewritten: Rewritten) -> Plan:
    """Exactly these rewrites on one tile, by the variant of AMP that is fastest for them."""
    target = Target.named("mk2")
    request = Request(rewritten.original, target, read_options(None), rewritten.operation)
    extra = ExtraFieldDims(max(2 - len(rewritten.problem.axes), 0))
    form = reduce(Form.then, (*rewritten.rewrites, extra), Form((), request.problem, FREE))
    ones = (1,) * len(form.problem.axes)
    plans = (
        Plan(Scheme(request, form, vertex), Partition(1, 1, ones, ones, 1, 1))
        for vertex in METHODS["AMP"].vertices(request, form.problem)
    )
    return min(plans, key=lambda plan: (plan.phases["compute"], -real_share(plan)))


def _elements(stages: dict[str, Rewritten]) -> tuple[list[Part], list[list[Cell]]]:
    """A row of grids for each stage, and the cells that hold each element; or nothing, if large."""
    plain, rewritten = stages.values()
    original = shapes(plain.original, plain.operation)
    if max(map(prod, (*original, *shapes(rewritten.params, "forward")))) > MOST_ELEMENTS:
        return [], []
    rows = [_planes(stage) for stage in stages.values()]
    columns = [max(plane.numbers.shape[1] for plane in pair) for pair in zip(*rows)]
    tallest = max(len(plane.numbers) for row in rows for plane in row)
    largest = max(min(HEIGHT // tallest, LARGEST_CELL), SMALLEST_CELL)
    for cell in range(largest, SMALLEST_CELL - 1, -1):
        widths = [max(cell * count, NARROWEST) for count in columns]
        if sum(widths) <= PAGE_WIDTH - 64 and tallest <= MOST_ROWS:
            break
    else:
        return [], []

    after = {plane.which: plane for plane in rows[1]}
    homes: list[tuple[object, Cell]] = []
    parts: list[Part] = []
    for stage, (heading, row) in enumerate(zip(stages, rows)):
        panels = []
        for role, (plane, width) in enumerate(zip(row, widths)):
            grid = _grid(f"{stage}.{role}", plane, after[plane.which], plain, cell)
            elements = [(plane.which, number) for number in plane.numbers[plane.numbers > ZERO]]
            homes += zip(elements, grid.where(plane.numbers > ZERO))
            axes = Text(plane.axes, 12, "muted")
            panels.append(Column(Text(plane.title), axes, grid, gap=2, width=width))
        parts.append(Column(Text(heading, 16, bold=True), Row(*panels, gap=32), gap=4))
    return parts, list(grouped(homes).values())


def _planes(rewritten: Rewritten) -> list[Plane]:
    """The input, weights and output of the rewritten convolution, as original elements."""
    params, original = rewritten.params, shapes(rewritten.original, rewritten.operation)
    operands = {}
    for which in (0, 1):
        role, numbers = rewritten.carry(which, _numbered(original[which]), ZERO)
        operands[role] = which, numbers
    # Results are mapped backwards, so number the new output and see where each number lands.
    new = _numbered((params.batch, params.groups, params.out_channels, *params.output_field))
    results = np.full(new.size + 1, ZERO)
    results[rewritten.carry_back(new, ZERO)] = _numbered(original[2])

    def activations(title: str, which: int, numbers: Array) -> Plane:
        blocks = numbers.reshape(params.batch, -1, *numbers.shape[3:]).swapaxes(0, 1)
        across = "batch, field" if params.batch > 1 else "field"
        return Plane(title, which, _laid_flat(blocks), f"↓ channels   → {across}")

    which, weights = operands[WEIGHTS]
    kernels = _laid_flat(weights.reshape(-1, *weights.shape[2:]))
    across = "in channels, taps" if prod(params.kernel) > 1 else "in channels"
    return [
        activations("Input", *operands[INPUT]),
        Plane("Weights", which, kernels, f"↓ out channels   → {across}"),
        activations("Output", 2, results[new]),
    ]


def _numbered(shape: tuple[int, ...]) -> Array:
    return np.arange(1, prod(shape) + 1).reshape(shape)


def _laid_flat(blocks: Array) -> Array:
    """A matrix of fields as one matrix, with gaps between the fields that need them."""
    down, across, *field = blocks.shape
    height, width = prod(field[:-1]), prod(field[-1:])
    gaps = int(height > 1), int(width > 1)
    blocks = blocks.reshape(down, across, height, width).swapaxes(1, 2)
    blocks = np.pad(blocks, [(0, 0), (0, gaps[0]), (0, 0), (0, gaps[1])], constant_values=GAP)
    flat = blocks.reshape(down * (height + gaps[0]), -1)
    return flat[: len(flat) - gaps[0], : flat.shape[1] - gaps[1]]


def _grid(name: str, plane: Plane, after: Plane, plain: Rewritten, cell: float) -> Grid:
    shape = shapes(plain.original, plain.operation)[plane.which]
    symbol = SYMBOLS[plain.operation][plane.which]
    colour = COLOURS[TENSORS[plain.operation][plane.which]]

    def note(number: int) -> str:
        if number <= ZERO:
            return "A zero that the rewrite added. It is stored and multiplied all the same."
        copies = counted(int(np.sum(after.numbers == number)), "place")
        element = subscript(symbol, np.unravel_index(number - 1, shape))
        return f"After the rewrite, {element} is in {copies} of the {after.title.lower()}."

    is_real = plane.numbers > ZERO
    return Grid(
        name,
        plane.numbers.shape,
        np.where(is_real, colour, np.where(plane.numbers == ZERO, "rule", "")),
        strength=np.where(is_real, 0.2, PALE),
        text=np.where(is_real, (plane.numbers - 1).astype(str), ""),
        notes=[list(map(note, row)) for row in plane.numbers.tolist()],
        cell=cell,
    )


def before_and_after(before: Plan, after: Plan, *forms: Rewritten) -> Row:
    """The sizes are those of the plans' own convolutions, unless two other `forms` are given."""
    old, new = (_sizes(form.problem) for form in forms or (before.rewritten, after.rewritten))
    sizes = Column(SideBySide(("before", "after"), old, new, "<>>"), title="Sizes", width=350)
    cards = (
        Column(pass_card(word, plan, CARD_WIDTH), title=f"{plan.method}'s passes {word}")
        for word, plan in (("before", before), ("after", after))
    )
    return Row(sizes, *(Column(card, width=CARD_WIDTH) for card in cards))


def _sizes(problem: Problem) -> dict[str, str]:
    return {
        "batch": f"{problem.batch:,}",
        "groups": f"{problem.groups:,}",
        "channels in → out": f"{problem.in_channels:,} → {problem.out_channels:,}",
        "kernel": by([axis.kernel.size for axis in problem.axes]) or "1",
        "output field": by([axis.output.size for axis in problem.axes]) or "1",
        "inputs stored": f"{problem.input_elements:,}",
        "weights stored": f"{problem.weight_elements:,}",
    }


def passes(plan: Plan) -> int:
    """How many sets of weights a tile would load if it did the whole layer by itself."""
    return int(plan.scheme.passes(plan.scheme.whole))


def positions(plan: Plan) -> int:
    """How many output positions would then stream past each."""
    whole = plan.scheme.whole
    return int(whole.batch) * prod(map(int, plan.scheme.positions(whole)))


def real_share(plan: Plan) -> float:
    """The layer's own multiply-accumulates, over all that the method performs."""
    places = prod(plan.grouping) * prod(plan.scheme.taps_per_pass)
    return plan.params.macs / (passes(plan) * positions(plan) * places)


def end_passes(plan: Plan) -> dict[str, Array]:
    """Which places hold a weight in the first pass, and in the last if that is different.

    Rows are groups and then output channels. Columns are taps and then input channels.
    A layer that is too large to follow gives nothing.
    """
    which = plan.scheme.roles.index(WEIGHTS)
    shape = shapes(plan.params, plan.operation)[which]
    if max(prod(shape), plan.rewritten.problem.weight_elements) > MOST_WEIGHTS:
        return {}
    _, is_real = plan.rewritten.carry(which, np.ones(shape, bool), False)
    groups, ins, outs = plan.grouping
    sizes = (groups, outs, ins, *plan.scheme.taps_per_pass)

    def one_pass(starts: list[int]) -> Array:
        block = is_real[tuple(slice(start, start + size) for start, size in zip(starts, sizes))]
        block = np.pad(block, [(0, size - had) for size, had in zip(sizes, block.shape)])
        return np.moveaxis(block, 2, -1).reshape(groups * outs, -1)

    first = one_pass([0] * len(sizes))
    last = one_pass([(count - 1) // size * size for count, size in zip(is_real.shape, sizes)])
    return {"first": first} if np.array_equal(first, last) else {"first": first, "last": last}


def pass_card(name: str, plan: Plan, width: float) -> Column:
    """The counts of the whole layer, above grids called "`name` first" and "`name` last"."""
    share, ends = real_share(plan), end_passes(plan)
    counts = f"{passes(plan):,} pass{'' if passes(plan) == 1 else 'es'}"
    counts += f"\nof {counted(positions(plan), 'position')}"
    abreast = len(ends) == 2 and width >= 200
    room = (width - 10) / 2 if abreast else width
    grids: list[Part] = [_drawn(name, plan, *end, room) for end in ends.items()]
    grids = grids or [small("Too many weights to draw.", width)]
    drawn = (Row if abreast else Column)(*grids, gap=10)
    headline = Text(f"{share:.{0 if share >= 0.1 else 1}%} real products", 15, width=width)
    return Column(headline, small(counts, width), drawn, gap=4)


def _drawn(name: str, plan: Plan, end: str, is_real: Array, width: float) -> Column:
    shown = is_real[:, :MOST_COLUMNS]
    grid = Grid(
        f"{name} {end}",
        shown.shape,
        np.where(shown, "kernel", "rule"),
        strength=np.where(shown, 0.8, PALE),
        notes=f"{plan.method} takes {_holding(plan)} in a pass. In the {end}, {is_real.sum():,} "
        f"of {is_real.size:,} places hold a weight.",
        cell=min(CELL, width / shown.shape[1]),
    )
    cut = "" if shown.size == is_real.size else f", first {MOST_COLUMNS} of {is_real.shape[1]:,}"
    return Column(grid, Text(f"{end} pass{cut}", 12, "muted", width=width), gap=2)


def _holding(plan: Plan) -> str:
    groups, ins, outs = plan.grouping
    taps = prod(plan.scheme.taps_per_pass)
    counts = {"group": groups, "output channel": outs, "tap": taps, "input channel": ins}
    factors = [counted(count, noun) for noun, count in counts.items() if count > 1]
    return " × ".join(factors) or "one weight"
