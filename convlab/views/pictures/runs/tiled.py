"""Tiled values: each written on the colour of its tile."""

from convlab.simulator.layouts.layout import Tiled
from convlab.views.panels.tensors.tensor_map import layout_picture
from convlab.views.scene import Picture


def picture(tiled: Tiled) -> Picture:
    values = tiled.values if tiled.values.dtype.kind in "biuf" else None
    return layout_picture(f"Tiled values of shape {tiled.shape}", tiled.layout, values)
