"""Split a layer among tiles by hand, and see how the planner splits it as memory shrinks."""

from dataclasses import replace
from math import prod

import numpy as np

from convlab._support import ConvLabError, counted, some
from convlab.conv import convolution
from convlab.planner import Plan, best_plan
from convlab.planner.explanations import Difference, frontier
from convlab.planner.schedule.partition import Partition, useful_splits
from convlab.planner.search.space import dimensions
from convlab.views.interaction import Explorer, GivenTarget, Subject, steps, subject, toggle
from convlab.views.pictures.alternatives import Lane, chart, race, race_legend
from convlab.views.pictures.chip import IDLE
from convlab.views.pictures.gauges import figures, memory_gauge
from convlab.views.pictures.plans import Cuts, plan_figures
from convlab.views.pictures.strips import axis_names
from convlab.views.scene import Column, Picture, Row, Swatch, Text
from convlab.views.scene.parts import HALF_PAGE

MOST_STEPS = 64
CHANNEL_SPLITS = ("in_channels", "out_channels", "in_serial", "out_serial")
EXAMPLE = convolution(
    (28, 28), 3, in_channels=64, out_channels=64, batch=2, padding=1, dtype="half"
)
_ADVICE = {
    "compute": "The busiest tile's share is too large, or its passes are too short.",
    "exchange": "Tiles fetch too much: splitting out channels copies the input, and splitting "
    "the batch or field copies the weights.",
    "reduce": "Splitting in channels or the kernel leaves partial sums to send and add.",
    "serial": "Every serial step has to be sliced out and stored.",
}
LARGER = convolution((28, 28), 3, in_channels=128, out_channels=128, batch=2, dtype="half")


class by_hand(Explorer[Plan]):
    """Choose the splits yourself. `value` is your plan, and `best` is the planner's.

    Parameters start unsplit, with the planner's method and rewrites. A plan starts as it is.
    """

    def __init__(self, layer: Subject = None, target: GivenTarget = None) -> None:
        start = subject.without_data(layer)
        self._request = request = subject.free_request(start, target, EXAMPLE, tiles=64)
        self.best, is_from_scratch = best_plan(request), False
        if not isinstance(start, Plan) or start.target != request.target:
            start, is_from_scratch = self.best, True
        self._scheme = start.scheme
        axes = [name.replace(" ", "_") for name in axis_names(len(start.partition.field))]
        # A name for each number in a partition. The planner's dimensions come in the same order.
        kernel = [f"kernel_{axis}" for axis in axes]
        names = ["groups", "batch", *axes, *kernel, *CHANNEL_SPLITS]
        self._fixed = dict(zip(names, map(int, np.hstack(start.partition))))
        dims = dict(zip(names, dimensions(start.scheme)))
        dims |= {"in_serial": dims["in_channels"], "out_serial": dims["out_channels"]}
        del dims[kernel[-1]]  # no method can split the innermost
        self._sizes = {kind: dims[f"{kind}_channels"].size for kind in ("in", "out")}
        forced = (name for name, dim in dims.items() if dim.rule and self._fixed[name] > 1)
        self._forced, sliders = [name.replace("_", " ") for name in forced], {}
        for name, dim in dims.items():
            if dim.size == 1 or dim.rule:
                continue
            is_serial, now = name.endswith("serial"), 1 if is_from_scratch else self._fixed[name]
            splits = useful_splits(dim.size, MOST_STEPS if is_serial else request.target.tiles)
            label = name.replace("_", " ").replace(" serial", ", serially")
            sliders[name] = steps(f"{label} ÷", now, sorted({now, *map(int, splits)}), 256)
            sliders[name].style.description_width = "112px"
        super().__init__(**sliders, reveal=toggle("show the planner's splits"))

    def compute(self) -> Plan:
        now = (self[name] if name in self.controls else at for name, at in self._fixed.items())
        *parallel, in_serial, out_serial = now
        if prod(parallel) > self._request.target.tiles:
            factors = " × ".join(str(split) for split in parallel if split > 1)
            raise ConvLabError(
                f"they need {factors} = {prod(parallel):,} tiles, and there are "
                f"{self._request.target.tiles:,}; lower one of the splits"
            )
        groups, batch, *spatial, ins, outs = parallel
        if in_serial > 1 and out_serial > 1:
            raise ConvLabError(
                "only one kind of channel can be split serially; put the other back to 1"
            )
        self._check_channels("in", ins, in_serial)
        self._check_channels("out", outs, out_serial)
        field, kernel = tuple(spatial[: len(spatial) // 2]), tuple(spatial[len(spatial) // 2 :])
        splits = Partition(groups, batch, field, kernel, ins, outs, in_serial, out_serial)
        constraints = Plan(self._scheme, splits).constraints()
        return best_plan(self._request.with_options(plan_constraints=constraints))

    def _check_channels(self, kind: str, across: int, serially: int) -> None:
        """Each slider stops only at useful splits, but two can multiply to a useless one."""
        size, pieces = self._sizes[kind], across * serially
        if pieces not in (allowed := useful_splits(size, size).astype(int).tolist()):
            nearest = sorted(sorted(allowed, key=lambda split: abs(split - pieces))[:4])
            raise ConvLabError(
                f"“{kind} channels ÷ {across}” and “{kind}, serially ÷ {serially}” make {pieces} "
                f"pieces, but the {kind}put channels come in {counted(size, 'grouping')}, so some "
                f"pieces would be empty; make the two multiply to one of {some(nearest)}"
            )

    def draw(self, value: Plan) -> Picture:
        cuts = Cuts(value, height=200)
        is_tie = value.cycles == self.best.cycles
        standing = "a tie ★" if is_tie else Difference(self.best, value).summary()
        lanes = [Lane("yours", value, standing, stands_out=True), Lane("planner's", self.best)]
        choices = self.best.choices()
        told = f"The planner uses {choices['method']}. Rewrites: {choices['rewrites']}."
        told += "".join(f" {value.method} fixes the split of {name}." for name in self._forced)
        told += f" Splits: {choices['splits']}." if self["reveal"] else ""
        result = Picture(
            "Your splits against the planner's",
            figures(*plan_figures(value)),
            Row(Column(cuts.strips(), width=HALF_PAGE), cuts.tile_map(), gap=40),
            race(lanes, self.best),
            Text(told, 13, "ink" if self["reveal"] else "muted"),
            legend={**race_legend(lanes), "idle tile; a faint one has less work": IDLE},
            caption=self._advice(value),
        )
        cuts.link(result)
        return result

    def _advice(self, plan: Plan) -> str:
        if not self.best.fits:
            return "Nothing fits, so the planner's is only the smallest plan. Use more tiles."
        if not plan.fits:
            return (
                f"This needs {plan.need()}, so it does not count. The largest part is the "
                f"{max(plan.contents, key=plan.contents.__getitem__)}: split further."
            )
        if plan.cycles <= self.best.cycles:
            return (
                "You have matched the planner. Under its cost model, nothing that fits is faster."
            )
        phase = str(Difference(self.best, plan).deciding_phase)
        idle = plan.target.tiles - plan.tiles_used
        if phase == "compute" and plan.tiles_used < 0.8 * self.best.tiles_used:
            return (
                f"You lose most in compute: {idle:,} of the {plan.target.tiles:,} tiles are idle."
            )
        return f"You lose most in {phase}. {_ADVICE.get(phase, '')}".strip()


class memory_limit(Explorer[Plan]):
    """Trade memory for cycles, for parameters or for the layer of a plan.

    `value` is the best plan for tiles of the chosen size, and `frontier` has those on the curve.
    """

    def __init__(self, layer: Subject = None, target: GivenTarget = None) -> None:
        request = subject.free_request(layer, target, LARGER, tiles=16)
        request = request.with_options(available_memory_proportion=1)
        best, whole = best_plan(request), request.target.bytes_per_tile
        self.frontier = frontier(best)
        found = {plan.peak_bytes: plan for plan in (*self.frontier, best)}
        # The stops are the frontier's peaks, so they need no search. Nothing fits the first.
        plans = {min(min(found) * 9 // 10, whole): found[min(found)]}
        plans |= {size: found[size] for size in sorted(found) if size < whole} | {whole: best}
        self._plans = {  # each on a chip whose tiles are just so large
            size: plan.under(replace(request, target=request.target.replace(bytes_per_tile=size)))
            for size, plan in plans.items()
        }
        stops = {f"{size:,}": size for size in self._plans}
        super().__init__(limit=steps("bytes a tile", whole, stops, width=560))

    def compute(self) -> Plan:
        return self._plans[self["limit"]]

    def draw(self, value: Plan) -> Picture:
        fastest, limit = self._plans[max(self._plans)], self["limit"]
        share = f"{value.peak_bytes / fastest.peak_bytes:.0%} of the other's memory"
        lanes = [Lane("this limit", value, share, stands_out=True), Lane("whole tile", fastest)]
        gauge = memory_gauge("What fills the fullest tile, in bytes", value.contents, limit)
        choices = (f"{name.capitalize()}: {text}" for name, text in value.choices().items())
        memory = Column(gauge, Text("\n".join(choices), 13, width=HALF_PAGE), gap=4)
        return Picture(
            "The best plan under a memory limit",
            figures(*plan_figures(value)),
            Row(chart(replace(self.frontier, plan=value), 378, 180, limit), memory, gap=22),
            race(lanes, fastest),
            legend={
                "framed: this plan": Swatch("ink", 0),
                "over the limit": Swatch("error", 0.1),
                **race_legend(lanes),
            },
            caption=value.bound() if value.fits else f"The plan for {value.shortage()}.",
        )
