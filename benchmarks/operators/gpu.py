"""Times PyTorch's operators on a GPU, and prints a CSV of microseconds. Usage: gpu.py SUITE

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
# A call, and the bytes that it reads.
Call = tuple[Callable[[], object], int]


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
) -> Call:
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


def fp8(m: int, n: int, k: int, scales: str) -> Call:
    a, b = (torch.randn(rows, k).to(torch.float8_e4m3fn) for rows in (m, n))
    of_a, of_b = {
        "tensor": (torch.rand(()), torch.rand(())),
        "row": (torch.rand(m, 1), torch.rand(1, n)),
        "block": (torch.rand(k // 128, m).T, torch.rand(n // 128, k // 128).T),
    }[scales]
    return lambda: torch._scaled_mm(a, b.T, of_a, of_b, out_dtype=torch.bfloat16), a.nbytes + b.nbytes


def int8(m: int, n: int, k: int) -> Call:
    a, b = (torch.randint(-127, 128, (rows, k), dtype=torch.int8) for rows in (m, n))
    return lambda: torch._int_mm(a, b.T), a.nbytes + b.nbytes


def int4(m: int, n: int, k: int) -> Call:
    a, pairs = torch.randn(m, k).bfloat16(), torch.randn(k // 128, n, 2).bfloat16()
    b = torch._convert_weight_to_int4pack(torch.randint(0, 256, (n, k // 2), dtype=torch.uint8), 8)
    return lambda: torch._weight_int4pack_mm(a, b, 128, pairs), a.nbytes + b.nbytes + pairs.nbytes


def grouped(rows: int, experts: int, n: int, k: int, skew: float = 0.0, grad: bool = False) -> Call:
    shares = (1.0 + torch.randperm(experts)) ** -skew
    counts = torch.multinomial(shares, rows, replacement=True).bincount(minlength=experts)
    ends, a = counts.cumsum(0).int(), torch.randn(rows, k).bfloat16()
    if grad:
        dy = torch.randn(rows, n).bfloat16()
        return lambda: torch._grouped_mm(dy.T, a, ends), a.nbytes + dy.nbytes
    b = torch.randn(experts, n, k).bfloat16()
    return lambda: torch._grouped_mm(a, b.mT, ends), a.nbytes + b[0].nbytes * int(counts.count_nonzero())


def attention(sizes: tuple[int, ...], kv_heads: int = 0, masked: bool = False, grad: bool = False) -> Call:
    """By cuDNN, which is PyTorch's choice on Hopper."""
    batch, heads, queries, keys, width = sizes
    q, dy = torch.randn(2, batch, queries, heads, width).bfloat16().transpose(2, 3)
    k, v = torch.randn(2, batch, keys, kv_heads or heads, width).bfloat16().transpose(2, 3)
    bias = torch.where(torch.rand(batch, 1, queries, keys) < 0.9, 0, -torch.inf).bfloat16() if masked else None
    forward, read = torch.ops.aten._scaled_dot_product_cudnn_attention, q.nbytes + k.nbytes + v.nbytes
    if not grad:
        return lambda: forward(q, k, v, bias, False), read
    y, lse, *lengths, seed, offset, _ = forward(q, k, v, bias, True)
    backward = torch.ops.aten._scaled_dot_product_cudnn_attention_backward
    return lambda: backward(dy, q, k, v, y, lse, seed, offset, bias, *lengths, 0.0, False), read + 2 * y.nbytes


def microseconds(calls: list[Callable[[], object]]) -> float:
    for call in calls:
        call()
    graph = torch.cuda.CUDAGraph()
    times: list[float] = []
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
    make, pairs = globals()[case.split()[0]], (pair.split("=") for pair in case.split()[1:])
    settings = {key: value if value[0].islower() else ast.literal_eval(value) for key, value in pairs}
    torch.manual_seed(0)
    first, read = make(**settings)
    others = [make(**settings)[0] for _ in range(min(63, 150_000_000 // read))]
    print(f'{label},"{case}",{microseconds([first, *others]):.2f}', flush=True)
