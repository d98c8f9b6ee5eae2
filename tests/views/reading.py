"""Read back the words of anything that draws itself."""

from convlab.views.scene.marks import Label
from convlab.views.showing import picture_of


def words_of(thing):
    """Each line of text in the picture, other than what is written in cells."""
    return [mark.text for mark in picture_of(thing).lay_out().marks if isinstance(mark, Label)]
