"""Building `large_product.cu` for one formula, and the operator that launches it. Importing this defines the operator."""

import ctypes
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from . import build_source, launch, source_of, tensor_map

TYPES = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32", torch.bool: "u8"}
_DTYPES = {name: dtype for dtype, name in TYPES.items()}
_FILES = (
    "elements.cuh",
    "barriers.cuh",
    "hopper_units.cuh",
    "hopper_copies.cuh",
    "quick_functions.cuh",
    "large_product.cu",
)
# Division is as exact as Inductor's own: within two units in the last place of an f32.
_OPTIONS = ("--gpu-architecture=sm_90a", "--prec-div=false")
_TILE_ROWS = 128
# For each width of a tile, its stages and its threads. The wider leaves registers for fewer warps of the epilogue.
_TILES = {192: (4, 512), 256: (3, 384)}

_library = torch.library.Library("kernsmith", "FRAGMENT")
_library.define(
    "large_product(Tensor rows, Tensor[] weights, Tensor[] operands, int[] widths, str[] types, str kernel, int tile,"
    " bool along_k) -> Tensor[]"
)


@dataclass(frozen=True)
class Problem:
    """One or two products of the same rows, and a formula of their results."""

    dtype: torch.dtype
    width: int
    depth: int
    products: int
    # Whether a weight is contiguous along the depth, as in a `Linear` layer's forward pass.
    along_k: bool
    has_bias: bool
    # The types of the formula's other operands.
    vectors: tuple[torch.dtype, ...]
    matrices: tuple[torch.dtype, ...]
    # For each tensor that it writes, the type, and the names of the values that lie side by side in it.
    results: tuple[tuple[torch.dtype, tuple[str, ...]], ...]
    # Statements that compute those values from `in`, which holds the products and then the other operands.
    statements: tuple[str, ...]

    def tiles(self) -> list[int]:
        return [tile for tile in _TILES if self.along_k or tile // self.products % 64 == 0]

    def options(self, kernel: str, tile: int) -> tuple[list[int], list[str], str, int, bool]:
        """The operator's arguments after its tensors."""
        widths = [self.width * len(names) for _, names in self.results]
        return widths, [TYPES[dtype] for dtype, _ in self.results], kernel, tile, self.along_k

    def build(self, folder: Path, tile: int) -> str:
        operands = [f"X({n}, {TYPES[dtype]})" for n, dtype in enumerate(self.vectors + self.matrices, self.products)]
        values = [
            (name, f"{TYPES[dtype]}, {tensor}, {self.width * len(names)}, {self.width * index}")
            for tensor, (dtype, names) in enumerate(self.results)
            for index, name in enumerate(names)
        ]
        sums = range(tile // 2)
        constants: dict[str, int | str] = {
            "IN_TYPE": TYPES[self.dtype],
            "OUT_TYPE": TYPES[self.dtype],
            "SUM_TYPE": "f32",
            "BN": tile,
            "STAGES": _TILES[tile][0],
            "THREADS": _TILES[tile][1],
            "A_ALONG_K": True,
            "B_ALONG_K": self.along_k,
            "WIDTH": self.width,
            "DEPTH": self.depth,
            "PRODUCTS": self.products,
            "HAS_BIAS": self.has_bias,
            "OPERANDS": len(operands),
            "TENSORS": len(self.results),
            "VALUES": len(values),
            "VECTORS(X)": " ".join(operands[: len(self.vectors)]),
            "MATRICES(X)": " ".join(operands[len(self.vectors) :]),
            "RESULTS(X)": " ".join(f"X({number}, {place})" for number, (_, place) in enumerate(values)),
            "SUM_REGISTERS": '"{}"'.format(", ".join(f"%{index}" for index in sums)),
            "SUM_OPERANDS(sums)": ", ".join(f'"+f"(sums[{index}])' for index in sums),
            **{f"INPUT_{index}": f'"%{len(sums) + index}"' for index in range(6)},
        }
        lines = [*self.statements, *(f"out[{number}] = {name};" for number, (name, _) in enumerate(values))]
        head = "INLINE void formula(const f32 (&in)[PRODUCTS + OPERANDS], f32 (&out)[VALUES]) {"
        source = source_of(_FILES, constants) + "\n".join([head, *lines, "}\n"])
        return build_source(folder, "large_product", source, _OPTIONS)


def _results(
    rows: Tensor, _: object, __: object, widths: Sequence[int], types: Sequence[str], *___: object
) -> list[Tensor]:
    return [
        rows.new_empty((rows.shape[0], width), dtype=_DTYPES[name]) for width, name in zip(widths, types, strict=True)
    ]


def _aligned(tensor: Tensor) -> Tensor:
    """With lines that are contiguous, and start on multiples of 16 bytes."""
    *pitches, step = tensor.stride()
    if step == 1 and (tensor.data_ptr() | sum(pitches) * tensor.itemsize) % 16 == 0:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


@functools.cache
def _pairs(device: torch.device) -> int:
    return int(torch.cuda.get_device_properties(device).multi_processor_count) // 2


def _large_product(
    rows: Tensor,
    weights: Sequence[Tensor],
    operands: Sequence[Tensor],
    widths: Sequence[int],
    types: Sequence[str],
    kernel: str,
    tile: int,
    along_k: bool,
) -> list[Tensor]:
    """The products are `rows @ weight`. The operands are their biases, then vectors, then matrices."""
    results, count = _results(rows, weights, operands, widths, types), len(rows)
    if count == 0:
        return results
    # The copies that `_aligned` may make must outlive the launch.
    panels = [_aligned(rows), *(_aligned(weight.t() if along_k else weight) for weight in weights)]
    tensors = [*map(_aligned, operands), *results]
    boxes = [_TILE_ROWS, *[tile // 2 if along_k else 32] * len(weights)]
    maps = [
        tensor_map(panel.data_ptr(), *panel.shape, panel.stride(0), box)
        for panel, box in zip(panels, boxes, strict=True)
    ]
    call = [count, *(word for tensor in tensors for word in (tensor.data_ptr(), tensor.stride(0) * tensor.itemsize))]
    units = math.ceil(count / (2 * _TILE_ROWS)) * math.ceil(weights[0].shape[1] / (tile // len(weights)))
    stages, threads = _TILES[tile]
    shared_bytes = stages * (_TILE_ROWS + tile) * 128 + _TILE_ROWS * (2 * tile + 16) + 16 * (stages + 1)
    arguments = [ctypes.create_string_buffer(b"".join(maps)), (ctypes.c_longlong * len(call))(*call)]
    launch(kernel, 2 * min(units, _pairs(rows.device)), threads, arguments, shared_bytes=shared_bytes)
    return results


_library.impl("large_product", _large_product, "CompositeExplicitAutograd")
torch.library.register_fake("kernsmith::large_product", _results, lib=_library)
