"""The conformance suite's checks, for the kernels that are generated from graphs. Arguments name a kernel and a seed.

Each gets edge shapes and random ones. Operands lie amid NaNs and must not change. Results and scratch start as NaN,
between guard bands. Small integers make the products exact, and the bits must repeat.
"""

import contextlib
import functools
import itertools
import math
import random
import sys
from unittest import mock

import torch
from fusions import FOLDER

# isort: split
from network import DEVICE
from torch.nn.functional import cross_entropy, linear

from kernsmith_torch.changes import graph_pass, thin_products
from kernsmith_torch.changes.vocabulary_loss import Loss
from kernsmith_torch.kernels.large_product import TYPES, Problem
from kernsmith_torch.kernels.operators import LONGEST_ROW_BYTES

BAND = 4096
HALVES = (torch.bfloat16, torch.float16)


@contextlib.contextmanager
def guarded(operands):
    """For the tensors that an operator makes, which it does by `new_empty`."""
    plain, blocks = torch.Tensor.new_empty, []
    before = [tensor.untyped_storage().clone() for tensor in operands]

    def new_empty(like, *shape, **options):
        blank = plain(like, *shape, **options)
        if type(blank) is not torch.Tensor:
            return blank
        block = torch.full((blank.nbytes + 2 * BAND,), len(blocks) % 200 + 1, dtype=torch.uint8, device=blank.device)
        blocks.append(block)
        return block[BAND:-BAND].fill_(255).view(blank.dtype).view(blank.shape)

    def as_bytes(storage):
        return torch.empty(0, dtype=torch.uint8, device=DEVICE).set_(storage)

    with mock.patch.object(torch.Tensor, "new_empty", new_empty):
        yield
    assert blocks, "nothing was guarded"
    for number, block in enumerate(blocks):
        assert (torch.cat([block[:BAND], block[-BAND:]]) == number % 200 + 1).all(), "a guard band was written"
    for tensor, storage in zip(operands, before, strict=True):
        assert torch.equal(as_bytes(tensor.untyped_storage()), as_bytes(storage)), "an operand was written"


def twice(call, operands):
    with guarded(operands):
        results, again = call(), call()
    assert all(map(torch.equal, results, again)), "the bits differ, or a result was left as NaN"
    return results


def integers(lines, length, dtype, start=0, gap=0):
    """Each line comes `start` elements into its room, which has `gap` more."""
    room = torch.full((lines + 16, length + gap), torch.nan, device=DEVICE).to(dtype)
    values = room[8:-8, start:][:, :length]
    return values.copy_(torch.randint(-1, 2, (lines, length), device=DEVICE))


def size(most, step=1):
    """Spread evenly over the orders of magnitude."""
    return step * round(math.exp(random.uniform(0, math.log(most // step))))


def guards():
    """Planted faults."""
    operand = integers(2, 8, torch.float32)

    def past_the_end():
        return [operand.new_empty(8).as_strided([9], [1]).zero_()]

    def into_the_operand():
        return [operand.new_empty(8).copy_(operand.add_(1)[0]).zero_()]

    def unwritten():
        return [operand.new_empty(8)]

    for fault, words in ((past_the_end, "guard band"), (into_the_operand, "operand"), (unwritten, "NaN")):
        try:
            twice(fault, [operand])
        except AssertionError as error:
            assert words in str(error), error
        else:
            sys.exit(f"{fault.__name__} passed")


def thin():
    """Layers that share their rows: one with a bias and a residual, and a gate of two."""
    edges = [(2, 1, 8), (1, 17, 8), (1, 2113, 8192), (7, 4230, 2056), (2, 15, 8184), (8, 1030, 16392)]
    shapes = edges + [(random.randint(1, 8), size(9000), size(8192, 8)) for _ in range(8)]
    cases = []
    for (count, width, depth), dtype in zip(shapes, itertools.cycle(HALVES)):
        rows, residual = integers(count, depth, dtype), integers(count, width, dtype)
        # Sparse, so that sums and gates stay within the integers that 16 bits hold.
        rows *= torch.rand(count, depth, device=DEVICE).argsort() < 12
        weights = [integers(width, depth, dtype) for _ in range(3)]
        cases.append((rows, residual, integers(1, width, dtype)[0], *weights))

    def layers(cases):
        results = []
        for rows, residual, bias, first, gate, up in cases:
            # A copy, since a graph's first kernel does not start early.
            rows = rows.flip(0)
            results += [linear(rows, first, bias) + residual, linear(rows, gate).relu() * linear(rows, up)]
        return results

    targets = []
    rewrites = [thin_products.fuse, lambda graph, _: targets.extend(str(node.target) for node in graph.nodes)]
    options = {"post_grad_custom_post_pass": graph_pass.GraphPass(FOLDER, rewrites), "shape_padding": False}
    compiled = functools.partial(torch.compile(layers, options=options, fullgraph=True), cases)
    compiled()
    assert targets.count("kernsmith.thin_products.default") == len(cases) and "mm." not in "".join(targets), targets
    actual = twice(compiled, [tensor for case in cases for tensor in case])
    expected = layers([[tensor.double() for tensor in case] for case in cases])
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        assert torch.equal(ours.double(), theirs), (shapes[index // 2], index % 2)


def loss():
    for turn, dtype in enumerate((*HALVES, torch.float32) * 4):
        most = LONGEST_ROW_BYTES // dtype.itemsize
        classes = (8192, 8193, most, most - 1, most // 8 + 1)[turn] if turn < 5 else 8192 + size(most - 8192)
        count, smoothing = size(70), 0.125 * (turn % 2)
        operands = integers(count, 16, dtype), integers(classes, 16, dtype), integers(1, classes, dtype)[0]
        targets, scales = torch.randint(classes, (count,), device=DEVICE), 64 + torch.rand(count, device=DEVICE)
        targets[1::5], targets[0] = -100, classes - 1
        fused = Loss.of(FOLDER, operands[0], classes, -100, smoothing, "none")
        call = functools.partial(fused.of_rows, (*operands, targets), scales, [True] * 3)
        losses, *gradients = twice(call, [*operands, targets, scales])
        precise = [tensor.double().requires_grad_() for tensor in operands]
        expected = cross_entropy(linear(*precise), targets, reduction="none", label_smoothing=smoothing)
        torch.testing.assert_close(losses.double(), expected.detach(), rtol=1e-5, atol=1e-5)
        # The logits' gradients are rounded to their type, and then summed over the classes in f32.
        allowed = max(2 * torch.finfo(dtype).eps, 2 * classes**0.5 * torch.finfo(torch.float32).eps)
        for ours, theirs in zip(gradients, torch.autograd.grad(expected, precise, scales.double()), strict=True):
            assert (ours - theirs).norm() <= allowed * theirs.norm(), (dtype, count, classes)


def large():
    """The edges fill no tile, give a block several, or leave it none."""
    edges = [(1, 8, 8), (300, 200, 72), (129, 392, 520), (9001, 1544, 136), (4000, 2568, 8)]
    shapes = edges + [(size(9000), size(3000, 8), size(520, 8)) for _ in range(7)]
    kinds = itertools.cycle(itertools.product((1, 2), (True, False), (True, False)))
    for turn, ((count, width, depth), (products, along_k, has_bias)) in enumerate(zip(shapes, kinds)):
        dtype = HALVES[turn % 3 == 0]

        def matrix(lines, length, dtype=dtype):
            """One in three is not aligned."""
            return integers(lines, length, dtype, random.choice((8, 16, 3)), 24)

        last, matrices = products - 1, (dtype, torch.float32, torch.bool)
        formula = (
            f"const float v = in[{last + 4}] ? in[0] * in[{last + 1}] + in[{last + 2}] : in[{last}] - in[{last + 3}];"
        )
        results = ((dtype, (f"in[{last}]", "v")), (torch.float32, ("v",)), (torch.bool, ("in[0] > 0",)))
        problem = Problem(
            dtype, width, depth, products, along_k, has_bias, (torch.float32,), matrices, results, (formula,)
        )
        rows = matrix(count, depth)
        weights = [matrix(width, depth).t() if along_k else matrix(depth, width) for _ in range(products)]
        biases = [matrix(1, width)[0] for _ in range(products * has_bias)]
        operands = [matrix(1, width, torch.float32), *(matrix(count, width, dtype) for dtype in matrices)]
        sums = [rows.double() @ weight.double() + bias for weight, bias in zip(weights, biases or [0] * products)]
        vector, first, second, mask = operands
        value = torch.where(mask, sums[0] * vector + first, sums[last] - second)
        expected = torch.cat([sums[last], value], 1), value, sums[0] > 0
        for tile in problem.tiles():
            options = problem.options(problem.build(FOLDER, tile), tile)
            call = functools.partial(torch.ops.kernsmith.large_product, rows, weights, biases + operands, *options)
            actual = twice(call, [rows, *weights, *biases, *operands])
            assert [TYPES[tensor.dtype] for tensor in actual] == options[1]
            for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
                assert torch.equal(ours.double(), theirs.double()), (problem, count, tile, index)


if __name__ == "__main__":
    random.seed(sys.argv[2])
    torch.manual_seed(random.getrandbits(32))
    globals()[sys.argv[1]]()
