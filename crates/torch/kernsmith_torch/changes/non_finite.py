"""Lets a model's tests for infinities and NaNs see those that eager would make.

Inductor keeps f16 in f32 between two stores, so `isinf(x).any()` could pass a tensor that is stored as infinite. It also
takes `x * 0` for zero, and its attention gives zeros for a row that is all masked.
"""

import contextlib
import math
from collections.abc import Iterator
from unittest import mock

import torch
from torch.fx import GraphModule, Node

from .nodes import all_nodes, example, name_of

_TESTS = ("isnan", "isinf", "isfinite", "isposinf", "isneginf", "nan_to_num")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


@contextlib.contextmanager
def kept_if_tested(module: GraphModule) -> Iterator[None]:
    """While the graph is compiled. One without such a test keeps the shortcuts."""
    from torch._inductor import config
    from torch._inductor.codegen.cpp import CppKernel, CppVecOverrides

    with contextlib.ExitStack() as stack:
        if any(map(_is_test, all_nodes(module))):
            stack.enter_context(config.patch(joint_graph_constant_folding=False, pattern_matcher=False))
        if needs_rounding(module):
            stack.enter_context(config.patch(emulate_precision_casts=True))
            # In PyTorch 2.10 and 2.11 this takes the rounding out again.
            stack.enter_context(mock.patch.object(CppKernel, "cache_dtype_convert", lambda *_: None))
            if torch.__version__ < "2.11":
                # Its vector code misspells an argument that it does not use.
                cast = CppVecOverrides.to_dtype
                tolerant = staticmethod(lambda *args, use_compute_types=True, **named: cast(*args, **named))
                stack.enter_context(mock.patch.object(CppVecOverrides, "to_dtype", tolerant))
        yield


def needs_rounding(module: GraphModule) -> bool:
    """Whether each result must be rounded as in eager. bf16 need not be, since it has the range of f32."""
    nodes = list(all_nodes(module))
    return any(map(_is_test, nodes)) and any(getattr(example(node), "dtype", None) is torch.float16 for node in nodes)


def _is_test(node: Node) -> bool:
    name = name_of(node).removesuffix("_") if node.op.startswith("call") else ""
    return name in _TESTS or (name in _COMPARISONS and any(arg in (math.inf, -math.inf) for arg in node.args))
