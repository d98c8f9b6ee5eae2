"""A PyTorch module: its layers, from watching one call, and its graph, from PyTorch's exporter.

However a product is written (a layer, `@`, `einsum`, an LSTM), it ends in one of a few kernels.
Watching those is far quicker than exporting, takes any module, and keeps its names and weights.
"""

import ast
import io
import logging
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import onnx
import torch
from torch.export import Dim
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from convlab._support import ConvLabError, one_of, refusals_at
from convlab.conv import Array
from convlab.networks.graph import as_array, failures_at
from convlab.networks.network import Layer, Network, require_layer_count
from convlab.networks.operators import products
from convlab.networks.reading.onnx.inputs import checked_shape
from convlab.networks.reading.onnx.model import Model

PRODUCTS = ("mm", "bmm", "mv", "dot", "vdot")
SUMS = ("addmm", "addmv", "baddbmm", "addbmm")  # these add a product to their first argument
# Any other kernel with such a name hides its products, as may any kernel that is not PyTorch's own.
OPAQUE = re.compile(
    r"conv(?!ert)|linear(?!\dd)|mm(_|$)|matmul|rnn|lstm|gru|attention|transformer|cdist|euclid"
)
OWN_KERNELS = ("aten", "prim", "prims", "profiler", "quantized")
OPSET = 18
BFLOAT16_OPSET = 22  # the first whose convolutions take it
SETTINGS = (type(None), bool, int, float, str)
FAILS = (
    "the module fails on this example ({}); give a tensor, a tuple of arguments or a dict of "
    "keyword arguments that it accepts"
)


def read(module: Any, example: Any, input_shape: Any) -> Network:
    call = Call(module, example, input_shape)
    for name in input_shape if isinstance(input_shape, Mapping) else ():
        one_of("input", name, call.names)
    if call.is_scripted:
        raise ConvLabError("TorchScript hides its calls; give the original module, or export ONNX")
    watcher = Watcher(call)
    with failures_at(watcher.root, FAILS), evaluating(call.module) as undo, Calls(watcher), watcher:
        for name, part in call.module.named_modules():
            undo.enter_context(part.register_forward_pre_hook(partial(watcher.enter, name)))
            undo.enter_context(part.register_forward_hook(watcher.leave))
        call.result(call.inputs)
    notes = tuple(dict.fromkeys(watcher.notes))
    left_out, uncounted = dict(watcher.left_out), tuple(watcher.uncounted)
    return Network(watcher.root, tuple(watcher.layers), notes, left_out, uncounted=uncounted)


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[ExitStack]:
    """Evaluation mode, which leaves statistics alone. The caller may add more to `undo`."""
    was_training = {part: part.training for part in module.modules()}
    # An exported module keeps the mode that it was exported in, and may write to its buffers.
    buffers = [(buffer, buffer.clone()) for buffer in module.buffers() if not is_lazy(buffer)]
    try:
        with suppress(NotImplementedError):
            module.eval()
        with ExitStack() as undo, torch.no_grad():
            yield undo
    finally:
        for part, training in was_training.items():
            part.training = training
        for buffer, before in buffers:
            if not buffer.is_meta and buffer.shape == before.shape and not buffer.equal(before):
                buffer.data.copy_(before)


class Watcher(TorchDispatchMode):
    def __init__(self, call: "Call") -> None:
        super().__init__()
        module, self.root = call.module, type(call.module).__name__
        # An exported module calls no submodules, but its weights still say whose they are.
        named = module.named_parameters() if isinstance(module, torch.fx.GraphModule) else ()
        self.owners = {id(weights): name.rpartition(".")[0] for name, weights in named}
        self.running = [self.root]  # the names of the modules now running, outermost first
        self.layers: list[Layer] = []
        self.notes: list[str] = []
        self.left_out = Counter[str]()
        self.uncounted: list[str] = []
        self.uses = Counter[str]()
        self.first_users: dict[tuple, str] = {}  # of each view of a parameter
        # The inputs, and all that follows from them.
        self.activations = WeakIdKeyDictionary(dict.fromkeys(_tensors_in(call.inputs, set())))
        self.unpadded: tuple[int, ...] = ()  # the input's shape, while padding="same" is at work
        self.inside = ""  # the call that is at work, if it does more than multiply

    def enter(self, name: str, *_: Any) -> None:
        self.running.append(name or self.root)

    def leave(self, *_: Any) -> None:
        self.running.pop()

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict | None = None
    ) -> Any:
        kernel, given = func.overloadpacket.__name__.strip("_"), kwargs or {}
        with self:  # in inference mode, operators arrive before they are broken into kernels
            if (result := func.decompose(*args, **given)) is not NotImplemented:
                return result
        result = func(*args, **given)
        if any(each in self.activations for each in _tensors_in(args, set())):
            self.activations |= dict.fromkeys(_tensors_in(result, set()))
        if kernel == "convolution":
            self.convolution(*args[:9])
        elif kernel in PRODUCTS:
            self.product(*args[:2])
        elif kernel in SUMS:
            self.product(args[1], args[2], args[0], given.get("alpha", 1), given.get("beta", 1))
        elif kernel.startswith("scaled_dot_product"):
            query, key, value = (x.to("meta") for x in args[:3])
            # Several heads of queries may share one of keys.
            query = query.expand(max(len(query), len(key)), *query.shape[1:]).flatten(1, -2)
            query = query.unflatten(1, (key.shape[1], -1))
            keys = key.mT
            scores = query @ keys
            self.activations |= dict.fromkeys([query, keys, scores, value])
            self.product(query, keys)
            self.product(scores, value)
            self.left_out[f"softmax inside {self.inside or kernel}"] += 1
        elif OPAQUE.search(kernel) or func.namespace not in OWN_KERNELS:
            self.uncounted.append(f"{kernel} in {self.running[-1]!r}")
        elif self.inside and (torch.Tag.pointwise in func.tags or "softmax" in kernel):
            self.left_out[f"{kernel} inside {self.inside}"] += 1
        return result

    def convolution(self, data: Any, weights: Any, bias: Any, *rest: Any) -> None:
        keys = ("stride", "padding", "dilation", "transposed", "output_padding", "groups")
        given = (x[0] if isinstance(x, list) and len(x) == 1 else x for x in rest)
        settings = dict(zip(keys, given))
        settings["dtype"], shape = self._type(data), tuple(data.shape)
        if not (is_transposed := settings.pop("transposed")):
            del settings["output_padding"]
        if self.unpadded:
            shape, settings["padding"] = shape[:2] + self.unpadded[2 - len(shape) :], "same"
        name, shapes = self._name(weights), (shape, tuple(weights.shape))
        with refusals_at(name):
            found = products.conv_product(name, *shapes, settings, is_transposed)
        layer = products.with_values(found, _values(weights), _values(bias), self.notes)
        self.add(layer, data, weights)

    def product(
        self, left: Any, right: Any, addend: Any = None, alpha: Any = 1, beta: Any = 1
    ) -> None:
        dtype, shapes = self._type(left), (tuple(left.shape), tuple(right.shape))
        if addend is not None and right.ndim != 2:
            self.notes.append("A term added to a stack of products, or to a vector, is left out.")
            addend = None
        # An activation's values belong to this one example.
        weights = _values(right, alpha) if isinstance(_base(right), torch.nn.Parameter) else None
        found = products.matrix_product(self._name(right), *shapes, dtype)
        layer = products.with_values(found, weights, _values(addend, beta), self.notes)
        self.add(layer, left, right)

    def _type(self, tensor: torch.Tensor) -> str:
        return products.nearest_type(str(tensor.dtype).removeprefix("torch."), self.notes)

    def _name(self, weights: torch.Tensor) -> str:
        name = self.owners.get(id(_base(weights))) or self.running[-1]
        self.uses[name] += 1
        return name + (f"#{self.uses[name]}" if self.uses[name] > 1 else "")

    def add(self, layer: Layer, left: torch.Tensor, right: torch.Tensor) -> None:
        self.layers.append(self.with_weights_marked(layer, left, right))
        require_layer_count(len(self.layers))

    def with_weights_marked(self, layer: Layer, left: torch.Tensor, right: torch.Tensor) -> Layer:
        on_right = right not in self.activations
        is_parameter = isinstance(_base(left), torch.nn.Parameter)
        on_left = left not in self.activations and (is_parameter or not on_right)
        # An axis that was only expanded has a stride of 0.
        count = prod(n for n, stride in zip(left.shape, left.stride()) if stride) if on_left else 0
        first = layer.name
        if isinstance(_base(right), torch.nn.Parameter):  # other tensors' ids may be used again
            axes = sorted(zip(right.stride(), right.shape))  # in any order, as in a transpose
            view = id(_base(right)), right.storage_offset(), *axes
            first = self.first_users.setdefault(view, first)
        shared = "" if first == layer.name else first
        return replace(layer, has_weights=on_right, left_weights=count, shares_with=shared)


class Calls(TorchFunctionMode):
    """Sees what the module's code calls, and so knows some things that the kernels do not."""

    def __init__(self, watcher: Watcher) -> None:
        super().__init__()
        self.watcher = watcher

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        watcher, given, before = self.watcher, kwargs or {}, len(self.watcher.layers)
        name = getattr(func, "__name__", str(func)).partition(".")[0].strip("_")
        watcher.inside = name if re.search("rnn|lstm|gru|attention", name) else ""
        # For "same" with an even kernel, PyTorch pads a copy of the input.
        words = [x for x in (*args, *given.values()) if isinstance(x, str) and "conv" in name]
        watcher.unpadded = tuple(given.get("input", *args[:1]).shape) if "same" in words else ()
        was_fused = torch._C._get_mkldnn_enabled()  # oneDNN does a whole LSTM in one kernel
        torch._C._set_mkldnn_enabled(was_fused and name != "lstm")
        try:
            result = func(*args, **given)
        finally:
            torch._C._set_mkldnn_enabled(was_fused)
        if len(watcher.layers) == before:
            parts = result if isinstance(result, tuple | list) else [result]
            if name != "get" and any(map(torch.is_tensor, parts)):
                watcher.left_out[name] += 1
        elif name in ("linear", "matmul") and len(args) > 1:
            # Kernels get copies of broadcast operands, and some leave the bias to an addition.
            layer, right = watcher.layers[-1], args[1].t() if name == "linear" else args[1]
            shapes, dtype = (tuple(args[0].shape), tuple(right.shape)), layer.params.input_type
            is_weight = name == "linear" or isinstance(_base(right), torch.nn.Parameter)
            weights = _values(right) if is_weight else None
            bias = _values(given.get("bias", [*args, None][2]))
            product = products.matrix_product(layer.name, *shapes, dtype)
            if product.layer.params.macs == layer.params.macs:  # under vmap, a call sees one sample
                whole = products.with_values(product, weights, bias, watcher.notes)
                watcher.layers[-1] = watcher.with_weights_marked(whole, args[0], right)
        return result


def _values(tensor: torch.Tensor | None, factor: float = 1) -> Array | None:
    if tensor is None or tensor.is_meta:
        return None
    wide = torch.promote_types(tensor.dtype, torch.float32)
    return factor * tensor.detach().to("cpu", wide).numpy()


def _base(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor that this one is a view of."""
    return tensor if tensor._base is None else tensor._base


class Call(torch.nn.Module):
    """Takes just the tensors among a module's inputs, in order. Its settings stay fixed."""

    def __init__(self, module: Any, example: Any, input_shape: Any) -> None:
        super().__init__()
        if example is None and (input_shape is None or isinstance(input_shape, Mapping)):
            raise ConvLabError("a module needs an example input, as torch.zeros(1, 3, 8, 8)")
        module = module.module() if isinstance(module, torch.export.ExportedProgram) else module
        self.module, self.has_keywords, self.training = module, isinstance(example, Mapping), False
        self.is_scripted = any(isinstance(x, torch.jit.ScriptModule) for x in module.modules())
        real = (each.dtype for each in module.parameters() if each.is_floating_point())
        self.real_type = next(real, torch.float32)
        if not self.has_keywords:
            example = torch.zeros((), dtype=self.real_type) if example is None else example
            arrays = example if isinstance(example, tuple) else (example,)
            example = {f"input{number or ''}": array for number, array in enumerate(arrays)}
        self.inputs = dict(example)
        self.names = [name for name, given in example.items() if not isinstance(given, SETTINGS)]
        if input_shape is not None:
            self._resize(input_shape)

    def _resize(self, input_shape: Any) -> None:
        """The example's values are repeated, so that tokens and masks stay valid."""
        tensors = self.tensors()
        if not isinstance(input_shape, Mapping):  # it is for the first, and any others of its shape
            first = tensors[self.names[0]].shape
            input_shape = {name: input_shape for name, x in tensors.items() if x.shape == first}
        for name in tensors.keys() & input_shape.keys():
            shape, values = checked_shape(name, input_shape[name]), tensors[name].flatten()
            self.inputs[name] = values[torch.arange(prod(shape)) % len(values)].reshape(shape)

    def tensors(self) -> dict[str, torch.Tensor]:
        """NumPy's float64 is seldom meant, so real numbers take the type of the weights."""
        given = {key: torch.tensor(as_array(key, self.inputs[key]).copy()) for key in self.names}
        reals = (key for key in given if given[key].is_floating_point())
        return given | {key: given[key].to(self.real_type) for key in reals}

    def result(self, given: dict[str, Any]) -> Any:
        return self.module(**given) if self.has_keywords else self.module(*given.values())

    def forward(self, *tensors: torch.Tensor) -> Any:
        return tuple(_tensors_in(self.result(self.inputs | dict(zip(self.names, tensors))), set()))

    def train(self, mode: bool = True) -> "Call":
        return self  # the exporters would change the user's module, or fail on an exported one


def _tensors_in(result: Any, seen: set[int]) -> Iterator[torch.Tensor]:
    """The exporter takes only containers that it knows, and so no language model's cache."""
    if isinstance(result, torch.Tensor):
        yield result
    elif id(result) not in seen and not callable(result):
        seen.add(id(result))
        parts = result.values() if isinstance(result, Mapping) else result
        if not isinstance(result, Mapping | tuple | list):
            parts = getattr(result, "__dict__", {}).values()
        for part in parts:
            yield from _tensors_in(part, seen)


def export(module: Any, example: Any, any_batch: bool, input_shape: Any) -> Model:
    """The module as an ONNX model, with the example under its names for the inputs."""
    call = Call(module, example, input_shape)
    tensors = call.tensors()
    first = next(iter(tensors.values()), torch.zeros(())).shape[:1]
    batched = [name for name, x in tensors.items() if any_batch and first and x.shape[:1] == first]
    if first == (1,):  # the exporter takes a size of 1 for a fixed one
        tensors |= {name: torch.cat([tensors[name]] * 2) for name in batched}
    arguments = tuple(map(torch.clone, tensors.values()))  # a module may write to what it is given
    try:
        # The exporters report at length on their own affairs.
        with evaluating(call.module) as undo, warnings.catch_warnings(action="ignore"):
            undo.callback(logging.disable, logging.root.manager.disable)
            logging.disable(logging.WARNING)
            if any(map(is_lazy, call.parameters())):
                call(*arguments)
            try:
                model = _exported(call, arguments, batched)
            except Exception:
                call(*arguments)  # the module's own errors are plainer than the exporter's
                raise
    except ImportError as error:
        raise ConvLabError(f"exporting a module needs convlab[torch] installed ({error})") from None
    except Exception as error:  # a module may raise anything
        if batched and first == (1,):  # it may take no other batch, as with `x.view(1, -1)`
            return export(module, example, False, input_shape)
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ConvLabError(
            f"the module fails on these inputs, or PyTorch cannot export it ({cause}); give inputs "
            "that it accepts, or export it yourself with torch.onnx.export"
        ) from error
    for node in model.graph.node:
        node.name = _path(node) or node.name
    inputs = {value.name: tensors[value.name] for value in model.graph.input}
    return Model(type(module).__name__, model, inputs, is_exported=True)


def _exported(call: Call, arguments: tuple, batched: list[str]) -> onnx.ModelProto:
    opset = BFLOAT16_OPSET if call.real_type == torch.bfloat16 else OPSET
    settings: dict[str, Any] = {"input_names": call.names, "opset_version": opset}
    if call.is_scripted:
        file: Any = io.BytesIO()  # only the older exporter takes TorchScript, and only as a trace
        axes = {name: {0: "batch"} for name in batched}
        traced = torch.jit.trace(call, arguments, check_trace=False)
        torch.onnx.export(traced, arguments, file, dynamo=False, dynamic_axes=axes, **settings)
        return onnx.load_model_from_string(file.getvalue())
    if batched:
        sizes = tuple({0: Dim.AUTO} if name in batched else {} for name in call.names)
        settings["dynamic_shapes"] = (sizes,)
    program: Any = torch.onnx.export(call, arguments, dynamo=True, verbose=False, **settings)
    # Where the module has fixed its batch, as `len(x)` does, the exporter still calls it symbolic.
    ranges, model = program.exported_program.range_constraints.items(), program.model_proto
    fixed = {str(symbol): int(span.lower) for symbol, span in ranges if span.lower == span.upper}
    for size in (size for value in model.graph.input for size in value.type.tensor_type.shape.dim):
        if size.dim_param in fixed:
            size.dim_value = fixed[size.dim_param]
    return model


def _path(node: onnx.NodeProto) -> str:
    """The name of the submodule that made this node, such as layer1.0.conv1."""
    notes = {entry.key: entry.value for entry in node.metadata_props}
    scopes = ast.literal_eval(notes.get("pkg.torch.onnx.name_scopes", "[]"))
    path = "".join(scopes[-2:-1])
    if scopes and node.op_type.startswith("Conv") and node.input[1].endswith(".weight"):
        # A convolution that has absorbed a batch normalisation has taken on its scope too.
        path = node.input[1].removesuffix(".weight")
    path = path.removeprefix("module").removeprefix(".")
    return f"{path}/{node.op_type}" if path else node.name.removeprefix("/module")
