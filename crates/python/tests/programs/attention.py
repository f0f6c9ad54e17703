"""Seeded attention on a GPU, through each of PyTorch's back ends. Usage: attention.py RESULTS"""

import sys

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as attend

torch.set_default_device("cuda")
torch.manual_seed(0)
CUDNN, FLASH, EFFICIENT = SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION


def rand(*shape, dtype=torch.bfloat16):
    return torch.randn(shape).to(dtype)


def both_passes(q, k, v, *mask, function=attend, **options):
    inputs = [it.detach().requires_grad_() for it in (q, k, v)]
    result = function(*inputs, *mask, **options)
    yield from (result.detach(), *torch.autograd.grad(result, inputs, rand(*q.shape, dtype=q.dtype)))


def short(back_end):
    packed = rand(2, 75, 3, 4, 64).permute(2, 0, 3, 1, 4)
    yield from both_passes(*packed)
    yield from both_passes(*rand(3, 2, 3, 49, 80, dtype=torch.float16), is_causal=True, scale=0.2)
    if back_end != EFFICIENT:
        yield from both_passes(rand(2, 4, 33, 128), *rand(2, 2, 2, 70, 128), enable_gqa=True)
    if back_end != FLASH:
        mask = torch.rand(2, 1, 75, 75) < 0.7
        yield from both_passes(*packed, mask)
        yield attend(*packed, mask[0, 0])
        yield from both_passes(*rand(3, 2, 3, 49, 32), rand(1, 3, 49, 49))
    if back_end == EFFICIENT:
        mask[:, :, 5] = False
        yield from both_passes(*packed, mask)
        # PyTorch finds the gradient of a bias, from our output and log-sum-exp.
        bias = rand(2, 4, 75, 80)[..., :75].requires_grad_()
        yield from torch.autograd.grad(
            attend(packed[0].detach().requires_grad_(), *packed[1:], bias), bias, rand(2, 4, 75, 64)
        )


def decoding(back_end):
    """A cache grows by copying, or within its room. The last has outgrown what was recorded."""
    q, room = rand(2, 2 if back_end == EFFICIENT else 8, 1, 64), rand(2, 2, 2, 600, 64)
    for length in (130, 131, 200, 256, *[555] * ("served" in sys.argv[1])):
        cache, mask = room[..., :length, :], torch.rand(2, 1, 1, 600)[..., :length] < 0.8
        results = [attend(q, *it, enable_gqa=True) for it in (cache, cache.contiguous())]
        if back_end != FLASH:
            results.append(attend(q, *cache, mask, enable_gqa=True))
        if length <= 256:
            yield from results
        else:
            # With no matrix product, which would count as a call that was not tuned.
            k, v = cache[:, :, :, None].float()
            exact = (((q.view(2, 2, -1, 1, 64) * k).sum(-1, keepdim=True) / 8).softmax(-2) * v).sum(-2)
            torch.testing.assert_close(results[0].float(), exact.view(q.shape), rtol=0, atol=0.01)
    # The plain run has drawn less.
    torch.manual_seed(1)


def replayed():
    inputs, graph = rand(3, 2, 4, 75, 64), torch.cuda.CUDAGraph()
    attend(*inputs)
    with torch.cuda.graph(graph):
        result = attend(*inputs)
    inputs.copy_(rand(*inputs.shape))
    graph.replay()
    assert torch.equal(result, attend(*inputs))
    return result.clone()


def everything():
    for back_end in (CUDNN, FLASH, EFFICIENT):
        with sdpa_kernel(back_end):
            yield from (*short(back_end), *decoding(back_end), replayed())
            yield attend(*rand(3, 1, 2, 400, 64))
            yield attend(*rand(3, 2, 4, 75, 64), dropout_p=0.5)


def error_of(call):
    try:
        call()
    except RuntimeError as error:
        return str(error).splitlines()[0]


# The first call of each kind is special.
results = [*everything(), *everything()]
# Inductor's code calls the back end's own operators, and checks their results' strides.
results += both_passes(*rand(3, 2, 75, 4, 64).transpose(2, 3), function=torch.compile(lambda *inputs: attend(*inputs)))
q, k, v = rand(3, 2, 4, 75, 64)
wrong = [
    lambda: torch._scaled_dot_product_flash_attention(q, k, v.half()),
    lambda: torch._scaled_dot_product_efficient_attention(q, k, v, rand(2, 4, 75, 75), False),
]
torch.save({"results": [(it.cpu(), it.stride()) for it in results], "errors": list(map(error_of, wrong))}, sys.argv[1])
