"""Labelled controls for an `Explorer`, so that all widgets look and behave alike."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import isfinite
from typing import Any

import ipywidgets as widgets
from traitlets import TraitError

from convlab._support import ConvLabError


def _look(label: str, width: int = 0) -> dict[str, Any]:
    style = {"description_width": "initial"}
    layout = {"width": f"{width}px" if width else "auto"}
    return {"description": label, "style": style, "layout": layout}


def slider(label: str, value: int, lowest: int, highest: int, width: int = 256) -> Any:
    """An integer. The ends move out to include `value`, which may be the reader's own."""
    lowest, highest = min(lowest, value), max(highest, value)
    return widgets.IntSlider(value, min=lowest, max=highest, **_look(label, width))


def steps(label: str, value: Any, options: Iterable[Any], width: int = 300) -> Any:
    """A slider over the given values only, such as powers of two."""
    stops = widgets.SelectionSlider(value=value, options=_listed(options), **_look(label, width))
    return stops.add_class("cl-steps")


def span(label: str, value: tuple[int, int], lowest: int, highest: int) -> widgets.IntRangeSlider:
    """A first and a last number."""
    return widgets.IntRangeSlider(value=value, min=lowest, max=highest, **_look(label, 340))


def choice(label: str, value: Any, options: Iterable[Any]) -> widgets.ValueWidget:
    """Buttons for a few options, or a menu for many. A mapping gives each value a label."""
    listed = _listed(options)
    kind = widgets.ToggleButtons if len(listed) <= 4 else widgets.Dropdown
    return kind(value=value, options=listed, **_look(label))


def toggle(label: str, value: bool = False) -> widgets.Checkbox:
    return widgets.Checkbox(value, indent=False, **_look(label))


class Player(widgets.HBox):
    """Play, pause and scrub through steps. `Explorer.frames` makes a GIF of them."""

    def __init__(self, label: str, count: int, value: int = 0, milliseconds: int = 600) -> None:
        last = max(count - 1, 0)
        self.slider = slider(label, min(value, last), 0, last, width=380)
        self.play = widgets.Play(self.slider.value, max=last, interval=milliseconds)
        widgets.link((self.slider, "max"), (self.play, "max"))
        # Linked in the browser, so that a slow kernel's echo cannot drag the slider back.
        widgets.jslink((self.slider, "value"), (self.play, "value"))
        super().__init__([self.play, self.slider])


def move(control: Any, name: str, setting: Any) -> None:
    reach = f"give a value like {control.value!r}"
    if hasattr(control, "min"):
        reach = f"its slider runs from {control.min} to {control.max}"
    elif hasattr(control, "options"):
        reach = f"choose from {', '.join(map(repr, control._options_values))}"
    is_slider = isinstance(control, widgets.IntSlider)  # it would stop at its end without a word
    with suppress(TraitError):
        if not is_slider or setting in range(control.min, control.max + 1):
            control.value = setting
            return
    raise ConvLabError(f"{name} cannot be {setting!r}; {reach}")


def move_to_typed(stops: widgets.SelectionSlider, typed: str) -> None:
    """To the stop nearest to what was typed beside it. ipywidgets ignores such typing."""
    with suppress(ValueError):  # the readout goes back to what it was
        texts = typed, *stops._options_labels
        wanted, *numbers = (float(text.replace(",", "")) for text in texts)
        if isfinite(wanted):
            stops.index = min(range(len(numbers)), key=lambda at: abs(numbers[at] - wanted))


def position(control: Any) -> Any:
    """A control's setting as the browser has it, where an option is known by its place."""
    return getattr(control, "index", control.value)


def value_at(control: Any, place: Any) -> Any:
    return control._options_values[place] if hasattr(control, "options") else place


def next_position(control: Any, before: Any) -> Any:
    """Onwards if it has just moved, and otherwise towards its further end. None if unknown."""
    now = position(control)
    if isinstance(now, bool):
        return not now
    if not isinstance(now, int):
        return None
    is_choice = hasattr(control, "options")
    low, high = (0, len(control.options) - 1) if is_choice else (control.min, control.max)
    is_rising = now > before if now != before and low < now < high else high - now >= now - low
    return now + getattr(control, "step", 1) * (1 if is_rising else -1) if low < high else None


def _listed(options: Iterable[Any]) -> list[Any]:
    return list(options.items() if isinstance(options, Mapping) else options)
