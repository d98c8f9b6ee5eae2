"""Teach, and verify, how a convolution runs on a tiled accelerator."""

from importlib import import_module
from typing import Any

from convlab import layouts, multi, rewrites
from convlab.conv import reference
from convlab.conv.formats import Format
from convlab.conv.frameworks import convolution, matmul, transposed_convolution
from convlab.conv.operations import as_forward, forward_operands, forward_result, random_operands
from convlab.conv.params import ConvParams
from convlab.errors import ConvLabError, ConvLabWarning
from convlab.limits import set_memory_limit
from convlab.networks import Layer, Network, NetworkPlan, plan_network, read_network, write_network
from convlab.planner.explanations import difference, frontier, rivals, scaling
from convlab.planner.plan import Plan
from convlab.planner.planning import clear_plan_cache, plan
from convlab.planner.rewritten import rewrite
from convlab.planner.storage import load_plan
from convlab.planner.target import Target
from convlab.simulator.comparison import compare
from convlab.simulator.layout import Layout, Tiled
from convlab.simulator.matmul import simulate_matmul
from convlab.simulator.run import Run, simulate
from convlab.simulator.training import training_step
from convlab.verifier import (
    Precision,
    Supports,
    Verdict,
    assert_verified,
    command_kernel,
    diagnose,
    export_cases,
    jax_kernel,
    judge_cases,
    onnx_kernel,
    torch_kernel,
    verify,
)
from convlab.workbook import calibrate, check

__all__ = [
    "ConvLabError",
    "ConvLabWarning",
    "ConvParams",
    "Format",
    "Layer",
    "Layout",
    "Network",
    "NetworkPlan",
    "Plan",
    "Precision",
    "Run",
    "Supports",
    "Target",
    "Tiled",
    "Verdict",
    "as_forward",
    "assert_verified",
    "calibrate",
    "check",
    "clear_plan_cache",
    "command_kernel",
    "compare",
    "convolution",
    "diagnose",
    "difference",
    "export_cases",
    "forward_operands",
    "forward_result",
    "frontier",
    "jax_kernel",
    "judge_cases",
    "layouts",
    "load_plan",
    "matmul",
    "multi",
    "onnx_kernel",
    "plan",
    "plan_network",
    "random_operands",
    "read_network",
    "reference",
    "rewrite",
    "rewrites",
    "rivals",
    "scaling",
    "set_memory_limit",
    "simulate",
    "simulate_matmul",
    "torch_kernel",
    "training_step",
    "transposed_convolution",
    "verify",
    "write_network",
]


def __getattr__(name: str) -> Any:
    """`convlab.views` loads matplotlib and the widgets, so it waits until it is asked for."""
    if name == "views":
        return import_module("convlab.views")
    raise AttributeError(f"module 'convlab' has no attribute {name!r}")
