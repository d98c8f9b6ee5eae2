"""A network's layers, one to a row."""

from convlab.networks.network import Layer, Network
from convlab.views.panels.plans.network_rows import MOST_ROWS, footnotes, short_name
from convlab.views.panels.tensors.strips import by
from convlab.views.scene.parts import Table
from convlab.views.scene.picture import Picture

HEADER = ("layer", "input", "kernel", "stride", "groups", "output", "MACs")


def picture(network: Network) -> Picture:
    title = network.title
    rows = [_row(layer) for layer in network.layers[:MOST_ROWS]]
    notes = list(network.notes)
    if len(network) > MOST_ROWS:
        notes.insert(0, f"These are the first {MOST_ROWS}; network[{MOST_ROWS}:] shows the next.")
    table = Table(HEADER, rows, "<<<<><>", title=short_name(title, 100))
    return Picture(title, table, *footnotes(notes))


def _row(layer: Layer) -> list[str]:
    params = layer.params
    is_transposed = max(params.input_dilation, default=1) > 1
    stride = f"up {by(params.input_dilation)}" if is_transposed else by(params.stride)
    return [
        short_name(layer.name),
        by(params.input_shape),
        by(params.kernel),
        stride,
        f"{params.groups:,}",
        by(params.output_shape),
        f"{params.macs:,}",
    ]
