"""What differs between NumPy, PyTorch and CuPy. A framework is never imported here, only recognised."""

import contextlib
import sys
from typing import Any

from ._native import Tensor


class Framework:
    """NumPy, and whatever the others do as it does."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def on_device_of(self, array: Any) -> contextlib.AbstractContextManager[object]:
        """The other methods are called within this."""
        return contextlib.nullcontext()

    def empty(self, like: Any, shape: tuple[int, ...]) -> Any:
        return self.module.empty(shape, like.dtype)

    def copy(self, array: Any) -> Any:
        return array.copy(order="C")

    def is_contiguous(self, array: Any) -> bool:
        return bool(array.flags.c_contiguous)

    def tensor(self, array: Any) -> Tensor:
        """Raises `BufferError` if only a copy could be multiplied."""
        try:
            capsule = array.__dlpack__(max_version=(1, 0))
        except TypeError:
            # NumPy before 2.1 knows only the first form, which it refuses for a read-only array.
            capsule = array.__dlpack__()
        return Tensor(capsule)

    def stream(self, like: Any) -> int:
        return 0

    def scratch(self, like: Any, size: int) -> tuple[Any, int]:
        """Returns some bytes on the current stream, and their address."""
        memory = self.module.empty(size, "uint8")
        return memory, memory.ctypes.data

    def note_write(self, array: Any) -> None:
        """Tells the framework that we have changed one of its arrays."""


class _CuPy(Framework):
    def on_device_of(self, array: Any) -> contextlib.AbstractContextManager[object]:
        device: contextlib.AbstractContextManager[object] = self.module.cuda.Device(array.device.id)
        return device

    def tensor(self, array: Any) -> Tensor:
        # We launch on the framework's own current stream, so there is nothing to wait for.
        return Tensor(array.__dlpack__(stream=-1), managed_on=array.device.id)

    def stream(self, like: Any) -> int:
        return int(self.module.cuda.get_current_stream().ptr)

    def scratch(self, like: Any, size: int) -> tuple[Any, int]:
        memory = self.module.cuda.alloc(size)
        return memory, memory.ptr


class _Torch(Framework):
    def empty(self, like: Any, shape: tuple[int, ...]) -> Any:
        return like.new_empty(shape)

    def copy(self, array: Any) -> Any:
        return array.clone(memory_format=self.module.contiguous_format)

    def is_contiguous(self, array: Any) -> bool:
        return bool(array.is_contiguous())

    def tensor(self, array: Any) -> Tensor:
        if array.requires_grad and self.module.is_grad_enabled():
            raise ValueError("kernsmith.matmul has no gradient: use torch.no_grad(), or train under `kernsmith run`")
        if array.is_neg():
            raise BufferError("DLPack cannot say that a view is negated")
        return Tensor(self.module.utils.dlpack.to_dlpack(array.detach()))

    def stream(self, like: Any) -> int:
        return int(self.module.cuda.current_stream(like.device).cuda_stream) if like.is_cuda else 0

    def scratch(self, like: Any, size: int) -> tuple[Any, int]:
        memory = like.new_empty((size,), dtype=self.module.uint8)
        return memory, memory.data_ptr()

    def note_write(self, array: Any) -> None:
        # Otherwise a backward pass that had saved the array would silently use the new values.
        if not array.is_inference():
            self.module.autograd.graph.increment_version(array)


def framework_of(*arrays: object) -> Framework:
    for name, kind, framework in (
        ("numpy", "ndarray", Framework),
        ("torch", "Tensor", _Torch),
        ("cupy", "ndarray", _CuPy),
    ):
        module = sys.modules.get(name)
        if module and all(isinstance(array, getattr(module, kind)) for array in arrays):
            return framework(module)
    kinds = ", ".join(type(array).__name__ for array in arrays)
    raise TypeError(f"expected arrays that are all NumPy's, all PyTorch's or all CuPy's, found {kinds}")
