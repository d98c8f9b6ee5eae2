"""Controls, and a picture that follows them. Start at `explorer.py`."""

from convlab.views.interaction.controls import Player, choice, slider, span, steps, toggle
from convlab.views.interaction.explorer import Explorer
from convlab.views.interaction.subject import GivenTarget, Subject, params_of, quietly
