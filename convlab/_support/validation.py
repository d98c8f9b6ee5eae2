"""Check what users type, and what it would take of this computer's memory."""

import os
from collections.abc import Mapping
from dataclasses import FrozenInstanceError
from functools import cache
from math import inf
from numbers import Real
from typing import Annotated, Any, TypeVar

import numpy as np
import pydantic
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from convlab._support.errors import ConvLabError, UnknownKey, suggestion
from convlab._support.wording import readable_bytes

_memory_limit = 4 * 2**30


def whole_number(name: str, value: object, minimum: int = 0, maximum: float = inf) -> int:
    """Accept 3, 3.0, "3" and NumPy's 3; reject 2.5, True and anything out of range."""
    number: Any = value
    if isinstance(value, str) and value.strip().removeprefix("-").isdecimal():
        number = int(value)
    if isinstance(number, bool) or not isinstance(number, Real) or number % 1 != 0:
        raise ConvLabError(f"{name} must be an integer, not {value!r}".strip())
    number = int(number)  # type: ignore[call-overload]
    if number < minimum:
        raise ConvLabError(f"{name} must be at least {minimum}, not {number}".strip())
    if number > maximum:
        raise ConvLabError(f"{name} must be at most {maximum:,}, not {number:,}".strip())
    return number


def amount(name: str, value: object, may_be_zero: bool) -> float:
    """A finite number, such as a rate or a price."""
    kind, least = (Proportion, "zero or more") if may_be_zero else (Rate, "above zero")
    return read_as(kind, name, value, f"must be a number, {least}")


def flag(name: str, value: object) -> bool:
    return read_as(bool, name, value, "must be true or false")


def read_as(kind: Any, name: str, value: object, rule: str = "") -> Any:
    """`value` as a pydantic type. An error gives the `rule`, or else pydantic's own."""
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        problem = f"{rule}, not {value!r:.60}" if rule else _describe(error.errors()[0])
        raise ConvLabError(f"{name} {problem}".strip()) from None


def require(kind: type, value: object, maker: str) -> None:
    """Reject a `value` that is not of the `kind` that the function called `maker` returns."""
    if not isinstance(value, kind):
        raise ConvLabError(
            f"expected a {kind.__name__}, not a {type(value).__name__}; make one with {maker}"
        )


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range | np.ndarray) and getattr(value, "ndim", 1) > 0


Count = Annotated[int, BeforeValidator(lambda value: whole_number("", value))]
Positive = Annotated[
    int, Field(le=2**50), BeforeValidator(lambda value: whole_number("", value, minimum=1))
]
Flag = Annotated[bool, BeforeValidator(lambda value: flag("", value))]
_NO_FLAG = BeforeValidator(lambda value: str(value) if isinstance(value, bool) else value)
Proportion = Annotated[float, Field(ge=0, allow_inf_nan=False), _NO_FLAG]  # True is not 1
Rate = Annotated[Proportion, Field(gt=0)]
_adapter = cache(pydantic.TypeAdapter)


class WriteOnce:
    """For a key of a cache: `__post_init__` can work out attributes, but none can be replaced."""

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self):
            raise FrozenInstanceError(f"cannot assign to field {name!r}")
        super().__setattr__(name, value)


class Schema(BaseModel):
    """A JSON object with camelCase keys, none of which may be misspelt."""

    model_config = ConfigDict(frozen=True, alias_generator=to_camel)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and cls.model_config.get("extra") != "ignore":
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    raise UnknownKey(f"unknown key {key!r}; {suggestion(key, known)}")
        return data


Model = TypeVar("Model", bound=BaseModel)


def validate(schema: type[Model], data: object, what: str) -> Model:
    """Read `data`, a dict or JSON text, as `schema`. `what` names it in an error."""
    try:
        if isinstance(data, str):
            return schema.model_validate_json(data)
        return schema.model_validate(data)
    except ValidationError as error:
        problems = "; ".join(_describe(problem) for problem in error.errors()[:5])
        causes = (problem.get("ctx", {}).get("error") for problem in error.errors())
        is_misspelt = any(isinstance(cause, UnknownKey) for cause in causes)
        raise (UnknownKey if is_misspelt else ConvLabError)(f"{what}: {problems}") from None


def _describe(problem: ErrorDetails) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
    place = "".join(parts).removeprefix(".")
    if problem["type"] == "missing":
        return f"{place} is missing; add it"
    if problem["type"] == "value_error":
        text = problem["msg"].removeprefix("Value error, ")
    elif problem["type"] == "model_type":
        text = f"must be a dict of keys and values, not {problem['input']!r:.60}"
    else:
        text = f"{problem['msg'].replace('Input should', 'must')}, not {problem['input']!r:.60}"
    return f"{place}{' ' if text.startswith('must') else ': '}{text}" if place else text


def set_memory_limit(limit: int) -> int:
    """Set the bytes of host memory that one call may need, and return the limit it replaces."""
    global _memory_limit
    previous, _memory_limit = _memory_limit, whole_number("the memory limit", limit, minimum=1)
    return previous


def core_count() -> int:
    """The cores that this process may use, which in a container or a batch job are not all."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def require_memory(work: str, needed: int) -> None:
    """Reject `work` before it allocates, if its `needed` bytes are over the limit."""
    if needed > _memory_limit:
        raise ConvLabError(
            f"{work} needs about {readable_bytes(needed)} of memory, over the memory limit of "
            f"{readable_bytes(_memory_limit)}; use a smaller layer, or raise the limit with "
            "convlab.set_memory_limit(bytes)"
        )
