"""Compiling a graph with Inductor into a folder, and loading it from there.

The folder is Inductor's whole cache for the graph: its code, the objects built from it, and the launch settings that
its first run chose. So loading compiles and tunes nothing, and reads nothing from a shared temporary folder.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.fx import GraphModule

from .. import kernels, quiet, unused_gpu
from ..kernels import large_product, operators  # noqa: F401
from . import input_checks, instruction_sets, non_finite  # noqa: F401
from .nodes import all_nodes

_INDUCTOR = {
    # PyTorch's own random operators draw the numbers that the plain program draws.
    "fallback_random": True,
    "shape_padding": False,
    "triton.autotune_at_compile_time": False,
    "triton.cudagraphs": False,
    "freezing": False,
    # A token's sum over eight experts is slow as a reduction.
    "unroll_reductions_threshold": 9,
}
_AUTOGRAD = {
    "force_non_lazy_backward_lowering": True,
    "backward_pass_autocast": "off",
}
_VARIABLES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")


@contextlib.contextmanager
def _working_in(folder: Path) -> Iterator[None]:
    if any(map(str.isspace, str(folder))):
        # Inductor does not quote paths for its compiler. The descriptor stays open, since code is read lazily.
        folder.mkdir(parents=True, exist_ok=True)
        folder = Path(f"/proc/{os.getpid()}/fd/{os.open(folder, os.O_PATH)}")
    before = {name: os.environ.get(name) for name in _VARIABLES}
    os.environ.update(zip(_VARIABLES, (str(folder), str(folder / "triton")), strict=True))
    try:
        with quiet.compiler(), instruction_sets.remembered(folder):
            yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextlib.contextmanager
def _precompiling_headers(is_wanted: bool) -> Iterator[None]:
    """Inductor's own switch stays on, since a kernel's key depends on it, and loading would build each one again."""
    from torch._inductor import codecache, config

    precompile = (
        codecache._precompile_header if is_wanted and config.cpp_cache_precompile_headers else lambda *_, **__: None
    )
    with (
        config.patch(cpp_cache_precompile_headers=True),
        mock.patch.object(codecache, "_precompile_header", precompile),
    ):
        yield


def build(module: GraphModule, folder: Path, key: str, channels_last: bool, **passes: Any) -> str | None:
    """Compiles and saves a graph. Returns the condition on its varying sizes under which the code is right.

    `passes` are named as in Inductor's settings.
    """
    from torch._inductor.codecache import CppPythonBindingsCodeCache
    from torch._subclasses import FakeTensorMode

    # A kernel that this process has built for another folder would be missing from this one.
    CppPythonBindingsCodeCache.cache_clear()
    # Each would put a line of the program's source, with its comment and its path, into what is stored.
    for node in all_nodes(module):
        node.meta.pop("stack_trace", None)
    examples = [node.meta["example_value"] for node in module.graph.find_nodes(op="placeholder")]
    sizes = [value for value in examples if isinstance(value, torch.SymInt)]
    shapes = next(value.fake_mode for value in examples if isinstance(value, Tensor)).shape_env
    # Dynamo has closed its list of guards, to which Inductor must be able to add.
    shapes.frozen = False
    with quiet.compiler(), FakeTensorMode(shape_env=shapes) as fake_mode:
        inputs = [_blank_like(value) if isinstance(value, Tensor) else value for value in examples]
    options = {**_INDUCTOR, **passes, "force_layout_optimization": channels_last, "layout_optimization": channels_last}
    is_training = torch.is_grad_enabled() and any(getattr(value, "requires_grad", False) for value in inputs)
    with (
        _working_in(folder),
        _precompiling_headers(True),
        torch._functorch.config.patch(_AUTOGRAD),
        _saving_any_graph(),
        non_finite.kept_if_tested(module),
        unused_gpu.out_of_cache_keys(),
        torch._guards.tracing(torch._guards.TracingContext(fake_mode)),
        _without_atomic_sums() if is_training else contextlib.nullcontext(),
    ):
        compiled = torch._inductor.standalone_compile(
            module, inputs, dynamic_shapes="from_tracing_context", options={"config_patches": options}, aot=True
        )
        compiled.save(path=str(folder / f"{key}.graph"))
    instruction_sets.save(folder)
    guard: str | None = shapes.produce_guards_expression(sizes, guards=shapes.get_pruned_guards(sizes))
    return guard


def _saving_any_graph() -> Any:
    """A graph for which PyTorch has no cache key can be saved all the same, since it is found by a key of our own."""
    if hasattr(torch._functorch.config, "bypass_autograd_cache_key"):
        return torch._functorch.config.patch(bypass_autograd_cache_key=True)
    # The same switch in PyTorch 2.10.
    return torch._dynamo.config.patch(enable_aot_compile=True)


def _blank_like(value: Tensor) -> Tensor:
    blank = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=value.device)
    return blank.requires_grad_(value.requires_grad)


@contextlib.contextmanager
def _without_atomic_sums() -> Iterator[None]:
    """Inductor sums the gradients of embeddings and of indexing with atomics, whose bits differ from run to run."""
    from torch._inductor import decomposition, graph

    lower = graph.GraphLowering.run

    def lower_repeatably(*args: Any) -> Any:
        was, warns = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
        torch._C._set_deterministic_algorithms(True, warn_only=True)
        try:
            return lower(*args)
        finally:
            torch._C._set_deterministic_algorithms(was, warn_only=warns)

    embedding = torch.ops.aten.embedding_dense_backward.default
    with mock.patch.object(graph.GraphLowering, "run", lower_repeatably), mock.patch.dict(decomposition.decompositions):
        decomposition.decompositions.pop(embedding, None)
        if embedding not in torch._inductor.lowering.lowerings:
            torch._inductor.lowering.make_fallback(embedding, warn=False, override_decomp=True)
        yield


def guard_holds(guard: str | None, sizes: Sequence[int]) -> bool:
    from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP

    return guard is None or bool(eval(guard, SYMPY_INTERP, {"L": {f"t{i}": size for i, size in enumerate(sizes)}}))


def _moving_kernels() -> Any:
    """A saved GPU kernel looks for its launch settings, and writes them, in the folder that it was compiled in."""
    from torch._inductor.triton_bundler import TritonBundler

    load_kernels = TritonBundler.load_autotuners

    def moved(path: str) -> str:
        return os.path.join(os.environ[_VARIABLES[0]], *Path(path).parts[-2:])

    def load_moved(saved: Sequence[Any] | None) -> Any:
        for kernel in (entry.kernel for entry in saved or ()):
            kernel.filename = kernel.filename and moved(kernel.filename)
            cache = getattr(kernel.save_cache_hook, "__self__", None)
            if cache and cache.local_cache:
                cache.local_cache = (cache.local_cache[0], moved(cache.local_cache[1]))
        return load_kernels(saved)

    return mock.patch.object(TritonBundler, "load_autotuners", load_moved)


def load(folder: Path, key: str) -> Callable[..., Sequence[Any]]:
    from torch._inductor import CompiledArtifact, config

    kernels.find_in(folder)
    # Neither a pool of compilers nor a precompiled header is needed for code that is already built.
    with _working_in(folder), _moving_kernels(), config.patch(compile_threads=1), _precompiling_headers(False):
        function: Callable[..., Sequence[Any]] = CompiledArtifact.load(path=str(folder / f"{key}.graph"))
    return function
