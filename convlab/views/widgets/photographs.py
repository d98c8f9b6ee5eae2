"""Arrays as images, and a photograph through a filter that is chosen or learned."""

from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convlab._support import ConvLabError, one_of, whole_number
from convlab.conv import Array, ConvParams, reference
from convlab.conv.operations import real_array
from convlab.planner import Target
from convlab.simulator.training import TrainingStep, training_step
from convlab.views.interaction import Explorer, Player, choice, slider, steps
from convlab.views.pictures.gauges import figure, figures
from convlab.views.pictures.strips import by, matrix, number
from convlab.views.scene import Column, Grid, Part, Picture, Row, small
from convlab.views.scene.chart import Chart, Series, counting, ratios
from convlab.views.scene.parts import PAGE_WIDTH, Image
from convlab.views.widgets.formats import amount, power

LONGEST_SIDE, SMALLEST_SIDE = 300, 72
KERNELS = {
    "vertical edges": [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]],
    "horizontal edges": [[-1, -2, -1], [0, 0, 0], [1, 2, 1]],
    "blur": [[1, 1, 1], [1, 1, 1], [1, 1, 1]],
    "sharpen": [[0, -1, 0], [-1, 5, -1], [0, -1, 0]],
    "outline": [[0, -1, 0], [-1, 4, -1], [0, -1, 0]],
    "copy": [[0, 0, 0], [0, 1, 0], [0, 0, 0]],
}
OWN = "your own"
WIDEST_KERNEL = 15
LAST_STEP = 30
WIDEST_LEARNED = 5
RATES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1, 1.5, 2.2)
TARGET = Target.named("mk2", tiles=16)


def photograph(colour: bool = False) -> Array:
    """Grace Hopper, as (150, 128) greys from 0 to 1, or as (3, 150, 128) red, green and blue.

    The portrait is by the United States Navy, and is in the public domain.
    """
    pixels = np.load(Path(__file__).with_suffix(".npy"))
    brightness = (pixels @ [0.299, 0.587, 0.114]).round()  # as television weighs the three
    return (np.moveaxis(pixels, 2, 0) if colour else brightness) / 255


def as_pixels(name: str, values: ArrayLike, colour: bool = True) -> Array:
    """(rows, columns) or (3, rows, columns), once leading axes of size 1 are dropped."""
    pixels = real_array(name, values)
    while pixels.ndim > 2 and len(pixels) == 1:
        pixels = pixels[0]
    is_image = pixels.ndim == 2 or (colour and pixels.ndim == 3 and len(pixels) == 3)
    if not is_image or not pixels.size:
        shapes = "(rows, columns) or (3, rows, columns)" if colour else "(rows, columns)"
        raise ConvLabError(
            f"{name} must have shape {shapes}, not {pixels.shape}; pick one sample and one channel"
        )
    return pixels.astype(float)


def image_part(title: str, pixels: Array, signed: bool, zoom: float) -> Part:
    """An image above a line that says what its greys mean."""
    finite = np.nan_to_num(pixels, posinf=0, neginf=0)
    if signed:
        # A few strong edges would otherwise leave all the others a faint grey.
        reach = np.quantile(np.abs(finite), 0.99) or np.abs(finite).max() or 1
        shades, scale = 0.5 + finite / (2 * reach), "dark < 0 < light"
    else:
        shades, scale = finite, "0 is black"
    zoom = max(zoom, SMALLEST_SIDE / max(pixels.shape[-2:]))  # a kernel beside a photograph
    shades = np.moveaxis(shades, 0, 2) if pixels.ndim == 3 else shades
    image = Image(shades, zoom * pixels.shape[-1])
    return Column(image, small(f"{by(pixels.shape)}; {scale}"), gap=4, title=title)


def _brightest(pixels: Array) -> float:
    return pixels[np.isfinite(pixels)].max(initial=1)


def images(**arrays: ArrayLike) -> Picture:
    """Arrays side by side, each under its keyword. One with negative values shows zero as grey."""
    planes = {name.replace("_", " "): as_pixels(name, array) for name, array in arrays.items()}
    longest = max((max(pixels.shape[-2:]) for pixels in planes.values()), default=1)
    side = PAGE_WIDTH / max(len(planes), 1) - 16 if len(planes) < 5 else 200
    zoom = min(LONGEST_SIDE, side) / longest
    parts = [
        image_part(name, pixels / _brightest(pixels), bool(np.any(pixels < 0)), zoom)
        for name, pixels in planes.items()
    ]
    return Picture(f"Images: {', '.join(planes)}", Row(*parts, gap=16))


def kernel_of(given: str | ArrayLike, widest: int) -> np.ndarray:
    """A named kernel, or the reader's own."""
    named = KERNELS[one_of("kernel", given, KERNELS)] if isinstance(given, str) else given
    kernel = as_pixels("the kernel", named, colour=False)
    whole_number("the kernel's longest side", max(kernel.shape), maximum=widest)
    return kernel


class photo_filter(Explorer[ConvParams]):
    """Filter a grey image, by default `photograph()`, with a named kernel or a 2-D array.

    `value` is the layer, and `x`, `w` and `y` are its tensors.
    """

    def __init__(self, kernel: Any = "vertical edges", image: ArrayLike | None = None) -> None:
        image = photograph() if image is None else image
        self.x = as_pixels("the image", image, colour=False)[None, None]
        name = kernel if isinstance(kernel, str) else OWN
        self._kernels = {name: kernel_of(name, WIDEST_KERNEL) for name in KERNELS}
        given = kernel_of(kernel, WIDEST_KERNEL)
        self._kernels[OWN] = given if name == OWN else np.zeros((3, 3))
        super().__init__(
            kernel=choice("kernel", name, list(self._kernels)),
            stride=slider("stride", 1, 1, 8),
            dilation=slider("dilation", 1, 1, 8),
            click=choice("a click", 1, {"adds 1": 1, "takes 1": -1}),
        )

    def compute(self) -> ConvParams:
        kernel = self._kernels[self["kernel"]]
        steps = {"stride": self["stride"], "kernel_dilation": self["dilation"]}
        params = ConvParams(self.x.shape[2:], kernel.shape, **steps)
        self.w = kernel.reshape(params.weights_shape)
        self.y = reference.forward(params, self.x, self.w)
        return params

    def select(self, grid: str, rows: range, columns: range) -> None:
        """A named kernel is edited as a copy, which leaves every earlier copy as it is."""
        name = self["kernel"]
        if name in KERNELS:
            names = (f"{OWN} {number}".removesuffix(" 1") for number in count(1))
            copy = next(each for each in names if not np.any(self._kernels.get(each, 0)))
            self._kernels[copy] = self._kernels[name]
            self.controls["kernel"].options = list(self._kernels)
            self.set(kernel=(name := copy))
        self._kernels[name] = self._kernels[name].copy()  # `w` may have been handed out
        self._kernels[name][np.ix_(rows, columns)] += self["click"]

    def draw(self, value: ConvParams) -> Picture:
        kernel, total = self.w[0, 0, 0], round(self.w.sum(), 9)
        cell, note = min(48, 220 // max(kernel.shape)), lambda *at: f"w{list(at)} = {kernel[at]:g}"
        weights = matrix("w", kernel, "kernel", note, cell=cell, title="Weights w", selectable=True)
        zoom, brightest = LONGEST_SIDE / max(value.field), _brightest(self.x)
        output = self.y[0, 0] / (total or 1) / brightest
        parts = Row(
            image_part("Input x", self.x[0, 0] / brightest, False, zoom),
            weights,
            image_part("Output y", output, total == 0, zoom * self["stride"]),
            gap=32,
        )
        effect = ", so flat areas give zero" if total == 0 else ""
        scaled = ", and the output is drawn divided by that" if total not in (0, 1) else ""
        caption = f"The weights add up to {number(total)}{effect}{scaled}."
        return Picture(
            f"A photograph filtered by a kernel: {self['kernel']}",
            parts,
            caption=caption,
            invitation=f"Click a weight to {'raise' if self['click'] > 0 else 'lower'} it.",
        )


class learn_filter(Explorer[TrainingStep]):
    """Recover `kernel`, named as for `photo_filter` or a 2-D array, from its inputs and outputs.

    `weights` is what has been learned, `losses` the curve so far, and `value` the next step.
    """

    def __init__(self, kernel: str | ArrayLike = "vertical edges", step: int = 10) -> None:
        hidden = kernel_of(kernel, WIDEST_LEARNED)
        if not 1e-6 <= (largest := abs(hidden).max()) <= 1e6:
            raise ConvLabError(f"the kernel has a largest weight of {largest:g}; give 1e-6 to 1e6")
        step = whole_number("step", step, maximum=LAST_STEP)
        self._hidden, self._photo = hidden, photograph()
        small = self._photo[::4, ::4]
        self._inputs = {
            "noise": np.random.default_rng(0).standard_normal(small.shape),
            "photograph": (small - small.mean()) / small.std(),
        }
        self._side = 156 if max(hidden.shape) <= 3 else 210  # of a kernel, and its photograph
        self._wanted_image = self._image(hidden)
        self._histories: dict[tuple, list[TrainingStep]] = {}
        super().__init__(
            step=Player("step", LAST_STEP + 1, step, milliseconds=300),
            rate=steps("learning rate", 0.2, RATES),
            data=choice("train on", "noise", list(self._inputs)),
            dtype=choice("numbers", "float", ("float", "half")),
        )

    def compute(self) -> TrainingStep:
        x = self._inputs[self["data"]][None, None]
        params = ConvParams(x.shape[2:], self._hidden.shape, input_type=self["dtype"])
        wanted = reference.forward(params, x, self._hidden.reshape(params.weights_shape))
        if self["dtype"] not in (dtype for *_, dtype in self._histories):
            self.meanwhile("Planning the three passes…", at_once=True)
        history = self._histories.setdefault((self["data"], self["rate"], self["dtype"]), [])
        waiting = f"Training up to step {self['step']}…"
        with np.errstate(over="ignore", invalid="ignore"):  # too high a rate is there to be tried
            while len(history) <= self["step"]:
                if history:
                    self.meanwhile(waiting, lambda: self.draw(self._recall(history, wanted)))
                w = history[-1].weights if history else np.zeros(params.weights_shape)
                how = {"learning_rate": self["rate"], "target": TARGET}
                history.append(training_step(params, x, w, lambda y: (y - wanted) / y.size, **how))
            return self._recall(history[: self["step"] + 1], wanted)

    def _recall(self, so_far: list[TrainingStep], wanted: Array) -> TrainingStep:
        self.losses = [float(np.mean((each.output - wanted) ** 2) / 2) for each in so_far]
        self.weights = so_far[-1].runs["forward"].operands[1].reshape(self._hidden.shape)
        return so_far[-1]

    def draw(self, value: TrainingStep) -> Picture:
        step, losses = len(self.losses) - 1, self.losses
        is_sound, image = losses[-1] <= losses[0], self._image(self.weights)
        worst = amount(abs(self.weights - self._hidden).max(), 2)
        progress = f"The worst weight is off by {worst}." if step else "The weights start at zero."
        hidden, learned = self._grid("hidden", self._hidden), self._grid("learned", self.weights)
        return Picture(
            "A filter that is being learned on simulated tiles",
            figures(
                figure(amount(losses[-1], 2), "loss", "ink" if is_sound else "error"),
                figure(f"{step * value.cycles:,} cycles", f"estimated, on {TARGET.tiles} tiles"),
            ),
            Row(
                Column(hidden, self._wanted_image, gap=8, title="Hidden filter"),
                Column(learned, image, gap=8, title=f"Learned by step {step}"),
                _loss_chart(losses, (742 - 2 * self._side, self._side + 130)),
                gap=28,
            ),
            caption=progress if is_sound else "The rate is too high: each step overshoots.",
            invitation="Press ▶ to train them." * (self["step"] == 0),
            links=zip(hidden.where(True), learned.where(True)),
        )

    def _grid(self, name: str, kernel: Array) -> Grid:
        def note(*place: int) -> str:
            hidden, learned = amount(self._hidden[place]), amount(self.weights[place])
            return f"This weight is {hidden}, and has been learned as {learned}."

        shown = np.array([[round(weight, 2) for weight in row] for row in kernel.tolist()])
        strength = 0.08 + 0.5 * np.minimum(abs(kernel) / abs(self._hidden).max(), 1)
        cell = self._side / max(kernel.shape)
        return matrix(name, shown, "kernel", note, strength=strength, cell=cell)

    def _image(self, kernel: Array) -> Image:
        """The photograph through a kernel, in the greys that suit the hidden filter."""
        params = ConvParams(self._photo.shape, kernel.shape, out_channels=2)  # one for each filter
        both = np.reshape([kernel, self._hidden], params.weights_shape)
        with np.errstate(over="ignore", invalid="ignore"):
            got, wanted = reference.forward(params, self._photo[None, None], both)[0]
            darkest, lightest = np.quantile(wanted, [0.01, 0.99])
            return Image((got - darkest) / (lightest - darkest), self._side)


def _loss_chart(losses: list[float], size: tuple[int, int]) -> Chart:
    up = ratios(losses[0] / 1e10, losses[0] * 100, words=lambda at: power(10, round(np.log10(at))))
    points = list(enumerate(np.nan_to_num(losses, nan=np.inf).tolist()))
    notes = [f"At step {step} the loss is {amount(loss, 3)}." for step, loss in enumerate(losses)]
    across = counting(LAST_STEP, "step")._replace(start=-0.7, stop=LAST_STEP + 0.7)
    line, title = Series(points, "accent", notes, join=""), "Loss: half the mean squared error"
    return Chart("loss", across, up, *size, lines=[line], framed=points[-1], left=48, title=title)
