"""Where a network's cycles go, layer by layer, and what each node of its run makes."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from convlab._support import ConvLabError, counted, require
from convlab.conv import Array
from convlab.networks.network import Layer
from convlab.networks.planning import LayerPlan, NetworkPlan, held_beside, plan_layer, plan_network
from convlab.networks.reading.builtin import digits
from convlab.networks.reading.sources import read_network
from convlab.planner import PHASES, Target
from convlab.views.interaction import Explorer, choice, slider, steps
from convlab.views.pictures import gauges
from convlab.views.pictures.chip import Chip, series, shades
from convlab.views.pictures.gauges import bars, figure, figures, short_name
from convlab.views.pictures.multi_plans import in_brief
from convlab.views.pictures.networks import HOLDINGS, NodeCharts
from convlab.views.scene import Column, Grid, Picture, Row, Swatch, Text
from convlab.views.scene.chart import Chart, Scale, columns, counting
from convlab.views.scene.parts import SOLID
from convlab.views.scene.picture import keys

MOST_COLUMNS = 120
COMPUTE = {"multiplying at peak": Swatch("compute", SOLID), "other compute": Swatch("compute", 0.3)}
OVERHEADS = [phase for phase in PHASES if phase != "compute"]
USES = COMPUTE | {phase: Swatch(gauges.phase_colour(phase), SOLID) for phase in OVERHEADS}
SIDE, MOST_ROWS, MOST_LABELLED = 140, 28, 16  # pixels, cells and cells
LEGEND = {
    "above zero": Swatch("output", 0.7),
    "below zero": Swatch("kernel", 0.7),
    "other samples or channels": Swatch("muted", 0.25),
}


class bottlenecks(Explorer[NetworkPlan]):
    """Explore a network's plan, or plan anything that `plan_network` takes on `target`.

    The default is ResNet-50 in half. `value` is the network's plan, and `layer` the chosen layer's.
    """

    def __init__(self, network: Any = None, target: Target | str = "mk2") -> None:
        network = read_network("resnet50", dtype="half") if network is None else network
        given = network if isinstance(network, NetworkPlan) else plan_network(network, target)
        if not given.layers:
            raise ConvLabError("the network has no layers to draw; give it at least one")
        self._given, self._plans = given, {(given.training, 1): given}
        cycles = [layer.cycles for layer in given.layers]
        super().__init__(
            training=choice("work", given.training, {"inference": False, "training": True}),
            batch=steps("batch times", 1, (1, 2, 4, 8, 16)),
            layer=slider("layer", cycles.index(max(cycles)), 0, len(cycles) - 1),
        )

    def compute(self) -> NetworkPlan:
        if (setting := (self["training"], self["batch"])) not in self._plans:
            self._plans[setting] = self._planned(*setting)
        self.layer = self._plans[setting].layers[self["layer"]]
        return self._plans[setting]

    def _planned(self, training: bool, batch: int) -> NetworkPlan:
        """As `plan_network` does it, but saying how far it has got."""
        layers = [_with_batch_times(layer, batch) for layer in self._given.layers]
        network, target = replace(self._given.network, layers=layers), self._given.target
        planned: list[LayerPlan] = []
        for done, others in enumerate(held_beside(network, target, training)):
            self.meanwhile(f"Planning… {done:,} of {len(layers):,} layers so far", at_once=not done)
            planned.append(plan_layer(layers[done], target, {}, others))
        return NetworkPlan(network, target, training, tuple(planned))

    def select(self, grid: str, rows: range, columns: range) -> None:
        self.set(layer=self._owners[columns[0]])

    def draw(self, value: NetworkPlan) -> Picture:
        return Picture(
            value.title,
            _headline(value),
            self._columns(value.layers, self["layer"]),
            _details(value.layers[self["layer"]], value),
            legend=COMPUTE | gauges.phase_legend(OVERHEADS),
            invitation="Point at a column to see which layer it is. Click on it to take it apart.",
        )

    def _columns(self, layers: Sequence[LayerPlan], chosen: int) -> Chart:
        ranked = sorted(range(len(layers)), key=lambda n: (n != chosen, -layers[n].cycles))
        numbers, tallest = sorted(ranked[:MOST_COLUMNS]), max(layer.cycles for layer in layers)
        patches = columns(_stack(layers[number], tallest) for number in numbers)
        self._owners = [numbers[int(patch.across[0])] for patch in patches]
        every = 1 if len(numbers) <= 20 else 5 if len(numbers) <= 80 else 10
        ticks = {column + 0.5: str(number) for column, number in list(enumerate(numbers))[::every]}
        label = "layer" if len(numbers) == len(layers) else f"the {len(numbers)} slowest layers"
        across = Scale(0, len(numbers), ticks, label)
        up = counting(1.12 * tallest, "estimated cycles", 4)
        mark = [((numbers.index(chosen) + 0.5, layers[chosen].cycles + 0.04 * tallest), "▼")]
        return Chart(
            "layers", across, up, 810, 150, patches=patches, left=76, labels=mark, selectable=True
        )


def _headline(plan: NetworkPlan) -> Row:
    if plan.network.incomplete:
        return figures(figure("Incomplete", plan.network.incomplete, "error"))
    if too_large := sum(not layer.fits for layer in plan.layers):
        count = f"{too_large:,} of the layers, marked in red, cannot be planned within memory"
        return figures(figure("Does not fit", count, "error"))
    return figures(
        figure(f"{plan.cycles:,} cycles", "estimated, for these layers alone"),
        figure(f"{plan.cycles / plan.target.clock_ghz / 1e6:,.2f} ms", "at the chip's clock"),
        figure(f"{plan.share_of_peak:.0%}", "utilisation"),
    )


def _with_batch_times(planned: LayerPlan, factor: int) -> Layer:
    """The layer keeps the options that it was planned with, except for which pass it was."""
    layer, forward = planned.layer, planned.plans.get("forward")
    options = {key: value for key, value in (forward or layer).options.items() if key != "pass"}
    params = layer.params.replace(batch=layer.params.batch * factor)
    return replace(layer, params=params, options=options)


def _uses(layer: LayerPlan) -> list[tuple[str, int]]:
    """The cycles of each phase, with compute in two parts."""
    phases = layer.phases
    at_peak = min(round(layer.share_of_peak * layer.cycles), phases["compute"])
    others = [(phase, phases[phase]) for phase in OVERHEADS if phases[phase]]
    return [*zip(COMPUTE, (at_peak, phases["compute"] - at_peak)), *others]


def _stack(layer: LayerPlan, tallest: int) -> list[tuple[int, Swatch, str]]:
    name = f"{short_name(layer.layer.name)} ({in_brief(layer.layer.params)})"
    whole = f"of an estimated {layer.cycles:,} cycles"
    layers = [(n, USES[use], f"{name}: {use} takes {n:,} {whole}.") for use, n in _uses(layer)]
    if not layer.fits:
        note = f"{name}: {layer.problem or 'does not fit in memory'}."
        layers.append((tallest // 25 + 1, Swatch("error", 1), note))
    return layers


def _details(layer: LayerPlan, plan: NetworkPlan) -> Row:
    params = layer.layer.params
    lines = [f"{in_brief(params)}: {params.macs:,} MACs"]
    lines += [
        f"{operation.replace('_', ' ')}: {own.method} on {counted(own.tiles_used, 'tile')}"
        for operation, own in layer.plans.items()
    ]
    cycles, macs = layer.cycles / max(plan.cycles, 1), params.macs / max(plan.network.macs, 1)
    shares = f"{cycles:.1%} of the network's cycles, and {macs:.1%} of its MACs"
    lines.append(layer.problem or shares)
    facts = Column(Text("\n".join(lines), width=430), title=f"▼ {short_name(layer.layer.name)}")
    uses = {use: [(USES[use], cycles)] for use, cycles in _uses(layer)}
    return Row(bars(uses), facts, gap=36)


class inside_network(Explorer[Any]):
    """Explore a run from `convlab.run_network`, starting at a node given by name or position.

    The default is the network of `convlab.digits` on 16 tiles. `value` is the chosen node.
    """

    def __init__(self, run: Any = None, node: str | int = 0) -> None:
        from convlab.networks.compiler import NetworkRun, run_network  # which load ONNX

        if run is None:
            model, images, _ = digits()
            run = run_network(model, images[:2], Target.named("mk2", tiles=16), progress=False)
        require(NetworkRun, run, "convlab.run_network")
        self.run, self._charts = run, NodeCharts(run)
        super().__init__(
            node=slider("node", run.nodes.index(run[node]), 0, len(run.nodes) - 1),
            sample=slider("sample", 0, 0, 0),
            channel=slider("channel", 0, 0, 0),
        )

    def compute(self) -> Any:
        node = self.run.nodes[self["node"]]
        samples, channels, *_ = _in_sheets(node.output.values).shape
        self.controls["sample"].max = max(samples - 1, 0)
        self.controls["channel"].max = max(channels - 1, 0)
        return node

    def select(self, grid: str, rows: range, columns: range) -> None:
        self.set(node=self._charts.first_nodes[columns[0]])

    def draw(self, value: Any) -> Picture:
        shape = " × ".join(map(str, value.output.shape)) or "one number"
        cost = f"in an estimated {value.cycles:,} cycles{'' if value.plans else ' (unfitted)'}"
        cost = f"in one pass with {short_name(value.fused_into)}" if value.fused_into else cost
        cost = "on the host, which is not priced" if value.is_on_host else cost
        facts = f"▼ {short_name(value.name)}: {value.operator} makes {shape} {cost}."
        held = ", ".join(f"{size:,} {what}" for what, size in self.run.holdings(value).items())
        picture = Picture(
            facts,
            self._charts.memory(70, self["node"]),
            keys(HOLDINGS),
            Text(facts, 15, bold=True),
            Text(f"The fullest tile then holds {value.peak_bytes:,} bytes: {held}."),
            legend=LEGEND,
            invitation="Click on a column to pick its node. Point at a value to find its tile.",
        )
        if value.output.values.size:
            picture.parts.append(self._tensor(value, picture))
        return picture

    def _tensor(self, node: Any, picture: Picture) -> Row:
        """One sheet's values, the tile of each, and the chip. They light up together."""
        layout, chip = node.output.layout, Chip(self.run.target.tiles, width=300, height=SIDE)
        whole = _in_sheets(node.output.values), _in_sheets(layout.tiles)
        down, across = (-(-size // MOST_ROWS) for size in whole[0].shape[2:])
        values, tiles = (each[self["sample"], self["channel"], ::down, ::across] for each in whole)
        grid = _sheet(values.astype(float), tiles, down, across)
        if len(layout.shape) == 2 and values.size <= MOST_LABELLED:  # such as a class's score
            grid.text = np.arange(values.size).reshape(values.shape)
            if np.isfinite(values).all():
                grid.title = f"Number {values.argmax()} is highest"
        # Only the tiles of this sheet get colours, so that they can be told apart.
        used, colours = np.unique(tiles), np.full(chip.tiles, "muted", object)
        colours[used] = series(np.arange(len(used)), len(used))
        owners = replace(grid, name="owners", colour=colours[tiles], strength=0.55, text=tiles)
        owners.title = "The tile of each"
        for tile in used:
            shown = tiles == tile
            picture.link([*grid.where(shown), *owners.where(shown), *chip.cells([tile])])
        grids = (Column(each, width=SIDE + 40, height=SIDE + 26) for each in (grid, owners))
        return Row(*grids, self._tile_map(node, chip, colours))

    def _tile_map(self, node: Any, chip: Chip, colours: Array) -> Grid:
        shares = np.bincount(node.output.layout.tiles.ravel(), minlength=chip.tiles)
        dead = self.run.dead_tiles

        def note(tile: int) -> str:
            return (
                f"Tile {tile}{', which is dead,' * (tile in dead)} has {shares[tile]:,} of its "
                f"elements, and holds up to {node.tile_bytes[tile]:,} bytes in all."
            )

        title = f"The whole tensor, on {counted(int(np.count_nonzero(shares)), 'tile')}"
        strengths = np.where(colours == "muted", shades(shares, 0.25), 0.55)
        return chip.grid(title, colours, strengths, note, dead)


def _sheet(values: Array, tiles: Array, down: int, across: int) -> Grid:
    """Every `down`-th row and `across`-th column of a sheet, coloured by sign and size."""
    notes = [
        f"Row {row * down}, column {column * across} is {value:.4g}, on tile {tiles[row, column]}."
        for (row, column), value in np.ndenumerate(values)
    ]
    is_finite = np.isfinite(values)
    largest = np.abs(values).max(where=is_finite, initial=0)
    return Grid(
        "values",
        values.shape,
        np.where(is_finite, np.where(values < 0, "kernel", "output"), "error"),
        strength=np.where(is_finite, 0.04 + 0.96 * np.abs(values) / (largest or 1), 1),
        notes=notes,
        title=f"Values, up to {largest:.3g}" if down == across == 1 else "Values, thinned out",
        cell=min(SIDE // max(values.shape), 34),
    )


def _in_sheets(tensor: Array) -> Array:
    """Any tensor as (samples, channels, rows, columns). A sample's one row is folded if long."""
    if tensor.ndim > 2:
        return tensor.reshape(len(tensor), prod(tensor.shape[1:-2]), *tensor.shape[-2:])
    samples, length = np.atleast_2d(tensor).shape
    columns = next(n for n in range(max(int(length**0.5), 1), length + 2) if length % n == 0)
    return tensor.reshape(samples, 1, length // columns, columns)
