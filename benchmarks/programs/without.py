"""The zoo, compiled as `optimize` would but for one kind of fused product, as CUDA graphs with no other change.

    WITHOUT=epilogues python clock.py without.py gpt2_train --warm 1

The kinds are `loss`, `epilogues`, `joined_products`, `thin_products` and `routing`. Any other word leaves all of them in.
"""

import functools
import itertools
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import zoo
from steps import Step

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "crates" / "torch"))
from kernsmith_torch import intercept, turns
from kernsmith_torch.calls import Call
from kernsmith_torch.changes import static_cache
from kernsmith_torch.optimize.learning import Fusions, Learner
from kernsmith_torch.region import Region, Scope
from kernsmith_torch.serving import Regions

KINDS = ("loss", "epilogues", "joined_products", "thin_products", "routing")
FOLDER = tempfile.TemporaryDirectory()


def compiled(program: Callable[[], Step]) -> Callable[[], Step]:
    fusions = Fusions(**{kind: kind != os.environ["WITHOUT"] for kind in KINDS}, defers_logits=True)
    learner, regions, decodes = Learner(Path(FOLDER.name), fusions), Regions(), "generate" in program.__name__
    learner.has_other_arguments = decodes

    def handle(module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        length = static_cache.decoded_length(kwargs)
        if not regions.classes and decodes == bool(length):
            scope = Scope.of(Call(module, args, static_cache.without_cache(kwargs) if length else kwargs))
            regions.add(Region(scope, learner), capacity=length and static_cache.capacity_for(length))
        return regions.handle(module, args, kwargs)

    def prepare(step: Step) -> torch.Tensor:
        """In turns with other processes, since the plain program's step needs much memory."""
        turns.open_locks(os.path.join(tempfile.gettempdir(), "kernsmith-"), torch.device("cuda"), learner.folder)
        intercept.handle_calls(handle)
        static_cache.watch_generate()
        step()
        turns.give()
        learner.compile(channels_last=learner.is_convolutional())
        learner.uses_cuda_graphs = True
        value = step()
        turns.give()
        turns.close_locks()
        print(f"{program.__name__} has {', '.join(learner.notes)}", file=sys.stderr)
        return value

    @functools.wraps(program)
    def build() -> Step:
        step = program()
        steps: Iterator[Step] = itertools.chain([functools.partial(prepare, step)], itertools.repeat(step))
        return lambda: next(steps)()

    return build


PROGRAMS = [compiled(program) for program in zoo.PROGRAMS]
