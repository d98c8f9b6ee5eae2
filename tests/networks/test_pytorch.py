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
    with pytest.raises(cl.ConvLabError, match="fails on this example.*expected 4D"):
        cl.read_network(Mixed(), torch.ones(3, 12, 12))


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.w = function, nn.Parameter(torch.arange(12.0).reshape(4, 3))

    def forward(self, x):
        return self.function(x, self.w)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: torch.matmul(input=x, other=w),
        lambda x, w: torch.matmul(x=x, other=w),
        lambda x, w: torch.linalg.matmul(x, w),
        lambda x, w: torch.ops.aten.mm(x, mat2=w),
        lambda x, w: torch.ops.aten.matmul.default(self=x, other=w),
        lambda x, w: w.__rmatmul__(x),
        lambda x, w: torch.addmm(input=w[0], mat1=x, mat2=w, beta=2, alpha=3),
        lambda x, w: torch.baddbmm(w[0] * 0, x[None], w[None]),
        lambda x, w: nn.functional.linear(input=x, weight=w.T, bias=w[0]),
        lambda x, w: torch.convolution(
            x[..., None], w.T[..., None], w[0], [1], [0], [1], False, [0], 1
        ),
        lambda x, w: torch.convolution(
            x[..., None], w[..., None], None, [1], [0], [1], True, [0], 1
        ),
    ],
)
def test_every_spelling_of_a_product_is_found(function):
    module, x = Calls(function), torch.arange(8.0).reshape(2, 4)
    [layer] = cl.read_network(module, x)
    y = cl.reference.forward(layer.params, x[..., None].numpy(), layer.weights, layer.bias)
    assert y.ravel().tolist() == module(x).ravel().tolist()


def test_layers_under_autocast_are_half():
    with torch.autocast("cpu", torch.float16):
        network = cl.read_network(Mixed(), torch.ones(1, 3, 12, 12))
    assert {layer.params.input_type for layer in network} == {"half"}


def test_an_exported_module_is_read_as_its_original_is():
    module, x = Mixed(), torch.ones(1, 3, 12, 12)
    exported = torch.export.export(module, (x,)).module()
    network, original = cl.read_network(exported, x), cl.read_network(module, x)
    assert [layer.params for layer in network] == [layer.params for layer in original]
    assert [layer.name for layer in network[:2]] == ["body.0", "body.0#2"]
    assert module.body[1].num_batches_tracked == 0 and not module.body[1].running_mean.any()


class TwoInputs(Mixed):
    def forward(self, mask, x):
        return super().forward(x) * mask, x.mean()


@pytest.mark.parametrize("exporter", ["dynamo", "TorchScript"])
def test_a_module_runs_on_tiles_and_is_left_as_it_was(exporter, monkeypatch):
    if exporter == "dynamo":
        pytest.importorskip("onnxscript")
    else:
        monkeypatch.setattr("convlab.networks.running.exporting.find_spec", lambda name: None)
    torch.manual_seed(0)
    module, chip = TwoInputs(), cl.Target.named("mk2", tiles=4)
    x, mask = torch.randn(1, 3, 12, 12), torch.randn(4, 4)
    run = cl.run_network(module, {"x": x.double().numpy(), "mask": mask}, chip)
    assert module.training and module.body[1].num_batches_tracked == 0
    assert run.nodes[0].name.endswith("body.0/Conv")
    for got, wanted in zip(run.outputs, module.eval()(mask, x), strict=True):
        np.testing.assert_allclose(got, wanted.detach(), rtol=1e-4, atol=1e-5)
    with pytest.raises(cl.ConvLabError, match="fails on these inputs"):
        cl.run_network(module, x, chip)


class Switched(torch.nn.Module):
    def forward(self, x, mask=None, is_doubled=False):
        x += 1
        return 2 * x if is_doubled and mask is None else -x


@pytest.mark.parametrize("exporter", ["dynamo", "TorchScript"])
def test_a_module_that_takes_settings_and_writes_to_its_input(exporter, monkeypatch):
    if exporter == "TorchScript":
        monkeypatch.setattr("convlab.networks.running.exporting.find_spec", lambda name: None)
    x = torch.arange(3.0)
    assert cl.run_network(Switched(), x).outputs[0].tolist() == [-1, -2, -3]
    for inputs in ((x, None, True), {"is_doubled": True, "x": x}):
        assert cl.run_network(Switched(), inputs).outputs[0].tolist() == [2, 4, 6]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("form", ["script", "part script", "bfloat16"])
def test_other_forms_of_a_module_run_too(form):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Conv1d(2, 3, 2), torch.nn.Dropout()).eval()
    x = torch.randn(1, 2, 5)
    wanted = module(x).detach()
    if form == "bfloat16":
        pytest.importorskip("onnxscript")
        module = module.bfloat16().train()
    else:
        module = torch.jit.script(module.train())
        module = module if form == "script" else torch.nn.Sequential(module)
    [got] = cl.run_network(module, x, dtype="float").outputs
    np.testing.assert_allclose(got, wanted, atol=0.02 if form == "bfloat16" else 1e-6)
    assert module.training
