"""What a module is made of. Changes are stored under this, and never under a name that a user chose."""

import collections
import functools
import itertools
import platform
import sys
from typing import Any

import torch
from torch.nn import Module

from .calls import digest

_CONTAINERS = (torch.nn.ModuleList, torch.nn.ModuleDict, torch.nn.Sequential)
# Transformers' own hooks, which may be traced. With one it collects hidden states and attention weights, from the first
# call that asks for them on. Gradient checkpointing adds the other.
COLLECTING = "transformers.utils.output_capturing.output_capturing_hook"
CHECKPOINTING = "transformers.modeling_utils.make_inputs_require_grads"


def class_name(kind: type) -> str:
    """Without the module, which is `__main__` in one run and the file's name in the next."""
    return kind.__qualname__


def layout(module: Module) -> str:
    """The classes, their code, and the shapes of the weights."""
    parts = list(module.modules())
    kinds: dict[Any, None] = dict.fromkeys(map(type, parts))
    code = [getattr(getattr(kind.forward, "__code__", None), "co_code", None) for kind in kinds]
    shapes = [tuple(weight.shape) for weight in module.parameters() if not torch.nn.parameter.is_lazy(weight)]
    return digest(([class_name(type(part)) for part in parts], code, shapes))


def state(module: Module) -> str:
    """What can differ between calls of one layout: types, devices, frozen weights, modes and hooks."""
    weights = [(weight.dtype, weight.device.type, weight.requires_grad) for weight in module.parameters()]
    return digest((weights, [(part.training, has_hooks(part, besides=(COLLECTING,))) for part in module.modules()]))


def has_hooks(module: Module, besides: tuple[str, ...] = ()) -> bool:
    """`besides` names forward hooks that do not count, with their modules."""
    if module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks:
        return True
    hooks = module._forward_hooks.values()
    return any(f"{getattr(hook, '__module__', '')}.{getattr(hook, '__name__', '')}" not in besides for hook in hooks)


def is_compiled(module: Module) -> bool:
    """Whether the program compiles any part of it by itself."""
    return any(
        hasattr(part, "_orig_mod")
        or isinstance(part, torch.jit.ScriptModule)
        or part.__dict__.get("_compiled_call_impl") is not None
        or hasattr(getattr(part, "forward", None), "_torchdynamo_inline")
        for part in module.modules()
    )


def talks_to_other_ranks(module: Module) -> bool:
    """Such a module would hang if one rank called it alone."""
    is_sharded = any(type(weight).__name__ in ("DTensor", "FlatParameter") for weight in module.parameters())
    return is_sharded or any(isinstance(part, torch.nn.SyncBatchNorm) for part in module.modules())


def repeated_blocks(module: Module) -> list[Module]:
    """The outermost parts that have parts of their own, and share their class with a sibling."""
    children = list(module.children())
    counts = collections.Counter(map(type, children))
    blocks = []
    for child in children:
        is_repeated = isinstance(module, _CONTAINERS) and counts[type(child)] > 1
        if is_repeated and not isinstance(child, _CONTAINERS[:2]) and next(child.children(), None) is not None:
            blocks.append(child)
        else:
            blocks += repeated_blocks(child)
    return blocks


def device_of(module: Module, tensors: list[torch.Tensor]) -> torch.device:
    devices = [tensor.device for tensor in itertools.chain(module.parameters(), tensors)]
    return next((device for device in devices if device.type != "cpu"), torch.device("cpu"))


def device_name(device: torch.device) -> str:
    """Code compiled for a processor has its instruction set and its number of threads built in."""
    if device.type == "cuda":
        return str(torch.cuda.get_device_name(device))
    if device.type != "cpu":
        return str(device.type)
    threads = torch.get_num_threads()
    return f"{_processor()}, {threads} thread{'s' * (threads != 1)}"


@functools.cache
def _processor() -> str:
    with open("/proc/cpuinfo", encoding="utf-8") as file:
        names = (line.partition(":")[2].strip() for line in file if line.startswith("model name"))
        return f"{next(names, platform.machine())} {torch.backends.cpu.get_cpu_capability()}"


def software() -> str:
    return f"PyTorch {torch.__version__}, Python {sys.version_info.major}.{sys.version_info.minor}"
