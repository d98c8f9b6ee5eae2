"""A network as a graph: the nodes that run, in order, and the true shape of every tensor."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
import onnx

from convlab._support import ConvLabError, counted, one_of, refusals_at, require_memory, some
from convlab.conv import Array, Shape, by_channel, reference
from convlab.conv.formats import usual_output_type
from convlab.conv.operations import real_array
from convlab.networks.network import incomplete
from convlab.networks.operators import protos
from convlab.networks.operators.products import EXACT_SUMS, Arrangement, Convolve, Multiplication
from convlab.networks.operators.quantised import Unwrapped
from convlab.networks.operators.table import Operator
from convlab.networks.operators.windows import Taps

Values = dict[str, Array]
REAL_TYPES = ("float32", "float16", "float64", "bfloat16")


class Tensor(NamedTuple):
    shape: Shape | None  # None if it depends on the data. Only the host handles such a tensor
    dtype: np.dtype


class MissingValues(ConvLabError):
    """A constant has a shape, but its values cannot be had."""


def with_reference(product: Multiplication, x: Array, w: Array) -> Array:
    return reference.forward(product.layer.params, x, w)


@dataclass(eq=False)
class Node:
    """One operator, checked and ready to run. The fields from `taps` on depend on its kind."""

    name: str
    operator: str  # as the model has it, such as QLinearConv
    unwrapped: Unwrapped  # the plain operator, such as Conv
    traits: Operator
    reads: dict[str, Tensor]  # all that it needs: inputs, scales, and what a loop's body reads
    types: protos.Types  # of what it reads
    opsets: protos.Opsets
    results: dict[str, Tensor] = field(default_factory=dict)
    fault: str = ""  # why it could not run. It may still be read for its shapes
    taps: Sequence[Taps] = ()  # of a window
    axes: tuple[int, ...] | None = None  # over which a reduction or a normalisation works
    arrangement: Arrangement | None = None  # of a transpose
    slices: Sequence[tuple[slice, ...]] = ()  # of a Slice or a Split, for each output
    multiplications: Sequence[Multiplication] = ()  # only a MultiConv has more than one

    def __post_init__(self) -> None:
        plain = self.unwrapped.plain
        self.op_type, self.inputs = plain.op_type, list(plain.input)  # an absent input is ""
        self.is_quantised = bool(self.unwrapped.operands)
        # The positions of the inputs that it works on. The rest are settings.
        every = [at for at, name in enumerate(self.inputs) if name]
        self.data = [at for at in every if at in (self.traits.data or every)]
        self.data_names = [self.inputs[at] for at in self.data]
        # Its kind sets its price. On the "host" there is none.
        self.kind, self.function, self.effort = self.traits[:3]
        self.proto = onnx.helper.make_node(self.op_type, plain.input, plain.output)
        self.proto.domain = protos.domain(plain.domain)
        # An attribute that starts with two underscores is a note for some other runtime.
        self.proto.attribute.extend(each for each in plain.attribute if each.name[:2] != "__")
        self.attributes = protos.attributes(self.proto)

    @property
    def outputs(self) -> list[str]:
        return list(self.results)

    def products(self, dtype: str | None = None) -> list[Multiplication]:
        """Its layers, in the type `dtype`, or else in the model's."""
        # There are no integer units. Half holds every quantised value, and float their sums.
        if self.is_quantised:
            types = {"input_type": "half", "output_type": "float"}
        elif dtype and is_real(self.reads[self.inputs[0]].dtype):
            types = {"input_type": dtype, "output_type": usual_output_type(dtype)}
        else:
            return list(self.multiplications)
        return [
            each._replace(layer=replace(each.layer, params=each.layer.params.replace(**types)))
            for each in self.multiplications
        ]

    def addend_shape(self, product: Multiplication) -> Shape:
        """The shape in which the bias broadcasts against the result."""
        shape = self.reads[product.names[2]].shape or ()
        return shape + (1,) * (len(product.restore.shape) - 2)

    def evaluate(
        self, values: Values, working_type: Any = np.float32, convolve: Convolve = with_reference
    ) -> list[Array]:
        """Its results. Real numbers are in `working_type`, or with None in the model's types."""

        def typed(array: Any, tensor: Tensor, real_type: Any) -> Any:
            dtype = real_type if real_type and is_real(tensor.dtype) else tensor.dtype
            return array if tensor.dtype.hasobject else np.asarray(array).astype(dtype, copy=False)

        # A loop's body has constants of its own, so on the host the model's types stand.
        inner_type = None if self.kind in ("host", "constant") else working_type
        if self.kind == "product":
            multiply = self._multiply_quantised if self.is_quantised else self._multiply
            results = [multiply(each, values, convolve) for each in self.multiplications]
        elif self.is_quantised:
            reals = [self.unwrapped.real(which, values) for which in range(len(self.inputs))]
            results = [self.unwrapped.coded(self.compute(reals)[0], values)]
        else:
            known = {name: typed(values[name], of, inner_type) for name, of in self.reads.items()}
            results = self.compute([known.get(name) for name in self.inputs], known)
        return [typed(*pair, working_type) for pair in zip(results, self.results.values())]

    def compute(self, inputs: Sequence[Any], outer: Values | None = None) -> list[Array]:
        """The plain operator's results. A loop's body may also read `outer` tensors."""
        if self.function is not None:
            return [np.asarray(self.function(*inputs, **self.attributes))]
        evaluator = protos.evaluator(self.proto, self.types, self.opsets)
        return evaluator.run(self.outputs, (outer or {}) | dict(zip(self.inputs, inputs)))

    def _multiply(self, product: Multiplication, values: Values, convolve: Convolve) -> Array:
        operands = [values[name] for name in product.names[:2]]
        first, second = (arrange(x) for arrange, x in zip(product.arrangements, operands))
        result = product.restore(convolve(product, first, second))
        if first.dtype.kind in "iu":
            largest = prod(np.abs(x, dtype=float).max(initial=0) for x in operands)
            if largest * second.shape[2] > EXACT_SUMS:
                return np.matmul(*operands)
        alpha, beta = (self.attributes.get(key, 1) for key in ("alpha", "beta"))
        result = result if alpha == 1 else alpha * result
        if product.names[2] and beta:
            addend = values[product.names[2]].reshape(self.addend_shape(product))
            result = result + beta * addend.astype(result.dtype)
        return result

    def _multiply_quantised(
        self, product: Multiplication, values: Values, convolve: Convolve
    ) -> Array:
        node, names = self.unwrapped, product.names
        scales, zeros = zip(*(node.coding(at, values, values[names[at]].ndim) for at in (0, 1)))
        first, second = (product.arrangements[at](values[names[at]] - zeros[at]) for at in (0, 1))
        if not node.operands[0].scale:
            return product.restore(product.exact_sums(first, second, convolve))
        sums = product.restore(convolve(product, first, second))
        if names[2]:
            sums = sums + values[names[2]].reshape(self.addend_shape(product))
        if self.op_type == "Conv":
            scales = scales[0], by_channel(scales[1], sums.ndim)
        elif self.op_type == "Gemm":
            scales = scales[0].reshape(-1, 1), scales[1].ravel()
        alpha = np.float32(self.attributes.get("alpha", 1))
        factor = scales[0].astype(np.float32) * scales[1] * alpha
        return node.coded(sums.astype(np.float32), values, factor)


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Constants are folded, and each If that they decide has given way to its branch."""

    name: str
    batch: int | None
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: Sequence[Node]
    tensors: Mapping[str, Tensor]
    constants: Mapping[str, Array]  # each is loaded, or worked out, when it is first asked for
    stored: Mapping[str, Sequence[str]]  # a quantised weight's integers, scale and zero point
    uncounted: tuple[str, ...]  # nodes on the host that hold products
    notes: tuple[str, ...]

    @property
    def incomplete(self) -> str:
        return incomplete(self.uncounted)

    def stored_bytes(self, name: str, usual: int) -> int:
        """Of one element. Weights that the model keeps quantised stay so."""
        return self.tensors[self.stored[name][0]].dtype.itemsize if name in self.stored else usual

    def arrays(self, inputs: Any) -> Values:
        """What the user gives, by name and in the model's types. All the weights must be there."""
        arrays = by_name(inputs, {name: self.tensors[name].shape for name in self.inputs})
        missing = []
        for name in dict.fromkeys(name for node in self.nodes for name in node.reads):
            try:
                self.constants.get(name)
            except MissingValues as error:
                missing.append(error)
        if missing:
            raise ConvLabError(
                f"the values of {some(dict.fromkeys(map(str, missing)))} are missing, sparse or "
                "too large; keep an ONNX model's data file beside it, under the name that it was "
                "saved with. A built-in network has shapes only"
            )
        return {name: converted(name, x, self.tensors[name].dtype) for name, x in arrays.items()}

    def walk(
        self, inputs: Values, execute: Callable[[Node, Values], Sequence[Array]] = Node.evaluate
    ) -> Values:
        """The outputs, once `execute` has done each node. A value is dropped after its last use."""
        values = dict(inputs)
        readers = Counter([*self.outputs, *(name for node in self.nodes for name in node.reads)])
        for node in self.nodes:
            values |= {name: self.constants[name] for name in node.reads if name in self.constants}
            with failures_at(f"{node.operator} {node.name!r}"):
                sizes = (prod(tensor.shape or ()) for tensor in node.results.values())
                require_memory("its result", 16 * sum(sizes) * (node.kind != "view"))
                values |= checked_results(node, execute(node, values))
            readers.subtract(list(node.reads))
            for name in node.reads:
                if not readers[name]:
                    del values[name]
        return {name: (values if name in values else self.constants)[name] for name in self.outputs}


def is_real(dtype: np.dtype) -> bool:
    return dtype.name in REAL_TYPES


def checked_results(node: Node, results: Sequence[Array]) -> Values:
    """Cycles and memory were counted from the graph's shapes, so the values must have them."""
    for (name, tensor), result in zip(node.results.items(), results, strict=True):
        if tensor.shape is not None and result.shape != tensor.shape:
            raise ValueError(f"{name!r} should have shape {tensor.shape}, but has {result.shape}")
    return dict(zip(node.results, results))


@contextmanager
def failures_at(
    place: object, words: str = "{}; correct the model, or its inputs"
) -> Iterator[None]:
    with refusals_at(place), np.errstate(all="ignore"):
        try:
            yield
        except ConvLabError:
            raise
        except Exception as error:  # ONNX and NumPy raise a dozen kinds for a node that is wrong
            cause = " ".join(str(error.__cause__ or error).split())
            raise ConvLabError(words.format(cause)) from error


def as_array(name: str, given: Any) -> Array:
    if hasattr(given, "detach"):  # PyTorch's, of which NumPy cannot read bfloat16
        given = given.detach().cpu()
        given = given.float() if "bfloat16" in str(given.dtype) else given
    return real_array(repr(name), given)


def by_name(given: Any, shapes: Mapping[str, Sequence[int | str] | None]) -> Values:
    """From one array, a tuple of them in the model's order, or a dict. A word is an open size."""
    if not isinstance(given, Mapping):
        is_several = isinstance(given, tuple) or (isinstance(given, list) and len(shapes) > 1)
        arrays = given if is_several else [given]
        if len(arrays) != len(shapes):
            raise ConvLabError(
                f"the model has {counted(len(shapes), 'input')} ({some(shapes)}), but got "
                f"{len(arrays)}; give a dict of arrays by name"
            )
        given = dict(zip(shapes, arrays))
    arrays = {one_of("input", name, shapes): as_array(name, array) for name, array in given.items()}
    if missing := [name for name in shapes if name not in arrays]:
        raise ConvLabError(f"the model also needs {some(missing)}; add them to the dict of inputs")
    for name, array in arrays.items():
        sizes = array.shape if (stated := shapes[name]) is None else stated
        agree = (isinstance(wanted, str) or wanted == x for wanted, x in zip(sizes, array.shape))
        if array.ndim != len(sizes) or not all(agree):
            raise ConvLabError(
                f"the input {name!r} has shape {array.shape}, but the model takes "
                f"({', '.join(map(str, sizes))}); reshape it, or export or compile the model for "
                "this shape"
            )
    return arrays


def converted(name: str, array: Array, dtype: np.dtype) -> Array:
    """A copy in the model's type. Real numbers are rounded, but integers must survive."""
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
    if dtype.kind in "biu" and not np.array_equal(result, array):
        raise ConvLabError(
            f"the input {name!r} holds {dtype.name}, which cannot take these values, from "
            f"{array.min()} to {array.max()}; give integers in its range"
        )
    return result
