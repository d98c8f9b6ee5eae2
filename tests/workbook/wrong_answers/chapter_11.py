import numpy as np


def descent(rate, steps):
    def learn(forward, weight_gradient, wanted, shape):
        w = np.zeros(shape)
        for _ in range(steps):
            w -= rate * weight_gradient(forward(w) - wanted) / wanted.size
        return w

    return learn


WRONG = [
    ("11.1", lambda cycles, batch, clock: clock * 1e9 / cycles, "whole batch"),
    ("11.1", lambda cycles, batch, clock: batch * clock / cycles, "gigahertz"),
    ("11.2", lambda layers, phase, factor: factor, "other phases"),
    ("11.3", descent(0.7, 10), "No fixed rate"),
    ("11.3", descent(-0.5, 3), "moved away"),
    ("11.3", descent(0.01, 1000), "only 60 times"),
]
