import pytest
import torch

from steadysight.training.muon import Muon


@pytest.mark.parametrize("shape", [(32, 96), (96, 32), (48, 48)])
def test_its_steps_are_torchs(shape):
    torch.manual_seed(0)
    start = 30 * torch.randn(shape)  # so large that the decay counts
    ours, theirs = start.clone(), start.clone()
    optimisers = (
        Muon([{"params": [ours], "lr": 0.01}], weight_decay=0.005),
        torch.optim.Muon([theirs], 0.01, weight_decay=0.005, adjust_lr_fn="match_rms_adamw"),
    )
    for gradient in torch.randn(6, *shape):
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()
