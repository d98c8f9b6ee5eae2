"""The recipe for `convlab.digits()`: draw the pictures, train the network, and write both.

    python notebooks/digits/train.py

It needs PyTorch, and about two minutes on one core. Every picture is made here, from pen strokes
and random numbers, so each label is known. The test pictures have a seed of their own.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnx.helper import make_node
from torch import nn

SIDE, TEST_PICTURES, STEPS, BATCH = 16, 1000, 2500, 64

# Each digit is one stroke through these points. A point is two figures: across, and then down.
STROKES = [
    "40 12 16 48 76 72 40", "22 50 48", "12 40 72 64 18 78", "11 50 72 34 76 58 17",
    "58 50 05 85", "70 20 13 64 76 48 17", "60 23 16 48 76 54 15", "10 70 54 38",
    "40 12 76 48 16 72 40", "73 34 12 40 72 66 38",
]  # fmt: skip


def draw(digit: int, random: np.random.Generator) -> np.ndarray:
    """A shaky, slanted digit, crossed by a stray line, in noise. Values run from 0 to 255."""
    points = np.array([[int(figure) for figure in point] for point in STROKES[digit].split()])
    points = points - 4 + random.normal(0, 0.55, points.shape)
    slant = 1.2 * np.eye(2) + random.normal(0, 0.17, (2, 2))
    points = points @ slant + (SIDE - 1) / 2 + random.uniform(-1.5, 1.5, 2)
    stray = random.uniform(0, SIDE, (2, 2))
    ink = np.maximum(pen(points, random.uniform(0.6, 1.0)), random.uniform(0.3, 0.9) * pen(stray))
    picture = 0.15 + random.uniform(0.45, 0.8) * ink + random.normal(0, 0.18, ink.shape)
    return np.rint(255 * picture.clip(0, 1)).astype(np.uint8)


def pen(points: np.ndarray, width: float = 0.7) -> np.ndarray:
    """The ink on each pixel, from its distance to the nearest part of the stroke."""
    pixels = np.indices((SIDE, SIDE)).T[:, :, None] - points[:-1]
    lines = np.diff(points, axis=0)
    along = ((pixels * lines).sum(-1) / (lines**2).sum(-1)).clip(0, 1)
    distance = np.linalg.norm(pixels - along[..., None] * lines, axis=-1).min(-1)
    return np.exp(-((distance / width) ** 2))


def pictures(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    random, labels = np.random.default_rng(seed), np.arange(count) % 10
    return np.stack([draw(label, random) for label in labels])[:, None], labels


def layer(ins: int, outs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(ins, outs, 3, stride, 1, bias=False), nn.BatchNorm2d(outs))


class Reader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = layer(1, 16), layer(16, 32, stride=2)
        self.conv3, self.conv4 = layer(32, 32), layer(32, 32)
        self.classifier = nn.Linear(32, 10)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        early = self.conv2(self.conv1(image).relu()).relu()
        late = nn.functional.max_pool2d((self.conv3(early) + early).relu(), 2)
        return self.classifier(self.conv4(late).relu().mean((2, 3)))


def train() -> Reader:
    torch.manual_seed(0)
    images, labels = map(torch.from_numpy, pictures(40_000, seed=0))
    reader = Reader()
    optimiser = torch.optim.AdamW(reader.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=STEPS)
    for chosen in torch.randint(len(images), (STEPS, BATCH)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(reader(images[chosen] / 255), labels[chosen]).backward()
        optimiser.step()
        schedule.step()
    return reader.eval()


def as_onnx(reader: Reader) -> onnx.ModelProto:
    """Written out by hand, so that the nodes have short names. Normalisation joins the weights."""
    weights = {}

    def node(name: str, operator: str, *inputs: str, **attributes: object) -> onnx.NodeProto:
        return make_node(operator, inputs, [name], name, **attributes)  # type: ignore[arg-type]

    def weighted(name: str, operator: str, source: str, **attributes: object) -> onnx.NodeProto:
        part = getattr(reader, name)
        if operator == "Conv":
            part = nn.utils.fuse_conv_bn_eval(*part)
            attributes = {"pads": [1] * 4, "strides": part.stride}
        weights.update({f"{name}.weights": part.weight, f"{name}.bias": part.bias})
        return node(name, operator, source, f"{name}.weights", f"{name}.bias", **attributes)

    nodes = [
        weighted("conv1", "Conv", "image"),
        node("relu1", "Relu", "conv1"),
        weighted("conv2", "Conv", "relu1"),
        node("relu2", "Relu", "conv2"),
        weighted("conv3", "Conv", "relu2"),
        node("skip", "Add", "conv3", "relu2"),
        node("relu3", "Relu", "skip"),
        node("pool", "MaxPool", "relu3", kernel_shape=[2, 2], strides=[2, 2]),
        weighted("conv4", "Conv", "pool"),
        node("relu4", "Relu", "conv4"),
        node("mean", "ReduceMean", "relu4", axes=[2, 3], keepdims=0),
        weighted("classifier", "Gemm", "mean", transB=1),
    ]
    tensor = onnx.helper.make_tensor_value_info
    graph = onnx.helper.make_graph(
        nodes,
        "digits",
        [tensor("image", onnx.TensorProto.FLOAT, ["batch", 1, SIDE, SIDE])],
        [tensor("classifier", onnx.TensorProto.FLOAT, ["batch", 10])],
        [onnx.numpy_helper.from_array(w.detach().numpy(), name) for name, w in weights.items()],
    )
    opsets = [onnx.helper.make_opsetid("", 17)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)


if __name__ == "__main__":
    trained, folder = train(), Path(__file__).parent
    test_images, test_labels = pictures(TEST_PICTURES, seed=1)
    onnx.save(as_onnx(trained), folder / "digits.onnx")
    np.savez_compressed(folder / "test.npz", images=test_images, labels=test_labels)
    answers = trained(torch.from_numpy(test_images) / 255).argmax(1).numpy()
    print(f"{np.mean(answers == test_labels):.1%} of the test pictures are read rightly")
