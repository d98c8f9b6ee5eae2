"""Rounding in sums: one long sum, and a whole layer on simulated tiles."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from math import floor, frexp, ldexp
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from convlab._support import ConvLabError, counted, one_of
from convlab.conv import FORMATS, Array, ConvParams, Format, checked, matmul, reference
from convlab.conv.operations import random_operands
from convlab.planner import Plan, Target
from convlab.planner.planning import plan
from convlab.simulator import Run
from convlab.views.interaction import Explorer, Subject, choice, params_of, quietly, steps, subject
from convlab.views.pictures.gauges import figure, figures
from convlab.views.scene import Column, Picture, Row, Swatch, Table, small
from convlab.views.scene.chart import Chart, Patch, Scale, Series, counting, ratios, spanning
from convlab.views.widgets.formats import amount, finite_numbers, percent, relative_error

# The formats that tiles store, widest first, each in the same colour wherever it is drawn.
COLOURS = {"float": "series0", "half": "series6", "F143": "series2", "F152": "series7"}
ROUNDINGS = ("nearest", "stochastic")
MOST_TERMS = 20_000
MOST_COLUMNS = 60
STRENGTH = 0.6
NOTICEABLE = 0.01  # an error
FACTORS = (0.001, 0.01, 0.1, 1, 3, 10, 30, 100)
MOST_MACS = 2**28  # a change of data or rounding simulates the layer up to 28 times
SPLITS = (1, 2, 4, 8, 16, 32, 64)
TARGET = Target.named("c600")  # the chip that multiplies FP8
LEAST_DRAWN = 1e-4


class running_sum(Explorer[float]):
    """Add up `terms`, by default 3,000 ones, in a narrow format.

    `value` is the sum, and `totals` holds the running total after each of the `terms`.
    """

    def __init__(self, terms: ArrayLike | None = None, kept_in: str = "half") -> None:
        self._given = np.ones(3000) if terms is None else finite_numbers("terms", terms, MOST_TERMS)
        super().__init__(
            format=choice("sum kept in", one_of("number format", kept_in, COLOURS), list(COLOURS)),
            rounding=choice("rounding", "nearest", ROUNDINGS),
            factor=steps("terms times", 1, FACTORS),
            pieces=steps("pieces", 1, (1, 2, 4, 8, 16, 32, 64, 128, 256)),
        )

    def compute(self) -> float:
        self.terms = self._given * self["factor"]
        generator = np.random.default_rng(0) if self["rounding"] == "stochastic" else None
        form = FORMATS[self["format"]]
        pieces = np.pad(self.terms, (0, -len(self.terms) % self["pieces"]))
        rows = pieces.reshape(self["pieces"], -1)  # each has a running total of its own
        self._own = np.array([_running_totals(row, form, generator) for row in rows])
        with np.errstate(invalid="ignore"):
            earlier = np.cumsum(np.r_[0, self._own[:-1, -1]])
            self.totals = form.round((earlier[:, None] + self._own).ravel()[: len(self.terms)])
        if len(broken := np.flatnonzero(~np.isfinite(self.totals))):
            self.totals[broken[0] :] = self.totals[broken[0]]
        return float(self.totals[-1])

    def draw(self, value: float) -> Picture:
        name, exact = self["format"], np.cumsum(self.terms)
        rises = np.diff(np.nan_to_num(self._own, posinf=0, neginf=0), prepend=0)
        is_unchanged = rises.ravel()[: len(exact)] == 0
        lost = np.flatnonzero(is_unchanged & np.isfinite(self.totals) & (self.terms != 0))
        error = relative_error(value, exact[-1])
        headline = figures(
            figure(amount(value), f"the sum in {name}", "ink" if error < NOTICEABLE else "error"),
            figure(amount(exact[-1]), "the exact sum"),
            figure(percent(error), "error"),
            figure(f"{len(lost):,} of {len(exact):,}", "terms changed nothing"),
        )
        legend = {f"in {name}": Swatch(COLOURS[name], STRENGTH), "dotted: exact": Swatch("ink", 1)}
        if not np.isfinite(value):
            legend["overflowed"] = Swatch("error", 0.15)
        return Picture(
            f"A running sum of {len(exact):,} terms in {name}",
            headline,
            _totals_chart(exact, self.totals, name),
            legend=legend,
            caption=self._story(FORMATS[name], lost, error),
        )

    def _story(self, form: Format, lost: Array, error: float) -> str:
        if len(broken := np.flatnonzero(~np.isfinite(self.totals))):
            return (
                f"At term {broken[0] + 1:,} the sum passes {amount(form.largest)}, the largest "
                f"{form.name}. It becomes {amount(self.totals[broken[0]])}, and never recovers."
            )
        if self["rounding"] == "stochastic":
            return "Each sum is rounded up or down by chance, so that on average nothing is lost."
        if len(lost):
            before, term = self._own.flat[lost[0]], self.terms[lost[0]]
            return (
                f"Term {lost[0] + 1:,} is the first to be lost: {amount(before)} + {amount(term)} "
                f"rounds back to {amount(before)} in {form.name}."
            )
        if error >= NOTICEABLE:
            return f"No term is lost, but each sum is rounded to {form.name}, and that adds up."
        if self["pieces"] > 1:
            return f"No term is lost. The pieces are added exactly, and then stored in {form.name}."
        return "No term is lost."


def _running_totals(terms: Array, form: Format, generator: np.random.Generator | None) -> Array:
    """`form.round` after every addition, spelt out: on one number, NumPy is far slower."""
    chances = generator.random(len(terms)).tolist() if generator else None
    smallest, largest = form.smallest, form.largest
    totals, total = np.empty(len(terms)), 0.0
    for index, term in enumerate(terms.tolist()):
        total += term
        if abs(total) < 2 * largest:
            gap = max(ldexp(1, frexp(total)[1] - 1 - form.fraction_bits), smallest)
            total = gap * (floor(total / gap + chances[index]) if chances else round(total / gap))
        if abs(total) > largest:
            totals[index:] = form.round(total)
            break
        totals[index] = total
    return totals


def _totals_chart(exact: Array, totals: Array, name: str) -> Chart:
    """A column for the total after each of some of the terms, under a line for the exact total."""
    heights = np.r_[0, 0 if exact.any() else 1, exact, totals[np.isfinite(totals)]]
    up = spanning(heights.min(), heights.max(), "running total", lambda tick: amount(tick, 5))
    counts = np.unique(np.linspace(0, len(exact), MOST_COLUMNS + 1).round().astype(int)).tolist()
    half_width, columns = 0.4 * len(exact) / (len(counts) - 1), []
    for count in counts[1:]:
        total, sides = totals[count - 1], (count - half_width, count + half_width)
        note = (
            f"After term {count:,} the total is {amount(total)} in {name}, "
            f"and should be {amount(exact[count - 1])}."
        )
        columns.append(
            Patch(sides, (0, total), COLOURS[name], STRENGTH, note)
            if np.isfinite(total)
            else Patch(sides, (up.start, up.stop), "error", 0.15, note)
        )
    across = counting(len(exact), "terms added")._replace(stop=len(exact) + half_width)
    line = Series([(0, 0), *((count, exact[count - 1]) for count in counts[1:])], "ink")
    return Chart("totals", across, up, 740, 220, patches=columns, lines=[line], left=84)


class Error(NamedTuple):
    storing: float
    summing: float
    total: float


RECIPES = {  # the formats of the operands, and of the sums
    "F152": ("F152", "half"),
    "F143": ("F143", "half"),
    "half": ("half", "half"),
    "half, float sums": ("half", "float"),
}


class rounding_error(Explorer[Run]):
    """Simulate a layer's forward pass on a C600 in four precisions, with sums split 1 to 64 ways.

    The default layer adds up 8,192 products for each output. `value` is the chosen run, and
    `errors` maps (operands, split) to the error against float64, as a share of the output.
    """

    def __init__(self, layer: Subject = None, x: Any = None, w: Any = None) -> None:
        params, self._data = params_of(layer, matmul(8, 8192, 8)), {}
        if not 0 < params.macs <= MOST_MACS:
            raise ConvLabError(
                f"the layer has {params.macs:,} MACs, and this widget takes 1 to {MOST_MACS:,}; "
                "a smaller batch or field leaves the length of each sum as it is"
            )
        if (x is None) != (w is None):
            raise ConvLabError("give both x and w, or neither")
        if x is not None:
            self._data["your own"] = checked(params, "input", x), checked(params, "weights", w)
        x, w = random_operands(params, integers=None)
        self._data |= {"both signs": (x, w), "all positive": (abs(x) / 4, abs(w) / 4)}
        self._params, self._plans = params, _plans(params)
        self._error = cache(self._measure)
        self._references: dict[tuple[str, str], tuple[Array, Array]] = {}
        splits = sorted({split for _, split in self._plans})
        super().__init__(
            formats=choice("operands", "half", list(RECIPES)),
            data=choice("data", next(iter(self._data)), list(self._data)),
            rounding=choice("rounding", "nearest", ROUNDINGS),
            split=steps("input channel split", splits[0], splits),
        )

    def compute(self) -> Run:
        name, split, setting = self["formats"], self["split"], (self["data"], self["rounding"])
        if (name, split) not in self._plans:
            raise ConvLabError(
                f"{self._params.in_channels:,} input channels are too few to split {split} ways "
                f"in {name}; choose a smaller split"
            )
        self._shown: dict[tuple[str, int], Error] = {}
        for key in sorted(self._plans, key=lambda key: key[1] != split):
            if key[1] != split:  # so the table is complete
                waiting = counted(len(self._plans) - len(self._shown), "more run")
                self.meanwhile(f"Simulating {waiting}…", self.draw)
            self._shown[key] = self._error(*key, *setting)
        self.errors = {key: self._shown[key].total for key in self._plans}
        return self._run(name, split, *setting)

    def _run(self, name: str, split: int, data: str, rounding: str) -> Run:
        stored, _ = RECIPES[name]
        formats = None if stored == "half" else (stored, stored)
        seed = 0 if rounding == "stochastic" else None
        chosen = self._plans[name, split]
        return subject.quiet_run(chosen, *self._data[data], formats=formats, stochastic_seed=seed)

    def _measure(self, name: str, split: int, data: str, rounding: str) -> Error:
        run = self._run(name, split, data, rounding)
        key = data, RECIPES[name][0]  # no split or rounding of sums changes the references
        if key not in self._references:
            with np.errstate(invalid="ignore"):
                exact = reference.forward(self._params, *self._data[data])
                self._references[key] = exact, reference.forward(self._params, *run.operands)
        exact, as_stored = self._references[key]
        pairs = ((as_stored, exact), (run.output, as_stored), (run.output, exact))
        return Error(*(relative_error(*pair) for pair in pairs))

    def draw(self, value: Run | None = None) -> Picture:
        chosen = self["formats"], self["split"]
        shown = {name: error for (name, split), error in self._shown.items() if split == chosen[1]}
        table = Table(
            ["", "storing", "summing", "both"],
            [[name, *map(percent, error)] for name, error in shown.items()],
            "<>>>",
            title=f"Error with each sum on {counted(chosen[1], 'tile')}",
            colours=["ink" if name == chosen[0] else "muted" for name in shown],
        )
        key = small(
            "Storing: from rounding the operands.\nSumming: from rounding the partial sums and the "
            "result. Sums are kept in half, unless it says float.",
            340,
        )
        return Picture(
            "The error of a simulated layer, for each format and split",
            Row(_error_chart(self._shown, chosen), Column(table, key), gap=20),
            caption=_verdict(*RECIPES[chosen[0]], self._shown[chosen]),
        )


def _verdict(operands: str, sums: str, error: Error) -> str:
    if not np.isfinite(error.storing):
        return f"The operands overflow {operands}; they need a scale, or a wider format."
    if not np.isfinite(error.summing):
        return "The sums overflow half; scale the operands down."
    if not error.total:
        return "Nothing had to be rounded, so the result is exact."
    if error.storing > error.summing:
        return f"Most of the error comes from storing the operands in {operands}."
    return f"Most of the error comes from summing in {sums} and storing the result in half."


def _plans(params: ConvParams) -> dict[tuple[str, int], Plan]:
    """For each recipe and split that can be had. Nothing else may cut a sum short."""
    pinned: dict[str, Any] = {"method": "AMP", "swap_operands": False, "in_serial_split": 1}
    pinned["kernel_split"] = [1] * max(params.rank, 2)
    plans = {}
    for name, (operands, sums) in RECIPES.items():
        kind = "half" if operands == "half" else "quarter"
        layer = params.replace(input_type=kind, output_type="half")
        for split in SPLITS:
            chosen: dict[str, Any] = pinned | {"partials_type": sums, "in_channel_split": split}
            with quietly(), suppress(ConvLabError):
                plans[name, split] = plan(layer, TARGET, **chosen)
    return plans


def _error_chart(errors: Mapping[tuple[str, int], Error], chosen: tuple[str, int]) -> Chart:
    points = {key: (key[1], np.nan_to_num(errors[key].total, nan=np.inf)) for key in errors}
    lines = []
    for name, (operands, sums) in RECIPES.items():
        if splits := sorted(split for other, split in errors if other == name):
            shares = ((counted(n, "tile"), percent(errors[name, n].total)) for n in splits)
            notes = [f"{name}, with each sum on {tiles}: {share}." for tiles, share in shares]
            colour = COLOURS[sums if operands == "half" else operands]
            lines.append(Series([points[name, n] for n in splits], colour, notes, name=name))
    highest = max([0.1, *(error.total for error in errors.values() if np.isfinite(error.total))])
    up = ratios(LEAST_DRAWN, 1.6 * highest, "error of the output", lambda at: f"{100 * at:g}%")
    ticks: dict[float, str] = {split: str(split) for split in SPLITS}
    across = Scale(0.75, 80, ticks, "tiles that share each sum", np.log10)
    return Chart("errors", across, up, 350, 250, lines=lines, framed=points[chosen], left=52)
