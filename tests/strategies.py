"""Hypothesis strategies that several test files share."""

from hypothesis import strategies as st

import convlab as cl
from convlab.conv.operations import OPERATIONS
from convlab.conv.transforms import AxisSettings, Transform

operations = st.sampled_from(OPERATIONS)
steps = st.sampled_from([1, 1, 1, 2, 2, 3])
margins = st.sampled_from([0, 0, 0, 0, 1, 2])


@st.composite
def truncations(draw, size, keep):
    lower = min(draw(margins), size - keep)
    return lower, min(draw(margins), size - keep - lower)


@st.composite
def transforms(draw, size, keep):
    padding = (draw(margins), draw(margins))
    return Transform(draw(truncations(size, keep)), draw(steps), padding, draw(st.booleans()))


@st.composite
def axis_settings(draw, keep):
    size, taps = draw(st.integers(keep, 8)), draw(st.integers(keep, 4))
    if draw(st.integers(0, 3)) == 0:  # plain axes are the ones that rewrites can flatten
        nothing = Transform((0, 0), 1, (0, 0), False)
        return AxisSettings(size + taps, nothing, taps, nothing, (0, 0), 1, (0, 0))
    inputs, kernel = draw(transforms(size, keep)), draw(transforms(taps, keep))
    shortfall = max(kernel.length(taps) - inputs.length(size), 0)
    inputs = inputs._replace(padding=(inputs.padding[0], inputs.padding[1] + shortfall))
    truncation = draw(truncations(inputs.length(size) - kernel.length(taps) + 1, keep))
    padding = (draw(margins), draw(margins))
    return AxisSettings(size, inputs, taps, kernel, truncation, draw(steps), padding)


@st.composite
def convolutions(draw, max_rank=3, max_channels=3, empty=True, types=("float",)):
    """Parameters that use every transform. With `empty`, some have a size of zero."""
    least = 0 if empty and draw(st.integers(0, 9)) == 9 else 1
    axes = [draw(axis_settings(least)).keywords() for _ in range(draw(st.integers(0, max_rank)))]
    return cl.ConvParams(
        **{name: [axis[name] for axis in axes] for name in AxisSettings.KEYWORDS},
        batch=draw(st.integers(least, 3)),
        groups=draw(st.integers(least, 3)),
        in_channels=draw(st.integers(least, max_channels)),
        out_channels=draw(st.integers(least, max_channels)),
        input_type=draw(st.sampled_from(types)),
    )
