"""Solutions to chapter 17."""

import numpy as np


def signed_grid(values: np.ndarray) -> tuple[float, int]:
    low, high = min(values.min(), 0), max(values.max(), 0)
    scale = (high - low) / 255
    return scale, round(-low / scale) - 128


def requantise(
    sums: np.ndarray, x_scale: float, w_scale: float, y_scale: float, y_zero_point: int
) -> np.ndarray:
    steps = np.rint(sums * (x_scale * w_scale / y_scale))
    return np.clip(steps + y_zero_point, 0, 255).astype(np.uint8)


def folded_bias(
    bias: np.ndarray, w: np.ndarray, w_scales: np.ndarray, x_scale: float, x_zero_point: int
) -> np.ndarray:
    # Σ (x − zero point) × w  =  Σ x × w  −  zero point × Σ w
    return np.rint(bias / (x_scale * w_scales)) - x_zero_point * w.sum(axis=1)


def best_high(values: np.ndarray, bits: int) -> float:
    def error(high: float) -> float:
        scale = high / (2**bits - 1)
        return np.mean((np.rint(values.clip(0, high) / scale) * scale - values) ** 2)

    return min(np.linspace(0.01, 1, 100) * values.max(), key=error)
