"""What each image purification saves of the camera branch's Car 2D AP under two simple attacks.

Gradients come from the torch model; every attacked image is judged through an exported file.
"blind" aims at the undefended network; "adaptive" aims through the purification and its seed.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks.common import exported, options
from steadysight import Detector
from steadysight.attacks.descent import descend
from steadysight.attacks.regions import Box
from steadysight.camera.image_net import resize
from steadysight.data.sample import Sample
from steadysight.defences.switches import Defences
from steadysight.deploy import shipped
from steadysight.deploy.checkpoint import load_checkpoint
from steadysight.fusion.model import Model
from steadysight.metrics.average_precision import kitti_ap
from steadysight.metrics.matching import Contest, Corpus
from steadysight.scene.arrays import Pixels
from steadysight.scene.objects import Objects

_STEPS = 10
_SWITCHES = ("jpeg", "squeezing", "resize_pad", "patch_suppression")


def budget(sample: Sample, attack: str) -> Tensor:
    """How far each pixel may move: a little everywhere, or freely on the middle of each car."""
    limit = torch.zeros(*sample.image_hw(), 1)
    labels = sample.labels()
    for box in labels.image_boxes[labels.named("Car")]:
        (left, top), (right, bottom) = (
            (box[:2] * w + box[2:] * (1 - w)).astype(int) for w in (0.75, 0.25)
        )
        limit[top:bottom, left:right] = 255
    return limit if attack == "patch" else torch.full_like(limit, 4)


def attacked(model: Model, sample: Sample, attack: str) -> Pixels:
    """Projected gradient descent on the strongest answers of the car heat map."""
    clean = torch.tensor(sample.frame().image).float()

    def heat(image: Tensor, draw: int) -> Tensor:
        rgb = resize(image[None], model.config.image_hw)
        sight, _ = model.see(rgb, torch.zeros(1, 3, 4), torch.tensor([0]))
        return torch.nn.functional.softplus(sight.maps.heat[0, 0] + 2).square().sum().reshape(1, 1)

    region = Box.around(clean, budget(sample, attack), (0, 255))
    return descend(heat, region, clean, _STEPS).round().byte().numpy()


def car_ap(detector: Detector, samples: list[Sample], images: list[Pixels | None]) -> float:
    cameras = [
        detector(replace(s.frame(), image=image)).camera
        for s, image in zip(samples, images, strict=True)
    ]
    found = [Objects.flat(c.labels, c.boxes, c.scores) for c in cameras if c is not None]
    return kitti_ap(
        Contest(Corpus([s.labels() for s in samples], found), "Car", "moderate", "2d", 0.5)
    )[0]


def main() -> None:
    given = options(__doc__)
    samples = [sample for sample in given.samples if sample.image_path]
    samples = samples[:: max(len(samples) // 24, 1)]
    model = load_checkpoint(Path(given.checkpoint or shipped.CHECKPOINT)).requires_grad_(False)
    model.defences = Defences.none()
    blind = {attack: [attacked(model, s, attack) for s in samples] for attack in ("noise", "patch")}
    print(
        f"{len(samples)} frames: clean; 4/255 noise, blind and adaptive; patch, blind and adaptive"
    )
    for name in (None, *_SWITCHES):
        detector = Detector(
            exported(given.checkpoint, "--without", "all", *(["--with", name] if name else [])),
            min_score=0,
        )
        model.defences = replace(Defences.none(), **{name: True} if name else {})
        row = [car_ap(detector, samples, [s.frame().image for s in samples])]
        for attack, images in blind.items():
            adaptive = [attacked(model, s, attack) for s in samples] if name else images
            row += [car_ap(detector, samples, list(each)) for each in (images, adaptive)]
        print(f"{name or 'none':20}", np.round(row, 1), flush=True)


if __name__ == "__main__":
    main()
