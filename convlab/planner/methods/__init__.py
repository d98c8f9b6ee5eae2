"""The ways in which a tile can multiply. To add one, put a file here that defines `METHOD`."""

from importlib import import_module
from pkgutil import iter_modules

from convlab.planner.methods.base import Method

_modules = (import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__))
METHODS: dict[str, Method] = {
    module.METHOD.name: module.METHOD for module in _modules if hasattr(module, "METHOD")
}
