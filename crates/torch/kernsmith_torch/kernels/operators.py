"""The operators through which Inductor's code reaches the kernels. Importing this defines them."""

import math
from collections.abc import Sequence
from ctypes import c_float, c_longlong, c_void_p
from typing import Any

import torch
from torch import Tensor

from . import launch

THIN_THREADS = 256
# Of a row of logits, a thread holds 128 bytes at most, and a cluster has up to 8 blocks of 1024 threads.
_THREAD_BYTES, _MOST_BLOCKS = 128, 8
LONGEST_ROW_BYTES = _THREAD_BYTES * _MOST_BLOCKS * 1024
# Larger chunks of logits make faster products. A chunk gets what the weight's gradient leaves of a budget, within bounds.
_BUDGET_BYTES, _CHUNK_BYTES = 1536 << 20, (512 << 20, 896 << 20)
_ROW_TILE = 256

_library = torch.library.Library("kernsmith", "FRAGMENT")
_library.define(
    "thin_products(Tensor[] reads, Tensor(a!)[] writes, int size, str kernel, int blocks, bool overlaps) -> Tensor"
)
_library.define(
    "vocabulary_loss(Tensor rows, Tensor weight, Tensor? bias, Tensor targets, Tensor scales, int classes, int ignored,"
    " float smoothing, bool[] wanted, str kernel) -> Tensor[]"
)


def _thin_results(reads: Sequence[Tensor], _: object, size: int, *__: object) -> Tensor:
    return reads[0].new_empty(size)


def _thin_products(
    reads: Sequence[Tensor],
    writes: Sequence[Tensor],
    size: int,
    kernel: str,
    blocks: int,
    overlaps: bool,
) -> Tensor:
    """The kernel's pointers are those of `reads`, `writes` and the results, which lie in one tensor."""
    if not all(tensor.is_contiguous() for tensor in writes):
        raise RuntimeError("a thin product cannot write to a tensor with gaps")
    dense = [
        tensor
        if tensor.is_contiguous() and tensor.data_ptr() % 16 == 0
        else tensor.new_empty(tensor.shape).copy_(tensor)
        for tensor in reads
    ]
    results = _thin_results(reads, writes, size)
    pointers = [tensor.data_ptr() for tensor in (*dense, *writes, results)]
    # A weight that has just been copied may not be read early.
    overlaps &= all(copy is tensor for copy, tensor in zip(dense, reads, strict=True))
    launch(kernel, blocks, THIN_THREADS, [(c_void_p * len(pointers))(*pointers)], overlaps)
    return results


def loss_team(row_bytes: int) -> tuple[int, int]:
    """The blocks that share a row of logits, and the threads of each."""
    warps = math.ceil(row_bytes / _THREAD_BYTES / 32)
    cluster = min(1 << ((warps - 1) // 8).bit_length(), _MOST_BLOCKS)
    return cluster, 32 * math.ceil(warps / cluster)


def _loss_results(rows: Tensor, weight: Tensor, _: object, targets: Tensor, *rest: Any) -> list[Tensor]:
    *_, wanted, _ = rest
    shapes = [
        shape if wants else (0,)
        for shape, wants in zip((rows.shape, weight.shape, weight.shape[:1]), wanted, strict=True)
    ]
    return [rows.new_empty(shape, dtype=torch.float32) for shape in (targets.shape, *shapes)]


def _vocabulary_loss(
    rows: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    targets: Tensor,
    scales: Tensor,
    classes: int,
    ignored: int,
    smoothing: float,
    wanted: Sequence[bool],
    kernel: str,
) -> list[Tensor]:
    """Each row's loss, and those that are `wanted` of the gradients of `scales @ losses` for rows, weight and bias.

    The weight may have more lines than there are classes. With no `kernel`, PyTorch's operators do its work.
    """
    results = _loss_results(rows, weight, bias, targets, wanted, kernel)
    losses, for_rows, for_weight, for_bias = results
    targets, scales, count = targets.contiguous(), scales.contiguous(), len(rows)
    chunk_bytes = min(max(_BUDGET_BYTES - for_weight.nbytes, _CHUNK_BYTES[0]), _CHUNK_BYTES[1])
    chunks = math.ceil(count * len(weight) * weight.element_size() / chunk_bytes)
    size = math.ceil(count / chunks / _ROW_TILE) * _ROW_TILE
    scratch = rows.new_empty(min(size, count), len(weight))
    for_bias.zero_()
    for start in range(0, count, size):
        chunk = slice(start, start + size)
        part = rows[chunk]
        logits = scratch[: len(part)]
        if bias is None:
            torch.mm(part, weight.t(), out=logits)
        else:
            torch.addmm(bias, part, weight.t(), out=logits)
        if kernel:
            pointers = [
                c_void_p(tensor.data_ptr()) for tensor in (logits, targets[chunk], scales[chunk], losses[chunk])
            ]
            pointers[2] = pointers[2] if any(wanted) else c_void_p()
            cluster, threads = loss_team(len(weight) * weight.element_size())
            launch(kernel, len(part) * cluster, threads, [*pointers, c_longlong(ignored), c_float(smoothing)])
        else:
            losses[chunk] = _to_gradients(logits, targets[chunk], scales[chunk], classes, ignored, smoothing)
        if wanted[0]:
            _add_product(for_rows[chunk], logits, weight, 0)
        if wanted[1]:
            _add_product(for_weight, logits.t(), part, int(start > 0))
        if wanted[2]:
            for_bias += logits.sum(0, dtype=torch.float32)
    return results


def _to_gradients(
    logits: Tensor, targets: Tensor, scales: Tensor, classes: int, ignored: int, smoothing: float
) -> Tensor:
    """What `cross_entropy.cu` does."""
    counts = targets != ignored
    wanted = torch.where(counts, targets, 0)[:, None]
    logs = logits[:, :classes].log_softmax(1, dtype=torch.float32)
    losses = (smoothing - 1) * logs.gather(1, wanted)[:, 0] - (smoothing * logs.mean(1) if smoothing else 0)
    gradients = (
        logs.exp_().sub_(smoothing / classes).scatter_add_(1, wanted, logs.new_full(wanted.shape, smoothing - 1))
    )
    logits[:, :classes], logits[:, classes:] = gradients.mul_((scales * counts)[:, None]), 0
    return torch.where(counts, losses, 0)


def _add_product(total: Tensor, left: Tensor, right: Tensor, beta: int) -> None:
    """Sums over chunks stay in f32, as the sums within one product do."""
    if left.dtype is total.dtype:
        total.addmm_(left, right, beta=beta)
    else:
        torch.ops.aten.addmm.dtype_out(total, left, right, total.dtype, beta=beta, out=total)


_library.impl("thin_products", _thin_products, "CompositeExplicitAutograd")
_library.impl("vocabulary_loss", _vocabulary_loss, "CompositeExplicitAutograd")
torch.library.register_fake("kernsmith::thin_products", _thin_results, lib=_library)
torch.library.register_fake("kernsmith::vocabulary_loss", _loss_results, lib=_library)
