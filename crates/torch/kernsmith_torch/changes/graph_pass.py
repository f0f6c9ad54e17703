"""Rewrites of Inductor's own graphs, in which every model's spelling has become the same few operators."""

from collections.abc import Callable, Sequence
from pathlib import Path

from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.fx import Graph

from ..calls import digest

# It edits the graph, and builds the kernels that this then calls into the folder.
Rewrite = Callable[[Graph, Path], None]


class GraphPass(CustomGraphPass):
    def __init__(self, folder: Path, rewrites: Sequence[Rewrite]) -> None:
        self.folder, self.rewrites = folder, rewrites

    def uuid(self) -> str:
        """Inductor's cache must not outlive the kernels that its code names, nor this way of writing them."""
        files = (path for path in Path(__file__).parents[1].rglob("*") if path.suffix in (".py", ".cu", ".cuh"))
        return digest([str(self.folder), *(path.read_bytes() for path in sorted(files))])

    def __call__(self, graph: Graph) -> None:
        for rewrite in self.rewrites:
            rewrite(graph, self.folder)
