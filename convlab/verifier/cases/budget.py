"""A limit on shrinking and diagnosis. It counts work, not seconds, so a verdict is repeatable."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from math import prod

from convlab.conv.params import ConvParams
from convlab.verifier.cases.layers import work

# Work is in steps: what it takes to make, copy and compare one element of an array.
STEPS_PER_CALL = 12_000  # what even the smallest convolution costs in Python
KERNEL_MACS_PER_STEP = 3  # a kernel may be slow
REFERENCE_MACS_PER_STEP = 60


class OutOfBudget(Exception):
    """Ends an inquiry. An experiment that was not run must not pass for one that went well."""


@dataclass
class Budget:
    left: int
    outer: "Budget | None"
    ran_out: bool = False


_current: ContextVar[Budget | None] = ContextVar("budget", default=None)


@contextmanager
def budget(steps: int) -> Iterator[Budget]:
    """Abandon the block once it has taken these steps, or all that an enclosing block had left."""
    allowed = Budget(steps, _current.get())
    token = _current.set(allowed)
    try:
        yield allowed
    except OutOfBudget:
        allowed.ran_out = True
    finally:
        _current.reset(token)
        if allowed.outer:
            allowed.outer.ran_out |= allowed.ran_out


def steps(params: ConvParams, macs_per_step: int = KERNEL_MACS_PER_STEP) -> int:
    """What one run of this layer costs."""
    elements = sum(map(prod, (params.input_shape, params.weights_shape, params.output_shape)))
    return STEPS_PER_CALL + elements + work(params) // macs_per_step


def require(cost: int) -> None:
    if any(cost > each.left for each in _open_budgets()):
        raise OutOfBudget


def spend(cost: int) -> None:
    require(cost)
    for each in _open_budgets():
        each.left -= cost


def _open_budgets() -> Iterator[Budget]:
    each = _current.get()
    while each:
        yield each
        each = each.outer
