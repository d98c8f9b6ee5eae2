"""The base of every widget: controls above a picture that follows them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from math import inf
from time import monotonic
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

import ipywidgets as widgets

from convlab._support import ConvLabError, Drawable, one_of
from convlab.views.interaction import controls as moves
from convlab.views.render.canvas import Canvas
from convlab.views.scene import Column, Picture
from convlab.views.scene.picture import MARGIN

Value = TypeVar("Value")
Drawing = Callable[[], Picture]
SLOWEST_GUESS = 0.15  # seconds; a wrong guess keeps the reader's real move waiting for so long
FIRST_WAIT = 0.015  # what is quicker than this, such as a cached result, does not flicker
LATER_WAIT = 0.25


class Explorer(Drawable, Generic[Value]):
    """A subclass says what the controls' settings make (`compute`) and how that looks (`draw`).

    `value` is what is on show, ready for the next cell. While the settings are illegal, `problem`
    says why, and `value` and `picture` stay as they last were. A subclass is named in lower case,
    like `contextlib.suppress`, because readers call it as they would a function.
    """

    value: Value
    picture: Picture
    problem = ""
    looks_ahead = True  # whether a move may be worked out before it is made
    _due = inf  # when to show an unfinished picture; nobody sees a widget before its first

    def __init__(self, **controls: widgets.Widget) -> None:
        """Call this last in a subclass's `__init__`, because it draws the first picture."""
        self.controls = {name: getattr(each, "slider", each) for name, each in controls.items()}
        self._players = [name for name in controls if isinstance(controls[name], moves.Player)]
        self._starts = {name: control.value for name, control in self.controls.items()}
        self._holding = self._is_guess = False
        self._guess: tuple[list[Any], Explorer[Value]] | None = None
        self._update()  # the reader's own arguments raise errors in the usual way
        self._seconds, self._before = 0.0, self._settings()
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
        """What the settings make, if they change `value`. A `ConvLabError` is explained."""
        return self.value

    def draw(self, value: Value) -> Picture:
        raise NotImplementedError

    def select(self, grid: str, rows: range, columns: range) -> None:
        """Respond to a click or a drag on a selectable grid. A repaint follows."""

    def arrange(self, controls: dict[str, widgets.Widget]) -> list[widgets.Widget]:
        """What goes above the picture, flowing from left to right."""
        return list(controls.values())

    @property
    def moved(self) -> dict[str, Any]:
        """The settings that are not as they started."""
        return {name: self[name] for name, start in self._starts.items() if self[name] != start}

    def __getitem__(self, name: str) -> Any:
        """A control's current setting."""
        return self._control(name).value

    def set(self, **settings: Any) -> None:
        """Move controls, as the reader would, and repaint once."""
        with self.together():
            for name, setting in settings.items():
                moves.move(self._control(name), name, setting)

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
        problem, start, guess, self._guess = "", monotonic(), self._guess, None
        self._due = start + FIRST_WAIT
        if guess and guess[0] == self._settings():
            vars(self).update(vars(guess[1]), controls=self.controls, _is_guess=False)
        else:
            try:
                self._update()
            except ConvLabError as error:
                problem = f"These settings do not work: {error}."
            self._seconds = monotonic() - start
        self.problem = problem
        with self.canvas.hold_sync():
            self.canvas.show(self.picture, problem)
            self._before, self.canvas.settings = self.canvas.settings, self._settings()

    def meanwhile(self, words: str, draw: Drawing | None = None, at_once: bool = False) -> None:
        """For a slow `compute` to call between pieces of its work. If the reader has been waiting
        or, `at_once`, is about to, it shows `words` and what `draw` makes of the work so far."""
        if self._is_guess:
            raise TimeoutError("this move is too much work to do on a guess")
        if monotonic() >= self._due or (at_once and self._due < inf):
            if draw:
                picture = draw()
                picture.caption += f" {words}"
            else:  # as high as the last picture, so that the page keeps still
                height = self.picture.lay_out().height - 2 * MARGIN
                picture = Picture(words, Column(title=words, height=height))
            self.canvas.show(picture)
            self._due = monotonic() + LATER_WAIT

    def look_ahead(self, name: str) -> None:
        """Send the picture for a control's likely next move, so that the browser can show it at
        once. Most of a repaint's time is the trip to the kernel and back. A copy of the widget does
        the work, and is believed only if the reader then makes that move."""
        if not self.looks_ahead or self._seconds > SLOWEST_GUESS:
            return
        settings, at = self._settings(), list(self.controls).index(name)
        settings[at] = moves.next_position(self.controls[name], self._before[at])
        if settings[at] is None or (self._guess and self._guess[0] == settings):
            return
        self._guess, start = None, monotonic()
        twin = copy(self)
        values = zip(self.controls, map(moves.value_at, self.controls.values(), settings))
        twin.controls = {name: SimpleNamespace(value=value) for name, value in values}
        twin._is_guess = True
        with suppress(Exception):  # if the move is made, whatever went wrong is reported then
            twin._update()
            self._guess = settings, twin
            self.canvas.send({"settings": settings, "scene": self.canvas.as_json(twin.picture)})
        twin._seconds = self._seconds = monotonic() - start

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
        return [moves.position(control) for control in self.controls.values()]

    def _update(self) -> None:
        self._holding = True  # `compute` and `draw` may adjust controls, such as a slider's end
        try:
            value = self.compute()
            self.value, self.picture = value, self.draw(value)
        finally:
            self._holding = False

    def _receive(self, _canvas: Canvas, message: dict[str, Any], _buffers: object) -> None:
        if "ahead" in message:
            self.look_ahead(message["ahead"])
            return
        self._guess = None  # a click may change more than the controls
        with self.together():
            if "typed" in message:
                moves.move_to_typed(self._control(message["control"]), message["typed"])
            else:
                self.select(message["grid"], range(*message["rows"]), range(*message["columns"]))

    def __repr__(self) -> str:
        return repr(self.picture)
