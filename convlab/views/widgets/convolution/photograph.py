"""A real picture to filter."""

from pathlib import Path

import numpy as np

from convlab.conv.operations import Array


def photograph(colour: bool = False) -> Array:
    """Grace Hopper, as (150, 128) greys from 0 to 1, or as (3, 150, 128) red, green and blue.

    The portrait is by the United States Navy, and is in the public domain.
    """
    pixels = np.load(Path(__file__).with_suffix(".npy"))
    brightness = (pixels @ [0.299, 0.587, 0.114]).round()  # as television weighs the three
    return (np.moveaxis(pixels, 2, 0) if colour else brightness) / 255
