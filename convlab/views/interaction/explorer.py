"""The base of every widget: controls above a picture that follows them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import ipywidgets as widgets
from traitlets import TraitError

from convlab._support.drawing import Drawable
from convlab._support.errors import ConvLabError, one_of
from convlab.views.interaction.controls import Player, move_to_typed
from convlab.views.render.canvas import Canvas
from convlab.views.scene import Picture

Value = TypeVar("Value")


class Explorer(Drawable, Generic[Value]):
    """A subclass says what the controls' settings make (`compute`) and how that looks (`draw`).

    `value` is what is on show, ready for the next cell. While the settings are illegal, `problem`
    says why, and `value` and `picture` stay as they last were.
    """

    value: Value
    picture: Picture

    def __init__(self, **controls: widgets.Widget) -> None:
        """Call this last in a subclass's `__init__`, because it draws the first picture."""
        self.controls = {
            name: control.slider if isinstance(control, Player) else control
            for name, control in controls.items()
        }
        self._players = [name for name in controls if isinstance(controls[name], Player)]
        self._holding = False
        self._update()  # the reader's own arguments are refused in the usual way
        models = [control.model_id for control in self.controls.values()]
        self.canvas = Canvas(self.picture, controls=models, settings=self._settings())
        self.canvas.add_class("cl-stage")
        self.canvas.on_msg(self._receive)
        bar = widgets.Box(self.arrange(controls)).add_class("cl-controls")
        self.widget = widgets.VBox([bar, self.canvas]).add_class("convlab").add_class("cl-explorer")
        for name, control in self.controls.items():
            control.observe(lambda _: self.refresh(), "value")
            control.add_class(f"cl-control-{name}")

    def compute(self) -> Value:
        """What the settings make. Raise a `ConvLabError` to explain why they make nothing."""
        raise NotImplementedError

    def draw(self, value: Value) -> Picture:
        raise NotImplementedError

    def select(self, grid: str, rows: range, columns: range) -> None:
        """Respond to a click or a drag on a selectable grid. A repaint follows."""

    def arrange(self, controls: dict[str, widgets.Widget]) -> list[widgets.Widget]:
        """What goes above the picture, flowing from left to right."""
        return list(controls.values())

    @property
    def problem(self) -> str:
        return self.canvas.problem

    def __getitem__(self, name: str) -> Any:
        """A control's current setting."""
        return self._control(name).value

    def set(self, **settings: Any) -> None:
        """Move controls, as the reader would, and repaint once."""
        with self.together():
            for name, setting in settings.items():
                _move(self._control(name), name, setting)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Change several controls, with one repaint at the end."""
        was_holding, self._holding = self._holding, True
        try:
            yield
        finally:
            self._holding = was_holding
            self.refresh()

    def refresh(self) -> None:
        if self._holding:
            return
        problem = ""
        try:
            self._update()
        except ConvLabError as error:
            problem = f"These settings do not work: {error}."
        with self.canvas.hold_sync():
            self.canvas.show(self.picture, problem)
            self.canvas.settings = self._settings()

    def frames(self) -> list[Picture]:
        """The picture at every step of the widget's `Player`, if it has one."""
        if not self._players:
            return [self.picture]
        slider = self.controls[self._players[0]]
        before, frames = slider.value, []
        for step in range(slider.max + 1):
            slider.value = step
            frames.append(self.picture)
        slider.value = before
        return frames

    def _control(self, name: str) -> Any:
        return self.controls[one_of("control", name, self.controls)]

    def _settings(self) -> list[Any]:
        """As the browser has them, where a choice is known by its place among the options."""
        return [getattr(control, "index", control.value) for control in self.controls.values()]

    def _update(self) -> None:
        self._holding = True  # `compute` and `draw` may adjust controls, such as a slider's end
        try:
            value = self.compute()
            self.value, self.picture = value, self.draw(value)
        finally:
            self._holding = False

    def _receive(self, _canvas: Canvas, message: dict[str, Any], _buffers: object) -> None:
        with self.together():
            if "typed" in message:
                move_to_typed(self._control(message["control"]), message["typed"])
            else:
                self.select(message["grid"], range(*message["rows"]), range(*message["columns"]))

    def __repr__(self) -> str:
        return repr(self.picture)


def _move(control: Any, name: str, setting: Any) -> None:
    refusal = ConvLabError(f"{name} cannot be {setting!r}; {_reach(control)}")
    # A slider would stop at its end without a word.
    if isinstance(control, widgets.IntSlider) and setting not in range(
        control.min, control.max + 1
    ):
        raise refusal
    try:
        control.value = setting
    except TraitError:
        raise refusal from None


def _reach(control: Any) -> str:
    if hasattr(control, "min"):
        return f"its slider runs from {control.min} to {control.max}"
    if hasattr(control, "options"):
        values = (option[1] if isinstance(option, tuple) else option for option in control.options)
        return f"choose from {', '.join(map(repr, values))}"
    return f"give a value like {control.value!r}"
