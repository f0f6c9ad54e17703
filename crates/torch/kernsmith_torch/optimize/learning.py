"""Collects a region's graphs while they are observed, and then compiles them for just what they did."""

import functools
import operator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from ..changes import attention, experts, inductor, input_checks, joined_products, non_finite, padding, vocabulary_loss
from ..graph import Function, Graph, Graphs, Traits
from .epilogue_races import EpilogueRaces
from .observation import Observed
from .verify import Rejected

# So many convolutions make a layout worth choosing.
_CONVOLUTIONAL = 3
# A smaller graph costs more to call compiled than it gains.
_FEWEST_OPERATORS = 2


@dataclass(frozen=True)
class Fusions:
    """Which rewrites a region may get."""

    loss: bool = False
    thin_products: bool = False
    joined_products: bool = False
    epilogues: bool = False
    routing: bool = False
    # Whether the region's last graph may return logits that are computed only when they are read.
    defers_logits: bool = False


class Learner(Graphs):
    def __init__(self, folder: Path, fusions: Fusions) -> None:
        super().__init__(folder, {})
        self.fusions, self.has_fused = fusions, False
        self.is_strict = True
        self.observed: dict[str, Observed] = {}
        self.notes: list[str] = []
        self._epilogue_races = EpilogueRaces(folder)

    def function(self, key: str, module: GraphModule) -> Function:
        if key not in self.observed:
            self.observed[key] = Observed(Graph(self, key, module, Traits()))
        return self.observed[key]

    def is_convolutional(self) -> bool:
        nodes = [node for observed in self.observed.values() for node in observed.graph.module.graph.nodes]
        return sum(node.target in (torch.conv2d, torch.conv_transpose2d) for node in nodes) >= _CONVOLUTIONAL

    def operators(self) -> int:
        return sum(len(_operators(observed.graph.module)) for observed in self.observed.values())

    def compile(self, channels_last: bool) -> None:
        """Compiles each graph, and loads it as `run` will. A graph with an obstacle goes on running eagerly."""
        if self.obstacle:
            raise Rejected(self.obstacle)
        self.notes = ["channels-last"] * channels_last
        for key, observed in self.observed.items():
            graph, self.verified[key] = observed.graph, None
            if observed.modes is None or observed.obstacle or len(_operators(graph.module)) < _FEWEST_OPERATORS:
                continue
            with observed.modes.restored():
                module, first, last = self._rewritten(observed), self._first_pass(), self._last_pass(observed)
                passes = {"joint_custom_pre_pass": first, "post_grad_custom_post_pass": last}
                graph.traits.guard = inductor.build(module, self.folder, key, channels_last, **passes)
            graph.load(self.folder)
            self.verified[key], self.loaded[key] = graph.traits, graph
        if not self.loaded:
            obstacles = (observed.obstacle for observed in self.observed.values() if observed.obstacle)
            raise Rejected(next(obstacles, "Dynamo captured nothing worth compiling"))
        self._note_fused("fused thin products", self.fusions.thin_products and self._has_built("thin_products"))
        self._note_fused("fused epilogues", self.fusions.epilogues and self._has_built("large_product"))

    def drop_unverified(self) -> None:
        """A graph that was only traced, as one of a first call is, has not been compared with eager."""
        for key in [key for key, graph in self.loaded.items() if not graph.has_run]:
            self.verified[key] = None
            del self.loaded[key]

    def _has_built(self, kernel: str) -> bool:
        """The last pass cannot tell, since Inductor skips it for a graph that is in its cache."""
        return any(self.folder.glob(f"{kernel}-*.cubin"))

    def _note(self, note: str, count: int) -> None:
        self.notes += [note] * (count > 0 and note not in self.notes)

    def _note_fused(self, note: str, count: int) -> None:
        self.has_fused |= count > 0
        self._note(note, count)

    def _first_pass(self) -> Any:
        """It sees the forward and the backward pass as one graph."""
        from ..changes import routing
        from ..changes.graph_pass import GraphPass

        return GraphPass(self.folder, [routing.simplify]) if self.fusions.routing else None

    def _last_pass(self, observed: Observed) -> Any:
        from ..changes import column_sums, copies, epilogues, flat_indices, thin_products
        from ..changes.graph_pass import GraphPass, Rewrite

        graph = observed.graph
        choose = functools.partial(self._epilogue_races.winners, can_capture=graph.traits.can_capture)
        # Epilogues and thin products compute their formulas in f32.
        fusions = Fusions() if non_finite.needs_rounding(graph.module) else self.fusions
        rewrites: list[Rewrite] = [functools.partial(epilogues.fuse, choose=choose)] if fusions.epilogues else []
        # Launches from Python cost the host more than PyTorch's, so thin products are for CUDA graphs.
        if fusions.thin_products and graph.traits.can_capture and not graph.traits.differentiable:
            rewrites.append(thin_products.fuse)
        saved = observed.saved if graph.traits.flowing else None
        rewrites += [
            column_sums.widen,
            flat_indices.flatten,
            functools.partial(copies.restore, states=graph.states, saved=saved),
        ]
        return GraphPass(self.folder, rewrites)

    def _rewritten(self, observed: Observed) -> GraphModule:
        graph = observed.graph
        module = attention.without_masks(graph.module, graph.traits.masks)
        self._note("attention without its mask", len(graph.traits.masks))
        if self.fusions.loss and graph.traits.flowing:
            # Dynamo's guards would not take deferred logits for the input of a later graph.
            may_defer = self.fusions.defers_logits and observed is [*self.observed.values()][-1]
            count, graph.traits.deferred = vocabulary_loss.fuse(module, self.folder, graph.traits.flowing, may_defer)
            self._note_fused("a fused vocabulary loss", count)
        idle = set(graph.traits.differentiable).difference(graph.traits.flowing)
        if self.fusions.joined_products:
            self._note_fused("joined products", joined_products.join(module, idle))
            self._note_fused("attention on its inputs in place", attention.drop_copies(module))
        if self.fusions.thin_products and not graph.traits.differentiable:
            self.has_fused |= attention.share_heads(module) > 0
        self._note("a padded layer", padding.pad_wide_layers(module))
        self._note("its experts read in place", experts.read_in_place(module))
        input_checks.add(module)
        output = module.graph.output_node()
        results = list(output.args[0])
        with module.graph.inserting_before(output):
            # PyTorch's shape inference can predict other strides than its kernels give, and Inductor follows it.
            for index, order in observed.orders.items():
                if index in graph.traits.deferred:
                    continue
                is_unsure = _views_a_cat(results[index]) and not any(index in pair for pair in graph.traits.views)
                if is_unsure or not _has_order(results[index].meta["example_value"], order):
                    result = module.graph.call_method("permute", (results[index], order))
                    result = module.graph.call_method("clone", (result,), {"memory_format": torch.contiguous_format})
                    results[index] = module.graph.call_method("permute", (result, sorted(order, key=order.__getitem__)))
            for index in idle:
                results[index] = module.graph.call_method("detach", (results[index],))
        output.args = (tuple(results),)
        module.recompile()
        return module


def _views_a_cat(node: torch.fx.Node) -> bool:
    """As a cache does, whole or cut to its window."""
    return node.target is torch.cat or (node.target is operator.getitem and _views_a_cat(node.args[0]))


def _has_order(example: Tensor, order: list[int]) -> bool:
    """By the sizes of the traced call, since comparing sizes that vary would add to the guards."""
    shape, strides = (
        [n if isinstance(n, int) else n.node.hint for n in part] for part in (example.shape, example.stride())
    )
    return None in shape or bool(torch.empty_strided(shape, strides, device="meta").permute(order).is_contiguous())


def _operators(module: GraphModule) -> list[torch.fx.Node]:
    return [node for node in module.graph.nodes if node.op.startswith("call")]
