"""Write a failing case as the source of a test."""

from collections.abc import Sequence

from convlab.verifier.cases.case import Case
from convlab.verifier.cases.data import CaseMaker
from convlab.verifier.cases.precision import Precision


def pytest_case(case: Case, make: CaseMaker, diagnoses: Sequence[str]) -> str:
    fusion = make.fusion
    name = "_".join([case.operation, *diagnoses[:1]]).replace("-", "_")
    options = {
        "precision": make.precision != Precision() and f"cl.{make.precision!r}",
        "bias": make.bias,
        "activation": repr(fusion.clamp.written)
        if fusion.clamp
        else fusion.activation and "activation",
        "padding_mode": fusion.padding_mode != "zeros" and repr(fusion.padding_mode),
        "quantization": fusion.quantization and f"cl.{fusion.quantization!r}",
        "reference": fusion.reference and "reference",
        "strided": make.strided or diagnoses[:1] == ["strides-ignored"],
        "out": case.out is not None or make.out,
    }
    arguments = [
        "kernel",
        f'"{case.operation}"',
        f"seed={case.seed}",
        "layers=[params]",
        "probes=False",
    ]
    arguments += [f"{option}={value}" for option, value in options.items() if value]
    functions = [option for option, value in options.items() if value == option]
    return (
        "import convlab as cl\n\n\n"
        f"def test_{name}():\n"
        + "".join(
            f"    # Have your function in scope under the name {each}.\n" for each in functions
        )
        + f"    params = cl.{case.params!r}\n"
        f"    cl.assert_verified({', '.join(arguments)})\n"
    )
