"""Running spconv safely. On a CPU, it is wrong on several threads and asks for a CUDA stream."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor


@contextmanager
def _guarded(device: torch.device) -> Iterator[None]:
    from spconv.pytorch import ops

    threads, find_stream = torch.get_num_threads(), ops.get_current_stream
    if device.type == "cpu":
        torch.set_num_threads(1)
        ops.get_current_stream = lambda: 0
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        torch.set_num_threads(threads)
        ops.get_current_stream = find_stream


class _BothWays(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, work: Callable[[], Tensor], *weights: Tensor) -> Tensor:
        with _guarded(weights[0].device), torch.enable_grad():
            context.weights, context.output = weights, work()
        output: Tensor = context.output.detach()
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        with _guarded(gradient.device):
            return None, *torch.autograd.grad(context.output, context.weights, gradient)


def guarded(work: Callable[[], Tensor], weights: Sequence[Tensor]) -> Tensor:
    """`work()`, with the guard also round the backward pass to `weights`."""
    output: Tensor = _BothWays.apply(work, *weights)
    return output
