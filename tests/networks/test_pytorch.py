import numpy as np
import pytest

import convlab as cl
from convlab.networks.reading.sources import load_model

torch = pytest.importorskip("torch")
pytest.importorskip("onnxscript")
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


def test_a_module_runs_on_tiles_and_is_left_as_it_was():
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


def test_a_module_that_takes_settings_and_writes_to_its_input():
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
        module = module.bfloat16().train()
    else:
        module = torch.jit.script(module.train())
        module = module if form == "script" else torch.nn.Sequential(module)
    [got] = cl.run_network(module, x, dtype="float").outputs
    np.testing.assert_allclose(got, wanted, atol=0.02 if form == "bfloat16" else 1e-6)
    assert module.training


def graph_macs(graph):
    return sum(each.layer.params.macs for node in graph.nodes for each in node.products())


ENCODER = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
GROUPED = {"enable_gqa": True, "is_causal": True}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    ("module", "macs_of_a_token"),
    [
        (nn.LSTM(8, 5, 2, batch_first=True), 20 * (8 + 5) + 20 * (5 + 5)),
        (nn.GRU(8, 5, bidirectional=True), 2 * 15 * (8 + 5)),
        (nn.RNN(8, 5), 5 * (8 + 5)),
        (ENCODER, 4 * 8 * 8 + 2 * 8 * 16 + 2 * 6 * 8),
        (Calls(lambda x, w: torch.einsum("btk,kn->bnt", x[..., :4], w)), 4 * 3),
        (Calls(lambda x, w: torch.tensordot(x[..., :4], w, 1)), 4 * 3),
        (Calls(lambda x, w: torch.vmap(lambda sample: sample[:, :4] @ w)(x)), 4 * 3),
        (
            Calls(
                lambda x, w: nn.functional.scaled_dot_product_attention(
                    x[:, None].repeat(1, 4, 1, 1), *[x[:, None].repeat(1, 2, 1, 1)] * 2, **GROUPED
                )
            ),
            2 * 4 * 6 * 8,
        ),
    ],
)
def test_products_inside_fused_functions_are_counted(module, macs_of_a_token, mode):
    with mode():
        network = cl.read_network(module, torch.ones(2, 6, 8))
    assert network.macs == 2 * 6 * macs_of_a_token and not network.incomplete


def test_a_kernel_that_hides_its_products_makes_the_totals_incomplete():
    network = cl.read_network(nn.Bilinear(3, 4, 5), (torch.ones(2, 3), torch.ones(2, 4)))
    assert network.notes[0].startswith("The totals are incomplete: products in trilinear")


@torch.library.custom_op("convlab_tests::own", mutates_args=())
def own_kernel(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    return x @ w


@pytest.mark.filterwarnings("ignore")  # PyTorch is retiring its own quantisation
@pytest.mark.parametrize(
    "make",
    [
        lambda: Calls(own_kernel),
        lambda: Calls(lambda x, w: torch.cdist(x, w.T)),
        lambda: Calls(lambda x, w: torch._addmm_activation(w[0], x, w)),
        lambda: torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 3))),
    ],
)
def test_no_kernel_drops_its_products_silently(make):
    assert cl.read_network(make(), torch.ones(30, 4)).incomplete


def test_input_shape_resizes_a_modules_example_or_takes_its_place():
    module, x, wanted = Calls(torch.matmul), torch.ones(1, 2, 4), 3 * 5 * 12
    assert cl.read_network(module, input_shape=(3, 5, 4)).macs == wanted
    assert cl.read_network(module, {"x": x}, input_shape={"x": (3, 5, 4)}).macs == wanted
    chip = cl.Target.named("mk2", tiles=2)
    net = cl.compile_network(module, chip, example=x, batch=3, input_shape=(1, 5, 4))
    assert net.run(np.ones((3, 5, 4))).outputs[0].shape == (3, 5, 3)
    with pytest.raises(cl.ConvLabError, match="'y'"):
        cl.read_network(module, x, input_shape={"y": (3, 5, 4)})


class Cached(nn.Module):
    """Like a language model, it returns an object that the exporter does not know."""

    class Cache:
        def __init__(self, keys):
            self.layers = [{"keys": keys}]

    def __init__(self):
        super().__init__()
        self.encoder = ENCODER

    def forward(self, x):
        return {"hidden": self.encoder(x), "cache": self.Cache(-x), "loss": None}


def test_a_module_that_fixes_its_own_batch_still_takes_another():
    module = Calls(lambda x, w: x.reshape(len(x), 4) @ w)
    assert graph_macs(load_model(module, torch.ones(1, 2, 2), any_batch=True).graph(5)) == 5 * 12
    module = Calls(lambda x, w: x.view(1, -1) @ w)
    assert graph_macs(load_model(module, torch.ones(1, 2, 2), any_batch=True).graph(5)) == 5 * 12
    module = Calls(lambda x, w: torch.stack([row @ w for row in x]))
    with pytest.raises(cl.ConvLabError, match="baked in"):
        load_model(module, torch.ones(1, 4), any_batch=True).graph(5)


def test_a_module_is_exported_once_for_any_batch_with_its_cache():
    module, x = Cached().eval(), torch.randn(3, 6, 8, generator=torch.Generator().manual_seed(0))
    graph = load_model(module, x[:1], any_batch=True).graph(batch=3)
    assert graph_macs(graph) == cl.read_network(module, x).macs
    hidden, keys = graph.walk(graph.arrays(x)).values()
    np.testing.assert_allclose(hidden, module(x)["hidden"].detach(), atol=1e-5)
    np.testing.assert_array_equal(keys, -x)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_the_steps_of_a_recurrent_layer_share_their_weights(kind):
    module = kind(8, 16, num_layers=2, bidirectional=True, bias=False)
    planned = cl.plan_network(cl.read_network(module, torch.zeros(5, 1, 8)), cl.Target(tiles=4))
    assert planned.weight_bytes == 4 * sum(each.numel() for each in module.parameters())


def test_the_work_between_the_products_of_one_call_is_said_to_be_left_out():
    x = torch.zeros(3, 2, 4)
    gates = cl.read_network(nn.LSTM(4, 5), x).left_out
    assert (gates["sigmoid inside lstm"], gates["tanh inside lstm"]) == (3 * 3, 3 * 2)
    for need_weights in (True, False):  # which decides whether one kernel does all of it
        network = cl.read_network(nn.MultiheadAttention(4, 2), (x, x, x, None, need_weights))
        assert "1 softmax inside multi_head_attention_forward" in network.notes[-1]
