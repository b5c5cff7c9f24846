"""Flow networks: a pyramid, and an encoder-decoder to compare it with.

Images are (B, 1, H, W) grey, from 0 to 255, with sides that are multiples of 64. Flow is
(B, 2, H, W), in pixels to the right and down.
"""

from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from steadysight.deploy.networks import Network

_FEATURES, _WIDTH, _RADIUS = 16, 40, 2
_OFFSETS = [(x, y) for y in range(-_RADIUS, _RADIUS + 1) for x in range(-_RADIUS, _RADIUS + 1)]
_WINDOWS = (3, 9)


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation), nn.LeakyReLU(0.1)
    )


def _blurred(maps: Tensor, window: int) -> Tensor:
    channels, half = int(maps.shape[1]), window // 2
    taps = maps.new_full((channels, 1, 1, window), 1 / window)
    maps = functional.conv2d(functional.pad(maps, (half,) * 4, "replicate"), taps, groups=channels)
    return functional.conv2d(maps, taps.transpose(2, 3), groups=channels)


def enlarged(flow: Tensor, times: int) -> Tensor:
    larger: Tensor = functional.interpolate(
        flow * times, scale_factor=float(times), mode="bilinear"
    )
    return larger


def warped(maps: Tensor, flow: Tensor, padding: str = "zeros") -> Tensor:
    """What `maps` holds at the place that each pixel flows to."""
    ones = torch.ones_like(flow[:1, :1])
    width, height = ones.sum(3, keepdim=True), ones.sum(2, keepdim=True)
    places = [
        (ones.cumsum(3) - 0.5 + flow[:, :1]) / width,
        (ones.cumsum(2) - 0.5 + flow[:, 1:]) / height,
    ]
    grid = torch.cat(places, 1).permute(0, 2, 3, 1) * 2 - 1
    return functional.grid_sample(maps, grid, padding_mode=padding, align_corners=False)


class FlowNet(Network):
    task, outputs = "flow", ("flow",)
    free_axes: ClassVar = {name: {2: "H", 3: "W"} for name in ("first", "second")}

    def __init__(self, kind: str) -> None:
        super().__init__(kind=kind)
        self.body: Pyramid | EncoderDecoder = Pyramid() if kind == "pyramid" else EncoderDecoder()

    def example(self, size: int) -> dict[str, Tensor]:
        first = enlarged(torch.rand(1, 1, 16 * size, 32 * size), 4) * 60
        return {"first": first, "second": first.roll(2, 3)}

    def forward(self, first: Tensor, second: Tensor) -> tuple[Tensor]:
        flow = self.body(first, second)[-1]
        return (enlarged(flow, self.body.stride),)


class Pyramid(nn.Module):
    """From coarse to fine, with one set of weights for every level (after SPyNet and PWC-Net).

    Each step is scaled by how far the two images still differ, so equal images give no flow.
    """

    offsets: Tensor
    stride = 2

    def __init__(self) -> None:
        super().__init__()
        self.describe = nn.Sequential(
            nn.Conv2d(2, _FEATURES, 4, 2, 1),
            nn.LeakyReLU(0.1),
            _layer(_FEATURES, _FEATURES),
            nn.Conv2d(_FEATURES, _FEATURES, 3, 1, 1),
        )
        self.judge = nn.Sequential(
            _layer(len(_OFFSETS) + _FEATURES + 2, _WIDTH),
            _layer(_WIDTH, _WIDTH, 1, 2),
            _layer(_WIDTH, _WIDTH, 1, 4),
        )
        self.decide = nn.Conv2d(_WIDTH, len(_OFFSETS) + 6, 1)
        self.register_buffer(
            "offsets", torch.tensor(_OFFSETS).float().T[..., None, None].contiguous()
        )

    def forward(
        self, first: Tensor, second: Tensor, octaves: range = range(5, -1, -1)
    ) -> list[Tensor]:
        """The flow after each step, in its own pixels. Octave n is at 1 / 2^(n + 1) size."""
        images, flows = [torch.cat([first, second])], list[Tensor]()
        for _ in range(octaves[0]):
            images.append(functional.avg_pool2d(_blurred(images[-1], 3), 2))
        for octave in octaves:
            detail = images[octave] - _blurred(images[octave], 9)
            detail = detail / (_blurred(detail.abs(), 9) + 2)
            features = self.describe(torch.cat([detail, images[octave] / 128 - 1], 1))
            ours, theirs = (
                features * (features.square().sum(1, keepdim=True) + 1e-3).rsqrt()
            ).chunk(2)
            flow = enlarged(flows[-1].detach(), 2) if flows else ours[:, :2].detach() * 0
            for _ in range(2 if octave > 0 else 1):
                flows.append(flow := self._step(ours, theirs, flow))
        return flows

    def _step(self, ours: Tensor, theirs: Tensor, flow: Tensor) -> Tensor:
        moved = warped(theirs, flow.detach())
        padded, far = functional.pad(moved, (_RADIUS,) * 4), 2 * _RADIUS
        shifted = (
            padded[
                ...,
                y + _RADIUS : y + _RADIUS - far or None,
                x + _RADIUS : x + _RADIUS - far or None,
            ]
            for x, y in _OFFSETS
        )
        match = torch.stack([(ours * each).sum(1) for each in shifted], 1)
        bend = (flow - _blurred(flow, 5)).detach().clamp(-3, 3)
        out = self.decide(self.judge(torch.cat([match * 3 - 1.5, ours * 2, bend], 1)))
        chances = (_blurred(match, 3) * 8 + out[:, 6:]).softmax(1)
        differ = (_blurred((ours - moved).square().sum(1, keepdim=True), 5).detach() * 2000).tanh()
        flow = flow + differ * (functional.conv2d(chances, self.offsets) + out[:, :2])
        # Where a match says little, the flow is taken from surer neighbours.
        trust = (3 * out[:, 2:3]).clamp(-9, 9).exp()
        around = [_blurred(torch.cat([flow * trust, trust], 1), window) for window in _WINDOWS]
        options = torch.stack([flow, *(each[:, :2] / each[:, 2:] for each in around)], 1)
        return torch.sum(options * (3 * out[:, 3:6]).softmax(1)[:, :, None], 1)


class EncoderDecoder(nn.Module):
    """In the manner of FlowNetS, and far smaller."""

    stride = 4

    def __init__(self) -> None:
        super().__init__()
        widths = (2, 16, 32, 64, 96, 128)
        self.down = nn.ModuleList(
            nn.Sequential(_layer(a, b, 2), _layer(b, b)) for a, b in pairwise(widths)
        )
        self.up = nn.ModuleList(_layer(a + b, b) for a, b in pairwise(widths[:1:-1]))
        self.heads = nn.ModuleList(nn.Conv2d(width, 2, 3, padding=1) for width in widths[-2:1:-1])

    def forward(self, first: Tensor, second: Tensor, octaves: range | None = None) -> list[Tensor]:
        maps, flows = [torch.cat([first, second], 1)], list[Tensor]()
        maps[0] = (maps[0] - _blurred(maps[0], 31)) / 20
        for layer in self.down:
            maps.append(layer(maps[-1]))
        state = maps.pop()
        for layer, head in zip(self.up, self.heads, strict=True):
            state = layer(
                torch.cat([functional.interpolate(state, scale_factor=2.0), maps.pop()], 1)
            )
            flows.append(head(state) + (enlarged(flows[-1], 2) if flows else 0))
        return flows
