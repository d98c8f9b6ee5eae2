"""The line between a check and an answer, over which only messages pass.

Marking puts the two sides in different processes, so nothing that a student patches is used to
judge them. `cl.check` joins them in one, so that it gives the verdict that marking will.

Arguments go to the student as copies, except that the check's own functions are lent. Results come
back as JSON, because reading a pickle would run the student's code. So they are plain values, which
cannot lie in a comparison. Whatever is not plain stays where it is, and the check gets a `Handle`.
"""

import builtins
import json
import operator
import pickle
import sys
from base64 import b64decode, b64encode
from collections import namedtuple
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cache, partial, partialmethod
from importlib import import_module
from io import BytesIO
from numbers import Integral, Rational
from types import GeneratorType
from typing import Any

import cloudpickle
import numpy as np

from convlab._support import ConvLabError
from convlab.exercises import FaultyCheck, NotTried, Wrong

# The dataclasses and named tuples of these packages only hold data, so the check may rebuild them.
RECORDS = ("convlab.conv.", "convlab.planner.", "convlab.simulator.")
ERRORS = vars(builtins) | {kind.__name__: kind for kind in (ConvLabError, NotTried, Wrong)}

# How each plain type is taken apart, and put together again. A subclass arrives as its base.
FORMS: list[tuple[Any, Callable[[Any], Any], Callable[..., Any]]] = [
    *(
        (kind, iter, lambda *parts, kind=kind: kind(parts))
        for kind in (list, tuple, set, frozenset)
    ),
    (Mapping, lambda table: table.items(), lambda *pairs: dict(pairs)),
    *((kind, operator.attrgetter("start", "stop", "step"), kind) for kind in (range, slice)),
    (str, lambda text: ["".join(text)], str),
    (bytes, lambda content: [b64encode(content).decode()], b64decode),
    (Integral, lambda number: [int(number)], int),
    (Rational, lambda number: [int(number.numerator), int(number.denominator)], Fraction),
    (float, lambda number: [float(number)], float),
    (complex, operator.attrgetter("real", "imag"), complex),
    (Decimal, lambda number: [str(number)], Decimal),
    (type(...), lambda _: [], lambda: ...),
]
PLAIN = (np.ndarray, np.generic, *(kind for kind, _, _ in FORMS))


class Side:
    """One end of the line. `exchange` takes a message to the other's `serve`, for its reply."""

    exchange: Callable[[bytes], bytes]
    dump: Callable[[Any], bytes]
    load: Callable[[bytes], Any]

    def __init__(self) -> None:
        self.kept: list[Any] = []  # what the other side refers to by number

    def keep(self, value: Any) -> int:
        self.kept.append(value)
        return len(self.kept) - 1

    def ask(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """Make a call on the other side."""
        reply = self.load(self.exchange(self.dump((function, arguments, keywords))))
        if issubclass(type(reply), BaseException):
            raise reply
        return reply

    def serve(self, message: bytes) -> bytes:
        try:
            function, arguments, keywords = self.load(message)
            if isinstance(self, CheckSide):  # a student may call only what the check has lent
                function = self.kept[function]
            return self.dump(function(*arguments, **keywords))
        except (Exception, SystemExit) as error:
            return self.dump(error)


class StudentSide(Side):
    def load(self, message: bytes) -> Any:
        class Unpickler(pickle.Unpickler):
            persistent_load = staticmethod(self._referred_to)

        return Unpickler(BytesIO(b64decode(message))).load()

    def _referred_to(self, reference: tuple[str, Any]) -> Any:
        kind, key = reference
        if kind == "lent":
            return partial(self.ask, key)
        return self.kept[key] if kind == "handle" else _unpickled(key)

    def dump(self, value: Any) -> bytes:
        return json.dumps(self._plain(value)).encode()

    def _plain(self, value: Any) -> Any:
        """What JSON has no form for becomes a list: its form, and then its parts."""
        if value is None or type(value) in (bool, int, float, str):
            return value
        return [self._plain(part) for part in self._parts(value)]

    def _parts(self, value: Any) -> tuple[Any, ...]:
        kinds = [_name_of(kind) for kind in type(value).__mro__]
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.names:
            if np.ma.is_masked(value):
                raise Wrong("Some of your values are masked; give a number for each")
            array = np.asarray(value)
            flat = list(array.flat) if array.dtype == object else array.tobytes()
            return "array", flat, str(array.dtype), array.shape, isinstance(value, np.generic)
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            return "record", kinds[0], value._asdict()
        if is_dataclass(value) and kinds[0].startswith(RECORDS):
            names = [field.name for field in fields(value) if field.init]
            return "record", kinds[0], {name: getattr(value, name) for name in names}
        if isinstance(value, BaseException):
            return "error", kinds, value.args if kinds[0].startswith("builtins:") else [str(value)]
        for form, (kind, take_apart, _) in enumerate(FORMS):
            if isinstance(value, kind):
                return form, *take_apart(value)
        return "handle", self.keep(value), kinds


class CheckSide(Side):
    def __init__(self) -> None:
        super().__init__()
        self.classes: dict[str, Any] = {"builtins:generator": GeneratorType}  # and those sent

    def dump(self, value: Any) -> bytes:
        class Pickler(cloudpickle.Pickler):
            persistent_id = staticmethod(self._reference)
            # Pickle would look a cached function up by its name, which it may not have.
            caches = {type(_pickled): lambda cached: (cache, (cached.__wrapped__,))}
            dispatch_table = cloudpickle.Pickler.dispatch_table.new_child(caches)

        try:
            Pickler(file := BytesIO()).dump(value)
        except Exception as error:
            raise FaultyCheck(f"what it gives the answer cannot be copied ({error})") from None
        return b64encode(file.getvalue())

    def _reference(self, value: Any) -> tuple[str, Any] | None:
        """For handles, and for the check's own functions and classes."""
        if issubclass(type(value), Handle):
            return "handle", value._number
        if not callable(value) or not hasattr(value, "__qualname__"):
            return None
        if value in self.kept:
            return "lent", self.kept.index(value)
        name, module = _name_of(value), getattr(value, "__module__", "numpy")
        if module in sys.modules and ("<" not in name or name.startswith("convlab.")):
            return None
        if not isinstance(value, type):
            return "lent", self.keep(value)
        self.classes[name] = value
        return "class", _pickled(value)

    def load(self, message: bytes) -> Any:
        return self._built(json.loads(message))

    def _built(self, plain: Any) -> Any:
        if not isinstance(plain, list):
            return plain
        form, *parts = map(self._built, plain)
        if isinstance(form, int):
            return FORMS[form][2](*parts)
        builders: Any = {"array": _array, "record": _record, "error": _error}
        return self._handle(*parts) if form == "handle" else builders[form](*parts)

    def _handle(self, number: int, kinds: list[str]) -> "Handle":
        """It passes for the nearest class that the check can know, unless that one is plain."""
        for name in kinds:
            module, _, short = name.partition(":")
            loaded = vars(sys.modules.get(module, builtins)) if module != "__main__" else {}
            kind = self.classes.get(name) or loaded.get(short)
            is_record = is_dataclass(kind) and kind.__module__.startswith(RECORDS)
            if isinstance(kind, type) and not is_record and not issubclass(kind, PLAIN):
                return Handle(self, number, kind)
        return Handle(self, number, object)


_pickled, _unpickled = cache(cloudpickle.dumps), cache(pickle.loads)


def _name_of(kind: Any) -> str:
    return f"{getattr(kind, '__module__', '')}:{kind.__qualname__}"


def _array(flat: Any, dtype: str, shape: tuple[int, ...], is_scalar: bool) -> Any:
    array = np.fromiter(flat, object) if dtype == "object" else np.frombuffer(flat, dtype).copy()
    return array[0] if is_scalar else array.reshape(shape)


def _record(name: str, parts: dict[str, Any]) -> Any:
    module, _, short = name.partition(":")
    kind: Any = vars(import_module(module)).get(short) if module.startswith(RECORDS) else None
    is_ours = isinstance(kind, type) and (is_dataclass(kind) or issubclass(kind, tuple))
    return kind(**parts) if is_ours else namedtuple("result", parts, rename=True)(*parts.values())


def _error(kinds: list[str], arguments: tuple[Any, ...]) -> Exception:
    names = [kind.partition(":")[2] for kind in kinds]
    known = (kind for kind in map(ERRORS.get, names) if isinstance(kind, type))
    base = next((kind for kind in known if issubclass(kind, Exception)), Exception)
    return (base if base.__name__ == names[0] else type(names[0], (base,), {}))(*arguments)


class Handle(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for an object of the student's: a function, a generator, a table, a tensor."""

    def __init__(self, side: CheckSide, number: int, kind: type) -> None:
        vars(self).update(_side=side, _number=number, _kind=kind)

    def run_there(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """Call `function` with the object itself, and these arguments, in the student's process."""
        return self._side.ask(_run, cloudpickle.dumps(function), self, *arguments, **keywords)

    def _ask(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        return self._side.ask(function, self, *arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # NumPy would take __array_interface__ for an address here
            raise AttributeError(name)
        return self._ask(getattr, name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self._ask(_values), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        """Operators come here. The student's own never see, or answer for, a value of the check."""
        if method == "__call__" and all(isinstance(each, Handle) for each in inputs):
            return self._side.ask(ufunc, *inputs)
        arrays = [np.asarray(each) if isinstance(each, Handle) else each for each in inputs]
        if any(np.asarray(each).dtype == object for each in arrays):
            return NotImplemented
        return getattr(ufunc, method)(*arrays, **keywords)

    __class__ = property(lambda self: self._kind)  # type: ignore[assignment]
    __hash__ = object.__hash__
    __call__ = partialmethod(_ask, operator.call)
    __setattr__ = partialmethod(_ask, setattr)  # type: ignore[misc]
    __getitem__, __len__ = partialmethod(_ask, operator.getitem), partialmethod(_ask, len)
    __iter__, __next__ = partialmethod(_ask, iter), partialmethod(_ask, next)
    __bool__, __index__ = partialmethod(_ask, bool), partialmethod(_ask, operator.index)
    __repr__, __float__ = partialmethod(_ask, repr), partialmethod(_ask, float)


def _values(array: Any) -> Any:
    """PyTorch gives NumPy no tensor that has a gradient, such as the output of an `nn.Conv2d`."""
    return np.asarray(array.detach() if getattr(array, "requires_grad", False) else array)


def _run(function: bytes, /, *arguments: Any, **keywords: Any) -> Any:
    return pickle.loads(function)(*arguments, **keywords)


def as_received(answer: Any) -> Any:
    """`answer` as a check would get it from another process."""
    student, check = StudentSide(), CheckSide()
    student.exchange, check.exchange = check.serve, student.serve
    return check.load(student.dump(answer))
