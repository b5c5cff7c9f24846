"""What the loop needs from each part of the model that it trains."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn


class Stage(Protocol):
    @property
    def module(self) -> nn.Module: ...

    def losses(self, rng: Generator) -> Iterator[dict[str, Tensor]]:
        """Named losses for one step after another, without end, from `rng` alone."""


def device_of(module: nn.Module) -> torch.device:
    return next(module.parameters()).device


def batched(rows: Sequence[Sequence[NDArray[Any]]], device: torch.device) -> list[Tensor]:
    """Examples of several arrays each, to one tensor for each array."""
    return [torch.from_numpy(np.stack(column)).to(device) for column in zip(*rows, strict=True)]


def half_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)
