"""Muon for hidden weight matrices and AdamW for the rest.

Muon gets further in the few thousand steps that a CPU affords.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from steadysight.training.muon import Muon

_WARM_UP, _DECAY = 0.03, 0.7  # shares of the run
_PRETRAINED_PACE = 0.35


def _as_matrix(weight: Tensor) -> Tensor:
    """A view for channels-last convolutions, so that Muon, which takes matrices, updates them."""
    return weight.permute(0, 2, 3, 1).flatten(1) if weight.ndim == 4 else weight


class Optimiser:
    def __init__(self, module: nn.Module, learning_rate: float, steps: int) -> None:
        self.module, self.learning_rate, self.steps = module, learning_rate, steps
        self.views: list[tuple[Tensor, Tensor]] = []
        muon: dict[float, list[Tensor]] = defaultdict(list)
        adam: dict[float, list[Tensor]] = defaultdict(list)
        for name, weight in module.named_parameters():
            if not weight.requires_grad:
                continue
            pace = _PRETRAINED_PACE if name.startswith("backbone") else 1.0
            if weight.ndim > 1 and min(weight.shape[:2]) >= 32:
                view = _as_matrix(weight.detach())
                assert view.data_ptr() == weight.data_ptr(), "weights must be channels-last"
                self.views.append((weight, view))
                muon[pace].append(view)
            else:
                adam[pace].append(weight)
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(_groups(adam), betas=(0.9, 0.98), weight_decay=0.01, fused=True),
            Muon(_groups(muon), weight_decay=0.05),
        ]

    def step(self, step: int) -> None:
        done = (step + 1) / (self.steps + 1)
        rate = self.learning_rate * min(done / _WARM_UP, 1, (1 - done) / _DECAY)
        nn.utils.clip_grad_norm_(self.module.parameters(), 5.0, error_if_nonfinite=True)
        for weight, view in self.views:
            view.grad = None if weight.grad is None else _as_matrix(weight.grad)
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = rate * group["pace"]
            part.step()
        self.module.zero_grad()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{number}/{index}/{name}": value
            for number, part in enumerate(self.parts)
            for index, values in part.state_dict()["state"].items()
            for name, value in values.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        saved = [part.state_dict() for part in self.parts]
        weights = [
            [w for group in part.param_groups for w in group["params"]] for part in self.parts
        ]
        for key, value in tensors.items():
            number, index, name = key.split("/")
            weight = weights[int(number)][int(index)]
            # The fused step assumes that its state is laid out in memory as the weight is.
            laid_out = torch.empty_like(weight).copy_(value) if value.ndim else value
            saved[int(number)]["state"].setdefault(int(index), {})[name] = laid_out
        for part, state in zip(self.parts, saved, strict=True):
            part.load_state_dict(state)


def _groups(by_pace: dict[float, list[Tensor]]) -> list[dict[str, Any]]:
    return [{"params": weights, "pace": pace} for pace, weights in by_pace.items()]
