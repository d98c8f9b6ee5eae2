import numpy as np


def descent(rate, steps):
    def learn(forward, weight_gradient, wanted, shape):
        w = np.zeros(shape)
        for _ in range(steps):
            w -= rate * weight_gradient(forward(w) - wanted) / wanted.size
        return w

    return learn


def total(layers, phase, scale):
    return sum(n * (scale if name == phase else 1) for each in layers for name, n in each.items())


WRONG = [
    ("11.1", lambda cycles, batch, clock: clock * 1e9 / cycles, "whole batch"),
    ("11.1", lambda cycles, batch, clock: batch * clock / cycles, "gigahertz"),
    ("11.2", lambda layers, phase, factor: factor, "other phases"),
    ("11.3", descent(0.7, 10), "No fixed rate"),
    ("11.3", descent(-0.5, 3), "moved away"),
    ("11.3", descent(0.01, 1000), "only 60 times"),
    ("11.1", lambda cycles, batch, clock: batch * clock * 1e6 / cycles, "not 1e6"),
    ("11.1", lambda cycles, batch, clock: batch * clock * 1e9 // cycles, "Do not round"),
    ("11.1", lambda cycles, batch, clock: clock * 1e9 / (cycles * batch), "Multiply by the batch"),
    (
        "11.2",
        lambda layers, phase, factor: total(layers, phase, 1) / total(layers, phase, factor),
        "divide by the factor",
    ),
    (
        "11.2",
        lambda layers, phase, factor: (
            1 - total(layers, phase, 1 / factor) / total(layers, phase, 1)
        ),
        "time that is saved",
    ),
    ("11.3", descent(0.5, 0), "still all zero"),
]
