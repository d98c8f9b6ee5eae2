"""A layout: the tile of each element."""

from convlab.simulator.layout import Layout
from convlab.views.picture import Picture
from convlab.views.tensor_map import layout_picture


def picture(layout: Layout) -> Picture:
    return layout_picture(f"A layout of shape {layout.shape}", layout)
