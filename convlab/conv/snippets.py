"""The same layer as PyTorch, JAX, ONNX or PopLibs code.

Every snippet takes `x` and `w` in convlab's layouts, and makes `y`.
"""

from collections.abc import Sequence

from convlab._support.errors import ConvLabError, one_of
from convlab.conv.operations import check_params
from convlab.conv.params import ConvParams
from convlab.conv.transforms import AxisSettings, Pair

FRAMEWORKS = ("pytorch", "jax", "onnx", "poplibs")
Slice = tuple[int, int, int]  # how many to drop at the lower and upper ends, and a step


def snippet(params: ConvParams, framework: str) -> str:
    """Code for this layer in "pytorch", "jax", "onnx" (its text format) or "poplibs" (C++)."""
    check_params(params)
    if one_of("framework", str(framework).lower(), FRAMEWORKS) == "poplibs":
        return _poplibs(params)
    if not params.macs or not 1 <= params.rank <= 3:
        raise ConvLabError(
            f"this layer has {params.rank} axes and {params.macs} products, but {framework} needs "
            "1 to 3 axes and at least one product; only PopLibs can express it"
        )
    writers = {"pytorch": _PyTorchWriter, "jax": _JaxWriter, "onnx": _OnnxWriter}
    return writers[framework.lower()](params).write()


def _net_padding(axis: AxisSettings) -> Pair:
    """Frameworks have one padding. Padding the kernel or truncating the output takes from it."""
    inputs, taps = (how.padding[:: -1 if how.flip else 1] for how in (axis.input, axis.kernel))
    lower, upper = (inputs[side] - taps[side] - axis.output_truncation[side] for side in (0, 1))
    return lower, upper


def _span(axis: AxisSettings) -> int:
    return axis.kernel.length(axis.kernel_size) - sum(axis.kernel.padding)


class _Writer:
    """The steps that all frameworks share. A subclass spells them."""

    def __init__(self, params: ConvParams) -> None:
        self.params = params
        self.lines: list[str] = []
        self.padding = [_net_padding(axis) for axis in params.settings]
        # Only JAX can dilate an input. The others reach it through a transposed convolution.
        self.transposed = max(params.input_dilation) > 1 and not isinstance(self, _JaxWriter)

    def write(self) -> str:
        params = self.params
        channels = (params.out_channels, params.in_channels)[:: -1 if self.transposed else 1]
        self.arrange_weights((params.groups * channels[0], channels[1], *params.kernel))
        kernel_flip = [flip != self.transposed for flip in params.kernel_flip]
        self._prepare("x", params.input_truncation, params.input_flip)
        self._prepare("w", params.kernel_truncation, kernel_flip)
        if self.transposed:
            self._transposed()
        else:
            self.forward()
        self._pad("y", params.output_padding)
        return self.finish()

    def _prepare(self, name: str, truncation: Sequence[Pair], flips: Sequence[bool]) -> None:
        self._slice(name, [(lower, upper, 1) for lower, upper in truncation])
        if any(flips):
            self.flip(name, [2 + axis for axis, flip in enumerate(flips) if flip])

    def _transposed(self) -> None:
        """It pads in full and then crops, so work out the crop that leaves our padding."""
        spans = map(_span, self.params.settings)
        crops = [
            (span - 1 - lower, span - 1 - upper)
            for span, (lower, upper) in zip(spans, self.padding)
        ]
        fits = all(
            lower >= 0 and 0 <= lower - upper < step
            for (lower, upper), step in zip(crops, self.params.input_dilation)
        )
        self.convolve_transposed(
            [(lower, lower - upper) if fits else (0, 0) for lower, upper in crops]
        )
        if not fits:
            self._resize("y", [(-lower, -upper) for lower, upper in crops])
        self._slice("y", [(0, 0, step) for step in self.params.stride])

    def _resize(self, name: str, changes: Sequence[Pair]) -> None:
        self._slice(name, [(max(-lower, 0), max(-upper, 0), 1) for lower, upper in changes])
        self._pad(name, [(max(lower, 0), max(upper, 0)) for lower, upper in changes])

    def _slice(self, name: str, slices: Sequence[Slice]) -> None:
        if any(part != (0, 0, 1) for part in slices):
            self.slice(name, slices)

    def _pad(self, name: str, pairs: Sequence[Pair]) -> None:
        if any(map(any, pairs)):
            self.pad(name, pairs)

    def arrange_weights(self, shape: tuple[int, ...]) -> None:
        swap = ".swapaxes(1, 2)" if self.transposed else ""
        self.lines.append(f"w = w{swap}.reshape{shape}")

    def slice(self, name: str, slices: Sequence[Slice]) -> None:
        parts = [
            f"{lower or ''}:{-upper or ''}{f':{step}' if step > 1 else ''}"
            for lower, upper, step in slices
        ]
        self.lines.append(f"{name} = {name}[:, :, {', '.join(parts)}]")

    def flip(self, name: str, axes: list[int]) -> None:
        raise NotImplementedError

    def pad(self, name: str, pairs: Sequence[Pair]) -> None:
        raise NotImplementedError

    def forward(self) -> None:
        raise NotImplementedError

    def convolve_transposed(self, crops_and_extras: Sequence[Pair]) -> None:
        raise NotImplementedError

    def finish(self) -> str:
        return "\n".join(self.lines)


def _keywords(**settings: tuple[object, object]) -> list[str]:
    """`name=value` for each (value, default) that is not the default on every axis."""
    return [
        f"{name}={value}"
        for name, (value, default) in settings.items()
        if set(value if isinstance(value, tuple | list) else [value]) != {default}
    ]


class _PyTorchWriter(_Writer):
    def flip(self, name: str, axes: list[int]) -> None:
        self.lines.append(f"{name} = {name}.flip({axes})")

    def pad(self, name: str, pairs: Sequence[Pair]) -> None:
        amounts = tuple(amount for pair in pairs[::-1] for amount in pair)
        self.lines.append(f"{name} = F.pad({name}, {amounts})  # last axis first")

    def forward(self) -> None:
        even = all(lower == upper >= 0 for lower, upper in self.padding)
        if not even:
            self._resize("x", self.padding)
        padding = tuple(lower * even for lower, _ in self.padding)
        self._call("conv", stride=(self.params.stride, 1), padding=(padding, 0))

    def convolve_transposed(self, crops_and_extras: Sequence[Pair]) -> None:
        crops, extras = zip(*crops_and_extras)
        stride = self.params.input_dilation
        self._call(
            "conv_transpose", stride=(stride, 1), padding=(crops, 0), output_padding=(extras, 0)
        )

    def _call(self, function: str, **settings: tuple[object, object]) -> None:
        params = self.params
        keywords = _keywords(
            **settings, dilation=(params.kernel_dilation, 1), groups=(params.groups, 1)
        )
        self.lines.append(f"y = F.{function}{params.rank}d({', '.join(['x', 'w', *keywords])})")

    def finish(self) -> str:
        return "import torch.nn.functional as F\n\n" + super().finish()


class _JaxWriter(_Writer):
    def flip(self, name: str, axes: list[int]) -> None:
        self.lines.append(f"{name} = jax.numpy.flip({name}, {axes})")

    def pad(self, name: str, pairs: Sequence[Pair]) -> None:
        self.lines.append(f"{name} = jax.numpy.pad({name}, {[(0, 0), (0, 0), *pairs]})")

    def forward(self) -> None:
        params = self.params
        keywords = _keywords(
            lhs_dilation=(params.input_dilation, 1),
            rhs_dilation=(params.kernel_dilation, 1),
            feature_group_count=(params.groups, 1),
        )
        arguments = [
            "x",
            "w",
            f"window_strides={params.stride}",
            f"padding={self.padding}",
            *keywords,
        ]
        self.lines.append(f"y = jax.lax.conv_general_dilated(\n    {', '.join(arguments)}\n)")

    def finish(self) -> str:
        return "import jax\n\n" + super().finish()


class _OnnxWriter(_Writer):
    """A graph names each value once, and takes most arguments as constant tensors."""

    END = 2**31 - 1

    def __init__(self, params: ConvParams) -> None:
        super().__init__(params)
        self.latest = {"x": "x", "w": "w"}
        self.axes = list(range(2, 2 + params.rank))

    def _node(self, name: str, operator: str, *operands: str, **constants: Sequence[int]) -> None:
        operands = operands or (name,)
        inputs = [self.latest[operand] for operand in operands]
        for word, values in constants.items():
            inputs.append(f"{word}{len(self.lines)}")
            self.lines.append(f"{inputs[-1]} = Constant <value_ints = {list(values)}> ()")
        self.latest[name] = f"{name}{len(self.lines)}"
        self.lines.append(f"{self.latest[name]} = {operator} ({', '.join(inputs)})")

    def arrange_weights(self, shape: tuple[int, ...]) -> None:
        if self.transposed:
            self._node("w", f"Transpose <perm = {[0, 2, 1, *range(3, 3 + self.params.rank)]}>")
        self._node("w", "Reshape", shape=shape)

    def slice(self, name: str, slices: Sequence[Slice]) -> None:
        lowers, uppers, steps = zip(*slices)
        ends = [-upper or self.END for upper in uppers]
        self._node(name, "Slice", starts=lowers, ends=ends, axes=self.axes, steps=steps)

    def flip(self, name: str, axes: list[int]) -> None:
        back = [-1] * len(axes)
        self._node(name, "Slice", starts=back, ends=[-self.END] * len(axes), axes=axes, steps=back)

    def pad(self, name: str, pairs: Sequence[Pair]) -> None:
        self._node(name, "Pad", pads=_lowers_then_uppers([(0, 0), (0, 0), *pairs]))

    def forward(self) -> None:
        self._resize("x", [(min(lower, 0), min(upper, 0)) for lower, upper in self.padding])
        pads = [max(amount, 0) for amount in _lowers_then_uppers(self.padding)]
        self._call("Conv", strides=(list(self.params.stride), 1), pads=(pads, 0))

    def convolve_transposed(self, crops_and_extras: Sequence[Pair]) -> None:
        crops, extras = map(list, zip(*crops_and_extras))
        strides = list(self.params.input_dilation)
        self._call(
            "ConvTranspose", strides=(strides, 1), pads=(crops * 2, 0), output_padding=(extras, 0)
        )

    def _call(self, operator: str, **settings: tuple[object, object]) -> None:
        dilations = list(self.params.kernel_dilation)
        keywords = _keywords(**settings, dilations=(dilations, 1), group=(self.params.groups, 1))
        attributes = f" <{', '.join(keywords).replace('=', ' = ')}>" if keywords else ""
        self._node("y", operator + attributes, "x", "w")

    def finish(self) -> str:
        self.lines[-1] = "y" + self.lines[-1].removeprefix(self.latest["y"])
        params = self.params
        x, w, y = map(list, (params.input_shape, params.weights_shape, params.output_shape))
        header = '<ir_version: 9, opset_import: ["" : 19]>'
        signature = f"layer (float{x} x, float{w} w) => (float{y} y) {{"
        return "\n".join([header, signature, *(f"    {line}" for line in self.lines), "}"])


def _lowers_then_uppers(pairs: Sequence[Pair]) -> list[int]:
    return [pair[side] for side in (0, 1) for pair in pairs]


def _poplibs(params: ConvParams) -> str:
    def braces(values: Sequence[int]) -> str:
        return "{" + ", ".join(str(value).lower() for value in values) + "}"

    lines = [
        "// type, batch, field, kernel, input and output channels per group, groups",
        f"poplin::ConvParams params(poplar::{params.input_type.upper()}, {params.batch}, "
        f"{braces(params.field)}, {braces(params.kernel)}, "
        f"{params.in_channels}, {params.out_channels}, {params.groups});",
    ]
    if params.output_type != params.input_type:
        lines.append(f"params.outputType = poplar::{params.output_type.upper()};")
    ours, plain = params.to_dict(), ConvParams((1,) * params.rank, 1).to_dict()
    for transform in ("inputTransform", "kernelTransform", "outputTransform"):
        for key, values in ours[transform].items():
            if values != plain[transform][key]:
                lines.append(f"params.{transform}.{key} = {braces(values)};")
    return "\n".join([*lines, "auto y = poplin::convolution(graph, x, w, params, false, program);"])
