"""Gives the decoding steps of Transformers' `generate` a cache of fixed size, so that each is the same graph.

`generate` keeps its own growing cache, and the prompt is read by the plain model. During decoding, that cache's tensors
are views of the fixed one. Whoever replaces them, as beam search does, is noticed, and when `generate` returns they
become plain tensors again.
"""

import contextlib
import functools
import math
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from .. import intercept, shortcut
from ..storages import is_viewed
from . import token_loop

_CACHE, _MASK = "past_key_values", "attention_mask"
_SHORTEST = 512


class _Thread(threading.local):
    # The caches that this thread's `generate` has borrowed, or `None` outside one.
    borrowed: "list[FixedCache] | None" = None


_thread = _Thread()
generations = 0


@contextlib.contextmanager
def generating(may_borrow: bool = True) -> Iterator[None]:
    outer, _thread.borrowed = _thread.borrowed, [] if may_borrow else None
    try:
        yield
    finally:
        for cache in _thread.borrowed or ():
            cache.hand_back()
        _thread.borrowed = outer


def watch_generate() -> None:
    def visit(kind: type) -> None:
        generation = sys.modules.get("transformers.generation.utils")
        mixin = getattr(generation, "GenerationMixin", None)
        if mixin and issubclass(kind, mixin) and not hasattr(mixin.generate, "is_watched"):
            mixin.generate = _watched(mixin.generate)
            token_loop.install(generation)

    intercept.for_each_module_class(visit)


def _watched(generate: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(generate)
    def watched(model: Any, /, *args: Any, **kwargs: Any) -> Any:
        global generations
        generations += 1
        token_loop.begin(model, args, kwargs)
        try:
            with generating(all(map(_masks_by_position, (model, kwargs.get("assistant_model"))))):
                return generate(model, *args, **kwargs)
        finally:
            token_loop.end()

    watched.is_watched = True  # type: ignore[attr-defined]
    return watched


def _masks_by_position(model: Any) -> bool:
    """FlashAttention takes the query to come after all the keys, and so would read a fixed cache's unused places."""
    config = getattr(model, "config", None)
    parts = [config, *(getattr(config, name, None) for name in getattr(config, "sub_configs", ()))]
    return all(getattr(part, "_attn_implementation", None) in (None, "sdpa", "eager") for part in parts)


def decoded_length(kwargs: dict[str, Any]) -> int | None:
    """The length that the cache will have, if this call decodes one token inside `generate` with the usual cache."""
    cache, tokens, mask = kwargs.get(_CACHE), kwargs.get("input_ids"), kwargs.get(_MASK)
    if _thread.borrowed is None or type(cache).__name__ != "DynamicCache" or getattr(cache, "offloading", True):
        return None
    if not isinstance(tokens, Tensor) or tokens.shape[1:] != (1,):
        return None
    layers: Any = getattr(cache, "layers", None)
    if fixed := _lender(kwargs):
        length, window = fixed.length + 1, fixed.window
    elif token_loop.has_usual_layers(cache) and all(
        layer.keys is not None and layer.keys.dim() == 4 for layer in layers
    ):
        length, window = max(layer.get_seq_length() for layer in layers) + 1, _window(layers)
    else:
        return None
    if length >= window:
        return None
    return length if mask is None or (isinstance(mask, Tensor) and mask.shape[1:] == (length,)) else None


def _window(layers: list[Any]) -> float:
    """Below this length, a layer with a sliding window has dropped nothing, and is like any other."""
    return min(getattr(layer, "sliding_window", math.inf) for layer in layers)


def without_cache(kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments that are the same from token to token."""
    return {name: value for name, value in kwargs.items() if name not in (_CACHE, _MASK)}


def holds_all(module: GraphModule, inputs: set[int]) -> bool:
    """Whether these inputs of a step's graph are parts of the cache. Dynamo names each by the way to it."""
    nodes = module.graph.find_nodes(op="placeholder")
    return all(_CACHE in nodes[index].name for index in inputs)


def capacity_for(longest: int) -> int:
    return max(_SHORTEST, 1 << (longest + longest // 4).bit_length())


@functools.cache
def _layer_class() -> Any:
    class FixedLayer(sys.modules["transformers.cache_utils"].StaticLayer):  # type: ignore[misc]
        """All layers share one position. A count of its own would cost each layer two kernels."""

        def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
            position = self.position.view(1)
            return self.keys.index_copy_(2, position, keys), self.values.index_copy_(2, position, values)

        def get_seq_length(self) -> Any:
            return self.position

    return FixedLayer


@functools.cache
def _behind(kind: Any) -> Any:
    """The class of a growing layer whose views are brought up to date only if somebody looks at them."""

    def caught_up(layer: Any) -> Any:
        layer.lender.catch_up()
        return layer

    def reduce(layer: Any, protocol: int) -> Any:
        return caught_up(layer).__reduce_ex__(protocol)

    def attribute(name: str) -> property:
        return property(
            lambda layer: getattr(caught_up(layer), name), lambda layer, value: setattr(caught_up(layer), name, value)
        )

    attributes = {name: attribute(name) for name in ("keys", "values", "cumulative_length")}
    return type(kind.__name__, (kind,), {**attributes, "__reduce_ex__": reduce})


def _lender(kwargs: dict[str, Any]) -> "FixedCache | None":
    """The fixed cache that is ahead of this call's growing one."""
    return next((fixed for fixed in _thread.borrowed or () if fixed.is_ahead_of(kwargs.get(_CACHE))), None)


def decode_again(kwargs: dict[str, Any]) -> Any:
    """A step's output, if it can skip the checks that the step before it passed. Else `None`."""
    fixed = _lender(kwargs)
    length = fixed and decoded_length(kwargs)
    return fixed.decode_again(kwargs, length) if fixed and length else None


class FixedCache:
    """The buffers for one model and batch size. One `generate` at a time borrows them."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._lock = threading.Lock()
        self._cache: Any = None
        self._kind: object = None
        self._lent: list[tuple[Any, Tensor, Tensor]] = []
        # The growing cache whose views are behind, its layers, and the length that they should have.
        self._growing: Any = None
        self._layers: list[Any] = []
        self.length, self.window = 0, math.inf
        self._shortcut: shortcut.Shortcut | None = None
        self._has_mask = False

    def decode(self, kwargs: dict[str, Any], length: int, is_unseen: bool, run: Callable[[dict[str, Any]], Any]) -> Any:
        """One step, by `run`. Returns `None` if it does not fit, another `generate` has the buffers, or `run` does.

        `is_unseen` says that none of the program's code runs between the steps.
        """
        borrowed = _thread.borrowed
        assert borrowed is not None
        if length > self.capacity or not (self in borrowed or self._lock.acquire(blocking=False)):
            return None
        if self not in borrowed:
            borrowed.append(self)
        self.catch_up()
        growing = kwargs[_CACHE]
        is_untouched = self._has_lent(growing)
        if not is_untouched:
            self._fill(growing, length - 1)
        self._advance(kwargs.get(_MASK), length)
        kwargs = {**kwargs, _CACHE: self._cache, _MASK: self._mask}
        with shortcut.noting_calls() as calls:
            output = run(kwargs)
        if output is None:
            self._shortcut = None
            return None
        self._shortcut = shortcut.Shortcut.of(calls, kwargs, output) if is_unseen and is_untouched else None
        return self._lend(growing, length, output)

    def _has_lent(self, growing: Any) -> bool:
        """Whether its tensors are still the views that it was lent."""
        lent = zip(growing.layers, self._lent, strict=False)
        return bool(self._lent) and all(a is b and a.keys is k and a.values is v for a, (b, k, v) in lent)

    def decode_again(self, kwargs: dict[str, Any], length: int) -> Any:
        """The step after one that had a shortcut. Returns `None` if it is unlike that."""
        fixed = {**kwargs, _CACHE: self._cache, _MASK: self._mask}
        if not self._shortcut or length > self.capacity or not self._shortcut.fits(fixed):
            return None
        self._advance(kwargs.get(_MASK), length)
        return self._lend(kwargs[_CACHE], length, self._shortcut(fixed))

    def _advance(self, mask: Tensor | None, length: int) -> None:
        self._position.fill_(length - 1)
        if mask is not None:
            self._mask.narrow(1, 0, length).copy_(mask)
        elif self._has_mask:
            self._mask.fill_(True)
        self._has_mask = mask is not None

    def _lend(self, growing: Any, length: int, output: Any) -> Any:
        if self._growing is None:
            self._growing, self._layers = growing, list(growing.layers)
            self.window = _window(self._layers)
            for layer in self._layers:
                layer.lender, layer.__class__ = self, _behind(layer.__class__)
        self.length, output[_CACHE] = length, growing
        return output

    def is_ahead_of(self, growing: Any) -> bool:
        return growing is not None and growing is self._growing and growing.layers == self._layers

    def catch_up(self) -> None:
        if self._growing is None:
            return
        self._growing, self._lent = None, []
        for layer, fixed in zip(self._layers, self._cache.layers, strict=True):
            layer.__class__ = type(layer).__base__
            del layer.lender
            layer.keys, layer.values = fixed.keys.narrow(2, 0, self.length), fixed.values.narrow(2, 0, self.length)
            if hasattr(layer, "cumulative_length"):
                layer.cumulative_length = self.length
            self._lent.append((layer, layer.keys, layer.values))
        self._layers = []

    def _fill(self, growing: Any, length: int) -> None:
        self._stop_sharing()
        sources = [tensor for layer in growing.layers for tensor in (layer.keys, layer.values)]
        kind = [(t.shape[:2], t.shape[3], t.dtype, t.device) for t in sources], torch.is_inference_mode_enabled()
        # The program may have kept a view of an earlier text's keys.
        if kind != self._kind or any(map(is_viewed, self._buffers())):
            self._kind = None
            self._allocate(growing)
            self._kind = kind
        buffers = self._buffers()
        # A mask does not hide a NaN that an earlier prompt left behind.
        torch._foreach_zero_(buffers)
        torch._foreach_copy_([buffer.narrow(2, 0, length) for buffer in buffers], sources)

    def _buffers(self) -> list[Tensor]:
        return [buffer for fixed in self._cache.layers for buffer in (fixed.keys, fixed.values)]

    def _allocate(self, growing: Any) -> None:
        first, layers = growing.layers[0].keys, [_layer_class()(self.capacity) for _ in growing.layers]
        self._cache = sys.modules["transformers.cache_utils"].Cache(layers=layers)
        self._position = torch.zeros((), dtype=torch.int64, device=first.device)
        torch._dynamo.mark_static_address(self._position)
        for layer, fixed in zip(growing.layers, self._cache.layers, strict=True):
            fixed.lazy_initialization(layer.keys, layer.values)
            fixed.position = self._position
        self._mask = torch.ones(len(first), self.capacity, dtype=torch.bool, device=first.device)
        torch._dynamo.mark_static_address(self._mask)

    def _stop_sharing(self) -> None:
        """Cropping a cache leaves it with other views of the same buffers, so storages are compared."""
        for layer, *views in self._lent:
            for name, view in zip(("keys", "values"), views, strict=True):
                tensor = getattr(layer, name)
                if tensor is not None and tensor.untyped_storage().data_ptr() == view.untyped_storage().data_ptr():
                    setattr(layer, name, tensor.clone(memory_format=torch.contiguous_format))
        self._lent = []

    def hand_back(self) -> None:
        self.catch_up()
        self._shortcut = None
        self._stop_sharing()
        self._lock.release()
