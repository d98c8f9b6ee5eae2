"""ONNX's Conv, ConvTranspose, Gemm and MatMul, and PopART's MultiConv, as layers."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from operator import mul
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from convlab._support import ConvLabError, whole_number
from convlab._support.validation import Count, Flag, Positive, validate
from convlab.conv import Array, ConvParams, Pair, Shape
from convlab.conv.params import per_axis, positive
from convlab.networks.graph import Node
from convlab.networks.network import Layer
from convlab.networks.operators import products, protos
from convlab.networks.reading.onnx.tensors import Facts

# A plain Conv gives one value where a MultiConv gives a list.
AsList = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
# ONNX stores 0.6 in 32 bits, as 0.6000000238.
Rounded = Annotated[float, AfterValidator(lambda share: round(share, 6))]
Word = Annotated[str, AfterValidator(str.lower)]


class Attributes(BaseModel):
    """Every attribute of these operators, with its default. An empty list stands for a default."""

    auto_pad: Literal["", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"] = "NOTSET"
    group: Positive = 1
    kernel_shape: list[Count] = []
    strides: list[Positive] = []
    dilations: list[Positive] = []
    pads: list[int] = []
    output_padding: list[Count] = []
    output_shape: list[int] = []
    alpha: float = 1
    beta: float = 1
    transpose_left: int = Field(0, alias="transA")
    transpose_right: int = Field(0, alias="transB")
    # PopART's.
    count: Count | None = Field(None, alias="numConvs")
    input_dilations: list[int] = Field([], alias="inDilations")
    output_pads: list[int] = Field([], alias="outPads")
    memory: Annotated[list[Rounded], AsList] = Field([], alias="__available_memory")
    partials: Annotated[list[Word], AsList] = Field([], alias="__partials_type")
    dithering: Annotated[list[Flag], AsList] = Field([], alias="__enable_conv_dithering")
    plan_type: Word | None = Field(None, alias="planType")
    reserved_tiles: Count | None = Field(None, alias="perConvReservedTiles")
    cycle_back_off: Rounded | None = Field(None, alias="cycleBackOff")

    def options(self, index: int, count: int) -> dict[str, Any]:
        """The planner options of one convolution among `count`, under PopLibs' keys."""
        lists: dict[str, list[Any]] = {
            # To PopLibs, 0 asks for the least memory.
            "availableMemoryProportion": [share or "least" for share in self.memory],
            "partialsType": self.partials,
            "enableConvDithering": self.dithering,
        }
        return {key: _of_length(key, each, count)[index] for key, each in lists.items() if each}

    def shared_options(self) -> dict[str, Any]:
        shared = {"plan_type", "reserved_tiles", "cycle_back_off"}
        return self.model_dump(include=shared, by_alias=True, exclude_none=True)


def read_attributes(node: Node) -> Attributes:
    return validate(Attributes, protos.attributes(node.unwrapped.plain), "attributes")


def multiplications(node: Node, facts: Facts) -> list[products.Multiplication]:
    """Inputs come as (data, weights, bias), and a MultiConv has several such triples."""
    given, found = read_attributes(node), []
    triples = [(*node.inputs[at : at + 3], "", "")[:3] for at in range(0, len(node.inputs), 3)]
    if not triples or not all(data and weights for data, weights, _ in triples):
        raise ConvLabError("it needs two inputs, but one is missing; export the model again")
    shapes = [[facts.shape(name) or () for name in triple] for triple in triples]
    is_multi = node.op_type == "MultiConv"
    parts = _parts(given, shapes) if is_multi else [given]
    rows = zip(triples, shapes, parts, node.unwrapped.plain.output, strict=True)
    for index, (names, (data, weights, addend), own, output) in enumerate(rows):
        name = f"{node.name}[{index}]" if is_multi else node.name
        dtype = products.nearest_type(node.reads[names[0]].dtype.name, [])
        if "Conv" in node.op_type:
            product = _conv(name, data, weights, own, dtype, node.op_type == "ConvTranspose")
            due: Shape = product.layer.params.bias_shape
            is_right = addend == due
        else:
            if node.op_type == "Gemm" and (len(data), len(weights)) != (2, 2):
                raise ConvLabError(f"Gemm needs two matrices, not shapes {data} and {weights}")
            turned = given.transpose_left, given.transpose_right
            product = products.matrix_product(name, data, weights, dtype, turned)
            due = product.restore.shape
            is_right = len(addend) < 3 and all(a in (1, b) for a, b in zip(addend[::-1], due[::-1]))
        if names[2] and not is_right:
            raise ConvLabError(f"the bias has shape {addend}, but needs {due}")
        if node.is_quantised and not node.unwrapped.operands[0].scale:  # its sums must be exact
            product = product.with_exact_base(_real(node, names[1], facts))
        layer = replace(product.layer, options=given.options(index, len(triples)))
        found.append(product._replace(layer=layer, names=names, output=output))
    return found


class Origins:
    """Tells weights from activations. It must `follow` the nodes in order."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.fixed = set(facts.constants)  # and products of those, which are never folded
        self.activations: set[str] = set()  # those that went into a layer, or follow from one
        self.first_users: dict[str, str] = {}  # of each tensor of weights

    def follow(self, node: Node) -> None:
        if self.fixed.issuperset(node.reads):
            self.fixed.update(node.results)
        elif node.multiplications or not self.activations.isdisjoint(node.reads):
            self.activations.update(node.results)

    def with_weights_marked(self, layer: Layer, node: Node, left: str, right: str) -> Layer:
        """Weights may also be inputs of the model. If either operand could be, the right one is."""
        is_matrix_product = "Conv" not in node.op_type

        def may_be_weights(name: str) -> bool:
            is_stack = is_matrix_product and prod((self.facts.shape(name) or ())[:-2]) > 1
            return not (is_stack or name in self.activations)

        on_left, on_right = left in self.fixed, right in self.fixed
        if on_left and on_right:  # as among learned queries, where only what is stored counts
            on_left, on_right = left in self.facts.constants, right in self.facts.constants
        elif not (on_left or on_right):
            on_right = may_be_weights(right)
            on_left = is_matrix_product and not on_right and may_be_weights(left)
        self.activations |= {right if on_left else left} - self.fixed
        count = prod(self.facts.shape(left) or ()) if on_left else 0
        shared = self.first_users.get(right, "") * on_right
        self.first_users.setdefault(right, layer.name)
        return replace(layer, has_weights=on_right, left_weights=count, shares_with=shared)


def layer_of(node: Node, product: products.Multiplication, facts: Facts, notes: list[str]) -> Layer:
    """With its real weights and bias, where they are known. Gemm's factors go into them."""
    products.nearest_type(node.reads[product.names[0]].dtype.name, notes)
    given = read_attributes(node)
    if set(given.input_dilations) - {1} or any(given.output_pads):
        notes.append("MultiConv's inDilations and outPads are ignored, as PopART ignores them.")
    factors = zip(product.names[1:], (given.alpha, given.beta))
    weights, addend = (_real(node, name, facts, factor) for name, factor in factors)
    return products.with_values(product, weights, addend, notes)


def _real(node: Node, name: str, facts: Facts, factor: float = 1) -> Array | None:
    values = facts.values(name)
    if values is not None and node.is_quantised:
        try:
            values = node.unwrapped.real(node.inputs.index(name), facts.constants)
        except KeyError:  # a scale is known only once the model runs
            return None
    if values is not None and not np.issubdtype(values.dtype, np.number):
        values = values.astype(np.float32)  # bfloat16 and FP8, which NumPy does not know
    return values if values is None or factor == 1 else factor * values.astype(np.float64)


def _conv(
    name: str, data: Shape, weights: Shape, given: Attributes, dtype: str, transposed: bool
) -> products.Multiplication:
    rank = max(len(weights) - 2, 0)
    if given.kernel_shape and tuple(given.kernel_shape) != weights[2:]:
        raise ConvLabError(
            f"kernel_shape is {given.kernel_shape}, but the weights have shape {weights}; "
            "make them agree"
        )
    pads = _of_length("pads", given.pads or [0] * 2 * rank, 2 * rank)
    is_automatic = given.auto_pad not in ("", "NOTSET")
    settings = {
        "groups": given.group,
        "stride": per_axis("strides", given.strides or 1, rank, positive),
        "dilation": per_axis("dilations", given.dilations or 1, rank, positive),
        # ONNX lists every lower pad, and then every upper one.
        "padding": given.auto_pad if is_automatic else list(zip(pads[:rank], pads[rank:])),
        "dtype": dtype,
    }
    if transposed:
        extras = per_axis("output_padding", given.output_padding or 0, rank, whole_number)
        settings["output_padding"] = extras
    if transposed and (given.output_shape or given.auto_pad.startswith("SAME")):
        whole = products.conv_product("", data, weights, settings | {"padding": 0}, transposed)
        settings["padding"] = _crops(whole.layer.params, given)
    return products.conv_product(name, data, weights, settings, transposed)


def _crops(uncropped: ConvParams, given: Attributes) -> list[Pair]:
    """The padding that crops a transposed layer's output to `output_shape`, or else to SAME."""
    whole = uncropped.output_field
    # SAME means input x stride. As in onnxruntime, an output that is already shorter stays so.
    same = map(min, whole, map(mul, uncropped.field, uncropped.input_dilation))
    has_batch = len(given.output_shape) == len(whole) + 2
    wanted = given.output_shape[2 * has_batch :] or list(same)
    _of_length("output_shape", wanted, len(whole))
    totals = [size - target for size, target in zip(whole, wanted)]
    # An output that is longer than the whole grows at the upper end.
    lowers = [max(total + (given.auto_pad != "SAME_UPPER"), 0) // 2 for total in totals]
    return [(lower, total - lower) for lower, total in zip(lowers, totals)]


def _parts(given: Attributes, shapes: Sequence[Sequence[Shape]]) -> list[Attributes]:
    """Each list of a MultiConv covers all its convolutions, and it does not state their groups."""
    if given.count not in (None, len(shapes)):
        raise ConvLabError(f"numConvs is {given.count}, but there are inputs for {len(shapes)}")
    ends = np.cumsum([len(data) - 2 for data, *_ in shapes]).tolist()
    parts = [{"group": max(x[1] // max(w[1], 1), 1)} for x, w, _ in shapes]
    for key, width in {"strides": 1, "dilations": 1, "pads": 2}.items():  # entries for each axis
        if values := getattr(given, key):
            _of_length(key, values, width * ends[-1])
            for part, start, end in zip(parts, [0, *ends], ends):
                part[key] = values[width * start : width * end]
    return [Attributes.model_construct(None, **part) for part in parts]


def _of_length(key: str, values: list[Any], length: int) -> list[Any]:
    if len(values) != length:
        raise ConvLabError(f"{key} has {len(values)} entries, but needs {length}; correct it")
    return values
