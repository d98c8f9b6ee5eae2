"""How a tile multiplies: its five methods, and the rewrites that fill them better."""

from dataclasses import replace
from itertools import product

import numpy as np

from convlab._support import ConvLabError
from convlab.conv import convolution
from convlab.planner import Plan, Request, best_plan
from convlab.planner.explanations import Difference
from convlab.planner.methods import METHODS
from convlab.planner.schedule.scheme import Form
from convlab.planner.search.candidates import COMBINING_FACTORS
from convlab.planner.search.search import Goal, Search
from convlab.views.interaction import Explorer, GivenTarget, Subject, choice, steps, subject, toggle
from convlab.views.pictures.alternatives import Lane, race, race_legend
from convlab.views.pictures.rewriting import LEGEND, before_and_after, pass_card
from convlab.views.pictures.strips import axis_names
from convlab.views.scene import Column, Picture, Row, Text, small

EXAMPLE = convolution((32, 32), 3, in_channels=32, out_channels=32, dtype="half")
CARD_WIDTH = 168
ORDER = ("AMP", "SLIC", "HMAC", "VMAC", "OUTER_PRODUCT")
COUNTS = (1, 2, 3, 4, 8, 16, 17, 32, 64, 128, 256)
_SLIDERS = {  # a setting of ConvParams: its label and its stops
    "in_channels": ("in per group", COUNTS),
    "out_channels": ("out per group", COUNTS),
    "groups": ("groups", (1, 4, 16, 64, 256)),
    "field": ("field", (1, 4, 7, 14, 32, 64)),
    "kernel": ("kernel", (1, 2, 3, 4, 5, 7)),
}
GREY_IMAGE = convolution((64, 64), 5, out_channels=64, dtype="half")
_ON_DIMS = {"expand": ("im2col on", "expandDims"), "dense": ("dense on", "outChanFlattenDims")}


class methods(Explorer[Plan]):
    """The best plan by each method, for parameters or for the layer of a plan.

    `value` is the fastest of them, and `plans` holds them all by the method's name.
    """

    def __init__(self, layer: Subject = None, target: GivenTarget = None) -> None:
        self._request = subject.free_request(layer, target, EXAMPLE, tiles=16)
        params, sliders = self._request.params, {}
        for name, (label, stops) in _SLIDERS.items():
            for start in np.ravel(getattr(params, name))[-1:].tolist():  # a field may have no axis
                sliders[name] = steps(label, start, sorted({start, *stops}))
        types = sorted({"half", "float", params.input_type})
        super().__init__(**sliders, dtype=choice("type", params.input_type, types))

    def compute(self) -> Plan:
        params = subject.adjusted(self._request.params, self.moved)
        if "dtype" in self.moved:
            params = params.replace(input_type=self["dtype"], output_type=self["dtype"])
        if not params.macs:
            raise ConvLabError("the kernel does not fit in the field; make the field larger")
        request = replace(self._request, params=params).with_options(disable_transformations=True)
        self._lanes = [_lane(name, request) for name in dict.fromkeys((*ORDER, *METHODS))]
        self.plans = {lane.name: lane.plan for lane in self._lanes if lane.plan}
        return min(self.plans.values(), key=lambda plan: (not plan.fits, plan.cycles))

    def draw(self, value: Plan) -> Picture:
        best = Lane(value.method, value, "fastest", stands_out=True)
        lanes = [best if lane.plan is value and value.fits else lane for lane in self._lanes]
        among = "" if all(plan.fits for plan in self.plans.values()) else ", of those that fit"
        verdict = f"{value.method} is fastest here{among}." if value.fits else "Nothing fits."
        tiles = f"{value.target.tiles:,} {value.target.name} tiles"
        return Picture(
            "The weights that each method loads for one pass, and its estimated cycles",
            Row(*map(_card, lanes), gap=15),
            race(lanes, value, f"Estimated cycles on {tiles}, with no optional rewrite"),
            legend=LEGEND | race_legend(lanes),
            caption=f"{verdict} A grid is one pass's weights, and each row makes one output.",
        )


def _lane(name: str, request: Request) -> Lane:
    search = Search(request.with_options(method=name), request.target.tiles, Goal())
    try:
        found = search.run()
    except ConvLabError:
        return Lane(name, None, search.obstacles.reasons().removeprefix(f"method {name} "))
    return Lane(name, Plan(found.scheme, found.partition))


def _card(lane: Lane) -> Column:
    plan = lane.plan
    body = pass_card(lane.name, plan, CARD_WIDTH) if plan else small("cannot run this layer")
    heading = Text(lane.name + " ★" * lane.stands_out, 16, "ink" if plan else "muted", bold=True)
    return Column(heading, body, gap=2, width=CARD_WIDTH, height=190)


class rewriting(Explorer[Plan]):
    """AMP with the rewrites of your choice, against AMP with none. `value` is your plan.

    `layer` is parameters, or a plan whose rewrites to start from.
    """

    def __init__(self, layer: Subject = None, target: GivenTarget = None) -> None:
        layer = subject.without_data(layer)
        start = layer.constraints()["0"]["transform"] if isinstance(layer, Plan) else {}
        self._request = request = subject.free_request(layer, target, GREY_IMAGE, tiles=16)
        self._best = best_plan(request)
        self._plain = best_plan(request.with_options(method="AMP", disable_transformations=True))
        problem = Form.of(request).problem
        names = axis_names(len(problem.axes))
        self._dims = [dim for dim, axis in enumerate(problem.axes) if max(x.size for x in axis) > 1]
        controls = {"swap": toggle("swap operands", bool(start.get("swapOperands")))}
        for (kind, (words, key)), dim in product(_ON_DIMS.items(), self._dims):
            controls[f"{kind}_{dim}"] = toggle(f"{words} {names[dim]}", dim in start.get(key, ()))
        (factor,) = start.get("combineConvGroupsFactor", [1])
        legal = COMBINING_FACTORS.get((request.wide_input_type, problem.in_channels), ())
        if problem.groups > 1 and (legal or factor > 1):
            controls["merge"] = steps("merge groups", factor, sorted({1, factor, *legal}))
        super().__init__(**controls)

    def compute(self) -> Plan:
        factor = self["merge"] if "merge" in self.controls else 1
        transform = {"swapOperands": self["swap"], "combineConvGroupsFactor": [factor]}
        for kind, (_, key) in _ON_DIMS.items():
            transform[key] = [dim for dim in self._dims if self[f"{kind}_{dim}"]]
        constraints = {"0": {"transform": transform}}
        try:
            return best_plan(self._request.with_options(plan_constraints=constraints, method="AMP"))
        except ConvLabError:  # its words are about planConstraints, which the reader never set
            cause = "; groups merge only while each has one or two input channels" * (factor > 1)
            raise ConvLabError(f"AMP cannot take these rewrites together{cause}") from None

    def draw(self, value: Plan) -> Picture:
        best = "planner's best" if self._best.fits else "smallest plan"
        lanes = [
            Lane(name, plan, f"{plan.peak_bytes / 1000:,.0f} kB a tile", name == "after")
            for name, plan in {"before": self._plain, "after": value, best: self._best}.items()
        ]
        tiles = f"{value.target.tiles:,} {value.target.name} tiles"
        operation = value.operation.replace("_", " ").replace("forward", "forward pass")
        return Picture(
            "A layer before and after its rewrites",
            Column(before_and_after(self._plain, value), height=230),
            race(lanes, self._plain, f"Estimated cycles of the {operation} on {tiles}"),
            small(f"Rewrites, with the automatic ones: {value.choices()['rewrites']}"),
            legend=LEGEND | race_legend(lanes),
            caption=self._verdict(value),
            invitation="Try a control above." * (value.rewrites == self._plain.rewrites),
        )

    def _verdict(self, plan: Plan) -> str:
        if plan.rewrites == self._plain.rewrites:
            return "Nothing is rewritten yet."
        if not (plan.fits and self._plain.fits):
            before, after = ("fits" if p.fits else "does not fit" for p in (self._plain, plan))
            return f"Before the rewrites it {before}, and after them it {after}."
        tie = " No plan is faster." if plan.cycles == self._best.cycles else ""
        return f"After the rewrites it is {Difference(self._plain, plan).summary()}.{tie}"
