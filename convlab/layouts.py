"""Tile mappings and channel groupings: the public names, as `convlab.layouts`."""

from convlab.simulator.layouts.grouping import (
    MemoryOrder,
    activation_grouping,
    split_activations,
    split_weights,
    unsplit_activations,
    unsplit_weights,
    weights_grouping,
)
from convlab.simulator.layouts.layout import concatenate
from convlab.simulator.layouts.placement import footprint, operand_layouts, result_layout
