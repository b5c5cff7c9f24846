import numpy as np
import pytest
import torch

from steadysight.defences.switches import Defences
from steadysight.deploy.inputs import graph_inputs
from steadysight.fusion.suppression import survivors


def tensors(model, frame):
    return {k: torch.tensor(v) for k, v in graph_inputs(frame, model.config).items()}


def test_gradients_reach_points_and_pixels_through_every_defence(model, frame):
    model.defences = Defences(**dict.fromkeys(Defences.names(), True))
    inputs = tensors(model, frame)
    expected = model(**inputs).scores.detach()
    inputs["points"].requires_grad_()
    inputs["image"] = inputs["image"].float().requires_grad_()
    scores = model(**inputs).scores
    torch.testing.assert_close(scores, expected, atol=1e-3, rtol=0)
    scores.sum().backward()
    for name in ("points", "image"):
        assert inputs[name].grad.isfinite().all()
        assert inputs[name].grad.count_nonzero() > 1000


def test_following_the_gradient_lowers_the_scores(model, frame):
    inputs = tensors(model, frame)
    points = inputs["points"].requires_grad_()
    before = model(**inputs).scores[:5].sum()
    before.backward()
    totals = [
        model(**{**inputs, "points": points.detach() + step * points.grad.sign()}).scores[:5].sum()
        for step in (-0.04, 0.04)
    ]
    assert totals[0] < min(before, totals[1])


def test_a_second_absent_camera_changes_nothing(model, frame):
    inputs = tensors(model, frame)
    two = {
        **inputs,
        **{k: torch.cat([inputs[k] * 0, inputs[k]]) for k in ("image", "lidar_to_image")},
    }
    torch.testing.assert_close(model(**two).scores, model(**inputs).scores, atol=1e-4, rtol=0)


@pytest.mark.parametrize("seed", range(20))
def test_suppression_is_the_greedy_one(seed):
    rng = np.random.default_rng(seed)
    places, scores = rng.uniform(0, 20, 12), rng.integers(1, 6, 12) / 5  # with ties
    clash = np.abs(places[:, None] - places) < 1
    kept = []
    for index in np.argsort(-scores, kind="stable"):
        if not clash[index, kept].any():
            kept.append(index)
    assert set(np.flatnonzero(survivors(torch.tensor(scores), torch.tensor(clash)))) == set(kept)
