from itertools import product

import numpy as np
import pytest

import convlab as cl
from convlab.workbook.measurements import read_measurements
from tests.cases import cases_path

TRUE = cl.Target(name="mine", tiles=16, row_cycles=220, rearrange_cycles_per_element=3)
LAYERS = [
    cl.convolution((size, size), kernel, in_channels=channels, out_channels=32, dtype="half")
    for size, kernel, channels in product((8, 17, 30), (1, 3), (16, 64))
]


@pytest.fixture(scope="module")
def table():
    rows = [{"params": layer.to_dict(), "cycles": 1} for layer in LAYERS]
    truth = [each.predicted(TRUE) for each in read_measurements(rows)]
    return [row | {"cycles": cycles} for row, cycles in zip(rows, truth)]


def test_calibration_moves_towards_a_chip_that_it_was_not_told_about(table):
    start = cl.Target(name="mine", tiles=16)
    calibration = cl.calibrate(table, start, folds=3)
    before = [each.predicted(start) / each.cycles - 1 for each in calibration.measurements]
    assert calibration.median_error < 0.05 < np.median(np.abs(before))
    assert calibration.targets[0].rearrange_cycles_per_element > 2
    assert "image/png" in calibration._repr_mimebundle_()[0]


def test_a_held_out_measurement_has_no_say_in_its_own_prediction(table):
    table = table[:3]
    spoilt = [table[0] | {"cycles": table[0]["cycles"] * 11 // 10}, *table[1:]]
    honest, other = (cl.calibrate(rows, TRUE, folds=3).predicted for rows in (table, spoilt))
    assert honest[0] == other[0]
    assert any(honest[1:] != other[1:])


def test_measurements_come_from_a_spreadsheet_too(tmp_path):
    path = tmp_path / "measured.csv"
    path.write_text("My chip\nname;field;kernel;in_channels;out_channels;Cycles;Operation\n"
                    "first;8x8;3;4;8;12 345;Forward\n\nsecond;9x9;1;4;8;700;\n")  # fmt: skip
    first, second = read_measurements(path, "mk1")
    assert (first.cycles, first.operation, first.target.name) == (12345, "forward", "mk1")
    assert (second.params.field, second.operation) == ((9, 9), None)
    path.write_text("name,field,kernel,in_channels,out_channels\nfirst,8x8,3,4,8\n")
    with pytest.raises(cl.ConvLabError, match="no column is headed cycles"):
        read_measurements(path)


def test_one_shape_is_too_few(table):
    with pytest.raises(cl.ConvLabError, match="too few layer shapes"):
        cl.calibrate(table[:1] * 3, TRUE)


def test_matrix_products_are_measured_as_training_or_with_a_scaled_add(tmp_path):
    product = {"rows": 40, "inner": 64, "columns": 96, "dtype": "half", "cycles": 9}
    rows = [product | each for each in ({}, {"training": False}, {"operation": "forward"})]
    training, scaled, bare = read_measurements(rows, TRUE)
    assert training.params == cl.matmul(40, 64, 96, dtype="half")
    assert [plan.options["pass"][:3] for plan in training.plans(TRUE)] == ["FC_"] * 3
    assert bare.predicted(TRUE) == cl.plan(bare.params, TRUE, pass_="NONE_MATMUL").cycles
    assert bare.predicted(TRUE) < scaled.predicted(TRUE) < training.predicted(TRUE)
    path = tmp_path / "products.csv"
    path.write_text("name,M,N,K,dtype,training,cycles\nlayer2,40,96,64,half,FALSE,9\n")
    assert [each[:5] for each in read_measurements([path, path], TRUE)] == [scaled[:5]] * 2
    with pytest.raises(cl.ConvLabError, match="'colums'.*columns"):
        read_measurements([{"rows": 4, "inner": 4, "colums": 4, "cycles": 9}])


@pytest.mark.parametrize(
    ("name", "median", "ninetieth", "worst"),
    [("poplibs-cycles.jsonl", 0.03, 0.09, 0.25), ("poplibs-matmul-cycles.jsonl", 0.03, 0.10, 0.65)],
)
def test_the_built_in_constants_stay_close_to_the_recorded_cycles(name, median, ninetieth, worst):
    recorded = read_measurements(cases_path(name))
    errors = [abs(each.predicted(each.target) / each.cycles - 1) for each in recorded]
    assert all(np.percentile(errors, [50, 90, 100]) <= [median, ninetieth, worst])
