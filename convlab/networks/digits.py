"""The small trained network that the chapters run, and pictures that it has never seen."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from convlab._support.shipped import notebooks_folder
from convlab.conv.operations import Array


class Digits(NamedTuple):
    model: Path  # an ONNX file, for `run_network` or `read_network`
    images: Array  # (1000, 1, 16, 16), from 0 to 1
    labels: Array  # 0 to 9, over and over


def digits() -> Digits:
    """A network that reads noisy digits, and its test set. `notebooks/digits/` has the recipe."""
    folder = notebooks_folder() / "digits"
    with np.load(folder / "test.npz") as test:
        return Digits(folder / "digits.onnx", test["images"] / np.float32(255), test["labels"])
