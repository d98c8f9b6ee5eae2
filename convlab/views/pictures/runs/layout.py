"""A layout: the tile of each element."""

from convlab.simulator.layouts.layout import Layout
from convlab.views.panels.tensors.tensor_map import layout_picture
from convlab.views.scene import Picture


def picture(layout: Layout) -> Picture:
    return layout_picture(f"A layout of shape {layout.shape}", layout)
