"""Widgets that have much to work out, and show what is ready while they do the rest."""

from collections.abc import Callable
from math import inf
from time import monotonic

from convlab.views.interaction.explorer import Explorer, Value
from convlab.views.scene import Column, Picture, Text
from convlab.views.scene.picture import MARGIN

FIRST_WAIT = 0.015  # seconds; what is quicker than this, such as a cached result, does not flicker
LATER_WAIT = 0.25


class Gradual(Explorer[Value]):
    """`compute` calls `meanwhile` between pieces of its work. `value` is only ever the whole."""

    _due = inf  # nobody can see the widget until its first picture is finished

    def refresh(self) -> None:
        self._due = monotonic() + FIRST_WAIT
        super().refresh()

    def meanwhile(self, draw: Callable[[], Picture], at_once: bool = False) -> None:
        """Show an unfinished picture, which must say that it is one, if the reader has been waiting
        or, `at_once`, is about to."""
        if self._is_guess:
            raise TimeoutError("this move is too much work to do on a guess")
        if monotonic() >= self._due or (at_once and self._due < inf):
            self.canvas.show(draw())
            self._due = monotonic() + LATER_WAIT

    def blank(self, words: str) -> Picture:
        """For when nothing is ready. It is as high as the last picture, so the page keeps still."""
        height = self.picture.lay_out().height - 2 * MARGIN
        return Picture(words, Column(Text(words, bold=True), height=height))
