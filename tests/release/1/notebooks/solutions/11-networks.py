"""Solutions to chapter 11."""

from collections.abc import Callable

import numpy as np


# 11.1
def images_per_second(cycles: int, batch: int, clock_ghz: float) -> float:
    return batch * clock_ghz * 1e9 / cycles


# 11.2  This is Amdahl's law.
def speedup(layers: list[dict[str, int]], phase: str, factor: float) -> float:
    before = sum(sum(layer.values()) for layer in layers)
    saved = sum(layer.get(phase, 0) for layer in layers) * (1 - 1 / factor)
    return before / (before - saved)


# 11.3  A step of `rate` changes the error by -rate * change, and this rate leaves the least.
def learn(
    forward: Callable, weight_gradient: Callable, wanted: np.ndarray, shape: tuple
) -> np.ndarray:
    w, error = np.zeros(shape), -wanted
    for _ in range(8):
        gradient = weight_gradient(error)
        change = forward(gradient)
        rate = np.sum(error * change) / np.sum(change**2)
        w, error = w - rate * gradient, error - rate * change
    return w
