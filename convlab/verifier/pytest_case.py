"""Write a failing case as the source of a test."""

from collections.abc import Sequence

from convlab.verifier.cases.precision import Precision
from convlab.verifier.kernels.trials import Trial


def pytest_case(trial: Trial, diagnoses: Sequence[str], seed: int) -> str:
    case = trial.case
    name = "_".join([case.operation, *diagnoses[:1]]).replace("-", "_")
    arguments = ["kernel", f'"{case.operation}"', f"seed={seed}", "layers=[params]", "probes=False"]
    if case.precision != Precision():
        arguments.append(f"precision=cl.{case.precision!r}")
    if len(case.operands) > 2:
        arguments.append("bias=True")
    return (
        "import convlab as cl\n\n\n"
        f"def test_{name}():\n"
        f"    params = cl.{case.params!r}\n"
        f"    cl.assert_verified({', '.join(arguments)})\n"
    )
