import numpy as np

import convlab as cl

SETTINGS = [
    {"size": 7, "kernel": 3, "in_channels": 2, "out_channels": 5, "array_rows": 5},
    {"size": 2, "out_channels": 1, "array_rows": 1, "array_columns": 1},
    {"size": 3, "kernel": 1, "array_rows": 8, "array_columns": 8},
]


def always_what_stays_is_fetched_once(results, a, b, wanted):
    moved = {stays: meter.moved[stays] for stays, (_, meter) in results.items()}
    assert moved == {"weights": b.size, "output": wanted.size, "input": a.size}


def always_the_first_sum_passes_every_row(by_weights, array_rows):
    first = next(n for n, frame in enumerate(by_weights.film) if not np.isnan(frame[3]).all())
    assert first + 1 == 2 * array_rows


def always_the_array_does_what_exercise_1_says(by_weights, a, array_rows, array_columns):
    for m, k, n in np.ndindex(len(a), min(a.shape[1], array_rows), array_columns):
        assert by_weights.film[array_rows + m + k + n][1][k, n] == a[m, k]


def always_the_meter_counts_what_exercise_2_says(results, a, b, array_rows, array_columns):
    moved = results["output"][1].moved
    assert moved["input"] == a.size * -(-b.shape[1] // array_columns)
    assert moved["weights"] == b.size * -(-len(a) // array_rows)


def claim_one_fetch_serves_the_innermost_loop(orders, reuse):
    found = [tuple(reuse(steps).values()) for _, steps in orders.values()]
    assert found == [(1, 9, 1), (1, 1, 4), (3, 1, 1)]


def claim_no_dataflow_wins_everywhere(utilisation):
    def best(shape):
        shares = utilisation(shape)
        return max(shares, key=shares.get)

    assert best("first 7×7") == "weight-stationary"
    assert best("last 3×3") == "output-stationary"


def claim_large_arrays_are_hard_to_fill(utilisation):
    def best(*settings):
        return max(utilisation(*settings).values())

    assert best("fully connected", 256) < 1 and best("fully connected", 256, 512) > 50
    assert best("depthwise, one channel", 32) < 1


def claim_a_tile_keeps_its_weights_still(on_tiles):
    assert on_tiles.plan.method == "AMP"
    assert round(cl.roofline(on_tiles).peak) == 1024


def claim_the_formula_gives_what_scale_sim_3_reported(array_cycles):
    """LeNet-5's C3 on 16 by 16. The benchmark explains the last cycle and the draining."""
    found = [array_cycles(stays, 100, 150, 16, 16, 16) for stays in ("weights", "input", "output")]
    assert found == [1459 + 1, 4339 + 1, 1259 + 1 + 7 * 16]
