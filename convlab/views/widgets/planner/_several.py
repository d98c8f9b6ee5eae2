"""What the widgets about several convolutions share."""

from collections.abc import Sequence

from convlab._support.errors import ConvLabError
from convlab.conv.frameworks import convolution
from convlab.conv.params import ConvParams
from convlab.planner.multi.planning import MultiPlan
from convlab.planner.plan import Plan
from convlab.planner.target import Target, as_target
from convlab.views.interaction.subject import params_of

MOST_LAYERS = 8
Layers = Sequence[ConvParams | Plan] | MultiPlan | None

# The last layer on each branch of GoogLeNet's block 4a: its kernel, and its channels in and out.
_BRANCHES = ((1, 480, 192), (3, 96, 208), (5, 16, 48), (1, 480, 64))


def layers_and_target(
    layers: Layers, target: Target | str | None, usual: Target
) -> tuple[list[ConvParams], Target]:
    if isinstance(layers, MultiPlan):
        usual, layers = layers.target, [plan.params for plan in layers.plans]
    if layers is None:
        layers = [
            convolution((14, 14), k, in_channels=i, out_channels=o, padding="same", dtype="half")
            for k, i, o in _BRANCHES
        ]
    if not isinstance(layers, Sequence) or not 2 <= len(layers) <= MOST_LAYERS:
        raise ConvLabError(f"give a multi-plan or a list, with from 2 to {MOST_LAYERS} layers")
    return list(map(params_of, layers)), usual if target is None else as_target(target)
