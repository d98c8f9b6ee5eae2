"""Measure which products a kernel adds, or else which rule the shape of its result follows.

A convolution is a sum of products x[i] * w[k], and so is nearly every wrong one. With w[k] = 1 and
all other weights 0, each output is a sum of the inputs that it multiplies by w[k]. That is usually
one input, so if each input holds its own index, the outputs spell out the wiring.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from convlab._support import ConvLabError
from convlab.conv import FORMATS, RANGES, Array, ConvParams, Scales
from convlab.verifier.cases import COUNTS, Case, Size, peak
from convlab.verifier.cases.layers import budget, spend, steps
from convlab.verifier.kernels import trials
from convlab.verifier.kernels.trials import Bench, KernelFailure, Trial, as_array, call, differs
from convlab.verifier.probes.families import relatives
from convlab.verifier.products.table import ONE, Products, Term

BASE = 16  # in which an index is spelt: every number type holds these digits
CHECKS = 2  # calls on random digits, to see that each output had only one term
SMALL = 2.0**-10  # values this small stay inside a clamp, and on the straight part of a curve
FINE, ROUGH = 1e-4, 0.02  # noise in a count: from float32, and from 16-bit transforms or curves
TELLING_COUNT, TELLING_OUTPUTS = 3, 4  # the lengths that the axes of a telling case are given
TELLING_STEPS = 30_000_000
SHAPES_SEEN, LEAST_LAYERS, REFITS = 60, 8, 20  # for a size rule; few layers could fit by chance
UNDONE = "(output{0} - 1) * stride{0} + dilation{0} * (kernel{0} - 1) + 1 - lower{0} - upper{0}"


class Unexplained(ConvLabError):
    """Products do not describe this kernel on this layer."""


def measure(bench: Bench, params: ConvParams, style: str = "digits") -> Products:
    """The kernel's products, once they reproduce it on fresh data of this `style` and others."""
    trial = bench.try_out(params)
    if not trial or trial.kind not in ("", "values"):
        why = f"{trial.message}. {trial.line}" if trial else f"it was skipped ({bench.last_skip})"
        raise Unexplained(f"the kernel's products cannot be measured on this layer: {why}")
    found = _on_small_values(bench, trial.case)
    for draw, each in enumerate([style, "real", "digits", "again"]):
        if fresh := bench.try_out(params, each, draw):
            if not _agree(fresh.case, found.apply(fresh.case, found.due), fresh.expected):
                raise Unexplained("the reference is no sum of products, so none are due")
            if not _agree(fresh.case, found.apply(fresh.case, found.added), fresh.got):
                raise Unexplained(_why(bench, fresh, found))
    return found


def _agree(case: Case, predicted: Array, got: Array | None) -> bool:
    if got is None or got.shape != predicted.shape:
        return False
    # Wrong sums round at other places than the right ones, which the tolerance is for.
    share = max(trials.REORDERED, 4 * FORMATS[case.promise.precision.output].roundoff)
    allowed = peak(case.tolerance) + (0 if case.promise.quantization else share * peak(predicted))
    return not differs(got, predicted, allowed).any()


def _why(bench: Bench, trial: Trial, found: Products) -> str:
    why = bench.history(trial) or (trials.STATEFUL if trial.case.before else "")
    if why or trial.kind not in ("", "values"):
        return f"no sum of products reproduces the kernel, as {why or trial.message}"
    start = "the products are right one by one, but" if found.ok else "whatever its products,"
    return f"{start} the kernel is not bilinear: look at what it rounds, scales, clamps or offsets"


def _on_small_values(bench: Bench, case: Case) -> Products:
    """The products that the kernel adds on small values, whatever it does on others."""

    def kernel(case: Case) -> Array:
        assert bench.kernel
        spend(steps(case.params))
        result = as_array(call(bench.kernel, case, *case.arguments()), shape).astype(np.float64)
        if result.shape != shape or not np.isfinite(result).all():
            raise Unexplained("no sum of products reproduces the kernel: it gives NaN or junk")
        return result

    case, shape = calm(case.cleared()), case.sums.shape
    if not case.has_usual_shape:
        raise Unexplained("the reference's result has a shape of its own, so no products are due")
    try:
        added = _terms(case, kernel)
    except (KernelFailure, NotImplementedError, TypeError) as error:
        raise Unexplained(f"the kernel fails on operands that are mostly zeros: {error}") from None
    return Products(case.params, case.operation, _terms(case, lambda each: each.expected), added)


def calm(case: Case) -> Case:
    """With scales and zero points that let small sums of either sign through unchanged."""
    if not (scheme := case.promise.quantization):
        return case
    w_zero, y_zero = ((sum(RANGES[name]) + 1) // 2 for name in (scheme.weights, scheme.output))
    # Even a wrong formula for the multiplier gives 1 if all scales are 1, which only a ReLU allows.
    unit = 1.0 if case.promise.activation in (None, (0, np.inf)) else SMALL
    w_scale, w_zero = 0 * case.q.w_scale + unit, 0 * case.q.w_zero_point + w_zero
    return replace(case, q=Scales(1.0, 0, w_scale, w_zero, unit, y_zero))


def _terms(case: Case, run: Callable[[Case], Array]) -> dict[Term, float]:
    """How often `run` adds each term. One operand is one-hot, and the other is coded."""
    promise, sizes = case.promise, [each.size for each in case.operands]
    is_coarse = promise.precision.inexact and promise.precision.dtype != "float"
    decoded = partial(_linear, noise=ROUGH if is_coarse or promise.has_function else FINE)
    # relu(s) - relu(-s) = s, so both signs together see through a clamp, and nearly so a curve.
    signs = (1, -1) if promise.activation or promise.quantization else (1,)
    unit = SMALL if promise.activation and not promise.quantization else 1
    gain = sum(sign * case.finished(np.full(case.sums.shape, sign * unit)) for sign in signs)
    if not np.all(np.abs(gain) > 0):
        raise Unexplained("the activation hides small sums, so the products cannot be measured")

    def sums(which: int, values: Array, hot: tuple[int, int] | None = None) -> Array:
        flat = [values if index == which else np.zeros(size) for index, size in enumerate(sizes)]
        if hot:
            flat[hot[0]][hot[1]] = 1
        first, *rest = (new.reshape(old.shape) for new, old in zip(flat, case.operands))
        cases = (case.with_operands(first, *(sign * unit * a for a in rest)) for sign in signs)
        return np.ravel(sum(sign * run(each) for sign, each in zip(signs, cases)) / gain)

    coded = int(sizes[1] > sizes[0])  # the larger operand, as each one-hot element takes calls
    alone = decoded(partial(sums, coded), sizes[coded])
    terms = {(output, index, ONE): count for (output, index), count in alone.items()}
    for element in range(sizes[1 - coded]):
        column = decoded(partial(sums, coded, hot=(1 - coded, element)), sizes[coded])
        column.subtract(alone)
        terms |= {(output, index, element): count for (output, index), count in column.items()}
    terms = {(o, j, i) if coded else (o, i, j): count for (o, i, j), count in terms.items()}
    biases = decoded(partial(sums, 2), sizes[2]) if case.has_bias else {}
    terms |= {(o, ONE, sizes[1] + j): count for (o, j), count in biases.items() if j != ONE}
    return {t: int(n) if n == int(n) else n for t, n in sorted(terms.items()) if abs(n) > FINE}


def _linear(respond: Callable[[Array], Array], size: int, noise: float) -> Counter:
    """The weight of each (output, element) in a linear function. Element ONE is its constant."""
    constant = respond(np.zeros(size))
    places = BASE ** np.arange(len(f"{max(size - 1, 0):x}"))
    random = np.random.default_rng(0).integers(1, BASE, (CHECKS, size))
    codes = np.vstack([np.ones(size), np.arange(size) // places[:, None] % BASE, random])
    rows: list[tuple[Any, Array]] = [(ONE, constant)]
    is_spelt = size > len(codes)
    if is_spelt:
        answers = np.array([respond(code) - constant for code in codes])
        counts = np.where(np.abs(answers[0]) > noise, answers[0], np.inf)
        digits = np.rint(answers[1:-CHECKS] / counts)
        elements = (places @ digits).clip(0, size - 1).astype(int)
        is_spelt = peak(answers - codes[:, elements] * answers[0]) <= BASE * noise
    if is_spelt:
        rows.append((elements, answers[0]))
    else:  # some output has several elements, so ask for one at a time
        rows += [(n, respond(1.0 * (np.arange(size) == n)) - constant) for n in range(size)]
    found: Counter = Counter()
    for element, weights in rows:
        tidy = np.rint(weights * 8) / 8
        weights = np.where(np.abs(weights - tidy) <= noise, tidy, weights)
        for output in np.flatnonzero(weights).tolist():
            index = element if np.ndim(element) == 0 else element[output]
            found[output, int(index)] = weights[output].item()
    return found


def telling(bench: Bench, smallest: Products, style: str) -> Products:
    """The same mistake on a layer with room to show where it lies.

    On the smallest layer, losing the first output looks like losing the last tap. So each axis is
    lengthened, if it is already in use or if that changes how much is wrong.
    """
    found, start = smallest, smallest.params
    field = [[Size("kernel", axis), Size("output_field", axis)] for axis in range(start.rank)]
    # A bound that is off on every axis leaves nothing right until they all are longer.
    every_axis = sum(field, []) * (start.rank > 1)
    with budget(TELLING_STEPS):
        for sizes in (*field[::-1], every_axis, *([Size(name)] for name in COUNTS)):
            if not sizes or (len(sizes) > 2 and found is not smallest):
                continue
            is_used = any(size.of(start) > 1 or size.has_settings(start) for size in sizes)
            grown = _grown(bench, found, sizes, style) or _grown(bench, found, sizes[1:], style)
            if grown and (is_used or grown.shares != found.shares):
                found = grown
        if found is smallest and field:  # it is wrong alike everywhere, which one row shows best
            found = _grown(bench, found, field[-1], style) or found
    return found


def _grown(bench: Bench, found: Products, sizes: list[Size], style: str) -> Products | None:
    params = found.params
    for size in sizes:
        least = TELLING_OUTPUTS if size.name == "output_field" else TELLING_COUNT
        length = size.of(params)
        # A length that is one more than a block needs a longer remainder to show as one.
        is_long = length > TELLING_COUNT and size.name != "kernel"
        params = size.at_least(params, length + 2 if is_long else max(length, least))
    with suppress(Unexplained):
        grown = sizes and measure(bench, bench.supports.nearest(params), style)
        return grown if grown and not grown.ok else None
    return None


def size_rule(bench: Bench, smallest: Trial) -> str:
    """Fit a formula to each length of the kernel's result, on many layers."""
    start = smallest.params
    usual = start.replace(stride=2, kernel_dilation=2, input_padding=2**40)  # as a pattern
    layers = [bench.supports.nearest(params) for params in relatives(usual, 0, SHAPES_SEEN)]
    layers += [bench.supports.nearest(params.replace(stride=1)) for params in layers]
    runs = map(bench.try_out, [start, *layers])
    seen = [(t.params, t.got.shape, t.expected.shape) for t in runs if t and t.got is not None]
    if len(seen) < LEAST_LAYERS or len({len(got) for _, got, _ in seen}) > 1:
        return ""
    ran, gots, dues = zip(*seen)
    names = {name: np.array([_sizes(params)[name] for params in ran]) for name in _sizes(start)}
    is_wrong = np.array([got != due for got, due in zip(gots, dues)])
    got, due = ([_rule(names, n, is_wrong) for n in np.transpose(each)] for each in (gots, dues))
    if len(got) != len(due):
        text = f"The result has shape ({', '.join(got)}), where ({', '.join(due)}) is due."
        return text if all(got) else ""
    axes = np.flatnonzero(np.not_equal(gots, dues).any(axis=0))
    return " ".join(f"Axis {n} has length {got[n]}, where {due[n]} is due." for n in axes if got[n])


def _sizes(params: ConvParams) -> dict[str, int]:
    sizes = {name: getattr(params, name) for name in COUNTS}
    for axis, each in enumerate(params.settings):
        sizes |= {f"field{axis}": each.input_size, f"stride{axis}": each.stride}
        sizes |= dict(zip((f"lower{axis}", f"upper{axis}"), each.input.padding))
        sizes |= {f"kernel{axis}": each.kernel_size, f"dilation{axis}": each.kernel.dilation}
    return sizes | {f"output{axis}": size for axis, size in enumerate(params.output_field)}


def _rule(names: dict[str, Array], lengths: Array, is_wrong: Array) -> str:
    """The formula that fits most layers. A slice that runs past an end has one for each side."""
    formulas = [*_formulas(names, lengths, lengths > 0), *_formulas(names, lengths, is_wrong)]
    fits = {each: np.maximum(eval(each, {}, names), 0) == lengths for each in formulas}
    best = max(fits, key=lambda each: (fits[each][is_wrong].sum(), fits[each].sum()))
    part = "" if fits[best].all() else f" (on {fits[best].sum()} of {len(lengths)} layers tried)"
    return best + part if min(fits[best][is_wrong].mean(), fits[best].mean()) > 2 / 3 else ""


def _formulas(names: dict[str, Array], lengths: Array, chosen: Array) -> Iterator[str]:
    """A sum of sizes, fitted where no stride divides it; then that sum over each stride."""
    strides = [name for name in names if name.startswith("stride") and names[name].max() > 1]
    rows = np.all([chosen, lengths > 0, *(names[name] == 1 for name in strides)], axis=0)
    terms = [name for name in names if not name.startswith(("stride", "output"))]
    gaps = [name for name in names if name.startswith("dilation") and names[name].max() > 1]
    terms += [f"{gap} * ({name} - 1)" for gap in gaps for name in names if "kernel" in name]
    terms = [term for term in terms if np.ptp(eval(term, {}, names))]
    matrix = np.column_stack([*(eval(term, {}, names) for term in terms), 1 + 0 * lengths])[rows]
    trust = np.ones(len(matrix))
    for _ in range(REFITS):  # each heeds the layers that do not fit less
        weights = np.linalg.lstsq(matrix * trust[:, None], lengths[rows] * trust)[0]
        trust = (np.abs(matrix @ weights - lengths[rows]) + 1e-3) ** -0.5
    *weights, constant = np.rint(weights).astype(int)
    total = "".join(f" {n:+} * {term}" for n, term in zip(weights, terms) if n)
    yield from (_tidy(f"{total} {constant:+}"), "groups * out_channels", "groups * in_channels")
    for stride, after in product(strides, (1, 0, 2, -1)):
        yield _tidy(f"({_tidy(f'{total} {constant - after:+}')}) // {stride} {after:+}")
    yield from (UNDONE.format(stride.removeprefix("stride")) for stride in strides)
    yield from (_tidy(f"{n} {more:+}") for n in names if "output" in n for more in (0, 1, -1))


def _tidy(formula: str) -> str:
    formula = re.sub(r" \+0\b|(?<=[+-])1 \* ", "", formula).removeprefix(" +")
    return re.sub(r" ([+-])(?=\w)", r" \1 ", formula).strip() or "0"
