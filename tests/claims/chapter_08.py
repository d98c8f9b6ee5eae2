import convlab as cl

SETTINGS = [
    {"field": (7, 13), "batch": 1, "in_channels": 3, "out_channels": 5, "memory_share": 0.01},
    {"field": (1, 1), "batch": 1, "in_channels": 1, "out_channels": 1, "tiles": 1472},
    {"field": (112, 112), "batch": 1, "tiles": 1, "memory_share": 1},  # does not fit
]


def always_nothing_beats_the_planner(faster, tried):
    assert tried and not faster


def always_no_speed_is_compared_with_a_plan_that_does_not_fit(best, game, busy, rough):
    for other in (game.value, busy, rough):
        if not (best.fits and other.fits):
            summary = cl.difference(best, other).summary()
            assert "does not fit" in summary and "%" not in summary


def always_the_best_plan_runs_rightly(run):
    assert cl.compare(run).ok


def claim_cutting_the_sums_fetches_less_and_reduces(by_inputs, by_outputs):
    assert by_inputs.phases.get("exchange", 0) < by_outputs.phases["exchange"]
    assert "reduce" in by_inputs.phases and "reduce" not in by_outputs.phases


def claim_the_game_starts_where_the_layer_does_not_fit(game):
    assert game.value.tiles_used == 1 and not game.value.fits


def claim_busy_tiles_are_not_enough(busy, best):
    assert busy.tiles_used == best.tiles_used == 64
    assert busy.fits and busy.cycles > 1.15 * best.cycles


def claim_im2col_loses_in_rearranging(rivals):
    assert rivals["with expandDims"].lost_in == "rearrange"


def claim_memory_is_cheap_and_then_dear(squeeze, fastest, squeezed):
    assert squeezed.fits and fastest.cycles < squeezed.cycles < 1.4 * fastest.cycles
    smallest = squeeze.frontier[0]
    assert smallest.method != "AMP" and smallest.cycles > 5 * fastest.cycles


def claim_a_whole_chip_is_about_seven_times_as_fast(best, whole):
    assert 6.5 < best.cycles / whole.cycles < 7.5


def claim_half_partials_are_faster(rough, best):
    assert rough.cycles < 0.8 * best.cycles


def claim_the_simulator_nearly_agrees(run, best):
    assert abs(run.cycles / best.cycles - 1) < 0.1
