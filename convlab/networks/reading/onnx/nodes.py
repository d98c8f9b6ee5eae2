"""One node: the shapes that it really gives, where it can run, and whether it can run at all."""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from math import prod
from typing import Any, Literal, get_args, get_origin

import numpy as np
import onnx
from onnx import helper

from convlab._support import ConvLabError
from convlab.conv import Shape
from convlab.networks.graph import REAL_TYPES, Node, is_real
from convlab.networks.operators import arithmetic, protos, table
from convlab.networks.operators.products import Arrangement
from convlab.networks.operators.quantised import Unwrapped, unwrap
from convlab.networks.reading.onnx.layers import multiplications
from convlab.networks.reading.onnx.tensors import Facts

INTEGER_TYPES = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
LEGACY_ATTRIBUTES = ("broadcast", "consumed_inputs")  # of opsets before 7
SMALL = 16_384  # elements; a constant that sets a shape is no larger
PRODUCT_NAMES = re.compile("Conv|MatMul|Gemm|Attention|Einsum|LSTM|GRU|RNN|Linear(Class|Regr)|SVM")
RANDOM_NAMES = re.compile("Random|Bernoulli|Multinomial")


def is_defined(node: onnx.NodeProto) -> bool:
    is_ours = protos.operator(unwrap(node).plain) in table.OPERATORS
    return is_ours or onnx.defs.has(node.op_type, protos.domain(node.domain))


def holds_products(node: onnx.NodeProto) -> bool:
    """An operator that ONNX does not define may hold anything."""
    return any(PRODUCT_NAMES.search(x.op_type) or not is_defined(x) for x in protos.nested(node))


def make_node(written: onnx.NodeProto, facts: Facts, opsets: protos.Opsets) -> Node:
    """The node, with its results. Its kind is "constant" if it can be folded."""
    unwrapped, reads = unwrap(written), facts.read_by(written)
    # onnxruntime's quantised operators note the opset of the one that they replaced.
    opset = protos.attributes(written).get("opset") or opsets.get("", 1)
    traits = table.traits_of(unwrapped.plain, opset)
    is_static = all(tensor.shape is not None for tensor in reads.values())
    if traits.kind == "product" and not is_static:
        unwrapped, traits = Unwrapped(written), table.HOST
    titles = protos.name_of(written), protos.operator(written)
    node = Node(*titles, unwrapped, traits, reads, {x: facts.types[x] for x in reads}, opsets)
    # Tiles need every shape, and every setting that decides where elements go, before the run.
    is_set = all(x in facts.constants for x in node.inputs if x and x not in node.data_names)
    is_static &= is_set or traits.kind in ("elementwise", "gather")
    checker = traits.taps or traits.function
    for key, value in node.attributes.items():
        if key in LEGACY_ATTRIBUTES or (checker and not _takes(checker, key, value)):
            node.fault = f"the attribute {key}={value!r} is not handled; export without it"
    _declare_results(node, facts, _true_shapes(node, facts) if is_static else [])
    is_pure = not (protos.subgraphs(written) or RANDOM_NAMES.match(written.op_type))
    if is_pure and not holds_products(written) and all(name in facts.constants for name in reads):
        node.kind = "constant"
        types = [tensor.dtype.name for tensor in node.results.values()]
        if len(types) > 1 or (node.op_type == "QuantizeLinear" and types[0] not in INTEGER_TYPES):
            node.function = None  # only ONNX's own gives those
    elif not is_static or any(tensor.shape is None for tensor in node.results.values()):
        node.kind = "host"
    else:
        _describe(node, facts)
    return node


def _takes(function: Callable[..., Any], key: str, value: Any) -> bool:
    parameter = inspect.signature(function).parameters.get(key)
    if parameter is None:
        return False
    hint = parameter.annotation
    return get_origin(hint) is not Literal or value in get_args(hint)


def _true_shapes(node: Node, facts: Facts) -> list[Shape]:
    """Where ONNX's rules give shapes that runtimes do not, ask the code that gives the values."""
    if node.kind == "product":
        node.multiplications = multiplications(node, facts)
        return [each.restore.shape for each in node.multiplications]
    if node.traits.taps and not node.fault:
        node.taps = node.traits.taps(*_stand_ins(node, facts), **node.attributes)
        sizes = dict(enumerate(facts.shape(node.inputs[0]) or ()))
        sizes |= {taps.axis: len(taps.inputs) for taps in node.taps}
        return [tuple(sizes.values())]
    if node.kind == "elementwise" and node.op_type not in table.BY_CHANNEL and not node.fault:
        return [np.broadcast_shapes(*(facts.shape(name) or () for name in node.data_names))]
    if node.op_type in ("Squeeze", "Unsqueeze"):
        return [node.compute(_stand_ins(node, facts))[0].shape]
    return []


def _declare_results(node: Node, facts: Facts, shapes: Sequence[Shape]) -> None:
    """ONNX's rules check the node, and give the types and any shapes that are still unknown."""
    try:
        inferred = _inferred(node, facts, has_shapes=not shapes and not node.traits.taps)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        inferred, node.fault = {}, node.fault or f"{error}; correct the model"
        if not shapes:
            raise ConvLabError(node.fault) from None
    for at, name in enumerate(node.unwrapped.plain.output):
        kind = inferred.get(name, onnx.TypeProto())
        if node.kind != "host" or shapes:
            element_type = 0 if node.is_quantised else kind.tensor_type.elem_type
            # MaxPool's indices and Dropout's mask have the shape of the first result.
            sizes = shapes[at % len(shapes)] if shapes else protos.sizes_of(kind, {})
            if sizes is None and not at and node.kind == "normalisation":  # one has no rule
                sizes = facts.sizes(node.inputs[0])
            element_type = element_type or node.unwrapped.result_type(facts.types)
            kind = helper.make_tensor_type_proto(element_type, sizes)
        if name:
            facts.types[name] = kind
            node.results[name] = facts.tensor(name)


def _inferred(node: Node, facts: Facts, has_shapes: bool) -> protos.Types:
    if not onnx.defs.has(node.op_type, node.proto.domain):
        return {}
    types, values = dict(node.types), {}
    for name in filter(None, node.inputs if node.is_quantised or not has_shapes else ()):
        # The plain operator takes real numbers where a quantised one has integers.
        element_type = 1 if node.is_quantised else types[name].tensor_type.elem_type
        sizes = facts.sizes(name) if has_shapes else None
        types[name] = helper.make_tensor_type_proto(element_type, sizes)
    if has_shapes and node.kind not in ("elementwise", "normalisation"):
        settings = node.inputs if node.kind == "host" else set(node.inputs) - set(node.data_names)
        small = (name for name in settings if prod(facts.shape(name) or ()) <= SMALL)
        values = {name: array for name in small if (array := facts.values(name)) is not None}
    if node.op_type == "Pad" and (axes := "".join(node.inputs[3:])) in values:
        values[axes] = values[axes].astype(np.int64)  # its rule takes no other type
    return protos.infer(node.proto, types, values, node.opsets)


def _stand_ins(node: Node, facts: Facts) -> list[Any]:
    """The settings, and in place of the data an array of its shape that takes no memory."""
    source = np.broadcast_to(np.float32(0), facts.shape(node.inputs[0]) or ())
    return [source, *(facts.constants.get(name) for name in node.inputs[1:])]


def _describe(node: Node, facts: Facts) -> None:
    """Work out, from the settings, which elements each result comes from."""
    source = facts.shape("".join(node.inputs[:1])) or ()
    results, name = [tensor.shape or () for tensor in node.results.values()], node.op_type
    is_short = name == "Transpose" and len(source) != len(results[0])
    if is_short or (node.kind == "view" and prod(source) != prod(results[0])):
        raise ConvLabError(f"it cannot turn shape {source} into {results[0]}; correct the model")
    for scale in node.inputs[1:] if name in ("LayerNormalization", "RMSNormalization") else ():
        np.broadcast_to(np.broadcast_to(0, facts.shape(scale) or ()), source)  # or it is invalid
    if node.kind in ("reduction", "normalisation") and name != "GroupNormalization":
        every = range(len(source))
        node.axes = tuple(sorted({every[axis] for axis in _axes(node, every, facts)}))
    elif name == "Slice":
        node.slices = [arithmetic.slices(source, *_stand_ins(node, facts)[1:], **node.attributes)]
    elif name == "Split":
        axis = range(len(source))[node.attributes.get("axis", 0)]
        ends = list(accumulate(shape[axis] for shape in results))
        cuts = (arithmetic.slices(source, [a], [b], [axis]) for a, b in zip([0, *ends], ends))
        node.slices = list(cuts)
    elif node.kind == "shuffle" and name != "Concat":
        node.arrangement = Arrangement(source, *_transposition(node, source), results[0])
    elif name == "Gather" and prod(facts.shape(node.inputs[1]) or ()) <= SMALL:
        size, indices = source[node.attributes.get("axis", 0)], facts.values(node.inputs[1])
        if indices is not None and ((indices < -size) | (indices >= size)).any():
            node.fault = f"an index is out of bounds for an axis of {size}; correct the model"
    elif name == "Dropout" and arithmetic.is_training(*_stand_ins(node, facts)[1:]):
        node.fault = "it is in training mode, and so random; export it for inference"


def _axes(node: Node, every: range, facts: Facts) -> Iterable[int]:
    name, given = node.op_type, node.attributes
    if name.startswith("Reduce"):
        axes = given.get("axes", facts.constants.get("".join(node.inputs[1:]), ()))
        return axes if len(axes) or given.get("noop_with_empty_axes") else every
    if name.startswith(("Global", "Instance")):
        return every[2:]
    if name == "CumSum":
        return np.ravel(facts.constants[node.inputs[1]])
    if name.startswith("Arg"):
        return [given.get("axis", 0)]
    if node.function in (arithmetic.softmax, arithmetic.log_softmax):
        return [given.get("axis", -1)]
    first = 0 if name == "DynamicQuantizeLinear" else 1 if name.endswith("Softmax") else -1
    return every[given.get("axis", first) :]


def _transposition(node: Node, source: Shape) -> tuple[Shape, tuple[int, ...]]:
    """The axes into which the source is split, and their new order."""
    if node.op_type == "Transpose":
        return source, tuple(node.attributes.get("perm", range(len(source))[::-1]))
    (batch, channels, height, width), block = source, node.attributes["blocksize"]
    is_depth_first = node.attributes.get("mode", "DCR") == "DCR"
    if node.op_type == "SpaceToDepth":
        split = (batch, channels, height // block, block, width // block, block)
        return split, (0, 3, 5, 1, 2, 4) if is_depth_first else (0, 1, 3, 5, 2, 4)
    if is_depth_first:
        return (batch, block, block, channels // block**2, height, width), (0, 3, 4, 1, 5, 2)
    return (batch, channels // block**2, block, block, height, width), (0, 1, 4, 2, 5, 3)


def obstacle(node: Node, read: set[str], is_converted: bool) -> str:
    """Why the node cannot run, if it cannot. It drops later results unless they are `read`."""
    if not is_defined(node.proto):
        return "ONNX does not define this operator; export the model without it"
    if node.op_type == "BatchNormalization" and len(node.results) > 1:
        return "it gives statistics too, so it is training; export it for inference"
    if node.function and read.isdisjoint(node.outputs[1:]):
        node.results = dict(list(node.results.items())[:1])
    elif node.function:  # such as MaxPool's indices
        node.kind, node.function = "host", None
    if node.fault:
        return node.fault
    try:
        if node.kind == "host" and not node.function:
            protos.evaluator(node.proto, node.types, node.opsets)
    except RuntimeError:
        return "neither tiles nor ONNX's reference can run this operator"
    reals = REAL_TYPES if is_converted else REAL_TYPES[:2]
    handled, checked = (*INTEGER_TYPES, *reals), node.reads | node.results
    if node.attributes.get("mode") in ("linear", "cubic"):  # runtimes differ on rounding a blend
        handled, checked = reals, {name: checked[name] for name in node.inputs[:1]}
    elif node.is_quantised:
        handled, checked = ("int8", "uint8"), {name: checked[name] for name in node.inputs[:2]}
    for shape, dtype in checked.values():
        if dtype.name not in handled and not (dtype.hasobject and shape is None):  # a sequence
            remedy = 'pass dtype="float"' if is_real(dtype) else "export it in float32"
            return f"it has the type {dtype.name}, which is not handled; {remedy}"
    return ""
