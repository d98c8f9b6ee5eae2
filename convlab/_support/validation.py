"""Check what users type, and turn pydantic's findings into a `ConvLabError`."""

from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from sys import float_info
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from convlab._support.errors import ConvLabError, UnknownKey, suggestion


def whole_number(name: str, value: object, minimum: int = 0) -> int:
    """Accept 3, 3.0, "3" and NumPy's 3; refuse 2.5, True and anything under `minimum`."""
    number: Any = value
    if isinstance(value, str) and value.strip().removeprefix("-").isdecimal():
        number = int(value)
    if isinstance(number, bool) or not isinstance(number, Real) or number % 1 != 0:
        raise ConvLabError(f"{name} must be a whole number, not {value!r}".strip())
    if number < minimum:
        raise ConvLabError(f"{name} must be at least {minimum}, not {number}".strip())
    return int(number)  # type: ignore[call-overload]


def amount(name: str, value: Any, may_be_zero: bool) -> float:
    """A finite number that need not be whole, such as a rate or a price."""
    with suppress(ValueError):
        value = float(value) if isinstance(value, str) else value
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not 0 <= value <= float_info.max or (value == 0 and not may_be_zero):
        least = "zero or more" if may_be_zero else "above zero"
        raise ConvLabError(f"{name} must be a number, {least}, not {value!r:.60}")
    return float(value)


def flag(name: str, value: object) -> bool:
    """Accept true and false as Python, NumPy and quoted JSON write them."""
    word = str(value).lower()
    if word not in ("true", "false", "1", "0"):
        raise ConvLabError(f"{name} must be true or false, not {value!r}".strip())
    return word in ("true", "1")


def require(kind: type, value: object, maker: str) -> None:
    """Refuse a `value` that is not of the `kind` that the function called `maker` returns."""
    if not isinstance(value, kind):
        raise ConvLabError(
            f"expected a {kind.__name__}, not a {type(value).__name__}; make one with {maker}"
        )


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range) or (
        isinstance(value, np.ndarray) and value.ndim > 0
    )


Count = Annotated[int, BeforeValidator(lambda value: whole_number("", value))]
Positive = Annotated[
    int, Field(le=2**50), BeforeValidator(lambda value: whole_number("", value, minimum=1))
]
Flag = Annotated[bool, BeforeValidator(lambda value: flag("", value))]
Proportion = Annotated[
    float,
    Field(ge=0, allow_inf_nan=False),
    BeforeValidator(
        lambda value: str(value) if isinstance(value, bool) else value
    ),  # True is not 1
]


class Schema(BaseModel):
    """A JSON object with camelCase keys, none of which may be misspelt."""

    model_config = ConfigDict(frozen=True, alias_generator=to_camel)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and cls.model_config.get("extra") != "ignore":
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    raise UnknownKey(f"unknown key {key!r}; {suggestion(key, known)}")
        return data


Model = TypeVar("Model", bound=BaseModel)


def validate(schema: type[Model], data: object, what: str) -> Model:
    """Read `data`, a dict or JSON text, as `schema`. `what` names it in a refusal."""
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
