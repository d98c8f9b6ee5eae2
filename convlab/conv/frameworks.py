"""From the words that PyTorch, JAX and ONNX use to parameters, and back."""

from collections.abc import Sequence
from typing import Any

from convlab._support import ConvLabError, one_of, whole_number
from convlab.conv.formats import tensor_type
from convlab.conv.params import ConvParams, PerAxis, PerSide, per_axis, per_side, positive, rank_of
from convlab.conv.transforms import LONGEST_AXIS, Pair

PADDING_WORDS = ("valid", "same", "same_upper", "same_lower", "causal", "full")


def convolution(
    field: PerAxis,
    kernel: PerAxis,
    *,
    in_channels: int = 1,
    out_channels: int = 1,
    batch: int = 1,
    stride: PerAxis = 1,
    padding: PerSide | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    dtype: str = "float",
) -> ConvParams:
    """A layer as a framework describes it. Channels are totals over all groups.

    `padding` is a number, a number or (lower, upper) pair per axis, or one of "valid", "same"
    (an odd total puts the extra zero at the upper end), "same_lower", "causal" and "full".
    Negative padding crops.
    """
    sizes, spans, strides = _extents(field, kernel, stride, dilation)
    # "Same" pads just enough for ceil(size / stride) outputs, and never crops.
    totals = [max((size - 1) // step * step + span - size, 0)
              for size, span, step in zip(sizes, spans, strides)]  # fmt: skip
    shared = padding_settings(_padding(padding, totals, spans))
    shared |= _counts_and_type(in_channels, out_channels, groups, batch, dtype)
    return ConvParams(field, kernel, stride=stride, kernel_dilation=dilation, **shared)


def transposed_convolution(
    field: PerAxis,
    kernel: PerAxis,
    *,
    in_channels: int = 1,
    out_channels: int = 1,
    batch: int = 1,
    stride: PerAxis = 1,
    padding: PerSide | str = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    dtype: str = "float",
) -> ConvParams:
    """A transposed layer, as PyTorch and ONNX define it: each input stamps a copy of the kernel.

    That is an ordinary convolution of a dilated, fully padded input with a flipped kernel.
    `padding` crops the result, and `output_padding` takes back some of the crop at the upper end.
    "same" makes the output `field * stride` long. Weights keep convlab's layout,
    (groups, out channels, in channels, *kernel).
    """
    _, spans, strides = _extents(field, kernel, stride, dilation)
    extras = per_axis("output_padding", output_padding, len(spans), whole_number)
    totals = [span + extra - step for span, extra, step in zip(spans, extras, strides)]
    crops = _padding(padding, totals, spans, transposed=True)
    pads = [(span - 1 - lower, span - 1 - upper + extra)
            for span, (lower, upper), extra in zip(spans, crops, extras)]  # fmt: skip
    return ConvParams(
        field,
        kernel,
        input_dilation=strides,
        kernel_dilation=dilation,
        kernel_flip=True,
        **padding_settings(pads),
        **_counts_and_type(in_channels, out_channels, groups, batch, dtype),
    )


def matmul(
    rows: int, inner: int, columns: int, *, groups: int = 1, dtype: str = "float"
) -> ConvParams:
    """[groups, rows, inner] x [groups, inner, columns], as a convolution of one element."""
    sizes: dict[str, Any] = {"batch": rows, "in_channels": inner, "out_channels": columns}
    return ConvParams(1, 1, **sizes, groups=groups, input_type=tensor_type(dtype))


def padding_settings(net: Sequence[Sequence[int]]) -> dict[str, Any]:
    """Cropping an input drops the windows that start in the crop: it truncates the output."""
    return {
        "input_padding": tuple((max(lower, 0), max(upper, 0)) for lower, upper in net),
        "output_truncation": tuple((max(-lower, 0), max(-upper, 0)) for lower, upper in net),
    }


def transposed_padding(span: int, net: Pair, stride: int) -> tuple[Pair, int]:
    """The `padding` and `output_padding` that leave a transposed layer's axis this net padding.

    The two sides are equal if they can be. A negative one is more than frameworks take.
    """
    lower, upper = net
    extra = upper - lower if 0 <= upper - lower < stride else max(upper - span + 1, 0)
    return (span - 1 - lower, span - 1 - upper + extra), extra


def _extents(
    field: PerAxis, kernel: PerAxis, stride: PerAxis, dilation: PerAxis
) -> tuple[Sequence[int], Sequence[int], Sequence[int]]:
    """For each axis: the input's size, the dilated kernel's span, and the stride."""
    rank = rank_of(field)
    taps = per_axis("kernel", kernel, rank, positive)
    gaps = per_axis("dilation", dilation, rank, positive)
    spans = [(count - 1) * gap + 1 for count, gap in zip(taps, gaps)]
    sizes = per_axis("field", field, rank, whole_number)
    return sizes, spans, per_axis("stride", stride, rank, positive)


def _padding(
    padding: PerSide | str, same_totals: list[int], spans: Sequence[int], transposed: bool = False
) -> Sequence[Pair]:
    if not isinstance(padding, str):
        return per_side("padding", padding, len(spans), minimum=-LONGEST_AXIS)
    word = one_of("padding", padding.lower(), PADDING_WORDS)
    if word == "valid":
        return [(0, 0)] * len(spans)
    if word == "full":
        return [(span - 1, span - 1) for span in spans]
    if word == "causal" and transposed:
        return [(0, total) for total in same_totals]  # no output comes before its input
    if word == "causal":
        return [(span - 1, 0) for span in spans]
    # A transposed layer's total can be negative: the output then grows at the upper end.
    lowers = [max(total + (word == "same_lower"), 0) // 2 for total in same_totals]
    return [(lower, total - lower) for lower, total in zip(lowers, same_totals)]


def _counts_and_type(inputs: int, outputs: int, groups: int, batch: int, dtype: str) -> dict:
    counts = {"groups": positive("groups", groups)}
    for name, given in (("in_channels", inputs), ("out_channels", outputs)):
        counts[name], left_over = divmod(whole_number(name, given), counts["groups"])
        if left_over:
            raise ConvLabError(
                f"{name} is {given}, which {groups} groups cannot share equally; "
                f"make it a multiple of {groups}"
            )
    return counts | {"batch": batch, "input_type": tensor_type(dtype)}
