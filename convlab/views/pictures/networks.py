"""Whole networks: a list of layers with a row for each, or a graph with a column for each node."""

from collections import Counter
from collections.abc import Sequence
from math import ceil, floor, isfinite, log10
from typing import Any

from convlab._support import figures_of
from convlab.networks.compiling.network import UNFITTED, CompiledNode, Figures
from convlab.networks.network import Layer, Network
from convlab.networks.planning import LayerPlan, NetworkPlan
from convlab.planner import PHASES
from convlab.views.pictures import gauges
from convlab.views.pictures.chip import Bins
from convlab.views.pictures.gauges import Banner, figure, figures, memory_gauge, short_name
from convlab.views.pictures.strips import by
from convlab.views.scene import Bar, Column, Picture, Swatch, Table, Text, small
from convlab.views.scene.chart import Chart, Scale, Series, columns, counting, ratios
from convlab.views.scene.marks import text_width
from convlab.views.scene.parts import SOLID
from convlab.views.scene.picture import keys

HEADER = ("layer", "input", "kernel", "stride", "groups", "output", "MACs")
WIDTH, LEFT = 780, 76
MOST_ROWS, MOST_COLUMNS, MOST_NAMED = 64, 160, 14
LEAST_ERROR = 1e-8  # below what float can show
HOLDINGS = {
    "weights": Swatch("kernel", SOLID),
    "activations": Swatch("input", SOLID),
    "temporary": Swatch("muted", 0.35),
}


def draw_network(network: Network) -> Picture:
    """A network's layers, one to a row."""
    rows = [_shapes_row(layer) for layer in network.layers[:MOST_ROWS]]
    notes = list(network.notes)
    if len(network) > MOST_ROWS:
        notes.insert(0, f"These are the first {MOST_ROWS}; network[{MOST_ROWS}:] shows the next.")
    table = Table(HEADER, rows, "<<<<><>", title=short_name(network.title, 100))
    return Picture(network.title, table, _footnotes(notes))


def _shapes_row(layer: Layer) -> list[object]:
    params = layer.params
    is_transposed = max(params.input_dilation, default=1) > 1
    stride = f"up {by(params.input_dilation)}" if is_transposed else by(params.stride)
    inputs, kernel, outputs = map(by, (params.input_shape, params.kernel, params.output_shape))
    return [short_name(layer.name), inputs, kernel, stride, params.groups, outputs, params.macs]


def _plain(sentences: str) -> str:
    """Sentences that quote users' names, made safe to wrap."""
    return " ".join(short_name(word, 80) for word in sentences[:1000].split())


def _footnotes(notes: Sequence[str]) -> Text | None:
    return small("\n".join(map(_plain, notes))) if notes else None


def draw_network_plan(plan: NetworkPlan) -> Picture:
    """Where a network's cycles go, layer by layer."""
    shown, notes = _most_telling(plan.layers), plan.assumptions
    if len(shown) < len(plan.layers):
        notes.insert(0, f"Of {len(plan.layers):,} layers, these are the faulty and the slowest.")
    header = ["layer", "cycles", "utilisation", "KiB a tile", "bound by", "", "cycles by phase"]
    colours = ["ink" if _is_sound(layer) else "error" for layer in shown]
    longest = max((layer.cycles for layer in shown), default=0)
    rows = [[*_plan_row(each), Bar(gauges.by_phase(each.phases), longest, 120)] for each in shown]
    return Picture(
        plan.title,
        Text(short_name(plan.title, 100), 16, bold=True),
        *(Banner(_plain(caveat), "error") for caveat in plan.caveats()),
        Text(_plain(plan.totals())) if rows else None,
        _fullest_tile(plan.fullest) if plan.peak_bytes else None,
        Table(header, rows, "<>>>", colours=colours) if rows else None,
        _footnotes(notes),
        legend=gauges.phase_legend(phase for layer in shown for phase in layer.phases),
    )


def draw_layer_plan(layer: LayerPlan) -> Picture:
    """What fills a tile while one of a network's layers runs."""
    name = short_name(layer.layer.name)
    if not layer.plans:
        return Picture(name, Banner(_plain(f"{name}: {layer.problem}")))
    verdict = figure("Fits", name) if layer.fits else figure("Does not fit", name, "error")
    description = f"The memory of {name}"
    return Picture(description, verdict, _fullest_tile(layer), legend=gauges.MEMORY_LEGEND)


def _fullest_tile(layer: LayerPlan) -> Column:
    title = f"What fills the fullest tile, in bytes, at {short_name(layer.layer.name, 20)}"
    return memory_gauge(title, layer.contents, layer.plans["forward"].target.bytes_per_tile)


def _is_sound(layer: LayerPlan) -> bool:
    return layer.fits and not layer.problem


def _most_telling(layers: Sequence[LayerPlan]) -> list[LayerPlan]:
    """The faulty layers and then the slowest, as many as fit, in the network's order."""
    ranked = sorted(enumerate(layers), key=lambda pair: (_is_sound(pair[1]), -pair[1].cycles))
    return [layer for _, layer in sorted(ranked[:MOST_ROWS])]


def _plan_row(layer: LayerPlan) -> list[object]:
    name = short_name(layer.layer.name)
    if not layer.plans:
        return [name, "", "", "", "", "not planned"]
    verdict = "" if layer.fits else "does not fit"
    if layer.problem:
        verdict = "not checked" if layer.simulated_cycles is None else "wrong result"
    utilisation, size = f"{layer.share_of_peak:.1%}", f"{layer.peak_bytes / 1024:,.1f}"
    return [name, layer.cycles, utilisation, size, layer.bottleneck, verdict]


def draw_compiled_network(net: Figures) -> Picture:
    """Node by node: its time, its memory and, once it has run, how its error grows."""
    charts, layers = NodeCharts(net), sum(node.cycles for node in net.nodes if node.plans)
    fullest, room = net.fullest, net.target.bytes_per_tile
    contents = net.holdings(fullest) | fullest.trace.contents()
    del contents["temporary"], contents["resident tensors"]  # the other names itemise these
    colour = "ink" if net.fits else "error"
    caption = "Each column is a node. A fused node's time is in an earlier one's."
    if charts.bins.each > 1:
        caption = f"Nodes are numbered in the order that they run, {charts.bins.each} to a column."
    return Picture(
        net.title,
        Text(short_name(net.title, 100), 16, bold=True),
        *(Banner(_plain(caveat)) for caveat in net.caveats),
        figures(
            figure(f"{net.cycles:,} cycles", f"estimated; {net.milliseconds:.3g} ms"),
            figure(figures_of(net.samples_per_second), "samples a second"),
            figure(f"{layers / max(net.cycles, 1):.0%}", "of the cycles are in layers"),
            figure(f"{net.peak_bytes / room:.0%}", "of the fullest tile is needed", colour),
        ),
        None if net.peak_bytes <= room else Banner(_plain(net.memory_summary(remedies=False))),
        charts.time(110),
        keys(gauges.phase_legend(net.phases)),
        charts.memory(100),
        keys(HOLDINGS),
        charts.errors(net.errors(), 80)
        if hasattr(net, "errors")
        else memory_gauge(f"The fullest tile, during {short_name(fullest.name)}", contents, room),
        _footnotes(net.notes),
        caption=f"{caption} {UNFITTED}",
        invitation="Point at a column for more.",
    )


draw_network_run = draw_compiled_network


class NodeCharts:
    def __init__(self, run: Figures) -> None:
        self.run, self.bins = run, Bins(len(run.nodes), MOST_COLUMNS)
        self.columns = [run.nodes[first : first + self.bins.each] for first in self.bins.firsts]
        self.first_nodes: list[int] = []  # for each patch of the latest chart of memory

    def time(self, height: float) -> Chart:
        most = max(sum(node.cycles for node in nodes) for nodes in self.columns)
        up = counting(1.1 * most, "Time: estimated cycles", 3)
        return self._chart("time", up, height, patches=columns(map(_phases, self.columns)))

    def memory(self, height: float, chosen: int | None = None) -> Chart:
        fullest = [max(nodes, key=lambda node: node.peak_bytes) for nodes in self.columns]
        patches = columns(_holdings(self.run, node) for node in fullest)
        self.first_nodes = [int(patch.across[0]) * self.bins.each for patch in patches]
        labels = []
        if chosen is not None:
            column = chosen // self.bins.each
            labels = [((column + 0.5, fullest[column].peak_bytes + self.run.peak_bytes / 25), "▼")]
        room = self.run.target.bytes_per_tile
        # A limit far above everything would flatten the columns.
        is_near = room < 3 * self.run.peak_bytes
        limit = Series([(0, room), (len(self.columns), room)], "error", join="solid", name="full")
        label = f"Memory: bytes on the fullest tile, which has {room:,}"
        up = counting(1.2 * max(self.run.peak_bytes, room * is_near), label, 3)
        looks = {"lines": [limit] * is_near, "labels": labels, "selectable": bool(labels)}
        return self._chart("memory", up, height, patches=patches, **looks)

    def errors(self, errors: dict[str, float], height: float) -> Chart:
        worst = [max(nodes, key=lambda node: errors[node.name]).name for nodes in self.columns]
        sizes = [max(errors[name], LEAST_ERROR) for name in worst]
        finite = [size for size in sizes if isfinite(size)] or [1]
        low, high = floor(log10(min(finite))), ceil(log10(max(finite)))
        label = "Error: largest difference from float64, over the node's largest value"
        up = ratios(10.0 ** min(low, high - 1), 10.0**high, label)
        powers = range(high, min(low, high - 1) - 1, -ceil((high - low + 1) / 4))
        up = up._replace(ticks={10.0**power: f"1e{power}".replace("-", "−") for power in powers})
        points = [(column + 0.5, min(size, 2 * up.stop)) for column, size in enumerate(sizes)]
        notes = [f"{short_name(name)} has an error of {errors[name]:.2g}." for name in worst]
        dot = 9 if len(points) < 60 else 5
        return self._chart("errors", up, height, lines=[Series(points, "error", notes)], dot=dot)

    def _chart(self, name: str, up: Scale, height: float, **looks: Any) -> Chart:
        count = len(self.columns)
        if count <= MOST_NAMED:
            names = _abreast([nodes[0].name for nodes in self.columns])
            across = Scale(0, count, {column + 0.5: text for column, text in enumerate(names)})
        else:
            ticks = counting(len(self.run.nodes) - 1, ticks=10).ticks
            places = {(node + 0.5) / self.bins.each: text for node, text in ticks.items()}
            across = Scale(0, count, places)
        return Chart(name, across, up, WIDTH, height, left=LEFT, **looks)


def _abreast(names: list[str]) -> list[str]:
    """Cut until each fits its column, since an axis leaves out a label that would overlap."""
    cuts = ([short_name(name, longest) for name in names] for longest in range(24, 1, -1))
    return next(cut for cut in cuts if max(text_width(n, 12) for n in cut) < WIDTH / len(cut) - 4)


def _holdings(run: Figures, node: CompiledNode) -> list[tuple[float, Swatch, str]]:
    tile, held = node.tile_bytes.argmax(), run.holdings(node)
    facts = f"During {short_name(node.name)}, tile {tile} holds {node.peak_bytes:,} bytes"
    return [(size, HOLDINGS[what], f"{facts}; {what}: {size:,}.") for what, size in held.items()]


def _phases(nodes: Sequence[CompiledNode]) -> list[tuple[float, Swatch, str]]:
    phases = sum((Counter(node.phases) for node in nodes), Counter[str]())
    name = f"{short_name(nodes[0].name)} ({nodes[0].operator})"
    name += f" and the next {len(nodes) - 1}" * (len(nodes) > 1)
    total = f"{phases.total():,} cycles" + ("" if all(n.plans for n in nodes) else " (unfitted)")
    layers: list[tuple[float, Swatch, str]] = []
    for phase in PHASES:
        note = f"{name}: {phase} takes {phases[phase]:,} of an estimated {total}."
        layers.append((phases[phase], Swatch(gauges.phase_colour(phase), SOLID), note))
    return layers
