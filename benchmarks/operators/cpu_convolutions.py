"""Prints the milliseconds that the convolutions of ResNet-18 and MobileNetV2 take in sum, for one image on the CPU.

Each layer is timed in its place in a whole pass, in turn with the others, so its weights are as cold as in a program.
"""

import statistics
import time
from collections.abc import Iterator

import torch
from torch import nn

Layer = tuple[nn.Conv2d, int]


def layer(size: int, channels: int, filters: int, window: int, stride: int = 1, groups: int = 1) -> Layer:
    return nn.Conv2d(channels, filters, window, stride, window // 2, groups=groups, bias=False), size


def resnet18() -> Iterator[Layer]:
    yield layer(224, 3, 64, 7, 2)
    yield from (layer(56, 64, 64, 3) for _ in range(4))
    for size, width in ((28, 128), (14, 256), (7, 512)):
        yield from (layer(2 * size, width // 2, width, window, 2) for window in (3, 1))
        yield from (layer(size, width, width, 3) for _ in range(3))


def mobilenet_v2() -> Iterator[Layer]:
    yield layer(224, 3, 32, 3, 2)
    size, channels = 112, 32
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    for expansion, filters, blocks, first_stride in stages:
        for stride in [first_stride] + [1] * (blocks - 1):
            wide = expansion * channels
            if expansion > 1:
                yield layer(size, channels, wide, 1)
            yield layer(size, wide, wide, 3, stride, wide)
            size, channels = size // stride, filters
            yield layer(size, wide, filters, 1)
    yield layer(size, channels, 1280, 1)


def seconds(layers: list[Layer]) -> float:
    total = 0.0
    for module, size in layers:
        image = torch.ones(1, module.in_channels, size, size)
        start = time.perf_counter()
        module(image)
        total += time.perf_counter() - start
    return total


with torch.inference_mode():
    for network in (resnet18, mobilenet_v2):
        layers = list(network())
        print(network.__name__, f"{1e3 * statistics.median([seconds(layers) for _ in range(45)][5:]):.2f}")
