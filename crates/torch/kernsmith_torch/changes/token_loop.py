"""Shortens the host's part of each token in a `generate` that is served, and calls none of the program's code."""

import functools
import math
import threading
from typing import Any

import torch
from torch.nn import Module

from .. import structure

# The arguments of `generate` through which a program's own code is called for each token.
_CALLBACKS = ("logits_processor", "stopping_criteria", "prefix_allowed_tokens_fn", "custom_generate", "assistant_model")


class _Thread(threading.local):
    # The model of this thread's `generate`, if that calls none of the program's code; and whether a region serves it.
    model: Module | None = None
    is_served = False


thread = _Thread()


def begin(model: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    is_unseen = len(args) < 3 and not any(kwargs.get(name) for name in _CALLBACKS)
    is_unseen &= type(kwargs.get("streamer")).__module__.partition(".")[0] in ("builtins", "transformers")
    thread.model, thread.is_served = model if is_unseen else None, False


def has_usual_layers(cache: Any) -> bool:
    kinds = {type(layer).__name__ for layer in getattr(cache, "layers", ())}
    return bool(kinds) and kinds <= {"DynamicLayer", "DynamicSlidingWindowLayer"}


def end() -> None:
    thread.model, thread.is_served = None, False


def install(generation: Any) -> None:
    """`generation` is Transformers' module. Its older versions have no late check."""
    generation.LogitsProcessorList.__call__ = _processing_directly(generation)
    generation.StoppingCriteriaList.__call__ = _stopping_directly(generation)
    if hasattr(generation, "DeferredStopCheck"):
        generation.DeferredStopCheck = _stopping_late(generation.DeferredStopCheck)


def _processing_directly(generation: Any) -> Any:
    """At every token, Transformers looks up each processor's signature, and finds the tokens that end a text again."""
    plain = generation.LogitsProcessorList.__call__
    least_lengths = {
        generation.MinLengthLogitsProcessor: lambda rule: rule.min_length,
        generation.MinNewTokensLengthLogitsProcessor: lambda rule: rule.prompt_length_to_skip + rule.min_new_tokens,
    }

    @functools.wraps(plain)
    def process(processors: Any, input_ids: torch.Tensor, scores: torch.Tensor, **kwargs: Any) -> Any:
        if kwargs or not thread.is_served:
            return plain(processors, input_ids, scores, **kwargs)
        given = scores
        for processor in processors:
            least_length = least_lengths.get(type(processor))
            if least_length is None:
                scores = processor(input_ids, scores)
            elif input_ids.shape[-1] >= least_length(processor):
                scores = scores.clone() if scores is given else scores
            else:
                if not hasattr(processor, "forbidden"):
                    processor.forbidden = processor(input_ids, torch.zeros_like(scores[:1])).isinf()
                    processor.lowest = scores.new_full((), -math.inf)
                scores = torch.where(processor.forbidden, processor.lowest, scores)
        return scores

    return process


def _stopping_directly(generation: Any) -> Any:
    """Before the greatest length, the usual criteria come to one comparison, for which Transformers launches nine kernels."""
    plain = generation.StoppingCriteriaList.__call__
    usual = [generation.MaxLengthCriteria, generation.EosTokenCriteria]

    @functools.wraps(plain)
    def has_ended(criteria: Any, input_ids: torch.Tensor, scores: Any, **kwargs: Any) -> Any:
        if thread.is_served and not kwargs and list(map(type, criteria)) == usual and input_ids.dim() == 2:
            limit, ends = criteria[0], criteria[1].eos_token_id
            is_short = input_ids.shape[1] < min(limit.max_length, limit.max_position_embeddings or math.inf)
            if is_short and ends.dim() == 1 and ends.device == input_ids.device:
                return input_ids[:, -1] == ends if len(ends) == 1 else (input_ids[:, -1:] == ends).any(1)
        return plain(criteria, input_ids, scores, **kwargs)

    return has_ended


def _stopping_late(late: Any) -> type:
    """Lets the host prepare a token while the GPU computes the one before it.

    After each token, `generate` waits to learn whether it was the last. Transformers can learn that one step late, and
    undo the surplus step, but does so only on Apple's GPUs.
    """

    class LateStopCheck(late):
        cache: Any

        @staticmethod
        def is_supported(device: torch.device, cache: Any, *args: Any, **kwargs: Any) -> Any:
            model = thread.model if thread.is_served and has_usual_layers(cache) and device.type == "cuda" else None
            is_unseen = model is not None and not any(map(structure.has_hooks, model.modules()))
            return late.is_supported(torch.device("mps") if is_unseen else device, cache, *args, **kwargs)

        def __init__(self, tokens: torch.Tensor, *args: Any, **kwargs: Any) -> None:
            super().__init__(tokens, *args, **kwargs)
            self._cache = self.cache
            self._generator = torch.cuda.default_generators[tokens.device.index]
            self._offsets = [self._generator.get_offset()]
            self._least_draw = math.inf

        def __call__(self, *args: Any, **kwargs: Any) -> Any:
            self._offsets = [self._offsets[-1], self._generator.get_offset()]
            self._least_draw = min(self._least_draw, self._offsets[1] - self._offsets[0])
            # It crops the cache to its windows after each token. One that has a fixed cache for a lender is within them.
            self.cache = None if self._cache is None or hasattr(self._cache.layers[0], "lender") else self._cache
            return super().__call__(*args, **kwargs)

        def finish(self) -> Any:
            """The surplus step may have drawn a token. If more was drawn meanwhile, another thread has those numbers."""
            self.cache = self._cache
            undone = super().finish()
            for layer in self.cache.layers if undone and self.cache is not None else ():
                layer.keys, layer.values = layer.keys.contiguous(), layer.values.contiguous()
            if undone and 0 < self._least_draw == self._generator.get_offset() - self._offsets[0]:
                self._generator.set_offset(self._offsets[0])
            return undone

    return LateStopCheck
