"""The page that `convlab demo` serves: a menu of every widget, beside the one that is chosen."""

import ast
from contextlib import redirect_stdout
from html import escape
from io import StringIO
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from convlab import views
from convlab._support import notebooks_folder
from convlab.views.interaction.explorer import Explorer
from convlab.workbook.chapter_files import find_chapters, read_notebook

# For each widget: its chapter, its title and something to try.
EXHIBITS = {
    "tile_count": (0, "More tiles", "Do twice the tiles take half the time?"),
    "photo_filter": (1, "Filter a photograph", "Choose a kernel, or click on its weights."),
    "sliding_window": (1, "The sliding window", "Press play, or hover on any number."),
    "channels": (1, "Channels and groups", "Add groups, and count the weights."),
    "transforms": (2, "Transforms", "Pad, dilate and stride. Hover to follow one element."),
    "ranges": (3, "What outputs need", "Drag across some outputs."),
    "halos": (3, "Halos", "Add tiles, and count the inputs that are fetched twice."),
    "receptive_field": (3, "Receptive fields", "Hover on an output to see all that feeds it."),
    "passes": (4, "The three passes", "Raise the stride, and watch the gradients."),
    "tile_mapping": (5, "Tensors on tiles", "Choose a mapping. Hover on a tile or an element."),
    "memory_order": (5, "Channels in memory", "Change the grouping."),
    "machine": (6, "The machine", "Play through the steps, and click on a tile."),
    "faults": (6, "Break the machine", "Choose a fault, and see which outputs go wrong."),
    "methods": (7, "Methods", "Change the layer until another method wins."),
    "rewriting": (7, "Rewrites", "Rewrite the layer, and watch the waste."),
    "by_hand": (8, "Beat the planner", "Split the layer, and close the gap to the best plan."),
    "memory_limit": (8, "Memory against cycles", "Shrink the tiles' memory."),
    "number_formats": (9, "Number formats", "See what each format makes of one number."),
    "quarter_scale": (9, "Scaling FP8", "Find the scale that loses least."),
    "running_sum": (9, "A sum that stalls", "Keep the total in another format."),
    "rounding_error": (9, "Rounding error", "Split the sums, and change the precision."),
    "serial_or_parallel": (10, "Serial or parallel", "When do layers gain by sharing a chip?"),
    "share_tiles": (10, "Share out the tiles", "Make all the layers finish together."),
    "bottlenecks": (11, "ResNet-50", "Find the slowest layer, and see why it is slow."),
    "learn_filter": (11, "Learn a filter", "Press play to train on simulated tiles."),
    "inside_network": (13, "Inside a network", "Pick each node, and watch the tensor move."),
    "what_if": (14, "Roofline", "Raise the bandwidth or the batch, and leave the slope."),
    "loop_nest": (15, "Loop orders", "Play, then change the order. Which operand stays still?"),
    "systolic_array": (15, "A systolic array", "Play, and follow one sum from top to bottom."),
}
# Those that a chapter builds in its own cells, by the function that it hands to `what_if`.
IN_CHAPTERS = {
    "energy_of_a_mac": (14, "Energy", "Put the tensors in DRAM, and look for the arithmetic."),
    "race": (16, "Winograd", "Take channels away until the transforms cost more than they save."),
    "counts": (16, "The FFT", "Add channels, and watch where the two lines cross."),
    "staircase": (17, "Quantising", "Take bits away, then narrow the range."),
    "clipping": (17, "Calibration", "Change the bits, and see where the least error lies."),
    "traffic": (18, "Tile programs", "Compare one to all with all to one, in cycles and memory."),
    "trade": (19, "Memory for time", "Cut the work into strips. When do more stop paying?"),
    "against_cycles": (20, "Sparsity", "Change the hardware, and see which zeros save time."),
    "doubling": (21, "Design a chip", "Change the network. What is worth buying for it?"),
}
MENU = dict(sorted((EXHIBITS | IN_CHAPTERS).items(), key=lambda entry: entry[1][0]))
STYLE = Path(__file__).with_suffix(".css").read_text("utf-8")
FIRST = "sliding_window"


class Gallery(widgets.HBox):
    """A widget is made when it is first chosen, and keeps its settings from then on."""

    def __init__(self) -> None:
        self.made: dict[str, Explorer] = {}
        entries = [(f"{number:02} · {text}", name) for name, (number, text, _) in MENU.items()]
        self.menu = widgets.Select(options=entries, value=FIRST, rows=len(entries))
        self.menu.add_class("cl-menu")
        self.heading, self.stage = widgets.HTML(), widgets.VBox()
        style = widgets.HTML(f"<style>{STYLE}</style>")
        page = widgets.VBox([self.heading, self.stage, style]).add_class("cl-page")
        super().__init__([self.menu, page])
        self.add_class("cl-gallery")
        self.menu.observe(lambda _: self._show(), "value")
        self._show()

    def _show(self) -> None:
        name = self.menu.value
        _, title, advice = MENU[name]
        self.heading.value = f"<h1>{escape(title)}</h1><p>{escape(advice)}</p>"
        if name not in self.made:
            self.stage.children = [widgets.Label("Working it out…")]
            self.made[name] = getattr(views, name)() if name in EXHIBITS else _from_chapter(name)
        self.stage.children = [self.made[name].widget]


def _from_chapter(function: str) -> Explorer:
    """Run the shipped chapter as far as the cell that ends with this function's widget."""
    (path,) = find_chapters([str(IN_CHAPTERS[function][0])], notebooks_folder())
    cells = [cell.source for cell in read_notebook(path).cells if cell.cell_type == "code"]
    last = next(n for n, cell in enumerate(cells) if f"what_if({function}," in cell)
    *before, widget = ast.parse("\n".join(cells[: last + 1])).body
    names: dict[str, Any] = {}
    with redirect_stdout(StringIO()):
        exec("\n".join(map(ast.unparse, before)), names)
        return eval(ast.unparse(widget), names)
