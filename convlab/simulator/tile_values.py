"""The arrays of a tile program. They act like NumPy's, but cost cycles and take a tile's memory.

Every operation goes through `operate`. Numbers never come out into Python, so nothing can be
computed, kept or passed on for free.
"""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from math import ceil, isqrt, prod
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np

from convlab._support import ConvLabError, require_memory
from convlab.conv import matmul
from convlab.planner import Target
from convlab.planner.cost import prices
from convlab.planner.planning import plan

SUMS = ["sum", "prod", "mean", "max", "min", "amax", "amin", "argmax", "argmin", "cumsum"]
PRODUCTS = ["matmul", "dot", "tensordot", "outer", "einsum", "correlate", "convolve"]
MOVES = """concatenate stack hstack vstack block pad roll tile repeat copy zeros_like ones_like
    full_like reshape ravel flatten transpose swapaxes moveaxis flip squeeze expand_dims split
    array_split broadcast_to sliding_window_view tril triu __getitem__""".split()  # noqa: SIM905
# How many of a function's first arguments are arrays. The rest are settings, such as an axis.
OPERANDS = dict.fromkeys(SUMS + MOVES, 1) | dict.fromkeys(PRODUCTS, 2)
OPERANDS |= {"append": 2, "where": 3, "clip": 3, "einsum": 3}
OPERANDS |= {n: f.nin for n, f in vars(np).items() if isinstance(f, np.ufunc) and not f.signature}
RUNNING: ContextVar["Account"] = ContextVar("the tile that is running")
INSTEAD = "use slices, arithmetic, @, sum, max, np.exp, np.where, np.concatenate, np.pad, np.stack"


@dataclass(eq=False)
class Account:
    """What one tile holds, and what it has spent in this step."""

    number: int
    count: int  # of tiles
    target: Target
    dtype: np.dtype
    hosts: set[int]  # the ids of the caller's own arrays
    outbox: list[list[Any]] = field(default_factory=list)  # of receiver, name and value
    borrowers: Any = field(default_factory=WeakValueDictionary)  # elements with no memory yet
    log: Callable[..., None] = lambda *_: None  # told of every operation; for a check's tape
    cycles: int = 0
    held: int = 0
    peak: int = 0
    effort: int = 0  # of this computer, in Python's instructions: it tells an endless program

    def store(self, data: Any) -> "Value":
        """A copy of `data` in a new piece of this tile's memory."""
        if (array := np.asarray(data)).dtype.kind not in "biuf":
            raise ConvLabError(f"a tile holds arrays of real numbers, not {array.tolist()!r:.40}")
        self.held += array.size * self.dtype.itemsize
        self.peak = max(self.peak, self.held)
        require_memory("a run with every tile as full as this", self.held * self.count)
        array = array.astype(bool if array.dtype == bool else self.dtype)
        return Number(array[()], self, None) if np.isscalar(data) else Value(array, self, None)

    def own(self, given: Any) -> "Value":
        """One of the running tile's values. A plain array is a constant, and is written first."""
        for owner in (self, given._account if isinstance(given, Value) else self):
            if owner is not RUNNING.get(None):
                raise ConvLabError(
                    f"this belongs to tile {owner.number}, and only its program can use it. Pass "
                    "data between tiles with tile.send, and read results from run.memories"
                )
        if isinstance(given, Value):
            return given
        if id(whole_of(given)) in self.hosts and not np.isscalar(given):
            raise ConvLabError(
                "this array is one that run_tiles was given, which no tile can reach. Read the "
                "tile's own part from tile.memory, and get any other with tile.send"
            )
        value = self.store(given)
        self.cycles += int(prices.stream(self.target, value.nbytes))
        self.log("constant", [value._data], {}, value)
        return value


def refusal(what: str, instead: str = INSTEAD) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise ConvLabError(f"{what} is not one of a tile's priced operations; {instead}")

    return refuse


@dataclass(eq=False, repr=False, slots=True)
class Value(np.lib.mixins.NDArrayOperatorsMixin):
    """An array on one tile. Its memory is free again when nothing refers to it or to a view."""

    _data: Any  # an array, or for a `Number` a NumPy scalar
    _account: Account
    _viewed: "Value | None"
    # It is equal for two views of just the same elements.
    _place = property(lambda value: (value._data.ctypes.data, value.shape, value._data.strides))

    def __del__(self) -> None:
        self._account.held -= self.nbytes if self._viewed is None else 0
        self._account.log("free", [self], {}, [])

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any, **keywords: Any) -> Any:
        return operate(f"{ufunc.__name__}.{method}".removesuffix(".__call__"), arguments, keywords)

    def __array_function__(self, function: Any, _: Any, arguments: tuple, keywords: dict) -> Any:
        if function in (np.shape, np.ndim, np.size):
            return function(self._data, *arguments[1:], **keywords)
        return operate(function.__name__, arguments, keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a tile's value has no attribute {name!r}")
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(self._data, name)
        if name in ("nbytes", "T"):
            return self.transpose() if name == "T" else self.size * self._account.dtype.itemsize
        if name not in OPERANDS:
            refusal(f".{name}")()
        return lambda *arguments, **keywords: operate(f".{name}", (self, *arguments), keywords)

    def __getitem__(self, index: Any) -> "Value":
        return operate(".__getitem__", (self, index), {})

    def __setitem__(self, index: Any, source: Any) -> None:
        ending = () if any(each is ... for each in leaves(index)) else (...,)  # it makes a view
        if (place := self[np.index_exp[index] + ending])._viewed is None and place.size:
            refusal("writing to a list of places", "write to slices, or use np.where")()
        if not isinstance(source, Value) or source._place != place._place:  # as in x[0] += y
            operate("copy", (source,), {"out": place})

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self) -> Iterator["Value"]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"<{self._data} on tile {self._account.number}>"

    __array__ = refusal("making a plain array", "start from tile.zeros, or join with np.stack")
    __float__ = __int__ = __index__ = refusal(
        "making a Python number", "keep it an array: np.exp for math.exp, tile.zeros for np.zeros"
    )
    __bool__ = refusal("asking whether a value is true", "use np.where or np.maximum")
    __reduce_ex__ = refusal("copying a value in this way", "use .copy()")


class Number(Value):
    """A single element, or a total. As in NumPy it never changes, so `+=` makes a new value."""

    _place = property(lambda number: id(number))
    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = lambda *_: NotImplemented
    __imod__ = __ipow__ = __iand__ = __ior__ = __ixor__ = __iadd__


def operate(name: str, arguments: Any, keywords: dict[str, Any]) -> Any:
    """Do it with NumPy, and pay for it. A name that starts with a dot is an array's method."""
    verb = name.removeprefix(".")
    count = OPERANDS.get(verb, 0)
    if not count or (verb, len(arguments)) in (("where", 1), ("einsum", 4)):
        refusal(f"this call of NumPy's {verb}")()
    account = RUNNING.get(None) or Account(0, 1, Target(), np.dtype(float), set())
    operands = [_adopted(each, account) for each in arguments[:count]]
    named = {key: x and np.dtype(x).name if key == "dtype" else x for key, x in keywords.items()}
    settings, (into,) = arguments[count:], leaves(named.pop("out", None))
    if into is not None and not isinstance(into, Value):
        refusal("writing into a plain array", "make it with tile.zeros(shape)")()
    for setting in leaves([*settings, *named.values()]):
        is_index = verb == "__getitem__" and isinstance(setting, slice | range | np.ndarray)
        is_plain = setting is None or setting is ... or np.isscalar(setting)
        if callable(setting) or not (is_index or is_plain):
            refusal("this mask, index or setting", "use np.where(mask, a, b), or plain numbers")()
    values = [each for each in leaves(operands) if isinstance(each, Value)]
    arrays = mapped(lambda each: each._data if isinstance(each, Value) else each, operands)

    def kept(result: Any) -> Value:
        if verb == "__getitem__" and np.isscalar(result):
            return account.borrowers.setdefault(object(), Number(result, account, values[0]))
        viewed = [each for each in values if np.may_share_memory(result, each._data)]
        if viewed and into is None:
            return Value(result, account, viewed[0])
        size = np.size(result) if into is None else into.size
        account.cycles += int(_price(verb, account, arrays, size))
        account.effort += size // 50
        return account.store(result) if into is None else _write(result, into, verb, values)

    home = type(arrays[0]) if verb != name else np if hasattr(np, verb) else np.lib.stride_tricks
    result = mapped(kept, getattr(home, verb)(*arrays, *settings, **named))
    account.effort += 100
    account.log(name, [*operands, *settings], named | {"out": into}, result)
    return result


def _adopted(given: Any, account: Account) -> Any:
    """An operand, or a list of them, as values. A single number takes no memory."""
    if isinstance(given, list | tuple) and not all(map(np.isscalar, leaves(given))):
        return [_adopted(each, account) for each in given]
    return given if given is None or np.isscalar(given) else account.own(given)


def _write(result: Any, into: Value, verb: str, operands: list[Value]) -> Value:
    """Write in place. Whatever is still needed of the old numbers must be kept somewhere else."""
    account = into._account.own(into)._account
    while account.borrowers:
        _, number = account.borrowers.popitem()
        number._viewed = account.store(number._data)
    unsent = {x._place: x for *_, x in account.outbox if np.shares_memory(into._data, x._data)}
    copies = {place: x.copy() for place, x in unsent.items()}  # one for all of a multicast
    account.outbox = [[*address, copies.get(x._place, x)] for *address, x in account.outbox]
    for each in operands:
        is_in_step = each._place == into._place and verb not in PRODUCTS + MOVES
        if not is_in_step and np.shares_memory(into._data, each._data):
            account.store(result)
    np.copyto(into._data, result)
    return into


def _price(verb: str, account: Account, arrays: list[Any], outputs: int) -> float:
    target, size = account.target, account.dtype.itemsize
    if verb in SUMS or (verb == "einsum" and len(arrays) == 2):
        return prices.add(target, np.size(arrays[-1]) * size)
    if verb not in PRODUCTS or not outputs * prod(map(np.size, arrays)):
        return prices.stream(target, outputs * size)
    first, second = map(np.size, arrays[-2:])
    products = isqrt(first * second * outputs)  # rows × inner × columns, in a single product
    if verb == "matmul":
        products = outputs * np.shape(arrays[0])[-1]
    elif verb in ("correlate", "convolve"):  # a window for each output, times the taps
        first, second = outputs * min(first, second), min(first, second)
        products = first
    elif verb == "einsum":
        if "." in arrays[0]:
            refusal("'...' in np.einsum", "give every axis a letter")()
        lengths = zip(filter(str.isalpha, arrays[0]), np.shape(arrays[1]) + np.shape(arrays[2]))
        products = prod(dict(sorted(lengths)).values())
    rows, columns = ceil(products / second), ceil(products / first)
    groups = max(outputs // (rows * columns), 1)
    inner = ceil(products / (groups * rows * columns))
    ways = (rows, inner, columns), (columns, inner, rows)  # x @ y is also (y.T @ x.T).T
    return min(_planned(sizes, groups, target, account.dtype.name) for sizes in ways)


@lru_cache(maxsize=4096)
def _planned(sizes: tuple[int, int, int], groups: int, target: Target, dtype: str) -> int:
    """What the planner's best plan for a matrix product spends on computing, on one tile."""
    product = matmul(*sizes, groups=groups, dtype=dtype)
    return plan(product, target.replace(tiles=1, bytes_per_tile=2**50)).phases["compute"]


def mapped(function: Callable[[Any], Any], nested: Any) -> Any:
    if isinstance(nested, list | tuple):
        return (list if isinstance(nested, list) else tuple)([mapped(function, x) for x in nested])
    return function(nested)


def leaves(nested: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, nested)
    return found


def whole_of(array: Any) -> Any:
    return array if getattr(array, "base", None) is None else whole_of(array.base)
