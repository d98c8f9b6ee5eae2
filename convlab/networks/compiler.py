"""A whole network, as a layer: shapes → plan → run. `compiling/` prices it, `running` runs it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import ceil, inf
from typing import Any

from convlab._support import ConvLabError, figures_of, flag
from convlab.conv import tensor_type
from convlab.networks.compiling.choosing import Chooser
from convlab.networks.compiling.costs import Bill
from convlab.networks.compiling.network import CompiledNode
from convlab.networks.compiling.schedule import Schedule
from convlab.networks.compiling.task import Task
from convlab.networks.reading.onnx.model import Model
from convlab.networks.reading.sources import load_model
from convlab.networks.running import CompiledNetwork, NetworkRun, require_room
from convlab.planner import GivenOptions, Target, as_target
from convlab.planner.target import MOST_TILES
from convlab.simulator import Layout, Trace

USUAL_SHARE = 0.65  # of a full tile, what the activations take, beside the temporary buffers
WIDENED = "Layers with a float result use float partials, although half ones were asked for."


def compile_network(
    source: Any,
    target: Target | str = "mk2",
    options: GivenOptions = None,
    example: Any = None,
    batch: int | None = None,
    input_shape: Any = None,
    dtype: str | None = None,
    fuse: bool = True,
    **keywords: Any,
) -> CompiledNetwork:
    """Count a whole network's cycles and memory, from its shapes alone.

    `source` is an ONNX file or model, a built-in name, or a PyTorch module with an `example` input.
    `options` and keywords are those of `convlab.plan`, and `options` may also hold a dict of them
    under a node's name. `dtype` is "float", "half" or "quarter", in place of the model's own types.
    Without `fuse`, each node has a pass and a result of its own.
    """
    model = load_model(source, example, any_batch=batch is not None, input_shape=input_shape)
    return _Settings(model, target, options, keywords, batch, input_shape, dtype, fuse).compiled()


def largest_batch(
    source: Any,
    target: Target | str = "mk2",
    dtype: str | None = None,
    options: GivenOptions = None,
    example: Any = None,
    input_shape: Any = None,
    fuse: bool = True,
    **keywords: Any,
) -> int:
    """A batch at which `compile_network` fits, while one more does not; or 0 if even 1 does not."""
    model = load_model(source, example, any_batch=True, input_shape=input_shape)
    settings = _Settings(model, target, options, keywords, None, input_shape, dtype, fuse)
    return settings.largest_batch()


def run_network(
    source: Any,
    inputs: Any,
    target: Target | str = "mk2",
    options: GivenOptions = None,
    dtype: str | None = None,
    dead_tiles: Iterable[int] = (),
    progress: bool = True,
    fuse: bool = True,
    **keywords: Any,
) -> NetworkRun:
    """`compile_network` for the shapes of `inputs`, an array or a dict of them, and then run."""
    model = load_model(source, inputs)
    settings = _Settings(model, target, options, keywords, None, None, dtype, fuse)
    require_room(settings.task)
    return settings.compiled().run(model.example, dead_tiles, progress)


@dataclass(frozen=True)
class _Settings:
    """All that the user asked for, so that it can be compiled again with one thing changed."""

    model: Model
    target: Any
    options: GivenOptions
    keywords: Mapping[str, Any]
    batch: int | None
    input_shape: Any
    dtype: str | None
    fuse: bool

    @cached_property
    def task(self) -> Task:
        target, dtype = as_target(self.target), self.dtype and tensor_type(self.dtype)
        graph = self.model.graph(self.batch, self.input_shape, dtype)
        if not graph.nodes:
            raise ConvLabError("this model only works out constants, so there is nothing to run")
        return Task(graph, target, dtype, flag("fuse", self.fuse))

    def compiled(self) -> CompiledNetwork:
        chooser, task = Chooser(self.task, self.options, self.keywords), self.task
        best, notes = chooser.best(), task.graph.notes
        asked = [plan.request for plan in best.plans.values()]
        if any(each.options.partials_type != each.partials_type == "float" for each in asked):
            notes += (WIDENED,)
        plain = [] if best.overflow else [x.cycles for x in chooser.plain if not x.overflow]
        gain = max(min(plain, default=0) - best.cycles, 0)
        remedies = cache(lambda: self._remedies(best.overflow))
        setting = task.graph.name, task.target, task.dtype
        totals = best.cycles, best.peak_bytes, best.weight_bytes
        return CompiledNetwork(*setting, *totals, best, tuple(_nodes(best)), notes, gain, remedies)

    def overflow(self, is_rough: bool = True, **changes: Any) -> float:
        """The bytes too many, with these changes. A rough answer is quick, and may be too high."""
        chooser = Chooser(replace(self, **changes).task, self.options, self.keywords, is_rough)
        if incomplete := chooser.task.graph.incomplete:
            raise ConvLabError(f"{incomplete} So no batch is known to fit")
        rough = is_rough and (chooser.unplanned.overflow or chooser.shortfall)
        return rough or chooser.best(is_any_fit_enough=True).overflow

    def largest_batch(self) -> int:
        """Guess, take doubling steps until the answer is enclosed, and then bisect."""
        one, two = (Schedule(replace(self, batch=batch).task, {}) for batch in (1, 2))
        growth = max((b.resident - a.resident).mean() for a, b in zip(one.traces, two.traces))
        if growth <= 0:
            raise ConvLabError("no tensor of this model grows with the batch, so none is largest")
        spare = max(one.target.bytes_per_tile - one.weight_bytes.mean(), 1)
        guess = int(USUAL_SHARE * spare / growth) + 1
        fitting, rise, fall = 0, guess // 8 + 1, 1
        for is_rough in (True, False):  # the second pass makes sure that one more does not fit
            too_many = inf
            while too_many - fitting > 1:
                guess = guess if fitting < guess < too_many else int(fitting + too_many) // 2
                if overflow := self.overflow(is_rough, batch=guess):
                    scaled = int(guess * spare / (spare + overflow))
                    too_many, guess, rise, fall = guess, min(scaled, guess - fall), 1, 2 * fall
                else:
                    fitting, guess, rise = guess, guess + rise, 2 * rise
            guess = fitting + 1
        return fitting

    def _remedies(self, excess: int) -> str:
        """Each has been compiled, and seen to fit."""
        task = self.task
        if task.graph.uncounted:
            return "Try larger tiles."
        ways, speed = [], ""
        with suppress(ConvLabError):  # the model may have its batch built in
            if (task.graph.batch or 1) > 1 and (batch := self.largest_batch()):
                rate = figures_of(replace(self, batch=batch).compiled().samples_per_second)
                ways.append(f"at a batch of {batch:,}")
                speed = f" That batch runs {rate} samples a second"
                speed += "; a smaller one may be faster." if batch > 1 else "."
        if task.dtype in (None, "float") and not self.overflow(dtype="half"):
            ways.append("in half")
        tiles, factor = task.target.tiles, 1 + excess / task.target.bytes_per_tile
        for more in (ceil(tiles * factor * slack) for slack in (1, 1.1, 1.3, 2, 4)):
            if more <= MOST_TILES and not self.overflow(target=task.target.replace(tiles=more)):
                ways.append(f"on {more:,} tiles")
                break
        return f"It would fit {', or '.join(ways)}.{speed}" if ways else "Try larger tiles."


def _nodes(schedule: Schedule) -> Iterator[CompiledNode]:
    """One for each of the graph's nodes. The first of a fused node has the steps of them all."""
    for fused, bill, trace in zip(schedule.task.fused, schedule.bills, schedule.traces):
        leader = ""
        for node in fused.nodes:
            spreads = [schedule.spreads[name] for name in node.results]
            layouts = (Layout.lazy(x.shape, x.to_array, grouping) for x, grouping, _ in spreads)
            facts = dict(zip(node.results, layouts)), spreads[0].element_bytes, bill, trace, leader
            yield CompiledNode(node.name, node.operator, *facts, node.kind == "host")
            leader, bill, trace = fused.nodes[0].name, Bill(bill.target), Trace((), trace.resident)
