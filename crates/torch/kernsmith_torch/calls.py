"""One call of a module: its tensors, their sizes, and everything else that decides what it computes."""

import contextlib
import copy
import hashlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

_SCALARS = frozenset({type(None), bool, int, float, str, torch.dtype, torch.device})
_DEEPEST = 8


class StandIn(Tensor):
    """A tensor that becomes a plain one when it is used."""


def digest(value: object) -> str:
    """A name for a value whose `repr` is the same in every process."""
    return hashlib.blake2b(repr(value).encode(), digest_size=12).hexdigest()


def walk(value: Any, tensors: list[Tensor], holders: list[Any] | None = None, depth: int = 0) -> Any:
    """The form of a value, which is all but its tensors' sizes and contents.

    Its tensors are appended to `tensors`, and the lists and dictionaries that hold them to `holders`.
    """
    kind = type(value)
    if kind in _SCALARS:
        return value.type if kind is torch.device else value
    if isinstance(value, Tensor):
        is_plain = kind in (Tensor, torch.nn.Parameter) or isinstance(value, StandIn)
        if not is_plain or value.layout is not torch.strided or value.is_nested:
            return kind.__name__
        tensors.append(value)
        return (value.dtype, value.is_cuda, value.requires_grad, value.dim())
    if depth == _DEEPEST or callable(value):
        return kind.__name__
    if not isinstance(value, (list, tuple, dict)):
        value = getattr(value, "__dict__", {})
    if holders is not None and not isinstance(value, tuple):
        holders.append(value)
    if isinstance(value, dict):
        return (kind.__name__, *[(str(key), walk(item, tensors, holders, depth + 1)) for key, item in value.items()])
    return (kind.__name__, *[walk(item, tensors, holders, depth + 1) for item in value])


class Call:
    def __init__(self, module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.module, self.args, self.kwargs = module, args, kwargs
        self.tensors: list[Tensor] = []
        self.form = (module.training, _settings(), walk((args, kwargs), self.tensors))
        self.sizes = tuple([size for tensor in self.tensors for size in tensor.shape])

    def with_kwargs(self, kwargs: dict[str, Any]) -> "Call":
        """The call with further arguments that are known not to vary, and so are not looked at."""
        call = copy.copy(self)
        call.kwargs = kwargs
        return call

    def plain(self) -> Any:
        """Runs it as PyTorch would."""
        return self.module._call_impl(*self.args, **self.kwargs)


def _settings() -> tuple[Any, ...]:
    """PyTorch's switches that choose kernels or precision."""
    c = torch._C
    return (
        Modes.current(),
        c._get_fp32_precision_getter("cuda", "matmul"),
        c._get_fp32_precision_getter("cuda", "conv"),
        c._get_fp32_precision_getter("mkldnn", "matmul"),
        c._get_deterministic_algorithms(),
        c._get_cudnn_enabled(),
        c._get_cudnn_deterministic(),
        c._get_flash_sdp_enabled(),
        c._get_mem_efficient_sdp_enabled(),
        c._get_cudnn_sdp_enabled(),
        torch.get_default_dtype(),
    )


class Modes(tuple[Any, ...]):
    """The calling thread's gradient mode, and the type that autocast uses on the CPU and on CUDA."""

    @staticmethod
    def current() -> "Modes":
        casts = [torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) for kind in ("cpu", "cuda")]
        return Modes((torch.is_inference_mode_enabled(), torch.is_grad_enabled(), *casts))

    def without_autocast(self) -> "Modes":
        return Modes((*self[:2], False, False))

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            # Entering inference mode, even to turn it off, sets the gradient mode too.
            stack.enter_context(torch.inference_mode(self[0]))
            stack.enter_context(torch.set_grad_enabled(self[1]))
            for kind, dtype in zip(("cpu", "cuda"), self[2:], strict=True):
                if dtype or torch.is_autocast_enabled(kind):
                    stack.enter_context(torch.autocast(kind, dtype or None, enabled=bool(dtype)))
            yield


def is_watched() -> bool:
    """Whether something but Dynamo traces, transforms or observes this thread's operators, and so must meet PyTorch's own."""
    c, hooks = torch._C, torch.nn.modules.module
    return bool(
        c._get_tracing_state()
        or c._len_torch_dispatch_stack()
        or c._functorch.peek_interpreter_stack()
        or c._autograd._top_saved_tensors_default_hooks(False)
        or torch.is_anomaly_enabled()
        or torch.autograd.forward_ad._current_level >= 0
        or hooks._global_forward_hooks
        or hooks._global_forward_pre_hooks
        or hooks._global_backward_hooks
        or hooks._global_backward_pre_hooks
        or (c._len_torch_function_stack() and _has_function_mode())
        or (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())
    )


def _has_function_mode() -> bool:
    """A default device is such a mode too, but a harmless one."""
    return any(type(mode).__name__ != "DeviceContext" for mode in torch.overrides._get_current_function_mode_stack())
