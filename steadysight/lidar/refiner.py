"""The second stage: a small PointNet that corrects and scores a box from its raw points."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from steadysight.lidar.neighbourhoods import Neighbourhoods
from steadysight.scene.boxes import from_box_frame, to_box_frame, turn

DROPOUT = 0.1
EMBEDDING = 192
CONTEXT = 9
_POINT_WIDTH, _POOLED_WIDTH = 64, 128


class View(NamedTuple):
    """Boxes and their points, each mirrored so that the sensor is behind it and to its right.

    The network then has one quadrant of viewing angles to learn and not four.
    """

    boxes: Tensor  # (K, 7) levelled
    mirror: Tensor  # (K, 3) signs that were applied to the box's own frame
    points: Tensor  # (K, P, 6)
    context: Tensor  # (K, 9)


class Estimate(NamedTuple):
    """Leading dimensions are (K,), or (samples, K) under sampled dropout."""

    correction: Tensor  # (..., 7) see `apply_correction`
    log_spread: Tensor  # (..., 7) Laplace scale of the correction's error
    quality: Tensor  # (...,) logit of how well the corrected box fits a real object
    forward: Tensor  # (...,) logit that the object faces along the mirrored x axis
    classes: Tensor  # (..., classes) logits


def view_of(boxes: Tensor, near: Neighbourhoods) -> View:
    ray = turn(boxes[:, :3], -boxes[:, 6], torch)[:, :2]
    range_m = (ray * ray).sum(1, keepdim=True).sqrt() + 0.1
    mirror = torch.cat([(ray >= 0).float() * 2 - 1, torch.ones_like(range_m)], 1)
    local = to_box_frame(near.xyz, boxes, torch) * mirror[:, None]
    beyond_faces = (local.abs() - boxes[:, None, 3:6] / 2).clamp(-0.5, 0.5) * 4
    context = [
        boxes[:, 3:6].log() * 2 - 1,
        boxes[:, 2:3] - 0.8,
        ray.abs() / range_m,
        range_m / 30,
        range_m.log() - 3,
        (near.counts[:, None] + 1).log() / 2 - 2,
    ]
    return View(boxes, mirror, torch.cat([local, beyond_faces], 2), torch.cat(context, 1))


def apply_correction(view: View, correction: Tensor) -> Tensor:
    """(..., K, 7) shifts in metres, log ratios of size and turns, all in the mirrored frame."""
    shift = (correction[..., :3] * view.mirror)[..., None, :]
    centre = from_box_frame(shift, view.boxes, torch)[..., 0, :]
    size_m = view.boxes[:, 3:6] * correction[..., 3:6].clamp(-1.5, 1.5).exp()
    yaw = view.boxes[:, 6:] + correction[..., 6:] * view.mirror[:, :1] * view.mirror[:, 1:2]
    return torch.cat([centre, size_m, yaw], -1)


def correction_to(view: View, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The correction that gives each target, and whether that faces along the mirrored x axis."""
    shift = to_box_frame(targets[:, None, :3], view.boxes, torch)[:, 0] * view.mirror
    turned = targets[:, 6:] - view.boxes[:, 6:]
    axis = (
        (turned - math.pi * (turned / math.pi).round()) * view.mirror[:, :1] * view.mirror[:, 1:2]
    )
    correction = torch.cat([shift, (targets[:, 3:6] / view.boxes[:, 3:6]).log(), axis], 1)
    return correction, turned[:, 0].cos() * view.mirror[:, 0] > 0


class Refiner(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.lift = nn.Linear(6, _POINT_WIDTH)
        self.lift_context = nn.Linear(CONTEXT, _POINT_WIDTH)
        self.local = nn.Linear(_POINT_WIDTH, _POINT_WIDTH)
        self.broadcast = nn.Linear(_POINT_WIDTH, _POINT_WIDTH)
        self.informed = nn.Linear(_POINT_WIDTH, _POOLED_WIDTH)
        self.summary = nn.Sequential(
            nn.Linear(_POINT_WIDTH + _POOLED_WIDTH + CONTEXT, EMBEDDING),
            nn.LayerNorm(EMBEDDING),
            nn.ReLU(),
        )
        self.noise = nn.Parameter(torch.zeros(EMBEDDING))  # see `mc_dropout.dropout_masks`
        self.hidden = nn.Linear(EMBEDDING, _POOLED_WIDTH)
        self.output = nn.Linear(_POOLED_WIDTH, 16 + classes)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def embed(self, view: View) -> Tensor:
        """(K, EMBEDDING). This is nearly all of the work, and it has no dropout."""
        points = (self.lift(view.points) + self.lift_context(view.context)[:, None]).relu()
        points = self.local(points)
        outline = pool(points)
        # Each point is read again beside the whole, to tell the object from its neighbours.
        detail = pool(self.informed((points + self.broadcast(outline)[:, None]).relu()))
        embedding: Tensor = self.summary(torch.cat([outline, detail, view.context], 1))
        return embedding.float()

    def estimate(self, embedding: Tensor, masks: Tensor) -> Estimate:
        """`masks` is dropout, already scaled, and broadcasts against the embedding."""
        with torch.autocast(embedding.device.type, enabled=False):
            out = self.output(self.hidden(embedding * masks).relu())
        return Estimate(
            out[..., :7] * 0.2, out[..., 7:14] - 2, out[..., 14], out[..., 15], out[..., 16:]
        )


def pool(points: Tensor) -> Tensor:
    # `max` keeps its indices, which makes its backward pass cheaper and its forward pass dearer.
    return points.max(1).values if points.requires_grad else points.amax(1)
