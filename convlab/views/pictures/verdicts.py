"""A verdict: the products that a kernel adds beside those that are due, or its wrong values."""

from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convlab.conv import TENSORS, Array
from convlab.verifier.cases import is_whole
from convlab.verifier.cases.case import RESULT_NAMES
from convlab.verifier.kernels.trials import Trial
from convlab.verifier.products.table import ONE, Products, Term
from convlab.verifier.verdict import Verdict
from convlab.views.pictures.comparisons import LEGEND, RIGHT, WRONG, marked, wrong_map
from convlab.views.pictures.gauges import Banner
from convlab.views.pictures.strips import COLOURS, subscript
from convlab.views.scene import Column, Grid, Picture, Row, Swatch, Text, small
from convlab.views.scene.marks import Stroke
from convlab.views.scene.parts import PAGE_WIDTH, Block
from convlab.views.scene.picture import keys

MOST_ROWS, MOST_COLUMNS = 6, 12
MOST_SLOTS, MOST_TERMS = 32, 9  # products drawn, in all and for one result
LEFT, CELL, DROP = 34, 30, 80  # room for the rows' names, a row's height, and the lines' length
FATES = {"due, and added": "muted", "missing": "error", "extra": "compute", "miscounted": "accent"}


def draw_verdict(verdict: Verdict) -> Picture:
    mark, colour = ("✓", "output") if verdict.ok else ("✗", "error")
    # A pass is worth only what was checked. After a failure that can wait, as can the first case.
    later = [line for line in verdict.findings() if line.startswith("First failing")]
    later += [verdict.caveat] * bool(verdict.failed)
    findings = [line for line in verdict.findings() if line not in (verdict.summary, *later)]
    folded = {"As a test": verdict.pytest_case, "Coverage": "\n".join(later + verdict.coverage())}
    drawn = draw_products(verdict.measured) if verdict.measured else Picture("")
    if verdict.summary and not verdict.measured:
        drawn.parts.append(Text(verdict.summary, 16, bold=True))
    drawn.parts += [Column(*map(Text, findings), gap=6)] * bool(findings)
    if (trial := verdict.smallest) and not verdict.measured:
        compared = _results(trial)
        drawn.parts += [Row(*_operands(trial) or _overview(trial)), Row(*compared)]
        if len(compared) > 2:
            drawn.parts.append(keys(LEGEND))
            for cells in zip(*(grid.where(True) for grid in compared)):
                drawn.link(cells)
    banner = Banner(f"{mark} {verdict.headline}", colour)
    drawn.parts = [banner, *drawn.parts, *[Text(verdict.caveat, 13)] * (not verdict.failed)]
    drawn.description = f"{verdict.headline}. {verdict.summary}".strip()
    drawn.folded = {title: text for title, text in folded.items() if text}
    return drawn


def draw_products(found: Products) -> Picture:
    """Each line is one product. It joins an input to a tap, which stands on its output."""
    sums, spoilt = _sums_to_draw(found), {term[0] for term in found.faulty}
    each = max([1, *map(len, sums.values())]) + 1  # with a gap between results
    slots = [term for terms in sums.values() for term in [*terms, *[None] * each][:each]]
    firsts = sorted({term[1] for term in slots if term} - {ONE})
    firsts = [*range(size)] if (size := prod(found.shapes[1])) <= 2 * MOST_TERMS else firsts
    width = min(56 * len(slots), PAGE_WIDTH - LEFT)

    def row(which: int, terms: list, notes: list[str], colour: Any, **looks: Any) -> Grid:
        name, texts = found.symbols[which], [_label(found, t, which) if t else "" for t in terms]
        looks |= {"cell": CELL, "cell_width": width / max(len(terms), 1), "label_width": LEFT}
        looks |= {"text": texts, "notes": notes, "row_labels": [name]}
        return Grid(name, (1, len(terms)), colour, **looks)

    fates = [_fate(found, term) if term else "" for term in slots]
    said = [f"{found.written(term)}: {fate}." if term else "" for term, fate in zip(slots, fates)]
    colours = [FATES.get(fate, "") for fate in fates]
    names = [found.names((0, first, 0))[1] for first in firsts]
    top = row(1, [(0, first, 0) for first in firsts], names, COLOURS[found.tensors[1]])
    middle = row(2, slots, said, colours, hollow=np.equal(fates, "missing"))
    colours = ["error" if result in spoilt else "output" for result in sums]
    bottom = row(0, [(n, 0, 0) for n in sums], [_both_sums(found, n) for n in sums], colours)
    legend = {f: Swatch(FATES[f], hollow=f == "missing") for f in FATES if f in fates}
    part = " Only some are drawn." * (sum(map(len, sums.values())) < len(found.due | found.added))
    wires = [(firsts.index(t[1]), at, fates[at]) for at, t in enumerate(slots) if t and t[1] != ONE]
    parts = Text(found.sentence, 16, bold=True), Wiring(top, middle, bottom, wires), keys(legend)
    remark = small(f"Each line is one product, on {found.params!r}.{part}")
    drawn = Picture(repr(found), *parts, remark, invitation="Point at a result to see its sum.")
    for first, at, _ in wires:
        drawn.link([top[0, first], middle[0, at], bottom[0, at // each]])
    return drawn


class Wiring(NamedTuple):
    top: Grid
    middle: Grid
    bottom: Grid
    wires: list[tuple[int, int, str]]  # a cell of the top row, one of the middle row, and a fate

    def lay_out(self) -> Block:
        blocks, tops = [row.lay_out() for row in self[:3]], (0, CELL + DROP, 2 * CELL + DROP + 4)
        marks = [mark for block, top in zip(blocks, tops) for mark in block.at(0, top)]
        for *cells, fate in sorted(self.wires, key=lambda wire: FATES[wire[2]] != "muted"):
            across = [(cell + 0.5) * (row.cell_width or 0) for cell, row in zip(cells, self[:2])]
            colour = FATES[fate].replace("muted", "wire")  # so that the wrong lines stand out
            marks.append(Stroke(LEFT, CELL, [*zip(across, (0, DROP))], colour, fate == "missing"))
        return Block(blocks[1].width, tops[2] + CELL, marks)


def _sums_to_draw(found: Products) -> dict[int, list[Term]]:
    """The terms of as many results as fit, around the first wrong one. Wrong terms come first."""
    count, faulty = prod(found.shapes[0]), set(found.faulty)
    sums: dict[int, list[Term]] = {result: [] for result in range(count)}
    for term in sorted(found.due | found.added, key=lambda term: (term not in faulty, term[2])):
        sums[term[0]] += [term] * (len(sums[term[0]]) < MOST_TERMS)
    most = MOST_SLOTS // (max(map(len, sums.values()), default=0) + 1)
    start = max(min(min(faulty, default=[0])[0] - most // 2, count - most), 0)
    return {n: sorted(sums[n], key=lambda term: term[::-1]) for n in range(count)[start:][:most]}


def _label(found: Products, term: Term, which: int) -> str:
    index = found.indices(term)[which]
    if which == 2 and (found.is_bias(term) or not index):
        return f"b{index[0]}" if index else f"{found.added[term]:+g}"
    return ",".join(str(at) for at, size in zip(index, found.shapes[which]) if size > 1) or "0"


def _fate(found: Products, term: Term) -> str:
    due, added = found.due.get(term), found.added.get(term)
    return list(FATES)[0 if due == added else 1 if not added else 2 if not due else 3]


def _both_sums(found: Products, result: int) -> str:
    sums = []
    for counts in (found.due, found.added):
        terms = [found.written(t, n).split("+= ")[1] for t, n in counts.items() if t[0] == result]
        sums.append(" + ".join(terms[:MOST_TERMS] + ["…"] * (len(terms) > MOST_TERMS)) or "0")
    return f"{found.names((result, 0, 0))[0]} should be {sums[0]}. The kernel computes {sums[1]}."


def _operands(trial: Trial) -> list[Grid]:
    """Nothing if they are too large to check by hand."""
    if any(_window(np.zeros(values.shape, bool)).size < values.size for values in trial.operands):
        return []
    tensors = [*TENSORS[trial.case.operation][:2], "bias"]
    named = zip(trial.case.named_operands.items(), tensors)
    return [_grid(name, name, values, COLOURS[tensor]) for (name, values), tensor in named]


def _overview(trial: Trial) -> list[Grid]:
    """Where the errors lie along the last two axes, whatever the other indices."""
    if trial.kind != "values":
        return []
    counts = trial.wrong.sum(axis=tuple(range(trial.wrong.ndim - 2)))
    others = (":",) * (trial.wrong.ndim - 2)
    grid = wrong_map("overview", counts, 32, RESULT_NAMES[trial.case.operation], others)
    return [replace(grid, title="Where it is wrong, along the last two axes", cell=14)]


def _results(trial: Trial) -> list[Grid]:
    name, got, expected = RESULT_NAMES[trial.case.operation], trial.got, trial.expected
    if got is None or got.shape != expected.shape:
        right = _grid("expected", name, expected, RIGHT.colour)
        return [right] if got is None else [right, _grid("got", name, got, WRONG.colour)]
    shown = {"expected": expected, "got": got, "got − expected": got - expected}
    return [_grid(title, name, each, RIGHT.colour, trial.wrong) for title, each in shown.items()]


def _grid(title: str, symbol: str, values: Array, colour: str, wrong: Array | bool = False) -> Grid:
    """The last axis across and all the others down: as much as fits, from the first error on."""
    marks = np.broadcast_to(wrong, values.shape)
    places = _window(marks)
    shown = values.flat[places] + 0.0  # adding zero turns -0 into 0
    texts = np.char.mod("%.8g" if is_whole(shown) else "%.4g", shown)
    name = symbol if title == symbol else f"{title}: {symbol}"
    notes = [
        f"{subscript(name, np.unravel_index(place, values.shape))} is {values.flat[place]:.9g}."
        for place in places.flat
    ]
    is_wrong = marks.flat[places] & (title != "expected")
    grid = marked(title, is_wrong, colour, text=texts, notes=notes, cell=28)
    width = min(8 * max([4, *map(len, texts.flat)]) + 6, PAGE_WIDTH // MOST_COLUMNS)
    title += f" {values.shape}" + ", in part" * (places.size < values.size)
    return replace(grid, title=title, cell_width=width)


def _window(wrong: Array) -> Array:
    """Flat indices of the elements to draw, as rows and columns."""
    if not wrong.size:
        return np.zeros((1, 0), int)
    width = next((length for length in wrong.shape[::-1] if length > 1), 1)
    first = divmod(int(wrong.argmax()), width)
    rows, columns = (
        np.arange(min(length, most)) + max(min(at - most // 2, length - most), 0)
        for at, length, most in zip(first, (wrong.size // width, width), (MOST_ROWS, MOST_COLUMNS))
    )
    return rows[:, None] * width + columns
