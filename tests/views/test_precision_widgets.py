"""The widgets of chapter 09."""

import numpy as np
import pytest

import convlab as cl
from tests.views.driving import click, drive_every_control, grid_of, scene_of
from tests.views.reading import words_of

SHORT_SUMS = cl.matmul(2, 64, 2)


def bits(explorer):
    return ["".join(row) for row in grid_of(explorer, "bits")]


@pytest.mark.parametrize(
    "make",
    [
        cl.views.number_formats,
        lambda: cl.views.running_sum(np.full(300, 0.7), "F143"),
        cl.views.quarter_scale,
        lambda: cl.views.rounding_error(SHORT_SUMS),
    ],
)
def test_every_control_changes_the_picture(make):
    drive_every_control(make())


def test_bits_are_those_of_the_standards():
    formats = cl.views.number_formats(-1.5)
    assert bits(formats) == [f"{0xBFC00000:b}", f"{0xBE00:b}", "11000100", "11000010"]
    assert set(formats.value.values()) == {-1.5}


def test_a_click_flips_a_bit_unless_that_makes_no_number():
    formats = cl.views.number_formats(1)
    click(formats, "bits", 1, 9)  # half's first fraction bit
    assert formats["number"] == 1.5
    click(formats, "bits", 1, 4)  # which would fill its exponent with ones
    assert formats["number"] == 1.5 and not formats.problem


def test_numbers_out_of_range_are_named():
    formats = cl.views.number_formats(1000)
    assert np.isnan(formats.value["F143"]) and "overflow" in words_of(formats)
    formats.set(doublings=-24)
    assert formats.value["F143"] == 0 and "underflow" in words_of(formats)
    formats.set(number=0)
    assert words_of(formats).count("exact") == 4
    formats.set(number=np.inf)
    assert "finite" in formats.problem


def test_a_running_sum_is_numpys_own_in_half():
    terms = np.random.default_rng(0).normal(1, 1, 500).astype(np.float16)
    assert np.array_equal(cl.views.running_sum(terms).totals, terms.cumsum())


def test_a_sum_stalls_overflows_and_is_cured():
    ones = cl.views.running_sum(np.ones(99), "F143")
    assert ones.value == 16 and "16 + 1 rounds back to 16" in ones.picture.caption
    ones.set(pieces=8)
    assert ones.value == 96  # the nearest to 99 that F143 can store
    ones.set(pieces=1, rounding="stochastic")
    assert ones.value > 40
    ones.set(rounding="nearest", factor=100)
    assert np.isnan(ones.value) and "At term 3 the sum passes 240" in ones.picture.caption


def test_a_scale_decides_each_values_fate():
    scale = cl.views.quarter_scale([0, 2.0**-12, 2.0**-9, -1, 300])

    def fates():
        return [note.split(": 1 ")[1] for note in grid_of(scale, "values", "notes")[0]]

    assert fates() == ["rounded to zero.", "subnormal: fewer bits.", "kept in full.", "too large."]
    assert "NaN" in words_of(scale)
    scale.set(format="F152", scale=3, overflow="saturate")
    assert set(fates()) == {"kept in full."}
    assert scale.value == cl.Format.named("F152", scale=3, overflow="saturate")


def test_errors_are_those_of_the_run_that_is_handed_back():
    layer = cl.convolution((4, 4), 3, in_channels=32, out_channels=2)
    x, w = cl.random_operands(layer, integers=None)
    errors = cl.views.rounding_error(cl.plan(layer, cl.Target.named("mk2", tiles=2)), x, w)
    errors.set(formats="half", split=2)
    run, exact = errors.value, cl.reference.forward(layer, x, w)
    assert (run.plan.partials_type, run.plan.partition.in_channels) == ("half", 2)
    error = np.linalg.norm(run.output - exact) / np.linalg.norm(exact)
    assert errors.errors["half", 2] == pytest.approx(error) and 0 < error < 0.01


def test_exact_and_overflowing_data_are_explained():
    x, w = np.full(SHORT_SUMS.input_shape, 256), np.ones(SHORT_SUMS.weights_shape)
    errors = cl.views.rounding_error(SHORT_SUMS, x, w)
    assert "exact" in errors.picture.caption
    errors.set(formats="F143")
    assert "operands overflow F143" in errors.picture.caption


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: cl.views.number_formats("one"), "finite numbers"),
        (lambda: cl.views.running_sum([]), "from 1 to 20,000"),
        (lambda: cl.views.running_sum([1], "double"), "number format"),
        (lambda: cl.views.quarter_scale([np.nan]), "finite numbers"),
        (lambda: cl.views.quarter_scale([0, 0]), "all zero"),
        (lambda: cl.views.rounding_error(cl.matmul(4096, 4096, 4096)), "smaller batch"),
        (lambda: cl.views.rounding_error(SHORT_SUMS, np.ones(3)), "both x and w"),
    ],
)
def test_refusals_give_a_remedy(make, words):
    with pytest.raises(cl.ConvLabError, match=words):
        make()


def test_a_sums_columns_give_its_totals_and_mark_an_overflow():
    total = cl.views.running_sum([100, 100, 100], "F143")
    (notes,), (colours,) = (grid_of(total, "totals", key) for key in ("notes", "colours"))
    assert notes[1] == "After term 2 the total is 192 in F143, and should be 200."
    assert (colours == "error").tolist() == [False, False, True]


def test_roundings_that_add_up_are_not_passed_over():
    assert "adds up" in cl.views.running_sum(np.full(1500, 0.1)).picture.caption


def test_errors_off_the_scale_are_arrows_with_their_names_apart():
    x, w = np.full(SHORT_SUMS.input_shape, 256), np.ones(SHORT_SUMS.weights_shape)
    marks = scene_of(cl.views.rounding_error(SHORT_SUMS, x, w))["marks"]
    (cells,) = (mark for mark in marks if "notes" in mark)
    dots = {(note.split()[-1], text) for note, text in zip(cells["notes"], cells["texts"])}
    assert dots == {("overflow.", "▲"), ("0%.", "▼")}
    names = [mark for mark in marks if mark.get("text", "")[:4] in ("F152", "F143", "half")][:4]
    assert np.diff([0, *(name["y"] for name in names)]).min() >= 13


@pytest.mark.parametrize("name", ["float", "half", "F143", "F152"])
@pytest.mark.parametrize("rounding", ["nearest", "stochastic"])
@pytest.mark.parametrize("size", [1e-6, 0.01, 3, 2000, 1e38])
def test_a_running_sum_rounds_as_its_format_does(name, rounding, size):
    terms = size * np.random.default_rng(1).normal(-0.5, 1, 200)
    generator = np.random.default_rng(0) if rounding == "stochastic" else None
    wanted = [0]
    for term in terms:
        wanted.append(cl.Format.named(name).round(wanted[-1] + term, generator))
    total = cl.views.running_sum(terms, name)
    total.set(rounding=rounding)
    assert np.array_equal(total.totals, wanted[1:], equal_nan=True)
