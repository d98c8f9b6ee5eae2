"""Where a network's cycles go, layer by layer, and what each node of its run makes."""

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
from convlab.planner import Target
from convlab.views.interaction import Explorer, choice, slider, steps
from convlab.views.pictures.chip import Chip, series, shades
from convlab.views.pictures.gauges import bars, figure, figures, phase_colour, short_name
from convlab.views.pictures.multi_plans import in_brief
from convlab.views.pictures.networks import HOLDINGS, NodeCharts
from convlab.views.scene import Column, Grid, Picture, Row, Swatch, Text
from convlab.views.scene.chart import Chart, Patch, stack
from convlab.views.scene.parts import SOLID
from convlab.views.scene.picture import keys
from convlab.views.scene.scales import Scale, counting

MOST_COLUMNS = 120
OVERHEADS = {  # the phases other than compute, under their words in the legend
    "exchange": ("exchange",),
    "reduce": ("reduce",),
    "rearrange": ("rearrange", "transpose"),
    "serial, cast or update": ("serial", "cast", "update"),
}
USES = {  # what cycles are spent on, from the bottom of a column up
    "multiplying at peak": Swatch("compute", SOLID),
    "other compute": Swatch("compute", 0.3),
    **{words: Swatch(phase_colour(phases[0]), SOLID) for words, phases in OVERHEADS.items()},
}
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
        setting = self["training"], self["batch"]
        if setting not in self._plans:
            self._plans[setting] = self._planned(*setting)
        self.layer = self._plans[setting].layers[self["layer"]]
        return self._plans[setting]

    def _planned(self, training: bool, batch: int) -> NetworkPlan:
        """The chosen layer goes first, and then the slowest, which set the chart's scale."""
        given = self._given
        layers = [_with_batch_times(layer, batch) for layer in given.layers]
        network = replace(given.network, layers=layers)
        planned = [LayerPlan(layer, {}) for layer in layers]

        def so_far() -> NetworkPlan:
            return NetworkPlan(network, given.target, training, tuple(planned))

        self.meanwhile(lambda: self.draw(so_far()), at_once=True)
        others = held_beside(network, given.target, training)
        for number in self._by_interest(given):
            planned[number] = plan_layer(layers[number], given.target, {}, others[number])
            self.meanwhile(lambda: self.draw(so_far()))
        return so_far()

    def _by_interest(self, plan: NetworkPlan) -> list[int]:
        layers, chosen = plan.layers, self["layer"]
        return sorted(range(len(layers)), key=lambda n: (n != chosen, -layers[n].cycles))

    def select(self, grid: str, rows: range, columns: range) -> None:
        self.set(layer=self._owners[columns[0]])

    def draw(self, value: NetworkPlan) -> Picture:
        return Picture(
            value.title,
            _headline(value),
            self._columns(value),
            _details(value.layers[self["layer"]], value),
            legend=USES,
            invitation="Point at a column to see which layer it is. Click on it to take it apart.",
        )

    def _columns(self, plan: NetworkPlan) -> Chart:
        layers, chosen = plan.layers, self["layer"]
        numbers, patches = sorted(self._by_interest(plan)[:MOST_COLUMNS]), []
        tallest = max(layer.cycles for layer in layers)
        self._owners = []
        for column, number in enumerate(numbers):
            own = _stack(layers[number], (column + 0.12, column + 0.88), tallest)
            patches += own
            self._owners += [number] * len(own)
        every = 1 if len(numbers) <= 20 else 5 if len(numbers) <= 80 else 10
        ticks = {column + 0.5: str(number) for column, number in list(enumerate(numbers))[::every]}
        label = "layer" if len(numbers) == len(layers) else f"the {len(numbers)} slowest layers"
        return Chart(
            "layers",
            Scale(0, len(numbers), ticks, label),
            counting(1.12 * tallest, "estimated cycles", 4),
            810,
            150,
            patches=patches,
            left=76,
            labels=[((numbers.index(chosen) + 0.5, layers[chosen].cycles + 0.04 * tallest), "▼")],
            selectable=not any(map(_is_waiting, layers)),  # the patches' numbers will change
        )


def _is_waiting(layer: LayerPlan) -> bool:
    return not layer.plans and not layer.problem


def _is_too_large(layer: LayerPlan) -> bool:
    return not layer.fits and not _is_waiting(layer)


def _headline(plan: NetworkPlan) -> Row:
    if waiting := sum(map(_is_waiting, plan.layers)):
        done = f"{len(plan.layers) - waiting:,} of {len(plan.layers):,} layers so far"
        return figures(figure("Planning…", done, "muted"))
    if plan.network.incomplete:
        return figures(figure("Incomplete", plan.network.incomplete, "error"))
    if too_large := sum(map(_is_too_large, plan.layers)):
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
    options = {**forward.options} if forward else {**layer.options}
    options.pop("pass", None)
    params = layer.params.replace(batch=layer.params.batch * factor)
    return replace(layer, params=params, options=options)


def _uses(layer: LayerPlan) -> dict[str, int]:
    phases = layer.phases
    at_peak = min(round(layer.share_of_peak * layer.cycles), phases["compute"])
    overheads = (sum(phases[phase] for phase in some) for some in OVERHEADS.values())
    return dict(zip(USES, [at_peak, phases["compute"] - at_peak, *overheads]))


def _stack(layer: LayerPlan, across: tuple[float, float], tallest: int) -> list[Patch]:
    name = f"{short_name(layer.layer.name)} ({in_brief(layer.layer.params)})"
    whole = f"of an estimated {layer.cycles:,} cycles"
    uses = _uses(layer).items()
    layers = [(n, USES[use], f"{name}: {use} takes {n:,} {whole}.") for use, n in uses]
    if _is_too_large(layer):
        note = f"{name}: {layer.problem or 'does not fit in memory'}."
        layers.append((tallest // 25 + 1, Swatch("error", 1), note))
    return stack(across, layers)


def _details(layer: LayerPlan, plan: NetworkPlan) -> Row:
    params = layer.layer.params
    lines = [f"{in_brief(params)}: {params.macs:,} MACs"]
    lines += [
        f"{operation.replace('_', ' ')}: {own.method} on {counted(own.tiles_used, 'tile')}"
        for operation, own in layer.plans.items()
    ]
    if layer.problem:
        lines.append(layer.problem)
    elif not any(map(_is_waiting, plan.layers)):
        lines.append(
            f"{layer.cycles / max(plan.cycles, 1):.1%} of the network's cycles, and "
            f"{params.macs / max(plan.network.macs, 1):.1%} of its MACs"
        )
    facts = Column(Text("\n".join(lines), width=430), title=f"▼ {short_name(layer.layer.name)}")
    uses = {use: [(USES[use], cycles)] for use, cycles in _uses(layer).items()}
    return Row(bars(uses), facts, gap=36)


class InsideNetwork(Explorer[Any]):
    def __init__(self, run: Any, node: int) -> None:
        self.run, self._charts = run, NodeCharts(run)
        super().__init__(
            node=slider("node", node, 0, len(run.nodes) - 1),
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
        chip = Chip(self.run.target.tiles, width=300, height=SIDE)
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
            picture.parts.append(self._tensor(value, chip, picture))
        return picture

    def _tensor(self, node: Any, chip: Chip, picture: Picture) -> Row:
        whole = _in_sheets(node.output.values), _in_sheets(node.output.layout.tiles)
        steps = [-(-size // MOST_ROWS) for size in whole[0].shape[2:]]
        chosen = self["sample"], self["channel"], *(slice(None, None, step) for step in steps)
        values, tiles = whole[0][chosen].astype(float), whole[1][chosen]
        notes = [
            f"Row {row * steps[0]}, column {column * steps[1]} is {values[row, column]:.4g}, on "
            f"tile {tiles[row, column]}."
            for row, column in np.ndindex(values.shape)
        ]
        looks = {
            "notes": np.reshape(notes, values.shape),
            "cell": min(SIDE // max(values.shape), 34),
        }
        is_finite = np.isfinite(values)
        largest = np.abs(values).max(where=is_finite, initial=0)
        title = f"Values, up to {largest:.3g}" if max(steps) == 1 else "Values, thinned out"
        places: Any = None
        if len(node.output.shape) == 2 and values.size <= MOST_LABELLED:  # such as a class's score
            places = np.arange(values.size).reshape(values.shape)
            title = f"Number {values.argmax()} is highest" if is_finite.all() else title
        activations = Grid(
            "values",
            values.shape,
            np.where(is_finite, np.where(values < 0, "kernel", "output"), "error"),
            strength=np.where(is_finite, 0.04 + 0.96 * np.abs(values) / (largest or 1), 1),
            text=places,
            title=title,
            **looks,
        )
        # Only the tiles of this sheet get colours, so that they can be told apart.
        used, colours = np.unique(tiles), np.full(chip.tiles, "muted", object)
        colours[used] = series(np.arange(len(used)), len(used))
        owners = Grid(
            "owners",
            values.shape,
            colours[tiles],
            strength=0.55,
            text=tiles,
            title="The tile of each",
            **looks,
        )
        for tile in used:
            shown = tiles == tile
            picture.link([*activations.where(shown), *owners.where(shown), *chip.cells([tile])])
        shares = chip.per_tile(node.output.layout.elements_per_tile())
        is_dead = np.isin(np.arange(chip.tiles), self.run.dead_tiles)
        tile_map = chip.grid(
            f"The whole tensor, on {counted(int(np.count_nonzero(shares)), 'tile')}",
            np.where(is_dead, "error", colours),
            np.where(is_dead, 1, np.where(colours == "muted", shades(shares, 0.25), 0.55)),
            lambda tile: (
                f"Tile {tile}{', which is dead,' * int(is_dead[tile])} has {shares[tile]:,} of its "
                f"elements, and holds up to {node.tile_bytes[tile]:,} bytes in all."
            ),
        )
        grids = (Column(grid, width=SIDE + 40, height=SIDE + 26) for grid in (activations, owners))
        return Row(*grids, tile_map)


def _in_sheets(tensor: Array) -> Array:
    """Any tensor as (samples, channels, rows, columns). A sample's one row is folded if long."""
    if tensor.ndim > 2:
        return tensor.reshape(len(tensor), prod(tensor.shape[1:-2]), *tensor.shape[-2:])
    samples, length = np.atleast_2d(tensor).shape
    columns = next(n for n in range(max(int(length**0.5), 1), length + 2) if length % n == 0)
    return tensor.reshape(samples, 1, length // columns, columns)


def inside_network(run: Any = None, node: str | int = 0) -> InsideNetwork:
    """Explore a run from `convlab.run_network`, starting at a node given by name or position.

    The default is the network of `convlab.digits` on 16 tiles. `value` is the chosen node.
    """
    from convlab.networks.compiler import NetworkRun, run_network  # which load ONNX

    if run is None:
        model, images, _ = digits()
        run = run_network(model, images[:2], Target.named("mk2", tiles=16), progress=False)
    require(NetworkRun, run, "convlab.run_network")
    return InsideNetwork(run, run.nodes.index(run[node]))
