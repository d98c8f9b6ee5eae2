"""Number formats: one number bit by bit, and FP8's narrow window over a tensor's values."""

from dataclasses import replace
from math import copysign, floor, frexp, isfinite, isnan, log2, log10, nan

import ipywidgets
import numpy as np
from numpy.typing import ArrayLike

from convlab._support import ConvLabError
from convlab.conv import FORMATS, Array, Format
from convlab.views.interaction import Explorer, choice, slider
from convlab.views.pictures.gauges import figure, figures
from convlab.views.scene import Column, Grid, Picture, Row, Swatch, Table
from convlab.views.scene.chart import Chart, Patch, Scale, categories, columns, counting

RANGES = {"subnormal: fewer bits": Swatch("series6", 0.25), "kept in full": Swatch("series6", 0.8)}
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
BITS = {"float": 32, "half": 16, "F143": 8, "F152": 8}
STORED = {name: FORMATS[name] for name in BITS}
FIELDS = {"sign": "muted", "exponent": "accent", "fraction": "series0"}
POINT = 9  # the column at which every format's fraction starts, so that like bits line up
REACH = 28  # the chart of ranges shows this many powers of two on each side of 1
MOST_VALUES = 5_000_000
FATES = {  # what can become of a value, from the smallest to the largest
    "rounded to zero": Swatch("muted", 0.45),
    **RANGES,
    "too large": Swatch("error", 0.85),
}


def power(base: int, exponent: int) -> str:
    return f"{base}{str(exponent).translate(_RAISED)}"


def amount(value: float, digits: int = 6) -> str:
    """A number as a person would write it."""
    if not isfinite(value):
        return "NaN" if isnan(value) else "∞" if value > 0 else "−∞"
    if value and not 1e-4 <= abs(value) < 1e9:
        mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
        return f"{amount(float(mantissa), digits)}×{power(10, int(exponent))}"
    text = f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value + 0.0:,.{digits}g}"
    return text.replace("-", "−")


def percent(share: float) -> str:
    """To two significant digits, however small."""
    if not share or not isfinite(share):
        return "overflow" if share else "0%"
    return f"{share:,.{max(1 - floor(log10(100 * share)), 0)}%}"


def reach(form: Format, up: tuple[float, float], note: str, least: float) -> list[Patch]:
    """The format's subnormal and normal ranges, in powers of two, on a scale from `least`."""
    ends = log2(form.smallest), form.lowest_exponent + form.scale, log2(form.largest)
    ranges = zip(zip(ends, ends[1:]), RANGES.values())
    return [Patch(at, up, look.colour, look.strength, note) for at, look in ranges if at[1] > least]


def relative_error(got: ArrayLike, exact: ArrayLike) -> float:
    """The length of the error, as a share of the length of the right answer."""
    with np.errstate(invalid="ignore", over="ignore"):
        return float(np.linalg.norm(np.subtract(got, exact)) / (np.linalg.norm(exact) or 1))


def finite_numbers(name: str, values: ArrayLike, most: int) -> Array:
    """The reader's own values, flattened."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ConvLabError(f"{name} must be finite numbers; leave out any NaN, infinity or text")
    if not 0 < array.size <= most:
        raise ConvLabError(f"{name} has {array.size:,} numbers; give from 1 to {most:,}")
    return array.astype(np.float64).ravel()


class number_formats(Explorer[dict[str, float]]):
    """See a number's bits in float, half and both FP8 formats. `value` is what each one stores."""

    def __init__(self, number: float = 0.1) -> None:
        number = float(finite_numbers("number", number, most=1)[0])
        box = ipywidgets.FloatText(number, description="number", layout={"width": "250px"})
        box.style.description_width = "initial"
        super().__init__(number=box, doublings=slider("doublings", 0, -24, 24))

    def compute(self) -> dict[str, float]:
        self._exact = self["number"] * 2.0 ** self["doublings"]
        if not isfinite(self._exact):
            raise ConvLabError(f"the number is {amount(self._exact)}; type a finite one")
        return {name: float(form.round(self._exact)) for name, form in STORED.items()}

    def select(self, grid: str, rows: range, columns: range) -> None:
        name = list(BITS)[rows.start]
        places = _columns(name)
        flips = sum(1 << (places[-1] - column) for column in columns if column in places)
        if isfinite(flipped := _number(name, _code(name, self.value[name]) ^ flips)):
            self.set(number=flipped, doublings=0)

    def draw(self, value: dict[str, float]) -> Picture:
        exact = self._exact
        rows = [[amount(stored, 9), _verdict(stored, exact)] for stored in value.values()]
        colours = ["error" if row[1].endswith("flow") else "ink" for row in rows]
        table = Table(["stored", "error"], rows, colours=colours)
        ends = [[amount(form.largest, 5), percent(form.roundoff)] for form in STORED.values()]
        limits = Table(["largest", "worst error"], ends)
        return Picture(
            f"{amount(exact)} in each number format",
            Row(_bits(value), table, gap=16, align=1, title=f"How {amount(exact, 8)} is stored"),
            Row(_ranges(exact), limits, gap=4, title="What each format can hold"),
            legend={f"{name} bit": Swatch(look, 0.45) for name, look in FIELDS.items()} | RANGES,
            invitation="Hover on a bit to see what it is worth, or click on it to flip it.",
        )


def _verdict(stored: float, exact: float) -> str:
    if stored == exact:
        return "exact"
    return percent(abs(stored / exact - 1)) if stored else "underflow"


def _columns(name: str) -> range:
    stop = POINT + FORMATS[name].fraction_bits
    return range(stop - BITS[name], stop)


def _code(name: str, stored: float) -> int:
    """The bits of a stored number: its sign, then how many of the format's values lie below it."""
    form, sign = FORMATS[name], 1 << BITS[name] - 1
    if isnan(stored):  # FP8 gives NaN the pattern that would have been −0
        return sign
    size = abs(stored) if isfinite(stored) else 2.0 ** frexp(form.largest)[1]
    doublings = max(frexp(size)[1] - 1 - form.lowest_exponent, 0) if size else 0
    below = (doublings << form.fraction_bits) + int(size / form.smallest / 2**doublings)
    return below + sign * (copysign(1, stored) < 0)


def _number(name: str, code: int) -> float:
    """The reverse of `_code`, with NaN for any pattern that is no finite number."""
    form, (is_negative, below) = FORMATS[name], divmod(code, 1 << BITS[name] - 1)
    doublings = max((below >> form.fraction_bits) - 1, 0)
    size = (below - (doublings << form.fraction_bits)) * form.smallest * 2.0**doublings
    is_special = size > form.largest or (form.is_quarter and is_negative and not size)
    return nan if is_special else -size if is_negative else size


def _bits(value: dict[str, float]) -> Grid:
    colours, texts, notes = np.full((3, len(value), 32), "", object)
    for row, (name, stored) in enumerate(value.items()):
        places = _columns(name)
        texts[row, places] = list(f"{_code(name, stored):0{len(places)}b}")
        exponent = int("".join(texts[row, places.start + 1 : POINT]), 2)
        for column in places:
            field = "fraction" if column >= POINT else "exponent" if column > places[0] else "sign"
            colours[row, column] = FIELDS[field]
            notes[row, column] = f"{name}: {_meaning(name, field, exponent, column, stored)}"
    grid = Grid("bits", colours.shape, colours, text=texts, notes=notes, cell=23, cell_width=18)
    strengths = np.where(texts == "1", 0.45, 0.08)
    return replace(grid, strength=strengths, row_labels=[*value], label_width=44, selectable=True)


def _meaning(name: str, field: str, exponent: int, column: int, stored: float) -> str:
    if not isfinite(stored):
        return f"this pattern is set aside to mean {amount(stored)}."
    bias = 1 - FORMATS[name].lowest_exponent
    scale = max(exponent, 1) - bias
    if field == "sign":
        return "the sign is 0 for a positive number and 1 for a negative one."
    if field == "fraction":
        worth = scale - (column - POINT + 1)
        return f"at this exponent, this bit is worth {power(2, worth)} = {amount(2.0**worth)}."
    product = f"{amount(abs(stored) / 2.0**scale, 8)} × {power(2, scale)}"
    if exponent == 0:
        return f"an exponent of 0 marks a subnormal, with no leading 1. Its size is {product}."
    return f"the exponent is {exponent}, less a bias of {bias}. The number's size is {product}."


def _ranges(exact: float) -> Chart:
    patches = []
    for row, (name, form) in enumerate(STORED.items()):
        normal = 2.0**form.lowest_exponent
        note = (
            f"{name} holds sizes from {amount(normal, 3)} to {amount(form.largest, 5)} to "
            f"within {percent(form.roundoff)}. Subnormal numbers go on down to "
            f"{amount(form.smallest, 3)}, with fewer and fewer bits."
        )
        patches += reach(form, (row + 0.12, row + 0.88), note, -REACH)
    ticks: dict[float, str] = {log2(10.0**n): power(10, n) if n else "1" for n in range(-8, 9, 2)}
    markers = [(log2(abs(exact)) if exact else -REACH, amount(abs(exact), 4))]
    scales = Scale(-REACH, REACH, ticks), categories(list(BITS))
    return Chart("range", *scales, 590, 92, patches=patches, left=47, markers=markers)


class quarter_scale(Explorer[Format]):
    """Choose an FP8 format and scale for `values`, by default made-up gradients.

    `value` is the `Format`, ready for `convlab.simulate(..., formats=...)`. Zeros are left out.
    """

    def __init__(self, values: ArrayLike | None = None) -> None:
        values = np.random.default_rng(0).normal(0, 2e-4, 10_000) if values is None else values
        values = finite_numbers("values", values, MOST_VALUES)
        self.values = values[values != 0]
        if not self.values.size:
            raise ConvLabError("the values are all zero, which any scale holds; give some others")
        self._octaves = np.floor(np.log2(np.abs(self.values))).astype(int).clip(-60, 60)
        super().__init__(
            format=choice("format", "F143", ("F143", "F152")),
            overflow=choice("overflow", "nan", {"NaN": "nan", "saturate": "saturate"}),
            scale=slider("scale", 0, -32, 31, width=480),
        )

    def compute(self) -> Format:
        return Format.named(self["format"], scale=self["scale"], overflow=self["overflow"])

    def draw(self, value: Format) -> Picture:
        stored, sizes = value.round(self.values), np.abs(self.values)
        normal = value.lowest_exponent + value.scale
        too_large = np.isnan(Format.named(value.name, scale=value.scale).round(self.values))
        fates = np.select([too_large, stored == 0, sizes < 2.0**normal], [3, 0, 1], 2)
        low, high = min(self._octaves.min() - 4, -12), max(self._octaves.max() + 5, 10)
        step = 4 if high - low < 64 else 16
        ticks: dict[float, str] = {n: power(2, n) for n in range(low, high + 1) if n % step == 0}
        across = Scale(low, high, ticks, "size of a value")
        patches = reach(value, (0, 0.85), _in_words(value), low)
        window = Chart("window", across, categories([value.name]), 800, 28, patches=patches)
        error, lost = relative_error(stored, self.values), np.mean(fates == 0)
        colour = "ink" if error < value.roundoff else "error"
        headline = figures(
            figure(percent(lost), "rounded to zero"),
            figure(percent(too_large.mean()), "too large"),
            figure("NaN" if np.isnan(error) else percent(error), "error as stored", colour),
        )
        return Picture(
            f"{len(sizes):,} values in {value.name} with a scale of {value.scale}",
            headline,
            Column(self._histogram(fates, across), window, gap=0),
            legend=FATES,
            caption=_in_words(value),
        )

    def _histogram(self, fates: Array, across: Scale) -> Chart:
        patches = []
        for octave in np.unique(self._octaves).tolist():
            counts = np.bincount(fates[self._octaves == octave], minlength=len(FATES)).tolist()
            sizes = f"From {power(2, octave)} to {power(2, octave + 1)}"
            notes = [f"{sizes}: {count:,} {fate}." for fate, count in zip(FATES, counts)]
            patches += columns([zip(counts, FATES.values(), notes)], first=octave)
        up = counting(max(patch.up[1] for patch in patches), "values", 4)
        return Chart("values", across._replace(ticks={}, label=""), up, 800, 180, patches=patches)


def _in_words(form: Format) -> str:
    beyond = "NaN" if form.overflow == "nan" else "that value"
    return (
        f"With this scale, {form.name} reaches from {amount(form.smallest, 3)} to "
        f"{amount(form.largest, 3)}. Anything larger becomes {beyond}."
    )
