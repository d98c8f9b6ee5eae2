"""Several convolutions at once: the public names, as `convlab.multi`."""

from convlab.planner.multi import plan_multi as plan
from convlab.planner.multi import share_of, tile_pair_shares, weighted_shares
from convlab.simulator.multi import (
    Arguments,
    can_combine,
    combine,
    operand_layouts,
    split_input,
    split_output,
    split_weights,
)
from convlab.simulator.multi import simulate_multi as simulate
