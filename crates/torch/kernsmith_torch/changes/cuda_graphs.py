"""Replays a compiled graph's kernels as CUDA graphs, one for each set of sizes, so that the host holds nothing back.

Inputs are copied in and results are copied out, so every tensor that the program holds is its own. Between a call and
the next, or between a forward pass and its backward pass, nothing in the pool matters, and all sizes share one.
"""

import collections
import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import gradients, warm_up
from ..settings import first_line, warn_once
from ..storages import by_storage, copy_storage, is_dense, on_storage

if TYPE_CHECKING:
    from ..graph import Graph

_MOST_RECORDINGS = 512
# A smaller pool is not worth giving up when eager code needs memory.
_LARGE_POOL_BYTES = 256 << 20
# A program that keeps alternating with eager code would spend its time on capturing.
_LEAST_REPLAYS_PER_RELEASE = 8


def _current_stream() -> Any:
    return torch._C._cuda_getCurrentRawStream(torch._C._cuda_getDevice())


def _borrowed(tensor: Tensor) -> Tensor:
    """The same memory without a claim on it, so that the pool can give it to the next recording too."""
    storage = tensor.untyped_storage()
    unowned = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), storage.device, storage.nbytes())
    return on_storage(unowned, tensor)


def _distinct(tensor: Tensor) -> Tensor:
    """Without the repeats of an expanded tensor, which cannot be written to."""
    if 0 not in tensor.stride():
        return tensor
    sizes = [min(size, 1) if stride == 0 else size for size, stride in zip(tensor.shape, tensor.stride(), strict=True)]
    return tensor.as_strided(sizes, tensor.stride())


class _Results:
    """Tensors in the pool, and how to copy them out with their strides and their shared storages."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = [_borrowed(value) if isinstance(value, Tensor) else value for value in values]
        self.dense: dict[torch.dtype, list[int]] = collections.defaultdict(list)
        self.others = []
        for indices in by_storage(self.values):
            first = self.values[indices[0]]
            if len(indices) == 1 and is_dense(first) and first.is_floating_point():
                self.dense[first.dtype].append(indices[0])
            else:
                self.others.append(indices)

    def copies(self) -> list[Any]:
        values = self.values.copy()
        for indices in self.dense.values():
            sources = [values[index] for index in indices]
            # Times one is the only exact copy that allocates and fills hundreds of tensors in one call.
            copies = torch._foreach_mul(sources, 1) if len(sources) > 4 else [source.clone() for source in sources]
            for index, copy in zip(indices, copies, strict=True):
                values[index] = copy
        for indices in self.others:
            copy_storage(values, indices)
        return values


class _Recording:
    def __init__(self, replayer: "Replayer", inputs: Sequence[Any]) -> None:
        graph, inputs = replayer.graph, list(inputs)
        assert graph.compiled
        with replayer.capturing() as self.forward:
            for index in replayer.copied:
                value = inputs[index]
                inputs[index] = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=value.device)
            if graph.traits.flowing:
                outputs, backward = gradients.run_compiled(graph, inputs)
            else:
                outputs, backward = list(graph.compiled(*inputs)), None
        self.inputs = [_distinct(_borrowed(inputs[index])) for index in replayer.copied]
        self.outputs = _Results(outputs)
        del outputs
        if backward:
            with replayer.capturing() as self.backward:
                incoming = [torch.empty_like(self.outputs.values[index]) for index in graph.traits.flowing]
                results = backward(incoming)
            self.incoming, self.gradients = [_borrowed(tensor) for tensor in incoming], _Results(results)


class _Pass:
    """A replayed forward pass. While this lives, the pool holds what its backward pass needs."""

    def __init__(self, recording: _Recording, in_place: list[Tensor]) -> None:
        self.recording = recording
        # The program may give a weight other memory before the backward pass, which reads the old.
        self.storages = list(map(Tensor.untyped_storage, in_place))

    def __call__(self, incoming: Sequence[Tensor]) -> gradients.Gradients:
        for target, gradient in zip(self.recording.incoming, incoming, strict=True):
            target.copy_(gradient)
        self.recording.backward.replay()
        return self.recording.gradients.copies()


class Replayer:
    """A call that cannot be replayed launches the same kernels one by one."""

    def __init__(self, graph: "Graph") -> None:
        self.graph = graph
        self.in_place = sorted({*graph.resident, *graph.traits.mutated})
        self.copied = sorted(graph.arguments.difference(graph.traits.mutated))
        self._lock = threading.Lock()
        self._recordings: dict[tuple[int, ...], _Recording] = {}
        # The sizes that have run without a CUDA graph, which loads their kernels and lets the libraries plan.
        self._warm: set[tuple[int, ...]] = set()
        self._seen: set[tuple[int, ...]] = set()
        self._outstanding: weakref.ref[Any] | None = None
        self._pool: Any = None
        self._side_stream: Any = None
        self._stream: Any = None
        self._pool_bytes = self._largest = self._replays = self._releases = 0
        self._is_off = False
        self._next: _Recording | None = None

    def infer(self, inputs: Sequence[Any]) -> list[Any] | None:
        if not self._lock.acquire(blocking=False):
            return None
        try:
            recording = self._find(inputs)
            return self._replay(recording, inputs) if recording else None
        finally:
            self._lock.release()

    def pinned(self, inputs: Sequence[Any]) -> Callable[[Sequence[Any]], list[Any] | None] | None:
        """An `infer` for calls whose sizes, addresses and stream are known to be those of this one, if it was replayed."""
        key = self._key(inputs)
        if key not in self._recordings or _current_stream() != self._stream:
            return None
        recording = weakref.ref(self._recordings[key])

        def infer(inputs: Sequence[Any]) -> list[Any] | None:
            with self._lock:
                found = recording()
                return self._replay(found, inputs) if found else None

        return infer

    def prepare(self, inputs: Sequence[Any]) -> None:
        """Finds or makes the recording for `train`. Capturing a backward pass cannot be done inside an autograd node."""
        is_busy = self._outstanding is not None and self._outstanding() is not None
        is_main = threading.current_thread() is threading.main_thread()
        if is_main:
            self._next = None if is_busy or not self.graph.traits.flowing else self._find(inputs)

    def train(self, inputs: Sequence[Any]) -> tuple[list[Any], gradients.Backward]:
        if threading.current_thread() is not threading.main_thread():
            return gradients.run_unshared(self.graph, inputs)
        recording, self._next = self._next, None
        if recording is None:
            outputs, backward = gradients.run_unshared(self.graph, inputs)
            sizes = self._sizes(inputs)

            def warming(incoming: Sequence[Tensor]) -> gradients.Gradients:
                self._warm.add(sizes)
                return backward(incoming)

            return outputs, warming
        replayed = _Pass(recording, [inputs[index] for index in self.in_place])
        self._outstanding = weakref.ref(replayed)
        return self._replay(recording, inputs), replayed

    def _sizes(self, inputs: Sequence[Any]) -> tuple[int, ...]:
        return tuple([inputs[index] for index in self.graph.sizes])

    def _key(self, inputs: Sequence[Any]) -> tuple[int, ...]:
        return (*self._sizes(inputs), *[inputs[index].data_ptr() for index in self.in_place])

    def _find(self, inputs: Sequence[Any]) -> _Recording | None:
        if self._is_off:
            return None
        stream = _current_stream()
        if self._recordings and stream != self._stream:
            return None
        sizes, key = self._sizes(inputs), self._key(inputs)
        recording = self._recordings.get(key)
        if recording is None and len(self._recordings) < _MOST_RECORDINGS:
            if key in self._seen and sizes in self._warm:
                self._stream = stream
                recording = self._record(key, inputs)
            elif len(self._seen) < 16 * _MOST_RECORDINGS:
                self._seen.add(key)
            if not self.graph.traits.differentiable:
                self._warm.add(sizes)
        return recording

    def _record(self, key: tuple[int, ...], inputs: Sequence[Any]) -> _Recording | None:
        warm_up.note()
        # Smaller recordings fit into the blocks of a larger one, but a larger one would add blocks of its own.
        elements = sum(inputs[index].numel() for index in self.copied)
        if elements > self._largest and self._pool_bytes > _LARGE_POOL_BYTES:
            self.release()
        self._largest = max(self._largest, elements)
        if self._pool is None:
            torch.cuda.empty_cache()
            self._pool, self._side_stream = torch.cuda.graph_pool_handle(), self._side_stream or torch.cuda.Stream()
        before = torch.cuda.memory_reserved()
        try:
            recording = self._recordings[key] = _Recording(self, inputs)
        except Exception as error:
            self.release()
            self._is_off = True
            if self.graph.owner.is_strict:
                raise
            warn_once(f"a CUDA graph could not be captured, so kernels are launched one by one: {first_line(error)}")
            return None
        self._pool_bytes += torch.cuda.memory_reserved() - before
        return recording

    @contextlib.contextmanager
    def capturing(self) -> Iterator[torch.cuda.CUDAGraph]:
        """Unlike `torch.cuda.graph`, this neither collects garbage nor empties the cache for each capture."""
        graph = torch.cuda.CUDAGraph()
        self._side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._side_stream):
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                yield graph
            finally:
                graph.capture_end()
        torch.cuda.current_stream().wait_stream(self._side_stream)

    def _replay(self, recording: _Recording, inputs: Sequence[Any]) -> list[Any]:
        for target, index in zip(recording.inputs, self.copied, strict=True):
            target.copy_(_distinct(inputs[index]))
        recording.forward.replay()
        self._replays += 1
        if self.graph.traits.mutated:
            torch.autograd.graph.increment_version([inputs[index] for index in self.graph.traits.mutated])
        return recording.outputs.copies()

    def release_if_large(self) -> None:
        if self._pool_bytes > _LARGE_POOL_BYTES:
            self._releases += 1
            self._is_off |= self._releases > 2 and self._replays < _LEAST_REPLAYS_PER_RELEASE * self._releases
            self.release()

    def release(self) -> None:
        """A backward pass that is still to come keeps its own recording."""
        if self._pool is not None:
            torch.cuda.synchronize()
            self._recordings.clear()
            self._pool, self._pool_bytes, self._outstanding = None, 0, None
            torch.cuda.empty_cache()
