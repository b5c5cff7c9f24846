"""Against Foolbox, on one small classifier; and against closed forms, on a linear one."""

import foolbox
import numpy as np
import pytest
import torch
from torch import nn

from steadysight.attacks.descent import fgsm, pgd
from steadysight.attacks.least_change import carlini_wagner, deepfool
from steadysight.attacks.objective import misclassification, shortfall
from steadysight.attacks.queries import evolve, one_pixel, zoo
from steadysight.attacks.regions import Box


@pytest.fixture(scope="module")
def case():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 36, 5)).eval()
    net[3].weight.data *= 12
    images = torch.rand(4, 3, 8, 8)
    return net.requires_grad_(False), images, net(images).argmax(1)


def ours(attack, case, targets=None):
    net, images, labels = case
    targets = [None] * len(images) if targets is None else targets.tolist()
    return torch.stack(
        [
            attack(misclassification(lambda x: net(x[None])[0], label, target), image)
            for image, label, target in zip(images, labels.tolist(), targets, strict=True)
        ]
    )


def theirs(attack, case, epsilon=None, targets=None):
    net, images, labels = case
    goal = labels if targets is None else foolbox.TargetedMisclassification(targets)
    return attack(foolbox.PyTorchModel(net, (0, 1), "cpu"), images, goal, epsilons=epsilon)[1]


def test_fgsm_equals_foolbox(case):
    expected = theirs(foolbox.attacks.FGSM(), case, 0.03)
    assert torch.allclose(ours(lambda f, x: fgsm(f, x, 0.03), case), expected, atol=1e-6)


@pytest.mark.parametrize("targeted", [False, True])
def test_pgd_equals_foolbox(case, targeted):
    targets = (case[2] + 1) % 5 if targeted else None
    attack = foolbox.attacks.LinfPGD(rel_stepsize=0.25, steps=8, random_start=False)
    found = ours(lambda f, x: pgd(f, x, 0.02, 8, (0.25, 0.25), momentum=0.0), case, targets)
    assert torch.allclose(found, theirs(attack, case, 0.02, targets), atol=1e-6)


def test_deepfool_equals_foolbox(case):
    expected = theirs(foolbox.attacks.L2DeepFoolAttack(candidates=5), case)
    assert torch.allclose(ours(deepfool, case), expected, atol=1e-4)
    assert (case[0](expected).argmax(1) != case[2]).all()


@pytest.mark.parametrize("targeted", [False, True])
def test_carlini_wagner_finds_changes_as_small_as_foolbox(case, targeted):
    net, images, labels = case
    targets = (labels + 1) % 5 if targeted else None
    attack = foolbox.attacks.L2CarliniWagnerAttack(5, 80, initial_const=1.0, abort_early=False)
    found = ours(lambda f, x: carlini_wagner(f, x, 80, 5), case, targets)
    sizes = [
        (x - images).flatten(1).norm(dim=1) for x in (found, theirs(attack, case, None, targets))
    ]
    answers = net(found).argmax(1)
    assert (answers == targets).all() if targeted else (answers != labels).all()
    assert torch.allclose(*sizes, rtol=0.05)


def linear(weights, bias):
    return lambda x, draw: ((x * weights).sum() + bias).reshape(1, 1)


def test_query_optimisers_win_without_a_gradient_and_never_beat_the_optimum():
    rng = np.random.default_rng(0)
    weights, x = torch.tensor(rng.normal(size=(3, 3, 3))).float(), torch.full((3, 3, 3), 0.5)
    smooth = linear(weights, 1.0 - weights.sum() / 2)

    def opaque(point, draw):
        return smooth(point.detach(), draw)

    assert shortfall(smooth(zoo(opaque, x, 400, rng), 0)) < 0
    painted = one_pixel(opaque, x, 1, 300, rng)
    assert shortfall(smooth(painted, 0)) < 0 and (painted != x).any(2).sum() == 1
    best = 1 - 0.1 * weights.abs().sum().item()
    assert shortfall(smooth(pgd(smooth, x, 0.1), 0)).item() == pytest.approx(best, abs=1e-4)
    assert best <= shortfall(smooth(evolve(opaque, Box.around(x, 0.1), x, 900, rng), 0)) < best / 2


def test_a_broken_gradient_is_an_error_and_not_a_defence():
    with pytest.raises(FloatingPointError):
        pgd(lambda x, draw: (x - 2).sqrt().sum().reshape(1, 1), torch.zeros(3), 0.1)
