"""The same convolutions one after another and side by side, on one scale."""

import warnings
from functools import cache

from convlab.conv.params import ConvParams
from convlab.errors import ConvLabWarning
from convlab.planner.multi import MultiPlan, plan_multi
from convlab.planner.target import Target
from convlab.views import multi_parts
from convlab.views.controls import steps
from convlab.views.explorer import Explorer
from convlab.views.gauges import Banner
from convlab.views.picture import Picture
from convlab.views.widgets._several import Layers, layers_and_target


class SerialOrParallel(Explorer[MultiPlan]):
    def __init__(self, layers: list[ConvParams], target: Target) -> None:
        self._layers, self._target = layers, target
        self._plan = cache(self._planned)
        super().__init__(
            tiles=steps("tiles", target.tiles, sorted({32, 64, 128, 256, 512, 1472, target.tiles})),
            batch=steps("batch times", 1, (1, 2, 4, 8, 16, 32)),
            cycle_back_off=steps("cycle back-off", 0.1, (0, 0.05, 0.1, 0.2, 0.4, 0.8)),
            per_conv_reserved_tiles=steps("reserved tiles", 50, (2, 10, 50, 100, 200, 350)),
        )

    def compute(self) -> MultiPlan:
        size = self["tiles"], self["batch"]
        options = {name: self[name] for name in ("cycle_back_off", "per_conv_reserved_tiles")}
        self.serial = self._plan(*size, plan_type="serial")
        self.parallel = self._plan(*size, **options)
        return min(self.serial, self.parallel, key=lambda plan: plan.cycles)

    def _planned(self, tiles: int, batch: int, **options: object) -> MultiPlan:
        layers = [layer.replace(batch=layer.batch * batch) for layer in self._layers]
        with warnings.catch_warnings(action="ignore", category=ConvLabWarning):  # it is drawn
            return plan_multi(layers, self._target.replace(tiles=tiles), None, "forward", **options)

    def draw(self, value: MultiPlan) -> Picture:
        plans = {"Serial": self.serial, "Parallel": self.parallel}
        longest = max(plan.cycles for plan in plans.values())
        charts = [
            multi_parts.schedule(
                plan,
                f"{name}: an estimated {plan.cycles:,} cycles",
                name=name.lower(),
                longest=longest,
                height=150,
            )
            for name, plan in plans.items()
            if not plan.fallback
        ]
        for chart in charts[:-1]:
            chart.across = chart.across._replace(label="")
        troubles = [f"There is no parallel plan: {self.parallel.fallback}."] * (len(charts) < 2)
        troubles += ["Even in series, they do not fit in memory."] * (not self.serial.fits)
        ratio = longest / max(value.cycles, 1)
        verdict = f"{value.plan_type.capitalize()} is {ratio:.2f} times as fast here."
        picture = Picture(
            f"{len(self._layers)} convolutions in series and in parallel",
            *charts,
            *map(Banner, troubles),
            legend=multi_parts.schedule_legend(value),
            caption=f"{verdict * (len(charts) == 2)} Point at a block to find it in both.".strip(),
        )
        multi_parts.link_convolutions(picture, *charts)
        return picture


def serial_or_parallel(
    layers: Layers = None, target: Target | str | None = None
) -> SerialOrParallel:
    """Plan the forward pass of 2 to 8 layers both ways; by default an Inception block on a Mk2.

    `serial` and `parallel` are the two multi-plans, and `value` is the faster one.
    """
    return SerialOrParallel(*layers_and_target(layers, target, Target.named("mk2")))
