"""Training a flow network on real images, with made-up motion and flow from LiDAR and poses."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from steadysight.data.sample import Sample
from steadysight.flow.ego_flow import consecutive, expected_flow
from steadysight.flow.estimator import grey
from steadysight.flow.networks import FlowNet, warped
from steadysight.scene.errors import InputError
from steadysight.training.networks import train_network

_CROP_HW, _BATCH, _REAL, _LEARNING_RATE = (96, 160), 8, 2, 2e-3
_OCTAVES = range(3, 0, -1)  # the weights are shared, so three levels teach all six
_MARGIN = 32


def _smooth(
    rng: Generator, channels: int, cells_hw: tuple[int, int], size_hw: Sequence[int]
) -> Tensor:
    coarse = torch.tensor(rng.normal(size=(1, channels, *cells_hw)), dtype=torch.float32)
    field: Tensor = functional.interpolate(
        coarse, list(size_hw), mode="bilinear", align_corners=True
    )
    return field


def _window(image: Tensor, size_hw: Sequence[int], rng: Generator) -> tuple[slice, ...]:
    top, left = (
        int(rng.integers(max(whole - part, 0) + 1))
        for whole, part in zip(image.shape[2:], size_hw, strict=True)
    )
    return np.s_[:, :, top : top + size_hw[0], left : left + size_hw[1]]


def _made_up(images: Sequence[Tensor], rng: Generator) -> Tensor:
    """(1, 5, h, w): two images, the flow, and where it is known. Each layer moves its own way."""
    size_hw = [side + 2 * _MARGIN for side in _CROP_HW]
    pace, example = np.exp(rng.uniform(-1, 2.2)), torch.zeros(1, 4, *size_hw)
    drift = _smooth(rng, 2, (1, 1), size_hw) * pace
    for number, image in enumerate(images):
        zoom = max(
            size_hw[0] / image.shape[2],
            size_hw[1] / image.shape[3],
            min(np.exp(rng.uniform(-1, 0.6)), 1.3),
        )
        cut = image[_window(image, [int(side / zoom) for side in size_hw], rng)].float()
        texture = functional.interpolate(cut, size_hw, mode="bilinear", antialias=True)
        flow = drift + pace * (
            0.5 * _smooth(rng, 2, (2, 2), size_hw) + 0.15 * _smooth(rng, 2, (4, 5), size_hw)
        )
        flow = flow + _smooth(rng, 2, (1, 1), size_hw) * pace * 0.5 * bool(number)
        mask = (
            ((_smooth(rng, 1, (6, 8), size_hw) - 0.7) * 40).clamp(0, 1)
            if number
            else torch.ones_like(texture)
        )
        moved, covered = warped(torch.cat([texture, mask], 1), flow, "border").chunk(2, 1)
        shares = torch.cat([covered, mask, *[covered.round()] * 2], 1)
        example = torch.lerp(example, torch.cat([moved, texture, flow], 1), shares)
    return functional.pad(
        example[..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN], (0, 0, 0, 0, 0, 1), value=1
    )


def train_flow(samples: Sequence[Sample], kind: str, steps: int, folder: Path) -> Path:
    pictured, pairs = [s for s in samples if s.image_path], list(consecutive(samples))
    if not pictured:
        raise InputError("no frame has an image to learn flow from")
    torch.manual_seed(0)
    network = FlowNet(kind)

    @lru_cache(1024)
    def picture(index: int) -> Tensor:
        return _grey(pictured[index])

    @lru_cache(400)
    def measured(index: int) -> Tensor:
        """At half size, which brings a moving vehicle's flow within a crop's reach."""
        now, then, motion = pairs[index]
        expected = expected_flow(now.frame(), then.frame().points, motion, now.boxes().boxes)
        (columns, rows), flow = expected.pixels.T, expected.flow.T
        images = functional.avg_pool2d(
            torch.cat([_grey(now), _grey(then)], 1).float(), 2, ceil_mode=True
        )
        sparse = torch.zeros(1, 3, *images.shape[2:])
        sparse[0, :, rows // 2, columns // 2] = torch.tensor(
            np.vstack([flow / 2, rows * 0 + 1])
        ).float()
        return torch.cat([images, sparse], 1)

    def step(rng: Generator) -> dict[str, Tensor]:
        real = [measured(int(i)) for i in rng.integers(len(pairs), size=_REAL)] if pairs else []
        examples = [
            each[_window(each, _CROP_HW, rng)]
            for each in real
            if np.all(np.greater_equal(each.shape[2:], _CROP_HW))
        ]
        while len(examples) < _BATCH:
            examples.append(
                _made_up(
                    [picture(int(i)) for i in rng.integers(len(pictured), size=rng.integers(1, 3))],
                    rng,
                )
            )
        images, truth, known = torch.split(torch.cat(examples), [2, 2, 1], 1)
        light = torch.randn(_BATCH, 2, 1, 1) * 0.03 + torch.rand(_BATCH, 1, 1, 1) * 0.8 + 0.4
        images = (
            images * light + torch.randn_like(images) * torch.rand(_BATCH, 1, 1, 1) * 2.5
        ).clamp(0, 255)
        errors = []
        for flow in network.body(*images.chunk(2, 1), _OCTAVES):
            stride = _CROP_HW[0] // flow.shape[2]
            share = functional.avg_pool2d(known, stride)
            wanted = functional.avg_pool2d(truth * known, stride) / share.clamp(min=1e-6) / stride
            error = (((flow - wanted).square().sum(1, keepdim=True) + 1e-4).sqrt() + 0.05) ** 0.6
            errors.append((error * (share > 0)).mean())
        return {"coarse": torch.stack(errors[:-1]).mean(), "fine": errors[-1]}

    return train_network(
        network, step, folder, steps, _LEARNING_RATE, {"images": len(pictured), "pairs": len(pairs)}
    )


def _grey(sample: Sample) -> Tensor:
    image = sample.image()
    assert image is not None
    return torch.tensor(grey(image))[None, None]
