"""Matrix products on NumPy, PyTorch and CuPy arrays. A framework is never imported here, only recognised."""

import functools
import math
import os
import sys
import threading
import warnings
from typing import Any, Literal, TypeVar, cast

from ._native import Kernels

Array = TypeVar("Array")
Origin = Literal["tuned", "predicted", "default", "vendor"]

_thread = threading.local()


class _NumPy:
    """What differs between the frameworks."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def empty(self, like: Any, shape: tuple[int, ...]) -> Any:
        return self.module.empty(shape, like.dtype)

    def copy(self, array: Any) -> Any:
        return array.copy(order="C")

    def capsule(self, array: Any) -> object:
        try:
            return array.__dlpack__(max_version=(1, 0))
        except TypeError:
            # NumPy before 2.1 knows only the first form, which it refuses for a read-only array.
            return array.__dlpack__()

    def stream(self, like: Any) -> int:
        return 0

    def scratch(self, like: Any, size: int) -> tuple[Any, int]:
        raise NotImplementedError("the CPU's kernels bring their own scratch")


class _CuPy(_NumPy):
    def empty(self, like: Any, shape: tuple[int, ...]) -> Any:
        with like.device:
            return super().empty(like, shape)

    def capsule(self, array: Any) -> object:
        # We launch on the framework's own current stream, so there is nothing to wait for.
        with array.device:
            return array.__dlpack__(stream=-1)

    def stream(self, like: Any) -> int:
        with like.device:
            return int(self.module.cuda.get_current_stream().ptr)

    def scratch(self, like: Any, size: int) -> tuple[Any, int]:
        with like.device:
            memory = self.module.cuda.alloc(size)
        return memory, memory.ptr


class _Torch(_NumPy):
    def empty(self, like: Any, shape: tuple[int, ...]) -> Any:
        return like.new_empty(shape)

    def copy(self, array: Any) -> Any:
        return array.clone(memory_format=self.module.contiguous_format)

    def capsule(self, array: Any) -> object:
        if array.requires_grad and self.module.is_grad_enabled():
            raise ValueError("kernsmith.matmul has no gradient: use torch.no_grad(), or train under `kernsmith run`")
        if array.is_neg():
            raise BufferError("DLPack cannot say that a view is negated")
        return self.module.utils.dlpack.to_dlpack(array)

    def stream(self, like: Any) -> int:
        return int(self.module.cuda.current_stream(like.device).cuda_stream) if like.is_cuda else 0

    def scratch(self, like: Any, size: int) -> tuple[Any, int]:
        memory = like.new_empty(size, dtype=self.module.uint8)
        return memory, memory.data_ptr()


def _framework(*arrays: object) -> _NumPy:
    for name, kind, framework in (
        ("numpy", "ndarray", _NumPy),
        ("torch", "Tensor", _Torch),
        ("cupy", "ndarray", _CuPy),
    ):
        module = sys.modules.get(name)
        if module and all(isinstance(array, getattr(module, kind)) for array in arrays):
            return framework(module)
    kinds = ", ".join(type(array).__name__ for array in arrays)
    raise TypeError(f"expected arrays that are all NumPy's, all PyTorch's or all CuPy's, found {kinds}")


@functools.cache
def kernels_of(store: str | None) -> Kernels:
    kernels = Kernels(store)
    if kernels.warning:
        warnings.warn(kernels.warning, stacklevel=3)
    return kernels


def last_origin() -> Origin | None:
    """Says where the kernel of this thread's last `matmul` came from."""
    return cast(Origin | None, getattr(_thread, "origin", None))


def matmul(
    a: Array, b: Array, *, out: Array | None = None, tf32: bool = False, store: str | os.PathLike[str] | None = None
) -> Array:
    """Returns `a @ b`, for two NumPy, PyTorch or CuPy arrays of one floating-point type.

    Transposed, sliced and broadcast matrices are read where they lie. Only one whose rows and columns both have gaps,
    or run backwards, is copied. Nothing is tuned or compiled here: the CPU uses the tuned kernel, else a predicted or
    a default one. A GPU uses ours where it beat cuBLAS, on the framework's current stream, and else the framework's.

    `tf32` lets a GPU cut float32 inputs to TF32. `store` names the results to use in place of the usual ones.
    """
    left, right, given = cast(tuple[Any, Any, Any], (a, b, out))
    framework = _framework(a, b) if out is None else _framework(a, b, out)
    if left.dtype != right.dtype or (out is not None and given.dtype != left.dtype):
        raise TypeError(
            f"expected one type, found {', '.join(str(x.dtype) for x in (left, right, given) if x is not None)}"
        )
    if left.ndim == 0 or right.ndim == 0 or left.shape[-1] != right.shape[-2 if right.ndim > 1 else 0]:
        raise ValueError(f"cannot multiply shapes {tuple(left.shape)} and {tuple(right.shape)}")

    batch = (
        tuple(framework.module.broadcast_shapes(left.shape[:-2], right.shape[:-2]))
        if max(left.ndim, right.ndim) > 2
        else ()
    )
    shape = (*batch, *left.shape[-2:-1], *(right.shape[-1:] if right.ndim > 1 else ()))
    if out is not None and tuple(given.shape) != shape:
        raise ValueError(f"out has shape {tuple(given.shape)}, and the product has {shape}")

    if 0 in shape:
        return cast(Array, framework.empty(left, shape)) if out is None else out

    def stack(x: Any) -> Any:
        if x.ndim == 2 or (x.ndim == 3 and len(batch) == 1):
            return x
        return framework.module.broadcast_to(x, (*batch, *x.shape[-2:])).reshape(math.prod(batch), *x.shape[-2:])

    left, right = stack(left[None] if left.ndim == 1 else left), stack(right[:, None] if right.ndim == 1 else right)
    stacked = (*([math.prod(batch)] if batch else []), left.shape[-2], right.shape[-1])
    # Reshaping `out` might copy it, so only one of the right shape is written in place.
    target = given if out is not None and shape == stacked else framework.empty(left, stacked)
    result = _multiply(kernels_of(None if store is None else os.fspath(store)), framework, (left, right, target), tf32)
    if out is None:
        return cast(Array, result.reshape(shape))
    if result is not out:
        given[...] = result.reshape(shape)
    return out


def _multiply(kernels: Kernels, framework: _NumPy, operands: tuple[Any, Any, Any], tf32: bool) -> Any:
    """Returns the product, which is the last operand unless that cannot be written in place."""
    a, b, out = operands
    # The allocator may reuse scratch as soon as it is let go, which is safe only once the launch is queued.
    held = []

    def allocate(size: int) -> int:
        memory, address = framework.scratch(a, size)
        held.append(memory)
        return address

    def attempt() -> Origin | None:
        return kernels.multiply([framework.capsule(x) for x in (a, b, out)], tf32, framework.stream(a), allocate)

    try:
        origin = attempt()
    except BufferError:
        a, b, out = framework.copy(a), framework.copy(b), framework.empty(out, tuple(out.shape))
        try:
            origin = attempt()
        except BufferError as error:
            raise TypeError(f"cannot multiply arrays of {a.dtype}: {error}") from None
    _thread.origin = origin or "vendor"
    return out if origin else a @ b
