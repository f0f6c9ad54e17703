"""The code in a graph that Dynamo does not look into, and so does not guard.

An installed library's is taken to depend on its arguments and its version alone. The program's own may be edited, and may
read its options, with nobody the wiser.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from .changes.nodes import all_nodes, example

_PYTORCH = ("torch", "aten", "prim", "prims", "torch_attn", "quantized", "mkldnn", "_c10d_functional")


def version_of(target: Any) -> Any:
    """What tells one build of a node's function or operator from another."""
    if overloads := _overloads(target):
        return getattr(sys.modules.get(overloads[0].namespace), "__version__", None)
    return getattr(getattr(target, "__code__", None), "co_code", None)


def why_not_compiled(module: GraphModule) -> str | None:
    """Code of the program's own must not become part of what is stored."""
    for node in _calls(module):
        if "triton_kernel" in str(node.target):
            return "it launches Triton kernels of the program's own"
        has_tensors = node.all_input_nodes or example(node) is not None
        is_hidden = torch._dynamo.trace_rules.is_callable_allowed(node.target) and not _overloads(node.target)
        if has_tensors and is_hidden and _is_own(str(getattr(node.target, "__module__", "")).partition(".")[0]):
            return f"it hides {node.name} from Dynamo, with allow_in_graph"
        is_differentiated = any(getattr(value, "requires_grad", False) for value in pytree.tree_leaves(example(node)))
        for operator in _overloads(node.target):
            if _is_own(operator.namespace) and (is_differentiated or _is_decomposed(operator)):
                return f"the program's own operator {operator.name()} would be compiled into it"
    return None


def can_capture(module: GraphModule) -> bool:
    """A CUDA graph would never run an operator's Python again."""
    operators = (operator for node in _calls(module) for operator in _overloads(node.target))
    return not any(_is_own(operator.namespace) or torch.Tag.cudagraph_unsafe in operator.tags for operator in operators)


def _calls(module: GraphModule) -> Iterator[Node]:
    return (node for node in all_nodes(module) if node.op == "call_function")


def _overloads(target: Any) -> list[OpOverload]:
    if isinstance(target, OpOverloadPacket):
        return [getattr(target, name) for name in target.overloads()]
    return [target] if isinstance(target, OpOverload) else []


def _is_own(package: str) -> bool:
    """Libraries name their operators after their package."""
    folders = Path(getattr(sys.modules.get(package), "__file__", None) or "").parts
    return package not in _PYTORCH and not {"site-packages", "dist-packages"}.intersection(folders)


def _is_decomposed(operator: OpOverload) -> bool:
    """A `triton_op` is, by a rule for a dispatch mode."""
    rules = torch._library.simple_registry.singleton.find(operator.name()).torch_dispatch_rules
    has_rule = rules.find(torch._subclasses.functional_tensor.FunctionalTensorMode) is not None
    return has_rule or bool(operator._can_decompose())
