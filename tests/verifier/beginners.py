"""A first convolution, written in two ways, with the mistakes that beginners make in it."""

import numpy as np

NAMES = {
    "no_dilation": "setting-ignored",
    "no_stride": "setting-ignored",
    "one_stride": "setting-shared",
    "overwrites": "sum-overwritten",
    "first_sample": "loop-index",
    "integers": "integer-result",
}


def _start(params, x, fault):
    x = x.reshape(params.batch, params.groups, params.in_channels, *params.field)
    shape = params.batch, params.groups, params.out_channels, *params.output_field
    strides = {"no_stride": (1, 1), "one_stride": params.stride[:1] * 2}.get(fault, params.stride)
    gaps = (1, 1) if fault == "no_dilation" else params.kernel_dilation
    return x, np.zeros(shape, int if fault == "integers" else float), strides, gaps


def by_slices(params, x, w, fault=""):
    x, y, (down, across), gaps = _start(params, x, fault)
    x = np.pad(x, [(0, 0)] * 3 + list(params.input_padding))
    x = x[:1] if fault == "first_sample" else x
    for tap in np.ndindex(params.kernel):
        top, left = np.multiply(tap, gaps)
        met = x[..., top::down, left::across][..., : y.shape[3], : y.shape[4]]
        y *= fault != "overwrites"
        y += np.einsum("bgirc,goi->bgorc", met, w[..., *tap])
    return y.reshape(params.output_shape)


def by_positions(params, x, w, fault=""):
    x, y, strides, gaps = _start(params, x, fault)
    items, before = (
        slice(1 if fault == "first_sample" else None),
        np.array(params.input_padding)[:, 0],
    )
    for output in np.ndindex(params.output_field):
        total = 0
        for tap in np.ndindex(params.kernel):
            place = np.multiply(output, strides) + np.multiply(tap, gaps) - before
            if all(0 <= at < size for at, size in zip(place, params.field)):
                term = np.einsum("bgi,goi->bgo", x[items, ..., *place], w[..., *tap])
                total = term if fault == "overwrites" else total + term
        y[items, ..., *output] = total
    return y.reshape(params.output_shape)
