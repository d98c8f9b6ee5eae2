"""Pictures and widgets.

Python decides what to show, as a `Picture`: plain data made of grids, text, tables, images and
charts (`scene/`). `render/canvas.js` draws it live in the notebook's theme, and `render/still.py`
draws the same data as PNG or SVG. Colours are names from `scene/palette.py`.

**To make a class draw itself**, give it the `Drawable` mixin from `_support/drawing.py`, write
`draw_<class_name>` in a file of `pictures/`, and list it in `pictures/__init__.py`. Its `repr` is
the text that notebooks store and compare, so it must hold no address or timing.

    def draw_run(run: Run) -> Picture:
        tiles = Grid("tiles", (4, 4), "compute", strength=load, notes=sentences, title="Tiles")
        chart = Chart("time", counting(16), counting(900), 400, 200, lines=[Series(points, "ink")])
        return Picture("A run on 16 tiles", Row(tiles, chart), legend={"busy": "compute"})

`Picture.link` says which cells light up together under the pointer, and a grid's `notes` what is
then written below the picture. Neither needs a kernel.

**To add `convlab.views.<name>`**, write in `widgets/` a function that returns a `Picture` or, if it
has controls, an `Explorer` (`interaction/`). List it in `__init__.pyi`, and for the demo in
`workbook/gallery.py`.

    class strides(Explorer[ConvParams]):
        def __init__(self) -> None:
            super().__init__(stride=slider("stride", 1, 1, 4))

        def compute(self) -> ConvParams:  # a ConvLabError is explained in place
            return cl.convolution(9, 3, stride=self["stride"])

        def draw(self, value: ConvParams) -> Picture: ...
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
