import json

import numpy as np
import pytest

import convlab as cl
from convlab.planner.request.options import NO_EFFECT, with_value

HALF = cl.convolution((10, 10), 3, in_channels=32, out_channels=32, padding=1, dtype="half")
FLOAT = HALF.replace(input_type="float", output_type="float")
TARGET = cl.Target.named("mk2", tiles=16)
UNTOUCHED = {"swap_operands": False, "expand_dims": [], "out_chan_flatten_dims": []}


@pytest.mark.parametrize(
    "attempt",
    [
        lambda options: cl.plan(HALF, TARGET, options),
        lambda options: cl.simulate_matmul(np.eye(2), np.eye(2), TARGET, options, dtype="half"),
    ],
    ids=["convolution", "matmul"],
)
def test_options_are_validated(attempt):
    attempt({"partialsType": "half"})
    with pytest.raises(cl.ConvLabError, match="partialsType must be 'half' or 'float'"):
        attempt({"partialsType": "invalid_value"})
    with pytest.raises(cl.ConvLabError, match="unknown key 'invalid_key'"):
        attempt({"invalid_key": "half"})


def test_quoted_values_json_text_and_keywords_all_mean_the_same():
    def constraints(four, no):
        partition = {"fieldSplit": {"0": four, "7": 9}}  # PopLibs ignores dims that are not there
        return {"0": {"transform": {"swapOperands": no}, "partition": partition}}

    plans = [
        cl.plan(HALF, TARGET, {"planConstraints": constraints(4, False)}),
        cl.plan(HALF, TARGET, {"planConstraints": json.dumps(constraints("4", "false"))}),
        cl.plan(HALF, TARGET, json.dumps({"planConstraints": constraints(4, False)})),
        cl.plan(HALF, TARGET, field_split={0: 4}, swap_operands=False),
    ]
    assert all(plan.constraints() == plans[0].constraints() for plan in plans)
    assert plans[0].partition.field[0] == 4


@pytest.mark.parametrize("key", NO_EFFECT)
def test_an_option_without_effect_is_accepted_and_reported(key):
    values = {"interIPU": "half", "Filename": "plan.json", "partition": {"batchSplit": 2}}
    values |= {"Dims": [0], "Factor": [2], "Required": 2}
    value = next((value for ending, value in values.items() if key.endswith(ending)), "true")
    base = {"planConstraints": {"method": {"type": "AMP"}}}
    path = key.split(".") if key.startswith("planConstraints.") else [key]
    plan, usual = (cl.plan(HALF, TARGET, each) for each in (with_value(base, path, value), base))
    assert f"no effect here: {key}." in plan.report()
    assert "no effect" not in usual.report()
    assert (plan.constraints(), plan.cycles) == (usual.constraints(), usual.cycles)


@pytest.mark.parametrize(
    ("params", "keywords", "message"),
    [
        (HALF, {"partial_type": "half"}, "did you mean 'partials_type'"),
        (HALF, {"available_memory_proportion": -1}, "availableMemoryProportion must be greater"),
        (HALF, {"available_memory_proportion": float("nan")}, "availableMemoryProportion"),
        (HALF, {"available_memory_proportion": True}, "availableMemoryProportion"),
        (HALF, {"pass_": "TRAINING"}, "pass must be"),
        (HALF, {"plan_constraints": "{oops"}, "planConstraints must be a dict or JSON text"),
        (HALF, {"plan_constraints": {"2": {}}}, 'no level "2"'),
        (HALF, {"plan_constraints": {"method": {}}}, "method.type is missing"),
        (HALF, {"plan_constraints": {"0": {"partition": {"batchsplit": 1}}}}, "'batchSplit'"),
        (HALF, {"method": "SLICK"}, "did you mean 'SLIC'"),
        (HALF, {"batch_split": 0}, "batchSplit must be at least 1"),
        (HALF, {"batch_split": 2, **UNTOUCHED}, "batchSplit is 2.*there are 1 batch items"),
        (HALF, {"field_split": (6, 1), **UNTOUCHED}, "fieldSplit.0 is 6.*smallest.*4, 5"),
        (HALF, {"field_split": (5, 5), **UNTOUCHED}, "needs 25 tiles, but there are 16"),
        (HALF, {"kernel_split": (1, 3)}, "kernelSplit.1 is 3, but the innermost must be 1"),
        (HALF, {"in_serial_split": 2, "out_serial_split": 2}, "only one kind of channel"),
        (HALF, {"out_serial_split": 7, "method": "AMP", **UNTOUCHED}, "outChanSplit is 7 serial"),
        (HALF, {"expand_dims": [2]}, "expandDims names dim 2, but the field has 2"),
        (HALF, {"method": "AMP", "in_channels_per_group": 3}, "inChansPerGroup is 3.*4, 8, 16"),
        (HALF, {"combine_groups": [4]}, r"combineConvGroupsFactor allows \[4\]"),
        (HALF, {"method": "OUTER_PRODUCT"}, "OUTER_PRODUCT needs a kernel of one element"),
        (HALF, {"method": "SLIC", "pass_": "FC_TRAINING_FWD"}, "SLIC is not used when pass"),
        (HALF, {"method": "SLIC", "in_channel_split": 1, "in_serial_split": 1}, "one grouping"),
        (HALF.replace(stride=3), {"method": "SLIC", **UNTOUCHED}, "stride of 1 or 2.*not 3"),
        (HALF.replace(kernel_flip=True), {"method": "SLIC", **UNTOUCHED}, "no flips"),
        (FLOAT, {"method": "VMAC"}, "VMAC needs half or quarter input, not float"),
        (FLOAT, {"plan_constraints": {"method": {"type": "AMP", "convUnits": 4}}}, "8, 16"),
        (HALF.replace(output_type="quarter"), {}, "outputType is quarter"),
        (cl.ConvParams((3,) * 7, 2), {}, "limit is 6"),
    ],
)
def test_a_refusal_names_the_option_and_the_rule(params, keywords, message):
    with pytest.raises(cl.ConvLabError, match=message):
        cl.plan(params, TARGET, **keywords)


def test_partials_narrower_than_the_output_are_widened_with_a_warning():
    with pytest.warns(cl.ConvLabWarning, match="narrower than the float output"):
        plan = cl.plan(HALF.replace(output_type="float"), TARGET, partials_type="half")
    assert plan.partials_type == "float"


def test_a_one_pass_sum_may_use_half_partials_and_their_units():
    shallow = cl.convolution((10, 10), 1, in_channels=16, out_channels=32, dtype="half")
    plan = cl.plan(shallow, TARGET, plan_constraints={"method": {"type": "AMP", "convUnits": 16}})
    assert plan.partials_type == "half"


def test_options_that_steer_the_search():
    thin = cl.convolution((32, 32), 1, stride=2, in_channels=64, out_channels=64, dtype="half")
    assert cl.plan(thin, TARGET, expand_dims=[0, 1], disable_transformations=True).rewrites
    assert not cl.plan(thin, TARGET, disable_transformations=True).rewrites
    usual = cl.plan(HALF, TARGET, method="AMP")
    assert (
        cl.plan(HALF, TARGET, method="AMP", use_128_bit_conv_unit_load=True).cycles < usual.cycles
    )
    valid = HALF.replace(input_padding=0)
    expanding = cl.plan(valid, TARGET, enable_tile_level_expand_dims=True)
    assert expanding.cycles < cl.plan(valid, TARGET).cycles


@pytest.mark.parametrize(("depth", "stages"), [(15, 1), (16, 2), (124, 2), (125, 3)])
def test_deep_reductions_take_more_stages(depth, stages):
    def count(**keywords):
        plan = cl.plan(cl.matmul(4, 8 * depth, 8), in_channel_split=depth, **keywords)
        run = cl.simulate(plan, *cl.random_operands(plan.params))
        assert cl.compare(run).is_exact
        return sum(step.kind == "reduce" for step in run.trace.steps)

    assert (count(), count(enable_multi_stage_reduce=False)) == (stages, 1)


@pytest.mark.parametrize(
    ("operation", "name", "phase"),
    [("input_gradient", "TRAINING_BWD", "transpose"), ("weight_gradient", "TRAINING_WU", "update")],
)
def test_training_passes_add_steps_but_never_change_the_mathematics(operation, name, phase):
    plan = cl.plan(HALF, TARGET, {"pass": name}, operation)
    run = cl.simulate(plan, *cl.random_operands(HALF, operation))
    assert phase in plan.phases and phase in run.trace.phases
    assert cl.compare(run).is_exact
    assert phase not in cl.plan(HALF, TARGET, operation=operation).phases
    assert phase not in cl.plan(HALF, TARGET, {"pass": name}).phases


def test_targets():
    mk1, mk2, c600 = map(cl.Target.named, ["mk1", "mk2", "c600"])
    assert (mk1.tiles, mk1.bytes_per_tile, mk2.tiles, mk2.bytes_per_tile) == (
        1216,
        2**18,
        1472,
        638976,
    )
    assert eval(repr(c600.replace(tiles=3)), vars(cl)) == cl.Target.named("c600", tiles=3)
    assert cl.Target.named(**{"name": "mk1", "tiles": 3}) == mk1.replace(tiles=3)
    assert cl.Target.named("mk1", name="mine") == mk1.replace(name="mine")
    no_units = cl.Target(name="plain", tiles=4, half_units=0, mixed_units=0, float_units=0)
    assert cl.plan(FLOAT, no_units).method in ("HMAC", "OUTER_PRODUCT")
    for mistake in ({"tile": 4}, {"tiles": 0}, {"tiles": 2.5}, {"tiles": 10**6}, {"clock_ghz": 0}):
        with pytest.raises(cl.ConvLabError, match="tile|clock"):
            cl.Target.named("mk2", **mistake)
