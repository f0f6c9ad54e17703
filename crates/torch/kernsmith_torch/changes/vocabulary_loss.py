"""Computes a wide layer and the cross-entropy of its logits a chunk of rows at a time, gradients included.

A graph that also returns the logits returns what they are made of instead. See `deferred.py`.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from .. import kernels
from ..kernels.operators import LONGEST_ROW_BYTES, loss_team
from .loss import calls_in
from .nodes import example, is_unedited, name_of, traced_size

# With fewer classes, the logits are small beside a model's other activations.
FEWEST_CLASSES = 8192
# Fusing copies the weights and keeps their gradient in f32, which only larger logits repay.
_LEAST_LOGITS_PER_WEIGHT = 2
_ALIGNMENT = 64
_ARGUMENTS = ("input", "target", "weight", "size_average", "ignore_index", "reduce", "reduction", "label_smoothing")
_RESHAPES = ("view", "reshape", "flatten", "contiguous", "float", "to")
# A gradient for a logit is within 1. In f16 it is scaled up, or that of an unlikely class would round to zero.
_F16_SCALE = 2.0**15


@dataclass(frozen=True)
class Loss:
    classes: int
    ignored: int
    smoothing: float
    reduction: str
    kernel: str

    @staticmethod
    def of(folder: Path, like: Tensor, classes: int, ignored: int, smoothing: float, reduction: str) -> "Loss":
        kernel = ""
        if like.is_cuda:
            pitch = classes + -classes % _ALIGNMENT
            cluster, threads = loss_team(pitch * like.element_size())
            constants = {"CLUSTER": cluster, "THREADS": threads, "CLASSES": classes, "PITCH": pitch}
            kernel = kernels.build(folder, "cross_entropy", like, {**constants, "IS_SMOOTHED": smoothing > 0})
        return Loss(classes, ignored, smoothing, reduction, kernel)

    def of_rows(self, operands: Any, scales: Tensor, wanted: Any) -> list[Tensor]:
        rows, weight, bias, targets = operands
        if extra := -self.classes % _ALIGNMENT:
            weight = torch.constant_pad_nd(weight, (0, 0, 0, extra))
            bias = None if bias is None else torch.constant_pad_nd(bias, (0, extra))
        losses, for_rows, *for_layer = torch.ops.kernsmith.vocabulary_loss(
            rows, weight, bias, targets, scales, self.classes, self.ignored, self.smoothing, wanted, self.kernel
        )
        return [losses, for_rows, *(gradient[: self.classes] for gradient in for_layer)]


class _Function(torch.autograd.Function):
    """A sum's gradients are found with it, and scaled later. Unreduced losses each have a gradient of their own, and so
    take the product a second time."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, loss: Loss) -> Tensor:
        ctx.loss, ctx.dtype = loss, rows.dtype
        operands, scale = (rows, weight, bias, targets), _F16_SCALE if rows.dtype is torch.float16 else 1.0
        wanted = [wants and loss.reduction != "none" for wants in ctx.needs_input_grad[:3]]
        losses, *gradients = loss.of_rows(operands, torch.full_like(targets, scale, dtype=torch.float32), wanted)
        if loss.reduction == "none":
            ctx.save_for_backward(*operands)
            return losses
        count = (targets != loss.ignored).sum() if loss.reduction == "mean" else losses.new_ones(())
        # If every target is ignored, the mean is NaN and its gradients are zero.
        ctx.save_for_backward(count.clamp(min=1) * scale, *gradients)
        return losses.sum() / count

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad[:3]
        if ctx.loss.reduction == "none":
            factor, (_, *gradients) = 1, ctx.loss.of_rows(ctx.saved_tensors, incoming, wanted)
        else:
            divisor, *gradients = ctx.saved_tensors
            factor = incoming / divisor
        pairs = zip(gradients, wanted, strict=True)
        return *((gradient * factor).to(ctx.dtype) if wants else None for gradient, wants in pairs), None, None


def vocabulary_loss(rows: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, fields: Any) -> Tensor:
    loss = Loss(*fields)
    result: Tensor = _Function.apply(rows.reshape(-1, rows.shape[-1]), weight, bias, targets.reshape(-1), loss)
    return result.view(targets.shape) if loss.reduction == "none" else result


def fuse(module: GraphModule, folder: Path, flowing: list[int], may_defer: bool) -> tuple[int, list[int]]:
    """Edits the graph. Returns the number of losses fused, and the positions of the outputs that are now deferred."""
    graph, output, count = module.graph, module.graph.output_node(), 0
    deferred: list[int] = []
    for node in calls_in(module):
        arguments = {**dict(zip(_ARGUMENTS, node.args, strict=False)), **node.kwargs}
        chain = _from_layer(arguments)
        if chain is None:
            continue
        layer, results = chain[0], list(output.args[0])
        shown = _leaving(layer, node)
        positions = [position for position, result in enumerate(results) if result in (shown or ())]
        if shown is None or len(positions) > may_defer or set(positions) & set(flowing):
            continue
        like = example(layer)
        options = arguments.get("ignore_index", -100), arguments.get("label_smoothing", 0.0)
        loss = Loss.of(folder, like, like.shape[-1], *options, arguments.get("reduction", "mean"))
        with graph.inserting_before(layer):
            # They are read later than by the layer.
            rows, weight, bias = (
                part and graph.call_method("to", (part, like.dtype), {"copy": not is_unedited(part)})
                for part in (*layer.args, None)[:3]
            )
        with graph.inserting_before(node):
            chosen = rows
            for link in chain:
                if name_of(link) == "getitem":
                    chosen = graph.call_function(link.target, (chosen, link.args[1]))
            fused = graph.call_function(
                vocabulary_loss, (chosen, weight, bias, arguments["target"], tuple(vars(loss).values()))
            )
            fused = graph.call_method("to", (fused, example(node).dtype))
        fused.meta = node.meta
        node.replace_all_uses_with(fused)
        graph.erase_node(node)
        for position in positions:
            with graph.inserting_before(output):
                if example(results[position]).dim() == 2:
                    rows = graph.call_method("flatten", (rows, 0, -2))
                # Copies, since the program may read the logits after its optimizer has changed the weights.
                copies = [
                    part and graph.call_method("clone", (graph.call_method("detach", (part,)),))
                    for part in (rows, weight, bias)
                ]
            results = [*output.args[0], *copies[1:]]
            results[position] = copies[0]
            output.args = (tuple(results),)
        _erase(layer)
        count, deferred = count + 1, deferred + positions
    module.recompile()
    return count, deferred


def _sizes(node: Any) -> list[str]:
    """As text, since comparing sizes that vary would add to Dynamo's guards."""
    return [str(size) for size in example(node).shape]


def _from_layer(arguments: dict[str, Any]) -> list[Node] | None:
    """The nodes from a wide linear layer to a plain cross-entropy, if they only choose rows and arrange them."""
    logits, targets = arguments["input"], example(arguments["target"])
    options = [value for name, value in arguments.items() if name not in ("input", "target")]
    if any(isinstance(value, Node) for value in options) or targets.dtype is not torch.int64:
        return None
    if any(arguments.get(name) is not None for name in ("size_average", "reduce")):
        return None
    chain = [logits]
    if example(logits).dim() != 2:
        moves_classes = (name_of(logits), logits.args[1:]) in (("transpose", (1, 2)), ("permute", (0, 2, 1)))
        if not moves_classes or example(logits).dim() != 3:
            return None
        chain.insert(0, logits.args[0])
    while _keeps_rows(chain[0]):
        chain.insert(0, chain[0].args[0])
    if _chooses_rows(chain[0]):
        chain.insert(0, chain[0].args[0])
        while _keeps_rows(chain[0]) and _sizes(chain[0]) == _sizes(chain[0].args[0]):
            chain.insert(0, chain[0].args[0])
    layer = chain[0]
    if layer.target is not torch._C._nn.linear or layer.kwargs or not example(layer).requires_grad:
        return None
    like, classes = example(layer), example(layer).shape[-1]
    is_supported = (like.dtype is torch.float32 and like.is_cpu) or (
        like.dtype in (torch.float32, *kernels.HALVES) and kernels.run_on(like.device)
    )
    is_supported = is_supported and isinstance(classes, int) and classes * like.element_size() <= LONGEST_ROW_BYTES
    weights = max(traced_size(example(layer.args[1]).numel()), 1)
    is_large = traced_size(example(logits).numel()) >= _LEAST_LOGITS_PER_WEIGHT * weights
    return chain if is_supported and classes >= FEWEST_CLASSES and is_large else None


def _keeps_rows(node: Node) -> bool:
    """Whether it has the same rows in the same order, in the same type or in f32."""
    if name_of(node) not in _RESHAPES or not node.args or not isinstance(example(node.args[0]), Tensor):
        return False
    before, after = example(node.args[0]), example(node)
    is_same_kind = after.device == before.device and after.dtype in (before.dtype, torch.float32)
    keeps_gradient = after.requires_grad == before.requires_grad
    return is_same_kind and keeps_gradient and after.dim() > 1 and _sizes(node)[-1:] == _sizes(node.args[0])[-1:]


def _chooses_rows(node: Node) -> bool:
    """As in `logits[:, :-1]` and `logits[..., :-1, :]`."""
    if name_of(node) != "getitem" or not isinstance(example(node.args[0]), Tensor):
        return False
    index = node.args[1] if isinstance(node.args[1], tuple) else (node.args[1],)
    if not all(part is Ellipsis or isinstance(part, slice) for part in index):
        return False
    reaches_classes = Ellipsis in index or len(index) == example(node).dim()
    return not reaches_classes or index[-1] in (Ellipsis, slice(None))


def _leaving(layer: Node, loss: Node) -> list[Node] | None:
    """The forms of the logits that the graph may return. `None` if it has any other use for them than the loss."""
    on_the_way, link = {layer}, loss.args[0] if loss.args else loss.kwargs["input"]
    while link is not layer:
        on_the_way.add(link)
        link = link.args[0]
    found, unvisited = [], [(layer, True)]
    while unvisited:
        node, is_whole = unvisited.pop()
        is_whole = is_whole and (node is layer or _keeps_rows(node))
        if is_whole and example(node).is_contiguous() and (_sizes(node) == _sizes(layer) or example(node).dim() == 2):
            found.append(node)
        for user in node.users:
            if user in on_the_way or (_keeps_rows(user) and user.args[0] is node):
                unvisited.append((user, is_whole))
            elif user is not loss and not (user.op == "output" and node in found):
                return None
    return found


def _erase(node: Node) -> None:
    for user in list(node.users):
        _erase(user)
    node.graph.erase_node(node)
