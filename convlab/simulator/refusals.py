"""What the two machines refuse, before they start: bad arguments, and plans too large for them."""

from collections.abc import Iterable, Iterator
from math import prod
from typing import Any

from numpy.typing import ArrayLike

from convlab._support import ConvLabError, require, whole_number
from convlab.conv.operations import TENSORS, Array, checked, operand_formats
from convlab.planner import Plan
from convlab.planner.rewriting.rewrites import EXPANSIONS, ExpandDims
from convlab.planner.schedule import steps
from convlab.planner.schedule.partition import largest_work

# The plain machine handles values one at a time. These keep its longest run to a minute or so.
PLAIN_LIMITS = {"values": 2_000_000, "passes": 200_000, "products": 50_000_000}


def listed(items: Any) -> Iterable[Any]:
    """Several things, one, or None."""
    if items is None:
        return ()
    return items if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def plain_arguments(
    plan: Plan, first: ArrayLike, second: ArrayLike, lose: Any
) -> tuple[list[Array], set[int]]:
    """The operands as tiles store them, and the positions of the messages to lose."""
    require(Plan, plan, "convlab.plan")
    for what, amount in _plain_work(plan).items():
        if amount > PLAIN_LIMITS[what]:
            raise ConvLabError(
                f"this plan is too large for the plain machine: its tiles have {int(amount):,} "
                f"{what} in all, and the limit is {PLAIN_LIMITS[what]:,}; use a smaller layer or "
                "fewer tiles, or convlab.simulate"
            )
    formats = operand_formats(plan.params, plan.operation)
    operands = [
        form.round(checked(plan.params, tensor, values))
        for form, tensor, values in zip(formats, TENSORS[plan.operation], (first, second))
    ]
    # Ends first, so that a range which is far too long is refused without being gone through.
    for position in (*lose[:1], *lose[-1:]) if isinstance(lose, range) else ():
        _message_position(position)
    return operands, set(map(_message_position, listed(lose)))


def _message_position(given: object) -> int:
    position = whole_number("each of lose, a position in the story's messages,", given)
    if position > 4 * PLAIN_LIMITS["values"]:  # no value is sent more often than that
        raise ConvLabError(f"cannot lose message {position}: no small plan sends so many")
    return position


def _plain_work(plan: Plan) -> dict[str, float]:
    given = sum(plan.request.elements)
    if plan.is_empty:
        return {"values": given}
    scheme, tasks = plan.scheme, plan.tiles_used * plan.partition.steps
    work = largest_work(scheme, plan.partition)
    sums, channels = scheme.partials_block(work), work.in_groups * plan.grouping.in_channels
    return {
        "values": given + tasks * (scheme.input_block(work) + scheme.weights_block(work) + sums),
        "passes": tasks * work.in_groups * prod(work.taps),
        "products": tasks * sums * channels * prod(work.taps),
    }


def host_bytes(plan: Plan) -> int:
    """A generous guess at what the fast machine needs of this computer's memory."""
    first, second, result = plan.request.elements
    needed = 4 * (first + second) + 16 * result
    if plan.is_empty:
        return needed
    scheme, splits, problem = plan.scheme, plan.partition, plan.rewritten.problem
    work = largest_work(scheme, splits)
    slots = prod(
        min(span.window(outputs, taps), outputs * taps) * parts
        for span, outputs, taps, parts in zip(scheme.spans, work.outputs, work.taps, splits.field)
    )
    padding = scheme.whole.in_groups * plan.grouping.in_channels / problem.in_channels
    needed += 12 * (problem.input_elements + problem.weight_elements) * padding
    needed += slots * problem.batch * (4 * problem.groups * problem.in_channels * padding + 24)
    needed += 4 * scheme.partials_block(work) * plan.tiles_used + 24 * problem.output_elements
    needed += 36 * max(_index_tables(plan), default=0)
    # A tensor to be copied is cut into a few regions for each tile and step. Moving doubles that.
    slices = zip(scheme.efforts, (splits.in_serial, splits.steps, splits.out_serial))
    regions = 768 * plan.tiles_used * max(count * effort for effort, count in slices)
    events = 64 * len(steps.IN_LOOP) * splits.steps * plan.target.tiles
    return int(needed + max(regions, events))


def _index_tables(plan: Plan) -> Iterator[int]:
    """To repeat elements along a dim, a rewrite looks each copy up in a table of this size."""
    for rewrite, before in zip(plan.rewrites, plan.rewritten.problems[1:]):
        for dim in rewrite.dims if isinstance(rewrite, EXPANSIONS) else ():
            inputs, taps, outputs = before.axes[dim]
            yield (taps if isinstance(rewrite, ExpandDims) else inputs).size * outputs.size
