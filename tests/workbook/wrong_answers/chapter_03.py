from math import prod


def read(outputs, kernel, stride, padding, dilation):
    return {i * stride + k * dilation - padding for i in outputs for k in range(kernel)}


def with_padding(outputs, owned, size, *layer):
    return read(outputs, *layer) - set(owned)


def with_gaps(outputs, owned, size, *layer):
    inputs = read(outputs, *layer)
    return set(range(max(min(inputs), 0), min(max(inputs) + 1, size))) - set(owned)


def forgetting(**instead):
    def halo(outputs, owned, size, kernel, stride, padding, dilation):
        settings = {"padding": padding, "dilation": dilation} | instead
        inputs = read(outputs, kernel, stride, **settings)
        return [index for index in inputs if 0 <= index < size and index not in owned]

    return halo


WRONG = [
    ("3.1", lambda out, k, s: range(out.start * s, out.stop * s + k), "stop - 1"),
    ("3.1", lambda out, k, s: range(out.start, out.stop + k - 1), "by the stride"),
    ("3.1", lambda out, k, s: (out.start * s, out[-1] * s + k), "make a range"),
    ("3.2", lambda layers: 1 + sum((k - 1) * d for k, _, d in layers), "Strides matter"),
    ("3.3", with_padding, "Padding is made on the spot"),
    ("3.3", with_gaps, "leave gaps"),
    ("3.3", lambda *_: [], "misses"),
    ("3.1", lambda out, k, s: range(out[0] * s, out[-1] * s + 1), "a whole kernel wide"),
    ("3.1", lambda out, k, s: range(out[0], out[-1] * s + k), "first window moves"),
    ("3.1", lambda out, k, s: range(out[0] * s, out[-1] * s + k + 1), "one input too many"),
    ("3.2", lambda layers: sum(k for k, _, _ in layers), "Windows overlap"),
    ("3.2", lambda layers: prod(k for k, _, _ in layers), "do not multiply"),
    ("3.3", forgetting(padding=0), "subtract it"),
    ("3.3", forgetting(dilation=1), "places apart"),
]
