"""Read a PyTorch module by running it once and watching which functions it calls.

Watching calls, not submodules, also finds `F.conv2d` and `a @ b` written in a `forward` method.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from convlab._support.errors import ConvLabError, refusals_at
from convlab.networks.network import Layer, Network, require_layer_count
from convlab.networks.reading.operators import (
    Operand,
    column_bias,
    conv_layer,
    matmul_layer,
    nearest_type,
)

# The arguments of each function that is a layer, in order.
_CONV = ("input", "weight", "bias", "stride", "padding", "dilation", "groups")
_TRANSPOSED = (*_CONV[:5], "output_padding", "groups", "dilation")
_GENERAL = (*_CONV[:6], "transposed", "output_padding", "groups")
ARGUMENTS = {
    **{f"conv{rank}d": _CONV for rank in (1, 2, 3)},
    **{f"conv_transpose{rank}d": _TRANSPOSED for rank in (1, 2, 3)},
    **dict.fromkeys(["convolution", "_convolution"], _GENERAL),
    **dict.fromkeys(["matmul", "__matmul__", "linalg_matmul"], ("input", "other")),
    **dict.fromkeys(["mm", "bmm"], ("input", "mat2")),
    "__rmatmul__": ("other", "input"),
    "mv": ("input", "vec"),
    "linear": ("input", "weight", "bias"),
    # These add a product to their first argument.
    **dict.fromkeys(["addmm", "addmm_"], ("addend", "mat1", "mat2")),
    **dict.fromkeys(["baddbmm", "baddbmm_"], ("addend", "batch1", "batch2")),
    **dict.fromkeys(["addmv", "addmv_"], ("addend", "mat", "vec")),
}
# PyTorch lets the first argument go by any of these names, and NumPy's serve for the second.
_ALIASES = {"self": 0, "input": 0, "x": 0, "a": 0, "x1": 0, "x2": 1}


def read(module: torch.nn.Module, example: Any) -> Network:
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise ConvLabError("TorchScript hides its calls; give the original module, or export ONNX")
    watcher = Watcher(type(module).__name__, module)
    hooks = [hook for name, part in module.named_modules() for hook in watcher.track(name, part)]
    try:
        with evaluating(module), torch.no_grad(), watcher:
            if isinstance(example, Mapping):
                module(**example)
            else:
                module(*(example if isinstance(example, tuple) else (example,)))
    except ConvLabError:
        raise
    except Exception as error:  # a module may raise anything
        raise ConvLabError(
            f"the module fails on this example ({error}); give a tensor, a tuple of arguments or "
            "a dict of keyword arguments that it accepts"
        ) from error
    finally:
        for hook in hooks:
            hook.remove()
    notes = tuple(dict.fromkeys(watcher.notes))
    return Network(watcher.root, tuple(watcher.layers), notes, dict(watcher.left_out))


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Evaluation mode for a while, so that a run leaves batch normalisation's statistics alone."""
    was_training = {part: part.training for part in module.modules()}
    # An exported module keeps the mode that it was exported in, and may write to its buffers.
    buffers = [(buffer, buffer.clone()) for buffer in module.buffers() if not is_lazy(buffer)]
    try:
        with suppress(NotImplementedError):
            module.eval()
        yield
    finally:
        for part, training in was_training.items():
            part.training = training
        for buffer, before in buffers:
            if not buffer.is_meta and buffer.shape == before.shape and not buffer.equal(before):
                buffer.data.copy_(before)


class Watcher(torch.overrides.TorchFunctionMode):
    def __init__(self, root: str, module: torch.nn.Module) -> None:
        super().__init__()
        self.root = root
        # An exported module calls no submodules, but its weights still say whose they are.
        named = module.named_parameters() if isinstance(module, torch.fx.GraphModule) else ()
        self.owners = {id(weights): name.rpartition(".")[0] for name, weights in named}
        self.running = [root]  # the names of the modules now running, outermost first
        self.layers: list[Layer] = []
        self.notes: list[str] = []
        self.left_out = Counter[str]()
        self.uses = Counter[str]()

    def track(self, name: str, module: torch.nn.Module) -> list[Any]:
        def enter(*_: Any) -> None:
            self.running.append(name or self.root)

        def leave(*_: Any) -> None:
            self.running.pop()

        return [module.register_forward_pre_hook(enter), module.register_forward_hook(leave)]

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        function = getattr(func, "__name__", str(func)).partition(".")[0]  # less its overload
        if function in ARGUMENTS:
            names = ARGUMENTS[function]
            given = dict(zip(names, args))
            for key, value in (kwargs or {}).items():
                given[names[_ALIASES[key]] if key in _ALIASES and key not in names else key] = value
            with refusals_at(self.running[-1]):
                self.layers.append(self._layer(function, given, result))
            require_layer_count(len(self.layers))
        elif function != "__get__" and _holds_tensor(result):
            self.left_out[function.strip("_")] += 1
        return result

    def _layer(self, function: str, given: dict[str, Any], result: torch.Tensor) -> Layer:
        first, second = (given[key] for key in ARGUMENTS[function]["addend" in given :][:2])
        first, second = (second, first) if function == "__rmatmul__" else (first, second)
        name = self.owners.get(id(_base(second))) or self.running[-1]
        self.uses[name] += 1
        name += f"#{self.uses[name]}" if self.uses[name] > 1 else ""
        dtype = nearest_type(_type(result), self.notes)  # under autocast, not that of the operands
        if "conv" in function:
            is_transposed = given.get("transposed", "transpose" in function)
            return _convolution(name, given, dtype, is_transposed)
        left, right = _operand(first), _operand(second, given.get("alpha", 1))
        if function == "linear":
            right = _operand(second, is_weight=True).transposed()
        addend = given.get("addend", given.get("bias"))
        if function.startswith(("addmv", "baddbmm")) and addend is not None:
            self.notes.append(f"The term that {function.strip('_')} adds is left out.")
            addend = None
        layer = matmul_layer(name, left, right, dtype)
        term = None if addend is None else _operand(addend, given.get("beta", 1), is_weight=True)
        return replace(layer, bias=column_bias(layer.params, term, self.notes))


def _convolution(name: str, given: dict[str, Any], dtype: str, transposed: bool) -> Layer:
    data, weights = _operand(given["input"]), _operand(given["weight"], is_weight=True)
    if len(data.shape) < len(weights.shape):  # PyTorch lets a single sample go without a batch
        data = data._replace(shape=(1, *data.shape))
    bias = None if given.get("bias") is None else _operand(given["bias"], is_weight=True)
    settings = {"groups": given.get("groups", 1), "dtype": dtype}
    for key in given.keys() & {"stride", "padding", "dilation", *["output_padding"] * transposed}:
        value = given[key]
        settings[key] = value[0] if isinstance(value, list | tuple) and len(value) == 1 else value
    return conv_layer(name, data, weights, bias, settings, transposed)


def _operand(tensor: torch.Tensor, factor: float = 1, is_weight: bool = False) -> Operand:
    """Values are copied only for weights: an activation's belong to this one example."""
    operand = Operand(tuple(tensor.shape), _type(tensor))
    if tensor.is_meta or not (is_weight or isinstance(_base(tensor), torch.nn.Parameter)):
        return operand
    wide = torch.promote_types(tensor.dtype, torch.float32)
    return operand._replace(values=factor * tensor.detach().to("cpu", wide).numpy())


def _base(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor that this one is a view of."""
    return tensor if tensor._base is None else tensor._base


def _type(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _holds_tensor(result: Any) -> bool:
    return any(map(torch.is_tensor, result if isinstance(result, tuple | list) else [result]))
