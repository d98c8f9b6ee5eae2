"""The networks that ship with convlab: a small trained one, and the shapes of four classifiers.

Those take 224 x 224 images, and have torchvision's layer names.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from convlab._support import notebooks_folder
from convlab.conv import Array, Shape, convolution, matmul
from convlab.networks.network import Layer, Network

CLASSES = 1000
NOTE = "Shapes only. Pooling, normalisation, activations and additions are left out."


class Digits(NamedTuple):
    model: Path  # an ONNX file, for `run_network` or `read_network`
    images: Array  # (1000, 1, 16, 16), from 0 to 1
    labels: Array  # 0 to 9, over and over


def digits() -> Digits:
    """A network that reads noisy digits, and its test set. `notebooks/digits/` has the recipe."""
    folder = notebooks_folder() / "digits"
    with np.load(folder / "test.npz") as test:
        return Digits(folder / "digits.onnx", test["images"] / np.float32(255), test["labels"])


class Image(NamedTuple):
    name: str
    channels: int
    size: int


class Builder:
    """Collects nodes, and the layers among them, while an architecture passes an image through.

    It is plain data, so that the layers can be had without ONNX, which a browser lacks.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.layers: list[Layer] = []
        self.nodes: list[tuple[str, str, list[str], dict[str, Any]]] = []
        self.weights: dict[str, Shape] = {}
        ARCHITECTURES[name](self, Image("image", channels=3, size=224))

    def node(self, operator: str, name: str, image: Image, *more: Any, **settings: Any) -> Image:
        """`more` inputs are tensors' names, or the shapes of new weights."""
        inputs = [x if isinstance(x, str) else f"{name}.weights{at}" for at, x in enumerate(more)]
        self.weights |= {key: x for key, x in zip(inputs, more) if not isinstance(x, str)}
        self.nodes.append((operator, name, [image.name, *inputs], settings))
        return image._replace(name=name)

    def conv(
        self,
        name: str,
        image: Image,
        channels: int,
        kernel: int,
        stride: int = 1,
        groups: int = 1,
        then: str = "BatchNormalization Relu",
    ) -> Image:
        """A convolution and the operators after it. If it is not normalised, it has a bias."""
        sizes: dict = {"in_channels": image.channels, "out_channels": channels, "groups": groups}
        params = convolution((image.size,) * 2, kernel, stride=stride, padding=kernel // 2, **sizes)
        self.layers.append(Layer(name, params))
        weights = [(channels, image.channels // groups, kernel, kernel), (channels,)]
        settings = {"strides": [stride] * 2, "pads": [kernel // 2] * 4, "group": groups}
        self.node("Conv", name, image, *weights[: 1 if "Batch" in then else 2], **settings)
        image = Image(name, channels, params.output_field[0])
        for operator in then.split():
            more: dict = {"BatchNormalization": [(channels,)] * 4, "Clip": [(), ()]}
            image = self.node(operator, f"{name}/{operator}", image, *more.get(operator, []))
        return image

    def pool(self, name: str, image: Image, kernel: int) -> Image:
        settings = {"kernel_shape": [kernel] * 2, "strides": [2, 2], "pads": [kernel % 2] * 4}
        return self.node("MaxPool", name, image, **settings)._replace(size=image.size // 2)

    def dense(self, name: str, image: Image, outputs: int) -> Image:
        inputs = image.channels * image.size**2
        self.layers.append(Layer(name, matmul(1, inputs, outputs)))
        self.node("Gemm", name, image, (outputs, inputs), (outputs,), transB=1)
        return Image(name, outputs, 1)

    def classifier(self, name: str, image: Image) -> None:
        means = self.node("GlobalAveragePool", "avgpool", image)._replace(size=1)
        self.dense(name, self.node("Flatten", "flatten", means), CLASSES)

    def network(self) -> Network:
        return Network(self.name, tuple(self.layers), (NOTE,))

    def as_onnx(self) -> Any:
        """A model whose weights lie in no file."""
        from onnx import TensorProto, ValueInfoProto, helper

        from convlab.networks.reading.onnx.tensors import absent

        nodes = [helper.make_node(op, x, [name], name, **rest) for op, name, x, rest in self.nodes]
        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ("batch", 3, 224, 224))
        scores = ValueInfoProto(name=nodes[-1].name)
        weights = [absent(shape, name=name) for name, shape in self.weights.items()]
        graph = helper.make_graph(nodes, self.name, [image], [scores], weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def resnet(add: Builder, image: Image, depths: tuple[int, ...], bottleneck: bool) -> None:
    """He et al. (2016). A bottleneck block strides in its 3 x 3 layer, as in version 1.5."""
    image = add.pool("maxpool", add.conv("conv1", image, 64, 7, stride=2), 3)
    for stage, depth in enumerate(depths):
        width = 64 * 2**stage
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            steps = [(width, 3, stride), (width, 3, 1)]
            if bottleneck:
                steps = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            name, shortcut = f"layer{stage + 1}.{block}", image
            for number, step in enumerate(steps, 1):
                then = "BatchNormalization" + " Relu" * (number < len(steps))
                image = add.conv(f"{name}.conv{number}", image, *step, then=then)
            if shortcut[1:] != image[1:]:
                step = (image.channels, 1, stride)
                shortcut = add.conv(f"{name}.downsample.0", shortcut, *step, then=then)
            image = add.node("Add", f"{name}/Add", image, shortcut.name)
            image = add.node("Relu", f"{name}/Relu", image)
    add.classifier("fc", image)


def mobilenet_v2(add: Builder, image: Image) -> None:
    """Sandler et al. (2018). Each block expands, filters depthwise, and projects."""
    # Expansion, channels, blocks, and the stride of the first block.
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1),
              (6, 160, 3, 2), (6, 320, 1, 1)]  # fmt: skip
    blocks = [
        (expansion, channels, stride if block == 0 else 1)
        for expansion, channels, count, stride in stages
        for block in range(count)
    ]
    clipped = partial(add.conv, then="BatchNormalization Clip")
    image = clipped("features.0.0", image, 32, 3, stride=2)
    for number, (expansion, channels, stride) in enumerate(blocks, 1):
        name, wide, step, shortcut = f"features.{number}.conv", image.channels * expansion, 0, image
        if expansion > 1:
            image, step = clipped(f"{name}.0.0", image, wide, 1), 1
        image = clipped(f"{name}.{step}.0", image, wide, 3, stride, groups=wide)
        image = add.conv(f"{name}.{step + 1}", image, channels, 1, then="BatchNormalization")
        if shortcut[1:] == image[1:]:
            image = add.node("Add", f"features.{number}/Add", image, shortcut.name)
    add.classifier("classifier.1", clipped("features.18.0", image, 1280, 1))


def vgg16(add: Builder, image: Image) -> None:
    """Simonyan and Zisserman (2015), configuration D."""
    for channels, depth in [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]:
        for _ in range(depth):
            image = add.conv(f"features.{len(add.nodes)}", image, channels, 3, then="Relu")
        image = add.pool(f"features.{len(add.nodes)}", image, 2)
    image = add.node("Flatten", "flatten", image)
    for name in ("classifier.0", "classifier.3"):
        image = add.node("Relu", f"{name}/Relu", add.dense(name, image, 4096))
    add.dense("classifier.6", image, CLASSES)


ARCHITECTURES: dict[str, Callable[[Builder, Image], None]] = {
    "resnet18": partial(resnet, depths=(2, 2, 2, 2), bottleneck=False),
    "resnet50": partial(resnet, depths=(3, 4, 6, 3), bottleneck=True),
    "mobilenetv2": mobilenet_v2,
    "vgg16": vgg16,
}
