import pytest

import convlab as cl
from convlab.planner.methods import METHODS
from convlab.planner.methods.base import Method
from convlab.planner.schedule.scheme import Grouping, Vertex

TARGET = cl.Target.named("mk2", tiles=16)


def half(field, kernel, ins, outs, **others):
    return cl.convolution(field, kernel, in_channels=ins, out_channels=outs, dtype="half", **others)


@pytest.mark.parametrize(
    ("params", "operation", "method"),
    [
        (half((28, 28), 3, 64, 64), "forward", "AMP"),
        (half((56, 56), 3, 64, 64, groups=64), "forward", "SLIC"),
        (half((28, 28), 3, 64, 64, groups=64, batch=4), "weight_gradient", "VMAC"),
        (cl.matmul(1, 4096, 1, groups=16), "forward", "HMAC"),
        (
            cl.convolution(4, 1, in_channels=64, out_channels=128, groups=64),
            "forward",
            "OUTER_PRODUCT",
        ),
    ],
)
def test_each_method_wins_somewhere(params, operation, method):
    assert cl.plan(params, TARGET, operation=operation).method == method


class Wide(Method):
    name = "WIDE"

    def vertices(self, job, problem):
        yield Vertex(self.name, Grouping(1, 32, 32), job.wide_input_type, job.partials_type, 1)

    def peak(self, job):
        return 32 * 32


def test_a_sixth_method_needs_nothing_but_its_own_class(monkeypatch):
    monkeypatch.setitem(METHODS, Wide.name, Wide())
    params = half((30, 30), 3, 64, 64)
    plan = cl.plan(params, TARGET.replace(name="wide"), partials_type="half")
    assert plan.method == "WIDE"
    assert cl.compare(cl.simulate(plan, *cl.random_operands(params))).is_exact
