"""Check a kernel, or one captured result, and reach a verdict."""

import os
import pkgutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

from numpy.typing import ArrayLike
from tqdm import tqdm

from convlab._support import ConvLabError, counted, flag, one_of, some
from convlab.conv import ConvParams, Quantization, check_params, shapes
from convlab.conv.operations import require_room
from convlab.networks.network import Network
from convlab.verifier.captures import captured_case, limits_of
from convlab.verifier.cases import CaseMaker, Fusion, Precision
from convlab.verifier.cases.case import SPECIAL_STYLES, WORKING_COPIES
from convlab.verifier.cases.data import ASSUMPTIONS, STYLES
from convlab.verifier.cases.layers import Supports, listed
from convlab.verifier.diagnosis import investigate
from convlab.verifier.diagnosis.circumstances import ignored_strides
from convlab.verifier.kernels.trials import TOO_LOOSE, Adapter, Bench, Kernel, judge
from convlab.verifier.probes.stages import Probe, Probes, is_thin
from convlab.verifier.products.measuring import measure
from convlab.verifier.products.table import Products
from convlab.verifier.verdict import Verdict, covered, largest

ENOUGH_FAILURES = 30  # to diagnose from; more would only take longer
ENOUGH_CASES = 60  # so that there are right answers to compare them with
USUAL_PROBES = 1450
MOST_SWEEPS = 64  # further runs of a layer whose sums are too long to be filled with numbers
DRAWS_THAT_VARY = 8  # runs of a layer, if each has other zero points or views
MOST_PRODUCTS, MOST_ELEMENTS = 200_000, 5000  # to measure; each element takes a few calls


def verify(
    kernel: Kernel,
    operation: str = "forward",
    seed: int = 0,
    *,
    layers: Any = (),
    probes: bool = True,
    supports: Supports | None = None,
    precision: Precision | str = "float",
    bias: bool = False,
    activation: Any = None,
    padding_mode: str = "zeros",
    quantization: Quantization | None = None,
    reference: Kernel | None = None,
    strided: bool = False,
    out: bool = False,
    assumes: str | Sequence[str] = (),
    progress: bool = True,
) -> Verdict:
    """Check `kernel(params, a, b)` against the reference, shrink a failure, and name the mistake.

    The operands are those of `convlab.reference`'s function for the `operation`; with `bias`, a
    forward kernel gets a third. `layers` are checked at full size after the probes: a network, or
    one or more `ConvParams`. The kernel skips a case by raising `NotImplementedError`.

    `activation` ("relu", "relu6", (low, high) or a function) follows the bias. `padding_mode` is
    "zeros", "reflect", "replicate" or "circular". With `quantization`, the operands are integers
    and the kernel also gets `q=`, the scales and zero points. A `reference` is called as the kernel
    is, and gives the right answer. With `strided`, operands may be views. With `out`, the kernel
    gets `out=`, a buffer of junk to fill and return. `assumes` lists what the kernel may take for
    granted: "finite_operands", "constant_weights" or "copied_result".
    """
    fused = activation, padding_mode, quantization, reference
    make = case_maker(operation, seed, precision, bias, *fused, strided, out, assumes)
    bench = _bench(kernel, make, supports)
    yours = Listed.of(layers, make, probes := flag("probes", probes))
    total = USUAL_PROBES * probes + sum(len(probes_of(p, make)) for p in yours.layers.values())
    # The bar is text, which needs no widgets, and is wiped when done.
    with tqdm(None, "verifying", total, leave=False, delay=1, disable=not progress) as bar:
        if probes:
            _run_probes(bench, bar)
        missed = dict(_run_layers(bench, yours.layers, bar))
        unchecked = unchecked_layers(missed, len(yours.layers)) + yours.left_out
        return conclude(bench, unchecked, is_complete=not missed and not yours.is_empty_network)


def assert_verified(
    kernel: Kernel, operation: str = "forward", seed: int = 0, **options: Any
) -> None:
    """`verify` for a test suite: raise `AssertionError`, with the report, unless it passes."""
    __tracebackhide__ = True  # pytest then shows the user's own line
    verdict = verify(kernel, operation, seed, **{"progress": False, **options})
    if not verdict.ok:
        raise AssertionError(str(verdict))


def products(
    kernel: Kernel,
    params: ConvParams,
    operation: str = "forward",
    *,
    seed: int = 0,
    supports: Supports | None = None,
    **options: Any,
) -> Products:
    """Measure which products `kernel` adds into each element of its result, on one layer.

    The `options` are those of `verify` that describe a kernel: `precision`, `bias`, `activation`,
    `padding_mode`, `quantization`, `reference`, `strided`, `out` and `assumes`. It raises an error
    unless the products reproduce the kernel on fresh data.
    """
    bench = _bench(kernel, case_maker(operation, seed, **options), supports)
    operands = min(map(prod, shapes(params, operation)[:2]))
    if params.macs > MOST_PRODUCTS or operands > MOST_ELEMENTS:
        raise ConvLabError(
            f"this layer has {params.macs:,} products and {operands:,} elements in its smaller "
            f"operand, but the limits are {MOST_PRODUCTS:,} and {MOST_ELEMENTS:,}; give a smaller "
            "one, or let verify shrink it"
        )
    found = measure(bench, params)
    if found.strays:
        raise ConvLabError(f"the kernel is not bilinear. {found.sentence}")
    return found


def diagnose(
    params: ConvParams,
    a: ArrayLike,
    b: ArrayLike,
    output: ArrayLike,
    operation: str = "forward",
    *,
    bias: ArrayLike | None = None,
    precision: Precision | str = "float",
    activation: Any = None,
    padding_mode: str = "zeros",
    quantization: Quantization | None = None,
    q: Any = None,
    reference: Kernel | None = None,
    out: ArrayLike | None = None,
) -> Verdict:
    """Judge one captured `output` of operands `a` and `b`, and name the mistake if it is wrong.

    `q` holds a quantised layer's scales and zero points, as a dict or as attributes. `out` is what
    the output buffer held before the call. Give operands as the views that the kernel had.
    """
    fused = activation, padding_mode, quantization, reference
    make = case_maker(operation, 0, precision, bias is not None, *fused)
    operands = [a, b] + [bias] * make.bias
    trial = judge(captured_case(params, make, operands, q, out), output)
    if trial.doubt == TOO_LOOSE:
        raise ConvLabError(
            f"with {make.precision}, {TOO_LOOSE}; declare "
            'Precision(..., accumulator="float") if that holds, or use verify, which chooses data '
            "that adds up exactly"
        )
    bench = Bench(None, make, Supports())
    bench.record(trial)
    unchecked, bench.has_seen_a_sum = limits_of(trial)
    verdict = conclude(bench, unchecked)
    if found := ignored_strides(trial, operands):
        return replace(verdict, explanations=(found, *verdict.explanations), notes=())
    return verdict


def case_maker(
    operation: str,
    seed: int,
    precision: Precision | str = "float",
    bias: bool = False,
    activation: Any = None,
    padding_mode: str = "zeros",
    quantization: Quantization | None = None,
    reference: Kernel | None = None,
    strided: bool = False,
    out: bool = False,
    assumes: str | Sequence[str] = (),
) -> CaseMaker:
    """Read the options that describe a kernel."""
    fusion = Fusion.of(padding_mode, activation, quantization, reference)
    assumes = listed("assumption", assumes, partial(one_of, known=ASSUMPTIONS))
    make = CaseMaker(operation, Precision.of(precision), bias, seed, fusion, strided, out, assumes)
    if isinstance(reference, Adapter):  # which has to be told what it is doing
        calm = replace(make, strided=False, out=False)
        return replace(make, fusion=replace(fusion, reference=reference.bound(calm)))
    return make


def _bench(kernel: Kernel, make: CaseMaker, supports: Supports | None) -> Bench:
    if not callable(kernel):
        raise ConvLabError(f"kernel must be a function of (params, a, b), not {kernel!r:.60}")
    kernel = kernel.bound(make) if isinstance(kernel, Adapter) else kernel
    return Bench(kernel, make, Supports.of(supports))


def _run_probes(bench: Bench, bar: tqdm) -> None:
    probes = Probes(bench.make, bench.supports)
    for probe in probes:
        if bench.failures and is_thin(probe.params):  # slow, and no help with another fault
            return
        trial = bench.try_out(*probe)
        if trial and is_thin(probe.params) and "MemoryError" in trial.message:
            bench.skip("the kernel ran out of memory")
        elif trial:
            bench.record(trial)
            probes.accept()
            bar.update()
        failures = len(bench.failures)
        if bench.hangs or failures >= max(ENOUGH_FAILURES, ENOUGH_CASES - len(bench.passes)):
            return


def _run_layers(
    bench: Bench, layers: Mapping[str, ConvParams], bar: tqdm
) -> Iterator[tuple[str, str]]:
    """Run each layer until one fails. Yield the label of each that was not checked, and why."""
    for label, params in layers.items():
        if bench.failures:
            yield label, "not run after a failure"
            continue
        doubts = []
        for probe in probes_of(params, bench.make):
            trial = bench.run(*probe)
            bar.update()
            if trial is None:
                yield label, bench.last_skip
            if trial is None or trial.failed:
                break
            doubts += [] if trial.case.has_special_values else [trial.doubt]
        else:
            if all(doubts):
                yield label, doubts[0]


def conclude(bench: Bench, unchecked: Sequence[str], is_complete: bool = True) -> Verdict:
    """Count what has been run, and then shrink and diagnose a failure if there is one."""
    probed, make = list(bench.failures), bench.make
    cases = bench.passes + [trial.params for trial in probed]
    skipped = dict(bench.skips + bench.doubts)
    if cases and not probed and not bench.has_seen_a_sum:
        unchecked = [*unchecked, "any sum: every right answer was zeros, or hid its input"]
    is_ok = is_complete and bool(bench.passes) and bench.has_seen_a_sum and not probed
    verdict = Verdict(
        ok=is_ok,
        operation=make.operation,
        precision=make.precision,
        seed=make.seed,
        make=make,
        passed=len(cases) - len(probed),
        failed=len(probed),
        covered=covered(cases),
        largest_by_rank=largest(cases, make.operation),
        skipped=skipped,
        left_out=tuple(unchecked),
        first=probed[0] if probed else None,
        untried=_untried(bench),
    )
    return replace(verdict, **investigate(bench)) if probed else verdict


def _untried(bench: Bench) -> tuple[str, ...]:
    """The ways to call a kernel that no case had. One captured case has already said as much."""
    make, styles, is_repeated = bench.make, bench.styles, "again" in bench.styles
    tried = {
        "sizes above the largest covered": False,
        "views (strided=True)": make.strided,
        "an output buffer (out=True)": make.out,
        "NaN and infinity": make.fusion.quantization or styles.issuperset(SPECIAL_STYLES),
        "weights that change in place": is_repeated and "constant_weights" not in make.assumes,
        "keeping a result past the next call": is_repeated and "copied_result" not in make.assumes,
    }
    return tuple(text for text, is_tried in tried.items() if not is_tried and styles != {"given"})


class Listed(NamedTuple):
    """The user's layers, by their labels. Unlike the probes, all of them have to be checked."""

    layers: dict[str, ConvParams]
    left_out: list[str]
    is_empty_network: bool

    @classmethod
    def of(cls, given: Any, make: CaseMaker, has_probes: bool) -> "Listed":
        is_many = isinstance(given, Iterable) and not isinstance(given, str | dict)
        labels: dict[ConvParams, str] = {}
        for index, layer in enumerate(given if is_many else [given]):
            params = check_params(getattr(layer, "params", layer))
            require_room(params, f"verifying layer {index}", WORKING_COPIES)
            name = f" ({layer.name})" if hasattr(layer, "name") else ""
            labels.setdefault(params, f"layers[{index}]{name}")
        if not labels and not has_probes:
            raise ConvLabError("with probes=False there is nothing to check; give some layers")
        left_out = []
        # The default is an empty tuple. Anything else that is empty was meant to hold layers.
        is_empty = not labels and given != ()
        if is_empty:
            left_out.append("any layer of yours, because layers= holds none")
        if isinstance(given, Network) and given.left_out:
            left_out.append(f"the network's other operators ({some(given.left_out)})")
        if thin := [label for params, label in labels.items() if make.sweeps(params) > MOST_SWEEPS]:
            left_out.append(f"some channels of {some(thin)}, whose sums are too long for the types")
        return cls({label: params for params, label in labels.items()}, left_out, is_empty)


def probes_of(params: ConvParams, make: CaseMaker) -> list[Probe]:
    """Every kind of data, and as many more draws as the layer needs."""
    draws = min(make.sweeps(params), MOST_SWEEPS)
    draws = max(draws, DRAWS_THAT_VARY * make.varies_by_seed)
    styles = (STYLES[0], "again", *STYLES[1:], *make.special_styles)
    more = [Probe(params, draw=draw) for draw in range(1, draws)]
    return [Probe(params, style) for style in styles] + more


def unchecked_layers(reasons: Mapping[str, str], count: int) -> list[str]:
    """A phrase for the verdict, from the reason why each layer was not checked."""
    listed = some(f"{label} [{reason}]" for label, reason in reasons.items())
    return [f"{len(reasons)} of your {counted(count, 'layer')}: {listed}"] if reasons else []


def load_kernel(name: str) -> Kernel:
    """Import "module:function". The module may be installed, or lie in the current folder."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConvLabError(
            f"cannot load the kernel {name!r}: {error}; write it as module:function, with the "
            f"module installed, on PYTHONPATH or in {os.getcwd()}"
        ) from error
