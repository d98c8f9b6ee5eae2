"""A part that keeps its room, so that what is beside it stays put while its content changes."""

from typing import NamedTuple

from convlab.views.scene.parts import Block, Part


class AtLeast(NamedTuple):
    part: Part
    width: float = 0
    height: float = 0

    def lay_out(self) -> Block:
        width, height, marks = self.part.lay_out()
        return Block(max(width, self.width), max(height, self.height), marks)
