"""Runs language.py on the CPU with the late check for the end of a text, which kernsmith uses only on a GPU."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import torch
from transformers import Qwen2ForCausalLM  # noqa: F401
from transformers.generation import utils

late, undone = utils.DeferredStopCheck, []
is_supported, finish = late.is_supported, late.finish
late.is_supported = lambda _, *args, **kwargs: is_supported(torch.device("cuda"), *args, **kwargs)
late.finish = lambda check: undone.append(finish(check)) or undone[-1]
torch.Event = lambda **_: SimpleNamespace(record=lambda: None, synchronize=lambda: None)
generator = SimpleNamespace(
    get_offset=lambda: torch.get_rng_state().tolist(),
    set_offset=lambda state: torch.set_rng_state(torch.tensor(state, dtype=torch.uint8)),
)
torch.cuda.default_generators = {None: generator}

runpy.run_path(str(Path(__file__).with_name("language.py")), run_name="__main__")
# Every `generate` without beams or a callback, whether its prompt is read by compiled code or not.
assert undone == [0, 0, 0, 0, 1, 0], undone
