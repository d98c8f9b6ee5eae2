"""A parallel multi-plan on shares of tiles that someone else has chosen."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

from convlab._support.errors import ConvLabError
from convlab.conv.params import ConvParams
from convlab.planner.multi.planning import Hiding, MultiPlan, longest_steps
from convlab.planner.plan import Plan, plan_of
from convlab.planner.planning import best_plan, make_request
from convlab.planner.search.search import Goal, Search
from convlab.planner.target import Target


def plan_on_shares(
    layers: Sequence[ConvParams], target: Target, shares: Sequence[int]
) -> MultiPlan:
    """Each layer's forward pass within its own share. The shares are laid end to end.

    Every layer takes its fastest plan but the largest, which adds least to the others' steps.
    """
    if any(share < 2 or share % 2 for share in shares) or sum(shares) > target.tiles:
        raise ConvLabError(
            f"the shares are {list(shares)}; each must be an even number from 2 up, and together "
            f"they must not exceed {target.tiles:,} tiles"
        )
    plans = [plan_within(layer, target, share) for layer, share in zip(layers, shares, strict=True)]
    largest = max(range(len(plans)), key=lambda number: layers[number].macs)
    if len(plans) > 1 and not plans[largest].is_empty:
        others = plans[:largest] + plans[largest + 1 :]
        goal = Hiding(longest_steps(others), is_last=True)
        plans[largest] = plan_of(Search(plans[largest].request, shares[largest], goal).run())
    return MultiPlan(tuple(plans), tuple(accumulate(shares[:-1], initial=0)), "parallel")


@lru_cache(maxsize=1024)
def plan_within(layer: ConvParams, target: Target, tiles: int) -> Plan:
    """Convolutions that share steps must share a serial loop, so this plan has none."""
    request = make_request(layer, target, None, "forward", in_serial_split=1, out_serial_split=1)
    if request.problem.is_empty:
        return best_plan(request)
    return plan_of(Search(request, tiles, Goal()).run())
