"""Seeded random convolutions with their gradients, and the situations around them. Usage: convolutions.py RESULTS"""

import os
import random
import sys

import torch
from torch.nn import functional as F

DEVICE, CASES = os.environ["DEVICE"], 50
TYPES = [torch.float32, torch.float64, torch.bfloat16, *[torch.float16, torch.bfloat16] * (DEVICE == "cuda")]


def tensor(draw, shape, dtype, layout):
    """Small integers, whose sums are exact in any order, so that any mistake is at least 1."""
    values = torch.randint(-2, 3, shape) * (torch.rand(shape) < 0.4)
    values = values.to(DEVICE, dtype)
    if layout == "last":
        values = values.movedim(1, -1).contiguous().movedim(-1, 1)
    elif layout == "strided":
        values = torch.stack([values, values], -1)[..., 0]
    elif layout == "shifted":
        skipped = draw.randint(1, 3)
        values = torch.cat([values.new_zeros(skipped), values.flatten()])[skipped:].view(shape)
    return values.detach().requires_grad_()


def case(seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    rank, dtype, transposed = draw.choice([1, 2, 2, 2, 3]), draw.choice(TYPES), draw.random() < 0.25
    groups, channels, filters = draw.choice([(1, 3, 16), (1, 16, 24), (1, 5, 7), (2, 8, 8), (24, 1, 1), (5, 1, 2)])

    def each(*values):
        return [draw.choice(values) for _ in range(rank)]

    window, stride, dilation, padding = each(1, 2, 3, 3), each(1, 1, 2, 3), each(1, 1, 2), each(0, 1, 1)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if transposed:
        options["output_padding"] = [draw.randrange(step) for step in stride]
    layout = draw.choice(["first", "first", "last", "last", "strided", "shifted"])
    x = tensor(draw, [draw.randint(1, 3), groups * channels, *each(5, 7, 8, 12)], dtype, layout)
    inner = [groups * channels, filters] if transposed else [groups * filters, channels]
    w = tensor(draw, inner + window, dtype, draw.choice([layout, layout, "first"]))
    bias = [tensor(draw, [groups * filters], dtype, "first")] * draw.randint(0, 1)
    convolve = getattr(F, f"conv{'_transpose' * transposed}{rank}d")
    # The first call of each kind is special.
    for _ in range(2):
        y = convolve(x, w, *bias, **options)
        results = [y, *torch.autograd.grad(y, [x, w, *bias], tensor(draw, y.shape, dtype, "first"))]
        yield [(result.detach().cpu(), result.stride()) for result in results]


def error_of(call):
    try:
        call()
    except RuntimeError as error:
        return type(error).__name__, str(error).splitlines()[0]


def situations():
    draw = random.Random(0)
    x, w = tensor(draw, [2, 8, 9, 9], torch.float32, "first"), tensor(draw, [8, 8, 3, 3], torch.float32, "first")
    seen = {"unbatched": F.conv2d(x[0], w), "empty": F.conv2d(x[:0], w), "same": F.conv2d(x, w, padding="same")}
    with torch.autocast(DEVICE, torch.bfloat16):
        seen["autocast"] = F.conv2d(x, w)
    with torch.inference_mode():
        seen["inference"] = F.conv2d(x, w)
    seen["vmap"] = torch.vmap(F.conv2d, (0, None))(torch.stack([x, -x]), w)
    seen["complex"] = F.conv2d(torch.complex(x, x), torch.complex(w, -w))
    seen["traced"] = torch.compile(F.conv2d, backend="aot_eager")(x, w)
    if DEVICE == "cuda":
        side, graph, kept = torch.cuda.Stream(), torch.cuda.CUDAGraph(), x.detach().clone()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(20_000_000)
            seen["stream"] = F.conv2d(kept + 1, w)
        with torch.cuda.graph(graph):
            seen["graph"] = F.conv2d(kept, w.detach())
        kept.neg_()
        graph.replay()
        torch.cuda.synchronize()
    seen = {name: result.detach().cpu() for name, result in seen.items()}
    wrong = [lambda: F.conv2d(x, w[:, :5]), lambda: F.conv2d(x, w.double()), lambda: F.conv2d(x[..., :2], w)]
    if DEVICE == "cpu":
        freed = torch.stack([w, w]).detach()[1]
        F.conv2d(x, freed)
        freed.untyped_storage().resize_(0)
        wrong.append(lambda: F.conv2d(x, freed))
    return seen | {"errors": [error_of(call) for call in wrong]}


def check_gradients():
    for shape, options in [((4, 4, 3, 2), {"stride": 2, "padding": 1}), ((4, 1, 3, 3), {"groups": 4, "dilation": 2})]:
        inputs = [torch.randn(size, dtype=torch.float64, device=DEVICE) for size in ((1, 4, 6, 5), shape, 4)]
        for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
            check(lambda *all, options=options: F.conv2d(*all, **options), [it.requires_grad_() for it in inputs])


check_gradients()
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
    cases = [list(case(seed)) for seed in range(CASES)]
own = sum(event.name == "aten::_convolution" for event in profile.events())
torch.save({"cases": cases, "pytorch's share": own / (2 * CASES), **situations()}, sys.argv[1])
