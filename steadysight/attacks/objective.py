"""What every optimiser minimises. Nothing here knows what kind of model is attacked."""

from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

# (x, draw) to (demands, ways) margins. A demand is met when any of its ways is negative, and the
# attack has won when all are met. `draw` picks whatever is random: seeds, scenes and poses.
Objective: TypeAlias = Callable[[Tensor, int], Tensor]


def shortfall(margins: Tensor) -> Tensor:
    """Negative once the attack has won."""
    return margins.amin(1).amax()


def smooth_shortfall(margins: Tensor) -> Tensor:
    """For a classifier, its gradient points the same way as that of the cross-entropy."""
    return (-(-margins).logsumexp(1)).logsumexp(0)


def gradient_of(value: Tensor, x: Tensor, keep_graph: bool = False) -> Tensor:
    """Zero where nothing depends on `x`. One that is not finite would pass for a defence."""
    if not value.requires_grad:
        return torch.zeros_like(x)
    (gradient,) = torch.autograd.grad(value, x, retain_graph=keep_graph, materialize_grads=True)
    if not (gradient.isfinite().all() and value.isfinite()):
        raise FloatingPointError("the attacked model gave a NaN or infinite score or gradient")
    return gradient


def misclassification(
    logits_of: Callable[[Tensor], Tensor], label: int, target: int | None = None
) -> Objective:
    """For a model that gives (classes,) logits: anything but `label`, or else exactly `target`."""

    def margins(x: Tensor, draw: int) -> Tensor:
        logits = logits_of(x)
        chosen = label if target is None else target
        lead = logits[chosen] - logits[torch.arange(len(logits)) != chosen]
        return lead[None] if target is None else -lead[:, None]

    return margins


def averaged(objective: Objective, draws: int) -> Objective:
    """The mean over several draws, so that one lucky seed is not taken for a win."""
    return lambda x, draw: torch.stack(
        [objective(x, draw * draws + each) for each in range(draws)]
    ).mean(0)
