"""Capture a function's kernel launches as a CUDA graph, so that repeating them costs one launch."""

import gc
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

import torch

from jttm.trainables.errors import summarise_error


class CaptureFailed(RuntimeError):
    """The function could not be captured. None of its kernels has run."""


class Graphs:
    """One graph for each shape. They share their memory, so a function must leave its results in existing tensors.

    The first call runs without a graph, which lets libraries set themselves up. With `warms_each_shape`, so does the
    first call of each shape: `torch.compile` may compile again for a new shape, and that cannot be captured.
    """

    def __init__(self, warms_each_shape: bool) -> None:
        self._warms_each_shape = warms_each_shape
        self._warmed: set[Hashable] = set()
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph] = {}
        self._pool = torch.cuda.graph_pool_handle()

    def __len__(self) -> int:
        return len(self._graphs)

    def run(self, shape: Hashable, function: Callable[[], None]) -> None:
        """Do what `function` does. For one shape, it must launch the same kernels on the same tensors every time."""
        if shape not in self._graphs:
            if not self._warmed or (self._warms_each_shape and shape not in self._warmed):
                with _on_capture_stream():
                    function()
                self._warmed.add(shape)
                return
            self._graphs[shape] = self._capture(function)
        self._graphs[shape].replay()

    def _capture(self, function: Callable[[], None]) -> torch.cuda.CUDAGraph:
        """Capture without `torch.cuda.graph`, which waits for the GPU and empties the memory cache every time."""
        graph = torch.cuda.CUDAGraph()
        with _on_capture_stream(), _without_garbage_collection():
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                function()
                graph.capture_end()
            except Exception as error:
                _abandon(graph)
                if isinstance(error, torch.OutOfMemoryError):
                    raise
                raise CaptureFailed(summarise_error(error)) from error
        return graph


def _abandon(graph: torch.cuda.CUDAGraph) -> None:
    """End a capture that failed."""
    with suppress(RuntimeError):
        graph.capture_end()
    # A failed capture leaves torch's random generator unusable outside graphs, until some capture succeeds.
    repair = torch.cuda.CUDAGraph()
    repair.capture_begin(capture_error_mode="thread_local")
    torch.zeros(1, device="cuda")
    repair.capture_end()


@cache
def _capture_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream(priority=-1)  # its kernels go before those of the weights' gradients


@contextmanager
def _on_capture_stream() -> Iterator[None]:
    """Run the block on another stream, because the default stream cannot be captured."""
    stream = _capture_stream()
    stream.wait_stream(torch.cuda.current_stream())
    try:
        with torch.cuda.stream(stream):
            yield
    finally:
        torch.cuda.current_stream().wait_stream(stream)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """The collector could free an earlier run's graph, which CUDA forbids during a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
