"""Times convolutions on a GPU, and prints a CSV of microseconds. Usage: gpu.py layers.txt

Calls are replayed from a CUDA graph, on random operands that rotate through more than the L2. cuDNN picks its algorithm
by timing.
"""

import ast
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

torch.set_default_device("cuda")
torch.backends.cudnn.benchmark = True


def convolution(
    n: int,
    c: int,
    size: tuple[int, ...],
    k: int,
    window: int,
    stride: int = 1,
    groups: int = 1,
    layout: str = "nhwc",
    way: str = "forward",
    dtype: str = "bfloat16",
) -> tuple[Callable[[], object], int]:
    """The call, and the bytes that it reads."""
    rank = len(size)
    last = {2: torch.channels_last, 3: torch.channels_last_3d}.get(rank) if layout == "nhwc" else None

    def random(*shape: int) -> Tensor:
        return torch.randn(shape).to(getattr(torch, dtype)).contiguous(memory_format=last or torch.contiguous_format)

    x, w = random(n, c, *size), random(k, c // groups, *[window] * rank)
    rest = [stride] * rank, [0 if window == stride else window // 2] * rank, [1] * rank, False, [0] * rank, groups
    if way == "forward":
        return lambda: torch.convolution(x, w, None, *rest), x.nbytes + w.nbytes
    dy, wanted = torch.randn_like(torch.convolution(x, w, None, *rest)), [way == "data", way == "weight", False]
    read = dy.nbytes + (w if way == "data" else x).nbytes
    return lambda: torch.ops.aten.convolution_backward(dy, x, w, None, *rest, wanted), read


def microseconds(calls: list[Callable[[], object]]) -> float:
    for call in calls:
        call()
    graph, times = torch.cuda.CUDAGraph(), []
    with torch.cuda.graph(graph):
        kept = [call() for call in calls * max(1, 8 // len(calls))]
    for _ in range(7):
        start, end = torch.Event(enable_timing=True), torch.Event(enable_timing=True)
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(1e3 * start.elapsed_time(end) / len(kept))
    return statistics.median(times[2:])


print("class,case,time_us")
for line in Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()[1:]:
    label, case = line.split(maxsplit=1)
    pairs = (pair.split("=") for pair in case.split())
    settings = {key: value if value[0].isalpha() else ast.literal_eval(value) for key, value in pairs}
    first, read = convolution(**settings)
    others = [convolution(**settings)[0] for _ in range(min(63, 150_000_000 // read))]
    print(f'{label},"{case}",{microseconds([first, *others]):.2f}', flush=True)
