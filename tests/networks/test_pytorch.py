import numpy as np
import pytest

import convlab as cl

torch = pytest.importorskip("torch")
nn = torch.nn


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    ("module", "shape"),
    [
        (nn.Conv1d(4, 6, 3, stride=2, padding=1, groups=2), (2, 4, 9)),
        (nn.Conv2d(3, 4, (2, 4), padding="same", dilation=(3, 1)), (1, 3, 7, 8)),
        (nn.Conv2d(3, 4, 3, bias=False), (3, 7, 8)),
        (nn.Conv3d(2, 2, (1, 2, 3), padding=(0, 1, 2)), (1, 2, 4, 5, 6)),
        (nn.ConvTranspose2d(4, 6, 3, (2, 3), (1, 0), (1, 2), groups=2, dilation=2), (2, 4, 5, 4)),
        (nn.Linear(5, 3), (2, 4, 5)),
    ],
)
def test_values_match_pytorch(module, shape):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    [layer] = cl.read_network(module, x)
    y = cl.reference.forward(
        layer.params, x.numpy().reshape(layer.params.input_shape), layer.weights, layer.bias
    )
    np.testing.assert_allclose(y.ravel(), module(x).detach().numpy().ravel(), atol=1e-5)


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 3, 3), nn.BatchNorm2d(3), nn.ReLU())
        self.taps = nn.Parameter(torch.ones(2, 3, 1, 1))

    def forward(self, x):
        y = nn.functional.conv2d(self.body(self.body(x)), self.taps, stride=2)
        return y @ y


def test_functions_and_reused_modules_are_found_and_the_module_is_unchanged():
    module = Mixed()
    network = cl.read_network(module, torch.ones(1, 3, 12, 12))
    assert [layer.name for layer in network] == ["body.0", "body.0#2", "Mixed", "Mixed#2"]
    assert network.left_out == {"batch_norm": 2, "relu": 2}
    assert (network[3].params, network[3].weights) == (cl.matmul(4, 4, 4, groups=2), None)
    assert module.training
    assert module.body[1].num_batches_tracked == 0


def test_refusals():
    with pytest.raises(cl.ConvLabError, match="example input"):
        cl.read_network(Mixed())
    with pytest.raises(cl.ConvLabError, match="fails on this example"):
        cl.read_network(Mixed(), torch.ones(1, 5, 12, 12))
