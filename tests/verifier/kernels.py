"""Wrong kernels that edit PopLibs' keys or the arrays, and then call the reference.

Each takes the operation first; `functools.partial` makes a kernel of it.
"""

from functools import partial

import ml_dtypes
import numpy as np

import convlab as cl
from convlab.conv.operations import OPERATIONS, TENSORS
from tests.verifier.tools import (
    FORWARD,
    INPUT_GRADIENT,
    WEIGHT_GRADIENT,
    edits,
    on_result,
    on_weights,
    padded_by_hand,
    part_of_sum,
    require_same,
    right,
    same_totals,
    summed_axis,
)

WRONG = []  # (the name that it must get, kernel, operations)
NAMELESS = []


def wrong(name, *operations):
    def register(kernel):
        (WRONG if name else NAMELESS).append((name, kernel, operations or (FORWARD,)))
        return kernel

    return register


def kernel_of(function, operation=FORWARD):
    return partial(function, operation)


@wrong("padding-side", *OPERATIONS)
@edits
def sides_exchanged(keys, x, w, y):
    x["paddingLower"], x["paddingUpper"] = x["paddingUpper"], x["paddingLower"]


@wrong("padding-side")
@edits
def same_lower_for_same_upper(keys, x, w, y):
    require_same(keys)
    x["paddingLower"], x["paddingUpper"] = x["paddingUpper"], x["paddingLower"]


@wrong("padding-side")
@edits
def transposed_same_lower(keys, x, w, y):
    for axis, (lower, upper) in enumerate(zip(x["paddingLower"], x["paddingUpper"])):
        if x["dilation"][axis] > 1 and w["flip"][axis] and abs(lower - upper) == 1:
            x["paddingLower"][axis], x["paddingUpper"][axis] = upper, lower


@wrong("same-ignores-dilation", FORWARD, WEIGHT_GRADIENT)
@edits
def same_without_dilation(keys, x, w, y):
    require_same(keys)
    totals = [max(total, 0) for total in same_totals(keys, [1] * len(w["flip"]))]
    x["paddingLower"] = [total // 2 for total in totals]
    x["paddingUpper"] = [total - total // 2 for total in totals]


@wrong("same-not-clamped", FORWARD, INPUT_GRADIENT)
@edits
def negative_same_crops(keys, x, w, y):
    require_same(keys)
    for axis, total in enumerate(same_totals(keys, w["dilation"])):
        x["truncationLower"][axis] = max(-total, 0) // 2


@wrong("pad-list-order")
@edits
def pads_read_as_pairs(keys, x, w, y):
    flat = x["paddingLower"] + x["paddingUpper"]
    x["paddingLower"], x["paddingUpper"] = flat[::2], flat[1::2]


@wrong("axes-swapped", FORWARD, INPUT_GRADIENT)
@edits
def stride_reversed(keys, x, w, y):
    y["stride"].reverse()


@wrong("axes-swapped")
@edits
def flips_reversed(keys, x, w, y):
    x["flip"].reverse()


@wrong("axes-swapped")
@edits
def same_from_reversed_dilation(keys, x, w, y):
    require_same(keys)
    totals = [max(total, 0) for total in same_totals(keys, w["dilation"][::-1])]
    x["paddingLower"] = [total // 2 for total in totals]
    x["paddingUpper"] = [total - total // 2 for total in totals]


@wrong("output-padding-as-zeros")
@edits
def output_padding_appended(keys, x, w, y):
    for axis, step in enumerate(x["dilation"]):
        extra = min(max(x["paddingUpper"][axis] - x["paddingLower"][axis], 0), step - 1)
        x["paddingUpper"][axis] -= extra
        y["paddingUpper"][axis] += extra


@wrong("output-padding-as-zeros", INPUT_GRADIENT)
@on_result
def left_over_inputs_get_zero(params, dx):
    for axis, settings in enumerate(params.settings):
        if (
            any(settings.output_truncation)
            or settings.input[:2] != ((0, 0), 1)
            or settings.input.flip
        ):
            raise NotImplementedError
        extra = (settings.window_positions - 1) % settings.stride
        dx.swapaxes(0, 2 + axis)[max(settings.input_size - extra, 0) :] = 0


@wrong("kernel-flip", *OPERATIONS)
@on_weights
def weights_reversed(w):
    return np.flip(w, tuple(range(3, w.ndim)))


@wrong("kernel-flip")
@edits
def flip_lost_in_a_rare_corner(keys, x, w, y):
    if keys["numConvGroups"] > 1 and max(y["stride"]) > 1 and any(w["truncationLower"]):
        w["flip"] = [False] * len(w["flip"])


@wrong("group-weight-layout", *OPERATIONS)
@on_weights
def group_and_output_axes_exchanged(w):
    return w.swapaxes(0, 1).reshape(w.shape)


@wrong("transform-order", *OPERATIONS)
@edits
def padded_before_dilating(keys, x, w, y):
    for side in ("paddingLower", "paddingUpper"):
        x[side] = [pad * step for pad, step in zip(x[side], x["dilation"])]


@wrong("transform-order")
@edits
def cropped_before_dilating(keys, x, w, y):
    if any(x["flip"]):
        raise NotImplementedError
    for side in ("truncationLower", "truncationUpper"):
        x[side], y[side] = list(np.add(x[side], y[side])), [0] * len(y[side])


@wrong("transform-order")
@edits
def strided_before_truncating(keys, x, w, y):
    y["truncationLower"] = [cut * step for cut, step in zip(y["truncationLower"], y["stride"])]


@wrong("border-overread", FORWARD, WEIGHT_GRADIENT)
def reads_into_the_next_row(operation, params, a, b):
    def pad(x, widths):
        (lower, upper), width = widths[-1], x.shape[-1]
        offsets = np.arange(x.size).reshape(x.shape)[..., :1] + np.arange(width + upper)
        rows = (
            np.append(x, np.full(upper, 55))[offsets]
            if x.size
            else np.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, upper)])
        )
        return np.pad(rows, [*widths[:-1], (lower, 0)])

    return padded_by_hand(operation, params, a, b, pad)


@wrong("padding-value", FORWARD, WEIGHT_GRADIENT)
def pads_with_ones(operation, params, a, b):
    return padded_by_hand(operation, params, a, b, partial(np.pad, constant_values=1))


@wrong("padding-value")
def pads_with_the_edge(operation, params, a, b):
    return padded_by_hand(operation, params, a, b, partial(np.pad, mode="edge"))


@wrong("padding-value")
@on_result
def output_padding_not_cleared(params, y):
    y[..., : params.output_padding[-1][0]] = 5


@wrong("padding-value")
def pads_with_nan(operation, params, a, b):
    return padded_by_hand(operation, params, a, b, partial(np.pad, constant_values=np.nan))


@wrong("narrow-accumulator", *OPERATIONS)
def sums_halves_in_half(operation, params, a, b):
    with np.errstate(over="ignore", invalid="ignore"):
        halves = (part_of_sum(operation, params, a, b, slice(first, None, 2)) for first in (0, 1))
        return sum(half.astype(np.float16) for half in halves)


@wrong("narrow-accumulator")
@on_result
def bfloat16_for_long_sums(params, y):
    return y.astype(ml_dtypes.bfloat16).astype(float) if params.in_channels > 2048 else y


@wrong("empty-extent", *OPERATIONS)
def empty_operand_gives_empty_result(operation, params, a, b):
    result = right(operation, params, a, b)
    return result[:, :0] if a.size == 0 else result


@wrong("tile-remainder", *OPERATIONS)
@on_result
def last_channels_dropped(params, result):
    result[:, result.shape[1] // 8 * 8 :] = 0


@wrong("tile-remainder")
@on_result
def last_columns_are_junk(params, y):
    if y.shape[-1] > 32:
        y[..., y.shape[-1] // 32 * 32 :] = 7e7


@wrong("tile-remainder", FORWARD, WEIGHT_GRADIENT)
def remainder_of_sum_dropped(operation, params, a, b):
    count = b.shape[summed_axis(operation)]
    return part_of_sum(operation, params, a, b, slice(count // 16 * 16 or count))


@wrong("tile-remainder")
@on_result
def last_rows_cut_off(params, y):
    return y[:, :, : y.shape[2] // 4 * 4]


@wrong("split-reduction")
def later_channels_of_all_groups_lost(operation, params, x, w):
    return right(
        operation, params, x * (np.arange(x.shape[1]) < 16).reshape(-1, *[1] * params.rank), w
    )


@wrong("split-reduction", *OPERATIONS)
def slices_overwrite(operation, params, a, b):
    count = b.shape[summed_axis(operation)]
    return part_of_sum(operation, params, a, b, slice(max(count - 1, 0) // 32 * 32, None))


@wrong("split-reduction")
def wrong_only_above_256_channels(operation, params, a, b):
    return part_of_sum(operation, params, a, b, slice(256))


@wrong("output-size-rule", FORWARD, INPUT_GRADIENT)
def output_size_rounded_up(operation, params, a, b):
    if any(params.input_flip):
        raise NotImplementedError
    padding = [
        (lower, upper + (1 + sum(axis.output_truncation) - axis.window_positions) % axis.stride)
        for axis, (lower, upper) in zip(params.settings, params.input_padding)
    ]
    return right(operation, params.replace(input_padding=padding), a, b)


@wrong("halo-seam", *OPERATIONS)
def blocks_without_halo(operation, params, a, b):
    """Outputs in each block of 16 see only the inputs of that block."""
    last = params.settings[-1]
    if (
        last.stride > 1
        or last.input[:2] != ((0, 0), 1)
        or last.input.flip
        or any(last.output_truncation + last.output_padding)
    ):
        raise NotImplementedError
    result = np.zeros(getattr(params, f"{TENSORS[operation][2]}_shape"))
    lower = last.input.padding[0]
    input_block = (np.arange(last.input_size) + lower) // 16
    output_block = np.arange(params.output_field[-1]) // 16
    for block in np.unique(output_block):
        inputs = (input_block == block) | ((input_block > block) & (block == output_block[-1]))
        outputs = output_block == block
        if operation == FORWARD:
            result += right(operation, params, a * inputs, b) * outputs
        elif operation == INPUT_GRADIENT:
            result += right(operation, params, a * outputs, b) * inputs
        else:
            result += right(operation, params, a * inputs, b * outputs)
    return result


@wrong(None, *OPERATIONS)
@on_result
def doubled(params, result):
    return 2 * result


@wrong(None)
@on_result
def rectified(params, y):
    return np.maximum(y, 0)


@wrong(None)
@on_result
def last_column_is_zero(params, y):
    y[..., -1] = 0


@wrong(None)
@on_result
def one_more_above_256_channels(params, y):
    return y + (params.in_channels > 256)


@wrong(None)
@on_result
def first_element_off_in_a_rare_corner(params, y):
    if params.groups > 1 and max(params.input_dilation) > 1 and any(map(any, params.input_padding)):
        y.flat[0] += any(params.input_flip)


@wrong(None, FORWARD, WEIGHT_GRADIENT)
@on_weights
def last_tap_dropped(w):
    w = w.copy()
    w[..., *[-1] * (w.ndim - 3)] = 0
    return w


@wrong(None)
def last_tap_dropped_on_a_dilated_input(operation, params, x, w):
    is_hit = params.input_dilation[-1] > 1 and params.kernel[-1] > 1
    return (last_tap_dropped if is_hit else right)(operation, params, x, w)


@wrong(None)
def last_channel_dropped(operation, params, a, b):
    return part_of_sum(operation, params, a, b, slice(-1))


@wrong("setting-ignored")
@edits
def dilation_ignored(keys, x, w, y):
    w["dilation"] = [1] * len(w["dilation"])


@wrong(None)
def operands_rounded_to_tf32(operation, params, a, b):
    return right(operation, params, *map(cl.Format.named("tf32").round, (a, b)))
