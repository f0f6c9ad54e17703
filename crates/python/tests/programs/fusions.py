"""The rewrites that put kernsmith's own kernels into a graph, beside the plain graph in f64. Arguments name the checks."""

import copy
import itertools
import sys
import tempfile
from pathlib import Path

import torch
from network import DEVICE
from torch import nn
from torch.nn.functional import cross_entropy, gelu, linear, silu

sys.path.insert(0, str(Path(__file__).parents[3] / "torch"))
from kernsmith_torch import deferred
from kernsmith_torch.changes import attention, joined_products, vocabulary_loss
from kernsmith_torch.kernels import operators

FOLDER = Path(tempfile.mkdtemp(dir="."))
TYPES = (torch.bfloat16, torch.float16, torch.float32) if DEVICE == "cuda" else (torch.float32,)


def assert_near(actual, expected, dtype, what):
    assert actual.shape == expected.shape, what
    error, norm = (actual.double() - expected).norm(), expected.norm()
    is_nan = actual.isnan().all() and expected.isnan().all()
    assert is_nan or error <= max(3 * torch.finfo(dtype).eps, 1e-5) * norm, (what, error, norm)


def with_fused_losses(function, *inputs):
    """The outputs, and the number of losses fused."""
    counts = []

    def backend(module, _):
        results = module.graph.output_node().args[0]
        count, positions = vocabulary_loss.fuse(module, FOLDER, [], may_defer=True)
        counts.append(count)
        dtypes = {position: results[position].meta["example_value"].dtype for position in positions}
        return lambda *inputs: deferred.put_logits(list(module(*inputs)), dtypes)

    torch._dynamo.reset()
    return torch.compile(function, backend=backend, fullgraph=True)(*inputs), sum(counts)


def wide(logits):
    return logits if logits.dtype is torch.float64 else logits.float()


LOSSES = {
    "mean": lambda z, t: cross_entropy(wide(z).view(-1, z.shape[-1]), t.view(-1)),
    "sum": lambda z, t: cross_entropy(wide(z).flatten(0, 1), t.flatten(), reduction="sum", label_smoothing=0.1),
    "none": lambda z, t: cross_entropy(wide(z).transpose(1, 2), t, reduction="none", label_smoothing=0.2),
    "shifted": lambda z, t: cross_entropy(wide(z)[..., :-1, :].flatten(0, 1), t[:, 1:].flatten()),
    "ignoring a class": lambda z, t: cross_entropy(wide(z).flatten(0, 1), t.flatten().abs(), ignore_index=100),
    "ignoring all": lambda z, t: cross_entropy(wide(z).flatten(0, 1), t.flatten() * 0 - 100),
}


def layer_inputs(dtype, classes=8192):
    shapes = ((3, 101, 24), (classes, 24), (classes,))
    targets = torch.randint(0, classes, (3, 101), device=DEVICE)
    targets[0, :7], targets[2, -1] = -100, classes - 1
    return *(torch.randn(shape, device=DEVICE).mul(0.3).to(dtype).requires_grad_() for shape in shapes), targets


def losses():
    # Two chunks, of which the second is short.
    operators._CHUNK_BYTES = (1 << 22, 1 << 22)
    cases = itertools.product(TYPES, LOSSES.items())
    for (dtype, (name, loss_of)), classes in zip(cases, itertools.cycle((8192, 8193, 8200, 151936, 8255))):
        *floats, targets = layer_inputs(dtype, classes)
        floats[1].requires_grad_(name != "shifted")
        floats = floats[: 2 if name == "mean" else 3]

        def function(*floats, loss_of=loss_of, targets=targets):
            logits = linear(*floats)
            return loss_of(logits, targets), logits

        def outcome(floats, loss, logits):
            weights = torch.arange(loss.numel(), device=DEVICE).view(loss.shape) % 5 + 64.0
            leaves = [tensor for tensor in floats if tensor.requires_grad]
            return loss, logits, *torch.autograd.grad((loss * weights).sum(), leaves)

        (first, count), (second, _) = (with_fused_losses(function, *floats) for _ in range(2))
        assert count == 1 and type(first[1]) is not torch.Tensor, name
        precise = [tensor.detach().double().requires_grad_(tensor.requires_grad) for tensor in floats]
        runs = outcome(floats, *first), outcome(floats, *second), outcome(precise, *function(*precise))
        for index, (ours, again, theirs) in enumerate(zip(*runs, strict=True)):
            assert_near(ours, theirs, dtype, (dtype, name, index))
            assert torch.equal(ours.nan_to_num(), again.nan_to_num()), (dtype, name, index)
        if name == "mean":
            # Classes that are no row's target have only small gradients.
            unseen = torch.ones(classes, dtype=torch.bool, device=DEVICE).index_fill(0, targets.flatten().relu(), False)
            assert_near(runs[0][3][unseen], runs[2][3][unseen], dtype, (dtype, "small gradients"))


def other_losses():
    """Each needs all the logits, or is another formula."""
    rows, weight, bias, targets = layer_inputs(torch.float32)
    flat = targets.flatten().relu()
    for loss_of in (
        lambda z: cross_entropy(z, flat) + z.logsumexp(1).mean(),
        lambda z: cross_entropy(z.tanh(), flat),
        lambda z: cross_entropy(z.mul_(2), flat),
        lambda z: cross_entropy(z, flat, bias.detach().abs()),
        lambda z: cross_entropy(z, z.detach().softmax(1)),
        lambda z: cross_entropy(z[:, :8000], flat % 8000),
        lambda z: cross_entropy(z.view(-1, 4096), flat.repeat(2) % 4096),
        lambda z: cross_entropy(z.bfloat16(), flat),
        lambda z: (cross_entropy(z, flat), z[:5]),
    ):
        _, count = with_fused_losses(lambda x, loss_of=loss_of: loss_of(linear(x, weight).flatten(0, 1)), rows)
        assert count == 0
    _, count = with_fused_losses(lambda x: cross_entropy(linear(x, weight), flat[:40]), rows[0, :40])
    assert count == 0, "too few rows to repay it"


class Adapted(nn.Module):
    """Layers that share an input, with and without a bias, a low-rank addend, and a gradient for their weights."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(16, width, bias=width != 24) for width in (8, 24, 40, 16, 16, 32, 32))
        self.downs = nn.ModuleList(nn.Linear(16, rank, bias=False) for rank in (8, 16, 8))
        self.ups = nn.ModuleList(nn.Linear(rank, width, bias=False) for rank, width in ((8, 8), (16, 24), (8, 40)))
        self.layers[:4].requires_grad_(False)

    def forward(self, x):
        q = self.layers[0](x) + self.ups[0](self.downs[0](x)) * 0.3
        k = self.ups[1](self.downs[1](wide(x))) + self.layers[1](x)
        plain = self.layers[3](x)
        late = self.layers[2](x) + self.ups[2](self.downs[2](x.sin())) * 2
        returned, gate, up = (layer(x) for layer in self.layers[4:])
        return torch.cat([q, k, plain, late, silu(gate) * up.view(-1).view(up.shape)], -1), returned


def joined():
    counts = []

    def backend(module, _):
        counts.append(joined_products.join(module))
        return module.forward

    def outcome(model, function, x):
        outputs = function(x)
        leaves = [x, *(weight for weight in model.parameters() if weight.requires_grad)]
        return *outputs, *torch.autograd.grad(sum(output.sin().sum() for output in outputs), leaves)

    model, x = Adapted().to(DEVICE), torch.randn(3, 50, 16, device=DEVICE, requires_grad=True)
    precise = copy.deepcopy(model).double()
    ours = outcome(model, torch.compile(model, backend=backend, fullgraph=True), x)
    assert counts == [4] and ours[1].is_contiguous()
    for index, pair in enumerate(zip(ours, outcome(precise, precise, x.double()), strict=True)):
        assert_near(*pair, torch.float32, index)


def apart():
    """Layers that share an input with two others, and must not join them."""
    layers, x = nn.ModuleList(nn.Linear(16, 16) for _ in range(5)).to(DEVICE), torch.randn(150, 16, device=DEVICE)
    counts = []

    def forward():
        gate, up, windowed, scores, aside = (layer(x) for layer in layers)
        windows = windowed.chunk(1)[0].as_strided((149, 32), (16, 1))
        gated = gate * up.chunk(1)[0].view(-1).view(150, 16)
        return gated.gather(1, scores.argsort()).sum() + windows.sin().sum(), aside.exp()

    def backend(module, _):
        counts.append(joined_products.join(module, idle=[1]))
        return module.forward

    def gradients(function):
        return torch.autograd.grad(function()[0], [layer.weight for layer in layers], allow_unused=True)

    ours, theirs = gradients(torch.compile(forward, backend=backend, fullgraph=True)), gradients(forward)
    assert counts == [2] and ours[3:] == theirs[3:] == (None, None)
    for index in range(3):
        assert_near(ours[index], theirs[index].double(), x.dtype, index)


def edits():
    """Each writes in place to a tensor that a rewrite would read at another time, or never make."""
    model, x = Adapted().to(DEVICE), torch.randn(150, 16, device=DEVICE)
    rows, weight, _, targets = layer_inputs(torch.float32)

    def addend():
        low_rank = model.ups[2](model.downs[2](x)) * 2.0
        low_rank[:9] = 0
        return (model.layers[2](x) + low_rank).relu()

    def source():
        hidden = x.sin()
        copied = hidden.to(torch.float32, copy=True)
        hidden[:9] = 0
        return model.layers[5](copied) + model.layers[6](copied)

    def size(rows):
        return model.layers[2](rows) + len(rows) * 2

    def head():
        hidden = rows.flatten(0, 1) * 2
        logits = linear(hidden, weight.detach())
        hidden[:9] = 0
        return cross_entropy(logits, targets.flatten()), logits

    def backend(module, _):
        joined_products.join(module)
        return module.forward

    for function in (addend, source):
        assert_near(torch.compile(function, backend=backend, fullgraph=True)(), function().double(), x.dtype, function)
    torch._dynamo.mark_dynamic(x, 0)
    assert_near(torch.compile(size, backend=backend, fullgraph=True)(x), size(x).double(), x.dtype, size)
    outputs, count = with_fused_losses(head)
    assert count == 1
    for pair in zip(outputs, head(), strict=True):
        assert_near(*pair, x.dtype, "head")


def attention_in_place():
    counts = []

    def backend(module, _):
        counts.append(attention.drop_copies(module))
        return module.forward

    def attend(x):
        q, k, v = x.permute(2, 0, 3, 1, 4)
        v = v.transpose(2, 3).contiguous().transpose(2, 3)
        return (
            nn.functional.scaled_dot_product_attention(q.contiguous(), k.contiguous(), v.contiguous()).view(6, -1) + 1
        )

    def in_windows(x):
        heads = [part.contiguous() for part in x.permute(2, 0, 3, 1, 4)]
        return nn.functional.scaled_dot_product_attention(*heads).as_strided((29, 16), (8, 1)) + 1

    # Only on the CPU does the result follow the strides of the queries.
    x = torch.randn(2, 5, 3, 3, 8)
    for function in (attend, in_windows):
        assert_near(
            torch.compile(function, backend=backend, fullgraph=True)(x), function(x).double(), x.dtype, function
        )
    assert counts == [2, 0]


class Decoder(nn.Module):
    """One step of a layer with all that a thin product takes in, at sizes that fill no tile."""

    def __init__(self, rows, depth, head, is_centered):
        super().__init__()
        self.head, self.is_centered = head, is_centered
        self.norm = nn.LayerNorm(depth)
        self.q, self.k, self.v = (nn.Linear(depth, count * head, bias=is_centered) for count in (3, 2, 2))
        self.gate, self.up, self.down = nn.Linear(depth, 2104), nn.Linear(depth, 2104), nn.Linear(2104, depth)
        self.words = nn.Linear(depth, 4099, bias=False)
        for name in ("keys", "values"):
            self.register_buffer(name, torch.randn(rows, 2, 5, head))
        for vector in self.norm.parameters():
            nn.init.normal_(vector)

    def normed(self, x):
        if self.is_centered:
            return self.norm(x)
        return self.norm.weight * (wide(x) * (wide(x).pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype)

    def forward(self, x, cos, sin, position):
        def rotated(heads):
            return heads * cos + torch.cat((-heads[..., self.head // 2 :], heads[..., : self.head // 2]), -1) * sin

        x = x.flip(-1)
        normed = self.normed(x)
        q, k, v = (part(normed).view(len(x), 1, -1, self.head).transpose(1, 2) for part in (self.q, self.k, self.v))
        self.keys.index_copy_(2, position, rotated(k))
        self.values.index_copy_(2, position, v)
        x = x + self.down((gelu if self.is_centered else silu)(self.gate(normed)) * self.up(normed))
        return rotated(q), self.keys.sum(2), self.words(self.normed(x))


@torch.no_grad()
def thin_products():
    from kernsmith_torch.changes import graph_pass, thin_products

    for rows, depth, head, is_centered, dtype in (
        (1, 8, 2, False, torch.bfloat16),
        (2, 2056, 20, True, torch.float16),
        (3, 5000, 64, False, torch.float16),
        (7, 520, 6, True, torch.bfloat16),
        (8, 2568, 128, False, torch.bfloat16),
    ):
        model = Decoder(rows, depth, head, is_centered).to(DEVICE, dtype)
        precise = copy.deepcopy(model).double()
        floats = [
            torch.randn(shape, device=DEVICE).to(dtype) for shape in ((rows, 1, depth), *[(rows, 1, 1, head)] * 2)
        ]
        position, launches = torch.tensor([4], device=DEVICE), []

        def note(graph, _, launches=launches):
            launches += [str(node.target) for node in graph.nodes]

        torch._dynamo.reset()
        rewrites = graph_pass.GraphPass(FOLDER, [thin_products.fuse, note])
        options = {"post_grad_custom_post_pass": rewrites, "shape_padding": False}
        compiled = torch.compile(model, options=options, fullgraph=True)
        ours, again = (compiled(*floats, position) for _ in range(2))
        theirs = precise(*(tensor.double() for tensor in floats), position)
        assert launches.count("kernsmith.thin_products.default") == 3, launches
        assert not any(word in name for name in launches for word in ("mm.", "cat", "index_put", "exp.", "erf")), (
            launches
        )
        assert any("mean" in name for name in launches) == (rows == 8), launches
        assert all(map(torch.equal, ours, again))
        for index, pair in enumerate(zip((*ours, *model.buffers()), (*theirs, *precise.buffers()), strict=True)):
            assert_near(*pair, dtype, (rows, depth, index))


if __name__ == "__main__":
    for check in sys.argv[1:]:
        torch.manual_seed(0)
        globals()[check]()
