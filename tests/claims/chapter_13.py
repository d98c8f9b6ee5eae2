import numpy as np

SETTINGS = [
    {"pictures": 1, "tiles": 1, "dead_tiles": [], "tested": 1},
    {"tiles": 4},  # there is no tile 5, and 200 pictures do not fit in float
    {"pictures": 3, "tiles": 50, "dead_tiles": [0, 7], "tested": 12},
]


def always_float_is_off_only_by_rounding(run):
    assert max(run.errors().values()) < 1e-5


def always_a_run_costs_more_than_its_layers(alone, in_layers, run):
    assert alone.cycles < in_layers < run.cycles
    assert [bool(node.plans) for node in run.nodes].count(False) == 7


def always_an_elementwise_operator_moves_nothing(run):
    assert run["relu1"].output.layout == run["conv1"].output.layout
    assert not run["relu1"].trace.received.any()


def always_the_port_is_caught_at_its_pool(run, captured):
    assert run.first_difference(captured) == "pool"


def always_quarter_is_off_by_some_percent_and_changes_few_answers(formats, tested):
    ran, answers = formats["quarter"]
    assert 0.01 < ran.errors()["classifier"] < 0.2
    assert sum(answers != formats["float"][1]) <= 0.03 * tested


def claim_the_layers_take_most_of_the_time_and_an_early_one_most_memory(run, in_layers):
    assert 0.5 < in_layers / run.cycles < 0.98
    assert run.fullest.name in ("conv1", "conv2", "conv3")


def claim_every_digit_is_read(run, test_labels, pictures):
    assert np.array_equal(run.outputs[0].argmax(1), test_labels[:pictures])


def claim_a_dead_tile_changes_answers_from_the_first_node_on(run, faulty):
    assert faulty.first_difference(run) == "conv1"
    assert (faulty.outputs[0].argmax(1) != run.outputs[0].argmax(1)).any()


def claim_lean_plans_fit_at_a_price(run, squeezed):
    _, default, *leaner = squeezed()
    assert default == "0.6: does not fit"
    lean, least = (int(name.split()[1].replace(",", "")) for name in leaner)
    assert run.cycles < lean < least


def claim_a_quarter_of_the_room_is_too_little_for_any_plan(squeezed):
    tile, *runs = squeezed(25).values()
    assert all(held["weights"] + held["activations"] > tile["room"] for held in runs)


def always_only_a_run_that_fits_is_timed(squeezed):
    (_, tile), *runs = squeezed().items()
    for name, held in runs:
        assert ("cycles" in name) == (sum(held.values()) <= tile["room"])


def claim_the_pictures_are_a_5_a_4_and_an_8(test_labels):
    assert test_labels[[75, 34, 8]].tolist() == [5, 4, 8]
