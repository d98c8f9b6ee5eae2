"""Where tensors lie: on how many tiles, on which, and in what order in a tile's memory."""

from collections.abc import Callable
from dataclasses import replace
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from convlab._support import ConvLabError, counted, one_of, whole_number
from convlab.conv import Array, convolution
from convlab.planner import Plan, best_plan
from convlab.planner.schedule.steps import rearranging
from convlab.simulator import Layout, Run, Tiled
from convlab.simulator.layouts.grouping import split_activations
from convlab.simulator.layouts.layout import linear_tiles
from convlab.simulator.layouts.placement import operand_layouts
from convlab.views.interaction import Explorer, Subject, choice, slider, steps, subject
from convlab.views.pictures.chip import series
from convlab.views.pictures.comparisons import numbers
from convlab.views.pictures.gauges import figure, figures, part_bars
from convlab.views.pictures.layouts import MOST_ELEMENTS, TensorMap
from convlab.views.pictures.plans import draw_plan
from convlab.views.pictures.runs import overflow_banner
from convlab.views.pictures.strips import ZERO
from convlab.views.scene import Grid, Picture, Row, Swatch
from convlab.views.scene.parts import Frame

RESNET_LAYER = convolution(
    (56, 56), 3, in_channels=64, out_channels=64, batch=4, padding="same", dtype="half"
)
WANTED, OWN = "as the plan wants", "your own"
LOAD = 4  # halves in one 64-bit load
LINE = 16  # addresses in a row of the drawing
MOST_CHANNELS, MOST_POSITIONS = 16, 8
STRENGTH = 0.35


class tile_count(Explorer[Plan]):
    """Replan parameters, or a plan with its options, as a slider sets the number of tiles.

    The default is a layer of ResNet-50 on a Mk2. `value` is the plan on show.
    """

    def __init__(self, layer: Subject = None, tiles: int | None = None) -> None:
        self._given = plan = subject.plan_of(RESNET_LAYER if layer is None else layer)
        tiles = plan.target.tiles if tiles is None else whole_number("tiles", tiles, 1)
        most = max(plan.target.tiles, tiles)
        counts = {tiles, plan.target.tiles, *(2**power for power in range(most.bit_length()))}
        stops = {f"{count:,}": count for count in sorted(counts)}
        super().__init__(tiles=steps("tiles", tiles, stops, width=480))

    def compute(self) -> Plan:
        target = self._given.target.replace(tiles=self["tiles"])
        return best_plan(replace(self._given.request, target=target))

    def draw(self, value: Plan) -> Picture:
        picture, given = draw_plan(value), self._given
        if not value.fits:
            tiles = counted(value.target.tiles, "tile")
            picture.caption = f"Does not fit on {tiles}, so it has no speed to compare."
        elif value.target != given.target and given.fits:
            few, many = sorted((value, given), key=lambda plan: plan.target.tiles)
            picture.caption = (
                f"Going from {few.target.tiles:,} to {many.target.tiles:,} tiles is "
                f"{many.target.tiles / few.target.tiles:,.1f} times the hardware, and an estimated "
                f"{few.cycles / many.cycles:,.1f} times the speed."
            )
        return picture


class tile_mapping(Explorer[Layout]):
    """Price ways of storing the input, starting from a named one or from your own `Layout`.

    `value` is the layout on show, and `run` is the run that starts from it.
    """

    def __init__(self, plan: Subject = None, mapping: str | Layout = "in equal runs") -> None:
        self._plan = chosen = subject.plan_of(plan)
        if (count := prod(operand_layouts(chosen)[0].shape)) > MOST_ELEMENTS:
            raise ConvLabError(
                f"the tensor has {count:,} elements, and a picture can follow {MOST_ELEMENTS:,}; "
                "use a smaller batch or field"
            )
        self._best, self._layouts = subject.sound_run(plan, chosen), _mappings(chosen)
        if not isinstance(mapping, str):
            self._layouts[OWN] = mapping if isinstance(mapping, Layout) else Layout(mapping)
            mapping = OWN
        start = one_of("mapping", mapping, self._layouts)
        super().__init__(mapping=choice("mapping", start, list(self._layouts)))

    def compute(self) -> Layout:
        layout, (first, second) = self._layouts[self["mapping"]], self._best.operands
        self.run = subject.quiet_run(self._plan, Tiled(first, layout), second)
        return layout

    def draw(self, value: Layout) -> Picture:
        name, run = self["mapping"], self.run
        rows = {WANTED: self._costs(self._best), name: self._costs(run)}
        title = "Estimated cycles, with moving it between tiles and copying it into order"
        costs, legend = part_bars(rows, title=title)
        stored = f"The {self._plan.request.names[0]}, stored {name}"
        words = "Your own layout" if name == OWN else stored
        tensor = TensorMap(value, tiles=self._plan.target.tiles)
        picture = tensor.picture(words, costs, overflow_banner(run))
        picture.legend |= legend
        picture.caption += self._price(run)
        return picture

    def _price(self, run: Run) -> str:
        words, best = "", self._best
        if run.cycles != best.cycles and not (run.overflow or best.overflow):
            extra = int(run.trace.received.sum() - best.trace.received.sum())
            words = (
                f" It costs {abs(extra):,} {'more' if extra >= 0 else 'fewer'} bytes of exchange,"
                f" and {abs(run.cycles / best.cycles - 1):.0%}"
                f" {'more' if run.cycles > best.cycles else 'fewer'} cycles."
            )
        if self._costs(best)["convolving"] < best.cycles:
            words += " This plan's rewrites rearrange it, wherever it is stored."
        return words

    def _costs(self, run: Run) -> dict[str, int]:
        move, copy = (
            int(run.trace.step_cycles[[each == step for each in run.trace.steps]].sum())
            for step in rearranging(self._plan.request.names[0])
        )
        return {"convolving": run.cycles - move - copy, "moving": move, "copying": copy}


def _mappings(plan: Plan) -> dict[str, Layout]:
    wanted, tiles = operand_layouts(plan)[0], plan.tiles_used
    shape = wanted.shape

    def along(axis: int) -> Array:
        line = linear_tiles((shape[axis],), tiles)
        return np.broadcast_to(line.reshape(-1, *[1] * (len(shape) - axis - 1)), shape)

    makers: dict[str, Callable[[], Array]] = {
        "in equal runs": lambda: linear_tiles(shape, tiles),
        "by channel": lambda: along(1),
        **({"by row": lambda: along(len(shape) - 2)} if len(shape) > 3 else {}),
        **({"by column": lambda: along(len(shape) - 1)} if len(shape) > 2 else {}),
        "dealt like cards": lambda: np.arange(prod(shape)).reshape(shape) % tiles,
        "all on tile 0": lambda: np.zeros(shape, int),
    }
    return {WANTED: wanted} | {name: Layout.lazy(shape, make) for name, make in makers.items()}


class memory_order(Explorer[Array]):
    """Store `x`, of shape (channels, positions), with its channels in groupings.

    `value` is what memory holds, with shape (groupings, positions, grouping).
    """

    def __init__(self, x: ArrayLike | None = None, grouping: int = 1) -> None:
        x = np.add.outer(10 * np.arange(8), np.arange(6)) if x is None else np.asarray(x)
        fits = x.ndim == 2 and 0 < len(x) <= MOST_CHANNELS and 0 < x.shape[1] <= MOST_POSITIONS
        if not fits or x.dtype.kind not in "iuf":
            raise ConvLabError(
                f"x must be numbers for 1 to {MOST_CHANNELS} channels by 1 to {MOST_POSITIONS} "
                f"positions, not {x.dtype} of shape {x.shape}; take a slice of it"
            )
        grouping = whole_number("grouping", grouping, 1, MOST_CHANNELS)
        self._x, self._texts = x, numbers(x.round(1))  # a cell has no room for more
        super().__init__(
            grouping=slider("grouping", grouping, 1, max(len(x), LOAD)),
            position=slider("position", 0, 0, x.shape[1] - 1),
        )

    def select(self, grid: str, rows: range, columns: range) -> None:
        self.set(position=columns[0])

    def compute(self) -> Array:
        return _grouped(self._x, self["grouping"], 0)

    def draw(self, value: Array) -> Picture:
        (channels, positions), wanted = self._x.shape, self["position"]
        order = _grouped(np.arange(self._x.size).reshape(self._x.shape), self["grouping"], -1)
        order = order.ravel()  # the element at each address, or -1 for padding
        addresses = np.argsort(order)[-self._x.size :].reshape(self._x.shape)
        loads = np.unique(addresses[:, wanted] // LOAD) * LOAD
        notes = [
            f"Channel {channel} of position {position} is at address {address}, "
            f"and holds {self._x[channel, position]:g}."
            for (channel, position), address in np.ndenumerate(addresses)
        ]
        tensor = Grid(
            "tensor",
            (channels, positions),
            series(np.arange(positions), positions),
            strength=STRENGTH,
            text=self._texts,
            notes=notes,
            title="Channels down, positions across",
            row_labels=range(channels),
            column_labels=range(positions),
            frames=[Frame(range(channels), range(wanted, wanted + 1))],
            selectable=True,
            cell=32,
        )
        padding = len(order) - self._x.size
        return Picture(
            f"{counted(channels, 'channel')} in groupings of {self['grouping']}",
            figures(
                figure(counted(len(loads), "load"), f"to fetch position {wanted}"),
                figure(f"{channels / (LOAD * len(loads)):.0%}", "of what they bring is wanted"),
                figure(counted(padding, "zero"), "of padding"),
            ),
            Row(tensor, self._memory(order, notes, loads), gap=40),
            legend={f"one load of {LOAD} neighbours": Swatch("ink", 0), "padding": ZERO},
            caption=f"Memory holds {value.shape}: (groupings, positions, channels in each).",
            lit=[("memory", address) for address in addresses[:, wanted].tolist()],
            links=zip(tensor.where(True), (("memory", int(at)) for at in addresses.flat)),
        )

    def _memory(self, order: Array, notes: list[str], loads: Array) -> Grid:
        lines = np.pad(order, (0, -len(order) % LINE), constant_values=-2).reshape(-1, LINE)
        colours = series(lines % self._x.shape[1], self._x.shape[1])
        return Grid(
            "memory",
            lines.shape,
            np.select([lines >= 0, lines == -1], [colours, "muted"], ""),
            strength=STRENGTH,
            hollow=lines == -1,
            text=np.append(self._texts, ["", "0"])[lines],
            notes=np.array([*notes, "", "A zero that fills up the last grouping."])[lines],
            title="Memory, address by address",
            row_labels=range(0, lines.size, LINE),
            column_labels=[f"+{offset}" * (offset % LOAD == 0) for offset in range(LINE)],
            frames=[
                Frame(range(row, row + 1), range(column, column + LOAD))
                for row, column in zip(*np.divmod(loads, LINE))
            ],
            cell=32,
        )


def _grouped(x: Array, grouping: int, fill: int) -> Array:
    padded = np.pad(x, ((0, -len(x) % grouping), (0, 0)), constant_values=fill)
    return split_activations(padded.T[None, None], 1, grouping)[0, :, 0, :, 0].copy()
