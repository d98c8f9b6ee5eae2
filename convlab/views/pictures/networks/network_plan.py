"""Where a network's cycles go, layer by layer."""

from collections.abc import Sequence

from convlab.networks.planning import LayerPlan, NetworkPlan
from convlab.views.panels.charts.gauges import Banner, by_phase, phase_legend
from convlab.views.panels.plans.network_rows import MOST_ROWS, footnotes, plain, short_name
from convlab.views.scene.parts import PAGE_WIDTH, Bar, Table, Text
from convlab.views.scene.picture import Picture


def picture(plan: NetworkPlan) -> Picture:
    shown, notes = _most_telling(plan.layers), list(plan.network.notes)
    if len(shown) < len(plan.layers):
        notes.insert(0, f"Of {len(plan.layers):,} layers, these are the faulty and the slowest.")
    header = ["layer", "cycles", "of peak", "KiB a tile", "bound by", "", "cycles by phase"]
    colours = ["ink" if _is_sound(layer) else "error" for layer in shown]
    longest = max((layer.cycles for layer in shown), default=0)
    rows = [[*_row(layer), Bar(by_phase(layer.phases), longest, 120)] for layer in shown]
    return Picture(
        plan.title,
        Text(short_name(plan.title, 100), 16, bold=True),
        *(Banner(plain(caveat), "error") for caveat in plan.caveats()),
        Text(plain(plan.totals())) if rows else None,
        Table(header, rows, "<>>>", colours=colours, width=PAGE_WIDTH) if rows else None,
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
