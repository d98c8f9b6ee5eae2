"""Four well-known image classifiers, for 224 x 224 images, with torchvision's layer names."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from convlab.conv.frameworks import convolution, matmul
from convlab.networks.network import Layer, Network

CLASSES = 1000


class Activations(NamedTuple):
    channels: int
    size: int


class Builder:
    """Collects layers while an architecture passes an image through them."""

    def __init__(self) -> None:
        self.layers: list[Layer] = []

    def conv(
        self,
        name: str,
        image: Activations,
        channels: int,
        kernel: int,
        stride: int = 1,
        groups: int = 1,
    ) -> Activations:
        params = convolution(
            (image.size, image.size),
            kernel,
            in_channels=image.channels,
            out_channels=channels,
            stride=stride,
            padding=kernel // 2,
            groups=groups,
        )
        self.layers.append(Layer(name, params))
        return Activations(channels, params.output_field[0])

    def dense(self, name: str, inputs: int, outputs: int) -> None:
        self.layers.append(Layer(name, matmul(1, inputs, outputs)))


def pooled(image: Activations) -> Activations:
    return Activations(image.channels, image.size // 2)


def resnet(add: Builder, image: Activations, depths: tuple[int, ...], bottleneck: bool) -> None:
    """He et al. (2016). A bottleneck block strides in its 3 x 3 layer, as in version 1.5."""
    image = pooled(add.conv("conv1", image, 64, 7, stride=2))
    for stage, depth in enumerate(depths):
        width = 64 * 2**stage
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            steps = [(width, 3, stride), (width, 3, 1)]
            if bottleneck:
                steps = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            name, shortcut = f"layer{stage + 1}.{block}", image
            for number, step in enumerate(steps, 1):
                image = add.conv(f"{name}.conv{number}", image, *step)
            if shortcut != image:
                add.conv(f"{name}.downsample.0", shortcut, image.channels, 1, stride)
    add.dense("fc", image.channels, CLASSES)


def mobilenet_v2(add: Builder, image: Activations) -> None:
    """Sandler et al. (2018). Each block expands, filters depthwise, and projects."""
    # Expansion, channels, blocks, and the stride of the first block.
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1),
              (6, 160, 3, 2), (6, 320, 1, 1)]  # fmt: skip
    blocks = [
        (expansion, channels, stride if block == 0 else 1)
        for expansion, channels, count, stride in stages
        for block in range(count)
    ]
    image = add.conv("features.0.0", image, 32, 3, stride=2)
    for number, (expansion, channels, stride) in enumerate(blocks, 1):
        name, wide, step = f"features.{number}.conv", image.channels * expansion, 0
        if expansion > 1:
            image, step = add.conv(f"{name}.0.0", image, wide, 1), 1
        image = add.conv(f"{name}.{step}.0", image, wide, 3, stride, groups=wide)
        image = add.conv(f"{name}.{step + 1}", image, channels, 1)
    image = add.conv("features.18.0", image, 1280, 1)
    add.dense("classifier.1", image.channels, CLASSES)


def vgg16(add: Builder, image: Activations) -> None:
    """Simonyan and Zisserman (2015), configuration D."""
    for pools, (channels, depth) in enumerate([(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]):
        for _ in range(depth):
            # The names count an activation after every layer, and the pools.
            image = add.conv(f"features.{2 * len(add.layers) + pools}", image, channels, 3)
        image = pooled(image)
    add.dense("classifier.0", image.channels * image.size**2, 4096)
    add.dense("classifier.3", 4096, 4096)
    add.dense("classifier.6", 4096, CLASSES)


ARCHITECTURES: dict[str, Callable[[Builder, Activations], None]] = {
    "resnet18": partial(resnet, depths=(2, 2, 2, 2), bottleneck=False),
    "resnet50": partial(resnet, depths=(3, 4, 6, 3), bottleneck=True),
    "mobilenetv2": mobilenet_v2,
    "vgg16": vgg16,
}


def build(name: str) -> Network:
    builder = Builder()
    ARCHITECTURES[name](builder, Activations(channels=3, size=224))
    note = "Shapes only. Pooling, normalisation, activations and additions are left out."
    return Network(name, tuple(builder.layers), (note,))
