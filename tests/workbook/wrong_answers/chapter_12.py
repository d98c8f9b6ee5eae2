import convlab as cl

UNEVEN = ((1, 0), (0, 0))


def flipped(params, x, w):
    return cl.reference.forward(params, x, w[..., ::-1, ::-1])


WRONG = [
    ("12.1", cl.ConvParams((3, 4), 1, input_padding=UNEVEN, stride=(1, 2)), "flipped kernel"),
    ("12.1", cl.ConvParams((3, 4), 2, input_padding=(1, 0), stride=(1, 2)), "two sides differ"),
    ("12.1", cl.ConvParams((3, 4), 2, input_padding=UNEVEN, stride=2), "two axes differ"),
    ("12.1", cl.ConvParams((30, 40), 2), "keep it from 1 to 100"),
    ("12.2", lambda n, size: [(i, i + size) for i in range(0, n, size)], "or before"),
    ("12.2", lambda n, size: [(i, i + size) for i in range(0, n - size + 1, size)], "remainder"),
    ("12.3", flipped, "kernel-flip"),
]
