"""Large products with epilogues, beside plain PyTorch in f64. Arguments name the checks.

On the CPU, the graphs are rewritten as for a GPU, and each formula runs as C after PyTorch's own products.
"""

import copy
import ctypes
import functools
import itertools
import subprocess
import sys

import torch
from fusions import FOLDER, assert_near

# isort: split
from network import DEVICE
from torch import nn
from torch.nn.functional import gelu, layer_norm, relu, silu

from kernsmith_torch.changes import epilogues, graph_pass, joined_products
from kernsmith_torch.kernels.large_product import Problem

PROBLEMS = {}
IN_C = "#include <math.h>\n#define quick_inverse 1 /\n" + "".join(
    f"#define quick_{f} {f}f\n" for f in ("exp", "erf", "tanh")
)


def stand_in(rows, weights, operands, widths, types, kernel, tile, along_k):
    problem, formula = PROBLEMS[kernel]
    biases = operands[: problem.has_bias * len(weights)] or [0] * len(weights)
    products = [(rows.float() @ weight.float() + bias).to(rows.dtype) for weight, bias in zip(weights, biases)]
    inputs = torch.broadcast_tensors(*products, *operands[problem.has_bias * len(weights) :])
    inputs, counts = torch.stack([part.float() for part in inputs], -1), [width // problem.width for width in widths]
    values = torch.empty(len(rows), problem.width, sum(counts))
    formula(products[0].numel(), ctypes.c_void_p(inputs.data_ptr()), ctypes.c_void_p(values.data_ptr()))
    dtypes = [dtype for dtype, _ in problem.results]
    return [torch.cat(part.unbind(-1), 1).to(dtype) for part, dtype in zip(values.split(counts, -1), dtypes)]


def build_stand_in(problem):
    names = [name for _, names in problem.results for name in names]
    count = problem.products + len(problem.vectors + problem.matrices)
    body = "".join([*problem.statements, *(f"*out++ = {name};" for name in names)])
    source = f"{IN_C}void formula(int n, float* in, float* out) {{ for (; n--; in += {count}) {{ {body} }} }}"
    path = str(FOLDER.resolve() / f"{len(PROBLEMS)}.so")
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-lm", "-o", path], input=source, text=True, check=True)
    PROBLEMS[path] = problem, ctypes.CDLL(path).formula
    return path


@functools.cache
def kernel_of(problem, turn):
    tile = problem.tiles()[turn % len(problem.tiles())]
    return problem.build(FOLDER, tile) if DEVICE == "cuda" else build_stand_in(problem), tile


class Block(nn.Module):
    def __init__(self, formula, has_bias=True):
        super().__init__()
        self.formula = formula
        self.gate, self.up = nn.Linear(72, 264, bias=has_bias), nn.Linear(72, 264, bias=has_bias)
        self.both, self.down = nn.Linear(72, 2 * 264, bias=has_bias), nn.Linear(264, 72)
        self.scale = nn.Parameter(torch.randn(72))

    def forward(self, x):
        return self.formula(self, x)


def chunked(m, x):
    gate, up = m.both(x).chunk(2, -1)
    return m.down(gelu(gate, approximate="tanh") * up)


def needed_early(m, x):
    """The second operand of the sum is made from the first, by an operator that no epilogue takes."""
    hidden = gelu(m.up(x))
    return m.down(hidden + hidden.cumsum(1) / 16)


def interrupted(m, x):
    """A product reads the gate before the second product is there."""
    gate = relu(m.gate(x))
    return m.down(gate) + m.down(gate * m.up(x))


# Each with operators that must be gone, and the number of launches in inference and in training.
CASES = {
    "gelu": (Block(lambda m, x: m.down(gelu(m.up(x)))), "erf", (1, 3)),
    "relu": (Block(lambda m, x: m.down(relu(m.up(x))), has_bias=False), "relu|where|le.Scalar", (1, 2)),
    "gate": (Block(lambda m, x: m.down(silu(m.gate(x)) * m.up(x)), has_bias=False), "exp.|sigmoid", (1, 3)),
    "joined gate": (Block(lambda m, x: m.down(silu(m.gate(x)) * m.up(x))), "exp.|sigmoid", (1, 2)),
    "chunks": (Block(chunked), "tanh|cat", (1, 2)),
    "residual": (Block(lambda m, x: layer_norm(x + m.scale * m.down(m.up(x)), [72])), None, (1, 2)),
    "needed early": (Block(needed_early), None, (1, 1)),
    "interrupted": (Block(interrupted), None, (3, 5)),
}


def outcome(model, function, x, is_training, casts):
    with torch.set_grad_enabled(is_training), torch.autocast(DEVICE, torch.bfloat16, enabled=casts):
        result = function(x)
    weights = torch.arange(result.numel(), device=DEVICE).view(result.shape).mul(0.37).sin() + 0.5
    leaves = [x, *model.parameters()]
    gradients = torch.autograd.grad((result * weights).sum(), leaves, allow_unused=True) if is_training else ()
    return result, *(gradient for gradient in gradients if gradient is not None)


def regions():
    epilogues._LEAST_FLOPS, epilogues._SHALLOW = 0, 16
    if DEVICE == "cpu":
        epilogues._is_hopper = lambda _: True
        torch.library.register_kernel("kernsmith::large_product", "cpu", stand_in)
    cases = itertools.product(CASES.items(), (False, True))
    for turn, ((name, (model, gone, counts)), is_training) in enumerate(cases):
        # Types, tiles, autocast and varying sizes come round in cycles of different lengths.
        dtype, casts, varies = (torch.bfloat16, torch.float16)[turn % 4 == 1], turn % 5 == 1, turn % 3 == 1
        dtype, targets = torch.bfloat16 if casts else dtype, []
        model = copy.deepcopy(model).to(DEVICE, dtype).to(torch.float32 if casts else dtype)

        def choose(candidates, turn=turn):
            return [kernel_of(candidate.problem, turn // 2 + turn) for candidate in candidates]

        def note(graph, _, targets=targets):
            targets += [str(node.target) for node in graph.nodes]

        def backend(module, inputs, name=name, choose=choose, note=note):
            assert name != "joined gate" or joined_products.join(module) == 1
            rewrites = graph_pass.GraphPass(FOLDER, [functools.partial(epilogues.fuse, choose=choose), note])
            options = {"post_grad_custom_post_pass": rewrites, "shape_padding": False}
            with torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
                return torch._inductor.compile(module, inputs, options)

        torch._dynamo.reset()
        compiled, precise = torch.compile(model, backend=backend, fullgraph=True), copy.deepcopy(model).double()
        for shape in ((3, 101, 72), (2, 77, 72))[: 1 + varies]:
            x = torch.randn(shape, device=DEVICE).to(dtype).to(model.scale.dtype).requires_grad_()
            for axis in (0, 1) * varies:
                torch._dynamo.maybe_mark_dynamic(x, axis)
            ours, again = (outcome(model, compiled, x, is_training, casts) for _ in range(2))
            theirs = outcome(precise, precise, x.double(), is_training, False)
            assert all(map(torch.equal, ours, again)), name
            for index, pair in enumerate(zip(ours, theirs, strict=True)):
                assert_near(*pair, dtype, (name, is_training, index))
        launches = targets.count("kernsmith.large_product.default")
        assert ("slice" in "".join(targets)) == (name in ("joined gate", "chunks")), (name, targets)
        assert name != "gate" or is_training or "aten.mm.default" not in targets, targets
        assert launches == counts[is_training], (name, is_training, targets)
        assert not gone or not any(word in target for word in gone.split("|") for target in targets), (name, targets)


def functions():
    """On every 16-bit number, against f64."""
    rows = torch.arange(1 << 16, device=DEVICE).short().view(-1, 8)
    truths = {
        "quick_exp(in[1])": torch.exp,
        "quick_erf(in[1])": torch.erf,
        "quick_tanh(in[1])": torch.tanh,
        "quick_inverse(1 + quick_exp(-in[1]))": torch.sigmoid,
    }
    for dtype in (torch.bfloat16, torch.float16):
        results = tuple((torch.float32, (formula,)) for formula in truths)
        problem, x = Problem(dtype, 8, 8, 1, True, False, (), (dtype,), results, ()), rows.view(dtype)
        options = problem.options(problem.build(FOLDER, 192), 192)
        actual = torch.ops.kernsmith.large_product(x, [x[:8].t()], [x], *options)
        for ours, truth in zip(actual, truths.values(), strict=True):
            theirs = truth(x.double()).float()
            torch.testing.assert_close(
                ours, theirs, rtol=torch.finfo(torch.float16).eps / 10, atol=2e-38, equal_nan=True
            )
            assert truth is torch.exp or (ours - theirs).nan_to_num().abs().max() < 5e-7, truth


if __name__ == "__main__":
    torch.manual_seed(0)
    globals()[sys.argv[1]]()
