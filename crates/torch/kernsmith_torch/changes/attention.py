"""Keeps attention on its fastest back end.

Eager code looks at a mask, and passes none if it hides nothing or only the future. Code that knows it is being traced
cannot look, and always passes the mask, which rules out the fastest kernels. This change looks again.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from . import checkpoints
from .nodes import allow_other_strides, copy_of, example, is_unedited, name_of, needs_its_strides, with_subgraphs

FULL, CAUSAL = "full", "causal"
_ARGUMENTS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")


def _calls(module: GraphModule) -> list[tuple[Node, dict[str, Any]]]:
    nodes = (node for node in module.graph.nodes if node.target is torch._C._nn.scaled_dot_product_attention)
    return [(node, {**dict(zip(_ARGUMENTS, node.args, strict=False)), **node.kwargs}) for node in nodes]


def _masked_calls(module: GraphModule) -> Iterator[tuple[Node, dict[str, Any], Node]]:
    """Also those in checkpoints, each with the node of this graph that is its mask."""
    for node, arguments in _calls(module):
        if arguments.get("attn_mask") and not arguments.get("is_causal"):
            yield node, arguments, arguments["attn_mask"]
    for call, body in checkpoints.calls_in(module):
        given = dict(zip(body.graph.find_nodes(op="placeholder"), call.args[1:], strict=True))
        yield from ((node, arguments, given[mask]) for node, arguments, mask in _masked_calls(body) if mask in given)


def _ancestors(nodes: Sequence[Node]) -> set[Node]:
    found, unvisited = set(), list(nodes)
    while unvisited:
        if (node := unvisited.pop()) not in found:
            found.add(node)
            unvisited += node.all_input_nodes
    return found


def _can_be_computed_first(node: Node) -> bool:
    """Whether it costs little, and has the same value before the rest of the graph runs."""
    value = node.meta.get("example_value")
    if node.op == "get_attr" or any(word in str(node.target) for word in ("rand", "bernoulli", "dropout", "vmap")):
        return False
    if not isinstance(value, Tensor):
        return True
    is_weight = value.requires_grad or isinstance(value, torch.nn.Parameter)
    return not is_weight and is_unedited(node)


def candidates(module: GraphModule) -> list[str]:
    """The positions of the masks that can be looked at before the graph runs."""
    masks = {mask for _, _, mask in _masked_calls(module)}
    return [
        str(position)
        for position, node in enumerate(module.graph.nodes)
        if node in masks and all(map(_can_be_computed_first, _ancestors([node])))
    ]


def kind_of(mask: Tensor) -> str | None:
    if mask.dtype is not torch.bool:
        visible = mask == 0
        if not (visible | (mask <= torch.finfo(mask.dtype).min)).all():
            return None
        mask = visible
    if mask.dim() >= 2 and mask.shape[-2] == mask.shape[-1] > 1:
        past = torch.ones(mask.shape[-2:], dtype=torch.bool, device=mask.device).tril()
        if (mask == past).all():
            return CAUSAL
    return FULL if mask.all() else None


class MaskCheck:
    """Computes some of a graph's masks, and nothing else."""

    def __init__(self, module: GraphModule, kinds: dict[str, str]) -> None:
        self.expected = list(kinds.values())
        self._known: dict[tuple[int, ...], bool] = {}
        nodes = list(module.graph.nodes)
        masks = [nodes[int(position)] for position in kinds]
        needed, graph = _ancestors(masks), torch.fx.Graph()
        copies: dict[Node, Node] = {}
        for node in (node for node in nodes if node in needed):
            copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output([copies[mask] for mask in masks])
        self._compute = GraphModule(module, graph).forward
        inputs = module.graph.find_nodes(op="placeholder")
        self._used = [index for index, node in enumerate(inputs) if node in needed]
        self._reads_data = any(isinstance(inputs[index].meta["example_value"], Tensor) for index in self._used)

    def kinds(self, inputs: Sequence[Any]) -> list[str | None]:
        return [kind_of(mask) for mask in self._compute(*[inputs[index] for index in self._used])]

    def holds(self, inputs: Sequence[Any], sizes: tuple[int, ...]) -> bool:
        if self._reads_data or sizes not in self._known:
            self._known[sizes] = self.kinds(inputs) == self.expected
        return self._known[sizes]


def without_masks(module: GraphModule, kinds: dict[str, str]) -> GraphModule:
    module = copy_of(module)
    nodes = list(module.graph.nodes)
    kind_by_node = {nodes[int(position)]: kind for position, kind in kinds.items()}
    for node, arguments, mask in _masked_calls(module):
        kind = kind_by_node.get(mask)
        if kind is None:
            continue
        arguments.update(attn_mask=None, is_causal=kind == CAUSAL)
        key, value = _before_repeating_heads(arguments["key"]), _before_repeating_heads(arguments["value"])
        if key and value:
            arguments.update(key=key, value=value, enable_gqa=True)
        node.args = tuple(arguments.pop(name) for name in _ARGUMENTS[:3])
        node.kwargs = arguments
    for part in with_subgraphs(module):
        part.recompile()
    return module


def drop_copies(module: GraphModule) -> int:
    """Edits the graph, so that attention reads its heads as the products left them. Returns the copies that it spared."""
    count = 0
    for node, arguments in _calls(module):
        for part in (arguments[name] for name in _ARGUMENTS[:3]):
            if part.target != "contiguous" or len(part.users) > 1 or not is_unedited(part.args[0]):
                continue
            source = example(part.args[0])
            # The fused kernels need rows without gaps, at multiples of 16 bytes.
            *outer, inner = source.stride()
            is_aligned = all(stride % 8 == 0 for stride in (*outer, source.storage_offset()) if isinstance(stride, int))
            if source is not example(part) and str(inner) == "1" and is_aligned and not needs_its_strides(node):
                node.replace_input_with(part, part.args[0])
                allow_other_strides(node)
                count += 1
    module.recompile()
    return count


def share_heads(module: GraphModule) -> int:
    """Edits the graph, so that a single query reads a cache's heads where they are, and not from a copy for each."""
    count = 0
    for node, arguments in _calls(module):
        key, value = _before_repeating_heads(arguments["key"]), _before_repeating_heads(arguments["value"])
        arguments.update(key=key, value=value, enable_gqa=True)
        if key and value and _decodes_in_one_kernel(arguments):
            node.args = tuple(arguments.pop(name) for name in _ARGUMENTS[:3])
            node.kwargs = arguments
            count += 1
    module.recompile()
    return count


def _decodes_in_one_kernel(arguments: dict[str, Any]) -> bool:
    """Not every back end shares heads under a mask."""
    examples = torch.fx.map_arg(arguments, lambda node: node.meta["example_value"])
    tensors = {name: value for name, value in examples.items() if isinstance(value, Tensor)}
    is_fixed = all(isinstance(size, int) for tensor in tensors.values() for size in tensor.shape)
    if not is_fixed or tensors["query"].shape[-2] != 1:
        return False
    blanks = {name: torch.empty(t.shape, dtype=t.dtype, device=t.device) for name, t in tensors.items()}
    return bool(torch._fused_sdp_choice(**{**examples, **blanks}) > int(torch.nn.attention.SDPBackend.MATH))


def _before_repeating_heads(node: Node) -> Node | None:
    """The `x` of `x[:, :, None].expand(b, heads, n, length, size).reshape(b, heads * n, length, size)`.

    Without a mask, the fast kernels share a head among queries by themselves.
    """
    chain = [node]
    while len(chain) < 4 and chain[-1].args and isinstance(chain[-1].args[0], Node):
        chain.append(chain[-1].args[0])
    names = [name_of(link) for link in chain[:3]]
    if len(chain) < 4 or names[:2] != ["reshape", "expand"] or names[2] not in ("getitem", "unsqueeze"):
        return None
    repeated, _, spread, source = (link.meta["example_value"] for link in chain)
    if source.dim() != 4 or repeated.dim() != 4:
        return None
    # As text, since comparing sizes that vary would add to Dynamo's guards.
    was, now = ([str(size) for size in value.shape] for value in (source, repeated))
    adds_an_axis = [str(size) for size in spread.shape] == [*was[:2], "1", *was[2:]]
    return chain[3] if adds_an_axis and (was[0], was[2:]) == (now[0], now[2:]) else None
