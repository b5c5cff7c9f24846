"""The classifier of crops, with the detector's own purification and MC dropout inside it."""

from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from steadysight.defences.image_purification import purify_image
from steadysight.defences.mc_dropout import RandomBank, dropout_masks
from steadysight.defences.switches import Defences
from steadysight.deploy.networks import Network
from steadysight.lidar.layers import conv_block
from steadysight.lidar.refiner import EMBEDDING
from steadysight.signs.crops import LABELS, SIDE

_SAMPLES = 8
_MIN_CONTRAST = 4.0  # levels; a darker crop is not stretched further, nor its noise
_FLOOR = 0.03  # under each later member's chances, which bounds what fooling it can gain
_FIRST_WEIGHT = 0.7  # in an ensemble; that member is the hardest to fool, and the least accurate


def _normalised(rgb: Tensor) -> Tensor:
    """By the middle of the crop, as a sign is often far darker than the sky; and as it is."""
    middle = rgb[..., SIDE // 4 : -SIDE // 4, SIDE // 4 : -SIDE // 4]
    mean = middle.mean((1, 2, 3), keepdim=True)
    contrast = (((middle - mean) ** 2).mean((1, 2, 3), keepdim=True) + _MIN_CONTRAST**2).sqrt()
    return torch.cat([((rgb - mean) / (3 * contrast)).tanh() * 3, rgb / 80 - 1], 1)


class Member(nn.Module):
    def __init__(self, noise: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            conv_block(6, 32),
            conv_block(32, 48, 3, 2),
            conv_block(48, 96, 3, 2),
            conv_block(96, 96),
            conv_block(96, 128, 3, 2),
            nn.Flatten(),
            nn.Linear(128 * (SIDE // 8) ** 2, EMBEDDING),
            nn.LayerNorm(EMBEDDING),
            nn.ReLU(),
        )
        self.noise = nn.Parameter(torch.full((EMBEDDING,), noise), requires_grad=noise > 0)
        self.head = nn.Linear(EMBEDDING, len(LABELS))

    def forward(self, rgb: Tensor, uniform: Tensor) -> Tensor:
        """(samples, N, classes) logits, with (samples, 1 or N, EMBEDDING) random numbers."""
        embedding = self.layers(_normalised(rgb))
        logits: Tensor = self.head(embedding * dropout_masks(uniform, self.noise))
        return logits.float()


class SignNet(Network):
    """(N, 3, SIDE, SIDE) crops, from 0 to 255, to the logarithm of each class's chance."""

    task, outputs = "signs", ("log_chances",)
    free_axes: ClassVar = {"crops": {0: "N"}}

    def __init__(
        self, members: int = 1, noise: float = 0, jpeg: bool = False, resize_pad: bool = False
    ) -> None:
        super().__init__(members=members, noise=noise, jpeg=jpeg, resize_pad=resize_pad)
        self.members = nn.ModuleList(Member(noise) for _ in range(members))
        self.bank = RandomBank()

    def example(self, size: int) -> dict[str, Tensor]:
        rows = torch.linspace(0, 255, SIDE).expand(size, 3, SIDE, SIDE)
        return {"crops": rows + 0, "seed": torch.tensor([size])}

    def forward(self, crops: Tensor, seed: Tensor, floored: bool = True) -> tuple[Tensor]:
        """The floor hides gradients, so attacks also work without it."""
        switches = {name: self.settings[name] for name in ("jpeg", "resize_pad")}
        uniform = self.bank.rows(seed, _SAMPLES)
        crops, _ = purify_image(crops, uniform[0, :4], replace(Defences.none(), **switches))
        first, *others = (
            member(crops, uniform[:, None]).log_softmax(2).logsumexp(0).log_softmax(1)
            for member in self.members
        )
        votes = [(logs.exp() + _FLOOR).log() if floored else logs for logs in others]
        return (sum(votes, first * (_FIRST_WEIGHT if votes else 1)).log_softmax(1),)
