"""Check anyone's convolution against the reference, and name the mistake if it is wrong."""

from convlab.verifier.adapters import jax_kernel, onnx_kernel, torch_kernel
from convlab.verifier.checking import assert_verified, diagnose, verify
from convlab.verifier.command import command_kernel
from convlab.verifier.exporting import export_cases, judge_cases
from convlab.verifier.precision import Precision
from convlab.verifier.supports import Supports
from convlab.verifier.verdict import Verdict

__all__ = [
    "Precision",
    "Supports",
    "Verdict",
    "assert_verified",
    "command_kernel",
    "diagnose",
    "export_cases",
    "jax_kernel",
    "judge_cases",
    "onnx_kernel",
    "torch_kernel",
    "verify",
]
