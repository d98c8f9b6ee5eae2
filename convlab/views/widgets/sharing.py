"""Several convolutions on one chip: in turn or side by side, on whose shares of the tiles."""

from collections.abc import Sequence
from typing import Any

from convlab._support import ConvLabError
from convlab.conv import ConvParams, convolution
from convlab.planner import MultiPlan, Plan, Target, as_target
from convlab.planner.multi import plan_multi, plan_on_shares, tile_pair_shares
from convlab.views.interaction import Explorer, GivenTarget, params_of, quietly, slider, steps
from convlab.views.pictures.gauges import Banner, figure, figures
from convlab.views.pictures.multi_plans import links, members, schedule, schedule_legend, time_taken
from convlab.views.scene import Picture

MOST_LAYERS = 8
Layers = Sequence[ConvParams | Plan] | MultiPlan | None
# The last layer on each branch of GoogLeNet's block 4a: its kernel, and its channels in and out.
EXAMPLE = [
    convolution((14, 14), kernel, in_channels=ins, out_channels=outs, padding="same", dtype="half")
    for kernel, ins, outs in ((1, 480, 192), (3, 96, 208), (5, 16, 48), (1, 480, 64))
]


def _read(layers: Layers, target: GivenTarget, usual: Target) -> tuple[list[ConvParams], Target]:
    if isinstance(layers, MultiPlan):
        usual, layers = layers.target, layers.plans
    layers = EXAMPLE if layers is None else layers
    if not isinstance(layers, Sequence) or not 2 <= len(layers) <= MOST_LAYERS:
        raise ConvLabError(f"give a multi-plan or a list, with from 2 to {MOST_LAYERS} layers")
    return list(map(params_of, layers)), usual if target is None else as_target(target)


class serial_or_parallel(Explorer[MultiPlan]):
    """Plan the forward pass of 2 to 8 layers both ways; by default an Inception block on a Mk2.

    `serial` and `parallel` are the two multi-plans, and `value` is the faster one.
    """

    def __init__(self, layers: Layers = None, target: GivenTarget = None) -> None:
        self._layers, self._target = _read(layers, target, Target.named("mk2"))
        self._plans: dict[tuple, MultiPlan] = {}
        counts = sorted({32, 64, 128, 256, 512, 1472, self._target.tiles})
        super().__init__(
            tiles=steps("tiles", self._target.tiles, {f"{count:,}": count for count in counts}),
            batch=steps("batch times", 1, (1, 2, 4, 8, 16, 32)),
            cycle_back_off=steps("cycle back-off", 0.1, (0, 0.05, 0.1, 0.2, 0.4, 0.8)),
            per_conv_reserved_tiles=steps("reserved tiles", 50, (2, 10, 50, 100, 200, 350)),
        )

    def compute(self) -> MultiPlan:
        options = {name: self[name] for name in ("cycle_back_off", "per_conv_reserved_tiles")}
        self.serial, self.parallel = self._plan("serial"), self._plan("parallel", **options)
        return min(self.serial, self.parallel, key=lambda plan: (not plan.fits, plan.cycles))

    def _plan(self, plan_type: str, **options: Any) -> MultiPlan:
        if (key := (self["tiles"], self["batch"], *options.values())) not in self._plans:
            self.meanwhile(f"{plan_type.capitalize()}: planning…", at_once=True)
            layers = [layer.replace(batch=layer.batch * self["batch"]) for layer in self._layers]
            target = self._target.replace(tiles=self["tiles"])
            with quietly():
                self._plans[key] = plan_multi(layers, target, plan_type=plan_type, **options)
        return self._plans[key]

    def draw(self, value: MultiPlan) -> Picture:
        plans = [self.serial] if self.parallel.fallback else [self.serial, self.parallel]
        longest, charts = max(self.serial.cycles, self.parallel.cycles), []
        for plan in plans:
            time = f"an estimated {plan.cycles:,} cycles" if plan.fits else "does not fit"
            title = f"{plan.plan_type.capitalize()}: {time}"
            charts.append(schedule(plan, title, name=plan.plan_type, longest=longest, height=130))
        for chart in charts[:-1]:
            chart.across = chart.across._replace(label="")
        troubles = [f"There is no parallel plan: {self.parallel.fallback}."] * (len(charts) < 2)
        troubles += ["Even in series, they do not fit in memory."] * (not self.serial.fits)
        return Picture(
            f"{len(self._layers)} convolutions in series and in parallel",
            *charts,
            *map(Banner, troubles),
            legend=schedule_legend(value),
            caption="" if self.parallel.fallback else self._verdict(value, longest),
            invitation="Point at a block to see what it is.",
            links=links(*charts),
        )

    def _verdict(self, faster: MultiPlan, longest: int) -> str:
        kind = faster.plan_type
        if not (self.serial.fits and self.parallel.fits):
            return f"Only the {kind} plan fits." if faster.fits else "Neither plan fits."
        if faster.cycles == longest:
            return "The two take equally long here."
        return f"{kind.capitalize()} is {longest / faster.cycles:.2f} times as fast here."


class share_tiles(Explorer[MultiPlan]):
    """Choose how many tiles each of 2 to 8 layers gets; by default an Inception block on 256.

    The largest has no slider, and takes the tiles that the others leave. `value` is your
    multi-plan and `shares` your tile counts. `planned` and `serial` are its rivals.
    """

    def __init__(self, layers: Layers = None, target: GivenTarget = None) -> None:
        layers, target = _read(layers, target, Target.named("mk2", tiles=256))
        self._layers, self._target, self._tiles = layers, target, target.tiles // 2 * 2
        if self._tiles < 2 * len(layers):
            raise ConvLabError(
                f"{len(layers)} convolutions need a pair of tiles each, and the target has "
                f"{target.tiles} tiles; give it at least {2 * len(layers)}"
            )
        self._largest = max(range(len(layers)), key=lambda number: layers[number].macs)
        with quietly():
            self.serial = plan_multi(layers, target, plan_type="serial")
            self.planned = plan_multi(layers, target)
        sliders = {
            f"conv_{number}": slider(f"conv {number}", share, 2, self._tiles - 2 * len(layers) + 2)
            for number, share in enumerate(tile_pair_shares([1] * len(layers), self._tiles))
            if number != self._largest
        }
        for control in sliders.values():
            control.step = 2
        super().__init__(**sliders)

    def compute(self) -> MultiPlan:
        shares = [control.value for control in self.controls.values()]
        if sum(shares) > self._tiles - 2:
            raise ConvLabError(
                f"the sliders take {sum(shares):,} of the {self._tiles:,} tiles, but conv "
                f"{self._largest} needs at least 2; take some back"
            )
        shares.insert(self._largest, self._tiles - sum(shares))
        plan = plan_on_shares(self._layers, self._target, shares)
        self.shares = shares
        return plan

    def draw(self, value: MultiPlan) -> Picture:
        named = {"the planner's shares": self.planned, "in series": self.serial}
        rivals = {
            name: plan.cycles for name, plan in named.items() if plan.fits and not plan.fallback
        }
        markers = [(min(rivals.values()), "the time to beat")] if rivals else []
        longest = max(rivals.values(), default=0)
        chart = schedule(value, "", longest=longest, height=150, markers=markers)
        is_ahead = value.fits and all(value.cycles < cycles for cycles in rivals.values())
        slowest = max(range(len(value.plans)), key=lambda number: value.plans[number].cycles)
        return Picture(
            f"{len(self._layers)} convolutions on shares of {self._target.tiles:,} tiles",
            figures(
                time_taken(value, "estimated, on your shares", "output" if is_ahead else "ink"),
                *(figure(f"{cycles:,}", name, "muted") for name, cycles in rivals.items()),
            ),
            *members(value),
            chart,
            legend=schedule_legend(value),
            caption=f"{'You are ahead! ' * is_ahead}Conv {slowest} is the slowest. The sliders "
            f"leave {self.shares[self._largest]:,} tiles for conv {self._largest}, the largest.",
            links=links(chart),
        )
