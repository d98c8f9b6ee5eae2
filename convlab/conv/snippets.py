"""The same layer as PyTorch, JAX, ONNX or PopLibs code.

A layer becomes a few steps that frameworks have, and each framework spells those in its own way.
Every snippet takes `x` and `w` in convlab's layouts, and makes `y`.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from convlab._support import ConvLabError, one_of
from convlab.conv.frameworks import transposed_padding
from convlab.conv.operations import check_params
from convlab.conv.params import ConvParams
from convlab.conv.transforms import AxisSettings, Pair

Step = tuple[str, str, Any]  # the tensor that it makes, what it does, and by how much
END = 2**31 - 1  # of any axis, for ONNX's Slice


def snippet(params: ConvParams, framework: str) -> str:
    """Code for this layer in "pytorch", "jax", "onnx" (its text format) or "poplibs" (C++)."""
    check_params(params)
    framework = one_of("framework", str(framework).lower(), ("pytorch", "jax", "onnx", "poplibs"))
    if framework == "poplibs":
        return _poplibs(params)
    if not params.macs or not 1 <= params.rank <= 3:
        raise ConvLabError(
            f"this layer has {params.rank} axes and {params.macs} products, but {framework} needs "
            "1 to 3 axes and at least one product; only PopLibs can express it"
        )
    steps = _steps(params, framework)
    if framework == "onnx":
        return _onnx(params, steps)
    module, spell = ("jax", _jax) if framework == "jax" else ("torch.nn.functional as F", _pytorch)
    lines = (f"{name} = {spell(params, name, action, by)}" for name, action, by in steps)
    return "\n".join([f"import {module}\n", *lines])


def _steps(params: ConvParams, framework: str) -> Iterator[Step]:
    # Only JAX can dilate an input. The others reach it through a transposed convolution.
    transposed = max(params.input_dilation) > 1 and framework != "jax"
    first, second = (params.out_channels, params.in_channels)[:: -1 if transposed else 1]
    shape = (params.groups * first, second, *params.kernel)
    yield "w", "swap and reshape" if transposed else "reshape", shape
    for name, truncation, flips in (
        ("x", params.input_truncation, params.input_flip),
        ("w", params.kernel_truncation, [flip != transposed for flip in params.kernel_flip]),
    ):
        yield from _resize(name, [(-lower, -upper) for lower, upper in truncation])
        if any(flips):
            yield name, "flip", [2 + axis for axis, flip in enumerate(flips) if flip]
    padding = [_net_padding(axis) for axis in params.settings]
    yield from _transposed(params, padding) if transposed else _forward(padding, framework)
    yield from _resize("y", params.output_padding)


def _net_padding(axis: AxisSettings) -> Pair:
    """Frameworks have one padding. Padding the kernel or truncating the output takes from it."""
    inputs, taps = (how.padding[:: -1 if how.flip else 1] for how in (axis.input, axis.kernel))
    lower, upper = (inputs[side] - taps[side] - axis.output_truncation[side] for side in (0, 1))
    return lower, upper


def _forward(padding: list[Pair], framework: str) -> Iterator[Step]:
    """ONNX's call takes no negative padding, and PyTorch's no uneven padding either."""
    if framework == "onnx":
        yield from _resize("x", [(min(lower, 0), min(upper, 0)) for lower, upper in padding])
        padding = [(max(lower, 0), max(upper, 0)) for lower, upper in padding]
    if framework == "pytorch" and not all(lower == upper >= 0 for lower, upper in padding):
        yield from _resize("x", padding)
        padding = [(0, 0)] * len(padding)
    yield "y", "convolve", padding


def _transposed(params: ConvParams, padding: list[Pair]) -> Iterator[Step]:
    """It pads in full and then crops, so work out the crop that leaves our padding."""
    spans = (ax.kernel.length(ax.kernel_size) - sum(ax.kernel.padding) for ax in params.settings)
    crops, extras = zip(*map(transposed_padding, spans, padding, params.input_dilation))
    can_take_back = all(extra < step for extra, step in zip(extras, params.input_dilation))
    if can_take_back and all(lower == upper >= 0 for lower, upper in crops):
        yield "y", "transposed", (tuple(lower for lower, _ in crops), extras)
    else:
        yield "y", "transposed", ((0,), (0,))
        yield from _resize("y", [(-crop[0], extra - crop[1]) for crop, extra in zip(crops, extras)])
    if max(params.stride) > 1:
        yield "y", "slice", [(0, 0, step) for step in params.stride]


def _resize(name: str, changes: Sequence[Pair]) -> Iterator[Step]:
    """A slice has, for each axis, how many to drop at its lower and upper ends, and a step."""
    if min(map(min, changes)) < 0:
        yield name, "slice", [(max(-lower, 0), max(-upper, 0), 1) for lower, upper in changes]
    if max(map(max, changes)) > 0:
        yield name, "pad", [(max(lower, 0), max(upper, 0)) for lower, upper in changes]


def _keywords(**settings: Any) -> list[str]:
    """`name=value` for each setting that is not the default on every axis."""
    return [
        f"{name}={value}"
        for name, value in settings.items()
        if set([value] if isinstance(value, int) else value) != {0 if "pad" in name else 1}
    ]


def _as_in_numpy(name: str, action: str, by: Any) -> str:
    if action != "slice":
        return f"{name}{'.swapaxes(1, 2)' if 'swap' in action else ''}.reshape{by}"
    parts = (f"{lower or ''}:{-upper or ''}" + f":{step}" * (step > 1) for lower, upper, step in by)
    return f"{name}[:, :, {', '.join(parts)}]"


def _pytorch(params: ConvParams, name: str, action: str, by: Any) -> str:
    if action == "flip":
        return f"{name}.flip({by})"
    if action == "pad":
        amounts = tuple(amount for pair in by[::-1] for amount in pair)
        return f"F.pad({name}, {amounts})  # last axis first"
    if action == "convolve":
        function = "conv"
        own = _keywords(stride=params.stride, padding=tuple(lower for lower, _ in by))
    elif action == "transposed":
        function = "conv_transpose"
        own = _keywords(stride=params.input_dilation, padding=by[0], output_padding=by[1])
    else:
        return _as_in_numpy(name, action, by)
    shared = _keywords(dilation=params.kernel_dilation, groups=params.groups)
    return f"F.{function}{params.rank}d({', '.join(['x', 'w', *own, *shared])})"


def _jax(params: ConvParams, name: str, action: str, by: Any) -> str:
    if action == "flip":
        return f"jax.numpy.flip({name}, {by})"
    if action == "pad":
        return f"jax.numpy.pad({name}, {[(0, 0), (0, 0), *by]})"
    if action != "convolve":
        return _as_in_numpy(name, action, by)
    keywords = _keywords(
        lhs_dilation=params.input_dilation,
        rhs_dilation=params.kernel_dilation,
        feature_group_count=params.groups,
    )
    arguments = ["x", "w", f"window_strides={params.stride}", f"padding={by}", *keywords]
    return f"jax.lax.conv_general_dilated(\n    {', '.join(arguments)}\n)"


def _onnx(params: ConvParams, steps: Iterable[Step]) -> str:
    """A graph names each value once, and takes most arguments as constant tensors."""
    lines: list[str] = []
    latest = {"x": "x", "w": "w"}
    for name, action, by in steps:
        for operator, constants in _onnx_nodes(params, action, by):
            inputs = [latest["x"], latest["w"]] if "Conv" in operator else [latest[name]]
            for word, values in constants.items():
                inputs.append(f"{word}{len(lines)}")
                lines.append(f"{inputs[-1]} = Constant <value_ints = {list(values)}> ()")
            latest[name] = f"{name}{len(lines)}"
            lines.append(f"{latest[name]} = {operator} ({', '.join(inputs)})")
    lines[-1] = "y" + lines[-1].removeprefix(latest["y"])
    x, w, y = map(list, (params.input_shape, params.weights_shape, params.output_shape))
    header = '<ir_version: 9, opset_import: ["" : 19]>'
    signature = f"layer (float{x} x, float{w} w) => (float{y} y) {{"
    return "\n".join([header, signature, *(f"    {line}" for line in lines), "}"])


def _onnx_nodes(params: ConvParams, action: str, by: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """A step's operators, each with its constant inputs."""

    def with_attributes(operator: str, strides: Sequence[int], **own: Any) -> str:
        dilations = list(params.kernel_dilation)
        keywords = _keywords(strides=list(strides), **own, dilations=dilations, group=params.groups)
        return f"{operator} <{', '.join(keywords).replace('=', ' = ')}>" if keywords else operator

    if "swap" in action:
        yield f"Transpose <perm = {[0, 2, 1, *range(3, 3 + params.rank)]}>", {}
    if "reshape" in action:
        yield "Reshape", {"shape": by}
    elif action == "slice":
        lowers, uppers, steps = zip(*by)
        ends, axes = [-upper or END for upper in uppers], range(2, 2 + params.rank)
        yield "Slice", {"starts": lowers, "ends": ends, "axes": axes, "steps": steps}
    elif action == "flip":
        back = [-1] * len(by)
        yield "Slice", {"starts": back, "ends": [-END] * len(by), "axes": by, "steps": back}
    elif action == "pad":
        yield "Pad", {"pads": _lowers_then_uppers([(0, 0), (0, 0), *by])}
    elif action == "convolve":
        yield with_attributes("Conv", params.stride, pads=_lowers_then_uppers(by)), {}
    else:
        crops = {"pads": list(by[0] * 2), "output_padding": list(by[1])}
        yield with_attributes("ConvTranspose", params.input_dilation, **crops), {}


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
