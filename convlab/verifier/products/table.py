"""The products that a kernel adds, beside those that are due, and the difference in words."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import combinations, product
from math import lcm, prod
from typing import Any, NamedTuple

import numpy as np

from convlab._support import Drawable, counted, some
from convlab.conv import TENSORS, Array, ConvParams, Shape
from convlab.verifier.cases.case import OPERAND_NAMES, RESULT_NAMES, Case
from convlab.verifier.cases.layers import with_entry

# Flat indices into the result and the two operands. The bias follows the second operand's
# elements, and ONE stands for a factor that is not there, so a bias is the product ONE * bias.
Term = tuple[int, int, int]
ONE = -1
MOST_LISTED = 3
# For each tensor, the word for a position in it, and the letters of its loops from the last axis.
POSITIONS = (("output", "output", "opq"), ("weights", "tap", "kji"), ("input", "input", ""))
AXES = (" column", " row", " plane")


class Difference(NamedTuple):
    """A product by its three indices, how often it is due, and how often it was added."""

    output: Shape
    first: Shape
    second: Shape
    expected: float
    got: float


class Loop(NamedTuple):
    """One of a convolution's loops, and its value for each of some products."""

    letter: str  # none for a position in the input, which follows from the others
    noun: str
    tensors: tuple[str, ...]  # that it indexes
    size: int
    values: Array

    def __str__(self) -> str:
        values = np.unique(self.values).tolist()
        first, last = values[0], values[-1]
        if first == last:
            return f"the last {self.noun}" if 0 < last == self.size - 1 else f"{self.noun} {last}"
        is_run = last - first == len(values) - 1 > 1
        return f"{self.noun}s " + (f"{first} to {last}" if is_run else some(values))


class Products(Drawable):
    """What a kernel computes on the layer `params`. `wrong` lists each product that it miscounts.

    `due` and `added` give the count of every term, by flat indices.
    """

    def __init__(
        self, params: ConvParams, operation: str, due: dict[Term, float], added: dict[Term, float]
    ) -> None:
        self.params, self.operation, self.due, self.added = params, operation, due, added
        self.tensors = TENSORS[operation][2], *TENSORS[operation][:2]  # in the order of a term
        self.symbols = RESULT_NAMES[operation], *OPERAND_NAMES[operation][:2]
        self.shapes = [getattr(params, f"{tensor}_shape") for tensor in self.tensors]
        self.faulty = sorted(term for term in due | added if due.get(term) != added.get(term))
        self.ok = not self.faulty
        self.extras = [term for term in whole(self.faulty) if term not in due]
        self.miscounted = [term for term in whole(self.faulty) if term in due]
        # Terms that lack a factor, as when the padding holds a number, are no products.
        self.strays = [term for term in self.faulty if ONE in term and not self.is_bias(term)]
        self._partners = {with_entry(term, index, None): term for term in due for index in range(3)}

    @property
    def wrong(self) -> list[Difference]:
        return self._differences(whole(self.faulty))

    @property
    def wrong_bias(self) -> list[Difference]:
        """As `wrong`, where `first` is empty and `second` indexes the bias."""
        return self._differences(list(filter(self.is_bias, self.faulty)))

    @property
    def shares(self) -> tuple:
        """How much is wrong. It stays the same when a layer grows along an axis that is right."""
        due, outputs = len(whole(self.due)) or 1, prod(self.shapes[0]) or 1
        spoilt = len({term[0] for term in self.faulty})
        return len(self.miscounted) / due, len(self.extras) / due, spoilt / outputs

    def is_bias(self, term: Term) -> bool:
        return term[2] >= prod(self.shapes[2])

    def apply(self, case: Case, counts: Mapping[Term, float]) -> Array:
        """The result that these terms give for a case's operands."""
        outputs, firsts, seconds = np.array(list(counts), int).reshape(-1, 3).T
        first = np.append(case.operands[0], 1)
        second = np.concatenate([*case.operands[1:], 1], axis=None)
        terms = first[firsts] * second[seconds] * np.array(list(counts.values()), float)
        sums = np.bincount(outputs, terms, prod(self.shapes[0]))
        return case.finished(sums.reshape(self.shapes[0]))

    def indices(self, term: Term) -> list[Shape]:
        found = [
            tuple(map(int, np.unravel_index(flat, shape))) if 0 <= flat < prod(shape) else ()
            for flat, shape in zip(term, self.shapes)
        ]
        return [*found[:2], (term[2] - prod(self.shapes[2]),)] if self.is_bias(term) else found

    def _differences(self, terms: Sequence[Term]) -> list[Difference]:
        counts = ([self.due.get(term, 0), self.added.get(term, 0)] for term in terms)
        return [Difference._make([*self.indices(term), *n]) for term, n in zip(terms, counts)]

    def names(self, term: Term) -> list[str]:
        """Of a term's result and its two factors, as they are indexed in code."""
        symbols = [*self.symbols[:2], "bias" if self.is_bias(term) else self.symbols[2]]
        return [f"{name}{list(at)}" if at else "1" for name, at in zip(symbols, self.indices(term))]

    def written(self, term: Term, count: float = 1) -> str:
        """A term as a line of code."""
        result, *factors = self.names(term)
        factors = [each for each in (f"{count:.6g}", *factors) if each != "1"]
        return f"{result} += {' * '.join(factors) or 1}"

    def partner(self, term: Term, tensor: str = "input") -> Term | None:
        """The due term that differs only in this tensor's index. The padding has none."""
        return self._partners.get(with_entry(term, self.tensors.index(tensor), None))

    def loops(self, terms: Sequence[Term]) -> list[Loop]:
        """Where these products lie along each loop."""
        params, at = self.params, self.coordinates(terms)
        batch, channel, c = *at["output"][:2], at["weights"][2]
        g, f = np.divmod(channel, params.out_channels)
        found = [
            Loop("b", "batch item", ("input", "output"), params.batch, batch),
            Loop("g", "group", self.tensors, params.groups, g),
            Loop("f", "output channel", ("output", "weights"), params.out_channels, f),
            Loop("c", "input channel", ("input", "weights"), params.in_channels, c),
        ]
        for (tensor, noun, letters), back in product(POSITIONS, range(params.rank)):
            word = AXES[back] if back < len(AXES) else f" on axis {-1 - back}"
            letter = letters[back : back + 1] or letters[:1] * back
            size, values = getattr(params, f"{tensor}_shape")[~back], at[tensor][~back]
            found.append(Loop(letter, noun + word * (params.rank > 1), (tensor,), size, values))
        return found

    def coordinates(self, terms: Sequence[Term]) -> dict[str, tuple[Array, ...]]:
        flat = np.array(terms, int).reshape(-1, 3).T
        return dict(zip(self.tensors, map(np.unravel_index, flat, self.shapes)))

    @property
    def sentence(self) -> str:
        """The mistake, as a colleague would put it."""
        if self.ok:
            return f"All {counted(len(whole(self.due)), 'product')} are added as they are due."
        if self.extras and self.miscounted:
            rule = _index_rule(self, whole(self.added)) or _index_rule(self, self.extras)
            clauses = [rule or _listed(self, self.extras)]
        else:
            clauses = [*_counting(self), _listed(self, self.extras)]
        others = [term for term in self.faulty if ONE in term]
        clauses.append(_listed(self, others, 1 if any(clauses) else MOST_LISTED))
        text = "; ".join(filter(None, clauses)) + "."
        return text if "[" in text.split()[0] else text[0].upper() + text[1:]

    def to_dict(self) -> dict[str, Any]:
        lists = {name: getattr(self, name) for name in ("wrong", "wrong_bias")}
        plain = {name: [each._asdict() for each in rows] for name, rows in lists.items()}
        return {"params": self.params.to_dict(), "sentence": self.sentence, **plain}

    def __repr__(self) -> str:
        return f"Products of {self.params!r}: {self.sentence}"


def whole(terms: Iterable[Term]) -> list[Term]:
    """Those that are products of both operands."""
    return [term for term in terms if ONE not in term]


def _times(count: float) -> str:
    known = {0.0: "missing", -1.0: "subtracted", 2.0: "added twice"}
    return known.get(count) or f"added {count:.4g} times"


def _listed(found: Products, terms: Sequence[Term], most: int = MOST_LISTED) -> str:
    """The first few terms, one by one."""
    more = [f"and {len(terms) - most:,} more"] * (len(terms) > most)
    return "; ".join([_described(found, term) for term in terms[:most]] + more)


def _described(found: Products, term: Term) -> str:
    """An extra term comes with the missing one that it replaces, or else the sum it is from."""
    if term in found.due:
        return f"{found.written(term)} is {_times(found.added.get(term, 0) / found.due[term])}"
    does = f"it does {found.written(term, found.added[term])}"
    near = {tensor: found.partner(term, tensor) for tensor in ("input", "weights", "output")}
    if missing := [each for each in near.values() if each and each not in found.added]:
        return f"{does}, where {found.written(missing[0])} is due"
    home = near["input"] and near[found.tensors[0]]
    return does + (f", which belongs in {found.names(home)[0]}" if home else ", which is not due")


def _counting(found: Products) -> Iterator[str]:
    """Which slices of the loops are left out, or are counted wrongly."""
    due = whole(found.due)
    ratios = np.array([found.added.get(term, 0) / found.due[term] for term in due])
    faults = np.unique(ratios[ratios != 1])
    slices = [_slice(found.loops(due), ratios == ratio) for ratio in faults[:MOST_LISTED]]
    if len(faults) > MOST_LISTED or None in slices:
        kept = _slice(found.loops(due), ratios == 1) if not faults.any() else None
        only = f"only the products of {' and '.join(map(str, kept or []))} are added"
        yield only if kept else _listed(found, found.miscounted)
        return
    for ratio, loops in zip(faults, slices):
        if not loops:
            yield f"every product is {_times(ratio)}"
        elif ratio or len(loops) > 1:
            yield f"the products of {' and '.join(map(str, loops))} are {_times(ratio)}"
        else:
            gets, is_ = ("gets", "is") if len(loops[0].values) == 1 else ("get", "are")
            is_result = found.tensors[0] in loops[0].tensors
            yield f"{loops[0]} " + (f"{gets} no products" if is_result else f"{is_} never used")


def _slice(loops: Sequence[Loop], chosen: Array) -> list[Loop] | None:
    """The fewest loops whose values pick out just the `chosen` products, with those values."""
    for picked in (each for count in range(4) for each in combinations(loops, count)):
        masks = [np.isin(loop.values, loop.values[chosen]) for loop in picked]
        if np.all(np.all(masks, axis=0) == chosen):
            return [loop._replace(values=np.unique(loop.values[chosen])) for loop in picked]
    return None


def _index_rule(found: Products, terms: Sequence[Term]) -> str:
    """Each index as a linear function of the loops, beside the due one, if there is such a rule."""
    due = whole(found.due)
    loops = [pair for pair in zip(found.loops(terms), found.loops(due)) if pair[0].letter]
    # A loop that stands still in these terms is held still in the due ones, to compare like rules.
    masks = [every.values == loop.values[0] for loop, every in loops if not np.ptp(loop.values)]
    due = [term for term, *kept in zip(due, *masks) if all(kept)]
    got, right = _indexed(found, terms), _indexed(found, due) if due else []
    if not got or not right or got == right:
        return ""
    instead = " with ".join(old for old, new in zip(right, got) if old != new)
    text = f"{got[0]} multiplies {got[2]} by {got[1]}, where {instead} is due"
    moving = [(loop, every) for loop, every in loops if np.ptp(loop.values)]
    if len(terms) < len(whole(found.added)):
        some_of = [str(loop) for loop, every in moving if set(every.values) - set(loop.values)]
        text += f", for {' and '.join(some_of) or 'some products'}"
    key = ", ".join(f"{loop.letter} = {loop.noun}" for loop, _ in moving)
    return f"{text} ({key})".removesuffix(" ()")


def _indexed(found: Products, terms: Sequence[Term]) -> list[str]:
    """The three tensors, indexed by the loops, without any batch or channel axis of length 1."""
    loops = [loop for loop in found.loops(terms) if loop.letter and np.ptp(loop.values)]
    written = []
    for symbol, shape, axes in zip(found.symbols, found.shapes, found.coordinates(terms).values()):
        first = len(shape) - found.params.rank
        shown = [axis for axis, size in enumerate(shape) if size > 1 or axis >= first]
        rules = [_fitted(loops, axes[axis], shape[axis]) for axis in shown]
        if "" in rules:
            return []
        written.append(f"{symbol}[{', '.join(rules)}]")
    return written


def _fitted(loops: Sequence[Loop], index: Array, size: int) -> str:
    """Such as "2o + k − 1". An index may wrap round, as a negative one does in Python."""
    matrix = np.column_stack([*(loop.values for loop in loops), np.ones(len(index))])
    for unwrapped in ((index + shift) % size - shift for shift in (0, 1, 2, -1, -2)):
        weights, _, rank, _ = np.linalg.lstsq(matrix, unwrapped)
        if rank == len(weights) and np.allclose(matrix @ weights, unwrapped, atol=1e-6):
            # A dilated input's index is a quotient.
            below = lcm(*(Fraction(each).limit_denominator(100).denominator for each in weights))
            pairs = zip(np.rint(weights * below), [*(loop.letter for loop in loops), ""])
            text = " + ".join(f"{n:.0f}{letter}" for n, letter in pairs if n) or "0"
            text = re.sub(r"\b1(?=[a-z])", "", text).replace("+ -", "− ")
            return text if below == 1 else f"({text}) / {below}"
    return ""
