"""Run a kernel on the probes and on the user's layers, and reach a verdict."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from math import prod
from typing import Any

from tqdm import tqdm

from convlab._support import ConvLabError, counted, flag, some
from convlab.conv import ConvParams, Quantization, check_params, shapes
from convlab.conv.operations import require_room
from convlab.networks.network import Network
from convlab.verifier.cases.data import FAINT, STYLES, CaseMaker
from convlab.verifier.cases.layers import WORKING_COPIES, Supports
from convlab.verifier.cases.promises import Adapter, Precision
from convlab.verifier.kernels.trials import Bench, Kernel
from convlab.verifier.probes.stages import Probe, Probes, is_thin
from convlab.verifier.products.measuring import measure
from convlab.verifier.products.table import Products
from convlab.verifier.verdict import Verdict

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
    computes = Precision.of(precision), bias, activation, padding_mode, quantization, reference
    make = CaseMaker(operation, *computes, strided, out, assumes, seed)
    bench = _bench(kernel, make, supports)
    yours = Listed(layers, make, probes := flag("probes", probes))
    total = USUAL_PROBES * probes + sum(map(len, yours.probes.values()))
    # The bar is text, which needs no widgets, and is wiped when done.
    with tqdm(None, "verifying", total, leave=False, delay=1, disable=not progress) as bar:
        if probes:
            _run_probes(bench, bar)
        reasons = {label: _run_layer(bench, each, bar) for label, each in yours.probes.items()}
        missed = unchecked_layers(reasons)
        return Verdict.of(bench, missed + yours.left_out, not missed and not yours.is_empty_network)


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
    bench = _bench(kernel, CaseMaker(operation, seed=seed, **options), supports)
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


def _bench(kernel: Kernel, make: CaseMaker, supports: Supports | None) -> Bench:
    if not callable(kernel):
        raise ConvLabError(f"kernel must be a function of (params, a, b), not {kernel!r:.60}")
    kernel = kernel.bound(make) if isinstance(kernel, Adapter) else kernel
    return Bench(kernel, make, Supports.of(supports))


def _run_probes(bench: Bench, bar: tqdm) -> None:
    probes = Probes(bench.make, bench.supports)
    for probe in chain(probes, probes.faint()):
        if bench.failures and (is_thin(probe.params) or probe.style in FAINT):
            return  # these are no help with another fault
        trial = bench.try_out(*probe)
        if trial and is_thin(probe.params) and "MemoryError" in trial.message:
            bench.skip("the kernel ran out of memory")
        elif trial:
            bench.record(trial)
            probes.accepted = True
            bar.update()
        failures = len(bench.failures)
        if bench.hangs or failures >= max(ENOUGH_FAILURES, ENOUGH_CASES - len(bench.passes)):
            return


def _run_layer(bench: Bench, probes: Iterable[Probe], bar: tqdm) -> str:
    """Run one of the user's layers until it fails. Say why it was not checked, if it was not."""
    if bench.failures:
        return "not run after a failure"
    doubts = []
    for probe in probes:
        trial = bench.run(*probe)
        bar.update()
        if trial is None or trial.failed:
            return "" if trial else bench.last_skip
        doubts += [] if trial.case.has_special_values or probe.style in FAINT else [trial.doubt]
    return doubts[0] if all(doubts) else ""


class Listed:
    """The user's layers, by their labels. Unlike the probes, all of them have to be checked."""

    def __init__(self, given: Any, make: CaseMaker, has_probes: bool) -> None:
        is_many = isinstance(given, Iterable) and not isinstance(given, str | dict)
        labels: dict[ConvParams, str] = {}
        for index, layer in enumerate(given if is_many else [given]):
            params = check_params(getattr(layer, "params", layer))
            require_room(params, f"verifying layer {index}", WORKING_COPIES)
            name = f" ({layer.name})" if hasattr(layer, "name") else ""
            labels.setdefault(params, f"layers[{index}]{name}")
        if not labels and not has_probes:
            raise ConvLabError("with probes=False there is nothing to check; give some layers")
        self.probes = {label: probes_of(params, make) for params, label in labels.items()}
        # The default is an empty tuple. Anything else that is empty was meant to hold layers.
        self.is_empty_network = not labels and given != ()
        self.left_out = ["any layer of yours, because layers= holds none"] * self.is_empty_network
        if isinstance(given, Network) and given.left_out:
            self.left_out.append(f"the network's other operators ({some(given.left_out)})")
        if thin := some(labels[params] for params in labels if make.sweeps(params) > MOST_SWEEPS):
            self.left_out.append(f"some channels of {thin}, whose sums are too long for the types")


def probes_of(params: ConvParams, make: CaseMaker) -> list[Probe]:
    """Every kind of data, and as many more draws as the layer needs."""
    draws = min(make.sweeps(params), MOST_SWEEPS)
    draws = max(draws, DRAWS_THAT_VARY * make.varies_by_seed)
    styles = (STYLES[0], "again", *STYLES[1:], *make.special_styles)
    more = [Probe(params, draw=draw) for draw in range(1, draws)]
    faint = [Probe(params, style) for style in make.faint_styles]
    return [Probe(params, style) for style in styles] + more + faint


def unchecked_layers(reasons: Mapping[str, str]) -> list[str]:
    """A phrase for the verdict. Each layer has a reason why it was not checked, or an empty one."""
    missed = [f"{label} [{reason}]" for label, reason in reasons.items() if reason]
    phrase = f"{len(missed)} of your {counted(len(reasons), 'layer')}: {some(missed)}"
    return [phrase] if missed else []
