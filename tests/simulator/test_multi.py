from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import convlab as cl
from convlab import multi
from convlab.multi import Arguments

SMALL = cl.ConvParams(
    (4, 4), 1, batch=2, in_channels=2, out_channels=3, input_type="half", output_type="float"
)
OPTIONS = {"pass": "FC_TRAINING_WU"}
SHAPES = {"input": "input_shape", "weights": "weights_shape", "output_gradient": "output_shape"}
UNLIKE = [
    cl.convolution((12, 12), 3, in_channels=16, out_channels=16, dtype="half"),
    cl.convolution((8, 8), 1, in_channels=32, out_channels=8, dtype="half"),
    cl.convolution(40, 5, in_channels=4, out_channels=8, batch=2),
]
TARGET = cl.Target.named("mk2", tiles=256)


def with_groups(*counts):
    layer = cl.ConvParams(1, 1, batch=2, in_channels=3, out_channels=4, input_type="half")
    return [layer.replace(groups=count) for count in counts]


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([123, 456, 789], [109, 406, 701]),
        ([1, 4, 1], [203, 810, 203]),
        ([1, 1, 1, 1, 4, 10], [68, 67, 68, 67, 270, 676]),
        ([1, 10000, 1], [1, 1214, 1]),
        ([1, 1, 1, 1, 10, 10000], [1, 1, 1, 1, 2, 1210]),
    ],
)
def test_weighted_shares(weights, expected):
    assert multi.weighted_shares(weights, 1216) == expected


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([123, 456, 789], [110, 404, 702]),
        ([1, 1, 1, 1, 10, 1000], [2, 2, 2, 2, 12, 1196]),
        ([1, 1, 1, 1, 10, 10000], [2, 2, 2, 2, 2, 1206]),
        ([2**32, 1], [1214, 2]),
    ],
)
def test_shares_of_tile_pairs(weights, expected):
    assert multi.tile_pair_shares(weights, 1216) == expected


def test_the_share_of_an_element_and_what_cannot_be_shared():
    assert [multi.share_of([3, 0, 4, 1], element) for element in (0, 2, 3, 6, 7)] == [0, 0, 2, 2, 3]
    with pytest.raises(cl.ConvLabError, match="no element 8"):
        multi.share_of([3, 0, 4, 1], 8)
    with pytest.raises(cl.ConvLabError, match="2 shares need"):
        multi.weighted_shares([1, 1], 1)
    with pytest.raises(cl.ConvLabError, match="even number"):
        multi.tile_pair_shares([1, 1, 1], 3)


@pytest.mark.parametrize(
    "other",
    [
        SMALL.replace(batch=1),
        SMALL.replace(field=(2, 2)),
        SMALL.replace(kernel_padding=[(1, 0), (1, 0)]),
        Arguments(SMALL, {"partialsType.interIPU": "half"}),
        Arguments(SMALL, scale=1),
    ],
)
def test_any_difference_but_the_groups_prevents_combining(other):
    assert multi.can_combine([SMALL, SMALL.replace(groups=2)])
    assert not multi.can_combine([SMALL, other])
    with pytest.raises(cl.ConvLabError, match="cannot be combined: number 0 has"):
        multi.combine([SMALL, other])


def test_a_combined_convolution_does_the_work_of_all():
    layers = [SMALL.replace(groups=count) for count in (1, 2, 3)]
    operands = [cl.random_operands(layer, integers=5) for layer in layers]
    both = multi.combine([Arguments(p, input=x, weights=w) for p, (x, w) in zip(layers, operands)])
    run = cl.simulate(cl.plan(both.params, cl.Target(tiles=16)), both.input, both.weights)
    for layer, pair, output in zip(layers, operands, multi.split_output(layers, run.output)):
        assert_array_equal(output, cl.reference.forward(layer, *pair))


@pytest.mark.parametrize(
    ("split", "shape", "axis"),
    [
        (multi.split_input, "input_shape", 1),
        (multi.split_weights, "weights_shape", 0),
        (multi.split_output, "output_shape", 1),
    ],
)
def test_splitting_leaves_each_part_on_its_tile(split, shape, axis):
    layers = with_groups(4, 5, 6)
    parts = [cl.Layout.on_tile(getattr(layer, shape), tile) for tile, layer in enumerate(layers)]
    assert split(layers, cl.layouts.concatenate(parts, axis)) == parts


def test_weights_with_their_channel_axes_exchanged_are_refused():
    with pytest.raises(cl.ConvLabError, match=r"\(15, 3, 4, 1\).*need \(15, 4, 3, 1\)"):
        multi.split_weights(with_groups(4, 5, 6), np.zeros((15, 3, 4, 1)))
    with pytest.raises(cl.ConvLabError, match="output_gradient has shape"):
        Arguments(with_groups(5)[0], output_gradient=np.zeros((2, 15, 1)))


def test_combining_arguments_that_create_tensors_keeps_the_first_name():
    names = ("four", "five", "six")
    combined = multi.combine(
        [Arguments(p, OPTIONS, n) for p, n in zip(with_groups(4, 5, 6), names)]
    )
    assert (combined.params, combined.options, combined.name) == (*with_groups(15), OPTIONS, "four")


@pytest.mark.parametrize(
    "tensors", [("input", "weights"), ("input", "output_gradient"), tuple(SHAPES)]
)
def test_combining_leaves_every_tensor_on_its_tile(tensors):
    def on_own_tile(layer):
        shapes = {name: getattr(layer, SHAPES[name]) for name in tensors}
        return {name: cl.Layout.on_tile(shape, layer.groups) for name, shape in shapes.items()}

    layers = with_groups(5, 6, 7)
    combined = multi.combine([Arguments(layer, OPTIONS, **on_own_tile(layer)) for layer in layers])
    assert (combined.params, combined.options) == (*with_groups(18), OPTIONS)
    by_group = np.repeat([5, 6, 7], [5, 6, 7])
    for name in tensors:
        tiles = getattr(combined, name).tiles
        rows = (tiles if name == "weights" else tiles.swapaxes(0, 1)).reshape(18, -1)
        assert np.all(rows == by_group[:, None])


def test_each_convolution_keeps_its_own_update_scale():
    members = []
    for layer, scale in zip(with_groups(5, 6, 7), (15, 16, 17)):
        (x, w), (dy, _) = (
            cl.random_operands(layer, name) for name in ("forward", "input_gradient")
        )
        members.append(Arguments(layer, input=x, weights=w, output_gradient=dy, scale=scale))
    both = multi.combine(members)
    tensors = (both.input, both.weights, both.output_gradient)
    step = cl.training_step(
        both.params, *tensors, learning_rate=both.scale, target=cl.Target(tiles=8)
    )
    for each, weights in zip(members, multi.split_weights(members, step.weights)):
        operands = (each.input, each.output_gradient, each.weights)
        assert_array_equal(
            weights, cl.reference.update(each.params, *operands, learning_rate=each.scale)[0]
        )


@pytest.mark.parametrize("operation", ["forward", "input_gradient", "weight_gradient"])
def test_unlike_convolutions_share_steps_on_disjoint_tiles_and_beat_the_serial_plan(operation):
    parallel = multi.plan(UNLIKE, TARGET, operation=operation)
    serial = multi.plan(UNLIKE, TARGET, {"planType": "serial"}, operation)
    assert (parallel.plan_type, serial.plan_type) == ("parallel", "serial")
    assert not any(set(one) & set(other) for one, other in combinations(parallel.tile_ranges, 2))
    operands = [cl.random_operands(layer, operation) for layer in UNLIKE]
    together, in_turn = (multi.simulate(plan, operands) for plan in (parallel, serial))
    assert all(cl.compare(run).is_exact for run in (*together.runs, *in_turn.runs))
    assert parallel.cycles < serial.cycles and together.cycles < in_turn.cycles
    (convolving,) = together.trace.cycles[
        [step.name == "convolve" for step in together.trace.steps]
    ]
    assert set(np.flatnonzero(convolving)) == set().union(*parallel.tile_ranges)
    assert in_turn.cycles == sum(run.cycles for run in in_turn.runs)


def test_operands_are_laid_out_on_their_convolutions_own_tiles():
    plan = multi.plan([(UNLIKE[0], {"partialsType": "half"}), *UNLIKE[1:]], TARGET)
    assert [each.partials_type for each in plan.plans] == ["half", "float", "float"]
    operands, wanted = [cl.random_operands(p) for p in UNLIKE], multi.operand_layouts(plan)
    for pair, tiles in zip(wanted, plan.tile_ranges):
        assert all(set(np.unique(layout.tiles)) <= set(tiles) for layout in pair)
    tiled = [tuple(map(cl.Tiled, *each)) for each in zip(operands, wanted)]
    assert multi.simulate(plan, tiled).cycles == multi.simulate(plan, operands).cycles
    broken = multi.simulate(plan, operands, dead_tiles=plan.tile_ranges[1])
    assert [cl.compare(run).ok for run in broken.runs] == [True, False, True]


def test_backing_off_gives_tiles_to_the_others():
    largest = max(range(3), key=lambda number: UNLIKE[number].macs)
    tight, loose = (multi.plan(UNLIKE, TARGET, cycle_back_off=b).plans[largest] for b in (0, 0.5))
    assert loose.tiles_used < tight.tiles_used <= TARGET.tiles - 2 * 50
    assert loose.cycles <= 2 * tight.cycles


def test_the_fallback_to_serial_says_why():
    cramped = multi.plan(UNLIKE, cl.Target(tiles=2))
    assert (cramped.plan_type, cramped.fallback) == (
        "serial",
        "2 tiles are too few for 3 convolutions",
    )
    turns = {"planConstraints": {"0": {"partition": {"outChanSplit": {"serial": 2}}}}}
    assert "same serial splits" in multi.plan([UNLIKE[0], (UNLIKE[1], turns)], TARGET).fallback
    with pytest.raises(cl.ConvLabError, match="did you mean 'planType'"):
        multi.plan(UNLIKE, TARGET, {"plantype": "serial"})
