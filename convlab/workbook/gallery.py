"""The page that `convlab demo` serves: a menu of every widget, beside the one that is chosen."""

from html import escape
from importlib import import_module
from pathlib import Path

import ipywidgets as widgets

from convlab import views
from convlab.views.discovery import modules_in
from convlab.views.interaction.explorer import Explorer

# Each widget's name, with the `EXHIBIT` in its file: its chapter, its title and something to try.
_MODULES = {name: import_module(module) for name, module in modules_in("widgets").items()}
_FOUND = {name: module.EXHIBIT for name, module in _MODULES.items() if hasattr(module, "EXHIBIT")}
EXHIBITS = dict(sorted(_FOUND.items(), key=lambda entry: entry[1][0]))
FIRST = "sliding_window"


class Gallery(widgets.HBox):
    """A widget is made when it is first chosen, and keeps its settings from then on."""

    def __init__(self) -> None:
        self.made: dict[str, Explorer] = {}
        entries = [(f"{number:02} · {text}", name) for name, (number, text, _) in EXHIBITS.items()]
        self.menu = widgets.Select(options=entries, value=FIRST, rows=len(entries))
        self.menu.add_class("cl-menu")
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
