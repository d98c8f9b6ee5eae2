"""What the verifier found, for people and for programs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np

from convlab._support import Drawable, counted, some
from convlab.conv import ConvParams
from convlab.verifier.cases import COUNTS, CaseMaker, Precision, terms
from convlab.verifier.cases.case import SPECIAL_STYLES
from convlab.verifier.cases.layers import FEATURES
from convlab.verifier.diagnosis import Explanation, investigate
from convlab.verifier.kernels.trials import Bench, Trial
from convlab.verifier.products.table import Products


@dataclass(frozen=True, eq=False, repr=False)
class Verdict(Drawable):
    """The outcome of checking a kernel. It is true only if the kernel passed.

    `smallest` and `first` are failing cases, each with `params`, `operands`, `expected`, `got`,
    `wrong`, `kind` and `message`. `covered` counts the cases that had each feature, and `skipped`
    the cases left out for each reason. `unchecked` lists all that the verdict does not vouch for.
    """

    ok: bool
    operation: str
    precision: Precision
    seed: int
    passed: int
    failed: int
    covered: Mapping[str, int]
    skipped: Mapping[str, int]
    largest_by_rank: Mapping[int, Mapping[str, int]]
    make: CaseMaker  # all that the kernel promised, and was asked with
    left_out: tuple[str, ...]
    untried: tuple[str, ...]
    first: Trial | None
    smallest: Trial | None = None
    explanations: tuple[Explanation, ...] = ()
    notes: tuple[str, ...] = ()
    summary: str = ""  # the mistake in a sentence, as far as it could be measured
    measured: Products | None = None  # as `products`, but perhaps with terms that lack a factor

    @classmethod
    def of(cls, bench: Bench, unchecked: Sequence[str], is_complete: bool = True) -> "Verdict":
        """Count what has been run, and then shrink and diagnose a failure if there is one."""
        failures, make = list(bench.failures), bench.make
        cases = bench.passes + [trial.params for trial in failures]
        if cases and not failures and not bench.has_seen_a_sum:
            unchecked = [*unchecked, "any sum: every right answer was zeros, or hid its input"]
        ranks = Counter(params.rank for params in cases)
        covered = {f"{rank}-D": ranks[rank] for rank in sorted({1, 2, 3, *ranks})}
        return cls(
            ok=is_complete and bool(bench.passes) and bench.has_seen_a_sum and not failures,
            operation=make.operation,
            precision=make.precision,
            seed=make.seed,
            passed=len(bench.passes),
            failed=len(failures),
            covered=covered | {name: sum(map(has, cases)) for name, has in FEATURES.items()},
            skipped=dict(bench.skips + bench.doubts),
            largest_by_rank=_largest(cases, make.operation),
            make=make,
            left_out=tuple(unchecked),
            untried=_untried(bench),
            first=failures[0] if failures else None,
            **(investigate(bench) if failures else {}),  # last, as it runs further cases
        )

    @property
    def products(self) -> Products | None:
        """What the kernel computes on a telling case, if a sum of products reproduces it."""
        return self.measured if self.measured and not self.measured.strays else None

    @property
    def largest(self) -> dict[str, int]:
        ranks = self.largest_by_rank.values()
        return {name: max(each[name] for each in ranks) for sizes in ranks for name in sizes}

    @property
    def params(self) -> ConvParams | None:
        """The parameters of the smallest failing case."""
        return self.smallest.params if self.smallest else None

    @property
    def diagnoses(self) -> list[str]:
        """The names of the mistake: none if it has no name, and several if they tie."""
        return [explanation.name for explanation in self.explanations]

    @property
    def pytest_case(self) -> str:
        """A test of the smallest failing case, to paste beside a function called `kernel`."""
        if not self.smallest:
            return ""
        case, make, clamp = self.smallest.case, self.make, self.make.clamp
        options = {
            "precision": make.precision != Precision() and f"cl.{make.precision!r}",
            "bias": make.bias,
            "activation": repr(clamp.written) if clamp else make.activation and "activation",
            "padding_mode": make.padding_mode != "zeros" and repr(make.padding_mode),
            "quantization": make.quantization and f"cl.{make.quantization!r}",
            "reference": make.reference and "reference",
            "strided": make.strided or self.diagnoses[:1] == ["strides-ignored"],
            "out": case.out is not None or make.out,
            "assumes": list(make.assumes),
        }
        call = f'kernel, "{case.operation}", seed={case.seed}, layers=[params], probes=False'
        call += "".join(f", {option}={value}" for option, value in options.items() if value)
        functions = [option for option, value in options.items() if value == option]
        lines = [f"# Have your function in scope under the name {each}." for each in functions]
        lines += [f"params = cl.{case.params!r}", f"cl.assert_verified({call})"]
        name = "_".join([case.operation, *self.diagnoses[:1]]).replace("-", "_")
        return f"import convlab as cl\n\n\ndef test_{name}():\n    " + "\n    ".join(lines) + "\n"

    @property
    def headline(self) -> str:
        cases = counted(self.passed + self.failed, "case")
        if self.ok:
            return f"PASSED: {self.operation} is right on {cases} ({self.make})"
        if not self.failed:
            return f"NOT VERIFIED: {self.operation} was not checked where it had to be"
        return f"FAILED: {self.operation} is wrong on {self.failed:,} of {cases} ({self.make})"

    @property
    def unchecked(self) -> list[str]:
        """What was not checked, the gravest first."""
        phrases = list(self.left_out)
        if count := sum(self.skipped.values()):
            reasons = (f"{why} ({n:,})" for why, n in Counter(self.skipped).most_common())
            phrases.append(f"{counted(count, 'skipped case')}: {some(reasons, 4)}")
        lacked = [name for name, count in self.covered.items() if not count]
        if lacked and self.passed + self.failed > 1:
            phrases.append(f"layers that are or have {', '.join(lacked)}")
        return [*phrases, *self.untried]

    @property
    def caveat(self) -> str:
        """What was not checked, as a sentence."""
        return f"Not checked: {'; '.join(self.unchecked)}." if self.unchecked else ""

    def findings(self) -> list[str]:
        """The failing cases and the diagnosis, a paragraph each."""
        if self.smallest is None:
            return list(self.notes)
        case, lines = self.smallest.case, [self.summary]
        lines.append(f"Smallest failing case: {self.smallest!r}")
        lines += [f"The line that raised: {self.smallest.line}"] * bool(self.smallest.line)
        if case.promise.quantization:
            numbers = (some(map("{:.9g}".format, np.ravel(each))) for each in case.q)
            lines.append("With q: " + "; ".join(map(" ".join, zip(case.q._fields, numbers))))
        if case.views:
            views = (f"{name} is {view}" for name, view in zip(case.named_operands, case.views))
            lines.append(f"In memory: {', '.join(views)}.")
        if self.first and self.first.params != self.smallest.params:
            lines.append(f"First failing case: {self.first!r}")
        if len(self.explanations) > 1:
            lines.append(f"The evidence fits {len(self.explanations)} mistakes: a tie, or a mix.")
        lines += [f"Diagnosis: {each}" for each in self.explanations]
        return [*filter(None, lines), *self.notes]

    def coverage(self) -> list[str]:
        """What was covered, a paragraph each."""
        had = [f"{name} ({count:,})" for name, count in self.covered.items() if count]
        parts = {"Covered": had} | {
            f"Largest in {rank}-D": [f"{name} {size:,}" for name, size in sizes.items()]
            for rank, sizes in self.largest_by_rank.items()
        }
        return [f"{title}: {', '.join(items)}" for title, items in parts.items() if items]

    def to_dict(self) -> dict[str, Any]:
        """The verdict as plain data, ready for JSON."""
        return {
            "ok": self.ok,
            "operation": self.operation,
            "diagnoses": self.diagnoses,
            "summary": self.summary,
            "products": self.products and self.products.to_dict(),
            "line": self.smallest and self.smallest.line or None,
            "params": self.params and self.params.to_dict(),
            "first_params": self.first and self.first.params.to_dict(),
            "passed": self.passed,
            "failed": self.failed,
            "covered": dict(self.covered),
            "largest_by_rank": {f"{rank}-D": each for rank, each in self.largest_by_rank.items()},
            "skipped": dict(self.skipped),
            "unchecked": self.unchecked,
            "text": str(self),
        }

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        paragraphs = [self.headline, *self.findings(), self.caveat, *self.coverage()]
        return "\n".join(fill(text, 100, subsequent_indent="    ") for text in paragraphs if text)

    def __str__(self) -> str:
        return f"{self!r}\n\n{self.pytest_case}".rstrip()


def _untried(bench: Bench) -> tuple[str, ...]:
    """The ways to call a kernel that no case had. One captured case has already said as much."""
    make, styles, is_repeated = bench.make, bench.styles, "again" in bench.styles
    tried = {
        "sizes above the largest covered": False,
        "views (strided=True)": make.strided,
        "an output buffer (out=True)": make.out,
        "NaN and infinity": make.quantization or styles.issuperset(SPECIAL_STYLES),
        "tiny values": make.quantization or "tiny" in styles,
        "weights that change in place": is_repeated and "constant_weights" not in make.assumes,
        "keeping a result past the next call": is_repeated and "copied_result" not in make.assumes,
    }
    return tuple(text for text, is_tried in tried.items() if not is_tried and styles != {"given"})


def _largest(cases: Sequence[ConvParams], operation: str) -> dict[int, dict[str, int]]:
    found: dict[int, dict[str, int]] = {}
    for params in sorted(cases, key=lambda params: params.rank):
        sizes = {name: getattr(params, name) for name in COUNTS}
        sizes |= {name: max(getattr(params, name), default=1) for name in ("field", "kernel")}
        sizes["terms in a sum"] = terms(params, operation)
        known = found.get(params.rank, sizes)
        found[params.rank] = {name: max(size, known[name]) for name, size in sizes.items()}
    return found
