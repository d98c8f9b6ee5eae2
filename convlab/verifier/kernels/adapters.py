"""Let kernels with PyTorch's, JAX's or ONNX's signature be called as `kernel(params, a, b)`.

The three adapters are classes that are used as functions are, and so are named like `partial`.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np

from convlab._support import ConvLabError, one_of
from convlab.conv import TENSORS, Array, ConvParams, Pair
from convlab.conv.frameworks import transposed_padding
from convlab.verifier.cases import Promise, uses
from convlab.verifier.cases.case import detached, keywords_of
from convlab.verifier.cases.layers import PADDING_WORDS, has_padding, listed, net_padding, spans
from convlab.verifier.cases.memory import from_channels_last, in_buffer, placed, to_channels_last
from convlab.verifier.cases.promises import Adapter

NUMBERS = "numbers"
_NO_FRAMEWORK_HAS = ("input_truncation", "input_flip", "kernel_truncation", "kernel_padding")
# The keywords that a function may do without, and what leaving each out means on every axis.
_DEFAULTS = {
    **dict.fromkeys(("padding", "pads", "output_padding"), 0),
    **dict.fromkeys(("stride", "strides", "groups", "group", "feature_group_count"), 1),
    **dict.fromkeys(("dilation", "dilations", "lhs_dilation", "rhs_dilation"), 1),
    "auto_pad": "VALID",
}


@dataclass(eq=False)
class Framework(Adapter):
    function: Callable[..., Any]
    _: KW_ONLY
    transposed: bool = False
    channels_last: bool = False
    padding: str | Sequence[str] = NUMBERS
    words: ClassVar[Sequence[str]]  # that the framework has for padding
    dilates_input = has_hwio = False

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ConvLabError(f"the kernel must be a function, not {self.function!r:.60}")
        forms = NUMBERS, *self.words
        self.padding = listed("padding", self.padding, partial(one_of, known=forms))
        self.last_call: dict[str, tuple] = {}

    def __call__(self, params: ConvParams, *operands: Array, **keywords: Any) -> Array:
        self.skip_inexpressible(params)
        settings = _taken_by(self.function, self.settings(params))
        if self.promise.padding_mode != "zeros" and "padding_mode" in keywords_of(self.function):
            settings["padding_mode"] = self.promise.padding_mode
        *given, wanted = TENSORS[self.promise.operation]
        views, buffer = keywords.pop("views", ["dense"] * 3), keywords.pop("out", None)
        tensors = {
            tensor: self.reused(tensor, values, placed(self.laid_out(tensor, values), view))
            for tensor, values, view in zip([*given, "bias"], operands, views)
        }
        before = {tensor: values.copy() for tensor, values in tensors.items()}
        if wanted != "output":  # a gradient does not depend on the value it is taken at
            zeros = np.zeros(getattr(params, f"{wanted}_shape"), operands[0].dtype)
            tensors[wanted] = placed(self.laid_out(wanted, zeros), "dense")
        if buffer is not None:
            keywords["out"] = placed(self.laid_out(wanted, buffer), "dense")
        result = self.run(tensors, wanted, settings | keywords)
        for operand, (tensor, values) in zip(operands, before.items()):
            if values.tobytes() != tensors[tensor].tobytes():
                operand[...] = operand == 0  # the function had a copy, so pass the damage on
        if buffer is not None:
            buffer[...] = self.restored(params, wanted, keywords["out"])
            result = keywords["out"] if result is None else result
        return self.restored(params, wanted, np.asarray(result))

    def reused(self, name: str, source: Array, copy: Any) -> Any:
        """An array that comes again reaches the function in the same copy, refilled."""
        last_source, last_copy = self.last_call.get(name, (None, None))
        if last_source is source:
            last_copy[...] = copy
            return last_copy
        self.last_call[name] = source, copy
        return copy

    def skip_inexpressible(self, params: ConvParams) -> None:
        name = getattr(getattr(self.function, "func", self.function), "__name__", "")
        rank = re.search(r"conv(?:_?transpose)?_?(\d)d", name.lower())
        skip_if(rank and int(rank[1]) != params.rank, f"{params.rank}-D layers")
        others = ["stride"] if self.transposed else ["input_dilation"] * (not self.dilates_input)
        for name in (*_NO_FRAMEWORK_HAS, "output_padding", *others):
            skip_if(uses(params, name), name.replace("_", " "))
        skip_if(set(params.kernel_flip) - {self.transposed}, "a kernel flipped the other way")

    def settings(self, params: ConvParams) -> dict[str, Any]:
        raise NotImplementedError

    def run(self, tensors: dict[str, Array], wanted: str, settings: dict[str, Any]) -> Any:
        raise NotImplementedError

    def word(self, params: ConvParams, known: Sequence[str]) -> str:
        """The first of the function's ways to give padding that describes this layer."""
        for word in self.padding:
            if word == NUMBERS or (word in known and has_padding(params, word, self.transposed)):
                return word
        raise NotImplementedError(f"padding other than {', '.join(self.padding)}")

    def laid_out(self, tensor: str, values: Array) -> Array:
        if tensor == "weights" and self.transposed:
            values = values.swapaxes(1, 2)
        if self.channels_last:
            values = to_channels_last(tensor, values)
        if tensor == "weights":
            values = values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
            values = np.moveaxis(values, 0, -1) if self.channels_last and self.has_hwio else values
        return values

    def restored(self, params: ConvParams, tensor: str, values: Array) -> Array:
        if tensor == "weights":
            values = np.moveaxis(values, -1, 0) if self.channels_last and self.has_hwio else values
            values = values.reshape(params.groups, len(values) // params.groups, *values.shape[1:])
        if self.channels_last and values.ndim > 2:
            values = from_channels_last(tensor, values)
        return values.swapaxes(1, 2) if tensor == "weights" and self.transposed else values

    def strides(self, params: ConvParams) -> tuple[int, ...]:
        return params.input_dilation if self.transposed else params.stride

    def pads_and_extras(self, params: ConvParams) -> tuple[list[Pair], list[int]]:
        """`padding` and `output_padding` in numbers, as PyTorch and ONNX mean them."""
        pads, extras = net_padding(params), [0] * params.rank
        for axis, span in enumerate(spans(params) if self.transposed else ()):
            stride = params.input_dilation[axis]
            pads[axis], extras[axis] = transposed_padding(span, pads[axis], stride)
        skip_if(any(min(pair) < 0 for pair in pads), "negative padding")
        skip_if(any(map(int.__ge__, extras, params.input_dilation)), "output_padding this large")
        return pads, extras


def _taken_by(function: Callable[..., Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Leave out the keywords that the function lacks, and skip a case that needs one."""
    parameters = keywords_of(function)
    if not parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return settings
    lacked = [name for name in settings if name in _DEFAULTS and name not in parameters]
    for name in lacked:
        skip_if(any(value != _DEFAULTS[name] for value in np.ravel(settings[name])), name)
    lacked += ["kernel_shape"] * ("kernel_shape" not in parameters)  # the weights say as much
    return {name: value for name, value in settings.items() if name not in lacked}


def skip_if(condition: object, what: str) -> None:
    if condition:
        raise NotImplementedError(f"the signature cannot express {what}")


@dataclass(eq=False, kw_only=True)
class torch_kernel(Framework):
    """Adapt a function that is called like `torch.nn.functional.conv2d` or `conv_transpose2d`.

    Gradients come from autograd, or with `autograd=False` the function is called like
    `torch.nn.grad.conv2d_input` or `conv2d_weight`. The device "numpy" passes NumPy arrays.
    `padding` lists the forms to give padding in, best first: "numbers", "same", "valid", "causal".
    """

    device: Any = "cpu"
    autograd: bool = True
    words = "same", "valid", "causal"

    def bound(self, promise: Promise) -> Self:
        if promise.operation != "forward" and self.autograd and self.device == "numpy":
            raise ConvLabError(
                "autograd cannot see through NumPy arrays; choose a device of PyTorch's, or give "
                "the gradient's own function with autograd=False"
            )
        if promise.operation != "forward" and self.autograd and promise.out:
            raise ConvLabError("autograd takes no out=; leave it out, or use autograd=False")
        return super().bound(promise)

    def settings(self, params: ConvParams) -> dict[str, Any]:
        # PyTorch has no words for a transposed layer's padding, and no "same" with a stride.
        known = ["valid", "causal"] + ["same"] * (not uses(params, "stride"))
        settings: dict[str, Any] = {"stride": self.strides(params)}
        settings["padding"] = self.word(params, () if self.transposed else known)
        if settings["padding"] == NUMBERS:
            pads, extras = self.pads_and_extras(params)
            skip_if(any(lower != upper for lower, upper in pads), "uneven padding")
            settings["padding"] = tuple(lower for lower, _ in pads)
            settings |= {"output_padding": tuple(extras)} if self.transposed else {}
        return settings | {"dilation": params.kernel_dilation, "groups": params.groups}

    def run(self, tensors: dict[str, Array], wanted: str, settings: dict[str, Any]) -> Any:
        if self.device == "numpy":
            return self.call(tensors, wanted, settings)
        torch = import_module("torch")
        arrays = tensors | ({"out": settings["out"]} if "out" in settings else {})
        theirs = {
            name: self.reused(f"{name} tensor", values, self.tensor(values))
            for name, values in arrays.items()
        }
        settings = settings | ({"out": theirs["out"]} if "out" in settings else {})
        if wanted != "output" and self.autograd:
            theirs[wanted].requires_grad_()
            output = self.call(theirs, "output", settings)
            (result,) = torch.autograd.grad(output, theirs[wanted], theirs["output"])
        else:
            result = self.call(theirs, wanted, settings)
        for name, tensor in theirs.items():
            if not np.array_equal(now := detached(tensor), arrays[name].astype(float), True):
                arrays[name][...] = now
        # NumPy may have had a copy of the last result, so pass on what this call did to it.
        kept, copy = self.last_call.get("result", (None, None))
        if torch.is_tensor(kept) and isinstance(copy, np.ndarray) and kept.shape == copy.shape:
            copy[...] = detached(kept)
        self.last_call["result"] = result, (values := detached(result))
        return values

    def tensor(self, view: Array) -> Any:
        """A tensor on the device, which lies in its storage as the view does in its buffer."""
        torch = import_module("torch")
        buffer, strides, offset = in_buffer(view)
        dtype = getattr(torch, view.dtype.name)
        flat = torch.from_numpy(buffer.astype(np.float64)).to(self.device, dtype)
        return flat.as_strided(view.shape, strides, offset) if view.size else flat.view(view.shape)

    def call(self, tensors: dict[str, Any], wanted: str, settings: dict[str, Any]) -> Any:
        if wanted == "output":
            bias = [tensors["bias"]] if "bias" in tensors else []
            return self.function(tensors["input"], tensors["weights"], *bias, **settings)
        given = tensors | {wanted: tuple(tensors[wanted].shape)}
        return self.function(given["input"], given["weights"], tensors["output"], **settings)


@dataclass(eq=False, kw_only=True)
class jax_kernel(Framework):
    """Adapt a function that is called like `jax.lax.conv_general_dilated` or `conv_transpose`.

    Gradients come from `jax.vjp`. The device "numpy" passes NumPy arrays.
    """

    device: Any = None
    words = PADDING_WORDS
    dilates_input = has_hwio = True

    def settings(self, params: ConvParams) -> dict[str, Any]:
        skip_if(params.rank > 3, "more than 3 axes")
        field = "DHW"[3 - params.rank :]
        data, weights = (
            (f"N{field}C", f"{field}IO") if self.channels_last else (f"NC{field}", f"OI{field}")
        )
        settings: dict[str, Any] = {"dimension_numbers": (data, weights, data)}
        settings["rhs_dilation"] = params.kernel_dilation
        if self.transposed:
            skip_if(params.groups > 1, "groups in a transposed layer")
            settings |= {"strides": params.input_dilation, "transpose_kernel": True}
            # JAX's transposed VALID grows the output when the stride is larger than the kernel.
            fits = all(map(int.__ge__, spans(params), params.input_dilation))
            known = ["same"] + ["valid"] * fits
        else:
            settings |= {"window_strides": params.stride, "lhs_dilation": params.input_dilation}
            settings["feature_group_count"] = params.groups
            known = [] if uses(params, "input_dilation") else list(PADDING_WORDS)
        word = self.word(params, known)
        return settings | {"padding": net_padding(params) if word == NUMBERS else word.upper()}

    def bound(self, promise: Promise) -> Self:
        if promise.operation != "forward" and self.device == "numpy":
            raise ConvLabError("JAX cannot differentiate NumPy code; choose a device of JAX's")
        if (promise.strided or promise.out) and self.device != "numpy":
            raise ConvLabError(
                "JAX's arrays are never views and cannot be filled; leave out strided and out, or "
                'use device="numpy"'
            )
        return super().bound(promise)

    def run(self, tensors: dict[str, Array], wanted: str, settings: dict[str, Any]) -> Any:
        def call(values: dict[str, Any]) -> Any:
            bias = {"bias": values["bias"]} if "bias" in values else {}
            return self.function(values["input"], values["weights"], **bias, **settings)

        if self.device == "numpy":
            return call(tensors)
        jax = import_module("jax")
        device = jax.devices(self.device)[0] if isinstance(self.device, str) else self.device
        theirs = jax.device_put(tensors, device)
        if wanted == "output":
            return call(theirs)
        _, pull_back = jax.vjp(lambda value: call(theirs | {wanted: value}), theirs[wanted])
        return pull_back(theirs["output"])[0]


class onnx_kernel(Framework):
    """Adapt `function(X, W[, B], **attributes)`, with the attributes of Conv or ConvTranspose.

    A quantised function gets the inputs of QLinearConv or ConvInteger, unless it names `q`.
    """

    words = "same", "same_lower", "valid"

    def bound(self, promise: Promise) -> Self:
        if promise.operation != "forward":
            raise ConvLabError(
                f"ONNX has no {promise.operation}; verify the forward pass, with transposed=True "
                "for ConvTranspose"
            )
        return super().bound(promise)

    def settings(self, params: ConvParams) -> dict[str, Any]:
        settings: dict[str, Any] = {
            "kernel_shape": list(params.kernel),
            "strides": list(self.strides(params)),
            "dilations": list(params.kernel_dilation),
            "group": params.groups,
        }
        if (word := self.word(params, self.words)) != NUMBERS:
            return settings | {"auto_pad": "SAME_UPPER" if word == "same" else word.upper()}
        pads, extras = self.pads_and_extras(params)
        settings["pads"] = [pair[side] for side in (0, 1) for pair in pads]
        return settings | ({"output_padding": extras} if self.transposed else {})

    def run(self, tensors: dict[str, Array], wanted: str, settings: dict[str, Any]) -> Any:
        scheme, (x, w, *bias) = self.promise.quantization, tensors.values()
        if not scheme or "q" in keywords_of(self.function):
            return self.function(x, w, *bias, **settings)
        types: Any = np.float32, x.dtype, np.float32, w.dtype, np.float32, scheme.output
        x_scale, x_zero, w_scale, w_zero, *of_y = map(np.asarray, settings.pop("q"), types)
        if scheme.is_raw:  # in the order of ConvInteger, and otherwise of QLinearConv
            return self.function(x, w, x_zero, w_zero, *bias, **settings)
        return self.function(x, x_scale, x_zero, w, w_scale, w_zero, *of_y, *bias, **settings)
