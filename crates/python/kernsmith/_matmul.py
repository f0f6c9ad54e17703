"""Matrix products on NumPy, PyTorch and CuPy arrays."""

import functools
import math
import os
import threading
import warnings
from typing import Any, Literal, TypeVar, cast

from ._frameworks import Framework, framework_of
from ._native import Kernels, Product, Tensor

Array = TypeVar("Array")
Origin = Literal["tuned", "predicted", "default", "vendor"]

_thread = threading.local()


def matmul(
    a: Array, b: Array, *, out: Array | None = None, tf32: bool = False, store: str | os.PathLike[str] | None = None
) -> Array:
    """Returns `a @ b`, for two NumPy, PyTorch or CuPy arrays of one floating-point type.

    Transposed, sliced and broadcast matrices are read where they lie. Only one whose rows and columns both have gaps,
    or run backwards, is copied. Nothing is tuned or compiled here: the CPU uses the tuned kernel, else a predicted or
    a default one. A GPU uses ours where it beat cuBLAS, on the framework's current stream, and else the framework's.

    `tf32` lets our GPU kernels cut float32 inputs to TF32. `store` names the results to use in place of the usual ones.
    """
    framework, shape = _check(a, b, out)
    with framework.on_device_of(a):
        if 0 in shape:
            return cast(Array, framework.empty(a, shape)) if out is None else out
        call = _Call(framework, a, b, out, tf32)
        _thread.origin = call.run(kernels_of(None if store is None else os.fspath(store)))
        if out is None:
            return cast(Array, call.result.reshape(shape))
        if call.is_in_place:
            framework.note_write(out)
        else:
            cast(Any, out)[...] = call.result.reshape(shape)
        return out


def problem(a: Array, b: Array, *, out: Array | None = None, tf32: bool = False) -> str:
    """Returns the problem that `matmul` computes for these arguments, to give to `tune`."""
    framework, shape = _check(a, b, out)
    if 0 in shape:
        raise ValueError(f"the product has shape {shape}, so there is nothing to tune")
    with framework.on_device_of(a):
        return _Call(framework, a, b, out, tf32).product.problem()


def last_origin() -> Origin | None:
    """Says where the kernel of this thread's last `matmul` came from."""
    return cast(Origin | None, getattr(_thread, "origin", None))


@functools.cache
def kernels_of(store: str | None) -> Kernels:
    kernels = Kernels(store)
    if kernels.warning:
        warnings.warn(kernels.warning, stacklevel=3)
    return kernels


def _check(a: Any, b: Any, out: Any) -> tuple[Framework, tuple[int, ...]]:
    """Returns the arrays' framework and the shape of their product."""
    arrays = (a, b) if out is None else (a, b, out)
    framework = framework_of(*arrays)
    if any(array.dtype != a.dtype for array in arrays):
        raise TypeError(f"expected one type, found {', '.join(str(array.dtype) for array in arrays)}")
    batch = _batch(a, b)
    if batch is None or a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[-2 if b.ndim > 1 else 0]:
        raise ValueError(f"cannot multiply shapes {tuple(a.shape)} and {tuple(b.shape)}")
    shape = (*batch, *a.shape[-2:-1], *(b.shape[-1:] if b.ndim > 1 else ()))
    if out is not None and tuple(out.shape) != shape:
        raise ValueError(f"out has shape {tuple(out.shape)}, and the product has {shape}")
    return framework, shape


def _batch(a: Any, b: Any) -> tuple[int, ...] | None:
    """The leading dimensions, broadcast. The frameworks' own functions are slow, and differ in what they raise."""
    rank = max(a.ndim, b.ndim)
    if rank <= 2:
        return ()
    pairs = list(zip(*(((1,) * (rank - x.ndim) + tuple(x.shape))[:-2] for x in (a, b)), strict=True))
    if any(left != right and 1 not in (left, right) for left, right in pairs):
        return None
    return tuple(right if left == 1 else left for left, right in pairs)


class _Call:
    """A checked product, with each operand as a matrix or a stack of them that a kernel can reach."""

    def __init__(self, framework: Framework, a: Any, b: Any, out: Any, tf32: bool) -> None:
        self.framework = framework
        batch = _batch(a, b) or ()
        self.a, left = self._reach(self._stack(a[None] if a.ndim == 1 else a, batch))
        self.b, right = self._reach(self._stack(b[:, None] if b.ndim == 1 else b, batch))
        shape = (*([math.prod(batch)] if batch else []), self.a.shape[-2], self.b.shape[-1])

        # Reshaping any other `out` might copy it.
        self.is_in_place = out is not None and (tuple(out.shape) == shape or framework.is_contiguous(out))
        if self.is_in_place:
            try:
                self.result = out if tuple(out.shape) == shape else out.reshape(shape)
                self.product = Product(left, right, framework.tensor(self.result), tf32)
            except BufferError:
                self.is_in_place = False
        if not self.is_in_place:
            self.result = framework.empty(a, shape)
            self.product = Product(left, right, framework.tensor(self.result), tf32)

    def _stack(self, array: Any, batch: tuple[int, ...]) -> Any:
        if array.ndim == 2 or len(batch) == 1:
            return array
        matrix = array.shape[-2:]
        return self.framework.module.broadcast_to(array, (*batch, *matrix)).reshape(math.prod(batch), *matrix)

    def _reach(self, array: Any) -> tuple[Any, Tensor]:
        try:
            return array, self.framework.tensor(array)
        except BufferError:
            array = self.framework.copy(array)
        try:
            return array, self.framework.tensor(array)
        except BufferError as error:
            raise TypeError(f"cannot multiply arrays of {array.dtype}: {error}") from None

    def run(self, kernels: Kernels) -> Origin:
        # The allocator may reuse scratch as soon as it is let go, which is safe only once the launch is queued.
        held = []

        def allocate(size: int) -> int:
            memory, address = self.framework.scratch(self.a, size)
            held.append(memory)
            return address

        origin = kernels.multiply(self.product, self.framework.stream(self.a), allocate)
        if origin is None:
            self.framework.module.matmul(self.a, self.b, out=self.result)
        return origin or "vendor"
