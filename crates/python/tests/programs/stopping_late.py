"""Runs language.py on the CPU with the late check for the end of a text, which kernsmith uses only on a GPU."""

import runpy
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
from transformers import Qwen2ForCausalLM  # noqa: F401
from transformers.generation import utils

from kernsmith_torch.changes.static_cache import FixedCache

late, undone = utils.DeferredStopCheck, []
is_supported, finish = late.is_supported, late.finish
late.is_supported = lambda _, *args, **kwargs: is_supported(torch.device("cuda"), *args, **kwargs)
late.finish = lambda check: undone.append(finish(check)) or undone[-1]
# Dynamo needs the real class.
event = SimpleNamespace(record=lambda: None, synchronize=lambda: None)
late.__init__ = mock.patch("torch.Event", lambda **_: event)(late.__init__)
states = []


def get_offset():
    if not states or not torch.equal(states[-1], torch.get_rng_state()):
        states.append(torch.get_rng_state())
    return len(states) - 1


generator = SimpleNamespace(get_offset=get_offset, set_offset=lambda offset: torch.set_rng_state(states[offset]))
torch.cuda.default_generators = {None: generator}

with mock.patch.object(FixedCache, "_allocate", autospec=True, side_effect=FixedCache._allocate) as allocate:
    runpy.run_path(str(Path(__file__).with_name("language.py")), run_name="__main__")
# New buffers cost a new CUDA graph. They are made at first, after a view was kept, and when the layers change twice.
assert allocate.call_count == 4, allocate.call_count
# Every `generate` without beams, a hook or a callback, whether its prompt is read by compiled code or not.
assert undone == [0, 0, 0, 0, 1, *6 * [0]], undone
