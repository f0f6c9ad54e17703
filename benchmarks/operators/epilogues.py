"""Times a Transformer's feed-forward block as Inductor compiles it, without and with fused epilogues, in turns."""

import functools
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "crates" / "torch"))
from kernsmith_torch.changes import epilogues
from kernsmith_torch.changes.graph_pass import GraphPass
from kernsmith_torch.optimize.epilogue_races import EpilogueRaces
from kernsmith_torch.optimize.race import race

# The rows, the width, the inner width, and whether it has a SiLU gate in place of GELU.
BLOCKS = {
    "ViT-B": (25216, 768, 3072, False),
    "Qwen2 0.5B": (8192, 896, 4864, True),
    "Llama 1B": (8192, 2048, 8192, True),
}
STEPS = 20


class Block(nn.Module):
    def __init__(self, width: int, inner: int, is_gated: bool) -> None:
        super().__init__()
        self.gate = nn.Linear(width, inner, bias=False) if is_gated else None
        self.up, self.down = nn.Linear(width, inner, bias=not is_gated), nn.Linear(inner, width, bias=not is_gated)

    def forward(self, x: Tensor) -> Tensor:
        hidden = nn.functional.silu(self.gate(x)) * self.up(x) if self.gate else nn.functional.gelu(self.up(x))
        result: Tensor = self.down(hidden)
        return result


def compiled_step(block: Block, x: Tensor, folder: Path | None) -> Callable[[], None]:
    """With a folder for their kernels, it gets epilogues."""
    options: dict[str, GraphPass] = {}
    if folder:
        choose = functools.partial(EpilogueRaces(folder).winners, can_capture=True)
        options["post_grad_custom_post_pass"] = GraphPass(folder, [functools.partial(epilogues.fuse, choose=choose)])
    compiled = torch.compile(block, dynamic=False, options=options)

    def step() -> None:
        with torch.set_grad_enabled(x.requires_grad):
            result = compiled(x)
        if x.requires_grad:
            torch.autograd.grad(result, [x, *block.parameters()], x)

    step()
    return step


def replayed(step: Callable[[], None]) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Callable[[], None] = graph.replay
    return replay


def seconds(step: Callable[[], None]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(STEPS):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / STEPS


torch._functorch.config.force_non_lazy_backward_lowering = True
for name, (rows, width, inner, is_gated) in BLOCKS.items():
    for mode, is_training in (("inference", False), ("training", True)):
        torch._dynamo.reset()
        block = Block(width, inner, is_gated).to("cuda", torch.bfloat16)
        x = torch.randn(rows, width, dtype=torch.bfloat16, device="cuda", requires_grad=is_training)
        with tempfile.TemporaryDirectory() as folder:
            steps = [compiled_step(block, x, None), compiled_step(block, x, Path(folder))]
            for way, sides in (("called", steps), ("as a CUDA graph", [replayed(step) for step in steps])):
                result = race(*(functools.partial(seconds, side) for side in sides))
                times = f"{1e6 * result.before_s:.0f} us to {1e6 * result.after_s:.0f} us"
                print(f"{name}, {mode}, {way}: {times}, {result.describe()}", flush=True)
