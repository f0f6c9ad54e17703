"""Layers whose layout or sizes a trace could get wrong. Usage: traced_layers.py TRACE"""

import sys

import torch
from torch import nn

with torch.profiler.profile(record_shapes=True) as profile:
    for layout in (torch.contiguous_format, torch.channels_last):
        layers = [nn.Conv2d(3, 8, 3, 2, 1), nn.Conv2d(8, 8, 3, groups=8, bias=False), nn.Conv2d(8, 1, 1)]
        model = nn.Sequential(*layers, nn.Conv2d(1, 4, 2), nn.AdaptiveAvgPool2d(1), nn.Conv2d(4, 4, 1))
        model.to(memory_format=layout)(torch.ones(2, 3, 12, 12))
    nn.Conv1d(4, 6, 3, groups=2).double()(torch.ones(2, 9, 4).double().mT)
    nn.Conv3d(2, 4, (1, 3, 3), padding="same")(torch.ones(2, 3, 5, 5))
profile.export_chrome_trace(sys.argv[1])
