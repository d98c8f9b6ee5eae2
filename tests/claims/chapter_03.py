import convlab as cl

EVERY_PAIR = True
SETTINGS = [{"size": 600, "kernel": 4}]


def always_the_picture_reads_what_the_function_counts(shared, tiles, inputs_read):
    pieces = min(tiles, shared.output_field[0])
    assert sum(map(len, cl.views.halos(shared, pieces).inputs)) == inputs_read(shared, tiles)


def claim_four_outputs_need_six_inputs(padded, needs):
    assert needs.value.inputs == (range(3, 9),)
    assert padded.kernel_range(0, outputs=0) == range(1, 3)
    assert padded.output_range(0, inputs=5) == range(4, 7)


def claim_a_range_may_have_gaps(gappy, read):
    assert read == {2, 4, 6, 8, 10}
    assert gappy.input_range(0, range(1, 4)) == range(2, 11)


def claim_each_cut_costs_two_inputs(shared, inputs_read):
    assert [inputs_read(shared, tiles) for tiles in (1, 4, 12)] == [24, 30, 46]
    assert inputs_read(cl.convolution(24, 3, stride=3), 4) == 24


def claim_a_square_needs_less_than_a_strip(strip, square):
    assert (square, strip) == (18 * 18, 6 * 64)


def claim_the_receptive_fields(seen_by, plain, wavenet, deep):
    assert len(seen_by(plain[0].field[0] // 2, plain)) == 7
    assert len(seen_by(16, wavenet)) == 2**4
    assert len(seen_by(150, deep[1:])) < 224 <= len(seen_by(150, deep))


def always_each_layer_widens_the_receptive_field_by_one_less_than_its_taps(plain, depth, kernel):
    assert len(cl.views.receptive_field(plain).value) == depth * (kernel - 1) + 1
