"""Teach, and verify, how a convolution runs on a tiled accelerator."""

from convlab.conv import reference
from convlab.conv.formats import Format
from convlab.conv.frameworks import convolution, matmul, transposed_convolution
from convlab.conv.operations import as_forward, forward_operands, forward_result, random_operands
from convlab.conv.params import ConvParams
from convlab.errors import ConvLabError, ConvLabWarning
from convlab.limits import set_memory_limit

__all__ = [
    "ConvLabError",
    "ConvLabWarning",
    "ConvParams",
    "Format",
    "as_forward",
    "convolution",
    "forward_operands",
    "forward_result",
    "matmul",
    "random_operands",
    "reference",
    "set_memory_limit",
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
