"""Explain a kernel's failures, and name the mistake. Start at `investigate`, in this file.

The explanation is measured: the kernel's products, or the rule that its result's shape follows. A
name comes from a known wrong variant that gives the kernel's own output. Failing that, it is read
from the products, or inferred from where and when the results are wrong.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from convlab.verifier.cases import NoAnswer, is_empty, work
from convlab.verifier.cases.data import FAINT
from convlab.verifier.cases.layers import budget, steps
from convlab.verifier.diagnosis import places, sums
from convlab.verifier.diagnosis.circumstances import awkward_arrays, clues, earlier_calls
from convlab.verifier.diagnosis.evidence import Evidence, Explanation
from convlab.verifier.diagnosis.reproduction import reproduce, reproduce_nearby
from convlab.verifier.kernels.trials import RERUNS, Bench
from convlab.verifier.products.measuring import Unexplained, measure, size_rule, telling
from convlab.verifier.shrinking import shrink

Rule = Callable[[Evidence], Iterable[Explanation]]
# The first stage that names anything settles it. Within a stage, several names make a tie.
STAGES: tuple[tuple[Rule, ...], ...] = (
    (places.overwritten, reproduce),
    (sums.integer_result, places.size_limit),
    (sums.wrong_step, places.output_size),
    (reproduce_nearby,),
    (sums.narrow_accumulator, places.wiring),
    (places.wrong_border, places.tile_remainder, sums.split_reduction, sums.lost_run),
    (places.halo_seam,),
    (partial(places.size_limit, least=places.LEAST_LIMIT),),
)
STEPS_PER_RULE = 60_000_000  # each has a budget of its own, so that none starves the rest
LEAST_RUNS = 30  # of a case that stays large, whatever the budget
MOST_FAILURES = 60  # to account for; exported cases can fail in hundreds


def investigate(bench: Bench) -> dict[str, Any]:
    """The fields of a verdict that say what is wrong."""
    probed = sorted(bench.failures, key=lambda trial: work(trial.params))
    real = [t for t in probed if not is_empty(t.params) and not t.case.has_special_values] or probed
    # A result shows more than an exception, and plain data more than hard.
    smallest = min(real, key=lambda trial: (trial.got is None, trial.case.style != "digits"))
    bench.make = replace(bench.make, seed=smallest.case.seed)
    evidence = Evidence(bench, real[:: -(-len(real) // MOST_FAILURES)])
    names = _first(evidence, [(awkward_arrays,)])
    history = [] if names else _first(evidence, [(earlier_calls,)])
    is_unsteady = any(each.name == "nondeterministic" for each in history)
    bench.tries = RERUNS if is_unsteady else 1
    if bench.is_live:
        smallest = shrink(bench, smallest, "again" if history and not is_unsteady else "digits")
    if smallest.case.style in FAINT and not history:
        summary = f"It is wrong when {FAINT[smallest.case.style][1]}."
        return {"smallest": smallest, "summary": summary}
    others = (t for t in evidence.failures if t.kind != "operand" and t is not smallest)
    evidence.failures = [smallest, *others]
    summary = "" if names or history else _summary(evidence)
    if is_empty(smallest.params) and not (bench.is_live and all(map(is_empty, bench.passes))):
        names = [Explanation("empty-extent", "it fails only when one of the sizes is zero")]
    elif history:  # memory that was never written may be unsteady too, but these say where it is
        stage = (places.wrong_border, places.tile_remainder)[: 1 if is_unsteady else 2]
        names = _first(evidence, [stage]) or history
    elif not names and smallest.kind not in ("operand", "output", "hang"):
        names = _first(evidence, STAGES if smallest.case.has_usual_shape else STAGES[:1])
    raised = [trial for trial in real if trial.line]
    if smallest.kind == "shape" and not summary and raised:  # then that line says more
        smallest = shrink(bench, raised[0], "digits")
    names = _in_padding_mode(evidence, names)
    hints = [] if names or is_empty(smallest.params) else clues(evidence)
    found = {"smallest": smallest, "summary": summary, "measured": evidence.products}
    return found | {"explanations": tuple(names), "notes": tuple(map("Clue: {}.".format, hints))}


def _summary(evidence: Evidence) -> str:
    """Measure the kernel, keep its products as evidence, and say what came of it."""
    bench, smallest = evidence.bench, evidence.failures[0]
    if not bench.is_live or is_empty(smallest.params) or smallest.kind not in ("values", "shape"):
        return ""
    with suppress(NotImplementedError, NoAnswer), budget(STEPS_PER_RULE):
        if smallest.kind == "shape":
            return size_rule(bench, smallest)
        try:
            found = measure(bench, smallest.params, smallest.case.style)
        except Unexplained as error:
            return f"{str(error)[0].upper()}{str(error)[1:]}."
        evidence.products = None if found.ok else telling(bench, found, smallest.case.style)
    return evidence.products.sentence if evidence.products else ""


def _first(evidence: Evidence, stages: Iterable[tuple[Rule, ...]]) -> list[Explanation]:
    allowed = max(STEPS_PER_RULE, LEAST_RUNS * steps(evidence.failures[0].params))
    found: list[Explanation] = []
    for stage in stages:
        for rule in stage if not found else ():
            # A rule finds nothing if it runs out of budget, or needs an answer that cannot be had.
            with suppress(NotImplementedError, NoAnswer, Unexplained), budget(allowed):
                found += list(rule(evidence))
    return list({each.name: each for each in found}.values())


def _in_padding_mode(evidence: Evidence, found: list[Explanation]) -> list[Explanation]:
    """Where the padding is meant to be filled, any mistake in it is a mistake in the filling."""
    if evidence.bench.make.padding_mode == "zeros":
        return found
    about = [each for each in found if each.name.startswith(("pad", "border"))]
    if not found and evidence.all_use("input_padding") and evidence.bench.is_live:
        about = [Explanation("padding-mode", "it is wrong only on layers that have padding")]
    rest = [each for each in found if each not in about or each.name.endswith(("side", "order"))]
    about.sort(key=lambda each: each.name != "padding-mode")
    return [each._replace(name="padding-mode") for each in about[:1]] + rest
