"""Tiled values: each written on the colour of its tile."""

from convlab.simulator.layout import Tiled
from convlab.views.picture import Picture
from convlab.views.tensor_map import layout_picture


def picture(tiled: Tiled) -> Picture:
    values = tiled.values if tiled.values.dtype.kind in "biuf" else None
    return layout_picture(f"Tiled values of shape {tiled.shape}", tiled.layout, values)
