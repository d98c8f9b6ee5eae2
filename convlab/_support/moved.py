"""Inner paths that released notebooks and settings name, forwarded to where the code is now."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from types import ModuleType
from typing import Any

from convlab._support.shipped import notebooks_folder

MODULES = {
    "convlab.drawing": "convlab._support.drawing",
    "convlab.errors": "convlab._support.errors",
    "convlab.planner.options": "convlab.planner.request.options",
    "convlab.saving": "convlab._support.stills_on_save",
    "convlab.validation": "convlab._support.validation",
    "convlab.verifier.loading": "convlab.verifier.kernels.loading",
}
BESIDE_NOTEBOOKS = {"convlab.workbook.timing": "benchmarks/timing.py"}
# These may also be the names of files inside a package, which must be found instead.
MODULE_NAMES = ("digits", "layouts", "multi", "reference", "rewrites")


class _Forwarder:
    """Python asks this about every import that it cannot find in the usual way."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name in BESIDE_NOTEBOOKS:
            return spec_from_file_location(name, notebooks_folder() / BESIDE_NOTEBOOKS[name])
        return ModuleSpec(name, self) if name in MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MODULES[module.__name__])


def forward_released_paths() -> None:
    sys.meta_path.append(_Forwarder())  # type: ignore[arg-type]


def public_name(name: str) -> Any:
    """For the packages that once offered public names too, as in `convlab.verifier.verify`."""
    package = import_module("convlab")
    if name not in package.__all__ or name in MODULE_NAMES:
        raise AttributeError(name)
    return getattr(package, name)
