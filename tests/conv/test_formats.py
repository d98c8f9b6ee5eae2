import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import convlab as cl

DTYPES = {
    "float": np.float32,
    "half": np.float16,
    "bfloat16": ml_dtypes.bfloat16,
    "F143": ml_dtypes.float8_e4m3fnuz,
    "F152": ml_dtypes.float8_e5m2fnuz,
}


@pytest.mark.parametrize("name", DTYPES)
def test_rounding_agrees_with_the_machine_types(name):
    generator = np.random.default_rng(0)
    # Few bits make ties common; the exponents run from underflow to overflow.
    values = generator.integers(-(2**13), 2**13, 50_000) * 2.0 ** generator.integers(-40, 8, 50_000)
    values = np.concatenate([values, np.arange(-4096, 4096) / 8, [np.inf, -np.inf, np.nan]])
    with np.errstate(over="ignore", invalid="ignore"):
        expected = values.astype(DTYPES[name]).astype(np.float64)
    assert_array_equal(cl.Format.named(name).round(values), expected)


def test_a_scale_moves_the_whole_range():
    scaled = cl.Format.named("F143", scale=-3)
    assert (scaled.largest, scaled.smallest) == (30, 2**-13)
    assert_array_equal(scaled.round([2**-13, 30, 32]), [2**-13, 30, np.nan])


def test_saturation_holds_finite_values_but_not_infinity():
    saturating = cl.Format.named("F152", overflow="saturate")
    assert_array_equal(saturating.round([1e6, -1e6, np.inf]), [57344, -57344, np.nan])


def test_stochastic_rounding_is_right_on_average():
    rounded = cl.Format.named("half").round(np.full(20_000, 2048.5), np.random.default_rng(0))
    assert set(rounded) == {2048, 2050}
    assert rounded.mean() == pytest.approx(2048.5, abs=0.03)


@pytest.mark.parametrize(("name", "scale"), [("half", 1), ("F143", 32), ("F152", -33), ("fp9", 0)])
def test_impossible_formats_are_refused(name, scale):
    with pytest.raises(cl.ConvLabError):
        cl.Format.named(name, scale=scale)
