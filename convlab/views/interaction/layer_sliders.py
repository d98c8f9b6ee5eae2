"""Sliders that adjust the reader's own layer."""

from typing import Any

from convlab.conv.params import ConvParams
from convlab.views.interaction.controls import slider
from convlab.views.interaction.explorer import Explorer

_SLIDERS = {  # name: the setting of ConvParams, and the slider's ends
    "size": ("field", 1, 9),
    "kernel": ("kernel", 1, 7),
    "stride": ("stride", 1, 4),
    "padding": ("input_padding", 0, 3),
    "dilation": ("kernel_dilation", 1, 4),
}


class LayerExplorer(Explorer[ConvParams]):
    """A slider that has moved sets every axis. The rest of the layer stays as it was given."""

    def __init__(
        self, params: ConvParams, sliders: list[str], axis: int = -1, **controls: Any
    ) -> None:
        self._given = params
        self._starts = {name: _start(params, name, axis) for name in sliders if params.rank}
        made = {
            name: slider(name, start, *_SLIDERS[name][1:]) for name, start in self._starts.items()
        }
        super().__init__(**controls, **made)

    def compute(self) -> ConvParams:
        moved = (name for name, start in self._starts.items() if self[name] != start)
        rank = self._given.rank
        return self._given.replace(**{_SLIDERS[name][0]: [self[name]] * rank for name in moved})


def _start(params: ConvParams, name: str, axis: int) -> int:
    value = getattr(params, _SLIDERS[name][0])[axis]
    return value[0] if name == "padding" else value
