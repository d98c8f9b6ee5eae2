import numpy as np
import pytest
from numpy.testing import assert_array_equal

import convlab as cl
from convlab.simulator.fast.rounding import convert

TARGET = cl.Target.named("c600", tiles=4)


def total(values, dtype="half", weight=1, split=1, method="VMAC", options=None, **settings):
    """The sum of `values` on tiles. VMAC rounds after every term."""
    params = cl.matmul(1, len(values), 1, dtype=dtype)
    options = {"partialsType": "half"} | (options or {})
    plan = cl.plan(
        params, TARGET, options, method=method, in_channel_split=split, swap_operands=False
    )
    x, w = np.reshape(values, params.input_shape), np.full(params.weights_shape, weight)
    return cl.simulate(plan, x, w, **settings).output.item()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("highest", [0, 4])
def test_fast_rounding_agrees_with_numpy(dtype, highest):
    generator = np.random.default_rng(0)
    values = generator.integers(-(2**14), 2**14, 10**5) * 2.0 ** generator.integers(
        -40, highest, 10**5
    )
    with np.errstate(over="ignore"):
        assert_array_equal(
            convert(values.astype(dtype), cl.Format.named("half")), values.astype("f2")
        )


def test_rounding_happens_where_the_plan_puts_it():
    ones = np.ones(3000)
    assert total(ones) == 2048
    assert total(ones, split=2) == total(ones, options={"partialsType": "float"}) == 3000
    assert total(ones, method="AMP") == 3000  # sixteen terms are added before each rounding


def test_partials_are_rounded_to_travel():
    values, floats = [2048, 1, -2048, 0], {"partialsType": "float"}
    assert total(values, split=2, options=floats) == 1
    assert total(values, split=2, options=floats | {"partialsType.interTile": "half"}) == 0


def test_stochastic_rounding_is_seeded_and_escapes_the_stall():
    values = np.r_[2048, np.full(400, 0.5)]
    first, again, other = (total(values, stochastic_seed=seed) for seed in (0, 0, 1))
    assert total(values) == 2048
    assert first == again != other
    assert first == pytest.approx(2248, abs=60)


def test_stochastic_rounding_can_be_kept_out_of_amp():
    values, off = np.r_[2048, np.full(1599, 1 / 32)], {"disableSRForAMPVertices": True}
    assert total(values, method="AMP", stochastic_seed=0) > 2048
    assert total(values, method="AMP", stochastic_seed=0, options=off) == 2048


def test_an_overflow_on_the_way_is_not_forgotten():
    values = [60000, 60000, -60000]
    assert total(values) == np.inf
    assert np.isnan(total(values, overflow="nan"))
    assert total(values, overflow="saturate") == 5504
    assert total(values, options={"partialsType": "float"}) == 60000


@pytest.mark.parametrize("method", ["AMP", "SLIC", "HMAC"])
def test_quarter_operands_have_formats_and_scales(method):
    def quarter(value, **settings):
        return total([value], "quarter", method=method, **settings)

    assert quarter(17) == 16
    assert np.isnan(quarter(300))
    assert quarter(300, overflow="saturate") == 240
    assert quarter(300, formats=("F152", "F143")) == 320
    up, down = cl.Format.named("F143", scale=4), cl.Format.named("F143", scale=-8)
    assert quarter(300, weight=2**-12, formats=(up, down)) == 288 * 2**-12


def test_the_tolerance_allows_rounding_but_not_a_lost_tap():
    params = cl.convolution((8, 8), 3, in_channels=32, out_channels=16, dtype="half")
    plan = cl.plan(params, TARGET, partials_type="half")
    x, w = cl.random_operands(params, integers=None)
    comparison = cl.compare(cl.simulate(plan, x, w))
    assert comparison.ok and not comparison.is_exact
    w[..., 0, 0] = 0
    lost = np.abs(cl.simulate(plan, x, w).output - comparison.expected)
    assert np.mean(lost > comparison.tolerance) > 0.5


def test_a_layer_brings_its_own_quarter_formats(tmp_path):
    plain = cl.matmul(1, 1, 1, dtype="quarter")
    keys = {"fp8FormatFwd": "quart152", "fp8ScaleFwd": -2}
    cl.plan(cl.ConvParams.from_dict(plain.to_dict() | keys), TARGET).save(tmp_path / "plan.json")
    plan = cl.load_plan(tmp_path / "plan.json")
    x, w = np.full(plain.input_shape, 300), np.full(plain.weights_shape, 9)
    assert cl.simulate(plan, x, w).output == cl.simulate_plainly(plan, x, w).output == 320 * 9
    assert cl.simulate(plan, x, w, formats=("F152", "F152")).output == 320 * 8
    assert plan.params.canonical() == plan.params != plain == plain.replace(formats=["F143"] * 3)
