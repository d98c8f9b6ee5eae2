"""Teach, and verify, how a convolution runs on a tiled accelerator."""

from convlab import layouts, multi, rewrites
from convlab.conv import reference
from convlab.conv.formats import Format
from convlab.conv.frameworks import convolution, matmul, transposed_convolution
from convlab.conv.operations import as_forward, forward_operands, forward_result, random_operands
from convlab.conv.params import ConvParams
from convlab.errors import ConvLabError, ConvLabWarning
from convlab.limits import set_memory_limit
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

__all__ = [
    "ConvLabError",
    "ConvLabWarning",
    "ConvParams",
    "Format",
    "Layout",
    "Plan",
    "Run",
    "Target",
    "Tiled",
    "as_forward",
    "clear_plan_cache",
    "compare",
    "convolution",
    "difference",
    "forward_operands",
    "forward_result",
    "frontier",
    "layouts",
    "load_plan",
    "matmul",
    "multi",
    "plan",
    "random_operands",
    "reference",
    "rewrite",
    "rewrites",
    "rivals",
    "scaling",
    "set_memory_limit",
    "simulate",
    "simulate_matmul",
    "training_step",
    "transposed_convolution",
]


def __getattr__(name: str) -> object:
    from importlib import import_module
    from importlib.util import find_spec

    if name in ("views", "verifier", "networks", "workbook", "planner", "simulator"):
        return import_module(f"convlab.{name}")
    for package in ("verifier", "networks", "workbook"):
        if not name.startswith("_") and find_spec(f"convlab.{package}"):
            module = import_module(f"convlab.{package}")
            if name in getattr(module, "__all__", ()):
                return getattr(module, name)
    raise AttributeError(name)
