"""Find a user's kernel from its name."""

import os
import pkgutil
import sys

from convlab._support import ConvLabError
from convlab.verifier.kernels.trials import Kernel


def load_kernel(name: str) -> Kernel:
    """Import "module:function". The module may be installed, or lie in the current folder."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConvLabError(
            f"cannot load the kernel {name!r}: {error}; write it as module:function, with the "
            f"module installed, on PYTHONPATH or in {os.getcwd()}"
        ) from error
