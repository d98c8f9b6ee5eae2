"""A grouped matrix product, run as a convolution of one element."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convlab._support import ConvLabError
from convlab._support.validation import validate
from convlab.conv import Array, matmul
from convlab.planner import GivenOptions, Target
from convlab.planner.planning import plan
from convlab.planner.request.options import MatmulOptions
from convlab.simulator.run import Run, simulate


@dataclass(frozen=True, eq=False, repr=False)
class MatmulRun:
    output: Array
    run: Run  # of the convolution
    without_effect: tuple[str, ...]  # options that were accepted but change nothing here

    def __repr__(self) -> str:
        ignored = f"; no effect: {', '.join(self.without_effect)}" if self.without_effect else ""
        return f"<MatmulRun of shape {self.output.shape}: {self.run!r}{ignored}>"


def simulate_matmul(
    left: ArrayLike,
    right: ArrayLike,
    target: Target | str = "mk2",
    options: GivenOptions = None,
    *,
    dtype: str = "float",
    **settings: Any,
) -> MatmulRun:
    """Multiply [G, M, K] by [G, K, N], or [M, K] by [K, N], on tiles.

    `options` has the keys of PopLibs' matmul. Other settings go to `simulate`.
    """
    given = validate(MatmulOptions, options or {}, "matmul options")
    left, right = np.asarray(left), np.asarray(right)
    if not (2 <= left.ndim <= 3 and right.shape[:-1] == (*left.shape[:-2], left.shape[-1])):
        raise ConvLabError(
            f"cannot multiply shapes {left.shape} and {right.shape}; "
            "give [G, M, K] and [G, K, N], or [M, K] and [K, N]"
        )
    is_grouped = left.ndim == 3
    left, right = (left, right) if is_grouped else (left[None], right[None])
    (groups, rows, inner), columns = left.shape, right.shape[-1]
    params = matmul(rows, inner, columns, groups=groups, dtype=dtype)
    chosen = plan(params, target, given.for_convolution())
    x, w = left.swapaxes(0, 1).reshape(params.input_shape), right.swapaxes(1, 2)[..., None]
    run = simulate(chosen, x, w, **settings)
    output = run.output.reshape(rows, groups, columns).swapaxes(0, 1)
    ignored = chosen.request.options.without_effect()
    ignored += ["inputRHSIsPreArranged"] * ("input_rhs_is_pre_arranged" in given.model_fields_set)
    return MatmulRun(output if is_grouped else output[0], run, tuple(ignored))
