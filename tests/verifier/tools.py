"""What the wrong kernels are made from."""

import numpy as np

import convlab as cl
from convlab.conv.operations import OPERATIONS

FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT = OPERATIONS


def right(operation, params, a, b):
    return getattr(cl.reference, operation)(params, a, b)


def edits(edit):
    """Make a kernel from a function that edits the dict and its three transforms in place."""

    def kernel(operation, params, a, b):
        keys = params.to_dict()
        edit(keys, keys["inputTransform"], keys["kernelTransform"], keys["outputTransform"])
        return right(operation, cl.ConvParams.from_dict(keys), a, b)

    kernel.__name__ = edit.__name__
    return kernel


def on_weights(edit):
    """Make a kernel that misreads its weights, or miswrites their gradient."""

    def kernel(operation, params, a, b):
        if operation == WEIGHT_GRADIENT:
            return edit(right(operation, params, a, b))
        return right(operation, params, a, edit(b))

    kernel.__name__ = edit.__name__
    return kernel


def on_result(edit):
    def kernel(operation, params, a, b):
        result = right(operation, params, a, b)
        changed = edit(params, result) if result.size else None
        return result if changed is None else changed

    kernel.__name__ = edit.__name__
    return kernel


def same_totals(keys, dilations):
    sizes = keys["inputFieldShape"], keys["kernelShape"], keys["outputTransform"]["stride"]
    return [(-(-n // s) - 1) * s + (k - 1) * d + 1 - n for n, k, s, d in zip(*sizes, dilations)]


def require_same(keys):
    """Skip everything but a plain layer with TensorFlow's SAME padding."""
    params = cl.ConvParams.from_dict(keys)
    same = [max(total, 0) for total in same_totals(keys, params.kernel_dilation)]
    plain = cl.ConvParams(params.field, params.kernel, input_padding=99).replace(
        **{name: getattr(params, name) for name in ("batch", "groups", "stride")},
        **{name: getattr(params, name) for name in ("in_channels", "out_channels")},
        kernel_dilation=params.kernel_dilation,
    )
    if params.replace(input_padding=99) != plain or params.input_padding != tuple(
        (total // 2, total - total // 2) for total in same
    ):
        raise NotImplementedError("SAME only")


def padded_by_hand(operation, params, a, b, pad):
    if any(map(any, params.input_truncation)) or max(params.input_dilation) > 1:
        raise NotImplementedError
    padded = pad(a, [(0, 0), (0, 0), *params.input_padding])
    return right(operation, params.replace(field=padded.shape[2:], input_padding=0), padded, b)


def summed_axis(operation):
    return {FORWARD: 2, INPUT_GRADIENT: 1, WEIGHT_GRADIENT: 0}[operation]


def part_of_sum(operation, params, a, b, kept):
    """The result if only the `kept` channels, or batch items, are summed."""
    part = np.zeros_like(b)
    part.swapaxes(0, summed_axis(operation))[kept] = b.swapaxes(0, summed_axis(operation))[kept]
    return right(operation, params, a, part)
