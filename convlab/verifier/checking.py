"""Check a kernel, or one captured result, and reach a verdict."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from convlab._support.errors import ConvLabError, one_of
from convlab._support.validation import flag, whole_number
from convlab.conv.operations import OPERATIONS, TENSORS, check_params, checked, require_room
from convlab.conv.params import ConvParams
from convlab.verifier.cases.case import STYLES, WORKING_COPIES, Case, CaseMaker
from convlab.verifier.cases.layers import is_empty, work
from convlab.verifier.cases.precision import Precision
from convlab.verifier.cases.probes import Probes
from convlab.verifier.cases.supports import Supports
from convlab.verifier.diagnosis import explain
from convlab.verifier.diagnosis.clues import clues
from convlab.verifier.diagnosis.shrinking import shrink
from convlab.verifier.kernels.trials import Adapter, Bench, Kernel, Trial, detached, judge
from convlab.verifier.verdict import Verdict, covered, largest

ENOUGH_FAILURES = 30  # to diagnose from; more would only take longer
ENOUGH_CASES = 60  # so that there are right answers to compare them with
USUAL_PROBES = 880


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
    progress: bool = True,
) -> Verdict:
    """Check `kernel(params, a, b)` against the reference, shrink a failure, and name the mistake.

    The operands are those of `convlab.reference`'s function for the `operation`; with `bias`, a
    forward kernel gets a third. `layers` are checked at full size after the probes: a network, or
    one or more `ConvParams`. The kernel skips a case by raising `NotImplementedError`.
    """
    if not callable(kernel):
        raise ConvLabError(f"kernel must be a function of (params, a, b), not {kernel!r:.60}")
    make = case_maker(operation, precision, bias, seed)
    own = own_layers(layers, flag("probes", probes))
    if isinstance(kernel, Adapter):
        kernel = kernel.bound(make.operation, make.precision)
    bench = Bench(kernel, make, Supports.of(supports))
    total = USUAL_PROBES * probes + len(own) * len(STYLES)
    # As text, which needs no widgets, and wiped when done.
    with tqdm(
        total=total, desc="verifying", unit="case", leave=False, delay=1, disable=not progress
    ) as bar:
        if probes:
            _run_probes(bench, bar)
        skipped_layers = [] if bench.failures else list(_run_layers(bench, own, bar))
        notes = [f"Layers skipped: {', '.join(skipped_layers)}."] * bool(skipped_layers)
        if own and probes and bench.failures and bench.failures[0].params not in own.values():
            notes.append("The layers were not run, because the probes had already failed.")
        bar.set_description("diagnosing", refresh=False)
        return conclude(bench, notes, is_complete=not own or len(skipped_layers) < len(own))


def assert_verified(
    kernel: Kernel, operation: str = "forward", seed: int = 0, **options: Any
) -> None:
    """`verify` for a test suite: raise `AssertionError`, with the report, unless it passes."""
    __tracebackhide__ = True  # pytest then shows the user's own line
    verdict = verify(kernel, operation, seed, **{"progress": False, **options})
    if not verdict.ok:
        raise AssertionError(str(verdict))


def diagnose(
    params: ConvParams,
    a: ArrayLike,
    b: ArrayLike,
    output: ArrayLike,
    operation: str = "forward",
    *,
    bias: ArrayLike | None = None,
    precision: Precision | str = "float",
) -> Verdict:
    """Judge one captured `output` of operands `a` and `b`, and name the mistake if it is wrong."""
    make = case_maker(operation, precision, bias is not None, seed=0)
    require_room(check_params(params), "diagnosing this case", WORKING_COPIES)
    given = [*zip(TENSORS[operation], (a, b))] + [("bias", bias)] * make.bias
    operands = tuple(checked(params, name, detached(values)) for name, values in given)  # type: ignore[arg-type]
    if not all(np.isfinite(operand).all() for operand in operands):
        raise ConvLabError("an operand holds NaN or infinity; capture a case with finite operands")
    case = Case(params, operation, operands, make.precision)
    trial = judge(case, output)
    if not trial.failed and case.expected.any() and not judge(case, 0 * case.expected).failed:
        raise ConvLabError(
            f"with {make.precision}, rounding in sums this long could explain any output, even "
            'zeros; declare Precision(..., accumulator="float") if that holds, or use verify, '
            "which chooses data that adds up exactly"
        )
    bench = Bench(None, make, Supports())
    bench.record(trial)
    return conclude(bench)


def case_maker(operation: str, precision: Precision | str, bias: bool, seed: int) -> CaseMaker:
    operation, bias = one_of("operation", operation, OPERATIONS), flag("bias", bias)
    if bias and operation != "forward":
        raise ConvLabError(f"only the forward pass takes a bias; leave it out for {operation}")
    return CaseMaker(operation, Precision.of(precision), bias, whole_number("seed", seed))


def own_layers(layers: Any, probes: bool) -> dict[str, ConvParams]:
    """The user's distinct layers by name, from parameters or from a network's layers."""
    layers = (
        layers if isinstance(layers, Iterable) and not isinstance(layers, str | dict) else [layers]
    )
    names: dict[ConvParams, str] = {}
    for index, layer in enumerate(layers):
        params = check_params(getattr(layer, "params", layer))
        require_room(params, f"verifying layer {index}", WORKING_COPIES)
        names.setdefault(
            params, f"{index} ({layer.name})" if hasattr(layer, "name") else str(index)
        )
    if not names and not probes:
        raise ConvLabError("with probes=False there is nothing to check; give some layers")
    return {name: params for params, name in names.items()}


def _run_probes(bench: Bench, bar: tqdm) -> None:
    probes = Probes(bench.make.operation, bench.supports, bench.make.seed)
    for probe in probes:
        if bench.run(*probe):
            probes.accept()
            bar.update(bar.n < USUAL_PROBES)
        failures = len(bench.failures)
        if bench.hangs or failures >= max(ENOUGH_FAILURES, ENOUGH_CASES - len(bench.passes)):
            return


def _run_layers(bench: Bench, layers: dict[str, ConvParams], bar: tqdm) -> Iterator[str]:
    """Run each layer on every kind of data until one fails. Yield the names of those skipped."""
    for name, params in layers.items():
        for style in STYLES:
            trial = bench.run(params, style)
            bar.update()
            if trial is None:
                yield name
                break
            if trial.failed:
                return


def conclude(bench: Bench, notes: Sequence[str] = (), is_complete: bool = True) -> Verdict:
    """Count what has been run, and then shrink and diagnose a failure if there is one."""
    probed, skipped, make = list(bench.failures), dict(bench.skips), bench.make
    cases = bench.passes + [trial.params for trial in probed]
    # A live kernel that only ever answered for empty layers has shown nothing.
    is_complete &= any(not (bench.is_live and is_empty(params)) for params in cases)
    smallest, explanations = None, []
    if probed:
        smallest = min(probed, key=_usefulness)
        smallest = shrink(bench, smallest) if bench.is_live else smallest
        explanations = explain(bench, smallest, probed)
        notes = notes if explanations else [*clues(bench), *notes]
    return Verdict(
        ok=is_complete and not probed,
        operation=make.operation,
        precision=make.precision,
        seed=make.seed,
        passed=len(cases) - len(probed),
        failed=len(probed),
        covered=covered(cases),
        largest=largest(cases, make.operation),
        skipped=skipped,
        first=probed[0] if probed else None,
        smallest=smallest,
        explanations=tuple(explanations),
        notes=tuple(notes),
    )


def _usefulness(trial: Trial) -> tuple:
    """Orders failures by how much they show: a result beats none, and plain data beats hard."""
    style = STYLES.index(trial.case.style) if trial.case.style in STYLES else 0
    return is_empty(trial.params), trial.got is None, style, work(trial.params)
