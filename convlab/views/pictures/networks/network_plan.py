"""Where a network's cycles go, layer by layer."""

from collections.abc import Sequence
from dataclasses import dataclass

from convlab.networks.planning import LayerPlan, NetworkPlan
from convlab.planner.schedule.steps import PHASES
from convlab.views.panels.charts.gauges import SOLID, phase_colour, phase_legend
from convlab.views.panels.plans.network_rows import MOST_ROWS, footnotes, plain, short_name
from convlab.views.scene.marks import Box, Label, Mark
from convlab.views.scene.parts import PAGE_WIDTH, Block, Table, Text
from convlab.views.scene.picture import Picture


def picture(plan: NetworkPlan) -> Picture:
    shown, notes = _most_telling(plan.layers), list(plan.network.notes)
    if len(shown) < len(plan.layers):
        notes.insert(0, f"Of {len(plan.layers):,} layers, these are the faulty and the slowest.")
    header = ["layer", "cycles", "of peak", "KiB a tile", "bound by", ""]
    colours = ["ink" if _is_sound(layer) else "error" for layer in shown]
    table = Table(header, [_row(layer) for layer in shown], "<>>>", colours=colours)
    return Picture(
        plan.title,
        Text(short_name(plan.title, 100), 16, bold=True),
        Text(plain(plan.summary())),
        TableWithBars(table, shown),
        *footnotes(notes),
        legend=phase_legend(phase for layer in shown for phase in layer.phases),
    )


def _is_sound(layer: LayerPlan) -> bool:
    return layer.fits and layer.tensors_fit and not layer.problem


def _most_telling(layers: Sequence[LayerPlan]) -> list[LayerPlan]:
    ranked = sorted(enumerate(layers), key=lambda pair: (_is_sound(pair[1]), -pair[1].cycles))
    return [layers[index] for index in sorted(index for index, _ in ranked[:MOST_ROWS])]


def _row(layer: LayerPlan) -> list[str]:
    name = short_name(layer.layer.name)
    if not layer.plans:
        return [name, "", "", "", "", "not planned"]
    verdict = "" if layer.tensors_fit else "overflows a tile"
    if not layer.fits:
        verdict = "does not fit"
    if layer.problem:
        verdict = "not checked" if layer.simulated_cycles is None else "wrong result"
    figures = [f"{layer.cycles:,}", f"{layer.share_of_peak:.1%}", f"{layer.temp_bytes / 1024:,.1f}"]
    return [name, *figures, layer.bottleneck, verdict]


@dataclass
class TableWithBars:
    """Beside each row, a bar as long as the layer's cycles, cut up by phase."""

    table: Table
    layers: Sequence[LayerPlan]

    def lay_out(self) -> Block:
        table = self.table.lay_out()
        left, step = table.width + 12, table.height / (len(self.layers) + 1)
        room = max(PAGE_WIDTH - left, 120)
        scale = room / max([1, *(layer.cycles for layer in self.layers)])
        marks: list[Mark] = [*table.marks, Label(left, 16, "cycles by phase", 14, "muted")]
        for row, layer in enumerate(self.layers, 1):
            phases, start = layer.phases, left
            for phase in sorted(phases, key=PHASES.index):
                width, colour = phases[phase] * scale, phase_colour(phase)
                marks.append(Box(start, row * step + 4, width, step - 8, colour, SOLID, line=0))
                start += width
        return Block(left + room, table.height, marks)
