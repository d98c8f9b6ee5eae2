"""Drive a widget without a browser, and read back what it would draw."""

import json

import ipywidgets
import numpy as np


def scene_of(explorer):
    return json.loads(explorer.canvas.scene)


def grid_of(explorer, name, key="texts"):
    """One property of a grid's cells, as the browser is sent it."""
    (grid,) = (mark for mark in scene_of(explorer)["marks"] if mark.get("name") == name)
    return np.reshape(grid[key], (-1, grid["columns"]))


def click(explorer, grid, rows, columns):
    """Send what the browser sends for a click on a cell, or for a drag over two ranges."""
    spans = [
        [at.start, at.stop] if isinstance(at, range) else [at, at + 1] for at in (rows, columns)
    ]
    message = {"grid": grid, "rows": spans[0], "columns": spans[1]}
    explorer.canvas._handle_custom_msg(message, [])


def other_settings(control):
    """The ends of a slider, or each of a few options."""
    if isinstance(control, ipywidgets.IntRangeSlider):
        settings = [
            (control.min, control.min),
            (control.max, control.max),
            (control.min, control.max),
        ]
    elif hasattr(control, "options"):
        settings = [
            option[1] if isinstance(option, tuple) else option for option in control.options
        ]
    elif hasattr(control, "min"):
        settings = [control.min, control.max]
    else:
        settings = [False, True]
    return [setting for setting in settings if setting != control.value]


def drive_every_control(explorer):
    """Move each control in turn. Each must change the picture or explain itself, and come back."""
    start = explorer.canvas.scene
    before = {name: control.value for name, control in explorer.controls.items()}
    for name, control in explorer.controls.items():
        seen = set()
        for setting in other_settings(control):
            control.value = setting
            seen.add(explorer.problem or explorer.canvas.scene)
        assert seen - {start}, f"{name} does nothing"
        for restored, setting in {name: before[name], **before}.items():
            explorer.controls[restored].value = setting
        assert not explorer.problem and explorer.canvas.scene == start, f"{name} left a trace"
