"""Linear layers that multiply in fp16 or bf16, and keep their weights and gradients in float32.

autocast does the same, but it casts each weight and each gradient with a kernel of its own.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

Modules = tuple[nn.Linear, ...]  # of the same shape, and applied to the same input


class _Joined(NamedTuple):
    """The half-precision weights of several modules, concatenated."""

    modules: Modules
    weight: Tensor  # [modules * out, in]
    bias: Tensor | None  # [modules * out]


class HalfWeights:
    """Half-precision copies of linear modules' weights. The backward pass of `apply` adds to the modules' `.grad`."""

    def __init__(self, projections: Iterable[Modules], dtype: torch.dtype) -> None:
        self.dtype = dtype
        self._joined: dict[Modules, _Joined] = {}
        self._copies: list[Tensor] = []
        self._originals: list[Tensor] = []
        for modules in projections:
            weight = self._allocate([module.weight for module in modules])
            bias = None if modules[0].bias is None else self._allocate([module.bias for module in modules])
            self._joined[modules] = _Joined(modules, weight, bias)
        self._stream: torch.cuda.Stream | None = None
        self._read_by_stream: list[Tensor] = []

    @torch.no_grad()
    def refresh(self) -> None:
        """Copy the modules' current weights."""
        torch._foreach_copy_(self._copies, self._originals)

    def apply(self, inputs: Tensor, modules: Modules) -> Tensor:
        """Return the outputs of the modules on `inputs` [rows, in], side by side: [rows, modules * out]."""
        outputs: Tensor = _Linear.apply(inputs.to(self.dtype), self._joined[modules], self)  # type: ignore[no-untyped-call]
        return outputs

    @contextmanager
    def gradients_on_second_stream(self) -> Iterator[None]:
        """In a backward pass inside this block, compute the weights' gradients beside the rest of the pass.

        One product of a small batch does not fill a GPU, and nothing reads these gradients before the pass ends.
        """
        self._stream = _second_stream()
        try:
            yield
        finally:
            if self._read_by_stream:
                torch.cuda.current_stream().wait_stream(self._stream)
            self._stream = None
            self._read_by_stream.clear()

    def add_gradients(self, joined: _Joined, inputs: Tensor, output_gradient: Tensor) -> None:
        if self._stream is None:
            _add_gradients(joined, inputs, output_gradient)
            return
        self._read_by_stream += [inputs, output_gradient]  # their memory must not be reused until the stream is done
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            _add_gradients(joined, inputs, output_gradient)

    def _allocate(self, originals: list[Tensor]) -> Tensor:
        joined = torch.cat(originals).detach().to(self.dtype)
        self._copies += joined.chunk(len(originals))
        self._originals += originals
        return joined


@cache
def _second_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def _add_gradients(joined: _Joined, inputs: Tensor, output_gradient: Tensor) -> None:
    modules = joined.modules
    to_float32: dict[str, Any] = {} if inputs.dtype == torch.float32 else {"out_dtype": torch.float32}
    parameters: list[Tensor] = [module.weight for module in modules]
    gradients = list(torch.mm(output_gradient.T, inputs, **to_float32).chunk(len(modules)))
    if joined.bias is not None:
        parameters += [module.bias for module in modules]
        gradients += output_gradient.sum(0, dtype=torch.float32).chunk(len(modules))
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient if parameter.grad is None else parameter.grad.add_(gradient)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, joined: _Joined, owner: HalfWeights) -> Tensor:
        context.save_for_backward(inputs)
        context.joined = joined
        context.owner = owner
        return functional.linear(inputs, joined.weight, joined.bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        context.owner.add_gradients(context.joined, *context.saved_tensors, gradient)
        return gradient @ context.joined.weight, None, None
