"""The page that `convlab demo` serves: a menu of every widget, beside the one that is chosen."""

from html import escape
from pathlib import Path

import ipywidgets as widgets

from convlab import views
from convlab.views.interaction.explorer import Explorer

# Each widget's name in `convlab.views`, with its chapter, its title and something to try.
EXHIBITS = {
    "sliding_window": (1, "The sliding window", "Press play, or hover on any number."),
    "photo_filter": (1, "Filter a photograph", "Choose a kernel, or click on its weights."),
    "channels": (1, "Channels and groups", "Add groups, and count the weights."),
    "transforms": (2, "Transforms", "Pad, dilate and stride. Hover to follow one element."),
    "ranges": (3, "What outputs need", "Drag across some outputs."),
    "halos": (3, "Halos", "Add tiles, and count the inputs that are fetched twice."),
    "receptive_field": (3, "Receptive fields", "Hover on an output to see all that feeds it."),
    "passes": (4, "The three passes", "Raise the stride, and watch the gradients."),
    "memory_order": (5, "Channels in memory", "Change the grouping."),
    "tile_mapping": (5, "Tensors on tiles", "Choose a mapping. Hover on a tile or an element."),
    "machine": (6, "The machine", "Play through the steps, and click on a tile."),
    "faults": (6, "Break the machine", "Choose a fault, and see which outputs go wrong."),
    "tile_count": (6, "More tiles", "Do twice the tiles take half the time?"),
    "methods": (7, "Methods", "Change the layer until another method wins."),
    "rewriting": (7, "Rewrites", "Rewrite the layer, and watch the waste."),
    "by_hand": (8, "Beat the planner", "Split the layer, and close the gap to the best plan."),
    "memory_limit": (8, "Memory against cycles", "Lower the limit."),
    "number_formats": (9, "Number formats", "See what each format makes of one number."),
    "running_sum": (9, "A sum that stalls", "Keep the total in another format."),
    "rounding_error": (9, "Rounding error", "Split the sums, and change the precision."),
    "quarter_scale": (9, "Scaling FP8", "Find the scale that loses least."),
    "serial_or_parallel": (10, "Serial or parallel", "When do layers gain by sharing a chip?"),
    "share_tiles": (10, "Share out the tiles", "Make all the layers finish together."),
    "bottlenecks": (11, "ResNet-50", "Find the slowest layer, and see why it is slow."),
    "learn_filter": (11, "Learn a filter", "Press play to train on simulated tiles."),
}


class Gallery(widgets.HBox):
    """A widget is made when it is first chosen, and keeps its settings from then on."""

    def __init__(self) -> None:
        self.made: dict[str, Explorer] = {}
        entries = [(f"{number:02} · {text}", name) for name, (number, text, _) in EXHIBITS.items()]
        self.menu = widgets.Select(options=entries, rows=len(entries)).add_class("cl-menu")
        self.heading, self.stage = widgets.HTML(), widgets.VBox()
        style = widgets.HTML(
            f"<style>{Path(__file__).with_suffix('.css').read_text('utf-8')}</style>"
        )
        page = widgets.VBox([self.heading, self.stage, style]).add_class("cl-page")
        super().__init__([self.menu, page])
        self.add_class("cl-gallery")
        self.menu.observe(lambda _: self._show(), "value")
        self._show()

    def _show(self) -> None:
        name = self.menu.value
        _, title, advice = EXHIBITS[name]
        self.heading.value = f"<h1>{escape(title)}</h1><p>{escape(advice)}</p>"
        if name not in self.made:
            self.stage.children = [widgets.Label("Working it out…")]
            self.made[name] = getattr(views, name)()
        self.stage.children = [self.made[name].widget]
