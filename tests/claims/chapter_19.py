import numpy as np

import convlab as cl

EVERY_PAIR = True


def floats_in(number, name):
    return sum(memory[name].size for memory in cl.puzzle(number).task(scored=True).start)


def always_strips_give_the_same_answer(whole, in_strips, size):
    assert whole.memories[0]["y"] == in_strips.memories[0]["y"] == size**2


def claim_a_quarter_of_the_memory_for_a_fifth_more_cycles(whole, in_strips):
    assert round(whole.peak_bytes / in_strips.peak_bytes) == 4
    assert round(in_strips.cycles / whole.cycles, 1) == 1.2


def claim_what_does_not_fit():
    assert 4 * floats_in("19.3", "w") == 131_072 > cl.puzzle("19.3").limit
    fused, attention = cl.puzzle("19.4"), cl.puzzle("19.6")
    assert 4 * fused.scored["wide"] * fused.scored["n"] > fused.limit
    assert 4 * floats_in("19.5", "x") > cl.puzzle("19.5").limit
    assert 4 * attention.scored["tiles"] * attention.scored["n"] ** 2 > attention.limit


def claim_the_planner_wins_by_an_eighth_with_another_split(plan, last, layer):
    assert plan.fits and round(8 * (1 - plan.cycles / last.par[0])) == 1
    assert (plan.partition.field, plan.partition.out_channels) == ((4, 1), 2)
    sizes = last.scored
    assert plan.target.bytes_per_tile == last.limit
    assert layer.input_shape == (1, sizes["ins"], sizes["tiles"] * sizes["rows"], sizes["columns"])
    assert (
        layer.out_channels == sizes["tiles"] * sizes["outs"] and plan.tiles_used == sizes["tiles"]
    )


def claim_more_strips_save_less_and_each_costs_as_much(trade, doublings):
    peaks, cycles = trade()["from 32 strips to 1"]
    saved, for_a_strip = -np.diff(peaks), np.diff(cycles) / np.diff(doublings)
    assert (saved > 0).all() and (np.diff(saved) < 0).all()
    assert np.allclose(for_a_strip, for_a_strip[0], rtol=0.02)
