"""A real picture to filter."""

import numpy as np
import PIL.Image
from matplotlib.cbook import get_sample_data

from convlab.conv.operations import Array


def photograph(colour: bool = False) -> Array:
    """Grace Hopper, as (150, 128) greys from 0 to 1, or as (3, 150, 128) red, green and blue.

    The portrait is by the United States Navy, is in the public domain, and comes with matplotlib.
    """
    with PIL.Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)) as image:
        pixels = np.asarray(image.reduce(4).convert("RGB" if colour else "L")) / 255
    return np.moveaxis(pixels, 2, 0) if colour else pixels
